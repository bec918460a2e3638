"""`chronyc tracking`, with and without `-c`. The `date` mock is a shell script, so that it answers at once."""

import time

from mocks.hardware import Host, not_mocked

SERVER_ID, SERVER = "C0000201", "192.0.2.1"


def run(host: Host, arguments: list[str]) -> tuple[str, int]:
    if arguments not in (["tracking"], ["-c", "tracking"]):
        not_mocked("chronyc", arguments)
    if host.services["chrony"] != "active":
        return "506 Cannot talk to daemon\n", 1

    reference, name, stratum, updated, leap = SERVER_ID, SERVER, 3, host.now() - 20, "Normal"
    behind, delay, dispersion, interval = 0.000021, 0.0004, 0.0002, 64.2
    match host.time_source:
        case "slewing":
            behind = -host.clock_ahead
        case "stale":
            updated, dispersion = host.now() - 2 * 86400, 0.19
        case "local":
            reference, name, stratum, updated = "7F7F0101", "", 10, host.now()
            behind = delay = dispersion = interval = 0
        case "none":
            reference, name, stratum, updated, leap = "00000000", "", 0, 0, "Not synchronised"
            behind, delay, dispersion, interval = 0, 1, 1, 0

    if "-c" in arguments:
        offsets = f"{behind:.9f},0.000004000,0.000011000"
        rest = f"-3.100,0.001,0.020,{delay:.9f},{dispersion:.9f},{interval:.1f}"
        return f"{reference},{name},{stratum},{updated:.9f},{offsets},{rest},{leap}\n", 0
    fields = {
        "Reference ID": f"{reference} ({name})",
        "Stratum": stratum,
        "Ref time (UTC)": time.strftime("%a %b %d %H:%M:%S %Y", time.gmtime(updated)),
        "System time": f"{abs(behind):.9f} seconds {'slow' if behind > 0 else 'fast'} of NTP time",
        "Last offset": "+0.000004000 seconds",
        "RMS offset": "0.000011000 seconds",
        "Frequency": "3.100 ppm slow",
        "Residual freq": "+0.001 ppm",
        "Skew": "0.020 ppm",
        "Root delay": f"{delay:.9f} seconds",
        "Root dispersion": f"{dispersion:.9f} seconds",
        "Update interval": f"{interval:.1f} seconds",
        "Leap status": leap,
    }
    return "".join(f"{label:16}: {value}\n" for label, value in fields.items()), 0
