"""Run jobs on any joblib backend, with progress, sending the data to each worker once.

A worker's warnings, and its death, reach the caller as they would with one job.
"""

import mmap
import os
import pickle
import socket
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import joblib
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from .. import _validation as validation
from .._data.dataset import Dataset
from .._typing import Params, Table
from .wrappers import without_autolog

Key = TypeVar("Key")
Task = TypeVar("Task")
Result = TypeVar("Result")
Packed = NDArray[np.uint8]
Heard: TypeAlias = tuple[Warning, str, int]  # A warning, and its file and line.

_MAX_SUSPECTS = 40


def _reopens_faithfully(array: NDArray[np.generic]) -> bool:
    """Tell whether a worker would see this array's numbers.

    joblib sends a view of a memory map as a place in its file. That loses changes that were never
    written there, and misreads a view whose order is not the file's.
    """
    root: object = array
    while (base := getattr(root, "base", None)) is not None and not isinstance(base, mmap.mmap):
        root = base
    if not isinstance(root, np.memmap):
        return True
    in_order = array.flags.c_contiguous and root.flags.c_contiguous
    return (
        in_order
        and root.mode != "c"
        and root.filename is not None
        and os.path.exists(root.filename)
    )


def _sendable(X: Table) -> Table:
    """Return an array or a sparse matrix as it is, or a copy in memory where that is safer."""
    if isinstance(X, np.ndarray):
        return X if _reopens_faithfully(X) else np.array(X)
    matrix: Any = X
    arrays = matrix.data, matrix.indices, matrix.indptr
    if all(map(_reopens_faithfully, arrays)):
        return X
    return type(matrix)(tuple(map(np.array, arrays)), shape=matrix.shape)


def _pack(data: Dataset) -> tuple[Table | None, Packed]:
    """Put all but a plain X into one byte array.

    joblib sends a large top-level array once, but copies into every task a list, a frame of
    strings or of many small blocks, and on Dask an array inside another object.
    """
    plain = issparse(data.X) or (isinstance(data.X, np.ndarray) and not data.X.dtype.hasobject)
    X = _sendable(data.X) if plain else None
    rest = replace(data, X=data.X if X is None else (), subgroups=None)
    wrapped = joblib.wrap_non_picklable_objects(rest, keep_wrapper=False)
    return X, np.frombuffer(pickle.dumps(wrapped), dtype=np.uint8)


def _identity(value: Result) -> Result:
    return value


def _process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


def _portable(warning: Warning | str) -> Warning:
    """Return a warning that the caller can unpickle."""
    try:
        return pickle.loads(pickle.dumps(warning))
    except Exception:
        return UserWarning(f"{type(warning).__name__}: {warning}")


@dataclass(frozen=True, slots=True)
class _Call(Generic[Task, Result]):
    """A few tasks, and the caller's warning filters. One that makes an error fails a member."""

    ticket: int
    function: Callable[[Task, Dataset], Result]
    tasks: list[Task]
    process: tuple[str, int]
    filters: Any


Answer: TypeAlias = tuple[int, list[Any], list[Heard]]  # A call's ticket, results and warnings.


def _run(call: _Call[Task, Result], X: Table | None, packed: Packed) -> Answer:
    """Unpack the data in a worker, and run the tasks. In another process, collect the warnings."""
    data = pickle.loads(packed.data)
    data = data if X is None else replace(data, X=X)
    if call.process == _process():
        return call.ticket, [call.function(task, data) for task in call.tasks], []
    with warnings.catch_warnings(record=True) as caught:
        warnings.resetwarnings()
        warnings.filters.extend(call.filters)  # type: ignore[attr-defined]
        results = [call.function(task, data) for task in call.tasks]
    return call.ticket, results, [(_portable(w.message), w.filename, w.lineno) for w in caught]


class _DaskBackend(Protocol):
    """The public side of joblib's backend for Dask."""

    client: Any
    submit_kwargs: Params

    def retrieval_context(self) -> AbstractContextManager[None]: ...


def _run_on_dask(
    config: Params, call: _Call[Task, Result], X: Table | None, packed: Packed
) -> Answer:
    with config_context(**config), joblib.parallel_config(backend="dask"):
        return _run(call, X, packed)


Runner: TypeAlias = Callable[[Iterator[_Call[Any, Any]]], Iterator[Answer]]


def _dask_runner(backend: _DaskBackend, data: Dataset, n_workers: int) -> Runner:
    """Go to the cluster's client itself: joblib waits for ever for a task that Dask gave up on.

    The data are the result of a task, which the scheduler can run again. What is scattered would
    be lost, and the fit with it, if the worker that holds it died.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = [backend.client.submit(_identity, part, pure=False) for part in _pack(data)]

    def run(calls: Iterator[_Call[Any, Any]]) -> Iterator[Answer]:
        executor, config = backend.client.get_executor(pure=False), get_config()
        running: set[Future[Answer]] = set()
        try:
            with backend.retrieval_context():  # Inside a worker, this frees its thread.
                while running := running | {
                    executor.submit(_run_on_dask, config, call, *shared, **backend.submit_kwargs)
                    for call in islice(calls, 2 * n_workers - len(running))
                }:
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    while done:
                        yield done.pop().result()
        finally:
            executor.shutdown(wait=False)

    return run


def _joblib_runner(stack: ExitStack, data: Dataset, n_jobs: int | None, n_workers: int) -> Runner:
    try:
        parallel = Parallel(n_jobs, return_as="generator_unordered")
    except ValueError:  # The backend cannot stream, so progress advances in waves.
        parallel = Parallel(n_jobs)
    shared = _pack(data)
    stack.enter_context(parallel)

    def run(calls: Iterator[_Call[Any, Any]]) -> Iterator[Answer]:
        for wave in _chunks(calls, 8 * n_workers) if parallel.return_as == "list" else [calls]:
            yield from parallel(delayed(_run)(call, *shared) for call in wave)

    return run


def _is_death(error: Exception) -> bool:
    """Tell whether this is how loky or Dask says that a task's worker died."""
    return any(kind.__name__ in ("BrokenExecutor", "KilledWorker") for kind in type(error).__mro__)


def _name_the_suspects(error: Exception, tasks: list[Task]) -> RuntimeError:
    """Say which tasks were unfinished when a worker died, the oldest first."""
    listed = "".join(f"\n  {task}" for task in tasks[:_MAX_SUSPECTS])
    text = (
        f"A worker died, as from a crash or a lack of memory, with these in flight:{listed}"
        + f"\n  and {len(tasks) - _MAX_SUSPECTS:,} more" * (len(tasks) > _MAX_SUSPECTS)
        + "\nFit them on their own to find the cause, or lower n_jobs to leave more memory."
    )
    if not isinstance(error, RuntimeError):
        return RuntimeError(text)
    validation.extend_message(error, text)
    return error


class Workers:
    """Maps functions of (task, data) over tasks, here or through a backend."""

    def __init__(self, data: Dataset, count: int, runner: Runner | None) -> None:
        self.data, self.count = data, count
        self.advance: Callable[[], object] = lambda: None
        self.expect: Callable[[int], object] = lambda n_more: None  # Than were announced.
        self._runner = runner

    def map(
        self,
        function: Callable[[Task, Dataset], Result],
        tasks: Iterable[tuple[Key, Task]],
        n_tasks: int = 0,
    ) -> Iterator[tuple[Key, Result]]:
        """Yield each task's key and result, in any order.

        Given their number, they go several at a time, but so that each worker gets many turns.
        """
        if self._runner is None:
            results: Iterator[tuple[Key, Result]] = (
                (key, function(task, self.data)) for key, task in tasks
            )
        else:
            size = min(max(n_tasks // (8 * self.count), 1), 32)
            results = self._map_in_parallel(self._runner, function, _chunks(tasks, size))
        for result in results:
            self.advance()
            yield result
            del result  # It may hold a model.

    def _map_in_parallel(
        self,
        runner: Runner,
        function: Callable[[Task, Dataset], Result],
        chunks: Iterable[list[tuple[Key, Task]]],
    ) -> Iterator[tuple[Key, Result]]:
        in_flight: dict[int, list[tuple[Key, Task]]] = {}
        filters = joblib.wrap_non_picklable_objects(list(warnings.filters), keep_wrapper=False)

        def calls() -> Iterator[_Call[Task, Result]]:
            for ticket, chunk in enumerate(chunks):
                in_flight[ticket] = chunk
                yield _Call(ticket, function, [task for _, task in chunk], _process(), filters)

        try:
            for ticket, results, heard in runner(calls()):
                for warning, filename, line in heard:  # They have passed the filters already.
                    warnings.showwarning(warning, type(warning), filename, line)
                yield from zip((key for key, _ in in_flight.pop(ticket)), results, strict=True)
        except Exception as error:
            if not _is_death(error):
                raise
            tasks = [task for chunk in list(in_flight.values()) for _, task in chunk]
            if (named := _name_the_suspects(error, tasks)) is error:
                raise
            raise named from error


def _chunks(items: Iterable[Task], size: int) -> Iterator[list[Task]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def check_options(n_jobs: object, verbose: object) -> None:
    """Check ``n_jobs`` and ``verbose`` before any work is done."""
    if n_jobs is not None and not (validation.is_integer(n_jobs) and n_jobs):
        raise validation.invalid("n_jobs", n_jobs, "None, a number of workers, or -1 for all cores")
    if not isinstance(verbose, bool | np.bool_):
        validation.check_integer("verbose", verbose, 0)


@contextmanager
def start_workers(
    data: Dataset, n_jobs: int | None, verbose: int, n_steps: int
) -> Iterator[Workers]:
    """Provide workers, and a progress bar if `verbose`, for as many maps as one fit needs."""
    count = joblib.effective_n_jobs(n_jobs)
    with joblib.parallel_config() as config:
        backend = config["backend"]
    with without_autolog(), ExitStack() as stack:
        runner = None
        if count > 1 and hasattr(getattr(backend, "client", None), "get_executor"):
            runner = _dask_runner(backend, data, count)
        elif count > 1:
            runner = _joblib_runner(stack, data, n_jobs, count)
        workers = Workers(data, count, runner)
        if verbose:
            from tqdm.auto import tqdm

            bar = stack.enter_context(tqdm(total=n_steps, desc="Fitting the pool", unit="fit"))
            workers.advance = bar.update
            workers.expect = lambda n_more: setattr(bar, "total", bar.total + n_more)
        yield workers
        if verbose:
            bar.total = bar.n  # A search that meets failures may need more or fewer fits.
