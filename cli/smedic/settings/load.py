"""Finding the settings file, and refusing a wrong one before anything runs."""

import os
from collections.abc import Iterable
from pathlib import Path

from smedic.checking import all_checks
from smedic.settings.document import Document, Location, nearest
from smedic.settings.schema import Override, Settings

SYSTEM_FILE = Path("/etc/smedic/config.yaml")


def load(given: Path | None) -> Settings:
    path = given or find()
    if path is None:
        return Settings()
    document = Document(path)
    settings = document.validate(Settings, document.data)
    _validate_checks(document, settings, ())
    _require_checks(document, ((name, ("hooks", "checks", n)) for n, name in enumerate(settings.hooks.checks)))
    for n, override in enumerate(settings.overrides):
        if not override.nodes and not override.partitions:
            raise document.error(("overrides", n), "an override needs `nodes` or `partitions`")
        _validate_checks(document, override, ("overrides", n))
    return settings


def find() -> Path | None:
    if named := os.environ.get("SMEDIC_CONFIG"):
        return Path(named)
    return next(filter(os.path.lexists, (user_file(), SYSTEM_FILE)), None)


def user_file() -> Path:
    # Unlike pathlib, os.path raises neither for a user with no home nor on another user's, which `sudo -u` can leave.
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")  # noqa: PTH111
    return Path(folder, "smedic/config.yaml")


def _require_checks(document: Document, names: Iterable[tuple[str, Location]]) -> None:
    for name, location in names:
        if name not in all_checks():
            raise document.error(location, f"there is no check '{name}'; {nearest(name, all_checks())}")


def _validate_checks(document: Document, section: Settings | Override, at: Location) -> None:
    listed = enumerate(section.default_checks or ())
    _require_checks(document, ((name, (*at, "default_checks", n)) for n, name in listed))
    _require_checks(document, ((name, (*at, "checks", name)) for name in section.checks))
    for name, values in section.checks.items():
        document.validate(all_checks()[name].settings_class, values, (*at, "checks", name))
