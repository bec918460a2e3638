"""Output that is cut off, garbled or in the midst of other text. `judged` asserts that no check raises."""

import base64
import importlib
import inspect
import pkgutil
import re
from contextlib import suppress
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

import smedic.parsers
from damage import briefly, garbled, noise, pieces
from judging import facts_from, judged
from printed import clocks, dcgmi, kernel, links, smi, system
from smedic.api import (
    BmcReading,
    Diagnostic,
    FabricManager,
    FileSystem,
    GpuProcesses,
    Idle,
    KernelLog,
    Machine,
    MigProfiles,
    NvidiaSmi,
    NvLinks,
    Nvsm,
    Output,
    Ports,
    Replies,
    Resources,
    Software,
    Status,
    System,
    TimeSync,
    Toolkit,
    Topology,
    Unreadable,
)
from smedic.model.findings import worst
from smedic.model.probes import PROBES, plain_probe
from smedic.parsers import identity
from smedic.parsers.bmc.saved import SAVED
from smedic.remote import script
from smedic.remote.script import TOKEN
from smedic.remote.transport import Line


class Sample(NamedTuple):
    kind: type
    text: str
    checks: str
    status: Status = Status.FAIL
    sign: str = ""
    """The start of the fault, in a format that has no closing line: what ends before it shows nothing wrong."""
    beside: dict = {}  # noqa: RUF012
    settings: dict = {}  # noqa: RUF012


def gpus(*each, **more):
    return facts_from({NvidiaSmi: smi.report(*each)}) | more


REMAP = dcgmi.Error(3, 80, "GPU 3 had uncorrectable memory errors and row remapping failed.")
PLAIN = {"product_name": "NVIDIA GPU"}
PROCESS = {"processes/process_info/pid": 4711, "processes/process_info/process_name": "python"}
DOUBLE_BIT = {f"{smi.VOLATILE}/dram_uncorrectable": 1}
TOO_HOT = "Temperature\n GPU Current Temp : 90 C\n GPU Slowdown Temp : 89 C\nProcesses : None"
SWITCHED, STOPPED = (
    "nvidia 0x030200 0000:1a:00.0\nnvidia 0x068000 0000:c4:00.0\n",
    "LoadState=loaded\nActiveState=failed\n",
)
LOG, PORTS = "boot 900.5 b1\n", {"ports": ["mlx5_0", "mlx5_1"]}

SAMPLES = {
    "double-bit": Sample(NvidiaSmi, smi.report(PLAIN | PROCESS, smi.TURING | DOUBLE_BIT), "gpu ecc fabric"),
    "lost": Sample(NvidiaSmi, smi.report(PLAIN, "GPU is lost"), "gpu ecc fabric"),
    "mismatch": Sample(NvidiaSmi, "Failed to initialize NVML: Driver/library version mismatch\n", "gpu ecc fabric"),
    "-q": Sample(NvidiaSmi, smi.text("Processes : None", TOO_HOT), "gpu thermal"),
    **{name: Sample(Diagnostic, shape("memory", REMAP), "dcgm") for name, shape in dcgmi.SHAPES.items()},
    "chronyc -c": Sample(TimeSync, clocks.chrony_csv(412), "clock"),
    "chronyc": Sample(TimeSync, clocks.chrony_text("412.0 seconds slow"), "clock"),
    "ntpq": Sample(TimeSync, clocks.ntpq(clocks.POOL, clocks.peer("+"), clocks.peer("*", "412000.1")), "clock"),
    "timesyncd": Sample(TimeSync, clocks.timesyncd("+6min 52s"), "clock"),
    "timedatectl": Sample(TimeSync, "NTP=yes\nNTPSynchronized=no\n", "clock", Status.WARN),
    "nvsm": Sample(Nvsm, system.nvsm("Check PSU4"), "nvsm"),
    "topo": Sample(
        Topology, links.topo(["0-3"] * 8, lambda a, b: "NV18" if a and b else "SYS"), "affinity", Status.WARN
    ),
    "toolkit": Sample(Toolkit, system.toolkit(1), "container", beside=gpus(PLAIN, PLAIN)),
    "toolkit error": Sample(Toolkit, "nvidia-container-cli: mount error: no such file\n", "container"),
    # 13 is an application's error, which passes.
    "xid": Sample(KernelLog, LOG + kernel.dmesg(kernel.CLEAN, kernel.xid(136)), "xid", sign="Xid ("),
    "sxid": Sample(KernelLog, kernel.dmesg(kernel.sxid(20034, "Fatal, Link 48 LTSSM Fault Up")), "xid", sign="(PCI"),
    "recovery": Sample(KernelLog, kernel.dmesg(kernel.recovery("Node Reboot Required")), "xid", sign="Xid ("),
    "link error": Sample(KernelLog, kernel.dmesg(kernel.link_error("Fatal")), "xid", sign="Xid ("),
    "registers": Sample(KernelLog, kernel.dmesg(kernel.registers(1, 4)), "xid", sign="Xid ("),
    "nvlink": Sample(NvLinks, links.nvlink(links.up(2), links.up(1, 1)), "nvlink", sign="<"),
    "ibstat": Sample(Ports, links.ibstat(links.NDR, links.DOWN), "ib", Status.WARN, sign="CA 'mlx5_1'"),
    "sysfs": Sample(Ports, links.sysfs(links.counting(link_downed=2), links.DOWN), "ib", settings=PORTS),
    "-L": Sample(
        MigProfiles,
        system.listing("3g.40gb 1g.10gb"),
        "mig",
        beside=gpus(smi.mig(2)),
        settings={"layout": "3g.40gb 3g.40gb"},
    ),
    "processes": Sample(
        GpuProcesses,
        " 4711 5000 bob python3\n",
        "processes",
        sign="bob ",
        beside=gpus(PLAIN | PROCESS) | {Idle: Idle(900, 2)},
    ),
    "bus": Sample(
        Machine, SWITCHED, "fabric", sign="0x0680", beside=gpus(PLAIN) | facts_from({FabricManager: STOPPED})
    ),
    "unit": Sample(FabricManager, STOPPED, "fabric", beside=gpus(PLAIN) | facts_from({Machine: SWITCHED})),
    "memory": Sample(
        Resources, system.resources(1, 500), "host", sign="Mem:  5", settings={"memory": "1T", "space": []}
    ),
    "full disk": Sample(
        FileSystem,
        "usage 4096 9000 0 0 500 400\nwritable\n",
        "host",
        sign="writable",
        settings={"space": {"path": "/", "free": "1M"}},
    ),
    "system": Sample(
        System, system.state("[ 4000.000000] EDAC MC0: 1 UE on DIMM_A1 (page:0x1)"), "system", sign="boot"
    ),
    "sel": Sample(
        BmcReading, "   9 | 03/04/26 | 05:06:07 UTC | Memory #0x53 | Uncorrectable ECC | Asserted\n", "bmc", sign="ECC"
    ),
    "redfish": Sample(
        BmcReading,
        '{"@odata.type": "#LeakDetector.v1_0_0.LeakDetector", "Name": "Leak 1", "Status": {"Health": "Critical"}}\n',
        "bmc",
    ),
    # No version is a fault on one node alone.
    "versions": Sample(Software, system.software(), "drift", Status.PASS, beside=gpus(PLAIN)),
}
FAILING = {name: sample for name, sample in SAMPLES.items() if sample.status is not Status.PASS}

every = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
failing = pytest.mark.parametrize("sample", FAILING.values(), ids=FAILING)
FINE = Status.PASS, Status.SKIP


def probe_of(sample):
    return plain_probe("/", "stat") if sample.kind is FileSystem else (PROBES | {BmcReading: SAVED})[sample.kind]


def parser_of(sample):
    return FileSystem.read if sample.kind is FileSystem else probe_of(sample).parse


def status(sample, text):
    output = Output(text) if isinstance(text, str) else text
    fact = probe_of(sample).read(output) if isinstance(output, Output) else output
    if isinstance(output, Output) and getattr(fact, "code", None):
        # `read` would hide any other error.
        with suppress(Unreadable):
            parser_of(sample)(output)
    facts = sample.beside | ({Replies: Replies({"/": fact})} if sample.kind is FileSystem else {sample.kind: fact})
    return worst(one.status for check in sample.checks.split() for one in judged(check, facts, **sample.settings))


def test_every_parser_has_a_sample():
    names = (module.name for module in pkgutil.walk_packages(smedic.parsers.__path__, "smedic.parsers."))
    members = [member for name in names for member in vars(importlib.import_module(name)).values()]
    members += [method for member in members if inspect.isclass(member) for _, method in inspect.getmembers(member)]
    parsers = {
        one
        for one in members
        if (inspect.isfunction(one) or inspect.ismethod(one)) and one.__module__.startswith("smedic.parsers")
        if not one.__name__.startswith("_") and Output in one.__annotations__.values()
    }
    assert parsers == {*map(parser_of, SAMPLES.values()), identity.parse}


@briefly
@given(data=st.data())
def test_a_damaged_identity_is_never_that_of_another_machine(data):
    text = "uuid 4c4c4544-0042-3510-8054-b4c04f4d3233\nserial 4B5TM23\n"
    other = identity.Identity.of("9f2e6c1a-77d0-4b8e-a1c5-0e3d5f7a9b61", "QX81PZ7")
    assert identity.parse(Output(text)).matches(other) is False
    assert not identity.parse(Output(data.draw(pieces(text) | garbled(text)))).matches(other)


@every
def test_output_that_is_cut_off_anywhere_never_passes_once_it_shows_a_fault(sample):
    assert status(sample, sample.text) is sample.status
    shown = sample.text.index(sample.sign) + len(sample.sign)
    for end in range(len(sample.text)):
        found = status(sample, sample.text[:end])
        assert found not in FINE or end < shown or sample.status in FINE, sample.text[:end]


@every
def test_output_of_a_probe_that_was_killed_never_passes(sample):
    probe = probe_of(sample)
    for line_end in re.finditer(r"\A|\n", sample.text):
        answer, stdout = script.ScriptOutput({probe: 30}), base64.b64encode(sample.text[: line_end.end()].encode())
        answer.add(Line("n1", b"%s %s 137 b%s - ." % (TOKEN, script._key(probe).encode(), stdout), 0))
        assert status(sample, answer.output(probe)) not in FINE


@every
@briefly
@given(data=st.data())
def test_no_piece_passes_of_a_failing_report_that_has_a_start_and_an_end(sample, data):
    found = status(sample, data.draw(pieces(sample.text)))
    assert found not in FINE or sample.sign or sample.status in FINE


@failing
@briefly
@given(before=noise, after=noise)
def test_failing_output_still_fails_amid_noise(sample, before, after):
    # What only a probe prints has no text before it, and may insist on that.
    own = [Status.UNKNOWN] * (sample.text.startswith(("boot", "usage")) and sample.kind is not KernelLog)
    assert status(sample, f"{before}\n{sample.text}{after}") in [sample.status, *own]


@every
@briefly
@given(data=st.data())
def test_garbled_output_still_gets_a_finding_from_each_check(sample, data):
    assert status(sample, data.draw(garbled(sample.text))) in Status


@every
@pytest.mark.parametrize("digits", [400, 5000])
def test_a_huge_number_upsets_no_parser_and_no_check(sample, digits):
    for number in re.finditer(r"\d+", sample.text):
        assert status(sample, f"{sample.text[: number.start()]}{'9' * digits}{sample.text[number.end() :]}") in Status


@given(sample=st.sampled_from([one for one in FAILING.values() if not one.sign]), text=noise)
def test_noise_alone_never_passes(sample, text):
    assert status(sample, text) not in FINE
