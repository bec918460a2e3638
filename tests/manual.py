"""Reads the examples out of the manual, so that tests run what a reader would type."""

import re
from pathlib import Path

README = Path(__file__).parent.parent / "README.md"
PAGES = [README, *sorted(README.parent.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(text, language):
    return [block for its_language, block in FENCE.findall(text) if its_language == language]


def commands(text):
    """The lines of shell, and the commands of cron entries, in their order."""
    return [
        line.split(maxsplit=6)[-1] if language == "crontab" else line
        for language, block in FENCE.findall(text)
        if language in ("sh", "crontab")
        for line in block.splitlines()
    ]


def sections(page):
    """The text under each heading."""
    _, *parts = re.split(r"(?:\A|\n\n)#+ (.*)\n", (README.parent / "docs" / page).read_text())
    return dict(zip(parts[::2], parts[1::2], strict=True))
