import pytest

from smedic import config as loading
from smedic.catalogue.selection import Selection
from smedic.errors import SmedicError
from smedic.settings.document import Document
from smedic.settings.schema import Settings
from smedic.settings.values import Section, seconds
from smedic.setup.init import SETTINGS


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config.yaml"


@pytest.fixture
def load(path):
    def load(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return loading.load(path)

    return load


def chosen(settings, node="gpu01", partitions=(), **options):
    return {check.name: values for check, values in Selection(settings, **options).for_node(node, partitions)}


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "ssh:\n  # user: ops\nfanout:\n"])
def test_what_is_left_empty_keeps_its_default(load, text):
    assert load(text) == Settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fanout: 8\nfanuot: 9", "2: fanuot: no such setting; did you mean fanout?"),
        ("ssh:\n  User: ops", "2: ssh.User: no such setting; did you mean user?"),
        ("checks:\n  ecc:\n    alow_off: true", "3: checks.ecc.alow_off: no such setting; did you mean allow_off?"),
        ("overrides:\n- nodes: a\n- nodse: b", "3: overrides.nodse: no such setting; did you mean nodes?"),
        ("default_checks:\n- gpu\n- eccc", "3: default_checks: there is no check 'eccc'; did you mean ecc?"),
        ("overrides:\n- nodes: a\n  checks:\n    dgcm: {}", "4: overrides.checks.dgcm: there is no check 'dgcm'"),
        ("overrides:\n- nodes: a\n  checks:\n    gpu:\n      count: -1", "5: overrides.checks.gpu.count: expected"),
        ("overrides:\n- nodes: a\n- default_checks: gpu", "3: overrides: an override needs `nodes`, `match`"),
        ("overrides:\n- nodes: gpu[01-", "2: overrides.nodes: "),
        ("overrides:\n  nodes: a", "1: overrides: expected a list"),
        ("fanout: 8\n\nfanout: 9", "3: fanout: given twice"),
        ("ssh:\n  user: a\n  user: b", "3: ssh.user: given twice"),
        ("\nfanout: 0", "2: fanout: expected greater than or equal to 1, not '0'"),
        ("resume_after: soon", "1: resume_after: expected a duration such as 30s, 10m or 1h30m, not 'soon'"),
        ("probe_timeout: 0s", "1: probe_timeout: expected greater than 0"),
        ("default_checks: []", "1: default_checks: must not be empty"),
        ("ssh: ops", "1: ssh: expected lines of `key: value`"),
        ("fanout=8", "1: expected lines of `key: value`"),
        ("ssh:\n\tuser: ops", "2: not valid YAML"),
        ("fanout: 8\n---\nfanout: 9", "2: not valid YAML"),
        (b"# caf\xe9\n", " not UTF-8 text"),
        ("ssh: &loop [*loop]", " more than 100,000 values, or nested"),
    ],
)
def test_an_error_is_one_line_that_names_the_file_and_the_line(load, path, text, message):
    with pytest.raises(SmedicError) as error:
        load(text)
    assert str(error.value).startswith(f"{path}:{message}")
    assert "\n" not in str(error.value)


class Gateway(Section):
    address: str = ""


class Site(Section):
    optional: Gateway | None = None
    by_name: dict[str, Gateway]


@pytest.mark.parametrize("text", ["by_name: {}\noptional: {adress: x}", "by_name:\n  rack1: {adress: x}"])
def test_a_misspelling_is_corrected_inside_any_kind_of_section(path, text):
    path.write_text(text)
    document = Document(path)
    with pytest.raises(SmedicError, match=r":2: .*did you mean address\?"):
        document.validate(Site, document.data)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    text = "fanout: 8\nssh:\n  user: ops # café\n"
    assert load(text.replace("\n", "\r\n").encode(encoding)) == Settings(fanout=8, ssh={"user": "ops"})


def test_names_stay_text_where_yaml_would_see_a_number_or_a_boolean(load):
    assert load("overrides:\n- partitions: [no, 010, 1.10]").overrides[0].partitions == ("no", "010", "1.10")


@pytest.mark.parametrize("value", ["[gpu, ecc]", "gpu,ecc", "gpu ecc", "\n- gpu\n- ecc"])
def test_a_list_of_names_can_be_typed_in_several_ways(load, value):
    assert load(f"default_checks: {value}").default_checks == ("gpu", "ecc")


def test_anchors_merge_as_yaml_defines(load):
    anchors = "checks:\n  gpu: &a {timeout: 1, required: true}\n  ecc: &b {timeout: 2, idle_only: true}\n"
    checks = chosen(load(f"{anchors}  dcgm: {{<<: [*a, *b]}}\n  clock: {{timeout: 3, <<: *a}}"))
    assert (checks["dcgm"].timeout, checks["dcgm"].idle_only) == (1, True)
    assert (checks["clock"].timeout, checks["clock"].required) == (3, True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0s", 0),
        ("90", 90),
        (0.5, 0.5),
        ("250ms", 0.25),
        ("10m", 600),
        ("5 min", 300),
        ("1H 30M", 5400),
        ("1.5d", 129600),
    ],
)
def test_durations(text, expected):
    assert seconds(text) == expected


@pytest.mark.parametrize("text", ["", "m", "-5s", "1h30", "1:30", "1,5s", "10 months", "inf", "nan", True])
def test_a_duration_that_is_unclear_is_refused(text):
    with pytest.raises(ValueError, match="expected a duration"):
        seconds(text)


OVERRIDES = """
checks:
  clock: {warn_offset: 1s, fail_offset: 10s}
overrides:
- partitions: [train, debug]
  checks: {clock: {warn_offset: 2s}}
- nodes: gpu[01-02]
  default_checks: [clock]
  checks: {clock: {warn_offset: 3s}}
- nodes: [gpu02, gpu03]
  partitions: debug
  checks: {clock: {warn_offset: 4s}}
"""


@pytest.mark.parametrize(
    ("node", "partitions", "warn_offset"),
    [
        ("gpu09", [], 1),
        ("gpu09", ["all", "train"], 2),
        ("gpu02", ["train"], 3),
        ("gpu02", ["debug"], 4),
        ("gpu03", [], 1),
    ],
)
def test_the_last_matching_override_changes_only_its_own_keys(load, node, partitions, warn_offset):
    clock = chosen(load(OVERRIDES), node, partitions)["clock"]
    assert (clock.warn_offset, clock.fail_offset) == (warn_offset, 10)


def test_an_override_replaces_the_list_of_checks_and_the_command_line_replaces_that(load):
    settings = load(OVERRIDES)
    assert list(chosen(settings, "gpu09")) == list(Settings().default_checks)
    assert list(chosen(settings, "gpu01")) == ["clock"]
    assert list(chosen(settings, "gpu01", only=["ecc", "gpu", "ecc"])) == ["ecc", "gpu"]


@pytest.mark.parametrize(
    ("keys", "covered"),
    [
        ("match: gpu0*", ["gpu01", "gpu02"]),
        ("match: /1$/", ["gpu01", "gpu11", "cpu01"]),
        ("match: '!gpu*'", ["cpu01"]),
        ("exclude: 'gpu[01-02]'", ["gpu11", "cpu01"]),
        ("match: gpu*, exclude: gpu02, partitions: debug", ["gpu01"]),
    ],
)
def test_an_override_covers_the_nodes_that_meet_all_of_its_keys(load, keys, covered):
    settings = load(f"overrides: [{{{keys}, checks: {{gpu: {{count: 4}}}}}}]")
    nodes = {"gpu01": ["debug"], "gpu02": ["debug"], "gpu11": [], "cpu01": ["debug"]}
    assert [name for name in nodes if chosen(settings, name, nodes[name])["gpu"].count] == covered


@pytest.mark.parametrize(
    ("extend", "services", "paths"), [("true", ("a", "b", "c"), ["/", "/tmp", "/raid"]), ("false", ("c",), ["/raid"])]
)
def test_extend_adds_to_an_earlier_list_and_to_a_default(load, extend, services, paths):
    own = "{host: {services: c, space: {path: /raid, free: 1G}}}"
    text = f"checks: {{host: {{services: a b}}}}\noverrides: [{{nodes: gpu01, extend: {extend}, checks: {own}}}]"
    host = chosen(load(text))["host"]
    assert (host.services, [space.path for space in host.space]) == (services, paths)
    assert chosen(load(text), "gpu02")["host"].services == ("a", "b")


def test_enabled_turns_one_check_on_or_off_and_leaves_the_list_alone(load):
    settings = load("checks: {nvsm: {enabled: true}}\noverrides: [{nodes: gpu01, checks: {ib: {enabled: false}}}]")
    assert list(chosen(settings, "gpu02")) == [*Settings().default_checks, "nvsm"]
    assert set(chosen(settings, "gpu02")) - set(chosen(settings)) == {"ib"}
    assert list(chosen(settings, only=["ib"])) == ["ib"]


def test_an_override_keeps_a_checks_own_default_for_a_common_key(load):
    assert chosen(load("overrides: [{nodes: gpu01, checks: {processes: {grace: 5m}}}]"))["processes"].idle_only


def test_the_settings_of_init_leave_the_list_of_checks_to_smedic(load):
    text = SETTINGS.format(cluster="c", size="no node", bin_dir="/usr/bin", conf="", checks="gpu, ecc")
    assert load(text).default_checks == Settings().default_checks
    assert load(text.replace("# default_checks", "default_checks")).default_checks == ("gpu", "ecc")


def test_an_unknown_check_on_the_command_line_is_refused():
    with pytest.raises(SmedicError, match=r"there is no check 'clok'; did you mean clock\?"):
        Selection(Settings(), only=["clok"])


def test_the_first_file_in_the_lookup_order_is_the_one_read(tmp_path, monkeypatch):
    given, named, xdg, home, system = files = [
        tmp_path / name for name in ("given", "named", "xdg/smedic/config.yaml", ".config/smedic/config.yaml", "system")
    ]
    for fanout, file in enumerate(files, start=1):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"fanout: {fanout}")
    monkeypatch.setattr(loading, "SYSTEM_FILE", system)
    for variable, value in {"SMEDIC_CONFIG": named, "XDG_CONFIG_HOME": xdg.parent.parent, "HOME": tmp_path}.items():
        monkeypatch.setenv(variable, str(value))

    assert loading.load(given).fanout == 1
    assert loading.load(None).fanout == 2
    monkeypatch.delenv("SMEDIC_CONFIG")
    assert loading.load(None).fanout == 3
    monkeypatch.delenv("XDG_CONFIG_HOME")
    assert loading.load(None).fanout == 4
    home.unlink()
    assert loading.load(None).fanout == 5
    system.unlink()
    assert loading.load(None) == Settings()


def test_a_named_file_that_does_not_exist_is_an_error(path, monkeypatch):
    monkeypatch.setenv("SMEDIC_CONFIG", str(path))
    with pytest.raises(SmedicError, match=r"cannot read .*config\.yaml: No such file"):
        loading.load(None)
