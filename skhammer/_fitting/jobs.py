"""The one routine that fits a model on some rows and evaluates it on others."""

import pickle
import reprlib
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from .._data.dataset import Dataset, take_params
from .._data.tables import take, take_columns, width
from .._metrics.counts import Counts
from .._typing import Classifier, Rows
from .._validation import extend_message
from .candidates import Candidate
from .predictions import Misuse, predict_batches
from .wrappers import is_pairwise, splits_by_group, steps_by_prefix, unwrap_frozen, without_autolog


@dataclass(frozen=True, slots=True)
class Evaluation:
    """What is kept of a model's predictions: the counts of each metric, the leading one first."""

    counts: Sequence[Counts]


# Gets the fitted model, the data, the rows or None for all, and a precomputed kernel's columns.
Evaluator: TypeAlias = Callable[[Classifier, Dataset, Rows | None, Rows | None], Evaluation]


def evaluate_lead(
    model: Classifier, data: Dataset, rows: Rows | None, columns: Rows | None
) -> Evaluation:
    """Count the metric that members are tuned and drawn by."""
    seen = predict_batches(model, data, rows, columns)
    return Evaluation(data.metrics.count(seen, lead_only=True))


def evaluate_all(
    model: Classifier, data: Dataset, rows: Rows | None, columns: Rows | None
) -> Evaluation:
    """Count every metric that the member's certificate would claim."""
    return Evaluation(data.metrics.count(predict_batches(model, data, rows, columns)))


@dataclass(frozen=True, slots=True)
class Job:
    """One candidate, the rows to fit it on unless it is frozen, and the tests to give it."""

    name: str
    candidate: Candidate
    seed: int
    train: Rows | None
    tests: Sequence[tuple[Rows | None, Evaluator]]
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


def fit_job(job: Job, data: Dataset) -> tuple[Classifier, Rows | None]:
    """Return the fitted model, and the columns that it reads if X is a precomputed kernel."""
    model = job.candidate.build(job.seed)
    if job.candidate.frozen or job.train is None:
        return model, None
    X, columns = take(data.X, job.train), None
    if width(X) == data.n_rows and is_pairwise(model):
        X, columns = take_columns(X, job.train), job.train
    params = data.params[job.candidate.position]
    if data.inner_groups is not None:
        steps = steps_by_prefix(model).items()
        needy = (at for at, step in steps if splits_by_group(step) and unwrap_frozen(step) is step)
        params = {**{f"{prefix}groups": data.inner_groups for prefix in needy}, **params}
    with without_autolog():  # A worker process may have autolog on too.
        model.fit(X, data.targets(job.train), **take_params(params, job.train, data.n_rows))
    return model, columns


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
    extend_message(error, context)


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
        model, columns = fit_job(job, data)
    except Exception as error:
        failure = _fail(error, job, data, time.perf_counter() - start, was_fitted=False)
        return [failure] * len(job.tests)
    fit_time = time.perf_counter() - start
    outcomes: list[Outcome] = []
    for rows, evaluate in job.tests:
        start = time.perf_counter()
        try:
            evaluation = evaluate(model, data, rows, columns)
        except Exception as error:
            outcomes.append(_fail(error, job, data, fit_time, was_fitted=True))
            continue
        keep = job.keep_model and not job.candidate.frozen and not outcomes
        fitted = Fitted(evaluation, fit_time, time.perf_counter() - start)
        outcomes.append(replace(fitted, model=model, columns=columns) if keep else fitted)
    return outcomes
