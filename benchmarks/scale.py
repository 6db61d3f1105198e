"""Measure how the library's own time and memory grow with each size of a problem."""

import argparse
import copy
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from runs import print_header, print_row
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import skhammer

in_members = [0.0]  # Seconds, so that they can be left out.


@contextmanager
def timed() -> Iterator[None]:
    start = time.process_time()
    yield
    in_members[0] += time.process_time() - start


class TimedLinear(LogisticRegression):
    @timed()
    def predict(self, X: np.ndarray) -> np.ndarray:
        return super().predict(X)


class Reader(ClassifierMixin, BaseEstimator):
    """Predicts the first column, as surely as the second says. It takes next to no memory."""

    def __init__(self, variant: int = 0) -> None:
        self.variant = variant

    @timed()
    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_ = np.unique(y)
        return self

    @timed()
    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0].astype(int)

    @timed()
    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        of_another_class = (0.5 - X[:, 1:] / 2) / (self.classes_.size - 1)
        table = np.repeat(of_another_class, self.classes_.size, axis=1)
        table[np.arange(len(X)), X[:, 0].astype(int)] = 0.5 + X[:, 1] / 2
        return table


def measure(run: Callable[[], Any]) -> np.ndarray:
    """Return the CPU seconds outside the members, and the peak MB beyond the data."""
    times = []
    for _ in range(3):
        in_members[0] = 0.0
        start = time.process_time()
        run()
        times.append(time.process_time() - start - in_members[0])
    tracemalloc.start()  # In a run of its own, since tracing slows it.
    run()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return np.array([np.median(times), peak])


def frozen_pool(n_rows: int, n_members: int) -> Callable[[], Any]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows + 1000, 20))
    y = (X[:, 0] + 0.3 * rng.standard_normal(len(X)) > 0).astype(int)
    fitted = TimedLinear().fit(X[:1000], y[:1000])
    members = [copy.deepcopy(fitted) for _ in range(n_members)]
    for member in members:
        member.coef_ += 0.1 * rng.standard_normal(20)
    model = skhammer.HammerClassifier(list(map(FrozenEstimator, members)), random_state=0)
    return partial(model.fit, X[1000:], y[1000:])


def frozen() -> None:
    large = measure(frozen_pool(10**6, 1000))
    print(f"1,000 frozen linear models on 1,000,000 rows: {large[0]:.1f} s, {large[1]:.0f} MB")
    for name, smaller in ("rows", (10**5, 1000)), ("members", (10**6, 100)):
        seconds, peak = large / measure(frozen_pool(*smaller))
        print(f"Ten times the {name}: time x {seconds:.1f}, memory x {peak:.1f}", flush=True)


class Sizes(NamedTuple):
    rows: int = 100_000
    candidates: int = 10
    classes: int = 10
    subgroups: int = 100


def problem(name: str, sizes: Sizes, **options: object) -> Callable[[], Any]:
    """Return one call of an estimator or of certify_model, on rows that `Reader` errs on."""
    rng = np.random.default_rng(0)
    n = sizes.rows
    n_classes = sizes.classes
    if name == "HammerThresholdClassifier":
        n_classes = 2
    y = rng.integers(n_classes, size=n)
    sureness = rng.random(n)
    wrong = rng.random(n) > 0.6 + 0.4 * sureness
    predicted = np.where(wrong, (y + 1) % n_classes, y)
    X = np.column_stack([predicted, sureness])
    options["subgroups"] = rng.integers(sizes.subgroups, size=n)
    if name == "certify_model":
        return partial(skhammer.certify_model, Reader().fit(X, y), X, y, **options)
    grid = {"variant": range(sizes.candidates)}
    arguments = {
        "HammerGridSearchCV": {"param_grid": grid},
        "HammerRandomizedSearchCV": {"param_distributions": grid, "n_iter": sizes.candidates},
        "HammerThresholdClassifier": {"min_recall": 0.9},
        "HammerSelectiveClassifier": {"max_error": 0.1},
    }
    model = getattr(skhammer, name)(Reader(), **arguments[name], random_state=0)
    return partial(model.fit, X, y, **options)


AXES = {
    "HammerGridSearchCV": Sizes._fields,
    "HammerRandomizedSearchCV": Sizes._fields,
    "HammerThresholdClassifier": ("rows", "subgroups"),
    "HammerSelectiveClassifier": ("rows", "classes", "subgroups"),
    "certify_model": ("rows", "classes", "subgroups"),
}


def growth() -> None:
    print_header("", "Base", *Sizes._fields)
    for name, axes in AXES.items():
        base = measure(problem(name, Sizes()))
        cells = dict.fromkeys(Sizes._fields, "")
        for axis in axes:
            larger = Sizes(**{axis: 10 * getattr(Sizes(), axis)})
            seconds, peak = measure(problem(name, larger)) / base
            cells[axis] = f"{seconds:.1f}, {peak:.1f}"
        print_row(f"`{name}`", f"{base[0]:.2f} s, {base[1]:.0f} MB", *cells.values())
    grouped = partial(problem, "HammerGridSearchCV", groups=np.arange(10**6) // 4)
    few = measure(grouped(Sizes(rows=10**6, candidates=1, classes=1000)))
    many = measure(grouped(Sizes(rows=10**6, candidates=1, classes=10_000)))
    seconds, peak = many / few
    print(f"From 1,000 to 10,000 classes, with groups: time x {seconds:.1f}, memory x {peak:.1f}")


def shelf() -> None:
    X = np.random.default_rng(0).random((20_000, 100))
    y = np.arange(20_000) % 2
    for size in 10, 100:
        cv = ShuffleSplit(size, test_size=20)
        model = skhammer.HammerClassifier(KNeighborsClassifier(), cv=cv, keep_pool=False)
        _, peak = measure(partial(model.fit, X, y))
        print(f"keep_pool=False, {size} nearest-neighbour members of 16 MB: {peak:.0f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (frozen, growth, shelf)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    with threadpool_limits(1), warnings.catch_warnings(action="error"):
        for chosen in parser.parse_args().only:
            parts[chosen]()
