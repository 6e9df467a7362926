"""Encodes a table as it is read."""

import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from pydantic_core import to_json

MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.stream",
    "packed": "application/vnd.apache.arrow.stream",
}
_ROWS_AT_ONCE = 65_536
_TEXTS = pa.string(), pa.large_string()


class _Outbox(io.RawIOBase):
    """A file that hands over what has been written to it so far."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._parts.append(bytes(data))
        return len(self._parts[-1])

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


def encode(format: str, schema: pa.Schema, pieces: Iterable[pa.Table]) -> Iterator[bytes]:
    if format == "packed":
        return _packed(schema, pieces)
    pieces = (
        plain(piece.slice(start, _ROWS_AT_ONCE), schema)
        for piece in pieces
        for start in range(0, piece.num_rows, _ROWS_AT_ONCE)
    )
    if format == "json":
        return _json(pieces)
    if format == "csv":
        return _written(pyarrow.csv.CSVWriter, schema, map(_inert, pieces))
    return _written(pyarrow.parquet.ParquetWriter if format == "parquet" else pa.ipc.new_stream, schema, pieces)


def whole(format: str, table: pa.Table) -> bytes:
    return b"".join(encode(format, table.schema, [table]))


def plain(piece: pa.Table, schema: pa.Schema) -> pa.Table:
    cells = [
        pc.run_end_decode(column) if pa.types.is_run_end_encoded(column.type) else column for column in piece.columns
    ]
    return pa.table([column.cast(field.type) for column, field in zip(cells, schema, strict=True)], schema=schema)


def _packed(schema: pa.Schema, pieces: Iterable[pa.Table]) -> Iterator[bytes]:
    """Arrow, with columns left run-length or dictionary encoded: about a tenth of the bytes."""
    rest = iter(pieces)
    first = next(rest, schema.empty_table())
    yield from _written(pa.ipc.new_stream, first.schema, chain([first], rest))


def _written(
    writer_of: Callable[[Any, pa.Schema], Any], schema: pa.Schema, pieces: Iterable[pa.Table]
) -> Iterator[bytes]:
    outbox = _Outbox()
    with writer_of(outbox, schema) as writer:
        for piece in pieces:
            writer.write_table(piece)
            yield outbox.take()
    yield outbox.take()


def _json(pieces: Iterable[pa.Table]) -> Iterator[bytes]:
    separator = b""
    yield b"["
    for piece in pieces:
        for batch in piece.to_batches(5000):
            if batch.num_rows:
                yield separator + to_json(batch.to_pylist())[1:-1]
                separator = b",\n"
    yield b"]\n"


def _inert(piece: pa.Table) -> pa.Table:
    """A spreadsheet would run a cell that starts like a formula; after an apostrophe it shows it."""
    cells = [
        pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1") if column.type in _TEXTS else column
        for column in piece.columns
    ]
    return pa.table(cells, schema=piece.schema)
