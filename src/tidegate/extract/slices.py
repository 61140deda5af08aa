"""Cuts a wide window into slices, which pods can read side by side and which make one batch."""

from msgspec.structs import replace

from tidegate.extract.plan import check_same, make_plan
from tidegate.spec.options import Options
from tidegate.spec.pipeline import Pipeline
from tidegate.spec.project import Definition
from tidegate.spec.window import Axis, Window
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Manifest, Plan, Raw

MAX_SLICES = 256


class Cuts(Manifest, frozen=True, kw_only=True):
    bucket = "raw"
    filename = "slices.json"
    plan: Plan
    windows: list[Window]
    """In order. There are none for a window that is too narrow to cut."""

    @property
    def side_by_side(self) -> int:
        """All but the last, which is read after them since a row that changes meanwhile moves into it."""
        return max(0, len(self.windows) - 1)

    def slice_plan(self, number: int) -> Plan:
        return replace(self.plan, window=self.windows[number], complete=False, explicit=True)


def cuts_of(batch: Batch, definition: Definition, options: Options) -> Cuts:
    """Made once for a batch, so that all its readers keep to one plan."""
    if cuts := batch.read(Cuts):
        check_same(cuts.plan, options, batch.id)
        return cuts
    with batch.warehouse.session() as session:
        batch.write(cuts := _cut(make_plan(session, definition, options)))
    return cuts


def _cut(plan: Plan) -> Cuts:
    axis = plan.definition.pipeline().axis
    if not axis or not axis.settings.slices:
        return Cuts(plan=plan, windows=[])
    since, until = axis.bounds(plan.window)
    end = axis.at(plan.started_at) if until is None else until
    if end is None:
        return Cuts(plan=plan, windows=[])
    width = max(axis.settings.slices.width, -((since - end) // MAX_SLICES))
    steps = (since + number * width for number in range(1, -((since - end) // width)))
    edges = sorted({edge for edge in steps if since < edge < end})
    # Slices overlap a little, because an API may leave out the rows that lie on either bound.
    starts = [plan.window.since, *(Axis.text(axis.just_before(edge)) for edge in edges)]
    ends = [*map(Axis.text, edges), plan.window.until]
    return Cuts(plan=plan, windows=list(map(Window, starts, ends)) if edges else [])


def slice_batch(batch: Batch, number: int) -> Batch:
    return batch.sibling(f"{batch.id}/{_folder(number)}")


def sharing_the_rate(cuts: Cuts) -> Pipeline:
    """The pipeline as one of the pods that read side by side must obey it."""
    source = (pipeline := cuts.plan.definition.pipeline()).api
    if not (source.rate_limit and pipeline.slices):
        return pipeline
    share = source.rate_limit / min(pipeline.slices.at_once, cuts.side_by_side)
    return pipeline.model_copy(update={"source": source.model_copy(update={"rate_limit": share})})


def joined(plan: Plan, slices: list[Raw]) -> Raw:
    return Raw(
        plan=plan,
        parts=[f"{_folder(number)}/{part}" for number, raw in enumerate(slices) for part in raw.parts],
        records=sum(raw.records for raw in slices),
        is_empty=False,
        edges=[],
        may_have_gaps=any(raw.may_have_gaps for raw in slices),
        holds_secret=any(raw.holds_secret for raw in slices),
        warnings=list(dict.fromkeys(warning for raw in slices for warning in raw.warnings)),
    )


def _folder(number: int) -> str:
    return f"slice-{number:03}"
