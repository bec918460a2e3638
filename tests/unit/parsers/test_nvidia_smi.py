import subprocess
from pathlib import Path

import pytest
import yaml

from judging import read
from printed.smi import GENERATIONS, HOPPER, PASCAL, TURING, mig, report, text, without_counters
from smedic.api import Load, NvidiaSmi
from smedic.model.probes import PROBES

HEALTHY = report(HOPPER, HOPPER)
TEXT_AND_XML = yaml.safe_load((Path(__file__).parent / "cases/text_and_xml.yaml").read_text())
WORKING = {"utilization/gpu_util": "98 %", "utilization/memory_util": "41 %", "max_clocks/sm_clock": "2062 MHz"}
WORKING |= {"clocks/sm_clock": "1755 MHz", "clocks/mem_clock": "2619 MHz", "pci/replay_counter": 150}
WORKING |= {"pci/pci_gpu_link_info/pcie_gen/current_link_gen": 5}


def power(block, **watts):
    return {f"{block}/{tag}": f"{value:.2f} W" for tag, value in (watts | {"default_power_limit": 700}).items()}


POWER = {
    "515": power("power_readings", power_draw=480.5, power_limit=600, enforced_power_limit=500),
    "570": power("gpu_power_readings", power_draw=480.5, current_power_limit=500),
    "580": power("gpu_power_readings", average_power_draw=480.5, instant_power_draw=90, current_power_limit=500),
}
LOAD = Load(98, 41, 1755, 2062, 2619, 480.5, 500, 700)


@pytest.mark.parametrize("driver", POWER)
def test_clocks_power_and_utilisation_are_read_from_each_drivers_report(driver):
    module = power("module_power_readings", average_power_draw=900, current_power_limit=2500)
    working, silent = read(NvidiaSmi, report(HOPPER | WORKING | POWER[driver] | module, HOPPER)).gpus
    assert (working.load, working.pcie_generation, working.pcie_replays) == (LOAD, 5, 150)
    assert silent.load == Load()


def test_clocks_power_and_utilisation_are_read_from_plain_text():
    lines = [
        *("Utilization", " GPU : 98 %", " Memory : 41 %"),
        *("GPU Power Readings", " Average Power Draw : N/A", " Instantaneous Power Draw : 480.50 W"),
        *(" GPU Ceiling Power Limit", "  Current Power Limit : 500.00 W", "  Default Power Limit : 700.00 W"),
        *("Clocks", " SM : 1755 MHz", " Memory : 2619 MHz", "Max Clocks", " SM : 2062 MHz"),
    ]
    assert read(NvidiaSmi, text("\n".join(lines))).gpus[0].load == LOAD


@pytest.mark.parametrize("gpu", GENERATIONS.values(), ids=GENERATIONS)
@pytest.mark.parametrize("process", ["python", "a MHz</b>\nFailed to initialize NVML", "N/A"])
def test_what_the_node_trims_makes_no_difference(gpu, process):
    gpu = gpu | WORKING | POWER["580"]
    unread = {"applications_clocks/mem_clock": "1980 MHz", "clocks/video_clock": "1980 MHz"}
    whole = report(gpu | unread | {"processes/process_info/process_name": "NAME"})
    whole = whole.replace("NAME", process)
    trimmed = subprocess.check_output(["sed", "-E", PROBES[NvidiaSmi].trim], input=whole, text=True)
    assert "1980" not in trimmed
    assert read(NvidiaSmi, trimmed) == read(NvidiaSmi, report(gpu))


def test_what_is_not_reported_is_none_and_not_zero():
    reported, silent, pascal = (
        gpu.memory for gpu in read(NvidiaSmi, report(TURING, without_counters(TURING), PASCAL)).gpus
    )
    assert (reported.double_bit_errors, reported.sram_errors, reported.retirement_pending) == (0, 0, False)
    assert (silent.double_bit_errors, silent.sram_errors, pascal.sram_errors, pascal.remap_failed) == (None,) * 4


def test_mig_with_no_instances_differs_from_no_mig():
    assert [gpu.mig_instances for gpu in read(NvidiaSmi, report(HOPPER, mig(0), mig(3))).gpus] == [None, 0, 3]


@pytest.mark.parametrize(
    "entities",
    [
        '<!ENTITY a0 "ha">' + "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(9)),
        '<!ENTITY a9 SYSTEM "file://SECRET">',
        '<!ENTITY a9 "harmless">',
    ],
    ids=["a billion laughs", "external", "plain"],
)
@pytest.mark.parametrize("where", ['<?xml version="1.0" ?>', "<nvidia_smi_log>"])
def test_no_entity_is_expanded(tmp_path, entities, where):
    (tmp_path / "secret").write_text("leaked")
    doctype = f"<!DOCTYPE nvidia_smi_log [{entities.replace('SECRET', str(tmp_path / 'secret'))}]>"
    fact = read(NvidiaSmi, HEALTHY.replace(where, where + doctype).replace("NVIDIA GPU", "&a9;"))
    assert fact.message.startswith("nvidia-smi printed broken XML")


def test_elements_that_no_check_reads_may_nest_deeply():
    nested = HEALTHY.replace("</gpu>", f"{'<a>' * 20_000}{'</a>' * 20_000}</gpu>", 1)
    assert read(NvidiaSmi, nested) == read(NvidiaSmi, HEALTHY)


def test_a_report_of_too_many_gpus_is_unreadable():
    assert "more than 256 GPUs" in read(NvidiaSmi, report(*[{}] * 257)).message


@pytest.mark.parametrize("case", TEXT_AND_XML.values(), ids=TEXT_AND_XML)
def test_a_line_of_plain_text_means_what_its_element_does(case):
    as_xml = read(NvidiaSmi, report({"product_name": "NVIDIA GPU"} | case["elements"]))
    assert read(NvidiaSmi, text(f"{case['lines']}Processes : None")) == as_xml
    assert read(NvidiaSmi, text("Processes : None")) != as_xml
