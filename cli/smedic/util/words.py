"""Formats numbers and times for messages, makes foreign text safe to print, and suggests what a typo meant."""

import difflib
import re
import time
from collections.abc import Iterable

HOUR, DAY = 3600, 86400
_MARKUP = re.compile(r"(?<!\w)@(?=\S)|@(?=here|everyone)|<(?=[!@#]|at>|users/|\w+:)|\](?=\()|=(?=\?)", re.IGNORECASE)
"""Where a mention, a link with a label, or a mail's encoded word begins. Receivers act on these even in plain text."""


def count(number: int, noun: str) -> str:
    """A number with its noun: `1 GPU`, `8 GPUs`."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(noun: str, numbers: Iterable[int]) -> str:
    """A noun with ranges of numbers: `link 3`, `links 0-3,8`."""
    numbers = set(numbers)
    firsts, lasts = (sorted(n for n in numbers if n + step not in numbers) for step in (-1, 1))
    ranges = (str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
    return f"{noun}{'s' if len(numbers) > 1 else ''} {','.join(ranges)}"


def size(bytes: float) -> str:
    """A number of bytes with its unit: `1.50 GiB`."""
    unit = max(min((int(bytes).bit_length() - 1) // 10, 5), 0)
    number = bytes / 1024**unit
    return f"{number:.{2 if unit and number < 10 else 0}f} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[unit]}"


def span(seconds: float) -> str:
    """A length of time: `250 ms`, `412 s`, `2h10m`, `3d4h`."""
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 600:
        return f"{seconds:.3g} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours}h"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m"


def age(seconds: float) -> str:
    """How long ago something was, more coarsely than `span`: `40 s`, `4m`, `2h10m`."""
    if seconds < 90:
        return f"{max(seconds, 0):.0f} s"
    return f"{seconds / 60:.0f}m" if seconds < 600 else span(seconds)


def sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def one_line(text: str, limit: int = 300) -> str:
    """Make foreign text fit for a terminal or a Slurm reason: one short line with no control characters."""
    line = printable(" ".join(text.split())[: limit + 1])
    return f"{line[: limit - 3]}..." if len(line) > limit else line


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in text)


def printable_lines(output: str) -> str:
    """Escape the control characters in a tool's output, and drop the colours that some print even into a pipe."""
    return "".join(f"{printable(line)}\n" for line in re.sub(r"\x1b\[[\d;]*m", "", output).splitlines())


def inert(text: str) -> str:
    """The text, changed so that a chat or a mail program takes nothing in it for a mention or a link."""
    return _MARKUP.sub(r"\g<0> ", text)


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), known, n=1, cutoff=cutoff)), None)


def nearest(word: str, known: Iterable[str]) -> str:
    """The end of an error about an unknown name: the likely one, or else all that exist."""
    known = sorted(known)
    close = closest(word, known)
    return f"did you mean {close}?" if close else f"there are {', '.join(known)}"
