from dataclasses import replace

import pytest

from smedic.slurm.nodes import Node, Reason, parse_nodes

STAMP, STAMPED_AT = "[alice@2027-01-15T08:00:00]", 1_800_000_000


def record(name="gpu01", *, gres="gpu:h100:8(S:0-1)", state="MIXED+DRAIN", tail=""):
    """With the line of blanks that 24.05 and 24.11 print."""
    return (
        f"NodeName={name} Arch=x86_64 CoresPerSocket=56 \n"
        "   CPUAlloc=8 CPUEfctv=112 CPUTot=112 CPULoad=7.91\n"
        f"   Gres={gres}\n"
        "   GresUsed=gpu:h100:2(IDX:0,3)\n"
        "   NodeAddr=10.1.0.7 NodeHostName=rack3-07 Version=24.11.5\n"
        "   OS=Linux 6.8.0 #1 SMP State=DOWN Partitions=kernel \n"
        f"   State={state} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A\n"
        "   Partitions=batch,debug \n"
        "   CfgTRES=cpu=112,mem=2000G,billing=112\n"
        "   CurrentWatts=0 AveWatts=0\n"
        "   \n"
        f"{tail}\n"
    )


def test_a_record_becomes_a_node():
    reason = Reason("PSU swap", "alice", STAMPED_AT)
    node = Node("gpu01", "MIXED", frozenset({"DRAIN"}), reason, ("batch", "debug"), "10.1.0.7", "rack3-07", 8)
    node = replace(node, gpu_sockets={0, 1}, cpus=112, cpus_per_socket=56, gpus_in_use=2)
    assert parse_nodes(record(tail=f"   Reason=PSU swap {STAMP}\n")) == {"gpu01": node}


def test_missing_keys_fall_back_to_the_name():
    bare = parse_nodes("NodeName=None\n   NodeAddr=(null)\n   State=FUTURE\n")
    assert bare == {"None": Node("None", "FUTURE", address="None", hostname="None")}


@pytest.mark.parametrize(
    ("gres", "gpus", "mig_instances"),
    [
        ("(null)", 0, 0),
        ("gpu:0", 0, 0),
        ("gpu", 1, 0),
        ("gpu:4(S:0-1)", 4, 0),
        ("gpu:2080:4", 4, 0),
        ("gpu:a40:1(S:0,2,4,6)", 1, 0),
        ("gpu:a100:2,gpu:v100:3", 5, 0),
        ("gpu:t4:no_consume:2", 2, 0),
        ("gpu:1K", 1024, 0),
        ("gpu:h100:8(S:0-1),shard:h100:640(S:0-1),mps:800", 8, 0),
        ("gpumem:no_consume:80G,nic:mlx5:8", 0, 0),
        ("gpu:a100:1(S:0),gpu:nvidia_a100_1g.5gb:21(S:0-1)", 22, 21),
    ],
)
def test_gres_counts_cards_and_mig_instances_but_no_shares(gres, gpus, mig_instances):
    node = parse_nodes(record(gres=gres))["gpu01"]
    assert (node.gpus, node.mig_instances) == (gpus, mig_instances)


@pytest.mark.parametrize(
    "text",
    [
        "State=IDLE Gres=gpu:1 NodeAddr=elsewhere",
        "NodeName=gpu02 State=IDLE",
        "ticket [bob@2020-01-01T00:00:00]",
        "gres/gpu count reported lower than configured (0 < 8)",
        "None",
        'a "quote" and Reason=another',
        "two lines\nNodeName=gpu02 State=IDLE\nComment=third",
    ],
)
def test_a_reason_is_only_text(text):
    first, *more = text.split("\n")
    lines = [f"   Reason={first} {STAMP}", *(" " * 10 + line for line in more), "   Comment=Reason=smedic: x"]
    nodes = parse_nodes(record(tail="\n".join(lines) + "\n") + record("gpu03"))
    assert list(nodes) == ["gpu01", "gpu03"]
    node = nodes["gpu01"]
    assert node.reason == Reason(text, "alice", STAMPED_AT)
    assert (node.full_state, node.gpus, node.address) == ("MIXED+DRAIN", 8, "10.1.0.7")


@pytest.mark.parametrize(
    ("tail", "reason"),
    [
        ("", None),
        ("   Comment=Reason=smedic: x\n   Extra=Reason=y\n", None),
        ("   Comment=two lines\n   Reason=smedic: x\n", None),
        ("   Reason=no stamp [at all]\n", Reason("no stamp [at all]")),
        ("   Reason=x [al@example.org@2027-01-15T08:00:00]\n", Reason("x", "al@example.org", STAMPED_AT)),
        ("   Reason=x [root@Unknown]\n", Reason("x", "root", None)),
    ],
)
def test_a_reason_or_its_stamp_may_be_missing(tail, reason):
    assert parse_nodes(record(tail=tail))["gpu01"].reason == reason


@pytest.mark.parametrize(
    ("state", "off", "allocated"),
    [
        ("IDLE+PLANNED", False, False),
        ("IDLE+COMPLETING", False, True),
        ("IDLE+POWER_DOWN", False, False),
        ("IDLE+CLOUD+POWERED_DOWN", True, False),
        ("IDLE+POWERING_DOWN", True, False),
        ("ALLOCATED+NOT_RESPONDING+POWERING_UP", False, True),
        ("MIXED+A_FLAG_OF_NEXT_YEAR", False, True),
        ("FUTURE", True, False),
    ],
)
def test_the_state_tells_whether_a_node_is_off_or_allocated(state, off, allocated):
    node = parse_nodes(record(state=state))["gpu01"]
    assert (node.full_state, node.is_off, node.is_allocated) == (state, off, allocated)


def test_a_node_that_is_listed_twice_is_refused():
    with pytest.raises(ValueError, match="gpu01 is listed twice"):
        parse_nodes(record("gpu01") * 2)


@pytest.mark.parametrize(
    ("state", "shown", "meant"),
    [
        ("DOWN+NOT_RESPONDING", "smedic: clock/skew (fix): 9 s : Not responding", "Not responding"),
        ("DOWN+NOT_RESPONDING", "new fan : Not responding", "Not responding"),
        ("DOWN", "smedic: clock/skew (fix): 9 s", "Node unexpectedly rebooted"),
        ("DOWN", "new fan : Not responding", "Node unexpectedly rebooted"),
        ("DOWN", "power cycle (alice via smedic)", "Node unexpectedly rebooted"),
        ("DOWN+DRAIN+NOT_RESPONDING", "new fan : Not responding", None),
        ("DOWN+DRAIN", "smedic: clock/skew (fix): 9 s", None),
        ("DOWN", "smedic: clock/skew (fix): 9 s : reboot timed out", None),
        ("DOWN+NOT_RESPONDING", "new fan", None),
    ],
)
def test_a_reason_that_has_outlived_its_hold_does_not_hide_why_slurm_set_the_node_down(state, shown, meant):
    text = f"NodeName=n1\n   State={state}\n   BootTime=2027-01-15T09:00:00\n   Reason={shown} {STAMP}\n"
    assert parse_nodes(text)["n1"].reason.text == (meant or shown)


def test_an_old_reason_is_not_smedics_hold_while_a_new_controller_knows_no_boot_time():
    text = f"NodeName=n1\n   State=DOWN\n   BootTime=None\n   Reason=smedic: gpu/lost (reboot): no answer {STAMP}\n"
    assert parse_nodes(text)["n1"].reason.text == "Node unexpectedly rebooted"


def test_an_old_reason_that_quotes_slurm_does_not_hide_a_silence_that_has_ended():
    shown = 'smedic: gpu/lost (reboot): GPU 1 does not answer; was "Not responding"'
    text = f"NodeName=n1\n   State=DOWN\n   BootTime=2020-01-15T09:00:00\n   Reason={shown} {STAMP}\n"
    assert parse_nodes(text)["n1"].reason.text == "Not responding"
