"""The lake as a rebuild sees it."""

from pathlib import Path

from tidegate.stores.lake import Bucket, Lake, MemoryLake


class Overlay(MemoryLake):
    """It reads the real raw bucket, and each of its manifests once. What the stages write stays in memory."""

    def __init__(self, lake: Lake) -> None:
        super().__init__()
        self._real, self.prefix = lake, lake.prefix
        self._manifests: dict[str, bytes | None] = {}

    def disconnect(self) -> None:
        self._real.disconnect()

    def get(self, bucket: Bucket, key: str) -> bytes | None:
        if bucket != "raw":
            return super().get(bucket, key)
        if not key.endswith(".json"):
            return self._real.get(bucket, key)
        if key not in self._manifests:
            self._manifests[key] = self._real.get(bucket, key)
        return self._manifests[key]

    def download(self, bucket: Bucket, key: str, file: Path) -> bool:
        return bucket == "raw" and self._real.download(bucket, key, file)
