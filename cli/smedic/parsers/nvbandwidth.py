"""Parses the matrices that nvbandwidth prints. It exits 0 for slow, waived and unknown tests."""

import re

Matrix = dict[tuple[int, int], float]
"""GB/s by row and column. A column is a GPU, and a row is a GPU or the host."""

_TEST = re.compile(r"^Running (\w+)\.\n.*\(GB/s\)\n((?: +\d{1,4})+) *\n((?: *\d{1,4} .*\n)+)", re.MULTILINE)
_FIGURE = re.compile(r"\d{1,9}\.\d+")


def parse_matrices(text: str) -> dict[str, Matrix]:
    """By the test's name. Cells that were not measured are left out: they are `N/A`, or 0.00 in older versions."""
    return {name: _matrix(header.split(), rows) for name, header, rows in _TEST.findall(text)}


def _matrix(columns: list[str], rows: str) -> Matrix:
    return {
        (int(row), int(column)): float(cell)
        for row, *cells in map(str.split, rows.removesuffix("\n").split("\n"))
        if len(cells) == len(columns)
        for column, cell in zip(columns, cells, strict=True)
        if _FIGURE.fullmatch(cell) and float(cell)
    }
