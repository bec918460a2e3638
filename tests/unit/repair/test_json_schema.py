"""An editor and smedic agree on each value of each key."""

from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from smedic.repair.language import playbook as playbook_module
from smedic.repair.language.json_schema import json_schema
from smedic.repair.language.playbook import Outline, Playbook
from smedic.repair.language.steps import STEPS
from smedic.repair.language.variables import Parameter
from smedic.settings.values import keys_of
from smedic.util.errors import SmedicError

SCHEMA = Draft202012Validator(json_schema())
VALUES = [
    *("", "''", "x", "-1", "0", "1", "3", "2.5", "700000", "true", "No", "Y", "5m", "1H 30 min", "5x"),
    *("Head", "Reset", "PATH", "[]", "[a, 1]", "[[a]]", "{a: b}"),
]
REQUIRED = {"run": {"command": "x"}, "restart": {"service": "x"}, "notify": {"text": "x"}, "hold": {"text": "x"}}
REQUIRED["repeat"] = {"for": "1h"}


@pytest.fixture(autouse=True)
def steps_in_any_order(monkeypatch):
    monkeypatch.setattr(playbook_module, "check_order", lambda document, steps: None)


def verdicts(text):
    try:
        loads = bool(Playbook.read("p", Path("p.yaml"), text.encode()))
    except SmedicError:
        loads = False
    return {"smedic": loads, "schema": SCHEMA.is_valid(yaml.load(text, yaml.CSafeLoader))}


def disputed(texts):
    return {text: said for text in texts if len(set((said := verdicts(text)).values())) > 1}


def flow(keys):
    return f"{{{', '.join(f'{key}: {value}' for key, value in keys.items())}}}"


def with_step(step):
    return f"summary: s\nparameters: {{n: {{default: 3}}, b: {{default: true}}}}\nsteps:\n- {step}"


def distinct_keys():
    """Each definition of a key once, with the first step that has it."""
    found = {}
    for word, kind in STEPS.items():
        for key, name in keys_of(kind).items():
            found.setdefault((key, repr(kind.model_fields[name])), (word, key))
    return list(found.values())


@pytest.mark.parametrize(("word", "key"), distinct_keys())
def test_a_key_of_a_step(word, key):
    assert not disputed(with_step(f"{word}: {flow(REQUIRED.get(word, {}) | {key: value})}") for value in VALUES)


@pytest.mark.parametrize("word", STEPS)
def test_the_short_forms_of_a_step(word):
    assert not disputed(map(with_step, [word, word.title(), f"{word}:", f"{word.upper()}: 3", f"{word}: [a]"]))


@pytest.mark.parametrize("key", keys_of(Outline))
def test_a_key_of_the_playbook(key):
    assert not disputed(flow({"summary": "s", "steps": "[drain]", key: value}) for value in VALUES)


@pytest.mark.parametrize("key", keys_of(Parameter))
def test_a_key_of_a_parameter(key):
    assert not disputed(f"summary: s\nsteps: [check]\nparameters: {{n: {flow({key: value})}}}" for value in VALUES)


@pytest.mark.parametrize(
    ("text", "is_right"),
    [
        (with_step("check: {retries: $n, optional: $b, if: $b}"), True),
        (with_step("check: {deadline: '${n}m', if: '${b}', retries: '3'}"), True),
        (with_step("check: {if: $b or $n}"), False),
        (with_step("check: {escalate: $n}"), False),
        (with_step("check: {must_pass: $n}"), False),
        ("summary: s\nsteps: [check]\nparameters:\n  ticket:", True),
        ("summary: s\nsteps: [check]\nparameters:\n  node:", False),
    ],
)
def test_parameters(text, is_right):
    assert verdicts(text) == {"smedic": is_right, "schema": is_right}
