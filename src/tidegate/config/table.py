"""The table that a pipeline publishes, and how it is written."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from tidegate.config.base import Mistake, Mistakes, Model, suggest
from tidegate.config.columns import Column, ColumnType, Derived, Inherited, Listed
from tidegate.config.masks import mask_mistakes
from tidegate.config.modes import MODES, Mode, ModeName
from tidegate.config.paths import JsonPath, PathText
from tidegate.config.units import MaxRejected, Names, Tolerance

_OUR_COLUMNS = {"_batch", "_read_at", "_deleted_at", "_file"}
_POSTGRES_COLUMNS = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
RESERVED_COLUMNS = _OUR_COLUMNS | _POSTGRES_COLUMNS
DOCUMENTS = ("jsonb", "text[]")
"""The types whose values hold others."""
CHILDREN = "_children"
"""The column in which a parent has a digest of its children."""
CONTENT_BITS = 48
"""The digest's low bits, which are of the children's values. The others are of their tables' columns."""
INDEX = JsonPath(["$index"])
_DIGEST = ColumnType("bigint")


def _check_identifier(name: str, *at: str) -> None:
    if not name or not name.isprintable():
        raise Mistake(f"{name!r} cannot be a name in Postgres. Choose a printable one.", *at)
    if len(name.encode()) > 63:
        raise Mistake("Postgres would cut this name to 63 bytes. Choose a shorter one.", *at)


class Table(Model):
    name: str
    """`schema.table`, in the letter case given. With no schema: `public`."""
    mode: ModeName
    """How rows are written. Left out: merge with a key, else replace."""
    key: Names = ()
    """The columns that identify a row."""
    max_rejected: MaxRejected = Tolerance()
    """The rejects that a batch may have and still load: rows, or a share such as 1%."""
    max_removed: MaxRejected = Tolerance(Decimal(30), percent=True)
    """A load stops if it would shrink the table by this share, or by more rows. 100% suits a queue."""
    on_duplicate: Literal["reject", "last"] = "reject"
    """What becomes of differing rows with one key and no cursor, in a page or file or under two parents."""
    on_missing: Literal["keep", "mark", "delete"] = "keep"
    """What becomes of a published row that a complete read no longer finds. For merged files: delete."""
    allow_empty: bool = False
    """Let an empty answer remove published rows."""
    indexes: tuple[Names, ...] = ()
    """For the table's readers. Each is a column, or a list of columns in their order."""
    columns: dict[str, Column] = Field(min_length=1, max_length=1500)
    """Each column's name, with its type or its settings."""
    children: tuple["Child", ...] = ()
    """Tables for the lists in a record. Each has the keys of `table`, less `mode` and `on_missing`."""

    @property
    def schema_name(self) -> str:
        return self.name.rpartition(".")[0] or "public"

    @property
    def table_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def qualified_name(self) -> str:
        return f"{self.schema_name}.{self.table_name}"

    @property
    def types(self) -> dict[str, ColumnType]:
        return {name: column.type for name, column in self.columns.items()}

    @property
    def declared(self) -> list[str]:
        """The names of the columns that people work with."""
        return [name for name in self.columns if name != CHILDREN or not self.children]

    @property
    def staged_types(self) -> dict[str, ColumnType]:
        """A child is staged with its parent's digest, which says to which version it belongs."""
        return self.types | ({CHILDREN: _DIGEST} if self.parent_key else {})

    @property
    def parent_key(self) -> tuple[str, ...]:
        """Only a child table has one."""
        return tuple(name for name, column in self.columns.items() if isinstance(column, Inherited))

    @property
    def child_tables(self) -> dict[str, "Child"]:
        """By their short names."""
        return {child.short_name: child.below(self) for child in self.children}

    @property
    def as_read(self) -> Self:
        """What a source is to give: its own columns, and each child table's list as JSON."""
        if not self.children:
            return self
        own, json = {name: self.columns[name] for name in self.declared}, ColumnType("jsonb")
        lists = {one.list_column: Listed.model_construct(type=json, path=one.holder) for one in self.children}
        return self.model_copy(update={"columns": own | lists})

    @property
    def writes(self) -> Mode:
        return MODES[self.mode]

    @property
    def _period_columns(self) -> set[str]:
        return {"valid_from", "valid_to"} if self.writes.has_periods else set()

    @property
    def removes(self) -> bool:
        """Whether a published row that a read does not find may be deleted or marked."""
        return self.writes.replaces or self.on_missing != "keep"

    @property
    def former_paths(self) -> dict[str, JsonPath]:
        """For each renamed column that goes by its name: the field that it reads where its own is absent."""
        return {
            name: JsonPath([one.renamed_from])
            for name, one in self.columns.items()
            if one.renamed_from and one.in_record and one.path == (name,)
        }

    def by_fields(self, has: Callable[[str], bool]) -> Self:
        """For records that have the same fields: a renamed column reads whichever of its two they have."""
        former = {
            name: self.columns[name].model_copy(update={"path": path})
            for name, path in self.former_paths.items()
            if not has(name) and has(str(path[0]))
        }
        return self.model_copy(update={"columns": self.columns | former}) if former else self

    @classmethod
    def named(cls, name: str) -> "Table":
        """One of which only the name is known."""
        return cls.model_construct(name=name, mode="replace", columns={})

    @classmethod
    def expand(cls, given: Any) -> Any:
        if isinstance(given, dict) and not given.get("mode"):
            return given | {"mode": "merge" if given.get("key") else "replace"}
        return given

    @field_validator("columns", mode="before")
    @classmethod
    def _expand_columns(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        columns = {name: one if isinstance(one, dict) else {"type": one} for name, one in given.items()}
        return {str(name): {"from": str(JsonPath([str(name)]))} | one for name, one in columns.items()}

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if self.name.count(".") > 1:
            raise Mistake("has too many dots. Write it as schema.table.", "name")
        for part in self.name.split("."):
            _check_identifier(part, "name")
        if self.schema_name in ("tidegate", "information_schema") or self.schema_name.startswith("pg_"):
            raise Mistake(f"the schema '{self.schema_name}' is reserved. Choose another.", "name")
        reserved = RESERVED_COLUMNS | self._period_columns
        for name in self.columns:
            _check_identifier(name, "columns", name)
            if name in reserved:
                raise Mistake(f"this name is reserved. Choose another, with `from: {name}`.", "columns", name)
        return self

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        for name in self.key:
            if name not in self.columns:
                raise Mistake(f"'{name}' is not among the columns. {suggest(name, self.columns)}", "key")
            if self.columns[name].type.base in DOCUMENTS:
                raise Mistake(f"'{name}' is {self.columns[name].type}. Choose a plain column.", "key")
        if len(set(self.key)) < len(self.key):
            raise Mistake("names a column twice. Remove one.", "key")
        if self.writes.follows_keys and not self.key:
            raise Mistake(f"{self.mode} needs a key. Add one, such as `key: [id]`.", "mode")
        if self.on_missing != "keep" and not self.writes.follows_keys:
            fit = " and ".join(name for name, mode in MODES.items() if mode.follows_keys)
            raise Mistake(f"applies to {fit}, not to {self.mode}. Remove it.", "on_missing")
        return self

    @model_validator(mode="after")
    def _check_renames(self) -> Self:
        taken = {*self.columns, *RESERVED_COLUMNS, *self._period_columns}
        for name, column in self.columns.items():
            if (old := column.renamed_from) is not None:
                _check_identifier(old, *(at := ("columns", name, "renamed_from")))
                if old in taken:
                    raise Mistake(
                        f"'{old}' is in use. Rename one column at a time, with a load between.", *at
                    )
                taken.add(old)
        return self

    @model_validator(mode="after")
    def _check_indexes(self) -> Self:
        known = {*self.columns, "_batch", "_read_at", *self._period_columns}
        for at, index in enumerate(self.indexes):
            if not 0 < len(set(index)) == len(index) <= 32:
                raise Mistake("needs 1 to 32 columns, each named once.", "indexes", at)
            for name in index:
                if name not in known:
                    raise Mistake(f"'{name}' is not among the columns. {suggest(name, known)}", "indexes", at)
                if len(index) > 1 and name in self.columns and self.types[name].base in DOCUMENTS:
                    raise Mistake(
                        f"'{name}' is {self.types[name]}. Give it an index of its own.", "indexes", at
                    )
        return self

    @model_validator(mode="after")
    def _check_masks(self) -> Self:
        if mistakes := list(mask_mistakes(self)):
            raise Mistakes(mistakes)
        return self

    @model_validator(mode="after")
    def _adopt_children(self) -> Self:
        if not self.children:
            return self
        if not self.key:
            raise Mistake("each child gets its parent's key. Add one, such as `key: [id]`.", "children")
        taken = set()
        for at, child in enumerate(self.children):
            if child.qualified_name == self.qualified_name or child.short_name in taken:
                raise Mistake(
                    "another table of this file has this name. Choose another.", "children", at, "name"
                )
            taken.add(child.short_name)
            for name in child.columns.keys() & set(self.key):
                advice = (
                    f"is in the parent's key. Choose another name, with `from: {child.columns[name].path}`."
                )
                raise Mistake(advice, "children", at, "columns", name)
        if CHILDREN in self.columns or any(CHILDREN in child.columns for child in self.children):
            raise Mistake(
                f"reserve the name {CHILDREN}. Give that column another, with a `from`.", "children"
            )
        self.columns[CHILDREN] = Derived.model_construct(type=_DIGEST, path=JsonPath([CHILDREN]))
        return self


class Child(Table):
    path: PathText = Field(alias="from")
    """Where the list lies in the parent's record."""
    required: bool = False
    """Make a list that is null or missing a reject, so that the parent keeps its published children."""

    @property
    def short_name(self) -> str:
        return re.sub(r"[^A-Za-z0-9_-]", "_", self.table_name)

    @property
    def holder(self) -> JsonPath:
        """The object that has the list, which may also say that the list is cut short. Else the list."""
        is_inside = len(self.path) > 1 and isinstance(self.path[-1], str)
        return JsonPath(self.path[:-1]) if is_inside else self.path

    @property
    def list_column(self) -> str:
        return f"{self.short_name}[]"

    def below(self, parent: Table) -> Self:
        """With its parent's key before its own columns, and the parent's limits where it sets none."""
        columns: dict[str, Column] = {name: Inherited.like(parent.columns[name]) for name in parent.key}
        for name, column in self.columns.items():
            columns[name] = Derived.like(column) if column.path == INDEX else column
        limits = {"max_rejected", "max_removed", "on_duplicate", "allow_empty"} - self.model_fields_set
        is_marked = parent.writes.has_periods or parent.on_missing == "mark"
        return self.model_copy(
            update={name: getattr(parent, name) for name in limits & parent.model_fields_set}
            | {"columns": columns, "key": self.key and (*parent.key, *self.key)}
            | {"on_missing": "mark" if is_marked else "keep"}
        )

    @classmethod
    def expand(cls, given: Any) -> Any:
        for key in ("mode", "on_missing", "children") if isinstance(given, dict) else ():
            if given.get(key):
                raise Mistake("is for the pipeline's own table, which its children follow. Remove it.", key)
        return super().expand(given)

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        for name, column in self.columns.items():
            if column.parent or column.has_placeholders:
                advice = "a child table takes only its parent's key. Put this column in the parent's table."
                raise Mistake(advice, "columns", name)
        return self


Table.model_rebuild()
