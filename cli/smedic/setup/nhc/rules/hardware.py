"""NHC's checks of processors, memory, adapters, disks, firmware and GPUs."""

import re

from smedic.setup.nhc.conf import integer, kilobytes, options, positional
from smedic.setup.nhc.patterns import CommandCheck, Difference, Match, Parts, Setting, Untranslatable, require, script

MCELOG = """\
mcelog --client 2>&1 | awk '/^(un)?corrected memory errors:/ { kind = $1; today = NR + 2 }
  NR == today && $1 > (kind == "corrected" ? 9 : 0) { print $1, kind, "memory errors in 24 hours"; exit 2 }'
"""

FLATTEN_DMI = """awk '
  /^Handle / { handle = $2; sub(/,/, "", handle); type = $5 + 0; next }
  !handle || !NF { next }
  { match($0, /^\\t*/); depth = RLENGTH; text = substr($0, depth + 1); if (!depth) section = text }
  { above[depth + 1] = above[depth] text (text ~ /:$/ ? " " : ": ") }
  depth%s { print above[depth] text }'"""


def processors(arguments: list[str]) -> Parts:
    words = zip(("sockets", "cores", "cpus"), positional(arguments, "[SOCKETS] [CORES] [THREADS]"), strict=True)
    if not (numbers := {key: integer(word) for key, word in words if word}):
        raise Untranslatable("expected SOCKETS CORES THREADS")
    if numbers.get("sockets") == numbers.get("cores") == numbers.get("cpus") != 1:
        numbers = {"cpus": numbers["cpus"]}
        yield Difference("only the CPUs are counted: on Arm, NHC takes each of them for a socket")
    yield from (Setting("host", key, number) for key, number in numbers.items())


def infiniband(arguments: list[str]) -> Parts:
    rate, port = positional(arguments, "[RATE] [DEVICE]")
    speed = {}
    if rate:
        speed["rate"] = 2.5 if rate == "2.5" else integer(rate)
    if port:
        yield Setting("ib", "ports", {"name": port, **speed})
    else:
        yield from (Setting("ib", key, value) for key, value in {"count": 1, **speed}.items())
    if rate:
        yield Difference("a faster port passes too")
    elif port:
        yield Difference("a port with no rate is held to the `rate` of `ib`, where that is set")
    if port and ":" not in port:
        yield Difference("NHC never finds a device without its port, such as :1; `ib` wants all of its ports")


def flapping(arguments: list[str]) -> Parts:
    hours, flaps = positional(arguments[:2], "[HOURS] [COUNT]")
    yield Setting("ib", "window", f"{integer(hours or '24')}h")
    yield Setting("ib", "flaps", integer(flaps or "5"))
    yield Difference("`ib` reads counters instead of syslog: from its first sweep on, and with `ports` only theirs")


def interface(arguments: list[str]) -> Parts:
    [name] = positional(arguments, "DEVICE")
    if not re.fullmatch(r"[\w.@*?\[\]-]+", name):
        raise Untranslatable(f"expected the name of an interface, not '{name}'")
    test = f"cut -s -d: -f1 /proc/net/dev | tr -d ' ' | {Match.of(name).grep}"
    yield CommandCheck(f"interface {name}", script(require(test, f"there is no interface {name}")))


def nvme_count(arguments: list[str]) -> Parts:
    [wanted] = map(integer, positional(arguments, "COUNT"))
    count = "found=$(ls /dev/nvme*n1 2>/dev/null | wc -l)"
    test = f'test "$found" -eq {wanted} || fail "$found NVMe disks; expected {wanted}"'
    yield CommandCheck("nvme", script(count, test))


def mcelog(arguments: list[str]) -> Parts:
    positional(arguments, "")
    yield CommandCheck("mcelog", MCELOG)


def dmi(arguments: list[str]) -> Parts:
    given, words = options(arguments, "!h:nt:")
    negated = bool(given.among("!n"))
    if words[:1] == ["!"]:
        negated, words = True, words[1:]
    if not (text := " ".join(words)):
        raise Untranslatable("it has nothing to match")
    if (match := Match.of(text)).negated:
        raise Untranslatable("with a ! in the pattern, any other line passes in NHC; write -n before it")
    kind, handles = given.last("t"), given.last("h").split()
    if not re.fullmatch(r"[\w ()/.,-]*", kind):
        raise Untranslatable(f"expected the number or the name of a DMI type, not '{kind}'")
    tests = [" || ".join(f'handle == "0x{integer(handle):04X}"' for handle in handles)]
    tests += [f"type == {integer(kind)}" if kind.isdigit() else kind and f'section == "{kind}"']
    flatten = FLATTEN_DMI % "".join(f" && ({test})" for test in tests if test)
    message = f"{'a' if negated else 'no'} line of dmidecode matches {text}"
    yield CommandCheck(
        f"dmi {kind or text.partition(':')[0]}",
        script(
            "table=$(dmidecode) || exit 3",
            f"""lines=$(printf '%s\\n' "$table" | {flatten})""",
            """test -n "$lines" || fail dmidecode shows no such section""",
            require(f"""printf '%s\\n' "$lines" | {match.grep}""", message, negated=negated),
        ),
    )


def total_memory(noun: str, fields: str, arguments: list[str]) -> Parts:
    """Translate a check of memory or swap. It stays a command, since `host` has neither an upper limit nor swap."""
    *limits, fudge = positional(arguments, "MIN MAX [FUDGE]")
    least, most = map(kilobytes, limits)
    if not fudge.endswith("%"):
        slack = kilobytes(fudge or "0")
        least, most = max(least - slack, 0), most + slack
    elif (percent := integer(fudge[:-1])) < 100:
        # The percentage is of what the node has, not of the limit.
        least, most = -(-least * 100 // (100 + percent)), most * 100 // (100 - percent)
    else:
        raise Untranslatable(f"expected a fudge below 100%, not {fudge}")
    yield _meminfo(noun, fields, f"kb < {least} || kb > {most}", f"{least} to {most}")


def free_memory(noun: str, fields: str, arguments: list[str]) -> Parts:
    [least] = map(kilobytes, positional(arguments, "MIN"))
    yield _meminfo(noun, fields, f"kb < {least}", f"at least {least}")


def _meminfo(noun: str, fields: str, is_wrong: str, expected: str) -> CommandCheck:
    text = f"""\
awk '/^({fields}):/ {{ kb += $2 }}
  END {{ printf "%.0f kB of {noun}; expected {expected}\\n", kb; if ({is_wrong}) exit 2 }}' /proc/meminfo
"""
    return CommandCheck(noun, text)


def built_in(check: str, difference: str, arguments: list[str]) -> Parts:
    """Translate a GPU check of NHC, Azure or DeepOps into one of smedic's own."""
    yield Setting(check, "enabled", True)
    yield Difference(f"{difference}; the line's arguments are dropped" if arguments else difference)


def gpu_count(arguments: list[str]) -> Parts:
    number, vendor = positional(arguments, "COUNT [VENDOR]")
    if vendor == "rocm":
        raise Untranslatable("smedic knows only NVIDIA's GPUs")
    yield Setting("gpu", "count", integer(number))
    yield Difference("more GPUs pass too, and MIG instances count in place of their GPU")


def driver(arguments: list[str]) -> Parts:
    [version] = positional(arguments, "VERSION")
    if not re.fullmatch(r"[0-9.]+", version):
        raise Untranslatable(f"expected a version such as 580.65.06, not '{version}'")
    yield Setting("gpu", "driver", f"*{version}*")


def link_width(arguments: list[str]) -> Parts:
    [lanes] = positional(arguments, "LANES")
    yield Setting("pcie", "width", integer(lanes))
    yield Difference("a wider link passes too")
