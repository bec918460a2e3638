"""The Redfish client against the test bed's service on loopback, a site's commands, and the settings of both."""

import logging
from contextlib import ExitStack

import pytest
import yaml

from bmcs.board import PASSWORD, USER, Board, Event
from bmcs.redfish import Certificate, Service
from here import program
from smedic.context import Context
from smedic.parsers.bmc import Part, Severity
from smedic.parsers.identity import Identity
from smedic.remote.bmc import BmcError, LoginError, LoginRefused, PowerState, Untrusted
from smedic.settings.load import load
from smedic.util.errors import SmedicError

NAMES = ["gpu01", "gpu02", "gpu03"]
HOST, CHASSIS = "/redfish/v1/Systems/DGX", "/redfish/v1/Chassis/DGX"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return Certificate.make(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def services(certificate):
    with ExitStack() as stack:
        yield {name: stack.enter_context(Service(Board.of(name), certificate)) for name in NAMES}


@pytest.fixture
def loaded(tmp_path):
    def loaded(**bmc):
        (tmp_path / "config.yaml").write_text(yaml.safe_dump({"bmc": bmc}))
        return Context.of(load(tmp_path / "config.yaml")).bmcs

    return loaded


@pytest.fixture
def password(tmp_path):
    (path := tmp_path / "password").write_text(f"{PASSWORD}\n")
    path.chmod(0o600)
    return path


@pytest.fixture
def new_run(loaded, services, certificate, password):
    usual = {"protocol": "redfish", "address": "127.0.0.1:1", "user": USER, "password_file": str(password)}
    usual |= {"ca_file": str(certificate.path), "timeout": 5}
    usual["exceptions"] = [{"nodes": name, "address": service.address} for name, service in services.items()]
    return lambda **changes: loaded(**usual | changes)


def power(bmcs, names=NAMES):
    return list(bmcs.ask(names, lambda _, bmc: bmc.power()).values())


def ask(bmcs, method, *arguments):
    return bmcs.ask(["gpu01"], lambda _, bmc: getattr(bmc, method)(*arguments))["gpu01"]


def test_of_two_systems_the_host_is_read_and_switched(new_run, services):
    board = services["gpu01"].board
    assert ask(new_run(), "identity") == Identity.of(board.uuid, board.serial)
    ask(new_run(), "turn", PowerState.OFF)
    assert power(new_run()) == ["off", "on", "on"]
    assert [command.action for command in board.commands] == ["off"]


def test_two_systems_that_can_be_reset_need_a_setting(new_run, services):
    other = {"Actions": {"#ComputerSystem.Reset": {"target": "/x"}}, "PowerState": "Off"}
    services["gpu01"].overrides["/redfish/v1/Systems/HGX_Baseboard_0"] = other
    assert "set bmc.system" in str(ask(new_run(), "power"))
    assert ask(new_run(system="DGX"), "power") == "on"


@pytest.mark.parametrize("gone", [(), ("Power", "Thermal")], ids=["older model", "newer model"])
def test_faults_show_in_both_models_of_sensors(new_run, services, gone):
    service = services["gpu01"]
    service.overrides |= {f"{CHASSIS}/{name}": 404 for name in gone}
    assert {sensor.severity for sensor in ask(new_run(), "sensors")} == {Severity.OK}
    service.board.failed_supplies, service.board.failed_fans = [1], [2]
    service.board.leak, service.board.inlet_celsius = True, 45
    critical = {sensor.part for sensor in ask(new_run(), "sensors") if sensor.severity is Severity.CRITICAL}
    assert critical == {Part.SUPPLY, Part.FAN, Part.LEAK, Part.HEAT}


def test_every_page_of_the_log_is_read(new_run, services):
    board = services["gpu01"].board
    board.events += [*(Event("Fan", f"note {n}", "OK") for n in range(160)), Event("Memory", "A1, Uncorrectable ECC")]
    events = ask(new_run(), "events")
    assert (len(events), events[-1].part) == (161, Part.MEMORY)


def test_a_pinned_certificate_needs_no_ca(new_run, certificate):
    shown = new_run(ca_file=None).fingerprints(NAMES)
    assert shown == dict.fromkeys(NAMES, certificate.fingerprint)
    assert power(new_run(ca_file=None, fingerprints=shown)) == ["on"] * 3


def test_nothing_is_sent_to_a_certificate_that_is_not_trusted(new_run, services, tmp_path):
    other = Certificate.make(tmp_path)
    for trust in ({"ca_file": None}, {"ca_file": str(other.path)}, {"fingerprints": {"gpu01": other.fingerprint}}):
        assert isinstance(ask(new_run(**trust), "power"), Untrusted)
    assert services["gpu01"].requests == []


def test_a_link_cannot_lead_the_password_elsewhere(new_run, services):
    link = {"@odata.id": f"@{services['gpu02'].address}{HOST}"}
    services["gpu01"].overrides["/redfish/v1/Systems"] = {"Members": [link]}
    assert "not a path of its own" in str(ask(new_run(), "power"))
    assert services["gpu02"].requests == []


def test_a_silent_bmc_fails_alone(new_run, services):
    services["gpu01"].board.silent = True
    silent, *others = power(new_run(timeout=5))
    assert (str(silent), others) == ("the BMC did not answer in 5 s", ["on", "on"])


def test_one_refusal_ends_all_logins_until_the_password_changes(new_run, services, password):
    password.write_text("wrong-secret")
    first, later = power(new_run()), power(new_run())
    assert sorted(type(error).__name__ for error in first) == ["LoginError", "LoginError", "LoginRefused"]
    assert all(isinstance(error, LoginError) and "--retry-login" in str(error) for error in later)
    assert sum(service.board.failed_logins for service in services.values()) == 1
    password.write_text(PASSWORD)
    assert power(new_run()) == ["on"] * 3


def test_a_person_can_try_a_refused_password_again(new_run, services):
    services["gpu01"].board.refuses_password = True
    assert isinstance(ask(new_run(), "power"), LoginRefused)
    services["gpu01"].board.refuses_password = False
    assert isinstance(ask(new_run(), "power"), LoginError)
    new_run().refusals.clear()
    assert ask(new_run(), "power") == "on"


def test_the_password_is_in_no_log_error_or_file(new_run, services, caplog, tmp_path, monkeypatch):
    monkeypatch.setenv("SMEDIC_STATE_DIR", str(tmp_path / "state"))
    caplog.set_level(logging.DEBUG, "smedic")
    services["gpu01"].board.refuses_password = True
    errors = [
        ask(new_run(password_file=None, password_command=f"echo {PASSWORD}; echo {PASSWORD} >&2; exit {code}"), "power")
        for code in (0, 1)
    ]
    [kept] = (tmp_path / "state").iterdir()
    assert kept.stat().st_mode & 0o777 == 0o600
    assert [isinstance(error, LoginError) for error in errors] == [True, True]
    assert "/redfish/v1/Systems" in caplog.text
    assert PASSWORD not in f"{errors} {caplog.text} {kept.read_text()}"


def test_a_password_that_others_can_read_is_not_used(new_run, services, password):
    password.chmod(0o640)
    assert "with mode 600" in str(ask(new_run(), "power"))
    assert services["gpu01"].requests == []


def test_a_password_command_runs_once_for_all_nodes(new_run, tmp_path):
    assert power(new_run(password_file=None, password_command=f"echo >>{tmp_path}/runs; echo {PASSWORD}")) == ["on"] * 3
    assert (tmp_path / "runs").read_text() == "\n"


@pytest.mark.parametrize(
    ("printed", "state"),
    [
        ("{node}: On", "on"),
        ("on:      \\noff:     {node}\\nunknown: ", "off"),
        ("ipmi0 ........ [   ON    ] {node}", "on"),
        ("on:\\noff:\\nunknown: {node}", None),
        ("on or off", None),
    ],
)
def test_a_sites_command_tells_the_state(loaded, printed, state):
    bmcs = loaded(protocol="command", status_command=f'printf "{printed}\\n"', off_command=":", on_command=":")
    [answer] = power(bmcs, ["add-on-01"])
    assert answer == state if state else isinstance(answer, BmcError)


def test_a_sites_command_gets_the_node_and_has_a_deadline(loaded, tmp_path):
    pm = program(tmp_path / "pm", f'echo "$@" >{tmp_path}/got')
    commands = {"status_command": "sleep 60", "off_command": f"{pm} -0 {{node}} {{number}}", "on_command": "exit 4"}
    bmcs = loaded(protocol="command", timeout=1, **commands)
    ask(bmcs, "turn", PowerState.OFF)
    assert (tmp_path / "got").read_text() == "-0 gpu01 1\n"
    assert "bmc.on_command exited with 4" in str(ask(bmcs, "turn", PowerState.ON))
    assert str(ask(bmcs, "power")) == "bmc.status_command did not finish in 1 s"


IPMI = {"protocol": "ipmi", "address": "{node}-bmc", "user": "admin", "password_file": "/etc/bmc"}


def test_an_exception_changes_only_its_keys_and_nodes(loaded):
    exceptions = [{"nodes": "gpu[01-02]", "password_command": "vault"}, {"nodes": "gpu02,cpu01", "protocol": "none"}]
    bmcs = loaded(**IPMI, exceptions=exceptions)
    own = bmcs.settings.of("gpu02")
    assert (own.user, own.password_file, own.password_command) == ("admin", None, "vault")
    assert [bmcs.has(name) for name in ("gpu02", "gpu03", "cpu01")] == [True, True, False]


@pytest.mark.parametrize(
    ("bmc", "message"),
    [
        ({"address": "{node}-bmc"}, "it needs a `protocol`"),
        (IPMI | {"user": None}, "needs `user`"),
        (IPMI | {"password_command": "vault"}, "needs one of"),
        (IPMI | {"address": "https://{node}-bmc"}, "expected HOST or HOST:PORT"),
        (IPMI | {"address": "{host}-bmc"}, "expected HOST or HOST:PORT"),
        (IPMI | {"fingerprints": {"gpu01": "ab:cd"}}, "expected a SHA-256"),
        (IPMI | {"exceptions": [{"nodes": "gpu01", "protocol": "command"}]}, "needs `status_command` and"),
    ],
)
def test_a_mistake_in_the_section_is_refused_with_its_line(loaded, bmc, message):
    with pytest.raises(SmedicError, match=rf"config.yaml:\d+: .*{message}"):
        loaded(**bmc)
