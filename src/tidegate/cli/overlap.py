"""Extract and transform as `run` calls them: the second, and the import of GX, start during the first."""

from collections.abc import Callable
from typing import TypeAlias

from tidegate.extract.stage import extract
from tidegate.quality.imports import import_gx
from tidegate.spec.options import Options
from tidegate.spec.project import Definition
from tidegate.stores.batch import Batch
from tidegate.stores.summary import Summary
from tidegate.transform.head_start import HeadStart

_Step: TypeAlias = Callable[[Batch], Summary]


def overlapped(definition: Definition, options: Options) -> tuple[_Step, _Step]:
    head_start = HeadStart(first=lambda: definition.suite_data and import_gx())

    def read(batch: Batch) -> Summary:
        summary = None
        try:
            return (summary := extract(batch, definition, options, head_start.take))
        finally:
            if not summary or summary.status == "empty":
                head_start.abandon()

    def type_the_rest(batch: Batch) -> Summary:
        try:
            typed = head_start.finish(batch)
        finally:
            head_start.abandon()
        # Only now, because two threads that import one package can each find it half made.
        from tidegate.transform.stage import transform

        return transform(batch, typed)

    return read, type_the_rest
