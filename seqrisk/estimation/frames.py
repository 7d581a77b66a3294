"""A result's tables as pandas data frames."""

from dataclasses import fields
from typing import Any, get_args, get_type_hints

from seqrisk._base.errors import InputError
from seqrisk._base.extras import require
from seqrisk._base.plain import plain
from seqrisk.estimation.result import Doubt, Result, Slice

# Each field that is a sequence of rows, with the class of its rows.
_ROWS = {
    name: get_args(hint)[0]
    for name, hint in get_type_hints(Result).items()
    if getattr(hint, "__name__", "") == "Sequence"
}


def to_pandas(result: Result, table: str) -> Any:
    """Return one table. One that the method does not give has its columns, but no rows."""
    pandas = require("pandas", "pandas")
    if table == "metrics":
        frame = pandas.DataFrame.from_dict(plain(result.metrics), orient="index")
        return frame.assign(dev=pandas.Series(result.dev, dtype=float)).rename_axis("metric")
    if table == "confusion":
        tags, counts = plain(result.confusion).values() if result.confusion else ([], None)
        return pandas.DataFrame(counts, tags, tags).rename_axis(index="true", columns="predicted")
    if table not in _ROWS:
        names = ", ".join(["metrics", "confusion", *_ROWS])
        raise InputError(f"a result has no table {table!r}; choose from {names}.")
    rows = getattr(result, table)
    if not rows:
        columns = [field.name for field in fields(_ROWS[table])]
        return pandas.DataFrame(columns=["text", *columns] if _ROWS[table] is Doubt else columns)
    return pandas.DataFrame([_cells(row) for row in rows])


def _cells(row: Any) -> dict[str, Any]:
    cells = {field.name: getattr(row, field.name) for field in fields(row)}
    if isinstance(row, Doubt):
        return {"text": " ".join(row.words[row.start : row.end]), **cells}
    if isinstance(row, Slice):
        for name, metric in cells.pop("metrics").items():
            cells |= {name: metric.value, f"{name}_low": metric.low, f"{name}_high": metric.high}
    return cells
