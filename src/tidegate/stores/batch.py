"""One batch of one pipeline, and its objects in the lake."""

import hashlib
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

import msgspec

from tidegate.config.connections import Connection, store_connection
from tidegate.config.project import Definition
from tidegate.errors import BadConfig, BadData, NoSuchBatch, StageMissing
from tidegate.stores.lake import Bucket, Lake
from tidegate.stores.manifests import FORMAT, Manifest
from tidegate.stores.warehouse import Warehouse

M = TypeVar("M", bound=Manifest)
S = TypeVar("S", bound=msgspec.Struct)

encode = msgspec.json.Encoder(decimal_format="number").encode


def new_batch_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"


def check_batch_id(batch_id: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._:+-]{0,127}", batch_id):
        raise BadConfig(f"{batch_id!r} is not a batch id. Use up to 128 letters, digits and . _ : + -.")


def command_for(action: str, name: str, batch_id: str) -> str:
    """For a message. A further table, `NAME.TABLE`, is worked on through its pipeline."""
    return f"tidegate {action} {name.partition('.')[0]} --batch {batch_id}"


@dataclass(frozen=True)
class Batch:
    pipeline: str
    id: str
    lake: Lake
    warehouse: Warehouse
    scratch: Path
    """A local folder, which spares the stages of one process from fetching what they have just stored."""
    written: set[str] = field(default_factory=set, compare=False)
    """The keys of the manifests that it and its siblings have written."""
    is_new: bool = False
    """Its folder is known to have been empty, so the lake is asked only for manifests in `written`."""

    def sibling(self, batch_id: str, *, is_new: bool = False) -> "Batch":
        return replace(self, id=batch_id, is_new=is_new)

    def of(self, table: Definition) -> "Batch":
        """Each further table of a batch has its objects and its audit row under a name of its own."""
        return replace(self, pipeline=table.name, is_new=False)

    def key(self, filename: str) -> str:
        return f"{self.pipeline}/{self.id}/{filename}"

    def write(self, manifest: Manifest) -> None:
        self.lake.put(manifest.bucket, self.key(manifest.filename), encode(manifest))
        self.written.add(self.key(manifest.filename))

    def delete(self, kind: type[Manifest]) -> None:
        """Only if it is there, since a versioned bucket would keep a marker even of nothing."""
        if self._stored(kind) is not None:
            self.lake.delete(kind.bucket, self.key(kind.filename))

    def read(self, kind: type[M]) -> M | None:
        content = self._stored(kind)
        return None if content is None else self._decode(kind, content)

    def _stored(self, kind: type[Manifest]) -> bytes | None:
        key = self.key(kind.filename)
        return None if self.is_new and key not in self.written else self.lake.get(kind.bucket, key)

    def _decode(self, kind: type[M], content: bytes) -> M:
        where = f"{self.lake.name(kind.bucket)}/{self.key(kind.filename)}"
        try:
            if (found := msgspec.json.decode(content, type=Manifest).format) > FORMAT:
                raise BadConfig(
                    f"{where} has format {found}, and this release reads {FORMAT}. Upgrade Tidegate."
                )
            return _named(msgspec.json.Decoder(kind, float_hook=Decimal).decode(content), self.pipeline)
        except msgspec.DecodeError as error:
            raise BadData(f"{where} is damaged ({error}). Start a new batch.") from None

    def require(self, kind: type[M], stage: str) -> M:
        """The manifest of an earlier stage."""
        return self.require_with_digest(kind, stage)[0]

    def require_with_digest(self, kind: type[M], stage: str) -> tuple[M, str]:
        """The digest is of the stored bytes, so it outlasts a release that gives the manifest more fields."""
        if (content := self._stored(kind)) is None:
            if not self.exists():
                raise NoSuchBatch(self.pipeline, self.id)
            command = command_for(stage, self.pipeline, self.id)
            expired = "" if kind.bucket == "raw" else ", or what that left has expired"
            raise StageMissing(f"Batch {self.id} has not passed {stage}{expired}. Run `{command}`.", stage)
        return self._decode(kind, content), hashlib.sha256(content).hexdigest()

    def exists(self) -> bool:
        return self.lake.has_any("raw", self.key(""))

    def stage_file(self, file: Path, bucket: Bucket = "staged") -> str:
        """Store a file under a name that vouches for its content."""
        filename = f"{file.stem}-{_file_digest(file)}{file.suffix}"
        self.lake.upload(bucket, self.key(filename), file)
        file.replace(self.scratch / filename)
        return filename

    def staged_file(self, filename: str, bucket: Bucket = "staged") -> Path:
        file = self.scratch / filename
        if not file.exists():
            fetched = self.scratch / "download"
            found = self.lake.download(bucket, self.key(filename), fetched)
            if not found or _file_digest(fetched) not in filename:
                fix = f"Make it again with `{command_for('replay', self.pipeline, self.id)}`."
                raise BadData(
                    f"The {bucket} data of batch {self.id} {'was changed' if found else 'is gone'}."
                    f" {fix if bucket == 'staged' else 'Start a new run.'}"
                )
            fetched.replace(file)
        return file


def open_batch(
    pipeline: str, batch_id: str, scratch: Path = Path(), find: Callable[[str], Connection] = store_connection
) -> Batch:
    """To read and write only manifests needs no `scratch`."""
    warehouse = Warehouse(find("warehouse"))
    return Batch(pipeline, batch_id, Lake(find("lake")), warehouse, scratch)


def _named(part: S, name: str) -> S:
    """A manifest has the name that its pipeline had then. It stays so, since its digest is kept."""
    if plan := getattr(part, "plan", None):
        return msgspec.structs.replace(part, plan=_named(plan, name))
    if (definition := getattr(part, "definition", None)) and definition.name != name:
        return msgspec.structs.replace(part, definition=replace(definition, name=name))
    return part


def _file_digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def try_of_run(batch: str, run_digest: str) -> str:
    """A run that is cleared gets a new batch each time. Their ids end alike."""
    return f"{batch}-r{run_digest[:8]}"


def run_mark(batch: str) -> str | None:
    found = re.search("-r[0-9a-f]{8}$", batch)
    return found[0] if found else None
