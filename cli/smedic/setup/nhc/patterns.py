"""What a line of nhc.conf turns into, and how NHC's match strings and targets are translated."""

import re
import shlex
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property

from smedic.settings.schema import Override
from smedic.util.errors import SmedicError
from smedic.util.nodesets import HOST_NAME, expand

_BRACKET = r"\[[!^]?\]?(?:\[:\w+:\]|[^\]])*\]"
_PIECE = re.compile(rf"{_BRACKET}|\\.|.")
_CLASSES = {
    "alpha": "A-Za-z",
    "digit": "0-9",
    "alnum": "A-Za-z0-9",
    "upper": "A-Z",
    "lower": "a-z",
    "xdigit": "0-9A-Fa-f",
    "space": r"\s",
    "blank": r" \t",
    "print": " -~",
    "graph": "!-~",
    "punct": r"!-/:-@\[-`{-~",
    "cntrl": r"\x00-\x1f\x7f",
}
_GNU_ESCAPES = {r"\<": r"\b(?=\w)", r"\>": r"\b(?<=\w)", r"\`": "^", r"\'": "$"}
_NODE = re.compile(r"\w[\w-]*\d[A-Za-z0-9.-]*", re.ASCII)
_SPAN = re.compile(r"(\w[\w-]*)\[(\d{1,18})-(\d{1,18})\]([A-Za-z0-9.-]*)", re.ASCII)


class Untranslatable(Exception):
    """The reason why a line is left out."""


@dataclass(frozen=True)
class Setting:
    """A setting of a built-in check. A value that is a dictionary is one entry of a list."""

    check: str
    key: str
    value: object
    remark: str = ""


@dataclass(frozen=True)
class CommandCheck:
    """A check that runs a command. Without further `settings`, it has the exit codes of a Nagios plug-in."""

    topic: str
    text: str
    settings: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Difference:
    """A way in which the translation is weaker or stricter than the line."""

    message: str


Parts = Iterator[Setting | CommandCheck | Difference]
Rule = Callable[[list[str]], Parts]

FAIL = """fail() { printf '%s\\n' "$*"; exit 2; }"""


def script(*lines: str) -> str:
    return "\n".join([FAIL, *lines, ""])


def require(test: str, message: str, *, negated: bool = False) -> str:
    """A line of shell that fails the check unless `test` succeeds. If negated, it fails when `test` succeeds."""
    quoted = shlex.quote(message.replace("|", " or "))  # A `|` would start a plug-in's performance data.
    return f"! {test} || fail {quoted}" if negated else f"{test} || fail {quoted}"


@dataclass(frozen=True)
class Match:
    """One of NHC's match strings: a glob or a /POSIX regular expression/, which a leading ! negates."""

    written: str
    """The string without its !."""
    negated: bool
    posix: str
    python: str

    @classmethod
    def of(cls, text: str) -> "Match":
        written = text.removeprefix("!")
        if re.fullmatch(r"\{.*\}", written):
            raise Untranslatable(f"the range {written} works only as a target")
        posix = written[1:-1] if re.fullmatch("/.*/", written) else from_glob(written)
        python = "".join(map(_for_python, _PIECE.findall(posix)))
        try:
            with warnings.catch_warnings(action="error"):
                re.compile(python)
        except (re.error, Warning, OverflowError, RecursionError) as error:
            raise Untranslatable(f"{written} is not a valid pattern ({getattr(error, 'msg', error)})") from None
        if re.search(r"\(\?|[*+?}]\+", "".join(piece if len(piece) == 1 else "x" for piece in _PIECE.findall(posix))):
            raise Untranslatable(f"{written} is not a POSIX regular expression")
        return cls(written, written != text, posix, python)

    @property
    def setting(self) -> str:
        """The same pattern in the syntax of smedic's settings."""
        is_plain = re.fullmatch(r"[^\\\[!]+", self.written) and not re.fullmatch("/.*/", self.written)
        pattern = self.written if is_plain else f"/{self.python or '^'}/"
        return f"!{pattern}" if self.negated else pattern

    @property
    def grep(self) -> str:
        """A grep command for it. The caller handles the negation, since checks differ in what that means."""
        return f"grep -q -E -e {shlex.quote(self.posix)}"


def from_glob(glob: str) -> str:
    if re.search(r"(?<!\\)[?*+@!]\(", glob):
        raise Untranslatable(f"{glob} is one of bash's extended globs; write it as a /regular expression/")
    pieces = ["^", *map(_from_glob, _PIECE.findall(glob)), "$"]
    pieces = pieces[2:] if pieces[1] == ".*" else pieces
    return "".join(pieces[:-2] if pieces[-2:] == [".*", "$"] else pieces)


def _from_glob(piece: str) -> str:
    if re.fullmatch(_BRACKET, piece):
        return re.sub(r"^\[!", "[^", piece)
    return {"*": ".*", "?": "."}.get(piece) or re.sub(r"[.^$*+?()\[{|\\]", r"\\\g<0>", piece[-1])


def _for_python(piece: str) -> str:
    def member(found: re.Match[str]) -> str:
        if found[1] and found[1] not in _CLASSES:
            raise Untranslatable(f"there is no character class {found[0]}")
        return _CLASSES[found[1]] if found[1] else f"\\{found[0]}"

    if re.fullmatch(_BRACKET, piece):
        return "[" + re.sub(r"\[:(\w+):\]|[\\\[\]&~|]", member, piece[1:-1]) + "]"
    # POSIX has no \d or \t: they are a d and a t.
    return piece[1] if re.fullmatch(r"\\(?![bBsSwW])[A-Za-z0]", piece) else _GNU_ESCAPES.get(piece, piece)


@dataclass(frozen=True)
class Target:
    """The nodes that a line applies to, as the keys of an override."""

    nodes: str = ""
    match: str = ""
    exclude: str = ""

    @property
    def keys(self) -> dict[str, str]:
        return {key: value for key, value in asdict(self).items() if value}

    @cached_property
    def override(self) -> Override:
        return Override.model_validate(self.keys)

    def overlaps(self, other: "Target") -> bool:
        """Whether some node is surely in both. For two patterns that cannot be known."""
        pairs = (self.override, other.override), (other.override, self.override)
        return self == other or EVERY_NODE in (self, other) or any(b.covers(n, ()) for a, b in pairs for n in a.nodes)

    def is_disjoint(self, other: "Target") -> bool:
        """Whether surely no node is in both."""
        return bool(self.nodes and other.nodes) and self.override.nodes.isdisjoint(other.override.nodes)


EVERY_NODE = Target()


def read_target(text: str) -> tuple[Target, list[Difference]]:
    body = text.removeprefix("!")
    is_regex, notes = re.fullmatch("/.*/", body), []
    if (r"\." if is_regex else ".") in body:
        notes.append(Difference("the target has a domain, and smedic compares it with the node's name in Slurm"))
    if text == "*":
        return EVERY_NODE, notes
    if ranges := re.fullmatch(r"\{(.+)\}", body):
        written = ranges[1]
        if (body := _host_list(written)) != written:
            notes.append(Difference(f"NHC reads the range {written} as {body}, and so does the translation"))
    elif not is_regex and not re.fullmatch(r"[\w.*?\[\]!^:-]+", body):
        raise Untranslatable(f"the target '{text}' is no glob, /regular expression/ or {{range}}")
    elif not HOST_NAME.fullmatch(body):
        return Target(match=Match.of(text).setting), notes
    return Target(exclude=body) if text.startswith("!") else Target(nodes=body), notes


@cache
def _host_list(ranges: str) -> str:
    hosts = ",".join(map(_term, ranges.split(",")))
    try:
        expand(hosts)
    except SmedicError as error:
        raise Untranslatable(str(error)) from None
    return hosts


def _term(term: str) -> str:
    if _NODE.fullmatch(term):
        return term
    if not (span := _SPAN.fullmatch(term)):
        raise Untranslatable(f"NHC does not understand '{term}' in a range, and would not run the line")
    prefix, *ends, suffix = span.groups()
    width = max(map(len, ends))
    first, last = sorted(end.zfill(width) for end in ends)
    return f"{prefix}[{first}-{last}]{suffix}"
