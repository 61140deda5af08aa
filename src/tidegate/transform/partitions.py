"""Keeps the cursor's values apart by partition, since each has a watermark of its own."""

from collections import defaultdict
from typing import Any

import pyarrow as pa
from msgspec import to_builtins
from msgspec.structs import replace

from tidegate.config.pipeline import Pipeline
from tidegate.stores.manifests import Plan, Raw, Watermark
from tidegate.transform.watermark import CursorValues


class Watermarks:
    """The batch's own and, for a source with partitions, one for each."""

    def __init__(self, pipeline: Pipeline, plan: Plan) -> None:
        self._pipeline, self._plan = pipeline, plan
        self._values: defaultdict[str | None, CursorValues] = defaultdict(CursorValues)

    def add(self, rows: pa.Table, parent: Any) -> None:
        """The rows lie in one partition."""
        if cursor := self._pipeline.cursor:
            partition = self._pipeline.source.partition_of(parent)
            self._values[partition].add(rows, cursor, self._plan)

    def reached(self, raw: Raw, batch: str) -> tuple[str | None, str | None, dict[str, Any] | None]:
        """`greatest`, `resume_from` and `state`, as the staged manifest has them."""
        pipeline, plan = self._pipeline, raw.plan
        if raw.whole_partitions is None or not (cursor := pipeline.cursor):
            return *self._values[None].watermark(pipeline, raw), raw.state
        if not plan.watermark:  # theirs are void with it, as when they are of another column
            plan = replace(plan, state=None)
        moved = {}
        for name in raw.whole_partitions:
            before = plan.watermark_of(name)
            own = replace(plan, watermark=before, complete=plan.complete or not before)
            value, resume_from = self._values[name].watermark(pipeline, replace(raw, plan=own))
            if value is not None and not (before and cursor.parse(value) < cursor.parse(before.value)):
                moved[name] = Watermark(
                    value=value, resume_from=resume_from or value, batch=batch, scope=None
                )
        # A window that a person chose may leave a gap behind any of them.
        state = None if plan.explicit else (plan.state.value if plan.state else {}) | to_builtins(moved)
        if not (lead := max(moved.values(), key=lambda one: cursor.parse(one.value), default=None)):
            return None, None, state
        return lead.value, None if lead.resume_from == lead.value else lead.resume_from, state
