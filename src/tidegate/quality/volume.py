"""Holds a batch's size against that of recent ones."""

import math
from statistics import median

from tidegate.spec.suite import Expectation, Volume
from tidegate.stores import runs
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Plan

FEWEST_BATCHES = 3


def volume_expectation(batch: Batch, plan: Plan, volume: Volume) -> Expectation | None:
    """None where nothing compares with this batch: a window that somebody chose, or one of the first few."""
    if plan.explicit:
        return None
    with batch.warehouse.session() as session:
        sizes = runs.recent_sizes(session, plan, volume.batches)
    if len(sizes) < FEWEST_BATCHES:
        return None
    usual = median(sizes)
    bounds = {"min_value": math.ceil(usual * volume.min_ratio)}
    if volume.max_ratio:
        bounds["max_value"] = max(math.floor(usual * volume.max_ratio), bounds["min_value"])
    return Expectation(
        type="expect_table_row_count_to_be_between",
        kwargs=bounds,
        severity=volume.severity,
        description=f"The median of the last {len(sizes)} batches is {usual:,.0f} rows",
    )
