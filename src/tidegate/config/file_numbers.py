"""Some of a run's files by their numbers, as in `1-40,42`. That fits in an argument and in a summary."""

import re
from collections.abc import Iterable
from itertools import groupby

from tidegate.errors import BadRequest

_RANGE = re.compile(r"([1-9][0-9]{0,5})(?:-([1-9][0-9]{0,5}))?")


def as_ranges(numbers: Iterable[int]) -> str:
    in_a_row = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    rows = ([number for _, number in pairs] for _, pairs in in_a_row)
    return ",".join(f"{row[0]}-{row[-1]}" if len(row) > 1 else str(row[0]) for row in rows)


def numbers_in(ranges: str) -> set[int]:
    numbers: set[int] = set()
    for part in ranges.split(","):
        found = _RANGE.fullmatch(part.strip())
        if not (found and (row := range(int(found[1]), int(found[2] or found[1]) + 1))):
            raise BadRequest(f"--files: {part!r} is no number or rising range. Write it like 1-40,42.")
        numbers.update(row)
    return numbers
