"""NHC's checks of commands, files, file systems and processes."""

import re
import shlex
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import PurePosixPath

from smedic.setup.nhc.conf import UNITS, Options, absolute, integer, kilobytes, options, positional, quantity
from smedic.setup.nhc.patterns import CommandCheck, Difference, Match, Parts, Setting, Untranslatable, require, script

BUILT_INS = (".", "[[", "cd", "command", "eval", "hash", "source", "type", "ulimit")
SPARE = 5
"""Seconds from the command's deadline, which is a failure, to the probe's, which is `unknown`."""
NUMBERS = {
    "u": ("uid", "", "%u"),
    "g": ("gid", "", "%g"),
    "d": ("device", "", "%d"),
    "D": ("device", "", "%d"),
    "t": ("major number", "0x", "%t"),
    "T": ("minor number", "0x", "%T"),
}
AGES = {
    "n": ("%Y", "-le", "was not modified"),
    "o": ("%Y", "-gt", "was modified"),
    "N": ("%Z", "-le", "has not changed"),
    "O": ("%Z", "-gt", "has changed"),
}
PATTERNS = {"t": "type", "s": "source", "o": "options"}


def command_status(arguments: list[str]) -> Parts:
    given, words = options(arguments, "C:r:t:")
    yield _command(words, given, "", {})


def command_output(arguments: list[str]) -> Parts:
    given, words = options(arguments, "C:M:e:m:r:t:")
    matches = [Match.of(text) for text in given["m"]]
    patterns = {
        "expect": [match.python for match in matches if not match.negated],
        "forbid": [match.python for match in matches if match.negated],
    }
    # NHC splits the string of -e at spaces, and no shell sees it. It matches only stdout.
    words = given.last("e").split() or words
    yield _command(words, given, " 2>/dev/null", {key: value for key, value in patterns.items() if value})
    if "M" in given:
        yield Difference("the message of -M is dropped; `message` sets one for the whole check")


def _command(words: list[str], given: Options, redirection: str, patterns: dict[str, list[str]]) -> CommandCheck:
    if not words:
        raise Untranslatable("it names no command")
    if words[0].startswith(("check_", "nhc_")) or words[0] in BUILT_INS:
        raise Untranslatable(f"{words[0]} is no program, and exists only in NHC's shell")
    if len(words) == 1 and " " in words[0]:
        raise Untranslatable(f"NHC would look for a program called '{words[0]}'; put -e before it")
    seconds = integer(given.last("t", "5"))
    # --foreground keeps the command in the probe's process group, where a sweep can see that it still hangs.
    text = f"timeout --foreground -k 1 {seconds} {shlex.join(words)}{redirection}"
    settings = {"exit_code": [integer(given.last("r", "0"))], **patterns, "timeout": seconds + SPARE}
    return CommandCheck(given.last("C") or PurePosixPath(words[0]).name, text, settings)


def file_contents(arguments: list[str]) -> Parts:
    if len(arguments) < 2:
        raise Untranslatable("expected FILE MATCH...")
    path, *patterns = arguments
    # NHC trims each line before it matches.
    lines = [f"lines() {{ sed -E 's/^[[:blank:]]+|[[:blank:]]+$//g' {shlex.quote(absolute(path))}; }}"]
    for match in map(Match.of, patterns):
        message = f"{'a' if match.negated else 'no'} line of {path} matches {match.written}"
        lines.append(require(f"lines | {match.grep}", message, negated=match.negated))
    yield CommandCheck(f"contents {PurePosixPath(path).name}", script(*lines))


def file_test(arguments: list[str]) -> Parts:
    given, paths = options(arguments, "!GLOSbcdefghkprsuwx")
    verb, negation = ("passes", "! ") if "!" in given else ("fails", "")
    tests = [(f'test {negation}-{flag} "$file"', f"{verb} test -{flag}") for flag in given if flag != "!"]
    if not tests or not paths:
        raise Untranslatable("expected flags of `test`, and then files")
    yield CommandCheck(f"test {PurePosixPath(paths[0]).name}", _for_each(map(_globbing, paths), tests))


def file_stat(arguments: list[str]) -> Parts:
    given, paths = options(arguments, "D:G:M:N:O:P:T:U:d:g:m:n:o:p:t:u:")
    if not paths:
        raise Untranslatable("it names no file")
    tests = [('stat "$file" >/dev/null', "does not exist"), *(_attribute(key, given.last(key)) for key in given)]
    yield CommandCheck(f"stat {PurePosixPath(paths[0]).name}", _for_each(map(shlex.quote, map(absolute, paths)), tests))


def _attribute(option: str, value: str) -> tuple[str, str]:
    def field(format: str) -> str:
        return f'$(stat -c {format} "$file")'

    if option in "UG":
        noun = "user" if option == "U" else "group"
        return f'test "{field(f"%{option}")}" = {shlex.quote(value)}', f"does not belong to the {noun} {value}"
    if option in AGES:
        format, operator, message = AGES[option]
        age = f"$(($(date +%s) - {field(format)}))"
        return f"test {age} {operator} {integer(value)}", f"{message} in the last {value} s"
    if option == "D" and not value.startswith("0x"):
        raise Untranslatable(f"it is unclear whether -D {value} is hexadecimal; write 0x before it, or use -d")
    if option in NUMBERS:
        noun, base, format = NUMBERS[option]
        return f"test $(({base}{field(format)})) -eq {integer(value)}", f"does not have the {noun} {value}"
    if not value.startswith("0"):
        raise Untranslatable(f"NHC takes the mode {value} for a decimal number; write 0{value}")
    wanted = integer(value)
    mode = f"0x{field('%f')}" if wanted > 0o7777 else f"0{field('%a')}"
    if option in "MP":
        return f"test $(({mode} & 0{wanted:o})) -eq $((0{wanted:o}))", f"lacks some of the mode {value}"
    return f"test $(({mode})) -eq $((0{wanted:o}))", f"does not have the mode {value}"


def _globbing(path: str) -> str:
    """Quote all of the path but its wildcards."""
    if re.search(r"[?*+@!]\(", absolute(path)):
        raise Untranslatable(f"{path} is one of bash's extended globs")
    pieces = re.split(r"([*?]|\[!?[\w-]+\])", path)
    return "".join(piece if n % 2 else piece and shlex.quote(piece) for n, piece in enumerate(pieces))


def _for_each(paths: Iterable[str], tests: list[tuple[str, str]]) -> str:
    lines = (f'  {test} || fail "$file" {shlex.quote(message)}' for test, message in tests)
    return script(f"for file in {' '.join(paths)}; do", *lines, "done")


def mount(writable: bool | None, arguments: list[str]) -> Parts:
    if arguments and arguments[0].startswith("/"):
        usage = "MOUNT [SOURCE] [TYPE] [OPTIONS]" if writable is None else "MOUNT [SOURCE] [TYPE]"
        given = Options(list, {key: [word] for key, word in zip("fsto", positional(arguments, usage), strict=False)})
        rest: list[str] = []
    else:
        given, rest = options(arguments, "0rE:F:O:e:f:o:s:t:")
    if not (paths := [*given["f"], *given["F"], *rest]):
        raise Untranslatable("it names no mount point")

    common = {"writable": writable, "optional": "0" in given or None}
    patterns = [[Match.of(text).setting for text in given[letter] if text] for letter in PATTERNS]
    for path in paths:
        # An entry takes one pattern of each kind, and all entries must hold.
        for row in list(zip_longest(*patterns)) or [()]:
            entry = {"path": absolute(path), **dict(zip(PATTERNS.values(), row, strict=False)), **common}
            yield Setting("host", "mounts", {key: value for key, value in entry.items() if value is not None})
    yield Difference("`host` also fails a mount that does not answer")
    if actions := given.among("reE"):
        yield Difference(f"{actions} is dropped: a check mounts nothing and runs no action")


def space(key: str, arguments: list[str]) -> Parts:
    path, limit = positional(arguments, "MOUNT LIMIT")
    if absolute(path).startswith("/dev/") and not path.startswith(("/dev/shm", "/dev/hugepages", "/dev/mqueue")):
        raise Untranslatable(f"{path} is no mount point, so NHC checks nothing here")
    value: str | int
    remark = ""
    if not limit.endswith("%"):
        value = quantity(limit) if key.endswith("inodes") else _size(kilobytes(limit))
    elif key.startswith("free"):
        value = f"{integer(limit[:-1])}%"
    else:
        value, remark = f"{integer(limit[:-1]) - 1}%", "df rounds up"
    # NHC looks for the path among df's mount points, and passes if it is not there.
    condition = {} if path == "/" else {"if_mounted": True}
    yield Setting("host", "space", {"path": path, key: value, **condition}, remark)


def _size(kilobytes: int) -> str:
    power = max(n for n in range(len(UNITS)) if not n or (kilobytes and kilobytes % 1024**n == 0))
    return f"{kilobytes >> 10 * power}{UNITS[power].upper()}"


def service(arguments: list[str]) -> Parts:
    given, words = options(arguments, "0E:SVcd:e:fkm:rsu:v")
    if not (name := " ".join(words)):
        raise Untranslatable("it names no service")
    program, is_whole, is_banned = given.last("d") or name, "f" in given, bool(given.among("skE"))
    pattern = given.last("m") or f"*{program}"
    if pattern == "*sshd" and not is_whole and not is_banned:
        pattern = "/sshd:?$/"
        yield Difference("`sshd:` counts too, which is what newer versions of OpenSSH call themselves")
    text = _search(program, Match.of(pattern), given.last("u"), is_whole=is_whole, is_banned=is_banned)
    yield CommandCheck(f"{'no' if is_banned else 'service'} {name}", text, {"status": "warn"} if "0" in given else {})
    if actions := given.among("SrcskeEvV"):
        yield Difference(f"{actions} is dropped: checks start and stop nothing, so the node fails until someone does")


def daemon(arguments: list[str]) -> Parts:
    program, owner, rest = positional(arguments, "COMMAND [OWNER] [ARGUMENTS]")
    if owner.startswith("!") or owner.isdigit():
        raise Untranslatable(f"NHC takes the owner {owner} for a user's name, so the line cannot pass")
    wanted = f"{program} {rest}".strip()
    text = _search(wanted, Match.of(f"*{wanted}*"), owner, is_whole=True, is_banned=False)
    yield CommandCheck(f"daemon {program}", text)


def load(arguments: list[str]) -> Parts:
    limits = zip((1, 2, 3), (1, 5, 15), positional(arguments, "[1MIN] [5MIN] [15MIN]"), strict=True)
    rules = [
        f'${field} >= {integer(limit)} {{ print "the {minutes}-minute load is", ${field}; exit 2 }}'
        for field, minutes, limit in limits
        if limit
    ]
    if not rules:
        raise Untranslatable("it sets no limit")
    yield CommandCheck("load", "awk '" + "\n  ".join(rules) + "' /proc/loadavg")


def _search(name: str, match: Match, owner: str, *, is_whole: bool, is_banned: bool) -> str:
    """Write a script that looks for a process as NHC does. A service's name in nhc.conf need not be a systemd unit."""
    if not re.fullmatch(r"(!?\w[\w.@-]*)?", owner):
        raise Untranslatable(f"expected a user's name or number, not the pattern {owner}")
    if owner.startswith("!"):
        selection, whose = f"-N -u {owner[1:]}", f" as another user than {owner[1:]}"
    elif owner:
        selection, whose = f"-u {owner}", f" as {owner}"
    else:
        selection, whose = "-e", ""
    grep = f"{match.grep} -v" if match.negated else match.grep
    # The sweep's shells and this grep have the pattern in their arguments too. Both are left out by the word smedic.
    search = f"grep -v smedic | {grep} --label=smedic" if is_whole else f"cut -d' ' -f1 | {grep}"
    message = f"{name} is {'running' if is_banned else 'not running'}{whose}"
    test = require(f"ps -ww -o args= {selection} | {search}", message, negated=is_banned)
    return script("ps --version >/dev/null || exit 3", test)
