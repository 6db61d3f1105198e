"""Measure the library's time as ratios against a peer in the same run."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid, ShuffleSplit
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from skhammer import HammerClassifier, adjust_pvalues, certify


def seconds(function: Callable[[], Any], clock: Callable[[], float]) -> float:
    start = clock()
    function()
    return clock() - start


def compare(
    name: str,
    ours: Callable[[], Any],
    peer: Callable[[], Any],
    repeats: int,
    clock: Callable[[], float] = time.perf_counter,
) -> None:
    """Alternate the two, so that a change in the machine's load falls on both."""
    times = []
    for _ in range(repeats):
        times.append((seconds(ours, clock), seconds(peer, clock)))
    mine, theirs = np.transpose(times)
    ratio = np.median(mine / theirs)
    print(f"{name}: {ratio:.2f} ({np.median(mine):.3g} s / {np.median(theirs):.3g} s)", flush=True)


def fit() -> None:
    X, y = load_digits(return_X_y=True)
    cv = ShuffleSplit(200, test_size=0.35, random_state=0)

    def bare() -> list[Any]:
        pool = []
        for seed, (train, test) in enumerate(cv.split(X)):
            tree = DecisionTreeClassifier(random_state=seed).fit(X[train], y[train])
            pool.append((tree, np.sum(tree.predict(X[test]) != y[test])))
        return pool

    model = HammerClassifier(DecisionTreeClassifier(), cv=cv, random_state=0)
    name = "fit / bare loop, 200 trees on 1,797 rows"
    compare(name, partial(model.fit, X, y), bare, 9, time.process_time)


def grid() -> None:
    X, y = load_digits(return_X_y=True)
    cv = ShuffleSplit(10, test_size=0.35, random_state=0)
    points = {"max_depth": [2, 3, 4, 5, 6], "min_samples_leaf": [1, 4, 16, 64]}

    def bare() -> list[Any]:
        pool = []
        for seed, (train, test) in enumerate(cv.split(X)):
            for params in ParameterGrid(points):
                tree = DecisionTreeClassifier(**params, random_state=seed).fit(X[train], y[train])
                pool.append((tree, np.sum(tree.predict(X[test]) != y[test])))
        return pool

    model = HammerClassifier(DecisionTreeClassifier(), points, cv=cv, random_state=0)
    name = "fit / bare loop, 20 small trees on 10 splits"
    compare(name, partial(model.fit, X, y), bare, 15, time.process_time)


def predict() -> None:
    array, y = make_classification(10_000, random_state=0)
    for member in DecisionTreeClassifier(), LogisticRegression():
        for X in array, pd.DataFrame(array).add_prefix("x"):
            model = HammerClassifier(member, cv=0.5, random_state=0).fit(X, y)
            name = f"predict / member's own, {type(member).__name__}, {type(X).__name__}"
            compare(name, partial(model.predict, X), partial(model.estimator_.predict, X), 500)


def loss_matrix() -> None:
    rng = np.random.default_rng(0)
    errors_in_10_000 = np.arange(500, 10_500) // 2
    wrong = rng.integers(10_000, size=(10_000, 10_000), dtype=np.uint16) < errors_in_10_000
    for order in "CF":
        losses = np.asarray(wrong, order=order)
        name = f"certify / column sum, 10,000 x 10,000, {order} order"
        compare(name, partial(certify, losses), partial(losses.sum, axis=0), 7)


def pvalues() -> None:
    from statsmodels.stats.multitest import multipletests

    rng = np.random.default_rng(0)
    for share in 0.0, 0.1, 1.0:
        p = rng.random(10**7) * np.where(rng.random(10**7) < share, 1e-4, 1)
        name = f"adjust_pvalues / statsmodels, 10^7 values, {share:.0%} of them small"
        compare(name, partial(adjust_pvalues, p), partial(multipletests, p, method="fdr_by"), 3)


if __name__ == "__main__":
    every = fit, grid, predict, loss_matrix, pvalues
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    with threadpool_limits(1):
        for chosen in parser.parse_args().only:
            parts[chosen]()
