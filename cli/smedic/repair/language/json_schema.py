"""The JSON Schema of a playbook, for editors. It describes the YAML as people type it."""

import inspect
from typing import Any

from pydantic import BaseModel

from smedic.repair.language.playbook import Outline
from smedic.repair.language.steps import STEPS, Step
from smedic.repair.language.variables import NAME, Parameter

Schema = dict[str, Any]

_VARIABLE = {"type": "string", "pattern": r"^\$"}
_DURATION = {"type": ["string", "number"], "pattern": r"^[\d.$]"}
_SPELLINGS: dict[str, Schema] = {"deadline": _DURATION, "default": {"type": ["string", "number", "boolean"]}}


def json_schema() -> Schema:
    schema = _section(Outline, parameters=False)
    words = [
        word for word, kind in STEPS.items() if not any(field.is_required() for field in kind.model_fields.values())
    ]
    keyed = _object({word: _step(kind) for word, kind in STEPS.items()}, []) | {"minProperties": 1, "maxProperties": 1}
    schema["properties"]["steps"] |= {"type": "array", "items": {"anyOf": [{"enum": words}, keyed]}}
    schema["properties"]["steps"].pop("anyOf")
    schema["properties"]["parameters"] |= {
        "propertyNames": {"pattern": f"^{NAME}$"},
        "additionalProperties": _section(Parameter, parameters=False),
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "smedic playbook", **schema}


def _step(kind: type[Step]) -> Schema:
    keys = _section(kind, parameters=True)
    short = [keys["properties"][kind.main_key]] if kind.main_key else []
    bare = [] if keys["required"] else [{"type": "null"}]
    return {"description": " ".join((inspect.getdoc(kind) or "").split()), "anyOf": [keys, *short, *bare]}


def _section(model: type[BaseModel], *, parameters: bool) -> Schema:
    """With `parameters`, one can stand for any value."""
    plain = model.model_json_schema()
    properties = {}
    for name, field in plain["properties"].items():
        own = plain["$defs"][field["$ref"].rpartition("/")[2]] if "$ref" in field else field
        own = _SPELLINGS.get(name) or {k: v for k, v in own.items() if k not in ("title", "description", "default")}
        others = (
            [{"type": "string"}] if own.get("type") == "array" else [_VARIABLE] * (parameters and name != "deadline")
        )
        properties[name] = {"description": field["description"]} | ({"anyOf": [own, *others]} if others else own)
    return _object(properties, plain.get("required", []))


def _object(properties: Schema, required: list[str]) -> Schema:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
