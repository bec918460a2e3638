"""The small outputs: the container toolkit, NVSM, `nvidia-smi -L`, CPUs and memory, and versions."""

from printed.smi import DRIVER, address


def toolkit(gpus):
    blocks = (f"\nDevice Index:   {n}\nModel:          H100\nBus Location:   0000{address(n)}\n" for n in range(gpus))
    return f"NVRM version:   {DRIVER}\nCUDA version:   13.0\n{''.join(blocks)}"


def nvsm(*unhealthy, verdict=None):
    checks = dict.fromkeys(["Number of logical CPU cores [224]", "Root file system usage"], "Healthy")
    checks |= dict.fromkeys(unhealthy, "Unhealthy")
    lines = "".join(f"{name:.<69} {status}\n" for name, status in checks.items())
    summary = f"{len(unhealthy)} out of {len(checks)} checks are unhealthy"
    verdict = verdict or ("unhealthy" if unhealthy else "healthy")
    return f"Checks\n------\n{lines}\nHealth Summary\n--------------\n{summary}\nOverall system status is {verdict}\n"


def listing(*gpus):
    """A GPU is the profiles of its instances, in one string."""
    return "".join(
        f"GPU {n}: NVIDIA A100 80GB PCIe (UUID: GPU-5eed{n})\n"
        + "".join(f"  MIG {name:11} Device {i:2}: (UUID: MIG-5eed{i})\n" for i, name in enumerate(profiles.split()))
        for n, profiles in enumerate(gpus)
    )


def resources(cores=4, gib=1000):
    """Two sockets of so many cores. The second threads are numbered after all the first."""
    cpus = "".join(f"{cpu},{cpu % (2 * cores)},{cpu // cores % 2}\n" for cpu in range(4 * cores))
    return f"# CPU,Core,Socket\n{cpus}      total used free\nMem:  {gib << 20} 9 9\nSwap: 0 0 0\n"


def software(kernel="6.8.0-52", bios="1.6.7", ofed="OFED-internal-25.01-0.6.0:", dcgm="4.4.1"):
    lines = {"kernel": kernel, "bios": bios, "ofed": ofed, "\ndcgmi  version:": dcgm}
    return "".join(f"{label} {value}\n" for label, value in lines.items() if value)


def fabric_manager(version=DRIVER):
    return f"LoadState=loaded\nActiveState=active\nSubState=running\nFabric Manager version is : {version}\n"


def state(*lines, uptime=5000.25, boot="b1", daemons=("slurmd", "munged")):
    """What the probe of the `system` check prints."""
    running = [f"running {name} 0 {900 + n}" for n, name in enumerate(daemons)]
    return "\n".join([f"boot {uptime:.2f} {boot}", "running init", *running, *lines, "end", ""])
