"""Files in the drop bucket, or in another that speaks S3. An object shows only once it is whole."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime

from tidegate.config.connections import Connection
from tidegate.errors import BadConfig, BadData, Code
from tidegate.sources.files.model import FilesSource
from tidegate.sources.files.names import is_signal
from tidegate.sources.files.text import BLOCK
from tidegate.stores.lake import Lake
from tidegate.stores.manifests import Drop


@dataclass(frozen=True)
class Bucket:
    source: FilesSource
    lake: Lake

    def drops(self) -> list[Drop]:
        pages = self.lake.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.lake.name("drop"), Prefix=self.source.folder
        )
        with self.lake.explained("drop"):
            found = [
                one for page in pages for one in page.get("Contents", []) if self.source.matches(one["Key"])
            ]
        return [
            as_drop(one["Key"], one["ETag"], one["LastModified"], one["Size"])
            for one in found
            if not is_signal(one["Key"], one["Size"])
        ]

    def finished(self, drops: list[Drop]) -> list[Drop]:
        return drops

    def fetch(self, drop: Drop, write: Callable[[bytes], object]) -> Drop:
        with self.lake.explained("drop", drop.name):
            try:
                answer = self.lake.client.get_object(Bucket=self.lake.name("drop"), Key=drop.name)
            except self.lake.client.exceptions.NoSuchKey:
                raise BadData("It left the bucket before it was read.") from None
            for piece in answer["Body"].iter_chunks(BLOCK):
                write(piece)
        return as_drop(drop.name, answer["ETag"], answer["LastModified"], answer["ContentLength"])


class _Elsewhere(Lake):
    """Its failures are the source's, and must not pass for an outage of the lake."""

    called, name_key = "The store", "bucket"
    code: Code = "source"

    def __init__(self, connection: Connection, connection_id: str) -> None:
        super().__init__(connection, connection_id=connection_id)
        self._bucket = str(connection.extras["bucket"])

    def name(self, bucket: str) -> str:
        return self._bucket


def other_bucket(source: FilesSource, connection: Connection) -> AbstractContextManager[Bucket]:
    if not connection.extras.get("bucket"):
        raise BadConfig(f"The connection '{source.connection}' names no bucket. Add `bucket` to its `extra`.")
    if source.pattern.startswith("/"):
        raise BadConfig(f"A path in a bucket starts with no slash. Remove it from {source.pattern}.")
    return nullcontext(Bucket(source, _Elsewhere(connection, str(source.connection))))


def as_drop(name: str, tag: str, modified: datetime, size: int | None = None) -> Drop:
    return Drop(name=name, version=tag.strip('"'), dropped_at=modified, seen_at=modified, size=size)
