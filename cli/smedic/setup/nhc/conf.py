"""Reads nhc.conf as bash would: its lines, the words of a line, and the arguments of a check."""

import getopt
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from smedic.setup.nhc.patterns import Untranslatable
from smedic.util.errors import SmedicError
from smedic.util.files import read_text

_TOKEN = re.compile(
    r"""(?P<space>[ \t]+) | '(?P<single>[^']*)' | "(?P<double>(?:[^"\\]|\\.)*)" | \\(?P<escaped>.)
    | (?P<bare>[^ \t'"\\]+)""",
    re.VERBOSE,
)
_EXPANSION = re.compile(r"`|\$[\w{(\[@*#?$!-][^\s/]*")
_OPERATOR = re.compile(r"[|&;<>()]+")
_BRACES = re.compile(r"\{.*(,|\.\.).*\}")
UNITS = "kmgtpe"


@dataclass(frozen=True)
class ConfLine:
    number: int
    written: str

    @property
    def text(self) -> str:
        """The line as NHC sees it. bash's `read` removes one level of backslashes, within quotes too."""
        return re.sub(r"\\(.)", r"\1", self.written)


def read_lines(path: Path) -> list[ConfLine]:
    """Read the lines that are neither empty nor comments."""
    lines = [line for line in _joined(read_text(path)) if line.written[:1] not in ("", "#")]
    if not any("||" in line.text for line in lines):
        raise SmedicError(f"{path} has no line of the form `TARGET || CHECK`")
    return lines


def _joined(text: str) -> Iterator[ConfLine]:
    """Join each line that ends in a backslash to the next, even if it is a comment."""
    first, start = 1, ""
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        if (len(line) - len(line.rstrip("\\"))) % 2:
            start += line[:-1]
        else:
            yield ConfLine(first, (start + line).strip())
            first, start = number + 1, ""


def split(command: str) -> list[str]:
    """Split a command into words as bash would. Refuse anything that bash would have to run or expand."""
    words: list[str] = []
    at, unquoted, in_word = 0, "", False
    while at < len(command) and (in_word or command[at] != "#"):
        if not (token := _TOKEN.match(command, at)):
            raise Untranslatable("a quote is not closed")
        at = token.end()
        if token["space"]:
            unquoted, in_word = "", False
            continue
        if bare := token["bare"]:
            unquoted += bare
            if re.search("[\u2018-\u201e\xa0]", bare):
                raise Untranslatable("it has a typographic quote or a non-breaking space; use plain ones")
            _refuse(_EXPANSION.search(bare) or _OPERATOR.search(bare) or _BRACES.search(unquoted))
            _refuse(re.compile(r"\$['\"]").match(command, at - 1))
            _refuse(None if in_word else re.match("~", bare))
        if not in_word:
            words.append("")
        words[-1] += _text(token)
        in_word = True
    return words


def _text(token: re.Match[str]) -> str:
    if (double := token["double"]) is None:
        return token["single"] or token["escaped"] or token["bare"] or ""
    _refuse(_EXPANSION.search(re.sub(r"\\.", " ", double)))
    return re.sub(r"""\\([$`"\\])""", r"\1", double)


def _refuse(found: re.Match[str] | None) -> None:
    if found:
        raise Untranslatable(f"it needs a shell for {found[0]}")


class Options(defaultdict[str, list[str]]):
    """The values given for each option letter."""

    def last(self, letter: str, default: str = "") -> str:
        return next(reversed(self.get(letter, ())), default)

    def among(self, letters: str) -> str:
        return " ".join(f"-{letter}" for letter in letters if letter in self)


def options(arguments: list[str], letters: str) -> tuple[Options, list[str]]:
    """Parse the options. `letters` has the syntax of getopts."""
    try:
        pairs, rest = getopt.getopt(arguments, letters)
    except getopt.GetoptError as error:
        raise Untranslatable(error.msg) from None
    given = Options(list)
    for option, value in pairs:
        given[option[1]].append(value)
    return given, rest


def positional(arguments: list[str], usage: str) -> list[str]:
    """Return one argument for each word of `usage`. An [optional] one that is not given is empty."""
    names = usage.split()
    padded = arguments + [""] * (len(names) - len(arguments))
    if len(padded) > len(names) or not all(word or name[0] == "[" for word, name in zip(padded, names, strict=True)):
        raise Untranslatable(f"expected {usage or 'no arguments'}")
    return padded


def absolute(path: str) -> str:
    if not path.startswith("/"):
        raise Untranslatable(f"expected a path that starts with /, not '{path}'")
    return path


def integer(text: str) -> int:
    """Parse a number as bash does: a leading zero makes it octal."""
    if not re.fullmatch(r"0[0-7]{0,20}|[1-9][0-9]{0,17}|0x[0-9a-fA-F]{1,15}", text):
        raise Untranslatable(f"expected a whole number, not '{text}'")
    if text.startswith("0x"):
        return int(text, 16)
    return int(text, 8 if text.startswith("0") else 10)


def kilobytes(text: str) -> int:
    number, unit = _with_unit(text, "b?", "a size such as 500M or 16GB")
    return number << 10 * UNITS.index(unit or "k")


def quantity(text: str) -> int:
    """Parse a count such as `1k`. Unlike those of a size, its units are powers of 1000."""
    number, unit = _with_unit(text, "", "a number such as 1000 or 1k")
    return number * int(1000 ** f" {UNITS}".index(unit or " "))


def _with_unit(text: str, ending: str, example: str) -> tuple[int, str]:
    if not (parts := re.fullmatch(rf"([0-9]+)([{UNITS}]?){ending}", text.lower())):
        raise Untranslatable(f"expected {example}, not '{text}'")
    return integer(parts[1]), parts[2]
