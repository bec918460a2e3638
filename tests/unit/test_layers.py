"""Imports point one way. Those inside functions and those only for type checkers count too."""

import ast
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import smedic

MUST_NOT_IMPORT = {
    "util": "model parsers slurm remote collect policy history control repair status notify report setup commands",
    "slurm": "remote collect policy history control repair status notify report commands",
    "remote": "collect history control repair status notify report commands",
    "history": "remote collect control repair status notify report commands",
    "collect": "control repair status notify report commands",
    "control": "repair status notify report commands",
    "repair": "status notify report commands",
}
"""Each package, and those that it must not import."""

PURE_IN_NETTEST = ("model", "results", "rounds", "verdict")
PURE = ("smedic.checks", "smedic.parsers", "smedic.model", "smedic.policy", "smedic.triage.suspects")
PURE += tuple(f"smedic.nettest.{module}" for module in PURE_IN_NETTEST)
IO_MODULES = {"fcntl", "glob", "os", "shutil", "socket", "sqlite3", "subprocess", "sys", "tempfile", "urllib"}
IO_CALLS = {"input", "open", "print", "read_bytes", "read_text", "write_bytes", "write_text"}


def modules_in(folder, package):
    for path in folder.iterdir():
        if path.is_dir():  # Unlike rglob, this follows the link to the checks.
            yield from modules_in(path, f"{package}.{path.name}")
        elif path.suffix == ".py":
            yield f"{package}.{path.stem}".removesuffix(".__init__"), path


MODULES = dict(modules_in(Path(smedic.__file__).parent, "smedic"))


@cache
def syntax_of(module):
    return list(ast.walk(ast.parse(MODULES[module].read_bytes())))


@cache
def imports_of(module):
    found = set()
    for node in syntax_of(module):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in MODULES else node.module for name in names}
    return found


def own_imports_of(module):
    return imports_of(module) & MODULES.keys()


def modules_of(package):
    return {module for module in MODULES if f"{module}.".startswith(f"{package}.")}


def with_all_they_load(modules):
    found, waiting = set(), set(modules)
    while waiting:
        found.add(module := waiting.pop())
        waiting |= {*own_imports_of(module), module.rpartition(".")[0] or module} - found
    return found


def io_in(module):
    calls = (node.func for node in syntax_of(module) if isinstance(node, ast.Call))
    called = {getattr(call, "id", None) or getattr(call, "attr", None) for call in calls}
    return (called & IO_CALLS) | ({name.partition(".")[0] for name in imports_of(module)} & IO_MODULES)


@pytest.mark.parametrize("package", MUST_NOT_IMPORT)
def test_a_package_imports_none_that_is_built_on_it(package):
    forbidden = set().union(*(modules_of(f"smedic.{name}") for name in MUST_NOT_IMPORT[package].split()))
    imports = {module: own_imports_of(module) & forbidden for module in modules_of(f"smedic.{package}")}
    assert imports
    assert {module: found for module, found in imports.items() if found} == {}


def test_only_the_entry_point_imports_the_commands():
    commands = modules_of("smedic.commands")
    assert {module for module in MODULES.keys() - commands if own_imports_of(module) & commands} == {"smedic.__main__"}


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: own_imports_of(module) for module in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_built_in_checks_use_only_the_public_api():
    checks = modules_of("smedic.checks")
    helpers = {module for module in checks if module.startswith("smedic.checks._")}
    assert {imported for module in checks for imported in own_imports_of(module)} - helpers == {"smedic.api"}


@pytest.mark.parametrize("package", PURE)
def test_judging_and_deciding_load_nothing_that_does_io(package):
    assert modules_of(package)
    assert {module: io_in(module) for module in with_all_they_load(modules_of(package)) if io_in(module)} == {}


def test_io_is_seen_also_where_it_is_only_imported():
    assert "subprocess" in set().union(*map(io_in, with_all_they_load(["smedic.control.act"])))
