"""The building blocks of settings, also those of a check."""

import re
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d{1,9}(?:\.\d+)?|\.\d+) *(ms|min|[smhdw]) *"


def seconds(value: object) -> float:
    """`300`, `5m` and `1h30m` are durations. A bare number is seconds."""
    text = str(value).strip().lower()
    if text[-1:].isdigit() and re.fullmatch(_PART, f"{text}s"):
        return float(text)
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError("expected a duration such as 30s, 10m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


def _listed(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Duration = Annotated[float, BeforeValidator(seconds)]
"""In seconds."""
Deadline = Annotated[Duration, Field(gt=0, le=7 * 86400)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class CheckSettings(Section):
    """What every check has. A check with more settings derives its own from this."""

    timeout: Deadline | None = Field(default=None, description="Deadline of its probes, in place of `probe_timeout`.")
    idle_only: bool = Field(default=False, description="Skip it on nodes that have a job.")
    required: bool = Field(default=False, description="A missing tool is `unknown` instead of `skip`.")


def section_in(annotation: Any) -> tuple[type[BaseModel], tuple[type, ...]] | None:
    """The section that a field holds, and the lists and dictionaries around it, outermost first."""
    origin = get_origin(annotation)
    if origin is None:
        return (annotation, ()) if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None
    for section, containers in filter(None, map(section_in, get_args(annotation))):
        return section, (origin, *containers) if origin in (tuple, list, dict) else containers
    return None
