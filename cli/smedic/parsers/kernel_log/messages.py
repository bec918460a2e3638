"""The driver's messages: their patterns, the filter on the node, and how they are found behind any reader's prefix.

A crashing job can log thousands of lines a second, so the filter keeps only the last message of each kind. Each pattern
has to suit both awk and Python, and be longer than the 15 characters of a process's name.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from smedic.parsers.machine import BOOT

PREFIXES = (
    r"(?:<\d{1,3}>|kern  :\w+ *: )?\[ *\+?\d+\.\d{6}\]",  # dmesg, also with -r, -x or -H
    r"\[\w{3} \w{3} [ \d]\d [\d:]{8} \d{4}\]",  # dmesg -T
    r"(?:kern  :\w+ *: )?[\d-]{10}T[\d:]{8},\d{6}[+-][\d:]+",  # dmesg --time-format iso
    r"(?:\w{3} [ \d]\d [\d:]{8}(?:\.\d{6})?|[\d-]{10}T\S+) \S+ kernel:",  # journalctl and syslog
)
KMSG = r"\d{1,4},\d{1,20},(\d{1,20}),[-c+](?:,[^; ]{1,40})?;"
MAX_WRAPS = 6

_PREFIX = re.compile(rf"([ \t]*)({'|'.join([*PREFIXES, KMSG])})")
_STAMP = re.compile(rf"\[ *(\d{{1,20}}\.\d+)\]|^[ \t]*{KMSG}")
# rsyslog and /dev/kmsg keep a message on one line.
_ESCAPED_BREAK = re.compile(r"#012|\\x0a")
_DRIVER = re.compile(r"NVRM:|SXid|nvidia(?:-nvswitch)?(?: ?[0-9a-f:.]+)?:")
_XID = re.compile(r"NVRM: *Xid *\(|SXid *\(PCI")
_XID_AT_START = re.compile(r" *(?:\[[^\]]*\] *)*(?:NVRM: Xid|(?:nvidia-nvswitch\d*: )?SXid) \(")
_NEW_BOOT = re.compile(r"^[ \t]*-- (?:Boot \w+|Reboot) --|(?:\] |kernel: |-;)Linux version \d+\.\d")
_USERS_WORDS = re.compile(r"segfault at |traps: |audit: ")
# These follow the name of a process, and are too long to be one.
_AFTER_A_NAME = re.compile(r"\[\d+\]: (?:segfault at|unhandled) | invoked oom-killer: |: page allocation failure")
_NO_WRAP = re.compile("|".join(one.pattern for one in (_XID, _NEW_BOOT, _USERS_WORDS, _AFTER_A_NAME)))
_ANOTHER_XID = re.compile(r"NVRM: Xid \([^)]{10,50}\): \d+,")


class Sign(StrEnum):
    """What a kernel message reports. Most values are codes of [the xid check](checks.md#xid)."""

    XID = "xid"
    SXID = "sxid"
    LOST = "lost"
    INIT_FAILED = "init-failed"
    RESET_REQUIRED = "reset-required"
    PROBE_FAILED = "probe-failed"
    SWITCH_PROBE_FAILED = "switch-probe-failed"
    NO_DEVICES = "no-devices"
    NOT_PROBED = "not-probed"
    LINK_DISCOVERY = "link-discovery"
    API_MISMATCH = "api-mismatch"
    GSP_TIMEOUT = "gsp-timeout"
    LOADED = "loaded"


ADDRESS = "[0-9a-fA-F]+:[0-9a-fA-F][0-9a-fA-F]:[0-9a-fA-F][0-9a-fA-F]"

WITHOUT_A_NUMBER = {
    # It comes first, since the rest of its message is whatever a user's program calls its version.
    Sign.API_MISMATCH: "NVRM: (RM.client version mismatch|API mismatch)",
    Sign.LOST: "([0-9]:?|NVRM:) (GPU )?has fallen off the bus|NVRM: fallen off the bus|fallen off the bus and is not"
    "|NV_ERR_GPU_IS_LOST",
    Sign.INIT_FAILED: "RmInitAdapter failed|rm_init_adapter([(][0-9]+[)])? failed|Cannot initialize GSP firmware"
    "|Failed to copy vbios|does not have the necessary power cables",
    # The driver does without any region but BAR0.
    Sign.PROBE_FAILED: "NVIDIA probe routine failed|probe with driver nvidia failed|nvidia: probe of [0-9a-f:.]+ failed"
    "|NVRM: BAR0 is [0-9]+M @ 0x|NVRM: request_mem_region failed|in this system is not supported by",
    Sign.SWITCH_PROBE_FAILED: "driver nvidia-nvswitch failed|nvidia-nvswitch: probe of [0-9a-f:.]+ failed",
    Sign.NO_DEVICES: "None of the NVIDIA (devices|graphics adapters) were initialized"
    "|No NVIDIA (devices|GPU|graphics adapters?) (probed|found)",
    Sign.NOT_PROBED: "NVIDIA probe routine was not called",
    Sign.RESET_REQUIRED: "Reset required .NV_ERR_RESET_REQUIRED|GPU marked for reset|GPU likely needs to be reset",
    Sign.GSP_TIMEOUT: "[*] GSP Timeout [*]",
    Sign.LINK_DISCOVERY: "Failed to update Rx Detect Link mask|postRxDetLinkMask failed",
    Sign.LOADED: "NVRM: loading NVIDIA UNIX",
}
"""A message is of the first kind that it fits."""

HARMLESS = {
    # Bits 0, 23 and 30 of the first register, and nothing in the other six.
    74: "detected on link [0-9]+ ?[(]0x(1|(8|400|408)0000[01])(, 0x0)*[)]",
    # Reasons 38 and 40 for a link to go down, in bits 20 to 25 of the first register.
    149: "NETIR_LINK_[A-Z]+ +Fatal +XC[01] i[01] Link -?[0-9]+ [(]0x.[26ae][68]",
}
"""By Xid, the forms that NVIDIA's catalog says to ignore."""

FLOODED = "mostly Xid 45"

# dmesg indents the further lines of a message, such as the rest of an Xid whose process has a line break in its name.
# Old versions do not, and old kernels log each line by itself. A segfault is logged with a name that the user chose.
_JOIN = r"""
    function flush() { if (message != "" && message !~ /\[[0-9]+\]: (segfault at|unhandled) /) print message }
    message != "" && sub(/^ +/, " ") { message = message $0; next }
    /^NVRM: / && message ~ /NVRM: / && message !~ /NVRM: Xid/ { message = message " " $0; next }
    /NVRM: (\(PCI ID|installed in|in this system|fallen off)/ && message ~ /NVRM: The NVIDIA GPU / {
        message = message " " $0; next
    }
    { flush(); message = $0 }
    END { flush() }"""

_WORDINGS = "\n    ".join(f'/{pattern}/ {{ keep("{sign}"); next }}' for sign, pattern in WITHOUT_A_NUMBER.items())

# A message counts only if the driver's name begins it.
_KEEP = rf"""
    function keep(sign) {{ last[sign (match(text, /{ADDRESS}/) ? substr(text, RSTART, RLENGTH) : "")] = $0 }}
    /^dmesg failed$/ {{ print }}
    !/NVRM|nvidia/ {{ next }}
    !match($0, /^\[ *[0-9.]+\] ?(\[ *[CT][0-9]+\] )?/) {{ next }}
    {{ text = substr($0, RLENGTH + 1) }}
    text !~ /^(NVRM|nvidia-nvswitch[0-9]+): |^nvidia(-nvswitch)?( [0-9a-f:.]+)?: probe / {{ next }}
    match(text, /^[^ ]+ S?Xid \([^)]*\): [0-9]+/) {{
        key = substr(text, 1, RLENGTH)
        teardowns += key ~ /: 45$/
        if (text ~ /{"|".join(HARMLESS.values())}/)
            key = key " harmless"
        else if (match(text, /[Ff]atal +XC[01] i[01] Link|caused by previous Xid [0-9]+$/))
            key = key substr(text, RSTART, RLENGTH)
        else if (match(text, /^[^ ]+ SXid[^,]*, (Fatal|Non-fatal|Severity|Data)/))
            key = substr(text, 1, RLENGTH)
        last[key] = $0
        next
    }}
    {_WORDINGS}
    END {{
        for (key in last) print last[key]
        if (2 * teardowns > NR) print "{FLOODED}"
    }}"""

COMMAND = f"{BOOT}\n{{ dmesg || echo 'dmesg failed'; }} | awk '{_JOIN}' | awk '{_KEEP}'\n"


def without_blanks(pattern: str) -> re.Pattern[str]:
    """Compile a pattern for text with its blanks removed, which matches wherever a mail or a terminal wrapped it."""
    return re.compile(re.sub(" [+?]?", "", pattern))


@dataclass(frozen=True)
class LogMessage:
    text: str

    @cached_property
    def letters(self) -> str:
        """The text without blanks or line breaks, which is the same wherever it was wrapped."""
        return _ESCAPED_BREAK.sub("", "".join(self.text.split()))

    @property
    def at(self) -> float | None:
        """Seconds after the boot, where the prefix tells."""
        if not (stamp := _STAMP.search(self.text.partition("NVRM:")[0])):
            return None
        return float(stamp[1]) if stamp[1] else int(stamp[2]) / 1e6

    @property
    def begins_an_xid(self) -> bool:
        # In the middle of a message, the start of an Xid is the name of a process.
        if prefix := _PREFIX.match(self.text):
            return bool(_XID_AT_START.match(self.text, prefix.end()))
        return bool(_XID.search(self.text))


def last_boot(text: str) -> tuple[list[LogMessage], int]:
    """The messages of NVIDIA's drivers in the last boot, and how many others the kernel has logged in it."""
    messages: list[LogMessage] = []
    others = 0
    for first, *further in _lines_of_each(text):
        whole = " ".join([first, *further])
        if _USERS_WORDS.search(whole.partition("NVRM:")[0]) or _AFTER_A_NAME.search(whole):
            others += 1
        elif _DRIVER.search(whole.replace(" ", "")):
            has_more_xids = "API mismatch" not in first and any(map(_ANOTHER_XID.search, further))
            messages += map(LogMessage, [first, *further] if has_more_xids else [whole])
        elif _NEW_BOOT.search(first):
            messages, others = [], 0
        elif _PREFIX.match(first):
            others += 1
    return messages, others


def all_of_last_boot(text: str) -> list[str]:
    """Every message of the last boot, each on one line."""
    messages: list[str] = []
    for first, *further in _lines_of_each(text):
        if _NEW_BOOT.search(first) and not _USERS_WORDS.search(first) and not _AFTER_A_NAME.search(first):
            messages = []
        messages.append(" ".join([first, *further]))
    return messages


def _lines_of_each(text: str) -> Iterator[list[str]]:
    """Yield the lines of each message. dmesg and journalctl indent continuation lines; a mail does not."""
    lines: list[str] = []
    indent, wraps = None, 0
    for line in text.split("\n"):
        prefix = _PREFIX.match(line)
        if indent and line.startswith(indent):
            lines.append(line.lstrip())
        elif lines and not prefix and wraps < MAX_WRAPS and _is_wrap(line, has_prefix=bool(indent)):
            # A mail in quoted-printable marks its wraps.
            lines[-1] = f"{lines[-1].removesuffix('=')} {line.strip()}"
            wraps += 1
        else:
            if lines:
                yield lines
            lines, wraps = _ESCAPED_BREAK.split(line), 0
            indent = prefix[1] + " " * len(prefix[2]) if prefix else None
    yield lines


def _is_wrap(line: str, *, has_prefix: bool) -> bool:
    """Whether a line without a prefix continues the one above. In a log without prefixes, `NVRM:` starts anew."""
    if _NO_WRAP.search(line) or "kernel: " in line:
        return False
    return has_prefix or not _DRIVER.search(line)
