"""Keeps millions of small values in little memory."""

import marshal
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
BATCH = 1000


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH)):
        yield batch


class Packed:
    """Rows of plain strings and numbers. They are taken at once, compressed, and can be read many times."""

    def __init__(self, rows: Iterable[tuple[Any, ...]]) -> None:
        self._batches = [zlib.compress(marshal.dumps(batch), 1) for batch in batches(rows)]

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        for batch in self._batches:
            yield from marshal.loads(zlib.decompress(batch))
