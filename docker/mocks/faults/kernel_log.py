"""Faults that the drivers write into the kernel's log."""

from mocks.faults.registry import fault
from mocks.hardware import Host


def _xid(host: Host, gpu: int, number: int, text: str, process: str = "pid=40121, name=python3") -> str:
    return f"NVRM: Xid (PCI:0000:{host.gpus[gpu].bus:02x}:00): {number}, {process}, {text}"


@fault
def xid_13(host: Host, gpu: int) -> None:
    """An application reads out of range, and logs Xids 13 and 43. The GPU is healthy."""
    text = "Graphics SM Warp Exception on (GPC 2, TPC 1, SM 0): Out Of Range Address"
    host.say(_xid(host, gpu, 13, text), _xid(host, gpu, 43, "Ch 00000008"))


@fault
def xid_79(host: Host, gpu: int) -> None:
    """A GPU falls off the bus, and says so."""
    fallen = "GPU has fallen off the bus."
    host.say(_xid(host, gpu, 79, fallen, "pid='<unknown>', name=<unknown>"))
    host.say(f"NVRM: GPU 0000:{host.gpus[gpu].bus:02x}:00.0: {fallen}")
    host.gpus[gpu].lost = True


@fault
def xid_94(host: Host, gpu: int) -> None:
    """A contained memory error."""
    host.say(_xid(host, gpu, 94, "Contained: SM (0x1). RST: No, D-RST: No"))


@fault
def xid_119(host: Host, gpu: int) -> None:
    """A GPU's firmware did not answer, which shows nowhere but in the log."""
    text = f"Timeout after 6s of waiting for RPC response from GPU{gpu} GSP!"
    host.say(_xid(host, gpu, 119, f"{text} Expected function 76 (GSP_RM_CONTROL) (0x20802a02 0x4)."))


@fault
def xid_flood(host: Host, gpu: int) -> None:
    """An Xid 119, and after it 50,000 lines of an application's."""
    xid_119(host, gpu)
    host.say(*(_xid(host, gpu, 43, f"Ch {channel:08x}") for channel in range(50_000)))


@fault
def sxid_fatal(host: Host, gpu: int) -> None:
    """A port of an NVSwitch has a fatal error."""
    host.say("nvidia-nvswitch2: SXid (PCI:0000:07:00.0): 20034, Fatal, Link 35 LTSSM Fault Up")


@fault
def lost_at_boot(host: Host, gpu: int) -> None:
    """The driver found a GPU off the bus as it loaded, and logged no Xid."""
    host.say(
        f"NVRM: The NVIDIA GPU 0000:{host.gpus.pop(gpu).bus:02x}:00.0\n"
        f"{'':15}NVRM: (PCI ID: 10de:{host.kind.device_id}) installed in this system has\n"
        f"{'':15}NVRM: fallen off the bus and is not responding to commands."
    )
