import pytest

from judging import brief, facts_from, judged
from printed.smi import AMPERE, HOPPER, replaced, report
from smedic.api import Machine, NvidiaSmi

LINK = "pci/pci_gpu_link_info"


def lanes(gpu, *widths):
    idle = {f"{LINK}/pcie_gen/current_link_gen": 1, f"{LINK}/link_widths/max_link_width": "16x"}
    return [gpu | idle | {f"{LINK}/link_widths/current_link_width": width and f"{width}x"} for width in widths]


@pytest.mark.parametrize(
    ("gpus", "has_nvswitch", "settings", "expected"),
    [
        (lanes(HOPPER, 16, 16), True, {}, "pass ok"),
        pytest.param(lanes(AMPERE, 8, 8), False, {}, "pass ok", id="cloud cards with half of their lanes"),
        (lanes(AMPERE, 16) + lanes(AMPERE | {"product_name": "NVIDIA T400"}, 4), False, {}, "pass ok"),
        (lanes(AMPERE, 16, 8), False, {}, "warn narrow gpu1"),
        (lanes(replaced(AMPERE, "fabric", "Unknown Error"), 16, 8), False, {}, "warn narrow gpu1"),
        (lanes(AMPERE, 16, 8), True, {}, "fail narrow reboot gpu1"),
        (lanes(HOPPER, 4, 16), False, {}, "fail narrow reboot gpu0"),
        (lanes(AMPERE, 8), False, {"width": 16}, "fail narrow reboot gpu0"),
        (lanes(HOPPER, 16, 8), True, {"width": 8}, "pass ok"),
        ([AMPERE], False, {"width": 16}, "skip no-link"),
    ],
)
def test_a_narrow_link_fails_only_where_its_width_is_certain(gpus, has_nvswitch, settings, expected):
    facts = facts_from({NvidiaSmi: report(*gpus), Machine: Machine(len(gpus), has_nvswitch, False)})
    assert brief(judged("pcie", facts, **settings)) == [expected]
