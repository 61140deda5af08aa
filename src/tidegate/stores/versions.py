"""The versions of the lake's objects. A plain delete frees nothing there: it only adds a marker."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, groupby
from operator import attrgetter

from tidegate.stores.lake import Bucket, Lake

Removed = dict[str, int]


@dataclass(frozen=True, slots=True)
class Version:
    key: str
    id: str
    written_at: datetime
    size: int
    is_latest: bool
    is_marker: bool


def histories(lake: Lake, bucket: Bucket, prefix: str = "") -> Iterator[list[Version]]:
    """The versions of each key, oldest first, in the order of the keys."""
    for _, versions in groupby(_listed(lake, bucket, prefix), attrgetter("key")):
        # S3's times are too coarse to tell all of them apart, so those that are level keep its order.
        yield sorted(versions, key=attrgetter("is_latest", "written_at"), reverse=True)[::-1]


def versions_under(lake: Lake, bucket: Bucket, prefix: str) -> list[Version]:
    return list(chain.from_iterable(histories(lake, bucket, prefix)))


def remove(lake: Lake, bucket: Bucket, versions: Iterable[Version]) -> Removed:
    """Remove them in order, so that a run that is cut short never lets an older version show again."""
    # A listing goes on from the last version that it gave, which must still be there.
    doomed = list(versions)
    with lake.explained(bucket):
        for version in doomed:
            lake.client.delete_object(Bucket=lake.name(bucket), Key=version.key, VersionId=version.id)
    return {"versions": len(doomed), "bytes": sum(version.size for version in doomed)}


def _listed(lake: Lake, bucket: Bucket, prefix: str) -> Iterator[Version]:
    pages = lake.client.get_paginator("list_object_versions")
    with lake.explained(bucket):
        for page in pages.paginate(Bucket=lake.name(bucket), Prefix=prefix):
            found = [
                Version(
                    key=one["Key"],
                    id=one["VersionId"],
                    written_at=one["LastModified"],
                    size=one.get("Size", 0),  # type: ignore[arg-type]
                    is_latest=one["IsLatest"],
                    is_marker=is_marker,
                )
                for is_marker, listed in ((False, page.get("Versions")), (True, page.get("DeleteMarkers")))
                for one in listed or ()
            ]
            yield from sorted(found, key=attrgetter("key"))
