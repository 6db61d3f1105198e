"""Compare the hammer's searches with cross-validation plus a holdout, on the same rows."""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import load
from joblib import delayed
from runs import (
    Records,
    add_run_options,
    as_arrays,
    by_method,
    finished_runs,
    gap,
    mean,
    pick,
    print_header,
    print_row,
    ratio,
    read_records,
    run_tasks,
    with_error,
)
from scipy.stats import binomtest, loguniform, randint
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import skhammer

MIN_UNSEEN = 250
MAX_UNSEEN = 2000
HOLDOUTS = {"holdout 10%": 0.1, "holdout 20%": 0.2, "holdout 35%": 0.35, "holdout 50%": 0.5}
OPTIONS = {"defaults": {}, "cv=4": {"cv": 4}, "n_repeats=3": {"n_repeats": 3}}
OLDER = ["HammerSearchCV", "HammerClassifier"]
BASELINE = "baseline"
REFERENCE = "refit"
RUN = ["family", "rows", "data", "seed"]


@dataclass(frozen=True)
class Family:
    """A model, the space to search for a given number of features, and what to run on it."""

    estimator: Any
    space: Callable[[int], dict[str, Any]]
    methods: dict[int, list[str]]  # By the number of rows. Other sizes take the first list.
    random: bool = False

    def methods_for(self, n_rows: int) -> list[str]:
        first = next(iter(self.methods.values()))
        return self.methods.get(n_rows, first)


def svc_space(n_features: int) -> dict[str, Any]:
    gammas = [scale / n_features for scale in (0.1, 0.5, 2.5)]
    return {"svc__C": [0.3, 3, 30, 300], "svc__gamma": gammas}


def tree_space(n_features: int) -> dict[str, Any]:
    return {"max_depth": [3, 6, 10, None], "min_samples_leaf": [1, 4, 16]}


def boosting_space(n_features: int) -> dict[str, Any]:
    return {
        "learning_rate": loguniform(0.05, 0.5),
        "max_leaf_nodes": randint(4, 32),
        "l2_regularization": loguniform(0.1, 10),
    }


GRID_METHODS = ["holdout 35%", "holdout 50%", REFERENCE, "defaults"]
GRID_SIZES = {500: [*GRID_METHODS, "cv=4", "n_repeats=3", *OLDER], 2000: GRID_METHODS}
RANDOM_METHODS = [*HOLDOUTS, REFERENCE, "defaults"]
FAMILIES = {
    "svc": Family(make_pipeline(StandardScaler(), SVC()), svc_space, GRID_SIZES),
    "tree": Family(DecisionTreeClassifier(random_state=0), tree_space, GRID_SIZES),
    "boosting": Family(
        HistGradientBoostingClassifier(max_iter=25, early_stopping=False, random_state=0),
        boosting_space,
        {2000: RANDOM_METHODS, 20000: RANDOM_METHODS},
        random=True,
    ),
}


def build(method: str, family: Family, n_features: int, seed: int) -> Any:  # noqa: ANN401
    """Return the unfitted search of one method. Random searches all try the same candidates."""
    estimator = family.estimator
    space = family.space(n_features)
    if method in OLDER:
        return getattr(skhammer, method)(estimator, space, random_state=seed)
    if method in OPTIONS:
        search = skhammer.HammerRandomizedSearchCV if family.random else skhammer.HammerGridSearchCV
        return search(estimator, space, random_state=seed, **OPTIONS[method])
    if family.random:
        return RandomizedSearchCV(estimator, space, cv=5, random_state=seed)
    return GridSearchCV(estimator, space, cv=5)


def binomial_bound(model: GridSearchCV, X: np.ndarray, y: np.ndarray) -> float:
    errors = int(np.sum(model.predict(X) != y))
    return binomtest(errors, len(y), alternative="less").proportion_ci(0.95).high


def measure(run: dict[str, Any], methods: list[str], X: np.ndarray, y: np.ndarray) -> Records:
    n = run["rows"]
    order = np.random.default_rng(run["seed"]).permutation(len(y))
    labelled = order[:n]
    fresh = order[n : 2 * n]
    unseen = order[n : n + max(n, MAX_UNSEEN)]
    records = []
    for method in methods:
        model = build(method, FAMILIES[run["family"]], X.shape[1], run["seed"])
        held = round(HOLDOUTS.get(method, 0) * n)
        test, train = np.split(labelled, [held])
        with warnings.catch_warnings(), threadpool_limits(1):
            warnings.simplefilter("ignore")  # Rare classes, in nearly every method.
            start = time.process_time()
            model.fit(X[train], y[train])
            bound = np.nan
            if held:
                bound = binomial_bound(model, X[test], y[test])
            seconds = time.process_time() - start
            if hasattr(model, "certificate_"):
                bound = model.certificate_.bound
            elif method == REFERENCE and fresh.size == n:
                bound = binomial_bound(model, X[fresh], y[fresh])
            error = np.mean(model.predict(X[unseen]) != y[unseen])
        records.append({**run, "method": method, "bound": bound, "error": error, "time": seconds})
    return records


def compare(records: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return each method's bounds, errors and times. A set's best holdout is its baseline."""
    bound = by_method(records, "bound")
    error = by_method(records, "error")
    seconds = by_method(records, "time")
    holdouts = bound.filter(items=HOLDOUTS)
    best = holdouts.groupby("data").transform("mean").idxmin(axis=1)
    for table in bound, error, seconds:
        table[BASELINE] = pick(table, best)
    return bound, error, seconds


def print_methods(bound: pd.DataFrame, error: pd.DataFrame, seconds: pd.DataFrame) -> None:
    print_header(
        "Method",
        "Mean bound, %",
        "Bound / baseline",
        "Unseen error, %",
        "Error - baseline, points",
        "Error - refit, points",
        "Time / refit's",
    )
    for method in [BASELINE, *OPTIONS, *OLDER, REFERENCE]:
        if method in bound:
            print_row(
                method,
                with_error(bound[[method]], mean, ".2f"),
                with_error(bound[[method, BASELINE]], ratio, ".3f"),
                with_error(error[[method]], mean, ".2f"),
                with_error(error[[method, BASELINE]], gap, "+.2f"),
                with_error(error[[method, REFERENCE]], gap, "+.2f"),
                with_error(seconds[[method, REFERENCE]], ratio, ".2f"),
            )


def list_by_set(bounds: pd.DataFrame, errors: pd.DataFrame) -> str:
    """List each set's ratio of two columns of bounds, and its gap between two columns of errors."""
    bounds = bounds.groupby("data").mean()
    errors = errors.groupby("data").mean()
    ratios = bounds.iloc[:, 0] / bounds.iloc[:, 1]
    gaps = 100 * (errors.iloc[:, 0] - errors.iloc[:, 1])
    return ", ".join(f"{data} {ratios[data]:.2f} ({gaps[data]:+.2f})" for data in ratios.index)


def summarize(records: pd.DataFrame) -> None:
    for (name, n), part in records.groupby(["family", "rows"], sort=False):
        bound, error, seconds = compare(part)
        print(f"\n{name}, {n} rows: {part.data.nunique()} sets, {part.seed.nunique()} seeds\n")
        print_methods(bound, error, seconds)
        print()
        for method in OPTIONS:
            if method in bound and "HammerSearchCV" in bound:
                pair = [method, "HammerSearchCV"]
                bound_ratio = with_error(bound[pair], ratio, ".3f")
                time_ratio = with_error(seconds[pair], ratio, ".2f")
                print(f"{method} / HammerSearchCV: bound {bound_ratio}, time {time_ratio}")
        if "defaults" in bound:
            by_set = list_by_set(bound[["defaults", BASELINE]], error[["defaults", REFERENCE]])
            print("defaults / baseline (and error - refit) by set:", by_set)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="as for real_data.py")
    parser.add_argument("--rows", type=int, nargs="+", help="by default, each family's two sizes")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--skip", nargs="+", choices=[*OPTIONS, *OLDER], default=[])
    add_run_options(parser)
    args = parser.parse_args()
    records = read_records(args.records)
    done = finished_runs(records, [*RUN, "method"])
    sets = {name: as_arrays(table) for name, table in load(args.folder)}
    runs = []
    for seed, name in product(range(args.seeds), args.families):
        sizes = args.rows
        if sizes is None:
            sizes = list(FAMILIES[name].methods)
        for n, data in product(sizes, sets):
            _, y = sets[data]
            if len(y) >= n + MIN_UNSEEN:
                runs.append((name, n, data, seed))
    if not runs:
        raise SystemExit(f"No set has {MIN_UNSEEN} rows to spare. Pass smaller --rows.")
    tasks = []
    for key in runs:
        run = dict(zip(RUN, key, strict=True))
        methods = []
        for method in FAMILIES[run["family"]].methods_for(run["rows"]):
            if method not in args.skip and (*key, method) not in done:
                methods.append(method)
        if methods:
            tasks.append(delayed(measure)(run, methods, *sets[run["data"]]))
    table = run_tasks(tasks, records, args)
    summarize(table[pd.MultiIndex.from_frame(table[RUN]).isin(runs)])


if __name__ == "__main__":
    main()
