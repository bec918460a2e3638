"""`nvidia-smi nvlink`, `nvidia-smi topo -m`, and InfiniBand ports in sysfs and in `ibstat`."""

from typing import NamedTuple

H100 = "NVIDIA H100 80GB HBM3"
ALL_DOWN = "NVML: Unable to retrieve Nvlink information as all links are inActive"


def up(links, down=0, speed=26.562):
    return [f"{speed} GB/s"] * links + ["<inactive>"] * down


def nvlink(*gpus, model=H100):
    """A GPU is the states of its links, a dictionary of lines by link, or one remark."""

    def lines(gpu):
        if isinstance(gpu, str):
            return f"{gpu}\n"
        return "".join(
            f"\t Link {n}: {text}\n" for n, text in (gpu.items() if isinstance(gpu, dict) else enumerate(gpu))
        )

    return "".join(f"GPU {n}: {model} (UUID: GPU-5eed{n})\n{lines(gpu)}" for n, gpu in enumerate(gpus))


def topo(cpus, link=lambda a, b: "NV18"):
    """`cpus` has those that are close to each GPU."""
    gpus = range(len(cpus))
    heading = "\t".join([*(f"GPU{n}" for n in gpus), "NIC0", "CPU Affinity", "NUMA Affinity", "GPU NUMA ID"])
    cells = ("\t".join(" X " if a == b else link(a, b) for b in gpus) for a in gpus)
    rows = "".join(f"GPU{n}\t{row}\tPXB\t{cpus[n]}\t1\t\tN/A\n" for n, row in enumerate(cells))
    nic = "\t".join(["NIC0", *["PXB"] * len(cpus), " X "])
    return f"\t\x1b[4m{heading}\x1b[0m\n{rows}{nic}\n\nLegend:\n\n  X    = Self\n\nNIC Legend:\n\n  NIC0: mlx5_0\n"


class Adapter(NamedTuple):
    state: str = "4: ACTIVE"
    rate: float = 400
    layer: str = "InfiniBand"
    board: str = "MT_0000000838"
    firmware: str = "28.43.2026"
    counters: tuple = ()
    card: int | None = None
    """The same for the ports of one card."""


NDR, DOWN = Adapter(), Adapter("1: DOWN", 10)


def counting(**counters):
    return Adapter(counters=tuple(counters.items()))


def sysfs_files(*adapters):
    files = {}
    for n, one in enumerate(adapters):
        port = {"state": one.state, "rate": f"{one.rate} Gb/sec (4X NDR)", "link_layer": one.layer}
        port |= {f"counters/{name}": total for name, total in one.counters}
        files |= {f"mlx5_{n}/fw_ver": one.firmware, f"mlx5_{n}/board_id": one.board}
        files |= {f"mlx5_{n}/ports/1/{name}": value for name, value in port.items()}
    return files


def sysfs(*adapters, boot="b1"):
    """As the probe prints it."""
    lines = (f"{path}:{value}\n" for path, value in sysfs_files(*adapters).items() if value != 0)
    return f"boot 5000.25 {boot}\n{''.join(lines)}"


def ibstat(*adapters):
    return "".join(
        f"CA 'mlx5_{n}'\n\tCA type: MT4129\n\tNumber of ports: 1\n\tFirmware version: {one.firmware}\n"
        f"\tSystem image GUID: 0x5eed00000000{one.card or n:04x}\n\tPort 1:\n\t\tState: {one.state[3:].title()}\n"
        f"\t\tPhysical state: LinkUp\n\t\tRate: {one.rate}\n\t\tBase lid: 7\n\t\tLink layer: {one.layer}\n"
        for n, one in enumerate(adapters)
    )
