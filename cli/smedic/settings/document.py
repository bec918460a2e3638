"""A YAML file that remembers its lines, so that every error can name one."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from smedic.errors import SmedicError
from smedic.settings.values import section_in

Model = TypeVar("Model", bound=BaseModel)
Location = tuple[str | int, ...]

MAX_VALUES = 100_000
MAX_DEPTH = 30


class Document:
    """Scalars stay text until a model asks for a type, so `no` and `010` are names where a name is wanted."""

    def __init__(self, path: Path, content: bytes | None = None, noun: str = "setting") -> None:
        self.path, self.noun = path, noun
        self.lines: dict[Location, int] = {}
        self.values = 0
        try:
            root = yaml.compose(path.read_bytes() if content is None else content, yaml.SafeLoader)
        except OSError as error:
            raise SmedicError(f"cannot read {path}: {error.strerror}") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise SmedicError(f"{path}:{line}: not valid YAML: {_explained(error, line)}") from None
        except yaml.reader.ReaderError as error:
            raise SmedicError(f"{path}: not UTF-8 text: {error.reason} at byte {error.position}") from None
        except RecursionError:
            raise SmedicError(f"{path}: nested more than {MAX_DEPTH} deep") from None
        self.root = root
        self.data: Any = {} if root is None or _is_null(root) else self._plain(root, ())

    def error(self, location: Location, problem: str) -> SmedicError:
        known = next((location[:n] for n in range(len(location), 0, -1) if location[:n] in self.lines), ())
        key = ".".join(str(part) for part in location if isinstance(part, str))
        return SmedicError(f"{self.path}:{self.lines.get(known, 1)}: {key + ': ' if key else ''}{problem}")

    def keys(self, location: Location) -> list[str]:
        """Also those without a value, which `data` leaves out."""
        under = (key[-1] for key in self.lines if key and key[:-1] == location)
        return [key for key in under if isinstance(key, str) and key != "<<"]

    def validate(self, model: type[Model], data: object, location: Location = ()) -> Model:
        try:
            return model.model_validate(data)
        except ValidationError as errors:
            # A key that is missing has often just been misspelt, and that error has the line.
            error = min(errors.errors(), key=lambda one: one["type"] == "missing")
        except Exception as bug:  # The model can be a site's own.
            raise self.error(location, f"checking these settings failed: {bug!r}") from None
        problem = error["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
        if error["type"] == "missing":
            problem = "must be given"
        elif error["type"] == "extra_forbidden":
            problem = f"no such {self.noun}; {nearest(str(error['loc'][-1]), _keys(model, error['loc'][:-1]))}"
        elif error["type"] in ("model_type", "dict_type"):
            problem = "expected lines of `key: value`"
        elif error["type"] == "tuple_type":
            problem = "expected a list"
        elif error["type"] == "too_short":
            problem = "must not be empty"
        elif isinstance(error["input"], str) and "://" not in error["input"]:  # A URL may hold a secret.
            problem += f", not '{error['input']}'"
        raise self.error(location + error["loc"], problem)

    def _plain(self, node: yaml.Node, location: Location) -> Any:
        self.values += 1
        self.lines.setdefault(location, node.start_mark.line + 1)
        if self.values > MAX_VALUES or len(location) > MAX_DEPTH:
            raise SmedicError(f"{self.path}: more than {MAX_VALUES:,} values, or nested more than {MAX_DEPTH} deep")
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*location, n)) for n, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            return node.value
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            name = str(key.value)
            self.lines[*location, name] = key.start_mark.line + 1
            if name in own:
                raise self.error((*location, name), "given twice")
            if node.flow_style and own and _lacks_colon(key, value):
                raise self.error((*location, name), "a comma ends a value within {}; use [a, b] or quotes")
            sources = value.value if isinstance(value, yaml.SequenceNode) else [value]
            if key.tag.endswith(":merge") and all(isinstance(source, yaml.MappingNode) for source in sources):
                for source in reversed(sources):  # In YAML, the first one wins.
                    merged |= self._plain(source, (*location, name))
            else:
                own[name] = None if _is_null(value) else self._plain(value, (*location, name))
        # A key whose lines are all commented out means the default.
        return {name: value for name, value in (merged | own).items() if value is not None}


def _explained(error: yaml.MarkedYAMLError, line: int) -> str:
    """With the causes that an editor does not show."""
    if "'\\t'" in str(error.problem):
        return "use spaces, not tabs"
    lines = ((error.problem_mark and error.problem_mark.buffer) or "").splitlines()
    pasted = [n for n, text in enumerate(lines[:line], 1) if "\xa0" in text]
    return f"{error.problem}; line {pasted[-1]} has a non-breaking space" if pasted else str(error.problem)


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _lacks_colon(key: yaml.Node, value: yaml.Node) -> bool:
    text = key.end_mark.buffer or ""
    return ":" not in text[key.end_mark.pointer : value.start_mark.pointer] and value.value == ""


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), known, n=1, cutoff=cutoff)), None)


def nearest(word: str, known: Iterable[str]) -> str:
    known = sorted(known)
    close = closest(word, known)
    return f"did you mean {close}?" if close else f"there are {', '.join(known)}"


def _keys(model: type[BaseModel], location: Location) -> Iterable[str]:
    parts = iter(location)
    for part in parts:
        annotation = model.model_fields[str(part)].annotation
        model, containers = section_in(annotation) or (model, ())
        for _ in containers:
            next(parts)  # An index, or a key that the user chose.
    return [field.alias or name for name, field in model.model_fields.items()]
