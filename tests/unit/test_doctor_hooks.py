"""What doctor asks of a node about Slurm's hooks. The probes run on this machine, over files of the test's."""

import pytest

from smedic.remote.client import Remote
from smedic.remote.transport import Host
from smedic.settings.load import load
from smedic.settings.schema import Settings
from smedic.setup.nodes import Hooks
from smedic.slurm.config import parse_config

HEAD = "limits: {drains_per_hour: {nodes: 2}}\nnotify: {urls: 'json://s3cret@localhost'}\n"
HEAD += "bmc: {protocol: ipmi, address: '{node}-bmc', user: admin, password_file: /etc/smedic/bmc}\n"


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def ask(tmp_path):
    def ask(settings="", *, insists=False, **keys):
        (path := tmp_path / "head.yaml").write_text(settings)
        config = parse_config("".join(f"{key} = {value}\n" for key, value in ({"SLURM_VERSION": 22} | keys).items()))
        hooks, found = Hooks(config, load(path), path), []
        wanted = {Host("here", "localhost"): dict.fromkeys(hooks.probes(runs_dcgm=True), 60)}
        Remote(Settings(transport="local")).collect(
            wanted,
            lambda _, answer: found.extend(hooks.diagnose(answer, has_gpus=True, insists_on_dcgm=insists)),
            sudo=False,
        )
        return [f"{one.status}: {one.message}".replace(f"{tmp_path}/", "") for one in found]

    return ask


@pytest.mark.parametrize(
    ("head", "node", "said"),
    [
        (HEAD, "# No URLs here.\nlimits:\n  drains_per_hour:\n    nodes: 2\n", "pass: the hooks have this host's"),
        (HEAD, None, "fail: there is no node.yaml"),
        ("resume_after: 1h", None, "warn: there is no node.yaml"),
        (HEAD, "checks: {gpu: {count: 4}}", "fail: node.yaml differs from this host's settings in limits, checks"),
        (HEAD, "notify: {urls: [s3cret", "fail: node.yaml does not load"),
        ("slurm: {bin_dir: /opt/slurm/bin}", "", "fail: node.yaml has no slurm.bin_dir"),
        ("slurm: {bin_dir: /opt/slurm/bin}", "slurm: {bin_dir: /cm/bin}", "pass"),
    ],
)
def test_the_settings_that_a_nodes_hooks_read_are_compared_with_this_hosts(ask, tmp_path, head, node, said):
    if node is not None:
        (tmp_path / "node.yaml").write_text(node)
    prolog = script(tmp_path / "prolog", f"exec smedic hook prolog --config {tmp_path}/node.yaml")
    [line] = ask(head, Prolog=prolog)
    assert (line[: len(said)], "s3cret" in line) == (said, False)


def test_a_hook_that_is_not_installed_is_named(ask, tmp_path):
    assert "fail: there is no program smedic-epilog, so Slurm cannot run that hook" in ask(
        Epilog=tmp_path / "smedic-epilog"
    )


@pytest.mark.parametrize(
    ("prolog", "found"),
    [
        ("dcgmi diag -r 1", ["prolog"]),
        ("# dcgmi diag -r 1\ndcgmi stats -e", []),
        ("{folder}/checks.d/gpu-test || exit 1", ["checks.d/gpu-test"]),
        ("run-parts {folder}/checks.d", ["checks.d/gpu-test"]),
    ],
)
def test_a_diagnostic_is_found_in_a_prolog_and_in_the_scripts_that_it_runs(ask, tmp_path, prolog, found):
    script(tmp_path / "checks.d/gpu-test", "/usr/bin/dcgmi diag -r 2 | grep -i fail")
    script(tmp_path / "prolog", prolog.format(folder=tmp_path))
    assert [line.split()[1] for line in ask(Prolog=tmp_path / "prol*")] == found


@pytest.mark.parametrize(("insists", "status"), [(False, "pass"), (True, "warn")])
def test_a_prologs_diagnostic_is_a_risk_only_where_the_check_is_turned_on_by_name(ask, tmp_path, insists, status):
    [line] = ask(insists=insists, Prolog=script(tmp_path / "prolog", "dcgmi diag -r 1"))
    assert line.startswith(f"{status}: prolog runs dcgmi diag")
