import ast
import inspect
import json
import re
import runpy
import subprocess
import sys
from itertools import filterfalse

import pytest
import yaml
from jsonschema import Draft202012Validator
from pydantic import Field

from here import smedic
from judging import DOCS, documented, judged, read
from manual import PAGES, blocks
from printed.smi import HOPPER, report
from smedic import api
from smedic.api import Cause, Duration, NvidiaSmi, Sign
from smedic.checks.bmc import FATAL_EVENTS, SENSOR_CODES
from smedic.checks.drift import TRAITS
from smedic.checks.gpu import DRIVER_FAULTS
from smedic.collect.catalogue import built_in
from smedic.collect.catalogue.selection import Selection
from smedic.model.findings import Remedy, fail
from smedic.repair.language.library import SHIPPED, Library
from smedic.repair.language.playbook import Playbook
from smedic.repair.language.steps import STEPS
from smedic.settings.load import load
from smedic.settings.schema import Settings
from smedic.settings.values import Section
from smedic.util.errors import SmedicError

generate = runpy.run_path(str(DOCS / "generate.py"))
COMPUTED_CODES = {
    "gpu": {code for code, _ in DRIVER_FAULTS.values()},
    "dcgm": set(Cause),
    "clock": {"offset"},
    "bmc": {*SENSOR_CODES.values(), *(code for code, _ in FATAL_EVENTS.values()), "insufficient", "too-hot", "sensor"},
    "mig": {"mode"},
    "xid": {"N", "sxid-N", *Sign} - {Sign.XID, Sign.SXID, Sign.LOADED},
    "drift": set(TRAITS),
    "system": {"disk-error", "file-system"},
}


@pytest.mark.parametrize("page", ["settings.md", "checks.md", "api.md", "playbooks.md", "playbook.schema.json"])
def test_the_generated_page_is_current(page):
    assert (DOCS / page).read_text() == generate["pages"]()[page], "run `make docs`"


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"^(?:###+ |- `@?)(\w+)", (DOCS / "api.md").read_text(), re.MULTILINE)
    assert set(api.__all__) == {name for name in vars(api) if not name.startswith("_")} <= set(listed)


def test_every_field_of_a_parsed_fact_has_a_docstring():
    parsed = [one for one in generate["api_definitions"]() if one.module.startswith("smedic.parsers")]
    assert {"Gpu", "LostGpu"} <= {one.name for one in parsed}
    assert [f"{one.name}.{field.name}" for one in parsed for field in one.members if not field.doc] == []


@pytest.mark.parametrize("name", built_in())
def test_a_check_documents_its_codes_and_no_others(name):
    module = inspect.getmodule(built_in()[name].judge)
    codes = COMPUTED_CODES.get(name, set()) | {
        call.args[0].value
        for call in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(call, ast.Call)
        and ast.unparse(call.func) in ("fail", "warn", "unknown", "skip")
        and isinstance(call.args[0], ast.Constant)
    }
    assert codes <= {code for code, _, _ in documented(name)}
    assert set(re.findall(r"^\| `(\S+)`", module.__doc__, re.MULTILINE)) <= codes


def test_the_example_settings_do_what_they_say(tmp_path):
    [example] = examples(DOCS / "settings.md")
    (tmp_path / "example.yaml").write_text(example)
    selection = Selection(load(tmp_path / "example.yaml"))
    b200 = {check.name: settings for check, settings in selection.for_node("b200-07")}
    assert (b200["fabric"].service, b200["dcgm"].idle_only, b200["clock"].warn_offset) == (True, True, 0.25)
    assert [check.name for check, _ in selection.for_node("cpu01", ["cpu"])] == ["clock"]


class Inner(Section):
    wait: Duration = Field(default=120, description="How long.")


class Outer(Section):
    one: Inner | None = None
    many: tuple[Inner, ...] = Field(default=(), description="Several.")
    named: dict[str, Inner] = Field(default={})
    host: str = Field(description="a | b")


def test_the_settings_table_follows_sections_into_lists_and_dictionaries():
    assert generate["table"](Outer.model_fields).splitlines()[2:] == [
        "| `one.wait` | `2m` | How long. |",
        "| `many` | not set | Several. |",
        "| `many[].wait` | `2m` | How long. |",
        "| `named.NAME.wait` | `2m` | How long. |",
        r"| `host` | required | a \| b |",
    ]


def test_the_samples_get_the_verdicts_that_their_names_promise():
    samples = sorted(path.name for path in (DOCS / "samples").iterdir())
    command = [sys.executable, "-m", "smedic", "inspect", *samples, "--json"]
    run = subprocess.run(command, cwd=DOCS / "samples", capture_output=True, check=False)
    verdicts = {
        node["name"]: [
            (f["status"], f["code"], f["gpu"]) for f in node["findings"] if f["status"] not in ("pass", "skip")
        ]
        for node in json.loads(run.stdout)["nodes"]
    }
    assert verdicts == {
        "chronyc-30s-behind.txt": [("fail", "offset", None)],
        "dcgmi-persistence-off.json": [("warn", "persistence-mode", 0)],
        "dcgmi-remap-failed.txt": [("fail", "faulty-memory", 3)],
        "dmesg-off-the-bus.txt": [("fail", "79", None)],
        "ibstat-port-down.txt": [("warn", "down", None)],
        "nvlink-inactive.txt": [("fail", "inactive", 2), ("fail", "inactive", 3)],
        "smi-double-bit.xml": [("fail", "uncorrectable", 1)],
        "smi-driver-mismatch.txt": [("fail", "driver-mismatch", None), *[("unknown", "no-gpu", None)] * 5],
        "smi-healthy.xml": [],
    }
    assert run.returncode == 2


def test_the_example_check_works(monkeypatch):
    example, *_ = blocks((DOCS / "site-checks.md").read_text(), "python")
    exec(example, module := {})
    monkeypatch.setitem(built_in(), "models", module["models"])
    smi = read(NvidiaSmi, report(HOPPER, HOPPER | {"product_name": "Tesla T4"}))
    assert [finding.message for finding in judged("models", {NvidiaSmi: smi})] == ["GPU 1 is a Tesla T4"]


def examples(page):
    return blocks(page.read_text(), "yaml")


def is_playbook(example):
    return "steps" in yaml.safe_load(example)


@pytest.fixture(scope="module")
def schema():
    published = json.loads((DOCS / "playbook.schema.json").read_text())
    Draft202012Validator.check_schema(published)
    return Draft202012Validator(published)


def test_the_example_playbook_answers_a_real_code(tmp_path, schema):
    [example] = filter(is_playbook, examples(DOCS / "playbooks.md"))
    schema.validate(yaml.safe_load(example))
    (tmp_path / "remount.yaml").write_text(example)
    library = Library.load(Settings.model_validate({"playbooks": {"dir": tmp_path}}))
    [label] = library.get("remount").outline.answers
    check, code = label.split("/")
    assert code in {known for known, _, _ in documented(check)}
    assert library.answer(fail(code, "", Remedy.FIX).of(check)).name == "remount"
    assert [*library.chain("remount")] == ["remount", "reboot", "replace"]


def test_the_manual_lists_the_shipped_playbooks():
    section = (DOCS / "playbooks.md").read_text().partition("## Shipped playbooks")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE))
    assert set(re.findall(r"`(\S+)`", first_cells)) == set(Library.load(Settings()).playbooks)


def test_the_manual_names_a_steps_keys_as_a_playbook_spells_them():
    table = (DOCS / "playbooks.md").read_text().partition("| Key of one step")[2].partition("\n\n")[0]
    keys = re.findall(r"^\| `([\w-]+)\.(\w+)`", table, re.MULTILINE)
    assert ("repeat", "for") in keys
    assert [(word, key) for word, key in keys if key not in STEPS[word].model_json_schema()["properties"]] == []


def test_the_command_prints_the_published_schema():
    assert smedic("playbook", "schema").stdout == (DOCS / "playbook.schema.json").read_text()


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_schema_accepts_a_shipped_playbook(path, schema):
    schema.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("summary: x\n", ""),
        ("batch: 2", "bacth: 2"),
        ("batch: 2", "batch: 0"),
        ("version: 1", "version: 2"),
        ("{type: integer}", "{type: float}"),
        ("{type: integer}", "{kind: integer}"),
        ("{n: ", "{N: "),
        ("- wait", "- wiat"),
        ("- wait", "- {wait: {}, bundle: {}}"),
        ("- wait", "- wait: {dedline: 1h}"),
        ("- wait", "- wait: {deadline: soon}"),
        ("- wait", "- wait: 1h"),
        ("- run: date", "- run"),
        ("- run: date", "- run: {title: date}"),
        ("- run: date", "- run: {command: date, where: login}"),
        ("- run: date", "- reset: {retries: 1}"),
        ("- run: date", "- diagnose: 5"),
        ("- run: date", "- hold: {text: x, remedy: pray}"),
    ],
)
def test_the_schema_refuses_what_smedic_refuses(right, wrong, schema, tmp_path):
    text = "version: 1\nsummary: x\nbatch: 2\nparameters: {n: {type: integer}}\n"
    text += "steps:\n- drain\n- wait\n- run: date\n- resume\n"
    schema.validate(yaml.safe_load(text))
    Playbook.read("x", tmp_path / "x.yaml", text.encode())
    assert not schema.is_valid(yaml.safe_load(text.replace(right, wrong)))
    with pytest.raises(SmedicError):
        Playbook.read("x", tmp_path / "x.yaml", text.replace(right, wrong).encode())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_example_settings_load(page, tmp_path):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / name if name else page).read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
    for example in filterfalse(is_playbook, examples(page)):
        (tmp_path / "example.yaml").write_text(example)
        settings = load(tmp_path / "example.yaml")
        assert settings.model_fields_set
        if "playbooks" in settings.model_fields_set:
            Library.load(settings)


def test_the_files_that_the_architecture_names_exist():
    paths = re.findall(r"`([\w./-]+(?:/|\.py|\.json))`", (DOCS / "architecture.md").read_text())
    assert "checks/" in paths
    assert [path for path in paths if not any((DOCS.parent / top / path).exists() for top in ("", "cli/smedic"))] == []
