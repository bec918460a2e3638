"""A YAML file that remembers its lines, so that every error can name one.

It refuses a file that is too large, and text that YAML would read in an unintended way.

Tabs between words need libyaml, which PyYAML's wheels have.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from yaml.reader import Reader, ReaderError

from smedic.settings.values import keys_of, section_in
from smedic.util.errors import SmedicError
from smedic.util.files import MAX_BYTES, read_bytes
from smedic.util.words import nearest, one_line

Model = TypeVar("Model", bound=BaseModel)
Location = tuple[str | int, ...]
Entries = dict[str, tuple[yaml.Node, yaml.Node]]

_PROBLEMS = {
    "missing": "must be given",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
    "tuple_type": "expected a list",
    "int_parsing": "expected a whole number",
    "float_parsing": "expected a number",
    **dict.fromkeys(["bool_parsing", "bool_type"], "expected true or false"),
    **dict.fromkeys(["model_type", "dict_type"], "expected lines of `key: value`"),
    **dict.fromkeys(["string_type", "path_type"], "expected text; put quotes around a value with ': ', [ or {"),
}
"""By the type of Pydantic's error, whose own message speaks of Python's types."""
_BOUNDS = {"gt": "more than", "ge": "at least", "le": "at most"}

MAX_VALUES = 500_000
MAX_DEPTH = 30
TOO_DEEP = f"nested more than {MAX_DEPTH} deep"

# PyYAML can be built without libyaml, and is then much slower and takes no tab between words.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_QUOTE_IT = "put quotes around a value that starts with one of * ! & @ % `"
_PASTED_QUOTES = re.compile("[\u2018-\u201e](.*[\u2018-\u201e]|[^\u2018-\u201e]*)")
_PASTED_SPACE = re.compile("^-?\xa0|:\xa0|\xa0$")


class Document:
    """Scalars stay text until a model asks for a type, so `no` and `010` are names where a name is wanted."""

    def __init__(self, path: Path, content: bytes | None = None, noun: str = "setting") -> None:
        self.path, self.noun = path, noun
        self.text = decoded(path, read_bytes(path) if content is None else content)
        self.root = compose(path, self.text)
        self.lines: dict[Location, int] = {}
        self.scalars: dict[Location, str] = {}
        self._keys: dict[Location, list[str]] = {}
        self._rows = [*self.text.splitlines(), ""]
        self.data: Any = {} if self.root is None else self._plain(self.root, ())

    def error(self, location: Location, problem: str) -> SmedicError:
        # Skip the parts that the file lacks, such as the index where one entry stands for a list.
        known: Location = ()
        for part in location:
            if (*known, part) in self.lines:
                known += (part,)
        key = ".".join(one_line(part, 60) for part in location if isinstance(part, str) and part != "[key]")
        return SmedicError(f"{self.path}:{self.lines.get(known, 1)}: {key + ': ' if key else ''}{problem}")

    def keys(self, location: Location) -> list[str]:
        """The keys at this place, also those without a value, which `data` leaves out."""
        return self._keys.get(location, [])

    def refuse_empty(self, location: Location, *keys: str) -> None:
        """Refuse these keys if they have no value, since their default is unlikely to be what the author meant."""
        for at in ((*location, key) for key in keys):
            if self._is_empty(at):
                raise self.error(at, "it has no value; give one, or remove the line")

    def validate(self, model: type[Model], data: object, location: Location = ()) -> Model:
        try:
            section = model.model_validate(data, context=self.path.absolute().parent)
        except ValidationError as errors:
            # A key that is missing has often just been misspelt, and that error has the line.
            error = min(errors.errors(), key=lambda one: one["type"] == "missing")
        except Exception as bug:  # The model can be a site's own.
            raise self.error(location, f"checking these settings failed: {bug!r}") from None
        else:
            self._refuse_unknown(section, location)
            return section
        at = location + error["loc"]
        if error["type"] == "extra_forbidden":
            raise self._unknown(at, _section_at(model, error["loc"][:-1]))
        raise self.error(at, _problem(error))

    def _is_empty(self, location: Location) -> bool:
        return location in self.lines and location not in self.scalars and location not in self._keys

    def _unknown(self, location: Location, model: type[BaseModel]) -> SmedicError:
        return self.error(location, f"no such {self.noun}; {nearest(str(location[-1]), keys_of(model))}")

    def _refuse_unknown(self, value: object, location: Location) -> None:
        """Refuse an unknown key that has no value. The model never sees such keys."""
        if isinstance(value, BaseModel):
            fields = keys_of(type(value))
            for key in self.keys(location):
                if key in fields:
                    self._refuse_unknown(getattr(value, fields[key]), (*location, key))
                elif self._is_empty((*location, key)) and value.model_config.get("extra") == "forbid":
                    raise self._unknown((*location, key), type(value))
        elif isinstance(value, dict):
            for key, item in value.items():
                self._refuse_unknown(item, (*location, key))
        elif isinstance(value, tuple | list):
            for n, item in enumerate(value):
                self._refuse_unknown(item, location if self.keys(location) else (*location, n))

    def _plain(self, node: yaml.Node, location: Location) -> Any:
        self.lines.setdefault(location, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return self.scalars.setdefault(location, node.value)
        self._keys[location] = []
        if isinstance(node, yaml.SequenceNode):
            self._limit_depth(node, len(location))
            return [self._plain(item, (*location, n)) for n, item in enumerate(node.value)]
        entries = self._entries(node, location, len(location))
        self._keys[location] += entries
        self.lines |= {(*location, name): key.start_mark.line + 1 for name, (key, _) in entries.items()}
        # A key whose lines are all commented out means the default.
        return {name: self._plain(its, (*location, name)) for name, (_, its) in entries.items() if not is_null(its)}

    def _entries(self, node: yaml.Node, location: Location, depth: int) -> Entries:
        """The entries of a mapping, with those that `<<` merges in."""
        self._limit_depth(node, depth)
        own: Entries = {}
        for key, value in node.value:
            name = key.value if isinstance(key, yaml.ScalarNode) else "?"
            self.lines[at := (*location, name)] = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(at, "a key must be a name; put quotes around a value that starts with {")
            if name in own:
                raise self.error(at, f"given twice, first in line {own[name][0].start_mark.line + 1}")
            if own and value.value == "" and not self._has_colon(key):
                raise self.error(at, "inside {} a comma ends the value; write a list as [a, b], or use quotes")
            own[name] = key, value
        merged: Entries = {}
        if "<<" in own and not is_null(value := own.pop("<<")[1]):
            for source in reversed(value.value if isinstance(value, yaml.SequenceNode) else [value]):  # The first wins.
                if not isinstance(source, yaml.MappingNode):
                    raise self.error((*location, "<<"), "expected an *alias for lines of `key: value`")
                merged |= self._entries(source, location, depth + 1)
        return merged | own

    def _has_colon(self, key: yaml.Node) -> bool:
        return self._rows[key.end_mark.line][key.end_mark.column :].lstrip().startswith(":")

    def _limit_depth(self, node: yaml.Node, depth: int) -> None:
        """Check the depth again, since aliases can nest deeper than the text does."""
        if depth >= MAX_DEPTH:
            raise SmedicError(f"{self.path}:{node.start_mark.line + 1}: {TOO_DEEP}")


def _problem(error: ErrorDetails) -> str:
    """Say what is wrong with a value, and quote it."""
    context, given = error.get("ctx", {}), error["input"]
    if error["type"] == "too_long":
        return f"more than {context['max_length']:,} entries"
    if bound := next(iter(context.keys() & _BOUNDS), None):
        problem = f"expected {_BOUNDS[bound]} {str(context[bound]).removesuffix('.0')}"
    elif isinstance(raised := context.get("error"), ValueError):
        problem = str(raised)
        if isinstance(raised.__cause__, SmedicError):  # That quotes the wrong part itself.
            return problem
    else:
        problem = _PROBLEMS.get(error["type"], error["msg"].replace("Input should be", "expected"))
    if isinstance(given, str) and given and "://" not in given:  # A URL may hold a secret.
        problem += f", not '{one_line(given, 100)}'"
    return problem


def _section_at(model: type[BaseModel], location: Location) -> type[BaseModel]:
    parts = iter(location)
    for part in parts:
        field = model.model_fields.get(keys_of(model).get(str(part), ""))
        model, containers = (field and section_in(field.annotation)) or (model, ())
        for _ in containers:
            next(parts, None)  # An index, or a key that the user chose.
    return model


def decoded(path: Path, content: bytes) -> str:
    try:
        return content.decode(str(Reader(content).encoding)).lstrip("\ufeff")
    except ReaderError as error:
        if error.encoding == "unicode" and error.character:
            line = content.decode(errors="replace").count("\n", 0, error.position) + 1
            raise SmedicError(f"{path}:{line}: the line has the control character {chr(error.character)!a}") from None
        line = content.count(b"\n", 0, error.position) + 1
        raise SmedicError(f"{path}:{line}: not UTF-8 text; save it as UTF-8") from None


def compose(path: Path, text: str) -> yaml.Node | None:
    """The root node, or None for an empty file."""
    try:
        # Check the events first: composing recurses in C, where a deep file could overflow the stack.
        _check_events(path, yaml.parse(text, _LOADER))
        roots = [root for root in yaml.compose_all(text, _LOADER) if not is_null(root)]
    except yaml.MarkedYAMLError as error:
        lines = text.splitlines()
        number = min(error.problem_mark.line + 1, len(lines)) if error.problem_mark else 1
        raise SmedicError(f"{path}:{number}: not valid YAML: {_explained(error, lines[:number])}") from None
    if len(roots) > 1:
        raise SmedicError(f"{path}:{roots[1].start_mark.line + 1}: a second document begins; remove the --- above it")
    return roots[0] if roots else None


def is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.tag.endswith(":null")


def _check_events(path: Path, events: Iterable[yaml.Event]) -> None:
    """Enforce the limits on size and depth. An alias counts with its expanded size, but is never expanded."""
    values = characters = 0
    opened: list[tuple[str | None, int, int]] = []
    sizes: dict[str | None, tuple[int, int]] = {}
    for event in events:
        problem = None
        if isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _, _ in opened):
                problem = f"*{event.anchor} is used inside &{event.anchor}, so it would contain itself"
            elif event.anchor not in sizes:
                problem = f"there is no &{event.anchor} above *{event.anchor}; {_QUOTE_IT}"
            else:
                values, characters = values + sizes[event.anchor][0], characters + sizes[event.anchor][1]
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1, len(event.value)
            values, characters = values + 1, characters + len(event.value)
            problem = _tag_problem(event.tag) or _text_problem(event)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            values, problem = values + 1, _tag_problem(event.tag)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, *before = opened.pop()
            sizes[anchor] = values - before[0], characters - before[1]
        if len(opened) > MAX_DEPTH:
            problem = TOO_DEEP
        elif values > MAX_VALUES or characters > MAX_BYTES:
            limit = f"{MAX_VALUES:,} keys and values" if values > MAX_VALUES else f"{MAX_BYTES >> 20} MiB"
            problem = f"more than {limit} once its aliases are expanded"
        if problem:
            raise SmedicError(f"{path}:{event.start_mark.line + 1 if event.start_mark else 1}: {problem}")


def _tag_problem(tag: str | None) -> str | None:
    """Refuse all but YAML's basic tags, or `! grep x` would silently become `grep x`."""
    is_harmless = not tag or re.fullmatch(r"tag:yaml\.org,2002:(str|int|float|bool|null|timestamp|seq|map|merge)", tag)
    return None if is_harmless else f"YAML takes the ! for a tag; {_QUOTE_IT}"


def _text_problem(scalar: yaml.ScalarEvent) -> str | None:
    if scalar.style:
        return "the line has the control character '\\x00'" if "\0" in scalar.value else None
    if _PASTED_QUOTES.fullmatch(scalar.value):
        return "the line has typographic quotes; use ' or \""
    return "the line has a non-breaking space; use a plain one" if _PASTED_SPACE.search(scalar.value) else None


def _explained(error: yaml.MarkedYAMLError, lines: list[str]) -> str:
    """Explain a syntax error by its usual causes. The last of `lines` is the one with the error."""
    problem, context, line = str(error.problem), error.context or "", "".join(lines[-1:])
    if re.search(r"\btab\b|'\\t'", problem) or re.match(r" *(- *)?\t", line):
        return "use spaces, not tabs"
    if line.startswith("```"):
        return "remove the lines of ```, which are Markdown"
    if "nesting depth" in problem:  # libyaml reads ahead of its events, and has a limit of its own.
        return TOO_DEEP
    if pasted := [n for n, text in enumerate(lines, 1) if "\xa0" in text]:
        return f"{problem}; line {pasted[-1]} has a non-breaking space"
    if re.search("tag|alias|anchor", context) or "any token" in problem:
        return f"{context if 'duplicate' in context else problem}; {_QUOTE_IT}"
    if "mapping values" in problem:
        return "a colon is out of place; check the indent and the line above, and quote a value that has ': '"
    if "flow" in context and re.search(r"\w\[", line):
        return "within [] or {}, put quotes around a value that has brackets"
    return f"{problem} {context} from line {error.context_mark.line + 1}" if error.context_mark else problem
