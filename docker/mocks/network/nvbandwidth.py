"""nvbandwidth's copies between the host and each GPU, and between GPUs."""

import getopt
import os
import sys

from mocks.network.fabric import Node, noise, refuse, wait_while

TESTS = {
    "host_to_device_memcpy_ce": "CPU(row) -> GPU(column)",
    "device_to_host_memcpy_ce": "CPU(row) <- GPU(column)",
    "device_to_device_memcpy_read_ce": "GPU(row) -> GPU(column)",
    "device_to_device_memcpy_write_ce": "GPU(row) <- GPU(column)",
}
LONG = ["help", "bufferSize=", "list", "testcase=", "testcasePrefixes=", "verbose", "skipVerification"]
LONG += ["disableAffinity", "testSamples=", "useMean", "json"]
PCIE, NVLINK = 55, 396


def run(arguments: list[str]) -> int:
    print("nvbandwidth Version: v0.8\nBuilt from Git version: v0.8\n")
    try:
        given, more = getopt.gnu_getopt(arguments, "hb:lt:p:vsdi:mj", LONG)
    except getopt.GetoptError:
        print(f"ERROR: Invalid Arguments \nnvbandwidth {' '.join(arguments)} :\n\nnvbandwidth CLI:")
        return 1
    for flag in {flag for flag, _ in given} - {"-t", "--testcase", "-i", "--testSamples", "-b", "--bufferSize"}:
        refuse("nvbandwidth", flag)
    names = [*(value for flag, value in given if flag in ("-t", "--testcase")), *more]
    if not names:
        refuse("nvbandwidth", "a run of all tests")
    node = Node.load(os.uname().nodename)
    if node.cuda_error:
        print(f"[CUDA_ERROR_UNKNOWN] {node.cuda_error} in expression cuInit(0) in main()", file=sys.stderr)
        return 1
    print(f"CUDA Runtime Version: 13000\nCUDA Driver Version: 13000\nDriver Version: 580.105.08\n\n{node.name}")
    for device, gpu in enumerate(node.visible_gpus):
        print(f"Device {device}: {node.model} (00000000:{node.buses[gpu]:02x}:00)")
    print()
    wait_while([node.name], "tests-last", "nccl-hang")
    for name in names:
        if name in TESTS:
            _matrix(node, name)
        else:
            print(f"ERROR: Testcase {name} not found!")
    print("NOTE: The reported results may not reflect the full capabilities of the platform.")
    print("Performance can vary with software drivers, hardware clocks, and system topology.\n")
    return 0


def _matrix(node: Node, name: str) -> None:
    gpus = node.visible_gpus
    rows: list[list[float | None]] = [[PCIE * node.pcie[gpu] * noise(name, gpu) for gpu in gpus]]
    if name.startswith("device_to_device"):
        if not node.has_nvlink or len(gpus) < 2:
            print("Waived: ")
            return
        link = node.nvlink
        rows = [[None if a == b else NVLINK * min(link[a], link[b]) * noise(name, a, b) for b in gpus] for a in gpus]
    print(f"Running {name}.\nmemcpy CE {TESTS[name]} bandwidth (GB/s)")
    print("  " + "".join(f"{column:10}" for column in range(len(gpus))))
    for number, row in enumerate(rows):
        print(f"{number:2}" + "".join(f"{'N/A':>10}" if cell is None else f"{cell:10.2f}" for cell in row))
    print(f"\nSUM {name} {sum(cell or 0 for row in rows for cell in row):.2f}\n")
