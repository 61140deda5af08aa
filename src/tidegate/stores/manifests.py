"""What each stage leaves in the lake for the next. A stage writes its manifest last."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, ClassVar

from msgspec import Struct, convert
from msgspec.structs import replace

from tidegate.config.project import Definition
from tidegate.config.window import Window
from tidegate.errors import Code, Details, Notice
from tidegate.stores.lake import Bucket
from tidegate.stores.summary import STAGES, Stage, Status, Summary, Warned, WarningCode

FORMAT = 1
MOST_GAPS = 5
"""One is enough to hold a batch back. A few more tell why."""
REPORT = "report.html"
"""A batch's Data Docs, beside its verdict."""


_STATUSES: dict[Stage, Status] = {"transform": "transformed", "validate": "validated", "load": "loaded"}


class Manifest(Struct, frozen=True, kw_only=True):
    bucket: ClassVar[Bucket]
    filename: ClassVar[str] = "manifest.json"
    format: int = FORMAT


class Drop(Struct, frozen=True, kw_only=True):
    """One version of a dropped file."""

    name: str
    version: str
    """Its ETag or, on a server, its size and time."""
    dropped_at: datetime
    seen_at: datetime
    """When a run first found it. This is its rows' `_read_at`, however often or late it is loaded."""
    size: int | None = None
    """In bytes, as it lay there."""


class Delivery(Manifest, Warned, frozen=True, kw_only=True):
    """The files that one run found."""

    bucket = "raw"
    filename = "delivery.json"
    definition: Definition
    files: list[Drop]
    warnings: list[str] = []
    warning_codes: list[WarningCode] = []
    resumed: dict[str, str] = {}
    """By name, the files that an earlier run refused, with the batch that holds each one's copy."""


class Watermark(Struct, frozen=True, kw_only=True):
    value: str
    """The greatest incremental value that a whole read has loaded."""
    resume_from: str
    """Rows from here on may have changed behind that read, so the next window counts back from here."""
    batch: str
    scope: str | None


class SavedState(Struct, frozen=True, kw_only=True):
    """What a source asked to be told at its next read."""

    value: dict[str, Any]
    """JSON, in which a number with a fraction comes back as a Decimal."""
    batch: str
    scope: str
    read_at: datetime
    """When that batch's plan was made."""


class Plan(Struct, frozen=True, kw_only=True):
    """What a batch set out to read. It is fixed when the extract first starts."""

    definition: Definition
    started_at: datetime
    window: Window = Window()
    complete: bool = False
    """It reads all that the pipeline covers, so a row that it does not find is gone from the source."""
    explicit: bool = False
    """A person or a backfill chose the window."""
    backfill: bool = False
    file: Drop | None = None
    scope: str | None = None
    """In a replay: that of the file by which the batch was read."""
    watermark: Watermark | None = None
    """As it stood when the plan was made."""
    state: SavedState | None = None
    """What the read goes on from. There is none in a full refresh, or once it is void as a watermark is."""
    limit: int | None = None
    """In a preview: the records after which the read may stop."""

    def under(self, definition: Definition) -> "Plan":
        """For a replay by newer files, or for another of the batch's tables."""
        return replace(self, definition=definition, scope=self.read_scope)

    def watermark_of(self, partition: str) -> Watermark | None:
        """The state of a source with partitions is a watermark for each."""
        saved = self.state.value.get(partition) if self.state else None
        return convert(saved, Watermark) if saved else None

    @property
    def read_scope(self) -> str:
        """What the source was asked for, apart from the window. A watermark holds for one scope."""
        return self.scope or self.definition.scope


class Gap(Struct, frozen=True):
    """A reason to think that the source has records that are not among a batch's rows or its rejects."""

    cause: str
    """A clause, such as "the last page has 'next_cursor'"."""
    key: str
    """The key of the pipeline file that settles it."""
    holds_watermark: bool = True
    """False where every record was read, and only some keys are unknown. That blocks removals alone."""
    fails_if_lasting: bool = True
    """False where each run tells of it, and to stop would hold up rows that are whole."""


class Checkpoint(Manifest, frozen=True, kw_only=True):
    """Of an extract that has not ended. A source adds the fields by which it goes on."""

    bucket = "raw"
    filename = "checkpoint.json"
    plan: Plan


class Dataset(Struct, frozen=True):
    """What a batch was read from, named as OpenLineage does."""

    namespace: str
    name: str


class Raw(Manifest, Warned, frozen=True, kw_only=True):
    bucket = "raw"
    plan: Plan
    parts: list[str]
    records: int = 0
    is_empty: bool = False
    """Nothing in it is new, so the later stages have nothing to do."""
    edges: list[str] = []
    """Digests of the records at both ends of the read, which the next window is likely to read again."""
    may_have_gaps: bool = False
    """Whether it has gaps. A manifest that lists none may say so only here."""
    gaps: list[Gap] = []
    partial: Gap | None = None
    """The source does not say that this is all it has. That is no fault, but the batch removes no row."""
    ended_at: datetime | None = None
    gone: list[str] = []
    """Digests of the parents that were gone when asked for their children."""
    has_new_parents: bool = False
    """Some parent was not read by the watermark's batch, so no window has brought its past."""
    listed_keys: int | None = None
    """How many, if its parts also have every key that the source had, beside the window's records."""
    resume_from: str | None = None
    """The least incremental value that a change may have which the source had begun, and not yet shown."""
    is_sample: bool = False
    """The read stopped at the plan's `limit`."""
    whole_partitions: list[str] | None = None
    """Of a source with partitions: those whose watermarks may move."""
    holds_secret: bool = False
    """A record echoes the source's secret. The later stages do not know it, so they quote no value."""
    state: dict[str, Any] | None = None
    """For the next plan. The load saves it if the read was whole. None leaves the saved state as it is."""
    erased: int = 0
    """The records that erasures have taken out of its parts."""
    erased_positions: list[int] = []
    dataset: Dataset | None = None
    warnings: list[str] = []
    warning_codes: list[WarningCode] = []


def parts_in(folder: str, raw: Raw) -> list[str]:
    return [f"{folder}/{part}" for part in raw.parts]


def joined(plan: Plan, folders: dict[str, Raw]) -> Raw:
    """One read, of several that lie in folders of its batch."""
    raws, cursor = list(folders.values()), plan.definition.pipeline().cursor
    unsettled = [raw.resume_from for raw in raws if raw.resume_from is not None]
    wholes = [set(raw.whole_partitions) for raw in raws if raw.whole_partitions is not None]
    return Raw(
        plan=plan,
        parts=[part for folder, raw in folders.items() for part in parts_in(folder, raw)],
        records=sum(raw.records for raw in raws),
        may_have_gaps=any(raw.may_have_gaps for raw in raws),
        gaps=list(dict.fromkeys(gap for raw in raws for gap in raw.gaps))[:MOST_GAPS],
        ended_at=datetime.now(UTC),
        gone=sorted({parent for raw in raws for parent in raw.gone}),
        has_new_parents=any(raw.has_new_parents for raw in raws),
        listed_keys=raws[-1].listed_keys,
        resume_from=min(unsettled, key=cursor.parse) if cursor and unsettled else None,
        is_sample=any(raw.is_sample for raw in raws),
        whole_partitions=sorted(set.intersection(*wholes)) if wholes else None,
        holds_secret=any(raw.holds_secret for raw in raws),
        dataset=raws[-1].dataset,
    ).with_warnings({one.message: one for raw in raws for one in raw.notices}.values())


class ListedKeys(Struct, frozen=True):
    file: str
    count: int


class SetAside(Struct, frozen=True, kw_only=True):
    """The records of a batch that failed one expectation with `scope: table` and `on_failure: reject`."""

    expectation: str
    """Its type."""
    columns: list[str]
    fault: tuple[str | None, str]
    positions: list[int]
    """Not their keys, since a receipt outlasts an erasure."""

    @property
    def name(self) -> str:
        return Finding(type=self.expectation, columns=self.columns, severity="reject", success=False).name


class Staged(Manifest, Warned, frozen=True, kw_only=True):
    bucket = "staged"
    plan: Plan
    rows_file: str
    """Named after the SHA-256 of its content, as is the file of rejects."""
    rejects_file: str | None
    rows: int
    rejected: int
    duplicates: int
    mended: int
    """Values in which a character that Postgres cannot hold became U+FFFD."""
    greatest: str | None
    """The greatest incremental value that can be a watermark."""
    resume_from: str | None = None
    """Where it is less than `greatest`: the value from which rows may have changed behind the read."""
    state: dict[str, Any] | None = None
    fields: dict[str, float]
    """The share of the records that have each field."""
    may_have_gaps: bool
    """Whether it has gaps. A manifest that lists none may say so only here."""
    gaps: list[Gap] = []
    holds_secret: bool
    masks: dict[str, str] = {}
    """For each column that a mask changed: which, and by which key."""
    has_new_parents: bool = False
    is_sample: bool = False
    listed_keys: ListedKeys | None = None
    """Every key that the source had, for a batch whose rows are only those of a window."""
    accepted_by: str | None
    """Who let it load with more rejects than `max_rejected`."""
    changes_accepted_by: str | None = None
    """Who let it pass the fuse and the volume check."""
    rejects_by: str | None = None
    """Who lets it pass `max_rejected`, which it may need only once its load sets rows aside."""
    positions_file: str | None = None
    """For a load that may set rows aside: the position of each row's record."""
    set_aside: list[SetAside] = []
    erased_keys: int = 0
    """The size of the pipeline's erasures when it was typed."""
    warnings: list[str] = []
    warning_codes: list[WarningCode] = []

    @property
    def knows_all_keys(self) -> bool:
        return self.plan.complete or self.listed_keys is not None

    def summary(self, batch: str, stage: Stage, warnings: Iterable[Notice] = ()) -> Summary:
        return Summary(
            pipeline=self.plan.definition.name,
            batch=batch,
            stage=stage,
            status=_STATUSES[stage],
            extracted=self.rows + self.rejected + self.duplicates,
            loaded=self.rows if stage == "load" else 0,
            rejected=self.rejected,
            duplicates=self.duplicates,
            mended=self.mended,
        ).with_warnings([*self.notices, *warnings])


class Finding(Struct, frozen=True, kw_only=True):
    """GX's result for one expectation."""

    type: str
    columns: list[str]
    severity: str
    """`reject` where its failing rows were set aside."""
    success: bool
    detail: str = ""
    label: str = "Expectation"
    stage: Stage = "validate"
    """The transform asks those that set rows aside, and the load those that judge the table."""
    failing: int = 0
    """Its lines in the file of failing rows."""
    shown: list[str] = []
    """The columns that those have."""
    result: str | None = None
    """GX's counts and arguments as JSON, from which a later stage draws the report again."""

    @property
    def stops(self) -> bool:
        return not self.success and self.severity == "critical"

    @property
    def effect(self) -> str:
        return {"critical": "stopped the batch", "warning": "warning", "reject": "set aside"}[self.severity]

    @property
    def name(self) -> str:
        return f"{self.type} on {', '.join(self.columns)}" if self.columns else self.type

    @property
    def code(self) -> Code:
        return "volume" if self.label == "Volume" else "expectation"

    def __str__(self) -> str:
        return f"{self.name}: {self.detail}"


class Verdict(Manifest, frozen=True, kw_only=True):
    bucket = "reports"
    filename = "verdict.json"
    digest: str
    """Of the staged manifest that was validated, which names the data and holds the suite."""
    passed: bool
    findings: list[Finding]

    @classmethod
    def of(cls, digest: str, findings: list[Finding]) -> "Verdict":
        return cls(digest=digest, passed=not any(one.stops for one in findings), findings=findings)

    def before(self, stage: Stage) -> "Verdict":
        """As that stage found it. A stage that is tried again asks its own expectations again."""
        return self.of(
            self.digest, [one for one in self.findings if one.stage in STAGES[: STAGES.index(stage)]]
        )

    @property
    def failing(self) -> int:
        return sum(one.failing for one in self.findings)

    @property
    def failures(self) -> list[Finding]:
        return [one for one in self.findings if one.stops]

    @property
    def cause(self) -> str:
        return " ".join(f"{one}." for one in self.failures)

    @property
    def details(self) -> Details:
        """For the failure whose code is `gate`."""
        return {"expectations": [one.name for one in self.failures]}

    @property
    def notices(self) -> list[Notice]:
        warned = [one for one in self.findings if not one.success and one.severity == "warning"]
        return [Notice(one.code, f"{one.label}: {one}.", {"expectations": [one.name]}) for one in warned]
