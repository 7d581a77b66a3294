"""Rows of typed values: records, pandas, Arrow, Parquet and Hugging Face datasets."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from seqrisk._base.errors import InputError, is_of, require
from seqrisk.corpus.checks import MAX_LINE_BYTES
from seqrisk.corpus.corpus import Corpus
from seqrisk.io import cells, jsonl, mappings
from seqrisk.io.decoding import File, Rows
from seqrisk.io.layout import Layout, Options
from seqrisk.io.spans import unpacked
from seqrisk.io.tag_names import named

_ROWS_AT_ONCE = 1_024
_MOST_COMPRESSION = 100  # Text that shrinks more than this is one value over and over.


def is_table(source: Any) -> bool:
    """A series or column is one if it holds texts; otherwise it is a sequence of sentences."""
    if isinstance(source, Mapping) or not any(
        is_of(source, library) for library in ("pandas", "pyarrow", "datasets")
    ):
        return False
    if type(source).__name__.endswith(("DataFrame", "Table", "Dataset")):
        return True
    return any(isinstance(value, str) for value in islice(source, _ROWS_AT_ONCE))


def decide(source: Any, options: Options) -> Layout:
    """Look at a table in memory, or at records."""
    name, index = "the records", None
    if not is_table(source):
        rows = source
    elif hasattr(source, "iloc"):
        frame = source.to_frame("text") if source.ndim == 1 else source
        name, rows, index = "the frame", _frame_rows(frame), frame.index
    elif hasattr(source, "schema"):
        name, rows = "the table", _arrow_rows(source.schema, source.to_batches())
    elif type(source).__name__.endswith("Dataset"):
        features = source.features.to_dict() if source.features else {}
        name, rows = "the dataset", (_decoded(row, features) for row in source.with_format(None))
    else:
        name, rows = "the column", ({"text": text} for text in source)
    layout = Layout(Rows.of(name), options, "records", "it is in memory")
    return mappings.decide(layout, enumerate(map(_plain, rows), 1), index)


def decide_parquet(layout: Layout, head: str) -> Layout:
    """A row's number stands in for a line number."""
    return mappings.decide(layout, enumerate(map(_plain, _parquet_rows(layout.file)), 1))


def _parquet_rows(file: File) -> Iterator[Any]:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    source = arrow.py_buffer(file.whole(file.raw())) if file.is_compressed() else file.path
    try:
        with parquet.ParquetFile(source) as opened:
            paths = [column.path for column in opened.schema]
            with parquet.ParquetFile(source, read_dictionary=paths) as probe:
                for group in range(opened.num_row_groups):
                    batches = opened.iter_batches(_rows_at_once(probe, group, file), [group])
                    yield from _arrow_rows(opened.schema_arrow, batches)
    except (arrow.ArrowException, OSError, UnicodeDecodeError) as error:
        message = f"this is damaged or is not a Parquet file ({error!s:.80}); create it again."
        raise file.error(None, message) from error


def _rows_at_once(probe: Any, group: int, file: File) -> int:
    """Return how many rows fit the limit of a line when unpacked, and refuse if one does not.

    The metadata gives each column's size. A value that is repeated counts there only once, so the
    longest of those is looked up in the column's dictionary.
    """
    described, row_bytes = probe.metadata.row_group(group), 1.0
    for column in map(described.column, range(described.num_columns if described.num_rows else 0)):
        size = column.total_uncompressed_size + column.num_values
        if is_sound := size <= max(
            MAX_LINE_BYTES, _MOST_COMPRESSION * column.total_compressed_size
        ):
            first = next(probe.iter_batches(1, [group], [column.path_in_schema]))
            size += column.num_values * max(map(_longest, first.columns), default=0)
        row_bytes += size / described.num_rows
        if not is_sound or row_bytes > MAX_LINE_BYTES:
            raise file.error(
                None,
                f"the cells of {column.path_in_schema!r} unpack to more than the limit of "
                f"{MAX_LINE_BYTES >> 20} MiB; split them.",
            )
    return min(int(MAX_LINE_BYTES / row_bytes), _ROWS_AT_ONCE)


def _longest(array: Any) -> int:
    """Return the size of the longest value in an Arrow array's dictionary."""
    if hasattr(array, "dictionary"):
        return max((len(str(value)) for value in array.dictionary.to_pylist()), default=0)
    if hasattr(array, "field"):
        return max(map(_longest, array.flatten()), default=0)
    return _longest(array.values) if hasattr(array, "values") else 0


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
    if feature.get("_type") == "Json":
        return [*map(unpacked, value)] if isinstance(value, list) else unpacked(value)
    if "_type" in feature:
        return _decoded(value, feature.get("feature"))
    if isinstance(value, list):
        return [_decoded(item, feature) for item in value]
    return {key: _decoded(item, feature.get(key)) for key, item in value.items()}


def _plain(value: Any) -> Any:
    """Return the value in the types that JSON gives, where it has one."""
    if hasattr(value, "tolist"):  # NumPy's and pandas' arrays, and NumPy's numbers.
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
