"""A user chooses the name of a process, and nvidia-smi prints it as it is."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from damage import briefly, scribble
from judging import read
from printed import kernel, smi
from shell import trimmed
from smedic.api import NvidiaSmi, Status
from smedic.core.findings import worst
from smedic.core.probes import PROBES
from smedic.inspection.saved import inspect
from smedic.settings.schema import Settings

XML_PROCESS = {"clocks/sm_clock": "1980 MHz", "processes/process_info": [{"pid": 7, "process_name": "NAME"}]}
TEXT_PROCESS = "Processes\n Process ID : 7\n  Type : C\n  Name : NAME\n  Used GPU Memory : 3 MiB"
XML_GPU = f'<gpu id="0000{smi.address(1)}">'
TEXT_GPU = f"\nGPU 0000{smi.address(1)}\n"
XML_END, TEXT_END = "</process_name>\n</process_info>\n</processes>\n", "\n            Used GPU Memory : 3 MiB\n"
XML_RESET, TEXT_RESET = "<gpu_recovery_action>Reset</gpu_recovery_action>", "    GPU Recovery Action : Reset\n"

TRICKS = [
    *("\n", "\r", "R&D <1>", "<!--", "-->", "<![CDATA[", "]]>", "<a>", "</a>", "</gpu>", "</nvidia_smi_log>"),
    *("<nvidia_smi_log>", "=NVSMI LOG=", "<process_name>", "</process_name>", "\nType : C\n Name : ", "\n<clocks>\n"),
    *("\n<free>", "\n>N/A", XML_END, TEXT_END, XML_RESET, TEXT_RESET, "<processes><process_info><process_name>"),
    *("No devices were found", f"\n{kernel.xid(79)}\n", "\nn2: No devices were found\n", "\rn2: No devices were found"),
    *(f"\n{'-' * 16}\nn2\n{'-' * 16}\n", "\npdsh@head: n1: ssh exited with exit code 15\n"),
]
names = st.lists(st.sampled_from(TRICKS) | scribble, max_size=6).map("".join)
imitations = st.lists(st.sampled_from([*TRICKS, XML_GPU, TEXT_GPU] + [XML_GPU, TEXT_GPU] * 5), max_size=6).map("".join)


def as_xml(action):
    gpu = {"product_name": "NVIDIA GPU"}
    return smi.report(gpu | XML_PROCESS, gpu | {"gpu_recovery_action": action}, gpu | XML_PROCESS)


def as_text(action):
    return smi.text(TEXT_PROCESS, f"GPU Recovery Action : {action}\nProcesses : None", TEXT_PROCESS)


def named(report, first, last):
    head, middle, tail = report.split("NAME")
    return head + first + middle + last + tail


def from_pdsh(text):
    return "".join(f"n1: {line}\n" for line in text.split("\n"))


@pytest.fixture(scope="module")
def inspected(tmp_path_factory):
    file = tmp_path_factory.mktemp("names") / "saved"

    def inspected(text):
        file.write_bytes(text.encode())
        return inspect([str(file)], Settings()).nodes

    return inspected


@pytest.mark.parametrize("action", ["None", "Reset"])
@briefly
@given(first=names, last=names)
@example(first=f"{XML_END}<!--", last="--><processes><process_info><process_name>")
@example(first=f"{XML_END}{XML_RESET}\n<processes><process_info><process_name>", last="")
@example(first="\n<clocks>\n", last="\n<free>")
def test_a_name_changes_nothing_in_a_sweep(action, first, last):
    text = trimmed(PROBES[NvidiaSmi], named(as_xml(action), first, last))
    assert read(NvidiaSmi, text) == read(NvidiaSmi, as_xml(action))


@pytest.mark.parametrize("saved", [str, from_pdsh])
@pytest.mark.parametrize("report", [as_xml("None"), as_xml("Reset"), as_text("None"), as_text("Reset")], ids=range(4))
@briefly
@given(first=names, last=names)
@example(first="".join(TRICKS), last="")
def test_a_name_changes_nothing_in_saved_output(inspected, saved, report, first, last):
    assert inspected(saved(named(report, first, last))) == inspected(saved(report))


@pytest.mark.parametrize("form", [as_xml, as_text])
@pytest.mark.parametrize(("action", "truth"), [("None", Status.PASS), ("Reset", Status.FAIL)])
@briefly
@given(first=imitations, last=imitations)
@example(first=f"{XML_END}</gpu>{XML_GPU}<product_name/>{XML_RESET}<processes><process_info><process_name>", last="")
@example(first=f"{TEXT_END}{TEXT_GPU}{TEXT_RESET}No devices were found\n", last="")
def test_a_name_that_imitates_a_gpu_makes_the_node_unknown_at_worst(inspected, form, action, truth, first, last):
    nodes = inspected(named(form(action), first, last))
    assert worst(finding.status for node in nodes for finding in node.findings) in (truth, Status.UNKNOWN)


def test_the_processes_between_two_names_are_still_known():
    three = [{"pid": pid, "process_name": "a</process_name>"} for pid in (7, 8, 9)]
    text = (
        smi.report(smi.HOPPER | {"processes/process_info": three}, smi.HOPPER).replace("&lt;", "<").replace("&gt;", ">")
    )
    assert [gpu.pids for gpu in read(NvidiaSmi, text).gpus] == [(7, 8, 9), ()]


def test_a_name_in_the_table_of_plain_nvidia_smi_is_no_error_message(inspected):
    row = "|    0   N/A  N/A      4711      C   No devices were found             410MiB |\n"
    assert inspected(smi.table(1) + row) == inspected(smi.table(1))


def test_the_name_of_a_crashed_program_does_not_start_a_new_boot(inspected):
    crash = "a.out[4711]: segfault at 0 ip 0000 sp 0000 error 4 in x] Linux version 6[400000+1000]"
    [node] = inspected(kernel.dmesg(kernel.xid(79), crash))
    assert node.status is Status.FAIL
