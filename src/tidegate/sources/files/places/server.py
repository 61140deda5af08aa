"""Files on a server. Unlike a bucket, it shows a file while that is still being written."""

import logging
import posixpath
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, ClassVar, Self

from tidegate.config.connections import Connection
from tidegate.errors import BadConfig, BadData, Temporary, explaining_a_full_disk
from tidegate.sources.files.model import FilesSource
from tidegate.sources.files.names import holds_data, is_signal
from tidegate.stores.manifests import Drop

TIMEOUT_SECONDS = 60
LEAST_WATCH_SECONDS, RECENT_WATCH_SECONDS = 2.0, 30.0
"""A file that looks old is watched too, and longer if the server's clock or zone may account for its age."""
_DAY = 86_400
_UNFINISHED = (".part", ".partial", ".filepart", ".tmp", ".crdownload")

log = logging.getLogger(__name__)


class Server(ABC):
    scheme: ClassVar[str]
    default_port: ClassVar[int]
    outages: ClassVar[tuple[type[Exception], ...]]
    """What its client raises when the server or the way to it fails."""

    def __init__(self, source: FilesSource, connection: Connection) -> None:
        self.source, self.connection, self.closing = source, connection, ExitStack()
        self.host, self.port = connection.host or "", connection.port or self.default_port
        self.name = f"The server {self.scheme}://{self.host}:{self.port}"
        self.in_connection = f"in the connection '{source.connection}'"
        if not self.host or "/" in self.host or not connection.login:
            raise BadConfig(f"Give a `host`, such as files.example.com, and a `login` {self.in_connection}.")

    @abstractmethod
    def connect(self) -> Any:
        """An fsspec file system, whose entries have an `mtime`."""

    @abstractmethod
    def download(self, path: str, write: Callable[[bytes], object]) -> None: ...

    def __enter__(self) -> Self:
        with self.closing, self._explained("."):
            self.files = self.connect()
            self.closing = self.closing.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.close()

    def drops(self) -> list[Drop]:
        try:
            return list(self._walk(folder := self.source.folder))
        except FileNotFoundError:
            raise BadConfig(
                f"{self.name} has no folder '{folder}'. Check `pattern`, which starts in the login's"
                " own folder unless it begins with a slash."
            ) from None

    def _walk(self, folder: str) -> Iterator[Drop]:
        """fsspec's own takes a folder that cannot be read for an empty one."""
        for path, entry in self._list(folder).items():
            if entry["type"] == "directory":
                if self._may_hold_matches(path):
                    yield from self._descend(folder, path)
            elif self.source.matches(path) and not path.lower().endswith(_UNFINISHED):
                drop = _as_drop(path, entry) if entry["type"] == "file" else self._look(path)
                yield from [drop] if drop and not is_signal(path, _size(drop)) else []

    def _list(self, folder: str) -> dict[str, dict[str, Any]]:
        with self._explained(folder or "."):
            entries = self.files.ls(folder or ".", detail=True)
        return {folder + posixpath.basename(entry["name"]): entry for entry in entries}

    def _descend(self, folder: str, path: str) -> Iterator[Drop]:
        """FTP has one answer for a folder that is gone and for one that is forbidden."""
        try:
            yield from self._walk(f"{path}/")
        except FileNotFoundError:
            if path in self._list(folder):
                raise self._denied(f"{path}/") from None

    def _may_hold_matches(self, folder: str) -> bool:
        """Others are not opened, as the login may have no right to."""
        below = folder.removeprefix(self.source.folder)
        return holds_data(f"{below}/file") and self.source.leads_into(folder)

    def _look(self, path: str) -> Drop | None:
        """It follows a link."""
        with suppress(FileNotFoundError), self._explained(path):
            entry = self.files.info(path)
            return _as_drop(path, entry) if entry["type"] == "file" else None
        return None

    def finished(self, drops: list[Drop]) -> list[Drop]:
        if not drops:
            return []
        self._watch(drops)
        unchanged = {(drop.name, drop.version) for drop in self.drops()}
        for drop in drops:
            if (drop.name, drop.version) not in unchanged:
                log.info("%r is still being written, so it is left for later.", drop.name)
        return [drop for drop in drops if (drop.name, drop.version) in unchanged]

    def _watch(self, drops: list[Drop]) -> None:
        """Wait until files that do not change meanwhile have been still for `settle`."""
        settle = self.source.settle.total_seconds()
        # A server rounds its times down to the second.
        age = (datetime.now(UTC) - max(drop.dropped_at for drop in drops)).total_seconds() - 1
        seconds = min(settle, max(LEAST_WATCH_SECONDS if age > _DAY else RECENT_WATCH_SECONDS, settle - age))
        log.info("Watching %s files for %.0f s, to see that they are whole.", len(drops), seconds)
        # A server closes a session that is idle for long.
        self.closing.close()
        time.sleep(seconds)
        self.__enter__()

    def fetch(self, drop: Drop, write: Callable[[bytes], object]) -> Drop:
        changing = Temporary(f"{drop.name!r} is being written again. It is read once it is still.", "source")
        gone = BadData("It left the server before it was read.")
        if not (found := self._look(drop.name)):
            raise gone
        if found.version != drop.version and not self.finished([found]):
            raise changing
        size = 0

        def counted(piece: bytes) -> None:
            nonlocal size
            size += len(piece)
            write(piece)

        try:
            with self._explained(drop.name):
                self.download(drop.name, counted)
        except FileNotFoundError:
            raise gone from None
        # Some servers remove a file as soon as it has been fetched.
        if (self._look(drop.name) or found).version != found.version:
            raise changing
        if size != _size(found):
            raise Temporary(
                f"{self.name} sent {size:,} bytes of {drop.name!r}, which is not its size.", "source"
            )
        return found

    def refused_login(self) -> BadConfig:
        return BadConfig(f"{self.name} refused the log-in. Check it {self.in_connection}.", "credentials")

    def _denied(self, path: str) -> BadConfig:
        return BadConfig(f"{self.name} does not let the login read {path!r}. Ask for that right.")

    @contextmanager
    def _explained(self, path: str) -> Iterator[None]:
        try:
            with explaining_a_full_disk():
                yield
        except FileNotFoundError:
            raise
        except PermissionError:
            raise self._denied(path) from None
        except UnicodeDecodeError:
            raise BadData(f"{self.name} has a name in {path!r} that is not UTF-8. Have it renamed.") from None
        except self.outages as error:
            cause = f"{type(error).__name__}: {' '.join(str(error).split())}".rstrip(":. ")
            raise Temporary(f"{self.name} is unavailable ({cause}).", "source") from None


def _as_drop(path: str, entry: dict[str, Any]) -> Drop:
    version = f"{entry['size']}-{entry['mtime']:%Y%m%dT%H%M%S}"
    return Drop(
        name=path, version=version, dropped_at=entry["mtime"], seen_at=entry["mtime"], size=entry["size"]
    )


def _size(drop: Drop) -> int:
    return int(drop.version.partition("-")[0])
