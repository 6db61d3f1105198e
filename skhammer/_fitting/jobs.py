"""Run jobs, each of which fits one model and evaluates it, here or on joblib's workers."""

import mmap
import os
import pickle
import reprlib
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self, TypeAlias, TypeVar

import joblib
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.parallel import Parallel, delayed

from .. import _validation as validation
from .._data.dataset import Dataset, take_params
from .._data.tables import take, take_columns, width
from .._metrics.counts import Counts
from .._typing import Classifier, Params, Rows, Table
from .autolog import without_autolog
from .candidates import Candidate
from .predictions import Misuse, predict_rows
from .wrappers import is_pairwise, splits_by_group, steps_by_prefix, unwrap_frozen

Key = TypeVar("Key")
Result = TypeVar("Result")

PRE_DISPATCH = "2*n_jobs"


@dataclass(frozen=True, slots=True)
class Evaluation:
    """What is kept of a model's predictions: the counts of each metric, the leading one first."""

    counts: Sequence[Counts]


Evaluator: TypeAlias = Callable[[Classifier, Dataset, Rows], Evaluation]


def evaluate_lead(model: Classifier, data: Dataset, rows: Rows) -> Evaluation:
    """Count the metric that members are tuned and drawn by."""
    predictions = predict_rows(model, data, rows)
    return Evaluation([data.metrics.lead.count(predictions)])


def evaluate_all(model: Classifier, data: Dataset, rows: Rows) -> Evaluation:
    """Count every metric that the member's certificate would claim."""
    predictions = predict_rows(model, data, rows)
    return Evaluation(data.metrics.count(predictions))


@dataclass(frozen=True, slots=True)
class Job:
    """One candidate, the rows to fit it on unless it is frozen, and the tests to give it."""

    name: str
    candidate: Candidate
    seed: int
    train: Rows | None
    tests: Sequence[tuple[Rows | None, Evaluator]]  # None stands for all rows.
    keep_model: bool = True
    raise_errors: bool = False

    def __str__(self) -> str:
        return f"{self.name}, {self.candidate.describe()}"


@dataclass(frozen=True, slots=True)
class Failure:
    """A member's error, with its traceback as text, since live frames would hold on to data."""

    error: Exception
    frames: str
    fit_time: float
    was_fitted: bool  # If so, it is the test that failed.

    @classmethod
    def of(cls, error: Exception, fit_time: float, *, was_fitted: bool) -> Self:
        """Record an error, and let go of its frames."""
        frames = "".join(traceback.format_exception(error))
        error.__traceback__ = error.__context__ = error.__cause__ = None
        return cls(error, frames, fit_time, was_fitted)

    def __str__(self) -> str:
        return "".join(traceback.format_exception_only(self.error)).strip()

    def __reduce__(self) -> tuple[object, ...]:
        """Leave a worker even with an error that cannot be unpickled."""
        try:
            error = pickle.loads(pickle.dumps(self.error))
        except Exception:
            error = RuntimeError(str(self))
        return Failure, (error, self.frames, self.fit_time, self.was_fitted)


@dataclass(frozen=True, slots=True)
class Fitted:
    """A model and its evaluation. A frozen model, or one that is not wanted, is not sent back."""

    evaluation: Evaluation
    fit_time: float
    score_time: float
    model: Classifier | None = None
    columns: Rows | None = None  # Its training rows, if X is a precomputed kernel.


Outcome: TypeAlias = Fitted | Failure


def _groups_for_splitters(model: Classifier, groups: Table) -> Params:
    """Return the fit parameters that pass the groups to each step that splits by them."""
    params = {}
    for prefix, step in steps_by_prefix(model).items():
        if splits_by_group(step) and unwrap_frozen(step) is step:
            params[f"{prefix}groups"] = groups
    return params


def fit_job(job: Job, data: Dataset) -> tuple[Classifier, Dataset, Rows | None]:
    """Return the fitted model, the data as it reads them, and its columns of a kernel, if any."""
    model = job.candidate.build(job.seed)
    if job.candidate.frozen or job.train is None:
        return model, data, None
    columns = None
    if width(data.X) == data.n_rows and is_pairwise(model):
        columns = job.train
        data = replace(data, X=take_columns(data.X, columns))
    params = data.params.get(job.candidate.position, {})
    if data.inner_groups is not None:
        params = {**_groups_for_splitters(model, data.inner_groups), **params}
    params = take_params(params, job.train, data.n_rows)
    with without_autolog():  # A worker process may have autolog on too.
        model.fit(take(data.X, job.train), data.targets(job.train), **params)
    return model, data, columns


def _name_the_member(error: Exception, job: Job, data: Dataset) -> None:
    """Add to an error which model it came from, and any class that its training rows lack."""
    context = f"This happened in {job}."
    if job.train is not None and not job.candidate.frozen:
        missing = data.classes[np.setdiff1d(data.codes, data.codes[job.train])].tolist()
        if missing:
            context += (
                f" Its training rows are missing the class {reprlib.repr(missing)[1:-1]}; if it "
                "needs every class, hold out fewer rows or merge the rare classes."
            )
    validation.extend_message(error, context)


def _fail(
    error: Exception, job: Job, data: Dataset, fit_time: float, *, was_fitted: bool
) -> Failure:
    """Return an error as a failure, unless it must be raised."""
    if isinstance(error, Misuse):
        raise ValueError(*error.args) from None
    _name_the_member(error, job, data)
    if job.raise_errors:
        raise error
    return Failure.of(error, fit_time, was_fitted=was_fitted)


def run_job(job: Job, data: Dataset) -> list[Outcome]:
    """Return an outcome for each test. The first has the model, if any has.

    Each test is a call of its own, so that no other's rows can change its result or make it fail.
    An error is returned as a failure, unless the job raises it.
    """
    start = time.perf_counter()
    try:
        model, data, columns = fit_job(job, data)
    except Exception as error:
        failure = _fail(error, job, data, time.perf_counter() - start, was_fitted=False)
        return [failure] * len(job.tests)
    fit_time = time.perf_counter() - start
    outcomes: list[Outcome] = []
    for rows, evaluate in job.tests:
        if rows is None:
            rows = np.arange(data.n_rows)
        start = time.perf_counter()
        try:
            evaluation = evaluate(model, data, rows)
        except Exception as error:
            outcomes.append(_fail(error, job, data, fit_time, was_fitted=True))
            continue
        score_time = time.perf_counter() - start
        if job.keep_model and not job.candidate.frozen and not outcomes:
            outcomes.append(Fitted(evaluation, fit_time, score_time, model, columns))
        else:
            outcomes.append(Fitted(evaluation, fit_time, score_time))
    return outcomes


def _reopens_faithfully(array: NDArray[np.generic]) -> bool:
    """Tell whether a worker would see this array's numbers.

    joblib sends a view of a memory map as a place in its file. That loses changes that were never
    written there, and misreads a view whose order is not the file's.
    """
    root: Any = array
    while not isinstance(getattr(root, "base", None), mmap.mmap | None):
        root = root.base
    if not isinstance(root, np.memmap):
        return True
    in_order = array.flags.c_contiguous and root.flags.c_contiguous
    has_file = root.filename is not None and os.path.exists(root.filename)
    return in_order and has_file and root.mode != "c"


def _sendable(X: Table) -> Table | None:
    """Return an array or a sparse matrix that joblib sends faithfully, or None for other tables."""
    if isinstance(X, np.ndarray) and not X.dtype.hasobject:
        return X if _reopens_faithfully(X) else np.array(X)
    if not issparse(X):
        return None
    matrix: Any = X
    arrays = matrix.data, matrix.indices, matrix.indptr
    if all(map(_reopens_faithfully, arrays)):
        return X
    return type(matrix)(tuple(map(np.array, arrays)), shape=matrix.shape)


def _pack(data: Dataset) -> tuple[Table | None, NDArray[np.uint8]]:
    """Return a plain X, and all the rest as one array of bytes.

    joblib sends a large array once, but would copy a list or a frame of strings into every task.
    Nor can a memory map among the bytes be misread.
    """
    X = _sendable(data.X)
    rest = replace(data, subgroups=None)
    if X is not None:
        rest = replace(rest, X=())
    wrapped = joblib.wrap_non_picklable_objects(rest, keep_wrapper=False)
    return X, np.frombuffer(pickle.dumps(wrapped), dtype=np.uint8)


def _run_in_worker(
    function: Callable[[Job, Dataset], Result],
    ticket: int,
    job: Job,
    X: Table | None,
    packed: NDArray[np.uint8],
) -> tuple[int, Result]:
    data = pickle.loads(packed.data)
    if X is not None:
        data = replace(data, X=X)
    return ticket, function(job, data)


class Workers:
    """Maps a function of a job and the data over jobs, and shows the progress on any `bar`."""

    def __init__(self, data: Dataset, count: int, parallel: Parallel | None) -> None:
        self.count = count
        self.bar: Any = None
        self._data = data
        self._parallel = parallel
        if parallel is not None:
            self._packed = _pack(data)

    def expect(self, n_more: int) -> None:
        """Correct the number of jobs that was announced."""
        if self.bar is not None:
            self.bar.total += n_more

    def map(
        self, function: Callable[[Job, Dataset], Result], jobs: Iterable[tuple[Key, Job]]
    ) -> Iterator[tuple[Key, Result]]:
        """Yield each job's key and result, in any order."""
        results: Iterator[tuple[Key, Result]]
        if self._parallel is None:
            results = ((key, function(job, self._data)) for key, job in jobs)
        else:
            results = self._map_in_parallel(self._parallel, function, jobs)
        for result in results:
            if self.bar is not None:
                self.bar.update()
            yield result
            del result  # It may hold a model.

    def _map_in_parallel(
        self,
        parallel: Parallel,
        function: Callable[[Job, Dataset], Result],
        jobs: Iterable[tuple[Key, Job]],
    ) -> Iterator[tuple[Key, Result]]:
        keys: dict[int, Key] = {}  # They stay here, since one may hold rows.

        def calls() -> Iterator[object]:
            for ticket, (key, job) in enumerate(jobs):
                keys[ticket] = key
                yield delayed(_run_in_worker)(function, ticket, job, *self._packed)

        for ticket, result in self._stream(parallel, calls()):
            yield keys.pop(ticket), result

    def _stream(self, parallel: Parallel, calls: Iterator[object]) -> Iterator[tuple[int, Any]]:
        """Yield the results as they come or, on a backend that cannot do so, in waves."""
        if parallel.return_as != "list":
            yield from parallel(calls)
            return
        for first in calls:
            yield from parallel([first, *islice(calls, 8 * self.count - 1)])


def check_options(n_jobs: object, verbose: object) -> None:
    """Check ``n_jobs`` and ``verbose`` before any work is done."""
    if n_jobs is not None and not (validation.is_integer(n_jobs) and n_jobs != 0):
        raise validation.invalid("n_jobs", n_jobs, "None, a number of workers, or -1 for all cores")
    if not isinstance(verbose, bool | np.bool_):
        validation.check_integer("verbose", verbose, 0)


def _parallel(n_jobs: int | None, pre_dispatch: int | str) -> Parallel:
    try:
        return Parallel(n_jobs, pre_dispatch=pre_dispatch, return_as="generator_unordered")
    except ValueError:  # The backend cannot stream its results.
        return Parallel(n_jobs, pre_dispatch=pre_dispatch)


@contextmanager
def start_workers(
    data: Dataset,
    n_jobs: int | None,
    verbose: int,
    n_steps: int,
    pre_dispatch: int | str = PRE_DISPATCH,
) -> Iterator[Workers]:
    """Provide workers, and a progress bar if `verbose`, for as many maps as one fit needs."""
    if not isinstance(pre_dispatch, str):
        pre_dispatch = validation.check_integer("pre_dispatch", pre_dispatch, 1)
    count = joblib.effective_n_jobs(n_jobs)
    with without_autolog(), ExitStack() as stack:
        parallel = None
        if count > 1:
            parallel = stack.enter_context(_parallel(n_jobs, pre_dispatch))
        workers = Workers(data, count, parallel)
        if verbose:
            from tqdm.auto import tqdm

            bar = tqdm(total=n_steps, desc="Fitting the pool", unit="fit")
            workers.bar = stack.enter_context(bar)
        yield workers
        if verbose:
            bar.total = bar.n  # A search that meets failures may need more or fewer fits.
