"""Spreads work over the cores that a process may use. Threads would take turns at Python's lock."""

import ctypes
import math
import multiprocessing
import os
import signal
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar

from tidegate.errors import Temporary, TidegateError, explaining_a_full_disk

J = TypeVar("J")
T = TypeVar("T")

CGROUP = Path("/sys/fs/cgroup")
_MOST_WORKERS = 4  # each holds about 110 MiB, and more if pages are large
_MEMORY_FOR_EACH = 512 * 2**20
_PR_SET_PDEATHSIG = 1


def cores() -> int:
    """How many workers can run at once. They are forks, since imports would take a new process a second."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 1
    counts = [len(os.sched_getaffinity(0)), _MOST_WORKERS]
    if cpu := _limit("cpu.max") or _limit("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        counts.append(math.ceil(cpu[0] / cpu[1]))
    if memory := _limit("memory.max") or _limit("memory/memory.limit_in_bytes"):
        counts.append(max(1, memory[0] // _MEMORY_FOR_EACH))
    return min(counts)


def _limit(*files: str) -> list[int]:
    """The numbers in these files, if they set a limit. Each version of cgroups has its own files."""
    with suppress(OSError):
        words = [word for file in files for word in (CGROUP / file).read_text().split()]
        if all(map(str.isdigit, words)):
            return list(map(int, words))
    return []


@contextmanager
def in_turn(work: Callable[[J], Iterable[T]], jobs: Iterable[J], count: int) -> Iterator[Iterator[T]]:
    """Yields what the work yields for each job, in order. The jobs may still be coming.

    A worker waits until its result is taken, so none pile up.
    """
    context = multiprocessing.get_context("fork")
    workers: dict[Connection, BaseProcess] = {}
    with ExitStack() as stack:
        for _ in range(count):
            ours, theirs = context.Pipe()
            stack.enter_context(ours)
            arguments = (work, theirs, [*workers, ours])
            workers[ours] = worker = context.Process(target=_work, args=arguments, daemon=True)
            with theirs:
                worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)
        yield _results(jobs, workers)


def _results(jobs: Iterable[object], workers: dict[Connection, BaseProcess]) -> Iterator[Any]:
    owing: deque[Connection] = deque()

    def collected(leave: int) -> Iterator[Any]:
        while len(owing) > leave:
            pipe = owing.popleft()
            while (result := receive(pipe, workers[pipe])) is not None:
                yield result

    for job, pipe in zip(jobs, cycle(workers)):
        with suppress(ConnectionError):  # `receive` says why
            pipe.send(job)
        owing.append(pipe)
        yield from collected(len(workers))
    yield from collected(0)


def _work(work: Callable[[Any], Iterable[T]], pipe: Connection, others: list[Connection]) -> None:
    # A run kills its second process, and a worker that waits for the lake would not see its pipe break.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    with as_worker(pipe, others):
        while True:
            for result in work(pipe.recv()):
                pipe.send(result)
            pipe.send(None)


def receive(pipe: Connection, worker: BaseProcess) -> Any:
    """What a worker sends next. Its failure, or its end, is raised."""
    try:
        result = pipe.recv()
    except (EOFError, OSError):
        worker.join()
        message = f"A process that types the records ended with code {worker.exitcode}."
        advice = " It may have run out of memory. If it happens again, give the task more."
        raise Temporary(message + advice * (worker.exitcode == -signal.SIGKILL), "killed") from None
    if isinstance(result, Exception):
        raise result
    return result


@contextmanager
def as_worker(pipe: Connection, parents_ends: Iterable[Connection]) -> Iterator[None]:
    """Around all that a worker does. A failure goes to the parent."""
    for end in parents_ends:
        end.close()  # so that the pipe breaks if the parent is killed
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    multiprocessing.current_process().daemon = False  # so that it may have workers of its own
    with suppress(ConnectionError):
        try:
            with explaining_a_full_disk():
                yield
        except TidegateError as error:
            pipe.send(error)
        except Exception as error:  # noqa: BLE001 - the parent reports it, with any secret masked
            fault = RuntimeError(f"{type(error).__name__}: {error}")  # not every error can be pickled
            fault.add_note(traceback.format_exc())
            pipe.send(fault)
