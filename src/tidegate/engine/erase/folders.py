"""The objects of each batch in a bucket, with all their versions."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from typing import IO

from tidegate.stores.batch import Batch
from tidegate.stores.lake import Bucket, Lake
from tidegate.stores.versions import Version, remove, versions_under


@dataclass(frozen=True)
class Folder:
    batch: Batch
    remover: Lake
    bucket: Bucket
    versions: list[Version]
    """Each object's, oldest first."""

    @property
    def written_at(self) -> datetime:
        return max(one.written_at for one in self.versions)

    def name_of(self, version: Version) -> str:
        return version.key.removeprefix(self.batch.key(""))

    def current(self) -> list[Version]:
        return [one for one in self.versions if one.is_latest and not one.is_marker]

    def listed_again(self) -> "Folder":
        return replace(self, versions=versions_under(self.remover, self.bucket, self.batch.key("")))

    @contextmanager
    def opened(self, version: Version) -> Iterator[IO[bytes]]:
        lake = self.batch.lake
        with tempfile.TemporaryFile() as file:
            with lake.explained(self.bucket, version.key):
                found = lake.client.get_object(
                    Bucket=lake.name(self.bucket), Key=version.key, VersionId=version.id
                )
                file.writelines(found["Body"].iter_chunks(2**22))
            file.seek(0)
            yield file

    def remove(self, is_doomed: Callable[[Version], bool] = bool) -> int:
        """Manifests go first, so that a kill leaves none that names what is gone."""
        doomed = sorted(filter(is_doomed, self.versions), key=lambda one: not one.key.endswith(".json"))
        return remove(self.remover, self.bucket, doomed)["versions"]


def folders(of: Batch, remover: Lake, bucket: Bucket) -> Iterator[Folder]:
    """Those of a pipeline and of its further tables, or of a mart."""
    for prefix in (f"{of.pipeline}/", f"{of.pipeline}."):
        # A listing goes on from the last version that it gave, which must still be there.
        versions = versions_under(remover, bucket, prefix)
        for path, found in groupby(versions, lambda one: one.key.split("/")[:-1][:2]):
            if len(path) == 2 and not path[1].startswith("_"):
                yield Folder(replace(of, pipeline=path[0], id=path[1]), remover, bucket, list(found))
