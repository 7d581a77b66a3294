"""Rows of typed values: records, pandas, Arrow, Parquet and Hugging Face datasets."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError, is_of, require
from seqrisk.corpus.corpus import Corpus
from seqrisk.io import cells, jsonl, names, records, table, table_columns, token_table
from seqrisk.io.decoding import File, Rows
from seqrisk.io.header import Header
from seqrisk.io.mappings import Parser, named
from seqrisk.io.readers import Options

_ROWS_AT_ONCE = 1_024


def is_table(source: Any) -> bool:
    """A series or column is one if it holds texts; otherwise it is a sequence of sentences."""
    if isinstance(source, Mapping) or not any(
        is_of(source, library) for library in ("pandas", "pyarrow", "datasets")
    ):
        return False
    if type(source).__name__.endswith(("DataFrame", "Table", "Dataset")):
        return True
    return any(isinstance(value, str) for value in islice(source, _ROWS_AT_ONCE))


def read_table(source: Any, options: Options) -> Iterator[Corpus]:
    if is_of(source, "pandas"):
        frame = source.to_frame("text") if source.ndim == 1 else source
        return _read(_frame_rows(frame), Rows.of("the frame"), options, frame.index)
    if is_of(source, "pyarrow"):
        return _read(_arrow_rows(source.schema, source.to_batches()), Rows.of("the table"), options)
    if type(source).__name__.endswith("Dataset"):
        features = source.features.to_dict() if source.features else {}
        rows = (_decoded(row, features) for row in source.with_format(None))
        return _read(rows, Rows.of("the dataset"), options)
    return _read(({"text": text} for text in source), Rows.of("the column"), options)


def read_records(rows: Iterable[Any], options: Options) -> Iterator[Corpus]:
    return _read(rows, Rows.of("the records"), options)


def read_parquet(file: File, head: str, options: Options) -> Iterator[Corpus]:
    """A row's number stands in for a line number."""
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    source = io.BytesIO(file.whole(file.raw())) if file.is_compressed() else file.path
    try:
        with parquet.ParquetFile(source) as opened:
            rows = _arrow_rows(opened.schema_arrow, opened.iter_batches(_ROWS_AT_ONCE))
            yield from _read(rows, file, options)
    except (arrow.ArrowException, OSError, UnicodeDecodeError) as error:
        message = f"this is damaged or is not a Parquet file ({error!s:.80}); create it again."
        raise file.error(None, message) from error


def _read(
    rows: Iterable[Any], file: File, options: Options, index: Iterable[Any] | None = None
) -> Iterator[Corpus]:
    """Read a token per row as CSV would be read, and a sentence or text per row as JSON would."""
    rows = map(_plain, rows)
    first = list(islice(rows, _ROWS_AT_ONCE))
    if not first:
        return iter(())
    rows, header = chain(first, rows), Header(list(first[0]), 0)

    def as_cells(row: Mapping[str, Any]) -> list[str]:
        values = (row.get(name) for name in header.names)
        return ["" if value is None else str(value) for value in values]

    objects = [row for row in first if isinstance(row, dict)]
    word = names.find(header.names, names.WORD) or ""
    if not any(isinstance(row.get(word), list) for row in objects):
        body = list(map(as_cells, objects))
        if table.is_by_token(header, body):
            chunks = table_columns.of_rows(enumerate(map(as_cells, rows), 1), header, file)
            return token_table.read(chunks, header, body, file, options)
    lists = (*names.WORD, *names.of_labels(options.column, predicted=False))

    def unpacked(row: Any) -> Any:
        """A frame that was read from CSV holds its lists as strings."""
        for key, value in row.items() if isinstance(row, dict) else ():
            if isinstance(value, str) and names.plain(key) in lists:
                row[key] = table.as_list(value)
        return row

    has_spans = any(
        names.plain(key) in names.SPANS
        and isinstance(value, list)
        and value
        and isinstance(value[0], list | dict)
        for row in objects
        for key, value in unpacked(row).items()
    )
    parser = Parser(file, options, has_spans=has_spans)
    labelled = zip(enumerate(rows, 1), repeat(None) if index is None else index, strict=False)
    found = (parser.record(unpacked(row), line, label) for (line, row), label in labelled)
    return records.corpora(found, file, options)


def _frame_rows(frame: Any) -> Iterator[dict[str, Any]]:
    if all(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        part = frame.iloc[start : start + _ROWS_AT_ONCE].astype(object)
        for row in part.where(part.notna(), None).to_numpy().tolist():
            yield dict(zip(frame.columns, row, strict=True))


def _arrow_rows(schema: Any, batches: Iterable[Any]) -> Iterator[Any]:
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features", {})
    for batch in batches:
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            yield from (
                _decoded(r, features) for r in batch.slice(start, _ROWS_AT_ONCE).to_pylist()
            )


def _decoded(value: Any, feature: Any) -> Any:
    """Name the numbers of each `ClassLabel`, given Hugging Face's description of the value."""
    if isinstance(feature, list):
        feature = {"feature": feature[0], "_type": "List"}
    if not isinstance(feature, dict) or value is None:
        return value
    if feature.get("_type") == "ClassLabel":
        try:
            labels = named(value if isinstance(value, list) else [value], feature["names"])
        except ValueError as error:
            raise InputError(str(error)) from error
        return labels if isinstance(value, list) else labels[0]
    if "_type" in feature:
        return _decoded(value, feature.get("feature"))
    if isinstance(value, list):
        return [_decoded(item, feature) for item in value]
    value = {key: _decoded(item, feature.get(key)) for key, item in value.items()}
    if isinstance(value.get("start"), list) and isinstance(value.get("end"), list):
        return [dict(zip(value, span, strict=False)) for span in zip(*value.values(), strict=False)]
    return value


def _plain(value: Any) -> Any:
    """Return the value in the types that JSON gives, where it has one."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(value) if set(map(type, value)) <= {str, int} else list(map(_plain, value))
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return None if isinstance(value, float) and value != value else value


class ParquetWriter(cells.Writer):
    """Writes what JSON lines would hold. A column's type may show late, so all rows are held."""

    def __init__(self, column: str | None = None) -> None:
        super().__init__(column)
        self.arrow = require("pyarrow", "parquet")
        self.tables: list[Any] = []

    def rows(self, batch: Corpus) -> list[dict[str, Any]]:
        return list(map(json.loads, jsonl.objects(batch)))

    def draft(self, batch: Corpus) -> Any:
        rows = self.rows(batch)
        columns = {}
        for name in dict.fromkeys(chain.from_iterable(rows)):
            try:
                columns[name] = self.arrow.array([row.get(name) for row in rows])
            except (self.arrow.ArrowException, OverflowError, UnicodeError) as error:
                raise _mixed(f"{name}: {error}") from error
        return self.arrow.table(columns)

    def place(self, draft: Any) -> bytes:
        self.tables.append(draft)
        return b""

    def close(self) -> bytes:
        written = io.BytesIO()
        try:
            whole = self.arrow.concat_tables(self.tables, promote_options="permissive")
            require("pyarrow.parquet", "parquet").write_table(whole, written)
        except self.arrow.ArrowException as error:
            raise _mixed(str(error)) from error
        return written.getvalue()


def _mixed(cause: str) -> InputError:
    return InputError(
        f"Parquet cannot hold the values of a column ({cause:.120}); write JSON lines."
    )
