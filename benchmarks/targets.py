"""Compare what a guaranteed target costs with skhammer and with MAPIE, on the same rows."""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from datasets import load
from joblib import delayed
from mapie.risk_control import BinaryClassificationController
from runs import (
    Records,
    add_run_options,
    as_numbers,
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
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from skhammer import HammerSelectiveClassifier, HammerThresholdClassifier


class Target(NamedTuple):
    keyword: str
    value: float

    def __str__(self) -> str:
        return f"{self.keyword}={self.value}"

    @property
    def abstains(self) -> bool:
        return self.keyword == "max_error"

    @property
    def promised(self) -> float:
        """The least recall or precision. That of abstention is the accuracy of the answers."""
        if self.abstains:
            return 1 - self.value
        return self.value


MIN_UNSEEN = 150
MAX_UNSEEN = 5000
MODELS = {
    "linear": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "boosting": HistGradientBoostingClassifier(
        max_iter=30, learning_rate=0.15, max_leaf_nodes=12, early_stopping=False, random_state=0
    ),
}
TARGETS = [
    Target("min_recall", 0.7),
    Target("min_recall", 0.9),
    Target("min_precision", 0.8),
    Target("max_error", 0.05),
]
PRICES = {"min_recall": "False alarms", "min_precision": "Recall", "max_error": "Coverage"}
SHARES = [0.35, 0.5]
# A sequence for a precision stops at once if its first thresholds let too few rows through. So it
# may start where these multiples of the fewest rows that could pass are expected.
STARTS = [0, 3, 10]
OURS = "skhammer"
DEFAULTS = "MAPIE, defaults"
TUNED = "MAPIE, tuned"
RUN = ["model", "rows", "data", "seed"]

Rule = Callable[[np.ndarray], np.ndarray]  # Tells which rows are flagged, or answered.


def calibrate(
    score: Rule, X: np.ndarray, good: np.ndarray, target: Target, grid: np.ndarray | None
) -> Rule:
    """Let MAPIE set a threshold. Abstention is a precision, with "is right" for the label."""

    def probabilities(rows: np.ndarray) -> np.ndarray:
        scores = score(rows)
        return np.column_stack([1 - scores, scores])

    risk = "recall" if target.keyword == "min_recall" else "precision"
    options = {}
    if grid is not None:
        options = {"list_predict_params": grid, "fwer_method": "fixed_sequence"}
    controller = BinaryClassificationController(
        probabilities, risk, target.promised, confidence_level=0.95, **options
    )
    valid = controller.calibrate(X, good.astype(int)).valid_predict_params
    # It gets its most useful valid threshold or, like ours, the safe rule.
    if target.keyword == "min_recall":
        threshold = np.max(valid, initial=-np.inf)
    else:
        threshold = np.min(valid, initial=np.inf)
    return lambda rows: score(rows) >= threshold


def grids(
    scores: np.ndarray, n_test: int, target: Target
) -> Iterator[tuple[str, np.ndarray | None]]:
    """Yield each of the peer's settings, from the scores of its training rows."""
    yield DEFAULTS, None
    fewest = np.log(0.05) / np.log(target.promised)
    starts = [0] if target.keyword == "min_recall" else STARTS
    for start in starts:
        top = 1 - start * fewest / n_test
        if top > 0:
            thresholds = np.quantile(scores, np.linspace(0, top, 500))
            yield f"{TUNED}, start {start}", np.unique(thresholds)


def judge(target: Target, through: np.ndarray, good: np.ndarray) -> dict[str, float]:
    """Return the price of a target on unseen rows, and the figure that it promised."""
    recall = through[good].mean()
    if target.keyword == "min_recall":
        false_alarms = through[~good].sum() + 0.5  # Half is added, so that a ratio always exists.
        return {"price": false_alarms / np.sum(~good), "met": recall}
    precision = good[through].mean() if through.any() else np.nan
    if target.abstains:
        return {"price": through.mean(), "met": precision}
    return {"price": recall, "met": precision}


def is_good(model: BaseEstimator, target: Target, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    if target.abstains:
        return model.predict(X) == y
    return y


def peer_score(model: BaseEstimator, target: Target, X: np.ndarray) -> np.ndarray:
    probabilities = model.predict_proba(X)
    if target.abstains:
        return probabilities.max(axis=1)
    return probabilities[:, 1]


def rules(
    run: dict[str, Any], X: np.ndarray, y: np.ndarray
) -> Iterator[tuple[Target, str, BaseEstimator, Rule, float]]:
    """Yield each target's and method's model and rule, and the seconds that they took."""
    estimator = MODELS[run["model"]]
    for target in TARGETS:
        options = {target.keyword: target.value, "random_state": run["seed"]}
        start = time.process_time()
        if target.abstains:
            ours = HammerSelectiveClassifier(estimator, **options).fit(X, y)
            rule = ours.answers
        else:
            ours = HammerThresholdClassifier(estimator, **options).fit(X, y)
            rule = ours.predict
        yield target, OURS, ours, rule, time.process_time() - start
    for share in SHARES:
        test, train = np.split(np.arange(y.size), [round(share * y.size)])
        start = time.process_time()
        model = clone(estimator).fit(X[train], y[train])
        fit_time = time.process_time() - start
        for target in TARGETS:
            score = partial(peer_score, model, target)
            good = is_good(model, target, X[test], y[test])
            for name, grid in grids(score(X[train]), test.size, target):
                start = time.process_time()
                rule = calibrate(score, X[test], good, target, grid)
                seconds = fit_time + time.process_time() - start
                yield target, f"{name}, {share}", model, rule, seconds


def measure(run: dict[str, Any], X: np.ndarray, y: np.ndarray) -> Records:
    order = np.random.default_rng(run["seed"]).permutation(len(y))
    labelled, rest = np.split(order, [run["rows"]])
    unseen = rest[:MAX_UNSEEN]
    records = []
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore")  # Targets that cannot be proved, in every method.
        for target, method, model, rule, seconds in rules(run, X[labelled], y[labelled]):
            through = rule(X[unseen])
            good = is_good(model, target, X[unseen], y[unseen])
            figures = judge(target, through, good)
            names = {"target": str(target), "method": method}
            records.append({**run, **names, **figures, "time": seconds})
    return records


def compare(
    records: pd.DataFrame, target: Target
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return each method's prices, met figures and times. A peer has each set's best setting."""
    prices = by_method(records, "price")
    met = by_method(records, "met")
    seconds = by_method(records, "time")
    for peer in DEFAULTS, TUNED:
        means = prices.filter(like=f"{peer}, ").groupby("data").transform("mean")
        best = means.idxmin(axis=1) if target.keyword == "min_recall" else means.idxmax(axis=1)
        for table in prices, met, seconds:
            table[peer] = pick(table, best)
    return prices, met, seconds


def summarize(records: pd.DataFrame, target: Target) -> None:
    if target.keyword == "min_recall":
        versus = "/"
        contrast = partial(with_error, statistic=ratio, spec=".2f")
    else:
        versus = "-"
        contrast = partial(with_error, statistic=gap, spec="+.1f")
    print(f"\n{target}\n")
    print_header(
        "Model, rows",
        f"{PRICES[target.keyword]}, %",
        f"{versus} tuned",
        f"{versus} defaults",
        "Short on unseen rows, ours and tuned",
        "Time / tuned",
    )
    overall = []
    for (model, n), part in records.groupby(["model", "rows"], sort=False):
        prices, met, seconds = compare(part, target)
        short = (met < target.promised).mean()
        time_ratio = ratio(seconds[[OURS, TUNED]].groupby("data").mean())
        print_row(
            f"{model}, {n:,}",
            with_error(prices[[OURS]], mean, ".1f"),
            contrast(prices[[OURS, TUNED]]),
            contrast(prices[[OURS, DEFAULTS]]),
            f"{short[OURS]:.0%}, {short[TUNED]:.0%}",
            f"{time_ratio:.1f}",
        )
        # Overall, a set counts once for each model and size.
        names = {data: f"{data} {model} {n}" for data in part.data}
        overall.append(prices[[OURS, TUNED]].rename(names, level="data"))
    print(f"\nOverall, {versus} tuned: {contrast(pd.concat(overall))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="as for real_data.py")
    parser.add_argument("--rows", type=int, nargs="+", default=[600, 5000])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    add_run_options(parser)
    args = parser.parse_args()
    sets = {}
    for name, (X, y) in load(args.folder):
        if y.nunique() == 2:
            is_rarer = y == y.value_counts().idxmin()
            sets[name] = as_numbers(X), is_rarer.to_numpy()
    runs = []
    for seed, model, n, data in product(range(args.seeds), args.models, args.rows, sets):
        _, y = sets[data]
        if len(y) >= n + MIN_UNSEEN:
            runs.append((model, n, data, seed))
    if not runs:
        raise SystemExit(f"No binary set has {MIN_UNSEEN} rows to spare. Pass smaller --rows.")
    records = read_records(args.records)
    done = finished_runs(records, RUN)
    tasks = []
    for key in runs:
        if key not in done:
            run = dict(zip(RUN, key, strict=True))
            tasks.append(delayed(measure)(run, *sets[run["data"]]))
    table = run_tasks(tasks, records, args)
    table = table[pd.MultiIndex.from_frame(table[RUN]).isin(runs)]
    for target in TARGETS:
        summarize(table[table.target == str(target)], target)


if __name__ == "__main__":
    main()
