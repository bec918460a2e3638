"""What the words of sensors and events mean. They are IPMI's, which most Redfish logs repeat."""

import re

from smedic.parsers.bmc import Part, Severity

_FATAL = {
    Part.MEMORY: r"uncorrectable (?:ecc|memory)|multi-bit memory error|memory scrub failed|memory device disabled"
    r"|^memory\b.*\b(?:parity|critical overtemperature|configuration error)",
    Part.CPU: r"\b(?:ierr|caterr)\b|thermal trip|\bfrb[123]/|uncorrectable machine check"
    r"|^processor\b.*(?:configuration error|: disabled)",
    Part.PCIE: r"bus (?:fatal|uncorrectable) error|\bpci [sp]err\b|\bfatal nmi",
    Part.LEAK: r"(?<!no )\bleak.*(?:detected|critical level|transition to (?:critical|non-recoverable)|state asserted)",
}
_HARMLESS = r"(?:predictive failure|state) deasserted|power cap"
_CRITICAL = (
    r"failure detected|config(?:uration)? error|\bac lost|input lost|insufficient resources|drive fault|in failed array"
    r"|(?<!non-)critical going|non-recoverable|transition to critical|run-time critical stop|kernel panic"
)
_WARNING = (
    r"predictive failure|redundancy (?:lost|degraded)|non-redundant|out-of-range|non-critical going|correctable"
    r"|transition to non-critical|throttled|bus degraded|log (?:almost )?full|timer expired|in critical array"
    r"|^watchdog.*(?:hard reset|power down|power cycle)"
)


def fatal_part(text: str) -> Part:
    """The part whose fatal error the text reports, or else `OTHER`."""
    return next((part for part, words in _FATAL.items() if re.search(words, text, re.IGNORECASE)), Part.OTHER)


def is_harmless(text: str) -> bool:
    """Whether it is normal work that some BMCs log as a warning."""
    return bool(re.search(_HARMLESS, text, re.IGNORECASE))


def severity_of(text: str) -> Severity:
    text = re.sub(_HARMLESS, "", text.lower())
    if fatal_part(text) is not Part.OTHER or re.search(_CRITICAL, text):
        return Severity.CRITICAL
    return Severity.WARNING if re.search(_WARNING, text) else Severity.OK
