"""Dates and times from Postgres's binary form. ADBC would alter or refuse those that are far off."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.config.columns import ColumnType
from tidegate.stores.far_times import DAYS_TO_2000, in_a_day, is_usual, spell_finite
from tidegate.stores.staged_rows import arrow_type


def from_binary(kind: str, cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Those of the years 1 to 9999, and the others as text."""
    target = arrow_type(ColumnType(kind))
    size, day = target.byte_width, in_a_day(target)
    _, offsets, content = cells.buffers()
    starts = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    is_there, since_2000 = np.diff(starts) > 0, np.zeros(len(cells), f"i{size}")
    since_2000[is_there] = np.frombuffer(memoryview(content or b"")[starts[0] : starts[-1]], f">i{size}")
    counts = since_2000 + DAYS_TO_2000 * day  # what overflows is far off too
    is_far = ~is_usual(counts, target)
    # From buffers, since `pa.array` would import pandas, for which the read would wait.
    validity = np.packbits(is_there & ~is_far, bitorder="little")
    usual = pa.Array.from_buffers(target, len(cells), [pa.py_buffer(validity), pa.py_buffer(counts)])
    texts = pa.nulls(len(cells), pa.string())
    if not is_far.any():
        return usual, texts
    ends = np.iinfo(counts.dtype)
    words = {ends.min: "-infinity", ends.max: "infinity"}
    distinct, places = np.unique(since_2000[is_far], return_inverse=True)
    spelled = [
        words.get(one) or spell_finite(one + DAYS_TO_2000 * day, target).replace(".000000", "")
        for one in distinct.tolist()
    ]
    return usual, pc.replace_with_mask(texts, pa.array(is_far), pa.array(spelled).take(places))
