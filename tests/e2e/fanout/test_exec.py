import hashlib
import shlex

import pytest

from bed.layout import SLURM_DAEMON, Layout

LAYOUT = Layout(5, ("cpu",))
RULE = "-" * 16
GONE = "pgrep -f '[s]leep 98765|[s]medic-exec'"


def on_hosts(**commands):
    cases = "".join(f"{host.replace('others', '*')}) {command} ;; " for host, command in commands.items())
    return shlex.quote(f"case $HOSTNAME in {cases}esac")


def test_every_target_gets_an_outcome(admin, transport):
    admin.break_hosts("sshd-down", "gpu05")
    command = on_hosts(gpu02="echo oops >&2; exit 255", gpu03="kill -9 $PPID $$", gpu04="exit 124", others="true")
    run = admin.smedic(f"exec -w gpu[01-05],nosuch --json -- {command}")
    assert {name: (node["code"], node["exit_code"], node["stderr"]) for name, node in run.nodes.items()} == {
        "gpu01": ("exited", 0, ""),
        "gpu02": ("exited", 255, "oops\n"),
        "gpu03": ("no-result", None, ""),
        "gpu04": ("exited", 124, ""),
        "gpu05": ("unreachable", None, ""),
        "nosuch": ("unreachable", None, ""),
    }
    assert run.code == 2


def test_output_arrives_byte_for_byte(admin, transport):
    command = r"printf 'a\rb\0c%%h\377\r\n\n'; seq 100000 | tr -d '\n'; printf 'XXRETCODE:7'"
    run = admin.smedic(f"exec -w gpu01 --json -- {shlex.quote(command)}")
    expected = "a\rb\0c%h\\xff\r\n\n" + "".join(map(str, range(1, 100001))) + "XXRETCODE:7"
    assert hashlib.md5(run.nodes["gpu01"]["stdout"].encode()).digest() == hashlib.md5(expected.encode()).digest()


def test_the_node_enforces_the_deadline(admin, transport):
    command = "trap '' TERM; echo begun; sleep 98765 & sleep 98765"
    run = admin.smedic(f"exec -w gpu01 --timeout 2s --json -- {shlex.quote(command)}")
    assert (run.code, run.nodes["gpu01"]["code"], run.nodes["gpu01"]["stdout"]) == (3, "timeout", "begun\n")
    assert admin.run(GONE, "gpu01").stdout == ""


@pytest.mark.parametrize("signal", ["INT", "TERM"])
def test_an_interrupted_run_leaves_nothing_running(admin, transport, signal):
    command = on_hosts(gpu01="echo done", others="echo begun; sleep 1; touch /shared/begun; sleep 98765")
    run = admin.run(
        f"env --default-signal=INT smedic exec -w gpu[01-03] -f 1 -- {command} & "
        f"until rm /shared/begun 2>/dev/null; do sleep 0.1; done; kill -{signal} $!; wait $!"
    )
    blocks = ["gpu01 (1)", "done", "gpu02 (1): interrupted", "begun", "gpu03 (1): not started"]
    assert (run.code, [line for line in run.stdout.splitlines() if line != RULE]) == (130, blocks)
    admin.bed.wait_for(f"ssh gpu02 {shlex.quote(GONE)}; pgrep -x 'ssh|pdsh'; ssh cpu01 pgrep -x ssh; true", [], 30)


def test_identical_output_is_shown_once(admin):
    run = admin.smedic(f"exec -p gpu -- {on_hosts(gpu03='echo odd; false', gpu04='true', others='echo same')}")
    assert run.stdout.splitlines() == [
        *(RULE, "gpu[01-02,05] (3)", RULE, "same"),
        *(RULE, "gpu04 (1): exit code 0, no output", RULE),
        *(RULE, "gpu03 (1): exit code 1", RULE, "odd"),
    ]
    assert run.stderr.endswith("4 succeeded, 1 failed.\n")


def test_diff_shows_how_the_odd_ones_differ(admin):
    run = admin.smedic(f"exec -w gpu[01-03] --diff -- {on_hosts(gpu01='seq 9 | sed s/5/five/', others='seq 9')}")
    assert run.stdout.splitlines() == [
        *(RULE, "gpu[02-03] (2): the reference, 9 lines", RULE),
        *(RULE, "gpu01 (1)", RULE, "@@ -3,5 +3,5 @@", " 3", " 4", "-5", "+five", " 6", " 7"),
    ]


def test_dshbak_makes_the_same_of_our_stream_as_of_pdshs(admin):
    command = shlex.quote(r"printf 'a: b\n\n\tc\n'; [ $HOSTNAME != gpu02 ] || echo more")
    ours = admin.sh(f"smedic exec -w gpu[01-03] --stream -- {command} | dshbak -c")
    assert ours == admin.sh(f"pdsh -R ssh -w gpu[01-03] {command} | dshbak -c")
    assert "gpu[01,03]" in ours


def test_a_stream_shows_lines_while_the_command_runs_and_ends_with_its_reader(admin, transport):
    run = admin.run("smedic exec -w gpu01 --stream -- 'while echo tick; do sleep 0.1; done' | head -1")
    assert (run.stdout, run.stderr) == ("gpu01: tick\n", "")


@pytest.mark.parametrize("mode", ["", "--stream"])
def test_output_cannot_steer_the_terminal(admin, mode):
    run = admin.smedic(rf"""exec -w gpu01 {mode} -- "printf '\033]0;title\a[red]x[/red]\n'" """)
    assert run.stdout.endswith("\\x1b]0;title\\x07[red]x[/red]\n")


def test_endless_output_is_cut_off_and_said_to_be(admin):
    run = admin.smedic("exec -w gpu01 -- 'head -c 5000000 /dev/zero | tr \\\\0 x'")
    assert run.stdout.splitlines()[1] == "gpu01 (1): cut off at 4 MiB"


def test_it_is_root_only_with_sudo(admin):
    assert admin.smedic("exec -w gpu01 --stream -- whoami", user="admin").stdout == "gpu01: admin\n"
    assert admin.smedic("exec -w gpu01 --stream --sudo -- whoami", user="admin").stdout == "gpu01: root\n"


def test_it_works_while_the_controller_does_not_answer(admin):
    admin.sh(f"pkill -STOP -x {SLURM_DAEMON}", undo=f"pkill -CONT -x {SLURM_DAEMON}")
    run = admin.smedic("exec -w gpu01 --stream -- hostname")
    assert (run.code, run.stdout) == (0, "gpu01: gpu01\n")
    assert "going by host names alone" in run.stderr
