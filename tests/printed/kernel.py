"""What NVIDIA's drivers write into the kernel's log."""

from printed.smi import address

SWITCH = "0000:c4:00.0"
CLEAN = "nvidia-uvm: Loaded the UVM driver, major device number 507."


def xid(number, text="Ch 00000018", gpu=1, process="train"):
    who = f"pid=4711, name={process}, " if process else ""
    return f"NVRM: Xid (PCI:{address(gpu).lower()[:-2]}): {number}, {who}{text}"


def sxid(number, text):
    return f"nvidia-nvswitch2: SXid (PCI:{SWITCH}): {number}, {text}"


def recovery(action):
    return xid(154, f"GPU recovery action changed from 0x3 (Drain P2P) to 0x1 ({action})", process=None)


def link_error(severity, number=145):
    return xid(number, f"RLW_SRC_TRACK {severity:^8} XC0 i0 Link 03 (0x00000007 0x00000000)", process=None)


def registers(*values):
    seven = ", ".join(map(hex, [*values, *[0] * (7 - len(values))]))
    return xid(74, f"NVLink: fatal error detected on link 2({seven})")


def about_gpu(text, gpu=1):
    return f"NVRM: GPU {address(gpu).lower()}: {text}"


def lost_at_probe(gpu=1):
    more = ("(PCI ID: 10de:2330) installed in this system has", "fallen off the bus and is not responding to commands.")
    return f"\n{'':15}NVRM: ".join([f"NVRM: The NVIDIA GPU {address(gpu).lower()}", *more])


def dmesg(*messages, start=100):
    """A second apart."""
    return "".join(f"[{at:12.6f}] {message}\n" for at, message in enumerate(messages, start))
