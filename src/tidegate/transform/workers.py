"""Spreads work over the cores that a process may use. Threads would take turns at Python's lock."""

import math
import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, cycle, islice, starmap
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar

from tidegate.errors import Temporary, TidegateError

T = TypeVar("T")

CPU_LIMIT = Path("/sys/fs/cgroup/cpu.max")
_MOST_WORKERS = 8  # more would wait for the one process that takes their results


def cores() -> int:
    """How many workers can run at once. They are forks, since imports would take a new process a second."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 1
    count = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    with suppress(OSError, ValueError):  # there is no limit
        quota, period = map(int, CPU_LIMIT.read_text().split())
        return min(count, math.ceil(quota / period))
    return count


@contextmanager
def in_turn(tasks: Sequence[Callable[[], Iterable[T]]], count: int) -> Iterator[Iterator[T]]:
    """Yields what the tasks yield, in order. A worker waits until its result is taken, so none pile up."""
    context = multiprocessing.get_context("fork")
    workers: dict[Connection, BaseProcess] = {}
    with ExitStack() as stack:
        for first in range(min(count, len(tasks))):
            ours, theirs = context.Pipe()
            stack.enter_context(ours)
            arguments = (tasks[first::count], theirs, [*workers, ours])
            workers[ours] = worker = context.Process(target=_work, args=arguments, daemon=True)
            with theirs:
                worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)
        yield chain.from_iterable(starmap(_results, islice(cycle(workers.items()), len(tasks))))


def _results(pipe: Connection, worker: BaseProcess) -> Iterator[Any]:
    while True:
        try:
            result = pipe.recv()
        except (EOFError, OSError):
            worker.join()
            message = f"A process that types the records ended with code {worker.exitcode}."
            raise Temporary(message, "killed") from None
        if result is None:
            return
        if isinstance(result, Exception):
            raise result
        yield result


def _work(tasks: Sequence[Callable[[], Iterable[T]]], pipe: Connection, others: list[Connection]) -> None:
    for other in others:
        other.close()  # so that the pipe breaks if the parent is killed
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    with suppress(ConnectionError):
        try:
            for task in tasks:
                for result in task():
                    pipe.send(result)
                pipe.send(None)
        except TidegateError as error:
            pipe.send(error)
        except Exception:  # noqa: BLE001 - the parent reports it, with any secret masked
            pipe.send(RuntimeError(traceback.format_exc()))
