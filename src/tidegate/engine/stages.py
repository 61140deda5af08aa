"""The stages after extract, for each table of a batch.

Each is imported when it is reached, so that a pod pays only for its own.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from tidegate.config.connections import is_set
from tidegate.config.masks import KEY_CONNECTION
from tidegate.config.options import check_names
from tidegate.config.project import Definition
from tidegate.engine.erase.stale import has_lost_its_verdict, is_stale
from tidegate.errors import BadConfig, BadData, StageMissing
from tidegate.meter import meter
from tidegate.sources.protocol import Reader, reader_of
from tidegate.stores import erasures
from tidegate.stores.batch import Batch, command_for
from tidegate.stores.manifests import Plan, Raw, SetAside, Staged
from tidegate.stores.summary import Summary, summed

if TYPE_CHECKING:
    from tidegate.config.table import Child
    from tidegate.load.stage import Judge
    from tidegate.transform.rows import Piece
    from tidegate.transform.stage import Screen


@dataclass(frozen=True)
class Replay:
    """Today's files, and who lets the batch pass `max_rejected`, and the fuse."""

    definition: Definition
    rejects_by: str | None = None
    changes_by: str | None = None
    set_aside: Sequence[SetAside] = ()
    """The records that a load has refused."""

    def __post_init__(self) -> None:
        check_names({"--accept-rejects": self.rejects_by, "--accept-changes": self.changes_by})


def transform(batch: Batch, replay: Replay | None = None) -> Summary:
    raw = batch.require(Raw, "extract")
    plan = _replayed(batch, raw.plan, replay.definition) if replay else raw.plan
    try:
        with meter("transform") as report:
            return transform_parts(
                batch, plan, raw.parts, lambda done: report(done, raw.records or None), replay
            )
    except BadData:
        if (batch.read(Raw) or raw).parts == raw.parts:
            raise
    return transform(batch, replay)  # an erasure has replaced the parts meanwhile


def transform_parts(
    batch: Batch,
    plan: Plan,
    parts: Iterable[str],
    report: Callable[[int], None],
    replay: Replay | None = None,
    recorded: Sequence["Piece"] | None = None,
) -> Summary:
    """`parts` may still be landing. The extract's manifest is read once they have ended.

    `recorded` stands in for what they hold.
    """
    from tidegate.engine.erase.sieve import Sieve, decoded, decoded_keys, stands_alone
    from tidegate.transform import children, stage
    from tidegate.transform.typist import Records

    raw, unread = cache(partial(batch.require, Raw, "extract")), [parts]

    def parts_again() -> Iterable[str]:
        return unread.pop() if unread else raw().parts

    def decode(reader: Reader[Any], unit: Plan, some: Iterable[str]) -> Iterator["Piece"]:
        return decoded(batch, reader, unit, some) if recorded is None else iter(recorded)

    def lists_of(child: "Child", _: Iterable[str]) -> Iterator["Piece"]:
        return children.records(parent, child, batch.scratch)

    summaries, accepted = [], (replay.rejects_by, replay.changes_by) if replay else ()
    # All or none, since children are typed from what their parent's transform leaves on this machine.
    tables, parent = plan.definition.tables(), plan.definition.pipeline().table
    if not replay and all(done := [batch.of(table).read(Staged) for table in tables]):
        return summed([staged.summary(batch.id, "transform") for staged in done if staged])
    erased = erasures.read(batch.lake, batch.pipeline)
    for table in tables:
        unit, child = plan.under(table), parent.child_tables.get(table.table or "")
        if child:
            records = Records(unit, partial(lists_of, child), raw, [], report)
        else:
            reader = reader_of(table.pipeline())
            rows, keys = partial(decode, reader, unit), partial(decoded_keys, batch, reader)
            records = Records(unit, rows, raw, reader.warnings, report, keys)
            if recorded is None:
                records = replace(records, parts=parts_again, stands_alone=partial(stands_alone, reader))
        records = replace(records, erased_keys=erased.size)
        if erased.made and not table.table:
            records = replace(records, sift=Sieve(table.pipeline(), erased).sifted)
        with _naming(table):
            screen = _screen(own := batch.of(table), unit, raw)
            aside = replay.set_aside if replay and not table.table else ()
            staged = stage.transform(own, records, *accepted, screen=screen, set_aside=aside)
            summaries.append(staged.summary(batch.id, "transform"))
    return summed(summaries)


def _screen(batch: Batch, plan: Plan, raw: Callable[[], Raw]) -> "Screen | None":
    if not plan.definition.suite().rejecting:
        return None
    from tidegate.quality.set_aside import screen

    return partial(screen, batch, plan, raw)


def _replayed(batch: Batch, plan: Plan, definition: Definition) -> Plan:
    if plan.definition.source_model is not definition.source_model:
        raise BadConfig(f"Batch {batch.id} was read from another type of source. Start a new run.")
    if plan.window and not definition.has_cursor_of(plan.definition):
        was = plan.definition.cursor_label
        raise BadConfig(
            f"Batch {batch.id} read only the window {plan.window} of '{was}', which is no longer the"
            " incremental column. Start a new run."
        )
    return plan.under(definition)


def validate(batch: Batch) -> Summary:
    from tidegate.quality import stage

    _type_anew_if_erased(batch, again=False)
    summaries = []
    for table in _staged_tables(batch):
        with _naming(table):
            summaries.append(stage.validate(batch.of(table)))
    return summed(summaries)


def load(batch: Batch, *, again: bool = False) -> Summary:
    if _type_anew_if_erased(batch, again=again) or has_lost_its_verdict(batch):
        validate(batch)
    while True:
        try:
            return _publish(batch, again=again)
        except _RowsRefused as refused:
            transform(batch, refused.replay)
            validate(batch)


class _RowsRefused(Exception):
    """Rolls a load back, so that the batch is typed again with more rejects."""

    def __init__(self, staged: Staged, more: list[SetAside]) -> None:
        accepted = (staged.rejects_by, staged.changes_accepted_by)
        self.replay = Replay(staged.plan.definition, *accepted, [*staged.set_aside, *more])


def _publish(batch: Batch, *, again: bool) -> Summary:
    from tidegate.load import stage

    tables = list(map(batch.of, _staged_tables(batch)))
    try:
        return stage.load(tables, again=again, judge_of=_judge)
    except stage.WasUndone:
        if not again:
            raise
    from tidegate.engine.rebuild import take_back

    return take_back(tables, _judge)


def _judge(batch: Batch, staged: Staged) -> "Judge | None":
    if not staged.plan.definition.suite().of_table:
        return None
    from tidegate.quality.stage import table_judge

    judge = table_judge(batch, staged, partial(_RowsRefused, staged))
    return judge and _naming(staged.plan.definition)(judge)


def _type_anew_if_erased(batch: Batch, *, again: bool) -> bool:
    """A batch that was under way goes on by its own files, and with what people had accepted."""
    if not is_stale(batch, again=again):
        return False
    staged = batch.read(Staged)
    definition = (staged or batch.require(Raw, "extract")).plan.definition
    if "hash" in definition.pipeline().masks and not is_set(KEY_CONNECTION):
        command = command_for("replay", batch.pipeline, batch.id)
        raise BadData(f"Keys were erased since batch {batch.id} was typed. Run `{command}`.")
    accepted = (staged.rejects_by or staged.accepted_by, staged.changes_accepted_by) if staged else ()
    transform(batch, Replay(definition, *accepted))
    return True


def _staged_tables(batch: Batch) -> list[Definition]:
    """A transform that stopped between two tables has left the rest untyped, or typed by older files."""
    tables = batch.require(Staged, "transform").plan.definition.tables()
    for table in tables[1:]:
        if not (staged := batch.of(table).read(Staged)) or staged.plan.definition != table:
            command = command_for("replay", batch.pipeline, batch.id)
            message = f"Batch {batch.id} has not passed transform for all its tables. Run `{command}`."
            raise StageMissing(message, "transform")
    return tables


@contextmanager
def _naming(table: Definition) -> Iterator[None]:
    """A failure that names no table is taken for that of the pipeline's own."""
    try:
        yield
    except BadData as error:
        if table.table:
            error.args = (f"{error} Table: {table.pipeline().table.qualified_name}.",)
            error.details |= {"suites": [table.name]} if "expectations" in error.details else {}
        raise
