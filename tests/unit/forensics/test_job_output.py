"""From the text of a job's output to the node that it points at."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from damage import briefly, garbled
from smedic.api import Node
from smedic.forensics.output_clues import JobLayout, interpret
from smedic.parsers.job_output import parse
from smedic.report import job_output
from smedic.report.screen import unwrapped

NAMES = ["n1", "n2", "n3"]
ADDRESSES = {name: frozenset([f"192.0.2.{name[1]}", "172.17.0.1"]) for name in NAMES}
LAYOUT = JobLayout([Node(name, gpus=2) for name in NAMES], [2, 2, 2], ADDRESSES)
TORCH = "[rank{0}]:[E626 06:24:44.9 ProcessGroupNCCL.cpp:616] "


def timeout(*ranks):
    line = TORCH + "[Rank {0}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=808, OpType=ALLREDUCE)\n"
    return "".join(map(line.format, ranks))


def count(rank, enqueued, group="ID 0 PG GUID 0(default_pg)"):
    return f"{TORCH.format(rank)}[PG {group} Rank {rank}] Last enqueued NCCL work: {enqueued}, last completed: 807.\n"


def nccl(host, text):
    return f"{host}:5776:5902 [0] transport/net_ib.cc:1296 NCCL WARN {text}\n"


def lost(host, peer, status="status=12"):
    return nccl(host, f"NET/IB: Got completion from peer {peer}<33092> with {status} opcode=0 (Recv) hca mlx5_3")


def places(*hosts):
    line = "{}:1:2 [0] NCCL INFO comm 0x5 rank {} nranks 6 cudaDev 0 nvmlDev {} busId 1b000 - Init COMPLETE\n"
    return "".join(line.format(host, rank, rank % 2) for rank, host in enumerate(hosts))


def srun(host, how):
    return f"srun: error: {host}: task 3: {how}\n"


CASES = {
    "node failure": ("slurmstepd: error: *** STEP 1.0 ON n1 CANCELLED\nsrun: error: Node failure on n3\n", "n3"),
    "the first task": (srun("n1", "Terminated") + srun("n2", "Killed") + srun("n3", "Aborted"), "n2"),
    "a task that had waited": (timeout(0) + srun("n1", "Aborted"), None),
    "a task that had waited, in an old PyTorch": (
        timeout(0).replace("SeqNum=808, ", "") + srun("n1", "Aborted"),
        None,
    ),
    "a waiter that closes first": (timeout(0) + nccl("n2", "Connection closed by remote peer n1<4021>"), None),
    "a waiter that others lose": (timeout(0) + lost("n2", "192.0.2.1") + lost("n3", "192.0.2.1"), None),
    "a waiter with a dead link": (lost("n1", "192.0.2.2") + lost("n3", "192.0.2.1") + timeout(0), "n1"),
    "a peer that closes while others wait": (nccl("n1", "Connection closed by remote peer n3<1>") + timeout(0), "n3"),
    "a waiter in Gloo": ("[rank0]: RuntimeError: [x.cc:81] Timed out waiting 1800000ms for recv operation\n", None),
    "a waiter at the store": ("[rank0]: torch.distributed.DistStoreError: wait timeout after 600000ms\n", None),
    "a waiter at a socket": ("[rank0]: RuntimeError: Socket Timeout\n", None),
    "a waiter at a barrier": ("[rank0]: RuntimeError: [Rank 0]: Ranks 4 failed to pass monitoredBarrier in 9 ms", None),
    "a lost store": ("[rank3]: torch.distributed.DistNetworkError: Broken pipe\n", None),
    "a data loader that timed out": ("[rank3]: RuntimeError: DataLoader timed out after 60 seconds\n", "n2"),
    "one waiter": (timeout(4), None),
    "all but one wait": (timeout(0, 1, 2, 4, 5), "n2"),
    "all wait": (timeout(*range(6)), None),
    "ranks in another order": (places("n3", "n3", "n1.example.org", "n1.example.org") + timeout(0, 1, 2, 4, 5), "n1 1"),
    "labels of srun": ("2: " + timeout(1) + " [1] finished collective #2, but didn't join collective #3\n", "n3"),
    "desync": (timeout(0) + "     [4, 5] finished collective #2, but didn't join collective #3\n", "n3"),
    "behind": (timeout(0) + count(0, 811) + count(2, 811) + count(5, 807), "n3"),
    "behind in another group": (timeout(0) + count(0, 811) + count(5, 12, "3"), None),
    "one pair": (lost("n1", "192.0.2.2") + lost("n2", "192.0.2.1", "error 12,"), None),
    "a peer of all": (lost("n1", "192.0.2.2") + lost("n3", "192.0.2.2", "status=IBV_WC_RETRY_EXC_ERR(12)"), "n2"),
    "a flush": (lost("n1", "192.0.2.2") + lost("n3", "192.0.2.2", "status=5"), None),
    "an address of all": (lost("n1", "172.17.0.1") + lost("n3", "172.17.0.1"), None),
    "an address from the log": (
        "n2:1:2 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB ; OOB ib0:198.51.100.2<0>\n"
        + (lost("n1", "198.51.100.2") + lost("n3", "198.51.100.2")),
        "n2",
    ),
    "an adapter": (lost("n1", "192.0.2.2") + nccl("n2", "NET/IB : mlx5_0:1 Got async event : port error"), "n2"),
    "a harmless event": (nccl("n2", "NET/IB : mlx5_0:1 Got async error event: client reregistration"), None),
    "closed": (nccl("n1", "socketProgress: Connection closed by remote peer n3.example.org<4021>"), "n3"),
    "an exception": ("[rank3]: RuntimeError: CUDA error: uncorrectable ECC error encountered\n" + timeout(0), "n2"),
    "an exception everywhere": ("[rank3]: KeyError: 'x'\n[rank0]: KeyError: 'x'\n" + srun("n2", "Exited"), None),
    "only noticed": ("[rank3]: torch.distributed.DistBackendError: NCCL error in: x\n" + srun("n2", "Exited"), None),
    "torchrun": (
        "Root Cause (first observed failure):\n[0]:\n  time : x\n  host : n3\n  rank : 1 (local_rank: 1)",
        "n3",
    ),
    "another job's node": ("srun: error: Node failure on n9\n" + nccl("n9", "NET/IB : m:1 async fatal event"), None),
    "no such rank": ("[999999999] finished collective #2, but didn't join collective #3\n", None),
    "a huge size": (places("n1").replace("nranks 6", "nranks 999999999") + timeout(0), None),
}


@pytest.mark.parametrize("case", CASES)
def test_the_output_points_at_the_cause_and_never_at_a_rank_that_waited(case):
    text, expected = CASES[case]
    lead = interpret(parse(text), LAYOUT).lead
    assert (lead and f"{lead.node} {lead.gpu}".removesuffix(" None")) == expected


def test_a_rank_that_is_only_placed_by_its_number_says_so():
    assert "in Slurm's order" in interpret(parse(timeout(0, 1, 2, 4, 5)), LAYOUT).summary
    assert "in Slurm's order" not in interpret(parse(CASES["ranks in another order"][0]), LAYOUT).summary


def test_the_users_text_stays_text_and_is_cut():
    found = interpret(parse(f"[rank3]: KeyError: [bold]\x1b]0;title\x07 {'x' * 10**6}\n"), LAYOUT, ["/a\nb"])
    shown = [unwrapped(line).plain for line in job_output.lines(found)]
    assert all(line.isprintable() and len(line) < 300 for line in shown)
    assert "[bold]\\x1b]0;title" in shown[-1]
    assert "KeyError" not in found.summary


@briefly
@given(data=st.data())
def test_damaged_output_names_none_but_the_jobs_own_nodes(data):
    text = data.draw(garbled(data.draw(st.sampled_from([text for text, _ in CASES.values()]))))
    found = interpret(parse(text), LAYOUT)
    assert {found.lead and found.lead.node, *(clue.node for clue in found.clues)} <= {None, *NAMES}
