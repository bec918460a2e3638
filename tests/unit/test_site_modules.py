import json
import re

import pytest

from here import findings_here, smedic
from judging import DOCS
from smedic.util.errors import SmedicError

IMPORTS = "from smedic.api import *\n"
GOOD = '@check("good")\ndef good():\n    yield passed("fine")\n'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "checks.d").mkdir(mode=0o755)
    return tmp_path / "checks.d"


@pytest.fixture
def run(folder):
    def run(settings="", **modules):
        for name, text in modules.items():
            (folder / f"{name}.py").write_text(IMPORTS + text)
        findings = findings_here(folder.parent, f"check_dir: checks.d\n{settings}")
        return {f.check: f"{f.status} {f.code}: {f.message.replace(f'{folder}/', '')}" for f in findings}

    return run


@pytest.mark.parametrize("name", ["bmc", "system"])
def test_a_module_takes_the_place_of_a_check_that_smedic_got_later(run, name):
    assert run(mine=GOOD.replace("good", name)) == {name: "pass ok: fine"}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("yield {}['x']", "KeyError('x')"),
        ("raise SystemExit(2)", "SystemExit(2)"),
        ("yield 'broken'", "it yielded a str, which is no finding"),
        ("return passed('fine')", "not iterable"),
        ("yield fail('Two Words', 'x', Remedy.FIX)", "a code is one word in small letters"),
        ("yield fail('x', 'x', 'mend')", "not a valid Remedy"),
    ],
)
def test_a_check_that_raises_is_unknown_and_harms_no_other(run, body, message):
    found = run(mine=f'@check("bad")\ndef bad():\n    {body}\n{GOOD}')
    assert found["good"] == "pass ok: fine"
    assert re.match(f"unknown check-failed: .*{re.escape(message)}", found["bad"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def (", "bad.py does not load: SyntaxError: invalid syntax (bad.py, line 2)"),
        ("\nimport no_such_module", "bad.py:3 does not load: ModuleNotFoundError"),
        ("raise SystemExit", "bad.py:2 does not load: SystemExit"),
        ("x = 1", "it has no @check"),
        ("@check\ndef f(): ...", 'as in @check("scratch")'),
        ('@check("gpu")\ndef f(): ...', "the name 'gpu' is taken"),
        ('@check("good")\ndef f(): ...', "the name 'good' is taken"),
        ('@check("f")\ndef f(smi): ...', "the parameter 'smi' of f needs the type of a fact"),
        ('@check("f")\ndef f(gpu: Gpu): ...', "the parameter 'gpu' of f needs the type of a fact"),
        ('@check("f")\ndef f(n: list[Node]): ...', "the parameter 'n' of f needs the type of a fact"),
        ('@check("f")\ndef f(n: Node | Idle | None): ...', "the parameter 'n' of f needs the type of a fact"),
        ('class S(CheckSettings): n: int\n@check("f")\ndef f(s: S): ...', "the setting 'n' of f needs a default"),
    ],
)
def test_a_module_that_does_not_load_says_why_and_harms_no_other(run, text, message):
    found = run(a=GOOD, bad=text)
    assert found["good"] == "pass ok: fine"
    assert re.match(f"unknown check-failed: .*{re.escape(message)}", found["bad"])


@pytest.mark.parametrize("hint", ["{} | None", "None | {}", "Optional[{}]", "Union[None, {}]", "'None | {}'"])
def test_an_optional_input_may_be_spelt_in_any_way(run, hint):
    signature = f"def f(there: {hint.format('Resources')}, absent: {hint.format('Idle')}):"
    body = "yield passed(f'{type(there).__name__}, {absent}')"
    found = run(mine=f'from typing import Optional, Union\n@check("f")\n{signature} {body}')
    assert found == {"f": "pass ok: Resources, None"}


def test_a_broken_module_takes_no_name_from_a_check_that_works(run):
    found = run(good="def (", gpu="def (", z=GOOD)
    assert {name: text.split()[0] for name, text in found.items()} == {
        "good": "pass",
        "good-module": "unknown",
        "gpu-module": "unknown",
    }


def test_settings_for_the_checks_of_a_broken_module_stop_no_sweep(run):
    found = run("checks: {inside: {most: 3}}", a=GOOD, bad="def (")
    assert found["good"] == "pass ok: fine"
    assert found["inside"].startswith("unknown check-failed: bad.py does not load")


def test_a_missing_folder_is_unknown(tmp_path):
    [finding] = findings_here(tmp_path, "check_dir: nowhere")
    assert (finding.label, finding.status) == ("check_dir/check-failed", "unknown")
    assert f"cannot read {tmp_path}/nowhere" in finding.message


@pytest.mark.parametrize("name", ["mine.py", "_shared.py", "."])
def test_what_anyone_may_change_is_not_run(run, folder, name):
    (folder / "_shared.py").touch()
    (folder / "mine.py").write_text(f"open('{folder}/ran', 'w').close()")
    (folder / name).chmod(0o777)
    assert "anyone may change" in run()["mine"]
    assert not (folder / "ran").exists()


def test_modules_share_code_and_leave_no_files_behind(run, folder):
    text = "from ._shared import WORD\n" + GOOD.replace('"fine"', "WORD")
    assert run(_shared="WORD = 'shared'", json=text) == {"good": "pass ok: shared"}
    assert sorted(path.name for path in folder.iterdir()) == ["_shared.py", "json.py"]


@pytest.mark.parametrize(("most", "expected"), [(10**6, "pass ok"), (-1, "fail too-many")])
def test_the_manuals_check_with_a_probe_and_a_setting_works(run, most, expected):
    _, example = re.findall(r"```python\n(.*?)```", (DOCS / "site-checks.md").read_text(), re.DOTALL)
    found = run(f"overrides: [{{nodes: gpu01, checks: {{zombies: {{most: {most}}}}}}}]", zombies=example)
    assert re.fullmatch(rf"{expected}: \d+ zombies", found["zombies"])
    with pytest.raises(SmedicError, match=r"checks.zombies.mots: no such setting; did you mean most\?"):
        run("checks: {zombies: {mots: 1}}")


def test_a_validator_that_raises_is_an_error_in_the_settings(run):
    section = "from pydantic import AfterValidator as V\nfrom typing import Annotated as A\n"
    section += "class S(CheckSettings): n: A[int, V(lambda n: 1 // n)] = 1\n"
    with pytest.raises(SmedicError, match=r"config.yaml:5: checks.f: .*ZeroDivisionError"):
        run("checks: {f: {n: 0}}", mine=f'{section}@check("f")\ndef f(s: S): yield from ()')


def test_what_a_module_prints_stays_out_of_the_json(folder):
    (folder / "mine.py").write_text(f"{IMPORTS}print('loading')\n{GOOD}    print('judging')")
    (config := folder.parent / "config.yaml").write_text("check_dir: checks.d\nssh: {sudo: false}")
    run = smedic("sweep", "--transport", "local", "--check", "good", "--json", "--config", config)
    assert (json.loads(run.stdout)["status"], run.stderr.split()) == ("pass", ["loading", "judging"])


def test_inspect_runs_a_sites_check_on_saved_output(folder):
    example, _ = re.findall(r"```python\n(.*?)```", (DOCS / "site-checks.md").read_text(), re.DOTALL)
    (folder / "models.py").write_text(example)
    (config := folder.parent / "config.yaml").write_text("check_dir: checks.d")
    [node] = json.loads(smedic("inspect", DOCS / "samples/smi-healthy.xml", "--json", "--config", config).stdout)[
        "nodes"
    ]
    assert [finding["status"] for finding in node["findings"] if finding["check"] == "models"] == ["pass"]
