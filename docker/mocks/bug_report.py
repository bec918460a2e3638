"""`nvidia-bug-report.sh`, with the options, files and order of the script in driver 390.48.

It appends one gzip member for each section, so a driver that hangs leaves the sections before nvidia-smi's.
"""

import gzip
import os
from pathlib import Path

from mocks import nvidia_smi, system
from mocks.hardware import Host, not_mocked

TOOL = "nvidia-bug-report.sh"
RULE = "_" * 44


def run(host: Host, arguments: list[str]) -> tuple[str, int]:
    name, words, is_safe = "nvidia-bug-report.log", iter(arguments), False
    for word in words:
        if word == "--safe-mode":
            is_safe = True
        elif word in ("-o", "--output-file"):
            name = next(words, "") or not_mocked(TOOL, arguments)
        else:
            not_mocked(TOOL, arguments)
    if os.geteuid():
        return f"ERROR: Please run {TOOL} as root.\n", 1
    log = Path(f"{name}.gz")
    if log.exists():
        log.replace(f"{name}.old.gz")

    def append(text: str) -> None:
        with log.open("ab") as file:
            file.write(gzip.compress(f"{RULE}\n\n{text}\n".encode()))

    append(f"Start of NVIDIA bug report log file.\n\ncommand line flags: {' '.join(arguments)}")
    for settings in sorted(Path("/home").glob("*/.nvidia-settings-rc")):
        append(f"*** {settings}\n{settings.read_text()}")
    append(f"dmesg:\n\n{system.dmesg(host, [])[0]}")
    if is_safe:
        append("Skipping nvidia-smi and nvidia-debugdump due to --safe-mode argument.")
    else:
        dump = Path(f"nvidia-debugdump-temp{os.getpid()}.log")
        dump.touch()
        append(nvidia_smi.run(host, ["-q", "-x"])[0])  # The real one asks for the same report as text.
        dump.unlink()
    append("End of NVIDIA bug report log file.")
    return f"\nRunning {TOOL}... complete.\n\n", 0
