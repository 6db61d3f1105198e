"""Fit and score one member, and account for those that fail."""

import pickle
import reprlib
import time
import traceback
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.exceptions import FitFailedWarning

from .._theory import checks
from .candidates import Candidate, is_pairwise
from .dataset import Dataset, Rows, take, take_columns, take_params, width
from .losses import Score, score


@dataclass(frozen=True, slots=True)
class Job:
    """One candidate on one split. None for both parts scores a frozen candidate on every row."""

    name: str
    candidate: Candidate
    seed: int
    train: Rows | None
    test: Rows | None
    keep_model: bool = True
    raise_errors: bool = False


@dataclass(frozen=True, slots=True)
class Failure:
    """A member's error, with its traceback as text, since live frames would hold on to data."""

    error: Exception
    frames: str

    @classmethod
    def of(cls, error: Exception) -> Self:
        frames = "".join(traceback.format_exception(error))
        error.__traceback__ = error.__context__ = error.__cause__ = None
        return cls(error, frames)

    def __str__(self) -> str:
        return "".join(traceback.format_exception_only(self.error)).strip()

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave a worker even with an error that cannot be unpickled."""
        try:
            error = pickle.loads(pickle.dumps(self.error))
        except Exception:
            error = RuntimeError(str(self))
        return Failure, (error, self.frames)


@dataclass(frozen=True, slots=True)
class Outcome:
    """A score and a model, or a failure. A frozen model is not sent back."""

    score: Score | None = None
    model: Any = None
    columns: Rows | None = None
    fit_time: float = 0.0
    score_time: float = 0.0
    failure: Failure | None = None


def _fit(job: Job, data: Dataset) -> tuple[Any, Rows | None]:
    model = job.candidate.build(job.seed)
    if job.candidate.frozen or job.train is None:
        return model, None
    X, columns = take(data.X, job.train), None
    if width(X) == data.n_rows and is_pairwise(model):
        X, columns = take_columns(X, job.train), job.train
    params = take_params(data.params[job.candidate.position], job.train, data.n_rows)
    model.fit(X, data.labels(job.train), **params)
    return model, columns


def _name_the_member(error: Exception, job: Job, data: Dataset) -> None:
    context = f"This happened in {job.name}, {job.candidate.describe()}."
    if job.train is not None and not job.candidate.frozen:
        missing = data.classes[np.setdiff1d(data.codes, data.codes[job.train])].tolist()
        if missing:
            context += (
                f" Its training rows are missing the class {reprlib.repr(missing)[1:-1]}; if it "
                "needs every class, hold out fewer rows or merge the rare classes."
            )
    if len(error.args) == 1 and str(error) == error.args[0]:
        error.args = (f"{error}\n{context}",)
    else:
        error.add_note(context)


def run_job(job: Job, data: Dataset) -> Outcome:
    start = time.perf_counter()
    try:
        model, columns = _fit(job, data)
        fitted = time.perf_counter()
        result = score(model, data, job.test, columns)
    except Exception as error:
        _name_the_member(error, job, data)
        if job.raise_errors:
            raise
        return Outcome(fit_time=time.perf_counter() - start, failure=Failure.of(error))
    if job.candidate.frozen or not job.keep_model:
        model = columns = None
    return Outcome(result, model, columns, fitted - start, time.perf_counter() - fitted)


def report_failures(failures: list[Failure], n_fits: int, *, any_usable: bool) -> None:
    """Warn once, or raise the first member's own error if there is nothing to draw."""
    if not any_usable:
        where = RuntimeError(f"Every member failed. The first did so at:\n{failures[0].frames}")
        raise failures[0].error from where
    if failures:
        checks.warn(
            f"{len(failures)} of {n_fits} fits failed, and none of them can be drawn. The bound "
            f"still holds. The first error was:\n{failures[0]}",
            FitFailedWarning,
        )
