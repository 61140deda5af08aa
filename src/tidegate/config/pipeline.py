"""A pipeline file."""

import re
from contextlib import suppress
from datetime import timedelta
from functools import reduce
from operator import or_
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PositiveInt, create_model, field_validator, model_validator

from tidegate.config.alerts import Alerts
from tidegate.config.base import Mistake, Model, suggest
from tidegate.config.columns import INTEGER_BITS, TIMES
from tidegate.config.masks import KEY_CONNECTION
from tidegate.config.source import Slices, Source, model_of, models
from tidegate.config.table import Table
from tidegate.config.units import Cron, Duration, Names, TimeOfDay, TimeZone
from tidegate.config.window import Cursor

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")


def _name(text: str) -> str:
    if not NAME.fullmatch(text):
        raise ValueError(
            f"'{text}' is not a pipeline's name. Write its file's, with no folder and no ending."
        )
    return text


class PipelineFile(Model):
    description: str = ""
    """What the table holds. It becomes the table's comment in Postgres."""
    owner: str = "data-platform"
    """Who answers for it."""
    renamed_from: Annotated[str, AfterValidator(_name)] | None = None
    """The name that its file had until now. It takes over that pipeline's batches and watermark."""
    enabled: bool = True
    """If false, it has no schedule and no SLA, and runs only when somebody starts it."""
    schedule: Cron | None = None
    """A cron line, or a preset such as @daily. Left out: manual runs only."""
    timezone: TimeZone = "UTC"
    """The zone of `schedule` and `ready_by`."""
    sla: Duration | None = None
    """A run must end within this."""
    freshness: Duration | None = None
    """The longest that the table may go without a successful run."""
    ready_by: TimeOfDay | None = None
    """The time of day, such as "09:00", by which the day's run must have succeeded."""
    timeout: Duration = timedelta(hours=1)
    """The longest that one try of a stage may take."""
    retries: int = Field(3, ge=0, le=20)
    """How often Airflow tries a stage again after a temporary failure."""
    pool_slots: PositiveInt = 1
    """The slots that extract and load take in their pools."""
    keep_raw: Duration | None = None
    """How long the raw pages of a published batch are kept. Left out: for ever."""
    may_undo: Names | None = None
    """The users of Airflow who may run the DAGs `undo` and `rebuild` on it. Left out: any who can."""
    alerts: Alerts = Alerts()
    """Where its alerts go."""
    source: Source
    """Where the records come from."""
    table: Table
    """Where the rows go."""

    @property
    def cursor(self) -> Cursor | None:
        settings = self.source.cursor_settings
        return Cursor(settings, self.table.columns[settings.column]) if settings else None

    @property
    def slices(self) -> Slices | None:
        return self.cursor.settings.slices if self.cursor else None

    @property
    def more_tables(self) -> dict[str, Table]:
        """By a short name, the tables that its batches fill besides its own."""
        return {**self.table.child_tables, **self.source.more_tables}

    @property
    def masks(self) -> set[str]:
        """The kinds of mask that its tables use."""
        tables = [self.table, *self.more_tables.values()]
        return {column.mask for table in tables for column in table.columns.values() if column.mask}

    @classmethod
    def expand(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(source := given.get("source"), dict):
            return given
        table = Table.expand(given.get("table"))
        with suppress(Mistake):
            if model_of(source).batch_per_file and isinstance(table, dict) and table["mode"] == "merge":
                # A corrected file takes the place of its earlier rows, also of those that it no longer has.
                return given | {"table": table | {"on_missing": table.get("on_missing") or "delete"}}
        return given

    @field_validator("source", mode="before")
    @classmethod
    def _read_source(cls, given: Any) -> Any:
        return model_of(given).model_validate(given) if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.source.batch_per_file and self.table.writes.by_window:
            raise Mistake("files have no window. Use replace, for each file's own rows.", "table", "mode")
        self.source.check(self.table)
        if self.source.connection_id == KEY_CONNECTION:
            raise Mistake("holds the key of the hashes. Give the source another.", "source", "connection")
        if self.schedule and self.sla and self.sla <= self.source.longest_wait:
            raise Mistake("would pass while a run waits for files. Make it longer than `source.wait`.", "sla")
        return self

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        mode, writes, incremental = self.table.mode, self.table.writes, self.source.cursor_settings
        if writes.replaces_all and incremental:
            raise Mistake(f"{mode} takes no window. Add a `key`, or use replace_window.", "table", "mode")
        if writes.by_window and not incremental:
            raise Mistake(f"{mode} needs a window. Add `source.incremental`.", "table", "mode")
        if writes.keeps_versions and incremental and not self.table.key:
            raise Mistake(f"an incremental {mode} needs a `key`, because windows overlap.", "table", "mode")
        for table in self.source.more_tables.values():
            if incremental and (table.writes.replaces or not table.key):
                raise Mistake(f"{table.name} is read in windows, so give it a `key` and merge.", "source")
        for name, column in self.table.columns.items():
            if column.parent and not self.source.has_parents:
                raise Mistake("there is no parent. Add `source.parent`.", "table", "columns", name, "parent")
            if column.has_placeholders and not self.source.has_parents:
                advice = "there is no parent to fill it. Add one, or write {{name}} for braces."
                raise Mistake(advice, "table", "columns", name, "value")
        return self

    @model_validator(mode="after")
    def _check_incremental(self) -> Self:
        if not (settings := self.source.cursor_settings):
            return self
        at, name, columns = ("source", "incremental"), settings.column, self.table.columns
        if name not in columns:
            raise Mistake(f"'{name}' is not among the columns. {suggest(name, columns)}", *at, "column")
        if columns[name].type.base not in (*TIMES, *INTEGER_BITS):
            raise Mistake(f"'{name}' must be a date, a time or an integer column.", *at, "column")
        if columns[name].value is not None:
            raise Mistake(f"'{name}' has a fixed `value`. Choose a column that changes.", *at, "column")
        if columns[name].mask:
            raise Mistake(
                f"'{name}' is masked, and a watermark would show it. Choose another.", *at, "column"
            )
        cursor = Cursor(settings, columns[name])
        if settings.lookback and isinstance(settings.lookback, int) != cursor.is_integer:
            wanted = "a plain number" if cursor.is_integer else "a duration, such as 10m"
            raise Mistake(f"'{name}' is {cursor.column.type}, so write {wanted}.", *at, "lookback")
        for option in {"format", "timezone", "always_until"} & settings.model_fields_set:
            if cursor.is_integer:
                raise Mistake(f"is for dates and times, and '{name}' is an integer. Remove it.", *at, option)
        try:
            cursor.parse(settings.start)
        except ValueError as error:
            raise Mistake(str(error), *at, "start") from None
        return self

    @model_validator(mode="after")
    def _check_slices(self) -> Self:
        if not (cursor := self.cursor) or not (slices := self.slices):
            return self
        at = ("source", "incremental", "slices")
        if not slices.width or isinstance(slices.width, int) != cursor.is_integer:
            wanted = "a number above 0" if cursor.is_integer else "a duration, such as 30d"
            raise Mistake(f"'{cursor.name}' is {cursor.column.type}, so write {wanted}.", *at, "width")
        if not (self.source.takes_since and self.source.takes_until):
            raise Mistake("need an API that takes both ends. Add `since_param` and `until_param`.", *at)
        if cursor.settings.start is None:
            raise Mistake("are counted from the start of the first window. Add `start`.", *at)
        if not self.table.key:
            raise Mistake("overlap at their ends, so the table needs a `key`.", *at)
        return self


def documented_model() -> type[PipelineFile]:
    """With each kind of source spelled out, for the reference and the JSON Schema."""
    field = Field(discriminator="type")
    return create_model("PipelineFile", __base__=PipelineFile, source=(reduce(or_, models().values()), field))


class Pipeline(PipelineFile):
    """A pipeline file, with the name that it has from the file's own."""

    name: str
    """For a further table of its batches: `NAME.TABLE`."""
    own_table: Table | None = None
    """For a further table: that of the pipeline itself."""

    @property
    def masks(self) -> set[str]:
        """A further table is read from the same records, so it may quote them no more than the others."""
        return (
            self.model_copy(update={"table": self.own_table, "own_table": None}).masks
            if self.own_table
            else super().masks
        )

    @property
    def filename(self) -> str:
        return f"pipelines/{self.name.partition('.')[0]}.yml"

    @property
    def cursor(self) -> Cursor | None:
        return None if "." in self.name else super().cursor

    @property
    def tables(self) -> dict[str, str]:
        """Each table that its batches fill, by the name under which its audit rows and rejects are kept."""
        more = {f"{self.name}.{key}": one.qualified_name for key, one in self.more_tables.items()}
        return {self.name: self.table.qualified_name} | more

    def for_table(self, key: str) -> Self:
        return self.model_copy(update={"table": self.more_tables[key], "own_table": self.table})

    @property
    def as_read(self) -> Self:
        return self.model_copy(update={"table": self.table.as_read})

    @property
    def per_table(self) -> list[Self]:
        """One for each table that its batches fill, its own first."""
        more = (
            self.for_table(key).model_copy(update={"name": f"{self.name}.{key}"}) for key in self.more_tables
        )
        return [self, *more]
