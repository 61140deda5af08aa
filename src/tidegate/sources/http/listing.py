"""One list of records in an API, and the request for each of its pages."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Raw

from tidegate.config.paths import READ_AT_FIELD, JsonPath
from tidegate.config.pipeline import Pipeline
from tidegate.config.window import Bound, Cursor, Window
from tidegate.errors import BadData
from tidegate.sources.http.addresses import as_segment, as_text, below, fits_header, with_query
from tidegate.sources.http.api import Api, Page
from tidegate.sources.http.endpoint import Endpoint, Parent
from tidegate.sources.http.exports import Export
from tidegate.sources.http.messages import Request
from tidegate.sources.http.paging import Position
from tidegate.sources.http.placeholders import ABOVE, BOUNDS, Placeholder, fill
from tidegate.stores.batch import Batch, encode
from tidegate.stores.manifests import Gap, Plan
from tidegate.stores.secrets import quotable
from tidegate.transform import times, values
from tidegate.transform.json_body import decode

_LARGEST = 2**53 - 1  # that any JSON reader takes exactly
_A_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_NAME_OF_A_TIME = re.compile(r"(?i)(^|_)(at|ts)$|time|date|created|modified")


@dataclass(frozen=True)
class Listing:
    api: Api
    endpoint: Endpoint
    identity: list[JsonPath] = field(default_factory=list)
    """The fields that tell one record from any other. With none, its bytes do."""
    cursor_path: JsonPath | None = None
    """The field that tells one version of it from another."""
    has_key: bool = True
    """Whether a record that is read twice gives one row."""
    bears_gaps: bool = True
    """The table has a key by which an incomplete read can add and update rows."""
    must_be_whole: bool = False
    """Pages that shift would leave a row missed for good, taken for deleted, or doubled."""
    removes: bool = False
    """A row that this read does not find may be deleted or marked."""
    cursor: Cursor | None = None
    window: Window = field(default_factory=Window)
    starts_early: bool = False
    """An API whose bound is exclusive would else leave out the window's first rows, and so delete them."""
    started_at: datetime = field(default_factory=partial(datetime.now, UTC))
    parent: dict[str, Any] = field(default_factory=dict)
    """The partition's values and, in a child request, the parent's fields."""
    batch: Batch | None = None
    """Where an export that was started is noted."""

    @property
    def is_parent(self) -> bool:
        return isinstance(self.endpoint, Parent)

    @property
    def is_keyed_table(self) -> bool:
        return self.has_key and bool(self.identity) and not self.is_parent

    @cached_property
    def next_in_record(self) -> JsonPath | None:
        """The field of the last record that is the next page's cursor, where paging goes by one."""
        path, depth = getattr(self.endpoint.paginator, "next_path", None), len(self.endpoint.layout.records)
        is_in_last = path and path[: depth + 1] == (*self.endpoint.layout.records, -1)
        return JsonPath(path[depth + 1 :]) if path and is_in_last else None

    @property
    def pages_by_key(self) -> bool:
        return self.next_in_record is not None and self.next_in_record in (*self.identity, self.cursor_path)

    def pages_by_time(self, page: Page) -> bool:
        """By a field of the last record that others may share. It takes a key to read those twice."""
        path = self.next_in_record
        if not (path and page.count and self.has_key) or self.identity == [path]:
            return False
        is_named_so = path == self.cursor_path or _NAME_OF_A_TIME.search(str(path[-1]))
        return bool(is_named_so or _A_TIME.match(str(_picker((path,))(page.records[-1:])[0][0])))

    def times(self, page: Page) -> list[Any]:
        assert self.next_in_record
        return [self.next_in_record.pick([decode(record)])[0] for record in page.records]

    def takes(self, bound: str) -> bool:
        return self.api.source.takes(self.endpoint, bound)

    def windows(self, wide: Window) -> list[Window]:
        """One for each list that is to be asked for."""
        settings = self.api.source.incremental
        if not (self.cursor and settings and settings.step and self.takes("since")):
            return [wide]
        return self.cursor.steps(wide, settings.step, self.started_at)

    def key_in_file(self, name: str) -> str:
        at = next((at for at, one in self.api.source.requests.items() if one is self.endpoint), ())
        return ".".join(["source", *at, name])

    def gap(self, cause: str, key: str) -> Gap:
        return Gap(cause, self.key_in_file(key))

    def fetch(self, position: Position, known: Page | None = None) -> Page:
        request, source = self._request(position), self.api.source
        if source.job and self.endpoint is source and self.batch:
            return Export(self.api, source.job, self.batch, request, self.parent, self.started_at).page()
        is_first = position in (None, self.endpoint.paginator.first())
        return self.api.fetch(self.endpoint, request, known, is_first=is_first)

    def identities(self, records: list[Raw]) -> list[bytes]:
        """For each record, what tells its version from any other."""
        return list(map(encode, zip(*self.fields(records), strict=True)))

    def hashes(self, records: list[Raw]) -> tuple[list[int], list[int]]:
        """Of each record's key, and of its version. They hold for this process only."""
        fields = self.fields(records)
        keys = _hashes(fields if self.cursor_path is None else fields[:-1])
        if not self.is_keyed_table:  # records that differ only in fields which are not used are still two
            return keys, list(map(hash, map(bytes, records)))
        return keys, keys if self.cursor_path is None else _hashes([keys, fields[-1]])

    def fields(self, records: list[Raw]) -> list[list[Any]]:
        """The records' values at each path of the identity, and then at the cursor's."""
        known = self._picker(records) if self.identity or self.cursor_path is not None else []
        return known if self.identity else [list(map(bytes, records)), *known]

    def bound(self, value: Any) -> Bound:
        """A record's value at `cursor_path`, typed. None for one that transform is going to reject."""
        if self.cursor and value is not None:
            with suppress(values.Refusal):
                if self.cursor.is_integer:
                    return values.integer(self.cursor.column.type.base, value)
                return times.convert(self.cursor.column, value)
        return None

    def are_recent(self, records: list[Raw]) -> list[bool]:
        """For each record, whether it changed so lately that the next window is sure to bring it."""
        now = self.cursor.at(self.started_at) if self.cursor and self.cursor_path is not None else None
        if not (self.cursor and now and (since := self.cursor.look_back(now))):
            return [False] * len(records)
        return [(self.bound(value) or since) > since for value in self.fields(records)[-1]]

    @cached_property
    def _picker(self) -> Callable[[list[Raw]], list[list[Any]]]:
        paths = self.identity if self.cursor_path is None else [*self.identity, self.cursor_path]
        return _picker(tuple(paths))

    def _request(self, position: Position) -> Request:
        source, endpoint, paginator = self.api.source, self.endpoint, self.endpoint.paginator
        query, body = (
            fill(one, partial(self._spell, as_text, position)) for one in (endpoint.params, endpoint.body)
        )
        for place, params in (
            (source.incremental and source.incremental.place, self._bound_params),
            (paginator.place, paginator.params(position)),
        ):
            for name, value in params.items():
                if endpoint.in_body(place or None):
                    body = JsonPath.parse(name).put(body, value)
                else:
                    query[name] = value
        address = fill(
            endpoint.url or below(self.api.base, endpoint.path), partial(self._spell, as_segment, position)
        )
        url = paginator.url(position) or with_query(address, query)
        filled = fill(source.headers_of(endpoint), partial(self._spell, _header_value, position))
        headers = {name: _header_value(value) for name, value in filled.items() if value is not None}
        if body is not None:
            body, headers = encode(body), {"Content-Type": "application/json"} | headers
        return Request(endpoint.method, url, body, headers, is_for_file=self._is_for_file)

    @property
    def _is_for_file(self) -> bool | None:
        source, endpoint = self.api.source, self.endpoint
        if endpoint is source and source.job:
            return False
        if endpoint.format:
            return endpoint.format not in ("json", "jsonl")
        return True if endpoint is source and source.file else False if endpoint.records else None

    def _spell(self, as_it_goes: Callable[[Any], str], position: Position, placeholder: Placeholder) -> Any:
        if placeholder.name in self.bounds:
            return as_it_goes(self.bounds[placeholder.name])
        if placeholder.name == self.endpoint.paginator.placeholder:
            if placeholder.is_whole or position is None:  # a number stays one, and no cursor is sent as none
                return position if placeholder.is_whole else ""
            text = as_it_goes(position)
        elif placeholder.name in self.parent:
            text = as_it_goes(self.parent[placeholder.name])
        else:
            return str(placeholder)
        if placeholder.in_graphql and not re.fullmatch(r"[\w.:/@+=-]*", text):
            shown = quotable(repr(text[:80]))
            raise BadData(f"The value {shown} cannot stand in a query's text. Pass it in `variables`.")
        return text

    @cached_property
    def bounds(self) -> dict[str, Any]:
        """As the API takes them."""
        if not ((cursor := self.cursor) and (settings := self.api.source.incremental)):
            return {}
        since, until = cursor.bounds(self.window)
        if settings.step and None not in (since, until):
            return {"since": cursor.spell(since), "until": cursor.spell(cursor.last_before(until))}
        if since is not None:
            since = cursor.spell(cursor.just_before(since) if self.starts_early else since)
        # A text cannot leave its end out. An end at the present would hide the rows that change meanwhile.
        far = _LARGEST if cursor.is_integer else cursor.at(self.started_at + timedelta(days=365))
        return {"since": since, "until": cursor.spell(far if until is None else until, is_end=True)}

    @property
    def _bound_params(self) -> dict[str, Any]:
        names = {end: self.api.source.bound_param(self.endpoint, end) for end in self.bounds}
        return {name: self.bounds[end] for end, name in names.items() if name and getattr(self.window, end)}


def listings(
    api: Api, pipeline: Pipeline, plan: Plan, batch: Batch, partition: dict[str, str]
) -> list[Listing]:
    """One for each level: the parents from the topmost down, and then the list of the records."""
    source, table, cursor = api.source, pipeline.table, pipeline.cursor
    levels = (source.changes if source.changes and not plan.complete else source).levels
    columns = [table.columns[name] for name in table.key or table.columns]
    in_record = cursor and cursor.column.in_record and cursor.column.path != READ_AT_FIELD
    own = Listing(
        api,
        levels[-1],
        identity=[column.path for column in columns if column.in_record and column.path != READ_AT_FIELD],
        cursor_path=cursor.column.path if cursor and in_record else None,
        has_key=bool(table.key),
        bears_gaps=bool(table.key),
        must_be_whole=not table.key or source.takes_since or table.removes,
        removes=table.removes and (plan.complete or table.writes.replaces),
        cursor=cursor,
        window=plan.window,
        starts_early=table.writes.by_window,
        started_at=plan.started_at,
        parent=partition,
        batch=batch,
    )
    found = [_as_parent(own, parent, child) for parent, child in pairwise(levels)] + [own]
    # What the API pages by are then not the records, and are known by their bytes.
    return [
        replace(one, identity=[], cursor_path=None) if one.endpoint.layout.is_nested else one for one in found
    ]


def _as_parent(own: Listing, parent: Endpoint, child: Endpoint) -> Listing:
    source = own.api.source
    identity = [
        path for name, path in child.fields.items() if name not in source.for_each and ABOVE not in path
    ]
    cursor = own.cursor if any(source.takes(parent, bound) for bound in BOUNDS) else None
    has_the_cursor = (
        cursor and cursor.column.parent and child is own.endpoint and ABOVE not in cursor.column.path
    )
    path = cursor.column.path if cursor and has_the_cursor else None
    return replace(own, endpoint=parent, identity=identity, cursor_path=path, has_key=True, cursor=cursor)


def _hashes(columns: list[list[Any]]) -> list[int]:
    with suppress(TypeError):
        return list(map(hash, zip(*columns, strict=True)))
    return _hashes([[str(one) if type(one) in (dict, list) else one for one in column] for column in columns])


@lru_cache(16)
def _picker(paths: tuple[JsonPath, ...]) -> Callable[[list[Raw]], list[list[Any]]]:
    """It decodes only the fields that lead to the paths. A record with no fields is known by its bytes."""
    decode_all = msgspec.json.Decoder(float_hook=str).decode

    def whole(record: Raw) -> list[Any]:
        try:
            value = decode_all(record)
        except (ValueError, RecursionError):
            return [bytes(record)] * len(paths)
        return [path.pick([value])[0] for path in paths]

    def pick_slowly(records: list[Raw]) -> list[list[Any]]:
        rows = list(map(whole, records))
        return [[row[place] for row in rows] for place in range(len(paths))]

    keys = [path[0] if path else None for path in paths]
    if not all(isinstance(key, str) and not re.search(r'[\\"\x00-\x1f]', key) for key in keys):
        return pick_slowly
    names = {path[0]: f"field{place}" for place, path in enumerate(paths)}
    rename = {name: str(key) for key, name in names.items()}
    struct = msgspec.defstruct("Fields", [(name, Any, None) for name in rename], rename=rename, gc=False)
    decode = msgspec.json.Decoder(struct, float_hook=str).decode

    def pick(records: list[Raw]) -> list[list[Any]]:
        try:
            found = list(map(decode, records))
        except (ValueError, RecursionError):
            return pick_slowly(records)
        return [JsonPath(path[1:]).pick(list(map(attrgetter(names[path[0]]), found))) for path in paths]

    return pick


def _header_value(value: Any) -> str:
    if not fits_header(text := as_text(value)):
        raise BadData(f"The value {quotable(repr(text[:80]))} cannot stand in a header.")
    return text
