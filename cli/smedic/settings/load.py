"""Finding and saving the settings file, and refusing a wrong one before anything runs."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from smedic.collect.catalogue import built_in, catalogue, reserved_names
from smedic.model.checks import NAME, NAME_RULE, Check
from smedic.settings.document import Document, Location, decoded
from smedic.settings.schema import Override, Settings
from smedic.settings.values import CheckSettings
from smedic.util.errors import SmedicError
from smedic.util.files import make_folder, read_bytes, replace_file
from smedic.util.nodesets import MAX_MENTIONS, Tally
from smedic.util.words import closest, nearest

SYSTEM_FILE = Path("/etc/smedic/config.yaml")
_CONNECTION_KEYS = {"slurm", "ssh", "transport", "gateways", "groups", "hooks"}


def load(given: Path | None) -> Settings:
    path = given or find()
    return Settings() if path is None else validated(Document(path))


def salvage(given: Path | None) -> Settings:
    """For a file that does not load: the defaults, plus its valid sections on how to reach the cluster."""
    path, text, kept = given or find() or SYSTEM_FILE, "", dict[str, object]()
    with suppress(SmedicError):
        text = decoded(path, read_bytes(path))
    for section in re.split(r"\n(?=\w)", text):
        with suppress(SmedicError):
            document = Document(path, section.encode())
            settings = document.validate(Settings, document.data)
            kept |= {key: getattr(settings, key) for key in settings.model_fields_set & _CONNECTION_KEYS}
    return Settings().model_copy(update=kept)


def validated(document: Document) -> Settings:
    _limit_hosts(document)
    settings = document.validate(Settings, document.data)
    settings.playbooks.places.update(_playbook_places(document))
    _validate_bmcs(document, settings)
    checks = catalogue(settings)
    _validate_checks(document, checks, settings, ())
    _require(document, checks, ((name, ("hooks", "checks", n)) for n, name in enumerate(settings.hooks.checks)))
    for n, override in enumerate(settings.overrides):
        if not (override.nodes or override.match or override.partitions or override.exclude):
            raise document.error(("overrides", n), "an override needs `nodes`, `match`, `partitions` or `exclude`")
        _validate_checks(document, checks, override, ("overrides", n))
    return settings


def find() -> Path | None:
    if named := os.environ.get("SMEDIC_CONFIG"):
        return Path(named)
    return next(filter(os.path.lexists, (user_file(), SYSTEM_FILE)), None)


def user_file() -> Path:
    # pathlib would raise for a user with no home, or with another user's $HOME, which `sudo -u` can leave.
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")  # noqa: PTH111
    return Path(folder, "smedic/config.yaml")


def _limit_hosts(document: Document) -> None:
    tally = Tally(MAX_MENTIONS)
    for location, text in document.scalars.items():
        match location:
            case (
                ("groups", *_)
                | ("overrides" | "gateways", _, "nodes" | "exclude" | "hosts", *_)
                | ("bmc", "exceptions", _, "nodes", *_)
            ):
                try:
                    tally.add(text)
                except SmedicError as error:
                    raise document.error(location, str(error)) from None


def _validate_bmcs(document: Document, settings: Settings) -> None:
    bmc = settings.bmc
    if bmc.model_fields_set and not bmc.exceptions and "protocol" not in bmc.model_fields_set:
        raise document.error(("bmc",), "it needs a `protocol`")
    if bmc.mistake:
        raise document.error(("bmc",), bmc.mistake)
    for n, exception in enumerate(bmc.exceptions):
        if mistake := bmc.with_exception(exception).mistake:
            raise document.error(("bmc", "exceptions", n), mistake)


def _playbook_places(document: Document) -> dict[tuple[str, ...], str]:
    under = (at for at in document.lines if at[:2] in (("playbooks", "parameters"), ("playbooks", "unattended")))
    return {tuple(map(str, at[1:])): f"{document.path}:{document.lines[at]}: " for at in under}


def _require(document: Document, checks: Mapping[str, Check], names: Iterable[tuple[str, Location]]) -> None:
    for name, location in names:
        if name not in checks:
            raise document.error(location, f"there is no check '{name}'; {nearest(name, checks)}")


def _validate_checks(
    document: Document, checks: Mapping[str, Check], section: Settings | Override, at: Location
) -> None:
    listed = enumerate(section.default_checks or ())
    _require(document, checks, ((name, (*at, "default_checks", n)) for n, name in listed))
    # A name with nothing under it may be a site's command that is commented out.
    empty = (name for name in document.keys((*at, "checks")) if name not in section.checks)
    misspelt = (name for name in empty if closest(name, built_in().keys() & reserved_names(), 0.7))
    _require(document, checks, ((name, (*at, "checks", name)) for name in misspelt))
    for name, values in section.checks.items():
        here = (*at, "checks", name)
        if name not in checks and values.keys() - CheckSettings.model_fields.keys():
            raise document.error(here, f"'{name}' is no known check and has no `command`; {nearest(name, checks)}")
        _require(document, checks, [(name, here)])
        if "command" in values:
            if name in reserved_names():
                raise document.error(here, "smedic uses this name itself; give your check another name")
            if not NAME.fullmatch(name):
                raise document.error(here, NAME_RULE)
            # Leaving one of these out changes what the command's exit code means.
            document.refuse_empty(here, "exit_code", "expect", "forbid")
        document.validate(checks[name].settings_class, values, here)


def save(path: Path, text: str) -> None:
    """Write the file and keep the old one as FILE.old. Everyone can read it, since `status` needs the settings."""
    make_folder(path.parent)
    try:
        if path.is_file():
            replace_file(path.with_name(f"{path.name}.old"), path.read_bytes(), path.stat().st_mode & 0o777)
    except OSError as error:
        raise SmedicError(f"cannot read {path}: {error.strerror}") from None
    replace_file(path, text.encode())
