"""Where work runs. There is one level of parallelism, and results do not depend on it."""

import atexit
import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar
from warnings import catch_warnings, filterwarnings

import joblib
from threadpoolctl import threadpool_limits

from vfml.errors import InputError, require_extra, require_number
from vfml.progress import console, track

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Engine:
    """This machine's cores. Results do not depend on how many are used.

    Parameters
    ----------
    jobs
        How many to use; by default all.

    Examples
    --------
    >>> Engine(2).workers
    2
    """

    jobs: int | None = None

    def __post_init__(self) -> None:
        if self.jobs != -1:  # joblib's word for all
            require_number("engine.jobs", self.jobs, at_least=1, whole=True, optional=True)

    @property
    def workers(self) -> int:
        """How many jobs run at once."""
        return joblib.cpu_count() if self.jobs in (None, -1) else self.jobs

    def map(
        self, function: Callable[[T], R], items: Sequence[T], *, label: str | None = None, threads: bool = False
    ) -> Generator[R, None, None]:
        """Yield ``function(item)`` in order, with a progress bar if there is a ``label``.

        ``threads`` says that the function mostly runs without the GIL, which saves starting processes.
        Closing the generator cancels what has not run. Linear algebra gets one thread per worker.
        """
        with closing(self._map(function, items, threads)) as results:
            yield from track(results, label, len(items)) if label else results

    def close(self) -> None:
        """Release the workers."""

    def _map(self, function: Callable[[T], R], items: Sequence[T], threads: bool) -> Generator[R, None, None]:
        jobs = max(1, min(self.workers, len(items)))
        processes = {"backend": "loky", "inner_max_num_threads": 1, "initializer": _serve, "initargs": (os.getpid(),)}
        backend = {"backend": "threading"} if threads else processes
        with joblib.parallel_config(**backend):
            parallel = joblib.Parallel(jobs, return_as="generator")
        with threadpool_limits(1), catch_warnings():
            filterwarnings("ignore", message=".*adjusting the input task iterator")  # stopping early is intended
            filterwarnings("ignore", message="A worker stopped")  # joblib replaces one that grew by importing torch
            yield from parallel(joblib.delayed(function)(item) for item in items)


def _serve(parent: int) -> None:
    """In a worker process: leave Ctrl-C and progress to the parent, and end when it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    console.quiet = True
    gc.set_threshold(100_000)
    atexit.register(os._exit, 0)  # the parent waits for this, and unloading the libraries takes a second
    threading.Thread(target=watch, daemon=True).start()


@dataclass
class DaskEngine(Engine):
    """A dask.distributed cluster. It needs the extra ``dask``, and connects when it is first used.

    Parameters
    ----------
    jobs
        The workers of a local cluster; by default one for each core.
    address
        A scheduler's. Without one, a local cluster starts, and runs until ``close``.

    Examples
    --------
    >>> DaskEngine(address="tcp://head:8786")
    DaskEngine(jobs=None, address='tcp://head:8786')
    """

    address: str | None = None

    @cached_property
    def _client(self) -> Any:
        require_extra("distributed", "dask", "engine=dask", "use engine=local")
        from distributed import Client

        if self.address is None:
            return Client(n_workers=self.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        try:
            return Client(self.address, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at engine.address={self.address} ({error}). "
                "Start one with `dask scheduler`, or leave the address out for a local cluster."
            ) from None

    def close(self) -> None:
        if client := self.__dict__.pop("_client", None):
            client.close()

    def _map(self, function: Callable[[T], R], items: Sequence[T], threads: bool) -> Generator[R, None, None]:
        client = self._client
        slots = max(1, sum(client.nthreads().values()))
        size = max(1, len(items) // (32 * slots))
        with catch_warnings():
            filterwarnings("ignore", message="Sending large graph")
            # As a task and not scattered data, the scheduler can make it again when a worker dies.
            shared = client.submit(_Batch, _Opaque(function), pure=False)
        submitted: Iterator[Any] = (
            client.submit(_Batch.run, shared, _Opaque(items[start : start + size]), pure=False)
            for start in range(0, len(items), size)
        )
        running = deque(islice(submitted, 4 * slots))
        try:
            while running:
                results = running.popleft().result()
                running.extend(islice(submitted, 1))
                yield from results
        finally:
            client.cancel([*running, shared])


class _Opaque:
    """Keeps Dask from looking for task keys inside a value."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Batch:
    def __init__(self, function: _Opaque) -> None:
        self.function = function.value

    def run(self, items: _Opaque) -> list[Any]:
        with threadpool_limits(1):
            return [self.function(item) for item in items.value]
