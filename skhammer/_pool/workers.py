"""Run jobs on any joblib backend, with progress, sending the data to each worker once."""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar

import joblib
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.parallel import Parallel, delayed

from .._theory import checks
from .dataset import Dataset

Key = TypeVar("Key")
Task = TypeVar("Task")
Result = TypeVar("Result")


def _pack(data: Dataset) -> tuple[Any, NDArray[np.uint8]]:
    """Put all but a plain X into one byte array.

    joblib sends a large top-level array once, but copies into every task a list, a frame of
    strings or of many small blocks, and on Dask an array inside another object.
    """
    plain = issparse(data.X) or (isinstance(data.X, np.ndarray) and not data.X.dtype.hasobject)
    X = data.X if plain else None
    rest = data if X is None else replace(data, X=None)
    wrapped = joblib.wrap_non_picklable_objects(rest, keep_wrapper=False)
    return X, np.frombuffer(pickle.dumps(wrapped), dtype=np.uint8)


def _identity(value: Any) -> Any:
    return value


def _share(data: Dataset) -> list[Any]:
    """Return the arguments that carry the data to every task.

    On Dask they are futures of a task that holds the data, which the scheduler can run again.
    What joblib would scatter is lost, and the fit with it, if the worker that holds it dies.
    """
    packed = _pack(data)
    client: Any = getattr(joblib.parallel.get_active_backend()[0], "client", None)
    if not hasattr(client, "submit"):
        return list(packed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return [client.submit(_identity, part, pure=False) for part in packed]


@dataclass(frozen=True, slots=True)
class _Call:
    """One task. With slots it has no weak references, so Dask sends it inline, unscattered."""

    ticket: int
    function: Callable[[Any, Dataset], Any]
    task: Any


def _run(call: _Call, X: Any, packed: Any) -> tuple[int, Any]:
    if not isinstance(packed, np.ndarray):  # joblib runs here if a cluster shrinks to one thread.
        X, packed = X.result(), packed.result()
    data = pickle.loads(packed.data)
    return call.ticket, call.function(call.task, data if X is None else replace(data, X=X))


class Workers:
    """Maps functions of (task, data) over tasks. Results come in any order, with their keys."""

    def __init__(self, data: Dataset, n_jobs: int | None = 1, *, count: int = 1) -> None:
        self.data, self.count = data, count
        self.advance: Callable[[int], Any] = lambda steps: None
        self._n_jobs = n_jobs
        self._shared = _share(data) if count > 1 else []

    def map(
        self,
        function: Callable[[Task, Dataset], Result],
        tasks: Iterable[tuple[Key, Task]],
        steps: int = 1,
    ) -> Iterator[tuple[Key, Result]]:
        if self.count > 1:
            results = self._map_in_parallel(function, tasks)
        else:
            results = ((key, function(task, self.data)) for key, task in tasks)
        for result in results:
            self.advance(steps)
            yield result

    def _map_in_parallel(self, function: Any, tasks: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        keys: list[Any] = []

        def calls() -> Iterator[Any]:
            for key, task in tasks:
                keys.append(key)
                yield delayed(_run)(_Call(len(keys) - 1, function, task), *self._shared)

        for ticket, result in self._stream(calls()):
            yield keys[ticket], result

    def _stream(self, calls: Iterator[Any]) -> Iterator[Any]:
        try:
            parallel = Parallel(self._n_jobs, return_as="generator_unordered")
        except ValueError:  # The backend cannot stream, so progress advances in waves.
            parallel = None
        if parallel is not None:
            yield from parallel(calls)
            return
        with Parallel(self._n_jobs) as parallel:
            while wave := list(islice(calls, 8 * self.count)):
                yield from parallel(wave)


def check_options(n_jobs: Any, verbose: Any) -> None:
    if n_jobs is not None and not (checks.is_integer(n_jobs) and n_jobs):
        raise checks.invalid("n_jobs", n_jobs, "None, a number of workers, or -1 for all cores")
    if not isinstance(verbose, bool | np.bool_):
        checks.check_integer("verbose", verbose, 0)


@contextmanager
def start(data: Dataset, n_jobs: int | None, verbose: int, n_steps: int) -> Iterator[Workers]:
    workers = Workers(data, n_jobs, count=joblib.effective_n_jobs(n_jobs))
    if not verbose:
        yield workers
        return
    from tqdm.auto import tqdm

    with tqdm(total=n_steps, desc="Fitting the pool", unit="fit") as bar:
        workers.advance = bar.update
        yield workers
        bar.total = bar.n  # A search that meets failures may need more or fewer fits.
