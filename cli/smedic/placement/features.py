"""`--constraint`."""

import re
from collections.abc import Callable, Iterator
from functools import cache

Test = Callable[[frozenset[str]], bool]
_NAME = re.compile(r"[\w.=:+-]+")
_EXPECTED = "expected features joined by & and |, such as 'a100|h100'"


@cache
def alternatives(constraint: str | None) -> tuple[Test, ...]:
    """All of a job's nodes must pass the same one of these. There are several for `[rack1|rack2]`."""
    if not constraint:
        return (lambda _: True,)
    if "*" in constraint:
        raise ValueError("smedic does not understand counts of features")
    if len(constraint) > 1000 or constraint.count("(") > 20:
        raise ValueError("it is too long")
    if choice := re.fullmatch(r"([^\[\]]*)\[([^\[\]]+)\]([^\[\]]*)", constraint):
        options = re.split(r"\|(?![^(]*\))", choice[2])
        return tuple(test for one in options for test in alternatives(f"{choice[1]}({one}){choice[3]}"))
    return (_group(iter([*re.findall(rf"{_NAME.pattern}|\S", constraint), ""]), end=""),)


def names_in(constraint: str | None) -> list[str]:
    return _NAME.findall(constraint or "")


def _group(tokens: Iterator[str], end: str) -> Test:
    """Slurm reads from left to right, and gives & no precedence."""
    terms, sign = list[tuple[str, Test]](), "|"
    while sign != end:
        word = next(tokens, "")
        if sign not in ("&", ",", "|") or not (word == "(" or _NAME.fullmatch(word)):
            raise ValueError(_EXPECTED)
        terms.append((sign, _group(tokens, end=")") if word == "(" else frozenset([word]).issubset))
        sign = next(tokens, "")

    def test(features: frozenset[str]) -> bool:
        holds = False
        for sign, term in terms:
            holds = holds or term(features) if sign == "|" else holds and term(features)
        return holds

    return test
