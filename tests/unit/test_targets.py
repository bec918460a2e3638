import pytest

from driver.cluster import ClusterDriver
from smedic.context import Context
from smedic.remote.targets import Targets
from smedic.remote.targets.select import select_for_exec, select_names, select_nodes, select_one, select_to_work_on
from smedic.settings.schema import Settings
from smedic.util.errors import SmedicError
from smedic.util.nodesets import expand, fold

GENDERS = """\
# made by the cluster manager
head        all,headnode
dgx[1-3]    all,category=dgx   # the big ones
dgx3        spare,bmc=%n-ipmi
cpu1,cpu2   all,category=cpu,rack-a
"""


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """A machine without Slurm, with group files of its own."""
    monkeypatch.chdir(tmp_path)
    for name in ("PATH", "HOME", "PDSH_GENDERS_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("DSHGROUP_PATH", str(tmp_path / "dsh"))
    (tmp_path / "genders").write_text(GENDERS)
    (tmp_path / "dsh").mkdir()
    (tmp_path / ".dsh/group").mkdir(parents=True)


def chosen(settings=None, **targets):
    hosts, _ = select_for_exec(
        Targets(**{key: [value] for key, value in targets.items()}), Context.of(settings or Settings())
    )
    return fold(host.name for host in hosts)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("gpu[08-10]", "gpu08 gpu09 gpu10"),
        ("a1, a2 a1\tb[1,3]", "a1 a2 b1 b3"),
        (f"a[{10**20}-{10**20 + 1}]", f"a{10**20} a{10**20 + 1}"),
        ("r[1-2]n[1-2].ib", "r1n1.ib r1n2.ib r2n1.ib r2n2.ib"),
        ("10.0.0.[1-2],fe80::1", "10.0.0.1 10.0.0.2 fe80::1"),
    ],
)
def test_host_lists(text, names):
    assert expand(text) == names.split()


@pytest.mark.parametrize(
    "text",
    [
        "-oProxyCommand=x",
        "a,-b",
        "a;b",
        "$(id)",
        "`id`",
        "a|b",
        "a'b",
        "root@a",
        "a%h",
        "a/b",
        "a[1-",
        "a[3-1]",
        "a[x]",
        "a[1-2]9999999999",
        f"a{10**101}",
    ],
)
def test_what_is_no_host_name_is_refused(text):
    with pytest.raises(SmedicError, match="bad host list"):
        chosen(nodes=text)


@pytest.mark.parametrize(
    "content",
    [
        b"n1\nn2\nn3\n",
        b"\xef\xbb\xbfn1\r\n\r\n  n2 \r\nn3",
        b"# rack 1\nn[1-2]  # ours\nn3,n1\n",
        b"n1 n2\n#include more\n",
        b"n1\tn2\r#include more  # the rest\r#include more",
        b"n1 # caf\xe9\nn2\xc2\xa0\nn3,\n",
    ],
)
def test_a_host_file_as_people_save_it(tmp_path, content):
    (tmp_path / "my hosts").write_bytes(content)
    (tmp_path / "more").write_text("n3\n")
    assert chosen(nodes="^my hosts") == "n[1-3]"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"n1\n-n2\n", "hosts:2: bad host list '-n2'"),
        ("n1\n".encode("utf-16"), "hosts is not UTF-8 text"),
        ("n1\n".encode("utf-16-le"), "if it is UTF-16, save it as UTF-8"),
        ("\f\n\u201cn1\u201d".encode(), "hosts:2: bad host list '\u201cn1\u201d'"),
        (b"#include " + b"x" * 300, "there is no x+ to include"),
        (b"#include ./dsh/../hosts", "hosts:1: ./dsh/../hosts includes itself"),
        (b"# none left\n", "the host list is empty"),
        (b"#include hosts\n", "hosts:1: hosts includes itself"),
        (b"n1\n#include gone\n", "hosts:2: there is no gone to include"),
    ],
)
def test_a_bad_host_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "hosts").write_bytes(content)
    with pytest.raises(SmedicError, match=message):
        chosen(nodes="^hosts")


@pytest.mark.parametrize(
    ("group", "hosts"),
    [
        ("all", "cpu[1-2],dgx[1-3],head"),
        ("category=dgx", "dgx[1-3]"),
        ("category", "cpu[1-2],dgx[1-3]"),
        ("headnode,spare", "dgx3,head"),
        ("bmc=dgx3-ipmi", "dgx3"),
        ("rack-a", "cpu[1-2]"),
        ("category=dgx--spare", "dgx[1-2]"),
        ("headnode || spare && category", "dgx3"),
        ("~(category||spare)", "head"),
    ],
)
def test_genders(group, hosts):
    assert chosen(groups=group) == hosts


def test_a_genders_file_as_people_save_it(tmp_path):
    (tmp_path / "genders").write_bytes(b"\xef\xbb\xbfn[1-2]\tno,010 \r\n\r\n# caf\xe9\r\n n3  no\r\nn[1-2] rack")
    assert [chosen(groups=group) for group in ("no", "010", "rack")] == ["n[1-3]", "n[1-2]", "n[1-2]"]


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ("category=dxg", r"no group 'category=dxg'; did you mean category=dgx\?"),
        ("all--spar", "no host has 'spar'"),
        ("(all", "unfinished"),
        ("all)", "out of place"),
        ("../genders", "no group"),
        ("a;touch x", "no group"),
        ("", "no group"),
    ],
)
def test_an_unknown_group_is_refused(group, message):
    with pytest.raises(SmedicError, match=message):
        chosen(groups=group)


def test_a_users_dsh_group_hides_the_systems_and_can_include_another(tmp_path):
    (tmp_path / ".dsh/group/train").write_text("n1\n#include base\n")
    (tmp_path / "dsh/train").write_text("n9\n")
    (tmp_path / "dsh/base").write_text("n[2-3]\n")
    assert chosen(groups="train") == "n[1-3]"


def test_a_group_in_the_settings_comes_first():
    assert chosen(Settings(groups={"all": "n[1-2]"}), groups="all") == "n[1-2]"


@pytest.mark.parametrize(
    ("targets", "hosts"),
    [
        ({"nodes": "@spare,n1"}, "dgx3,n1"),
        ({"nodes": "dgx[2-9]", "groups": "category=dgx"}, "dgx[2-3]"),
        ({"groups": "all", "exclude": "@category=cpu,head"}, "dgx[1-3]"),
        ({"groups": "spare", "exclude": ""}, "dgx3"),
    ],
)
def test_options_narrow_each_other(targets, hosts):
    assert chosen(**targets) == hosts


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({}, "say where"),
        ({"exclude": "n1"}, "say where"),
        ({"nodes": ""}, "empty"),
        ({"nodes": "n1", "exclude": "n1"}, "no node matches"),
        ({"nodes": "n1", "states": "idle"}, "scontrol is not on the PATH"),
    ],
)
def test_exec_never_guesses_its_targets(targets, message):
    with pytest.raises(SmedicError, match=message):
        chosen(**targets)


@pytest.mark.parametrize("select", [select_names, select_nodes, select_one, select_to_work_on])
@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (Targets(), "say which nodes"),
        (Targets(exclude=["gpu01"]), "say which nodes"),
        (Targets(exclude=[""]), "say which nodes"),
        (Targets(nodes=[""]), "the host list is empty"),
        (Targets(nodes=[""], states=["idle"]), "the host list is empty"),
        (Targets(groups=[""]), "no group"),
        (Targets(partitions=[""]), "empty list"),
        (Targets(states=[","]), "empty list"),
        (Targets(jobs=[" "]), "empty list"),
        (Targets(states=["down"]), "no node matches"),
        (Targets(nodes=["gpu01"], exclude=["gpu01.example.org"]), "no node matches"),
    ],
)
def test_an_empty_choice_never_means_every_node(select, targets, message):
    with pytest.raises(SmedicError, match=message):
        select(targets, ClusterDriver(2).context)


def test_names_need_no_controller_unless_an_option_asks_about_slurm():
    context = Context.of(Settings())
    assert select_names(Targets(nodes=["n10,n9,n1"], exclude=["n1"]), context) == ["n9", "n10"]
    with pytest.raises(SmedicError, match="scontrol is not on the PATH"):
        select_names(Targets(nodes=["n1"], states=["idle"]), context)


def test_a_command_for_one_node_takes_any_targets_that_leave_one():
    context = ClusterDriver(3).context
    assert select_one(Targets(states=["idle"], exclude=["gpu[01,03]"]), context) == "gpu02"
    with pytest.raises(SmedicError, match=r"one node, not the 3 nodes gpu\[01-03\]"):
        select_one(Targets(states=["idle"]), context)
