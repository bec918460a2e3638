"""`smedic import-nhc`: the nhc.conf of LBNL's Node Health Check as settings. Nothing in it is ever run here."""

from dataclasses import dataclass
from pathlib import Path

from smedic.config import validated
from smedic.nhc.conf import read_lines
from smedic.nhc.settings_file import render
from smedic.nhc.translate import Translation, translate
from smedic.settings.document import Document


@dataclass(frozen=True)
class Import:
    lines: tuple[Translation, ...]
    settings: str

    @property
    def untranslated(self) -> int:
        return sum(line.obstacle is not None for line in self.lines)


def import_conf(path: Path) -> Import:
    lines = translate(read_lines(path))
    settings = render(lines)
    validated(Document(Path(f"the translation of {path.name}"), settings.encode()))
    return Import(tuple(lines), settings)
