"""Raw parts in Parquet: `rows-…` hold what was read, and `keys-…` the keys that the source still had."""

from datetime import datetime
from pathlib import Path
from uuid import uuid4

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from tidegate.stores.batch import Batch
from tidegate.stores.staged_rows import parquet_options

ROWS, KEYS = "rows", "keys"
_LABEL = b"tidegate"


class Label(msgspec.Struct, frozen=True):
    """What is known of a part besides its values."""

    read_at: datetime
    checked: dict[str, str]
    """The columns whose text is the warehouse's own spelling of a type, with that type."""
    names: list[str]
    """Of all columns that the source had, whether they were read or not."""


def as_text(name: str) -> str:
    """The column that has those of a column's values that its Arrow type cannot hold."""
    return f"{name} (as text)"


def is_of(kind: str, part: str) -> bool:
    return Path(part).name.startswith(kind)


def write_part(batch: Batch, kind: str, values: pa.Table, label: Label) -> str:
    """The file stays in the batch's scratch folder too."""
    # A folder of its own, because threads write side by side.
    (folder := batch.scratch / uuid4().hex).mkdir()
    labelled = values.replace_schema_metadata({_LABEL: msgspec.json.encode(label)})
    pq.write_table(labelled, file := folder / f"{kind}.parquet", **parquet_options(values.schema))
    part = batch.stage_file(file, "raw")
    folder.rmdir()
    return part


def read_part(batch: Batch, part: str, *, keep: bool = False) -> pa.Table:
    """Unless it is kept, the local copy goes, so that a large table needs no large disk."""
    (batch.scratch / part).parent.mkdir(exist_ok=True)
    with pq.ParquetFile(file := batch.staged_file(part, "raw")) as content:
        values = content.read(use_threads=False)
    if not keep:
        file.unlink()
    return values


def label_of(values: pa.Table) -> Label:
    return msgspec.json.decode(values.schema.metadata[_LABEL], type=Label)
