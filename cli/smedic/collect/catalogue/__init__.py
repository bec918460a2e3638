"""All the checks that there are: smedic's, and a site's own. A site's broken module never stops another check."""

import importlib
import importlib.util
import inspect
import pkgutil
import re
import stat
import sys
import traceback
import zlib
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from types import ModuleType

from pydantic import ConfigDict

from smedic.collect.catalogue.commands import judge_command
from smedic.model.checks import Baseline, Check, Sample, declared_in
from smedic.model.findings import NOT_CHECKS, Finding, unknown
from smedic.model.probes import PROBES, ClockReading, Replies
from smedic.parsers.bmc import BmcReading
from smedic.settings.schema import DEFAULT_CHECKS, Override, Settings
from smedic.settings.values import CheckSettings
from smedic.slurm.job_details import Allocations, Idle
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError

NOT_FROM_PROBES = (CheckSettings, Sample, Baseline, Replies, Node, Idle, Allocations, ClockReading, BmcReading)
REPLACEABLE = ("system", "bmc")
"""Stored settings may give these names to a site's own checks, which then take the place of smedic's."""


@cache
def built_in() -> Mapping[str, Check]:
    """The default ones first, in their order."""
    checks: dict[str, Check] = {}
    for module in pkgutil.iter_modules(importlib.import_module("smedic.checks").__path__):
        checks |= declared_in(vars(importlib.import_module(f"smedic.checks.{module.name}")))
    return {name: checks[name] for name in (*DEFAULT_CHECKS, *checks)}


def is_built_in(check: Check) -> bool:
    return built_in().get(check.name) is check


def reserved_names() -> set[str]:
    """Those that no site's check can have."""
    return {*built_in(), *NOT_CHECKS} - {*REPLACEABLE}


def catalogue(settings: Settings) -> Mapping[str, Check]:
    own, errors = _load_folder(settings.check_dir) if settings.check_dir else ({}, {})
    checks = {**built_in(), **own}
    layers: list[Settings | Override] = [settings, *settings.overrides]
    for name, values in (entry for layer in layers for entry in layer.checks.items()):
        if "command" in values and (name not in checks or (name in REPLACEABLE and name not in own)):
            checks[name] = Check(name, judge_command)
    # The names of a broken module's checks are not known. Settings that use them must not stop a sweep.
    if errors:
        named = (name for layer in layers for name in (*layer.checks, *(layer.default_checks or ())))
        for name in (*named, *settings.hooks.checks):
            checks.setdefault(name, _stand_in(name, errors.get(name) or "; ".join(errors.values())))
    return checks


class AnySettings(CheckSettings):
    model_config = ConfigDict(extra="allow")


def _stand_in(name: str, trouble: str) -> Check:
    """Takes the place of a check that did not load, and says why on every node."""

    def judge(settings: AnySettings) -> Iterator[Finding]:
        yield unknown("check-failed", trouble)

    return Check(name, judge, trouble=trouble)


@cache
def _load_folder(path: Path) -> tuple[dict[str, Check], dict[str, str]]:
    """The checks of every module, and the error of each broken one. That becomes a check which reports its error."""
    checks: dict[str, Check] = {}
    errors, reserved = {}, reserved_names()
    try:
        files = sorted(file for file in path.iterdir() if file.suffix == ".py" and not file.name.startswith("."))
    except OSError as error:
        files, errors["check_dir"] = [], f"cannot read {path}: {error.strerror}"
    helpers = [file for file in files if file.name.startswith("_")]
    for file in (file for file in files if file not in helpers):
        try:
            loaded = _load(file, helpers)
            if twice := [name for name in loaded if name in reserved or name in checks]:
                raise SmedicError(f"the name '{twice[0]}' is taken")
            checks |= loaded
        except (Exception, SystemExit) as error:
            errors[re.sub(r"[^a-z0-9_-]", "-", file.stem.lower())] = _explain(file, error)
    # These come last, so that none takes the name of a check that works.
    for name, trouble in errors.items():
        while name in reserved or name in checks:
            name += "-module"
        checks[name] = _stand_in(name, trouble)
    return checks, errors


def _load(file: Path, helpers: list[Path]) -> dict[str, Check]:
    for path in (file, file.parent, *filter(Path.exists, helpers)):
        if path.stat().st_mode & stat.S_IWOTH:
            raise SmedicError(f"anyone may change {'it' if path == file else path}, and it would run as root")
    spec = importlib.util.spec_from_file_location(f"{_package(file.parent)}.{file.stem.replace('.', '_')}", file)
    assert spec and spec.loader  # noqa: PT018
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # .pyc files would litter /etc, and hide an edit that is made within the same second.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with redirect_stdout(sys.stderr):
            spec.loader.exec_module(module)
    finally:
        sys.dont_write_bytecode = before
    if not (checks := declared_in(vars(module))):
        raise SmedicError('it has no @check("name"); if it is shared code, start its name with _')
    for one in checks.values():
        _validate(one)
    return checks


def _package(folder: Path) -> str:
    """Make the folder a package, so that `from ._shared import ...` works and a json.py hides nothing."""
    package = ModuleType(f"smedic_site_{zlib.crc32(bytes(folder)):08x}")
    package.__path__ = [str(folder)]
    return sys.modules.setdefault(package.__name__, package).__name__


def _validate(check: Check) -> None:
    """Refuse a check that asks for something that no sweep has, since it would be skipped for ever."""
    kinds = {input.parameter: input.kind for input in check.inputs}
    for parameter in inspect.signature(check.judge).parameters:
        kind = kinds.get(parameter)
        if not isinstance(kind, type) or not (kind in PROBES or issubclass(kind, NOT_FROM_PROBES)):
            raise SmedicError(
                f"the parameter '{parameter}' of {check.name} needs the type of a fact, or of its settings"
            )
    if BmcReading in check.kinds and (check.probes or Replies in check.kinds):
        raise SmedicError(f"{check.name} also judges nodes that are silent, so it can have no fact from the node")
    if required := [key for key, setting in check.settings_class.model_fields.items() if setting.is_required()]:
        raise SmedicError(f"the setting '{required[0]}' of {check.name} needs a default")
    check.settings_class()


def _explain(file: Path, error: BaseException) -> str:
    if isinstance(error, SmedicError):
        return f"{file} is not loaded: {error}"
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == str(file)]
    return f"{file}{f':{lines[-1]}' if lines else ''} does not load: {type(error).__name__}: {error}"
