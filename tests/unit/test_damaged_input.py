"""Whatever people give smedic, cut off or with noise in it, is read or refused with smedic's own error."""

import math
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judging import DOCS
from made_up import NOW
from smedic.collect.catalogue.selection import Selection
from smedic.commands import options
from smedic.commands.options import deadline
from smedic.placement.sbatch import (
    OPTIONS,
    OptionValue,
    line,
    load_script,
    options_of,
    read_script,
    request_from,
    split_arguments,
)
from smedic.remote.targets.lists import Genders, hosts_in
from smedic.repair.language.library import SHIPPED
from smedic.repair.language.playbook import Playbook
from smedic.settings.load import load
from smedic.setup.nhc import import_conf
from smedic.util.errors import SmedicError
from smedic.util.nodesets import HOST_NAME, Tally, expand, fold
from smedic.util.words import moment

SETTINGS = b"""\
resume_after: 1h30m
metrics_file: ~/smedic.prom
default_checks: [gpu, ecc]
groups: {rack: "n[01-04]"}
notify: {digest_at: 9:00}
checks:
  gpu: &a {timeout: 5}
  ecc: {<<: *a}
  xid: {classes: {79: warn}}
  mig: {layout: {0-3: 3g.40gb}}
  host:
    space: {path: /, free: 5%}
  mine:
    command: |
      test -d '/a'
    expect: ^a+$
overrides:
  - nodes: n[1-2]
    match: "!/^n/"
    extend: true
    checks: {ib: {ports: mlx5_0}}
"""
SCRIPT = b"""\
#!/bin/bash
#SBATCH -J "a b" -N 2-4 --gres=gpu:h100:8,nvme:1k -n 16 --ntasks-per-node 8  # ours
#SBATCH -t1-12 --mem=1.5G --exclusive -C '[a|b]&(c|d)' -x n[1-2] -w n3 --part=gpu
srun train
"""
NOISE = [
    *(bytes([char]) for char in b"\0\t\n\r !\"#$%&'()*+,-./019:<=>?@[\\]^`{|}~\x1b\xff"),
    *(text.encode() for text in ("\ufeff", "\xa0", "\x85", "\u2028", "\u201c", "\u0663", "\xb2", "\u212a")),
    *(b": ", b"- ", b"\n  ", b"\n---\n", b"<<: ", b"*a", b"&a ", b"!!null ", b"null", b"[]", b"{}", b"||", b"9" * 25),
]


@st.composite
def damaged(draw, *samples):
    data = draw(st.sampled_from(samples))
    places = st.sampled_from(range(len(data) + 1))
    for at, lost, noise in draw(st.lists(st.tuples(places, st.integers(0, 3), st.sampled_from(NOISE)), max_size=3)):
        data = data[:at] + noise + data[at + lost :]
    return data[: draw(st.none() | places)]


def typed(*samples):
    """As the arguments of a command are."""
    return damaged(*map(str.encode, samples)).map(
        lambda data: data.replace(b"\0", b"").decode(errors="surrogateescape")
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def saved(data, path=tmp_path_factory.mktemp("input") / "file"):  # noqa: B008
        path.write_bytes(data)
        return path

    return saved


def refusal(read, *arguments):
    try:
        read(*arguments)
    except SmedicError as error:
        return str(error)
    return None


def names_a_line(message, path):
    place, _, problem = message.partition(": ")
    return place.removeprefix(f"{path}:").isdigit() and not problem.count("checking these settings failed")


@given(damaged(SETTINGS))
def test_settings(saved, data):
    path = saved(data)
    message = refusal(lambda: Selection(load(path)).for_node("n1"))
    assert message is None or names_a_line(message, path)


@given(damaged(*(path.read_bytes() for path in sorted(SHIPPED.glob("*.yaml")))))
def test_a_playbook_that_is_read_is_stored_as_the_same_steps(data):
    if message := refusal(Playbook.read, "p", Path("p"), data):
        assert names_a_line(message, "p")
    else:
        playbook = Playbook.read("p", Path("p"), data)
        assert Playbook.read("p", Path("p"), playbook.source.encode()).steps == playbook.steps


@given(damaged(*(DOCS / "nhc.conf").read_bytes().split(b"\n\n")))
def test_nhc_conf_never_becomes_settings_that_smedic_refuses(saved, data):
    path = saved(data)
    assert (refusal(import_conf, path) or str(path)).startswith(str(path))


@given(damaged(b"# rack 1\nn[01-04,7] a[1-2]b[1-2].ib,10.0.0.1\n#include /dev/null\n"))
def test_a_host_file_gives_only_host_names(saved, data):
    with suppress(SmedicError):
        assert all(map(HOST_NAME.fullmatch, hosts_in(saved(data))))


@given(damaged(b"n[1-3] all,kind=dgx\nn3,m1\tall,spare,bmc=%n-%%\n"), typed("~(all--kind=dgx)||spare&&all"))
def test_a_genders_query_gives_only_the_files_hosts(saved, data, query):
    with pytest.MonkeyPatch.context() as patch, suppress(SmedicError):
        patch.setenv("PDSH_GENDERS_FILE", str(saved(data)))
        genders = Genders()
        assert genders.query(query) <= genders.everyone


@given(typed("gpu[08-10,1],a[1-2]b[3-4].ib fe80::1"))
def test_a_host_list_is_counted_before_it_is_read_and_folds_to_the_same_names(text):
    if not refusal(expand, text):
        (tally := Tally()).add(text)
        assert len(names := expand(text)) <= tally.hosts
        assert set(expand(fold(names))) == set(names)


@given(damaged(SCRIPT, b"#SBATCH -G a100:8 --gpus-per-task=2 -c 4 --mem-per-cpu 2g --time=4:00:00 --reservation=r"))
def test_a_batch_script_that_is_read_is_written_as_the_same_demand(saved, data):
    path = str(saved(data))
    if not refusal(lambda: request_from(load_script(path).options)):
        written = options_of(request_from(load_script(path).options))
        again = options_of(request_from(read_script(f"#SBATCH {line(written)}", "again").options))
        assert again == written


@given(typed("-N2 --gpus-per-node h100:8 -A lab --mem=64G -t 5:30 -wn[1-2] --exclusive=user -C a|b job.sh"))
def test_sbatchs_options_on_the_command_line(text):
    with suppress(SmedicError):
        own, _ = split_arguments(text.split(" "))
        pairs = (word[2:].partition("=") for word in own if word.startswith("--"))
        assert request_from({name: OptionValue(value) for name, _, value in pairs if name in OPTIONS}).total_gpus >= 0


@given(typed("300", "1h 30min", ".5 days", "250ms"))
def test_a_duration_is_finite_and_positive(text):
    with suppress(SmedicError):
        assert 0 < deadline(text) < math.inf


@given(typed("2d", "17:30", "tomorrow", "2026-12-24 08:15:00+02:00", "20261224", "0001-01-01", "9999-12-31T23:59"))
def test_a_time_can_be_shown(text):
    for read in (options.past, options.future, options.after):
        with suppress(SmedicError):
            assert moment(read(text, "--at", NOW))
