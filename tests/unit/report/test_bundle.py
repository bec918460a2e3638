import gzip
import json
import tarfile

import pytest

from made_up import DOUBLE_BIT, FABRIC_DOWN
from smedic.control.manual import pauses
from smedic.control.manual.cases import note
from smedic.model.probes import Output
from smedic.model.records import Evidence
from smedic.notify.repairs import OnCallReporter
from smedic.remote.transport import Problem
from smedic.report import node
from smedic.report.node import write_bundle
from smedic.status.bug_report import unpack
from smedic.status.details import node_details
from smedic.status.names import Logins


@pytest.fixture
def packed(fake, tmp_path):
    """The files in the bundle of gpu01, which does not answer."""

    def collect(wanted, done, *, sudo, inputs):
        done("gpu01", Problem("refused", "the banner said \x1b[2J"))

    fake.collect = collect
    fake.slurm.record_of = lambda name: "NodeName=gpu01\n   Comment=\x1b]52;c;eA==\x07\n"

    def packed(name="b.tar.gz", **options):
        transaction = fake.transaction()
        write_bundle(node_details("gpu01", transaction), tmp_path / name, transaction, **options)
        with tarfile.open(tmp_path / name) as archive:
            return {member.name: archive.extractfile(member).read().decode() for member in archive}

    return packed


def fail_with(fake, probe, *outputs):
    pairs = list(zip((DOUBLE_BIT, FABRIC_DOWN), outputs, strict=False))
    evidence = tuple(Evidence.of("gpu01", probe, (finding.check,), Output(text)) for finding, text in pairs)
    fake.set("gpu01", *(finding for finding, _ in pairs), evidence=evidence)
    fake.sweep()


@pytest.mark.parametrize("name", ["b.tar.gz", ".tar.gz", "...tar.gz"])
def test_all_files_unpack_into_one_folder(fake, packed, name):
    fail_with(fake, "../../etc/cron.d/x", "text")
    paths = [path.split("/") for path in packed(name)]
    assert len({path[0] for path in paths}) == 1
    assert not {"", ".", ".."} & {part for path in paths for part in path}


def test_no_file_has_a_control_character_and_a_tools_colours_are_gone(fake, packed):
    fail_with(fake, "nvsm", "PSU1\t\x1b[31mUnhealthy\x1b[0m\r\n\x1b[2J\u202e\n")
    files = packed()
    assert [text for name, text in files.items() if "nvsm" in name] == ["PSU1\tUnhealthy\n\\x1b[2J\\u202e\n"]
    assert "".join(files.values()).replace("\n", "").replace("\t", "").isprintable()


def test_two_site_commands_that_fail_together_both_have_their_evidence(fake, packed, capsys):
    fail_with(fake, "its command", "first", "second")
    assert sorted(text for name, text in packed().items() if "/evidence/" in name) == ["first\n", "second\n"]
    node.show(node_details("gpu01", fake.transaction()))
    assert {"  first", "  second"} <= set(capsys.readouterr().out.splitlines())


@pytest.fixture
def people(fake, packed):
    """Their logins, each of which is in the bundle of gpu01 in another way."""
    fake.slurm.hold("gpu01", "fans (bob via smedic)", by="root")
    fake.slurm.hold("gpu02", "cables", by="carol")
    fail_with(fake, "nvsm", "\x1b[31mbob\x1b[0m ran /home/carol/burn\n")
    fake.slurm.hold("gpu01", 'smedic: adopted/hold (fix): by dave; was "fans (erin via smedic)"', by="root")
    fake.slurm.hold("gpu02", None)
    note(["gpu01"], "Carol has the part", "RMA-1", fake.context, ack=True)
    pauses.pause(None, fake.now + 3600, "ask bob", fake.context)
    reason = fake.slurm.holds["gpu01"]
    fake.slurm.record_of = lambda name: f"   Reason={reason} [frank@2027-01-15T08:00:00]\n   Comment=alice\n"
    return {"alice", "bob", "carol", "dave", "erin", "frank"}


def test_no_file_names_an_admin_unless_that_is_asked_for(packed, people):
    files, named = packed(), "".join(packed("named.tar.gz", keep_names=True).values()).lower()
    assert {name for name in people if name in "".join(files.values()).lower()} == set()
    assert {name for name in people if name in named} == people
    case = json.loads(files["b/summary.json"])["case"]
    assert (case["ticket"], case["acknowledged_by"]) == ("RMA-1", "someone")
    assert case["notes"][0]["text"] == "someone has the part"


def test_a_playbooks_bundle_names_no_admin_either(fake, people, tmp_path):
    with tarfile.open(OnCallReporter().write_bundle("gpu01", tmp_path, fake.transaction())) as archive:
        text = b"".join(archive.extractfile(member).read() for member in archive).decode().lower()
    assert ("rma-1" in text, {name for name in people if name in text}) == (True, set())


def test_a_login_that_is_also_a_word_spoils_no_output_dump_or_key():
    logins, dump = Logins(["max", "nvidia", "0"]), f"{'A' * 71}/max+\n" * 2 + "B/max+==\n"
    output = f"nvidia 0 <max_link_gen> Max Clocks\n{dump}"
    assert logins.out_of_output(f"{output}/home/max/a.out") == f"{output}/home/someone/a.out"
    assert logins.out_of_document({"max": ["ask\nMax", 1, None]}) == {"max": ["ask\nsomeone", 1, None]}


SECTIONS = gzip.compress(b"one\n") + gzip.compress(b"two\n")


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (SECTIONS * 500, (b"one\ntwo\n" * 500, True)),
        (SECTIONS + SECTIONS[:10], (b"one\ntwo\n", False)),
        (SECTIONS + b"rubbish", (b"one\ntwo\n", False)),
        (b"one\n", (b"one\n", True)),
    ],
    ids=["whole", "cut off", "damaged", "no gzip"],
)
def test_a_bug_report_is_read_as_far_as_it_goes(data, expected):
    assert unpack(data) == expected
