"""From the readings of a job's nodes to its state and its suspects."""

import random
from dataclasses import replace

import pytest

from judging import read
from printed.smi import HOPPER, report
from smedic.api import Boot, GpuLinks, Load, Node, NvidiaSmi, NvLinks, Port, Ports, Remedy, fail
from smedic.forensics.output_clues import Lead
from smedic.parsers.activity import Activity
from smedic.parsers.nvidia_smi import DriverError, LostGpu
from smedic.parsers.ras import Ras, RasRank
from smedic.slurm.jobs import Share
from smedic.triage.samples import JobNode, NodeSamples
from smedic.triage.suspects import assess

COMPUTES = Load(99, 45, 1755, 1980, 2619, 660, 700, 700)
WAITS = replace(COMPUTES, utilisation=100, memory_utilisation=0, sm_mhz=1980, watts=125)
RESTS = replace(WAITS, utilisation=0, watts=110)
CARDS = read(NvidiaSmi, report(*[HOPPER] * 8)).gpus
TIMES = range(4)


class Gang:
    """Four readings, 2 s apart. The process on GPU N has the pid 100 + N."""

    def __init__(self, load=COMPUTES, size=4, traffic=None):
        self.nodes, self.faults, self.lead = {}, {}, None
        if traffic is None:
            traffic = 20e9 if load is COMPUTES else 0
        usual = {"load": load, "pcie_width": 16, "pcie_generation": 5, "pcie_replays": 150}
        cards = tuple(replace(gpu, pids=(100 + gpu.index,), minor=gpu.index, **usual) for gpu in CARDS)
        for name in (f"n{n}" for n in range(1, size + 1)):
            samples = NodeSamples([NvidiaSmi("580", cards, (), None) for _ in TIMES])
            samples.activity = [Activity(2.0 * time, {"eth0": 5000 * time}) for time in TIMES]
            self.nodes[name] = JobNode(Node(name, gpus=8), Share(8, frozenset(range(8))), True, samples)
            self.ports(name, traffic)
            self.links(name)

    def gpu(self, name, index, times=TIMES, **changes):
        reports = self.nodes[name].samples.smi
        for time in times:
            gpus = list(reports[time].gpus)
            gpus[index] = replace(gpus[index], **changes)
            reports[time] = replace(reports[time], gpus=tuple(gpus))
        return self

    def load(self, name, index, **changes):
        return self.gpu(name, index, load=replace(COMPUTES, **changes))

    def slowdown(self, name, index, reason, times=TIMES):
        return self.gpu(name, index, times, cooling=replace(CARDS[0].cooling, slowdowns=frozenset([reason])))

    def ports(self, name, usual=20e9, traffic=None, errors=0, state="active", rate=400):
        """All but `usual` are about mlx5_3."""

        def port(n, time):
            words = round((traffic if n == 3 and traffic is not None else usual) * 2 * time / 4)
            counters = {"port_xmit_data": 9 + words, "symbol_error": 7 + (errors * time if n == 3 else 0)}
            return Port(f"mlx5_{n}", 1, *((state, rate) if n == 3 else ("active", 400)), None, None, None, counters)

        readings = [Ports(tuple(port(n, time) for n in range(8)), Boot("b", 50.0 + 2 * time)) for time in TIMES]
        self.nodes[name].samples.ports = readings
        return self

    def links(self, name, errors=0, up=18):
        """Of GPU 6."""

        def links(n, grown):
            speeds = dict.fromkeys(range(up if n == 6 else 18), 25.0)
            return GpuLinks(n, "H100", speeds, errors={(3, "CRC Errors"): 40 + (grown if n == 6 else 0)})

        readings = [NvLinks(tuple(links(n, grown) for n in range(8)), False, False) for grown in (0, errors)]
        self.nodes[name].samples.links = readings
        return self

    def process(self, name, **states):
        samples = self.nodes[name].samples
        samples.activity = [
            replace(one, **{key: frozenset([states[key]]) for key in states}) for one in samples.activity
        ]
        return self

    def ip(self, name, rate):
        self.nodes[name].samples.activity = [Activity(2.0 * time, {"eth0": int(2 * rate * time)}) for time in TIMES]
        return self

    def ras(self, *reports):
        self.nodes["n1"].samples.ras = list(reports)
        return self

    def change(self, name, **changes):
        self.nodes[name] = replace(self.nodes[name], **changes)
        return self

    def assess(self):
        names = {f"192.0.2.{name[1:]}": name for name in self.nodes}
        return assess(list(self.nodes.values()), names, self.faults, self.lead)

    def brief(self):
        found = self.assess()
        return [found.progress, *(f"{one.node} {one.gpu} {'+'.join(one.codes)}" for one in found.suspects)]


def rank(node, gpu, pid=None):
    return RasRank(f"192.0.2.{node}", pid or 100 + gpu, gpu, 8 * (node - 1) + gpu)


def counts(**communicators):
    return Ras(launches={(name, "AllReduce"): launches for name, launches in communicators.items()})


SLOW = {
    "n2 5 power-limit+clock": lambda gang: gang.load("n2", 5, limit_watts=300, watts=299, sm_mhz=900),
    "n2 5 clock": lambda gang: gang.load("n2", 5, sm_mhz=1100, watts=380),
    "n2 4 clock": lambda gang: gang.load("n2", 4, memory_mhz=1593),
    "n2 5 throttled": lambda gang: gang.slowdown("n2", 5, "hw_power_brake_slowdown"),
    "n2 5 pcie-link": lambda gang: gang.gpu("n2", 5, pcie_width=8),
    "n2 4 pcie-link": lambda gang: gang.gpu("n2", 4, pcie_generation=1),
    "n2 5 pcie-errors": lambda gang: gang.gpu("n2", 5, [3], pcie_replays=900),
    "n2 6 nvlink-errors": lambda gang: gang.links("n2", errors=120),
    "n2 6 nvlink": lambda gang: gang.links("n2", up=16),
    "n2 None traffic": lambda gang: gang.ports("n2", traffic=1e9),
    "n2 None port-errors": lambda gang: gang.ports("n2", errors=30),
    "n2 None port": lambda gang: gang.ports("n2", traffic=0, state="down"),
    "n1 None port": lambda gang: gang.ports("n1", rate=200),
}


@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize("expected", SLOW)
def test_the_odd_one_out_is_the_only_suspect(expected, size):
    assert SLOW[expected](Gang(size=size)).brief() == ["working", expected]


def test_a_quiet_adapter_is_to_be_tested_once_the_job_has_ended():
    [suspect] = Gang(size=8).ports("n7", traffic=1e9).assess().suspects
    assert suspect.message == "it moves 1.0 GB/s on mlx5_3:1, where others move 20.0 GB/s"
    assert suspect.command == "smedic nettest n7 --wait"


def test_one_slow_node_of_two_is_told_from_the_other():
    gang = Gang(size=2)
    for index in range(8):
        gang.load("n2", index, sm_mhz=1000, watts=350)
    assert gang.brief() == ["working", *(f"n2 {index} clock" for index in range(8))]


HARMLESS = {
    "all alike": lambda gang: gang,
    "a GPU that the job leaves idle": lambda gang: gang.gpu(
        "n2", 5, load=replace(RESTS, sm_mhz=345), pcie_generation=1
    ),
    "a rank that waits for the others": lambda gang: gang.gpu("n2", 5, load=WAITS),
    "a slowdown that passes": lambda gang: gang.slowdown("n2", 5, "hw_slowdown", [1]),
    "the end of a pipeline": lambda gang: gang.ports("n4", usual=2e9),
    "errors on most nodes": lambda gang: gang.ports("n1", errors=9).ports("n2", errors=9).ports("n3", errors=9),
    "another model": lambda gang: gang.gpu("n2", 5, model="A100", load=Load(99, 45, 1410, 1410, 1215, 380, 400, 400)),
    "a mismatch that moves on": lambda gang: gang.ras(*(counts(a={n: [rank(2, 5)], n + 1: []}) for n in (7, 90))),
    "a rank that answers late once": lambda gang: gang.ras(Ras(), Ras((rank(2, 5),))),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_what_can_be_by_design_makes_no_suspect(case):
    assert HARMLESS[case](Gang()).brief() == ["working"]


def test_an_adapter_for_storage_may_move_less_than_on_other_nodes():
    gang = Gang()
    for name, rate in zip(gang.nodes, (9e8, 1e8, 4e8, 6e8), strict=True):
        gang.ports(name, traffic=rate)
    assert gang.brief() == ["working"]


def test_a_job_with_a_part_of_a_node_may_leave_some_of_its_adapters_unused():
    gang = Gang().ports("n2", traffic=0).change("n2", share=Share(3, frozenset({0, 1, 2})))
    assert gang.brief() == ["working"]


def test_uneven_use_is_a_remark():
    [remark] = Gang().gpu("n2", 5, load=RESTS).assess().remarks
    assert remark.message == "GPU 5 is 0% busy at 110 W, where others are 99% busy at 660 W; that may be by design"


def test_a_low_power_limit_on_most_gpus_is_a_remark():
    gang = Gang(size=1)
    for index in range(6):
        gang.load("n1", index, limit_watts=400, watts=399)
    assert (gang.brief(), [one.gpu for one in gang.assess().remarks]) == (["working"], [*range(6)])


def test_a_load_that_comes_in_waves_singles_nobody_out():
    dice = random.Random(1)
    for _ in range(20):
        gang = Gang(size=8)
        for name, time in ((name, time) for name in gang.nodes for time in TIMES):
            phase = dice.choices([COMPUTES, WAITS, RESTS], [6, 3, 1])[0]
            for index in range(8):
                noisy = replace(
                    phase, sm_mhz=phase.sm_mhz * dice.uniform(0.94, 1), watts=phase.watts * dice.uniform(0.9, 1)
                )
                gang.gpu(name, index, [time], load=noisy)
        assert (gang.brief(), gang.assess().remarks) == (["working"], [])


def waiting_for(load):
    return Gang(WAITS).gpu("n3", 2, load=load)


BEHIND = counts(a={6649: [rank(3, 2)], 6650: []})
HANGS = {
    "idle": (lambda: waiting_for(RESTS), "n3 2 awaited"),
    "computes alone": (lambda: waiting_for(COMPUTES), "n3 2 awaited"),
    "stopped": (lambda: waiting_for(RESTS).process("n3", stopped=102), "n3 2 stopped+awaited"),
    "stopped in a collective": (lambda: Gang(WAITS).process("n3", stopped=102), "n3 2 stopped"),
    "stopped, and all rest": (lambda: Gang(RESTS).process("n3", stopped=102), "n3 2 stopped"),
    "in state D": (lambda: waiting_for(RESTS).process("n3", blocked=102), "n3 2 blocked+awaited"),
    "silent": (lambda: Gang(WAITS).ras(*[Ras((rank(3, 2),))] * 2), "n3 2 ras-silent"),
    "silent, in a task's cgroup": (lambda: Gang(WAITS).ras(*[Ras((rank(3, 0, 102),))] * 2), "n3 2 ras-silent"),
    "behind": (lambda: waiting_for(RESTS).ras(BEHIND, BEHIND), "n3 2 ras-behind+awaited"),
    "unreachable": (lambda: Gang(WAITS).change("n3", samples=NodeSamples(silence="no route")), "n3 None silent"),
    "driver": (lambda: Gang(WAITS).change("n3", samples=NodeSamples(driver_hangs=True)), "n3 None driver"),
    "off the bus": (
        lambda: Gang(WAITS).change("n3", samples=NodeSamples([NvidiaSmi(None, (), (), DriverError.OFF_THE_BUS)])),
        "n3 None lost",
    ),
    "lost": (
        lambda: Gang(WAITS).change("n3", samples=NodeSamples([NvidiaSmi(None, (), (LostGpu(2, "b", "lost"),), None)])),
        "n3 2 lost",
    ),
}


@pytest.mark.parametrize("case", HANGS)
def test_in_a_hang_the_suspect_is_what_the_others_wait_for(case):
    gang, expected = HANGS[case]
    assert gang().brief() == ["hung", expected]


def test_where_all_wait_nobody_is_a_suspect_even_if_behind_or_beside_a_strangers_stopped_process():
    assert Gang(WAITS).ras(BEHIND, BEHIND).process("n2", stopped=999).brief() == ["hung"]


def test_a_rank_that_is_behind_because_it_waits_in_another_communicator_is_no_suspect():
    report = counts(a={4: [rank(2, 1)], 5: []}, b={8: [rank(3, 2)], 9: [rank(2, 1)]})
    assert Gang(RESTS).ras(report, report).brief() == ["idle", "n3 2 ras-behind"]


def test_gpus_that_no_node_uses_are_no_suspects_in_a_hang():
    gang = Gang(WAITS)
    for name in gang.nodes:
        gang.gpu(name, 7, load=RESTS, pids=())
    assert gang.brief() == ["hung"]


def test_busy_gpus_at_low_power_are_no_hang_while_something_moves():
    over_tcp = Gang(WAITS)
    for name in over_tcp.nodes:
        over_tcp.ip(name, 5e8)
    advancing = Gang(WAITS).ras(counts(a={5: []}), counts(a={6: []}))
    light = Gang(replace(WAITS, memory_utilisation=20), size=1)
    assert [gang.brief() for gang in (Gang(WAITS, traffic=1e9), over_tcp, advancing, light)] == [["working"]] * 4
    small_card = replace(WAITS, watts=40, limit_watts=70, default_limit_watts=70)
    assert [Gang(load, size=1).brief() for load in (WAITS, small_card)] == [["hung"]] * 2


def test_a_rank_that_writes_a_checkpoint_while_the_others_wait_is_no_suspect():
    saving = waiting_for(RESTS).ip("n3", 8e8).process("n3", blocked=102).ras(BEHIND, BEHIND)
    assert (saving.brief(), saving.assess().evidence) == (
        ["working"],
        "31 of 32 GPUs wait while n3 moves 800 MB/s, as for a checkpoint",
    )
    others = waiting_for(RESTS).ip("n1", 8e8), waiting_for(RESTS).ip("n3", 8e8).process("n3", stopped=102)
    assert [gang.assess().progress for gang in others] == ["hung"] * 2


def test_light_tasks_that_exchange_no_data_are_not_called_hung():
    assert Gang(replace(WAITS, memory_utilisation=20, watts=220)).brief() == ["unknown"]


def test_a_busy_gpu_that_shows_no_power_is_no_sign_of_progress():
    stuck = replace(WAITS, watts=None)
    assert Gang(RESTS, size=1).gpu("n1", 2, load=stuck).brief() == ["unknown"]
    assert Gang(replace(COMPUTES, watts=None), size=1).brief() == ["working"]


def test_a_rank_that_is_behind_on_a_node_where_all_wait_is_no_suspect_even_if_its_gpu_is_unknown():
    behind = counts(a={6649: [rank(3, 0, pid=7)], 6650: []})
    assert Gang(WAITS).change("n3", share=Share(2, frozenset({2, 3}))).ras(behind, behind).brief() == ["hung"]


def test_in_a_slow_job_the_gpu_that_all_wait_for_is_the_suspect():
    gang = Gang(WAITS, traffic=1e9).load("n3", 2, sm_mhz=1500, watts=699)
    assert gang.brief() == ["working", "n3 2 awaited"]


def test_on_a_shared_node_only_the_jobs_own_gpus_count():
    gang = Gang(WAITS, size=2).load("n2", 6, limit_watts=200).process("n2", stopped=107).ports("n2", 20e9)
    gang.faults = {"n2": [fail("uncorrectable", "has errors", Remedy.RESET, gpu=5, hangs_jobs=True).of("ecc")]}
    for name in gang.nodes:
        gang.change(name, share=Share(2, frozenset({2, 3})), is_alone=False)
    assert gang.gpu("n2", 3, load=RESTS).brief() == ["hung", "n2 3 awaited"]


def test_a_gpu_is_left_out_where_slurm_may_number_it_differently():
    gang = Gang(size=1).gpu("n1", 1, minor=2).gpu("n1", 2, minor=1).change("n1", share=Share(2, frozenset({0, 1})))
    assert [gpu.index for gpu in gang.nodes["n1"].gpus] == [0]


def test_the_output_makes_a_suspect_only_while_the_job_does_not_work():
    working, hung = Gang(), Gang(WAITS)
    working.lead = hung.lead = Lead("n2", "rank 9 ended first")
    assert (working.brief(), hung.brief()) == (["working"], ["hung", "n2 None output"])


def test_a_job_without_gpus_is_told_so():
    found = Gang(RESTS, size=1).change("n1", share=Share(0, frozenset())).assess()
    assert (found.progress, found.evidence) == ("unknown", "Slurm has given it no GPUs")


def test_nodes_that_all_keep_silent_are_no_suspects():
    gang = Gang()
    for name in gang.nodes:
        gang.change(name, samples=NodeSamples(silence="no route"))
    assert gang.brief() == ["unknown"]
