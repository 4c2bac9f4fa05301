"""The rows of a Parquet file, as the same rows would be in JSONL."""

import datetime
import struct
from collections.abc import Iterator
from typing import Any

from truegate.core import jsontext
from truegate.core.errors import Refused, missing_extra
from truegate.core.files import File, open_bytes, shown
from truegate.core.jsontext import Json
from truegate.datasets.dataset import MAX_RECORD_CHARACTERS, Dataset, over_the_limit

_BATCH_BYTES = 2**28
_EPOCH = datetime.datetime(1970, 1, 1)


def read_parquet(path: File, dataset: Dataset) -> Iterator[tuple[str, Json]]:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise missing_extra(f"{shown(path)}: reading Parquet", "tables") from None
    name, number = shown(path), 0
    try:
        with open_bytes(path) as stream, parquet.ParquetFile(stream) as file:
            kinds = {field.name: field.type for field in file.schema_arrow}
            schema = pyarrow.schema(_readable(pyarrow, field) for field in file.schema_arrow)
            for batch in _batches(file, name):
                for row in batch.cast(schema).to_pylist():
                    place = f"{name}, row {(number := number + 1)}"
                    values = {key: _value(pyarrow, it, kinds[key]) for key, it in row.items()}
                    if (
                        len(jsontext.encode(record := jsontext.plain(values)))
                        > MAX_RECORD_CHARACTERS
                    ):
                        raise over_the_limit(place)
                    yield place, record
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise Refused(f"{name}: cannot read it as Parquet: {error}. Export it again.") from None


def _batches(file: Any, name: str) -> Iterator[Any]:
    """A small file can stand for huge rows, so their sizes are looked at before they are read."""
    first = 1
    for group in range(file.num_row_groups):
        about = file.metadata.row_group(group)
        columns = (about.column(at).total_uncompressed_size for at in range(about.num_columns))
        if (size := sum(columns)) > 2 * MAX_RECORD_CHARACTERS * max(about.num_rows, 1):
            raise over_the_limit(f"{name}, row {first}")
        # One value may stand for itself in many rows, and is at most all that its group holds.
        rows = min(max(_BATCH_BYTES // (size or 1), 4), 256)
        yield from file.iter_batches(rows, [group], use_threads=False)
        first += about.num_rows


def _readable(arrow: Any, field: Any) -> Any:
    """The field with whole numbers in place of nanoseconds, which Python's times cannot hold."""
    kind = field.type
    if getattr(kind, "unit", None) == "ns":
        return field.with_type(arrow.int64())
    if isinstance(kind, arrow.StructType):
        return field.with_type(arrow.struct([_readable(arrow, it) for it in kind]))
    if isinstance(kind, arrow.MapType):
        return field.with_type(arrow.map_(kind.key_field, _readable(arrow, kind.item_field)))
    if hasattr(kind, "value_field"):
        return field.with_type(arrow.large_list(_readable(arrow, kind.value_field)))
    return field


def _value(arrow: Any, value: Any, kind: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    if isinstance(kind, arrow.StructType):
        # Arrow gives every record the keys of all, as nulls. One that is always null was written.
        kept = (it for it in kind if value[it.name] is not None or it.type == arrow.null())
        return {it.name: _value(arrow, value[it.name], it.type) for it in kept}
    if isinstance(kind, arrow.MapType):
        return {key: _value(arrow, item, kind.item_type) for key, item in value}
    if isinstance(value, list):
        return [_value(arrow, item, kind.value_type) for item in value]
    if getattr(kind, "unit", None) == "ns":
        return _time(arrow, value, kind)
    return _shortest(value) if kind == arrow.float32() else value


def _time(arrow: Any, nanoseconds: int, kind: Any) -> object:
    span = datetime.timedelta(microseconds=nanoseconds // 1000)
    if isinstance(kind, arrow.DurationType):
        return span
    moment, stamp = _EPOCH + span, isinstance(kind, arrow.TimestampType)
    rest = f"{nanoseconds % 1000:03}" if nanoseconds % 1000 else ""
    text = (moment if stamp else moment.time()).isoformat(
        timespec="microseconds" if rest else "auto"
    )
    return text + rest + "Z" * bool(stamp and kind.tz)


def _shortest(number: float) -> float:
    """The number that was stored in 32 bits: 0.1, and not 0.10000000149011612."""
    rounded = (float(f"{number:.{digits}g}") for digits in range(1, 10))
    same = (
        it
        for it in rounded
        if abs(it) < 3.4e38 and struct.pack("f", it) == struct.pack("f", number)
    )
    return next(same, number)
