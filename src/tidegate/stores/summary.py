"""What a stage reports: on standard output, to Airflow, and in the audit row."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Self, cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from tidegate.errors import Code, Details, Notice

Stage = Literal[
    "extract",
    "transform",
    "validate",
    "load",
    "build",
    "publish",
    "undo",
    "rebuild",
    "look",
    "erase",
    "sweep",
]
"""`build` and `publish` are a mart's. `look` finds the files that a run is to extract."""
STAGES: tuple[Stage, ...] = ("extract", "transform", "validate", "load")
Status = Literal[
    "extracted", "transformed", "built", "validated", "loaded", "empty", "failed", "undone", "rebuilt",
    "found", "erased",
]  # fmt: skip
COUNTS = ("extracted", "loaded", "rejected", "duplicates", "written", "missing", "mended")
TERMINATION_LOG = Path("/dev/termination-log")
SUMMARY_LINE = "Summary: "
"""Begins the line of a pod's log that repeats its termination message."""


class WarningCode(Struct, frozen=True):
    code: str
    details: Details = {}


def as_notices(warnings: list[str], codes: list[WarningCode]) -> list[Notice]:
    if len(codes) != len(warnings):
        # 0.1.0 stored no codes, and began each message with its code as a label.
        codes = [WarningCode(text.partition(":")[0].lower()) for text in warnings]
    pairs = zip(codes, warnings, strict=True)
    return [Notice(cast("Code", one.code), text, one.details) for one, text in pairs]


class Warned:
    """For a struct that holds warnings. Their messages are a list of their own, which 0.1.0 can read."""

    __slots__ = ()
    warnings: list[str]
    warning_codes: list[WarningCode]
    """One for each of `warnings`."""

    @property
    def notices(self) -> list[Notice]:
        return as_notices(self.warnings, self.warning_codes)

    def with_warnings(self, notices: Iterable[Notice]) -> Self:
        """A copy that has these in place of its own."""
        notices, struct = list(notices), cast("Any", self)
        codes = [WarningCode(one.code, one.details) for one in notices]
        return cast("Self", replace(struct, warnings=[one.message for one in notices], warning_codes=codes))


class Summary(Struct, Warned, frozen=True, kw_only=True):
    pipeline: str
    batch: str
    status: Status
    extracted: int = 0
    loaded: int = 0
    rejected: int = 0
    duplicates: int = 0
    written: int = 0
    """Of the loaded rows, those that changed the table. It held the others already, or newer versions."""
    missing: int = 0
    """Published rows that a complete read no longer found."""
    mended: int = 0
    stage: Stage
    error: str | None = None
    error_code: str | None = None
    error_details: Details = {}
    warnings: list[str] = []
    warning_codes: list[WarningCode] = []

    def counts(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in COUNTS}

    def failed(self, cause: Notice) -> Self:
        return replace(
            self, status="failed", error=cause.message, error_code=cause.code, error_details=cause.details
        )

    def masked(self, mask: Callable[[str], str]) -> Self:
        """A copy with `mask` applied to each message and each detail."""

        def of(details: Details) -> Details:
            return {name: list(map(mask, values)) for name, values in details.items()}

        masked = replace(self, error=self.error and mask(self.error), error_details=of(self.error_details))
        notices = [Notice(one.code, mask(one.message), of(one.details)) for one in self.notices]
        return masked.with_warnings(notices)


class AlreadyDone(Summary, frozen=True, kw_only=True):
    """Of a stage that found its work done by an earlier try."""

    already_done: bool = True


class OfFiles(Summary, frozen=True, kw_only=True):
    """Of a stage that was given some of a run's files by their numbers."""

    passed: str = ""
    """The numbers of those that the next stage is to take."""
    notable: str | None = None
    """The batch of the first that failed, or else of the first with a warning."""
    at_work: str | None = None
    """The file at which the command is. Only one that was killed leaves this as its last word."""


class Rebuilt(Summary, frozen=True, kw_only=True):
    """Of a rebuild or an undo. `written` and `missing` are of the table, and the rest sums of batches."""

    batches: int
    added: int
    """Of the written rows, those that the table lacked."""
    dry_run: bool


class Erased(Summary, frozen=True, kw_only=True):
    """The receipt of an erasure or a sweep. Its `batch` is the erasure's id."""

    keys: int = 0
    not_found: int = 0
    """Those of the keys that nothing had."""
    rows: int = 0
    rejects: int = 0
    records: int = 0
    """In the raw pages."""
    batches: int = 0
    """Whose raw pages had a key."""
    messages: int = 0
    """In audit rows, incidents and unsent alerts."""
    versions: int = 0
    """Of objects in the lake."""
    marts: list[str] = []
    unreached: list[str] = []
    by: str | None = None
    dry_run: bool = False


def already_done(summary: Summary) -> AlreadyDone:
    """The status and the warnings stay, since that try may have died before it could report them."""
    return replace(AlreadyDone(**asdict(summary)), written=0, missing=0)


def summed(tables: Sequence[Summary]) -> Summary:
    """One summary of a batch, from that of each of its tables. The pipeline's own comes first."""
    counts: dict[str, Any] = {count: sum(getattr(one, count) for one in tables) for count in COUNTS}
    status = next((one.status for one in tables if one.status != "empty"), "empty")
    warnings = {notice.message: notice for one in tables for notice in one.notices}
    return replace(tables[0], status=status, **counts).with_warnings(warnings.values())
