"""A site's checks in Python. Nothing that is wrong with a module may cost another check."""

import importlib.util
import re
import stat
import sys
import traceback
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pydantic import ConfigDict

from smedic.checking import NOT_CHECKS, Check, check, declared_in
from smedic.findings import Finding, unknown
from smedic.settings.values import CheckSettings


class AnySettings(CheckSettings):
    model_config = ConfigDict(extra="allow")


class _Refused(Exception):
    pass


@dataclass
class Folder:
    checks: dict[str, Check] = field(default_factory=dict)
    trouble: str | None = None

    def stand_in(self, name: str) -> Check:
        trouble = self.trouble or ""

        def broken(settings: AnySettings) -> Iterator[Finding]:
            yield unknown("check-failed", trouble)

        broken.__doc__ = trouble
        return Check(name, broken, check("broken")(broken).inputs)


@cache
def load_folder(path: Path, taken: frozenset[str]) -> Folder:
    """What does not load leaves a check under its own name, which says why."""
    folder = Folder()

    def give_up(source: Path, why: str) -> None:
        folder.trouble = why
        name = re.sub(r"[^a-z0-9_-]", "-", source.stem.lower())
        name = f"{name}-module" if name in (*taken, *folder.checks, *NOT_CHECKS) else name
        folder.checks[name] = folder.stand_in(name)

    try:
        files = sorted(file for file in path.iterdir() if file.suffix == ".py" and file.name[0] not in "._")
    except OSError as error:
        give_up(Path("check_dir"), f"cannot read {path}: {error.strerror}")
        return folder
    for file in files:
        try:
            checks = _load(file)
            if twice := [name for name in checks if name in (*taken, *folder.checks, *NOT_CHECKS)]:
                raise _Refused(f"the name '{twice[0]}' is taken")
            folder.checks |= checks
        except (Exception, SystemExit) as error:
            give_up(file, _explain(file, error))
    return folder


def _load(file: Path) -> dict[str, Check]:
    if any(path.stat().st_mode & stat.S_IWOTH for path in (file, file.parent)):
        raise _Refused("anyone may change it or its folder, and it would run as root")
    spec = importlib.util.spec_from_file_location(f"smedic_site_{file.stem}", file)
    assert spec and spec.loader  # noqa: PT018
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with redirect_stdout(sys.stderr):
        spec.loader.exec_module(module)
    if not (checks := declared_in(vars(module))):
        raise _Refused("it has no @check; start its name with _ if it is not meant to")
    for one in checks.values():
        one.settings_class()  # Every setting needs a default.
    return checks


def _explain(file: Path, error: BaseException) -> str:
    if isinstance(error, _Refused):
        return f"{file} is not loaded: {error}"
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == str(file)]
    return f"{file}{f':{lines[-1]}' if lines else ''} does not load: {type(error).__name__}: {error}"
