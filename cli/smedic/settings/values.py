"""The types that settings are made of, both smedic's and a check's, and how the file spells their values."""

import fnmatch
import re
from collections.abc import Iterable, Mapping
from datetime import time
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.fields import FieldInfo

from smedic.util.errors import SmedicError
from smedic.util.nodesets import expand

MAX_DEADLINE = 7 * 86400
_UNITS = {
    "ms": 0.001,
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86400,
    "w|weeks?": 604800,
}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?|\.[0-9]+"
DURATION = rf"(?:{_NUMBER})|(?:(?:{_NUMBER}) *(?:{'|'.join(_UNITS)}) *)+"
_AMOUNT = re.compile(r"(\d{1,18}(?:\.\d+)?) *(?:(%)|(?:([kmgtpe])i?)?b?)")


def seconds(value: object) -> float:
    """Parse a duration such as `300`, `5m` or `1h30m`. A bare number is seconds."""
    text = str(value).strip().lower()
    if not re.fullmatch(DURATION, text):
        raise ValueError("expected a duration such as 30s, 10m or 1h30m")
    parts = re.findall(rf"({_NUMBER}) *([a-z]*)", text)
    return sum(float(number) * _unit(word or "s") for number, word in parts)


def _unit(word: str) -> float:
    return next(size for spellings, size in _UNITS.items() if re.fullmatch(spellings, word))


def _listed(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _hosts(value: object) -> list[str]:
    lists = value if isinstance(value, list) else [value]
    if not all(isinstance(one, str) for one in lists):
        raise ValueError("expected a host list such as gpu[01-04,07]")
    try:
        return expand(",".join(map(str, lists)))
    except SmedicError as error:
        raise ValueError(str(error)) from error


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"expected a regular expression ({error})") from None
    return text


def _pattern(text: str) -> str:
    _regex(_as_regex(text.removeprefix("!")))
    return text


def _as_regex(pattern: str) -> str:
    is_regex = len(pattern) > 2 and pattern[0] == pattern[-1] == "/"
    return pattern[1:-1] if is_regex else rf"\A{fnmatch.translate(pattern)}"


def matches(pattern: str, text: str) -> bool:
    """Whether the text fits a `Pattern`."""
    return bool(re.search(_as_regex(pattern.removeprefix("!")), text)) != pattern.startswith("!")


def amount(text: str, total: float = 0) -> float:
    """The number that an `Amount` or a `Size` stands for. A percentage is taken of `total`."""
    if not (parts := _AMOUNT.fullmatch(text.strip().lower())):
        raise ValueError("expected an amount such as 1000, 10G or 5%")
    number, percent, unit = parts.groups()
    return float(number) * (total / 100 if percent else 1024 ** " kmgtpe".index(unit or " "))


def _amount(text: str) -> str:
    amount(text)
    return text


def _size(text: str) -> str:
    if amount(text) and text.strip()[-1].isdigit():
        raise ValueError("expected a size with its unit, such as 500M or 10G")
    return text


def _shell(text: str) -> str:
    unquoted = re.sub(r"""(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*""", "_", text)
    if re.search(r"(?<![^\s=(])[\u2018\u201c\u201e]", unquoted):
        raise ValueError("expected ' or \" in place of typographic quotes")
    return text


def _file(value: object) -> object:
    if value == "":
        raise ValueError("must not be empty")
    try:
        return Path(value).expanduser() if isinstance(value, str) else value
    except RuntimeError:
        raise ValueError("expected ~ or the ~name of a user who exists") from None


def shorthand(key: str) -> BeforeValidator:
    """Annotates a tuple of sections, so that a bare word stands for a section with only this key."""

    def spell_out(value: object) -> object:
        items = [value] if isinstance(value, dict) else _listed(value)
        if not isinstance(items, list):
            return items
        return [{key: item} if isinstance(item, str) else item for item in items]

    return BeforeValidator(spell_out)


Words = BeforeValidator(_listed)
OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)
"""Annotates a tuple, so that one entry needs no list around it."""
Shell = AfterValidator(_shell)
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
"""Annotates a text or an enum, so that capitals are accepted."""

Duration = Annotated[float, BeforeValidator(seconds)]
"""A float of seconds, written as `90`, `250ms` or `1h30m`."""
Deadline = Annotated[Duration, Field(gt=0, le=MAX_DEADLINE)]
"""A `Duration` above zero, of at most a week."""
Names = Annotated[tuple[str, ...], Words]
"""A tuple of strings, written as a list or as words between commas or blanks."""
Hosts = Annotated[frozenset[str], BeforeValidator(_hosts)]
File = Annotated[Path, BeforeValidator(_file)]
RelativeFile = Annotated[File, AfterValidator(lambda path, info: info.context / path if info.context else path)]
"""A path that may be relative to the settings file, whose folder is the context of the validation."""
Regex = Annotated[str, AfterValidator(_regex)]
Pattern = Annotated[str, Field(min_length=1), AfterValidator(_pattern)]
"""A glob or a /regular expression/, for `matches`. A ! before it negates it."""
Amount = Annotated[str, AfterValidator(_amount)]
"""A string for `amount`, such as `500`, `1k` or `5%`. The units are powers of 1024."""
Size = Annotated[str, AfterValidator(_size)]
"""An `Amount` of bytes, which must have a unit: `500M`, `10GiB`, `5%`."""


class Section(BaseModel):
    """The base of a group of settings. It is a frozen Pydantic model that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class CheckSettings(Section):
    """What every check has. A check with more settings derives its own from this."""

    enabled: bool | None = Field(default=None, description="Run it, or not, whatever `default_checks` says.")
    timeout: Deadline | None = Field(default=None, description="Deadline of its probes, in place of `probe_timeout`.")
    idle_only: bool = Field(default=False, description="Skip it on nodes that have a job.")
    required: bool = Field(default=False, description="A missing tool is `unknown` instead of `skip`.")

    def commands(self) -> Mapping[str, str]:
        """Shell commands that depend on the settings, by name. The check gets their `Replies`."""
        return {}


def keys_of(model: type[BaseModel]) -> dict[str, str]:
    """Map each key, as the file spells it, to the name of its field."""
    return {field.alias or name: name for name, field in model.model_fields.items()}


def section_in(annotation: Any) -> tuple[type[BaseModel], tuple[type, ...]] | None:
    """The section that a field holds, and the lists and dictionaries around it, outermost first."""
    origin = get_origin(annotation)
    if origin is None:
        return (annotation, ()) if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None
    for section, containers in filter(None, map(section_in, get_args(annotation))):
        return section, (origin, *containers) if origin in (tuple, list, dict) else containers
    return None


def spell(field: FieldInfo, value: object) -> str | None:
    """A value as the settings file would have it. None if it is not set."""
    if value is None or value in ((), [], {}, frozenset()):
        return None
    if isinstance(value, int | float) and _is_duration([*field.metadata, field.annotation]):
        return spell_duration(value)
    return _flow(value)


def _is_duration(annotations: Iterable[object]) -> bool:
    return any(one == BeforeValidator(seconds) or _is_duration(get_args(one)) for one in annotations)


def spell_duration(value: float) -> str:
    for unit, size in {"d": 86400, "h": 3600, "m": 60, "s": 1}.items():
        if value >= size and value % size == 0:
            return f"{value // size:.0f}{unit}"
    return f"{value * 1000:g}ms" if 0 < value < 1 else f"{value:.12g}s"


def _flow(value: object) -> str:
    match value:
        case BaseModel():
            fields = type(value).model_fields.items()
            own = ((key, field, getattr(value, key)) for key, field in fields)
            return f"{{{', '.join(f'{key}: {spell(field, its)}' for key, field, its in own if its != field.default)}}}"
        case Mapping():
            return f"{{{', '.join(f'{key}: {_flow(item)}' for key, item in value.items())}}}"
        case tuple() | list():
            return f"[{', '.join(map(_flow, value))}]"
        case time():
            return f"{value:%H:%M}"
        case bool():
            return str(value).lower()
        case float():
            return str(value).removesuffix(".0")
        case str() if not value.isdigit():
            return yaml.safe_dump([str(value)], default_flow_style=True, allow_unicode=True, width=2**30)[1:-2]
    return str(value)
