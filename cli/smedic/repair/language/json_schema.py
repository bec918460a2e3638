"""The JSON Schema of a playbook, for editors.

It takes every spelling that smedic takes, and judges each value by itself. Editors see numbers and booleans where
smedic sees text.
"""

import inspect
import re
from typing import Any

from pydantic import BaseModel

from smedic.history.repairs import APPROVE
from smedic.repair.language.playbook import MAX_STEPS, Outline
from smedic.repair.language.steps import FALSE, FIXED_KEYS, STEPS, TEXT_KEYS, TRUE, Step
from smedic.repair.language.variables import BUILT_IN, NAME, Parameter
from smedic.settings.values import DURATION, MAX_DEADLINE

Schema = dict[str, Any]

_SCALAR = ["string", "number", "boolean"]
_DEFINED = ("if", "deadline", "for", "after_canary", "parameters", "steps")
"""The keys that have a definition of their own."""
_BOOLEANS = (*TRUE, *FALSE, "t", "f", "y", "n", "1", "0")


def json_schema() -> Schema:
    schema = _with_empty_values(_section(Outline))
    bare = [word for word, kind in STEPS.items() if not _section(kind)["required"]]
    keyed = {
        "type": "object",
        "properties": {word: _ref(word) for word in STEPS},
        "patternProperties": {_any_case(word): _ref(word) for word in STEPS},
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "smedic playbook", **schema} | {
        "$defs": _definitions() | {"step": {"anyOf": [*_words(bare), keyed]}}
    }


def _definitions() -> Schema:
    parameter = _with_empty_values(_section(Parameter))
    condition = {"type": ["string", "boolean"], "pattern": rf"^(\${NAME}|\$\{{{NAME}\}})$|{_any_case(*TRUE, *FALSE)}"}
    duration = {"type": ["string", "number"], "pattern": _any_case(DURATION), "minimum": 0}
    return {
        "variable": {"type": "string", "pattern": rf"\$\{{?{NAME}"},
        "boolean": {"anyOf": [{"enum": [True, False, 1, 0]}, {"type": "string", "pattern": _any_case(*_BOOLEANS)}]},
        "if": condition,
        "deadline": {
            "type": ["string", "number"],
            "pattern": _any_case(DURATION),
            "exclusiveMinimum": 0,
            "maximum": MAX_DEADLINE,
        },
        "for": duration,
        "after_canary": {"anyOf": [*_words([APPROVE]), duration]},
        "parameters": {
            "type": "object",
            "propertyNames": {"pattern": f"^{NAME}$", "not": {"enum": [*BUILT_IN]}},
            "additionalProperties": parameter | {"type": ["object", "null"]},
        },
        "steps": {"type": "array", "items": _ref("step"), "minItems": 1, "maxItems": MAX_STEPS},
        **{word: _step(kind) for word, kind in STEPS.items()},
    }


def _step(kind: type[Step]) -> Schema:
    keys = _section(kind)
    short = [keys["properties"][kind.main_key]] if kind.main_key else []
    bare = [] if keys["required"] else [{"type": "null"}]
    return {"description": " ".join((inspect.getdoc(kind) or "").split()), "anyOf": [keys, *short, *bare]}


def _section(model: type[BaseModel]) -> Schema:
    plain, properties = model.model_json_schema(), {}
    for key, field in plain["properties"].items():
        own = plain["$defs"][field["$ref"].rpartition("/")[2]] if "$ref" in field else field.get("anyOf", [field])[0]
        forms = [_ref(key)] if key in _DEFINED else _forms(own)
        if key in FIXED_KEYS:
            forms = [form | {"not": _ref("variable")} for form in forms]
        elif issubclass(model, Step) and key not in ("if", *TEXT_KEYS):
            forms.append(_ref("variable"))
        properties[key] = {"description": field["description"], "anyOf": forms}
    required = plain.get("required", [])
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _forms(own: Schema) -> list[Schema]:
    """The ways to write a value for which Pydantic has this schema."""
    text = {"type": _SCALAR} | ({"pattern": r"\S"} if own.get("minLength") or own.get("minItems") else {})
    limits = {key: value for key, value in own.items() if key in ("minimum", "maximum", "minItems")}
    match own:
        case {"enum": words}:
            return _words(words)
        case {"type": "boolean"}:
            return [_ref("boolean")]
        case {"type": "integer"}:
            return [{"type": ["integer", "string"], "pattern": r"^\+?[0-9]+$", **limits}]
        case {"type": "array"}:
            return [{"type": "array", "items": {"type": _SCALAR}, **limits}, text]
    return [text]


def _with_empty_values(section: Schema) -> Schema:
    for key in section["properties"].keys() - section["required"]:
        section["properties"][key]["anyOf"].append({"type": "null"})
    return section


def _words(words: list[str]) -> list[Schema]:
    """Editors offer those of the `enum`."""
    return [{"enum": words}, {"type": "string", "pattern": _any_case(*words)}]


def _any_case(*patterns: str) -> str:
    """JSON Schema's regular expressions have no flags."""
    return "^(" + re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", "|".join(patterns)) + ")$"


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}
