"""A batch's verdict, report and failing rows, from a lake that is given only seconds to answer."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

import msgspec

from tidegate.config.connections import read_connection
from tidegate.errors import BadConfig, BadData, Temporary
from tidegate.status.spreadsheet import as_csv
from tidegate.stores import failing_rows
from tidegate.stores.batch import check_batch_id
from tidegate.stores.lake import Lake
from tidegate.stores.manifests import REPORT, Verdict

T = TypeVar("T")

LAKE_SECONDS = 5


def read_report(name: str, batch: str) -> bytes | None:
    return _from_reports(f"{name}/{batch}/{REPORT}") if _is_batch_id(batch) else None


def count_failing_rows(name: str, batch: str) -> int:
    verdict = read_verdict(name, batch) if _is_batch_id(batch) else None
    return verdict.failing if verdict else 0


def read_failing_rows(name: str, batch: str) -> Iterator[bytes] | None:
    """As a CSV file."""
    if not _is_batch_id(batch) or not (verdict := read_verdict(name, batch)) or not verdict.failing:
        return None
    lake, key = Lake(read_connection("lake"), is_urgent=True), f"{name}/{batch}/{failing_rows.FILENAME}"
    rows = with_timeout(partial(failing_rows.read, lake, key))
    return None if rows is None else as_csv(verdict.findings, rows)


def _is_batch_id(batch: str) -> bool:
    try:
        check_batch_id(batch)
    except BadConfig:
        return False
    return True


def read_verdict(name: str, batch: str) -> Verdict | None:
    content = _from_reports(key := f"{name}/{batch}/{Verdict.filename}")
    try:
        return msgspec.json.decode(content, type=Verdict) if content else None
    except msgspec.DecodeError as error:
        raise BadData(f"{key} is damaged ({error}).") from None


def _from_reports(key: str) -> bytes | None:
    return with_timeout(lambda: Lake(read_connection("lake"), is_urgent=True).get("reports", key))


def with_timeout(read: Callable[[], T]) -> T:
    """Even an urgent client tries twice, which is longer than anybody waits for a page."""
    answer: Future[T] = Future()

    def work() -> None:
        try:
            answer.set_result(read())
        except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
            answer.set_exception(error)

    # Not an executor, whose threads would keep a command from ending.
    threading.Thread(target=work, daemon=True).start()
    try:
        return answer.result(LAKE_SECONDS)
    except TimeoutError:
        raise Temporary(f"The lake did not answer within {LAKE_SECONDS} s.", "lake") from None
