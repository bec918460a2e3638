"""Faults that the kernel and its drivers write into the kernel's log."""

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


def _edac(severity: str, syndrome: str = "") -> str:
    where = f"channel:1 slot:0 page:0x3710b3 offset:0x400 grain:32{syndrome}"
    return f"EDAC MC0: 1 {severity} memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0 ({where})"


def _request(error: str, disk: str) -> str:
    return f"{error} error, dev {disk}, sector 81920 op 0x0:(READ) flags 0x0 phys_seg 1 prio class 2"


def _bus_error(severity: str, layer: str) -> str:
    return f"pcieport 0000:80:01.0: PCIe Bus Error: severity={severity}, type={layer} Layer, (Receiver ID)"


@fault
def dimm_uncorrectable(host: Host, gpu: int) -> None:
    """A program has read from a DIMM with an uncorrectable error. The node runs on."""
    host.say(
        "mce: Uncorrected hardware memory error in user-access at 3710b3400",
        _edac("UE"),
        "Memory failure: 0x3710b3: recovery action for dirty LRU page: Recovered",
    )


@fault
def pcie_fatal(host: Host, gpu: int) -> None:
    """A PCIe link with no GPU behind it has a fatal error, and does not recover."""
    host.say(_bus_error("Uncorrectable (Fatal)", "Transaction"), "pcieport 0000:80:01.0: AER: device recovery failed")


@fault
def disk_bad_sector(host: Host, gpu: int) -> None:
    """A disk of the scratch space, which has no second copy, cannot read a sector."""
    host.say(_request("critical medium", "nvme2n1"))


@fault
def mirror_bad_sector(host: Host, gpu: int) -> None:
    """One disk of the system's mirror cannot read a sector."""
    host.say(_request("critical medium", "nvme0n1"))


@fault
def harmless_errors(host: Host, gpu: int) -> None:
    """Corrected errors of memory and PCIe, and a user's broken image on a loop device. The node is healthy."""
    host.say(
        "mce: [Hardware Error]: Machine check events logged",
        _edac("CE", " syndrome:0x0"),
        _bus_error("Correctable", "Physical"),
        _request("I/O", "loop0"),
        "EXT4-fs (loop0): Remounting filesystem read-only",
    )
