"""`dcgmi diag` of four GPUs, in each shape of its JSON and in both tables."""

import json
from functools import partial
from typing import NamedTuple

GPUS = range(4)
V3, V4 = "DCGM GPU Diagnostic", "DCGM Diagnostic"
RULE = f"+{'-' * 27}+{'-' * 48}+"


class Error(NamedTuple):
    gpu: int | None
    id: int
    text: str

    def numbers(self):
        return {"error_category": 10, "error_id": self.id, "error_severity": 2}


def document(*tests, root=V4):
    return {root: {"test_categories": [{"category": "Deployment", "tests": list(tests)}]}}


def dump(value):
    return json.dumps(value, indent="\t", separators=(",", " : "), sort_keys=True) + "\n"


def refusal(text, root=V4):
    return dump({root: {"runtime_error": text}})


def _status(errors):
    return "Fail" if errors else "Pass"


def _of(gpu, errors):
    return [error for error in errors if error.gpu == gpu]


def _objects(errors, key="warning"):
    return {"warnings": [error.numbers() | {key: error.text} for error in errors]} if errors else {}


def load_test_v3(name, *errors, version):
    def result(gpu, own):
        if version == "3.3":
            return {"gpu_id": str(gpu), "status": _status(own)} | _objects(own)
        warnings = {"warnings": own[0].text} if own else {}
        error_id = {"error_id": own[0].id} if own and version == "3.2" else {}
        return {"gpu_ids": str(gpu), "status": _status(own)} | warnings | error_id

    return dump(document({"name": name, "results": [result(gpu, _of(gpu, errors)) for gpu in GPUS]}, root=V3))


def deployment_v3(name, *errors, version):
    results = [{"status": _status(errors)}]
    if errors and version == "3.1":
        results[0]["warnings"] = errors[0].text
    elif errors and version == "3.3.1":
        first, *rest = (error.numbers() | {"warnings": error.text} for error in errors)
        results = [results[0] | first, *rest]
    elif errors:
        results[0] |= {"gpu_id": -1 if errors[-1].gpu is None else errors[-1].gpu} | _objects(errors, "warnings")
    return dump(document({"name": name, "results": results}, root=V3))


def entry_v4(name, *errors, repeat=False, failing=()):
    """From 4.5 the summary repeats the GPUs' errors. The GPUs in `failing` fail with no error of their own."""
    results = [
        {"entity_group": "GPU", "entity_group_id": 1, "entity_id": gpu}
        | {"status": _status(_of(gpu, errors) or gpu in failing)}
        | _objects(_of(gpu, errors))
        for gpu in GPUS
    ]
    summary = {"status": _status(errors or failing)} | _objects(errors if repeat else _of(None, errors))
    return {"name": name, "results": results, "test_summary": summary}


def json_v4(name, *errors, **options):
    return dump(document(entry_v4(name, *errors, **options)))


def table(*rows):
    """Each row is a name and a value. A message is wrapped."""
    lines = [RULE, _row("Diagnostic", "Result"), RULE.replace("-", "="), _heading("Metadata")]
    lines += [_row("DCGM Version", "3.3.9"), _heading("Deployment")]
    for name, value in rows:
        lines += [_row("" if start else name, value[start : start + 45]) for start in range(0, len(value) or 1, 45)]
    return "\n".join(["Successfully ran diagnostic for group.", *lines, RULE, ""])


def _row(name, value):
    return f"| {name:25} | {value:46} |"


def _heading(title):
    return f"|{f'-----  {title}  ':-<27}+{'-' * 48}|"


def table_v3(name, *errors):
    if not errors:
        return table((name, "Pass - All"))
    failed = [str(gpu) for gpu in GPUS if _of(gpu, errors)]
    passed = [str(gpu) for gpu in GPUS if not _of(gpu, errors)]
    return table(
        (name, f"Pass - GPUs: {', '.join(passed)}"),
        ("", f"Fail - GPU{'s' * (len(failed) > 1)}: {', '.join(failed)}"),
        *(("Warning", f"GPU {error.gpu} {error.text}") for error in errors),
    )


def deployment_table_v3(name, *errors):
    return table((name, _status(errors)), *(("Error", error.text) for error in errors))


def table_v4(name, *errors):
    rows = [(name, _status(errors)), *(("Warning", error.text) for error in _of(None, errors))]
    for gpu in GPUS:
        rows.append(("", f"GPU{gpu}: {_status(_of(gpu, errors))}"))
        rows += [(f"Warning: GPU{gpu}", error.text) for error in _of(gpu, errors)]
    return table(*rows)


SHAPES = {
    **{f"json {v}": partial(load_test_v3, version=v) for v in ("3.1", "3.2", "3.3")},
    **{f"json {v} deployment": partial(deployment_v3, version=v) for v in ("3.1", "3.3.1", "3.3.9")},
    "json 4.4": json_v4,
    "json 4.5": partial(json_v4, repeat=True),
    "table 3": table_v3,
    "table 3 deployment": deployment_table_v3,
    "table 4": table_v4,
}
