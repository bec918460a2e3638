"""Output that is cut off, garbled or in the midst of other text. `judged` asserts that no check raises."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from judging import judged, read
from printed import clocks, dcgmi, kernel, links, smi, system
from smedic.api import Diagnostic, KernelLog, NvidiaSmi, NvLinks, Nvsm, Ports, Status, TimeSync, Toolkit, Topology
from smedic.findings import worst

CHECKS = {NvidiaSmi: ("gpu", "ecc", "fabric"), Diagnostic: ("dcgm",), TimeSync: ("clock",)}
REMAP = dcgmi.Error(3, 80, "GPU 3 had uncorrectable memory errors and row remapping failed.")
FAILING = {
    "double-bit": (NvidiaSmi, smi.report(smi.HOPPER, smi.HOPPER | {f"{smi.VOLATILE}/dram_uncorrectable": 1})),
    "lost": (NvidiaSmi, smi.report(smi.TURING, "GPU is lost")),
    "mismatch": (NvidiaSmi, "Failed to initialize NVML: Driver/library version mismatch\n"),
    **{name: (Diagnostic, shape("memory", REMAP)) for name, shape in dcgmi.SHAPES.items()},
    "chronyc -c": (TimeSync, clocks.chrony_csv(412)),
    "chronyc": (TimeSync, clocks.chrony_text("412.0 seconds slow")),
    "ntpq": (TimeSync, clocks.ntpq(clocks.POOL, clocks.peer("+"), clocks.peer("*", "412000.1"))),
    "timesyncd": (TimeSync, clocks.timesyncd("+6min 52s")),
}

failing = pytest.mark.parametrize(("kind", "text"), FAILING.values(), ids=FAILING)
chatter = st.sampled_from(["root@node:~# ", "\x1b[0m", "Last login: today", "<b>", "}", '{"', "=" * 78, "| motd |"])
scribble = st.text('09aZ.,:-+*|<>/&{}[]"\\ \t\r\n\x00²é\ufffd', max_size=12)
noise = st.lists(chatter | scribble, max_size=4).map("\n".join)


def status(kind, text):
    facts = {kind: read(kind, text)}
    return worst(finding.status for check in CHECKS[kind] for finding in judged(check, facts))


@failing
def test_failing_output_that_is_cut_off_anywhere_never_passes(kind, text):
    assert status(kind, text) is Status.FAIL
    for end in range(len(text)):
        assert status(kind, text[:end]) not in (Status.PASS, Status.SKIP), text[:end]


@failing
@settings(max_examples=25)
@given(data=st.data())
def test_no_piece_of_failing_output_passes(kind, text, data):
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(text))] * 2)))
    for piece in text[start:], text[start:end]:
        assert status(kind, piece) not in (Status.PASS, Status.SKIP)


@failing
@settings(max_examples=25)
@given(before=noise, after=noise)
def test_failing_output_still_fails_amid_noise(kind, text, before, after):
    assert status(kind, f"{before}\n{text}{after}") is Status.FAIL


@failing
@settings(max_examples=25)
@given(data=st.data(), garbage=scribble)
def test_garbled_output_still_gets_a_finding_from_each_check(kind, text, data, garbage):
    at = data.draw(st.integers(0, len(text)))
    facts = {kind: read(kind, text[:at] + garbage + text[at + 2 :])}
    assert all(judged(check, facts) for check in CHECKS[kind])


OTHERS = {
    "thermal": (NvidiaSmi, smi.text("Temperature\n GPU Current Temp : 90 C\n GPU Slowdown Temp : 89 C")),
    "xid": (KernelLog, "boot 900.5 b1\n" + kernel.dmesg(kernel.registers(1), kernel.recovery("Drain P2P"))),
    "nvlink": (NvLinks, links.nvlink(links.up(2), links.up(1, 1), {0: "CRC Errors: 4"})),
    "affinity": (Topology, links.topo(["0-3", "4-7"])),
    "ib": (Ports, links.sysfs(links.NDR, links.counting(link_downed=2))),
    "container": (Toolkit, system.toolkit(1)),
    "nvsm": (Nvsm, system.nvsm("Check PSU4")),
}


@pytest.mark.parametrize("check", OTHERS)
@given(data=st.data(), garbage=scribble)
def test_no_check_raises_on_output_that_is_garbled_or_has_a_gap(check, data, garbage):
    kind, text = OTHERS[check]
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(text))] * 2)))
    assert judged(check, {kind: read(kind, text[:start] + garbage + text[end:])})


@given(kind=st.sampled_from(list(CHECKS)), text=noise)
def test_noise_alone_is_unknown(kind, text):
    assert status(kind, text) is Status.UNKNOWN
