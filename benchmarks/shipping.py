"""Measure what it costs to certify the model that ships: a refit or a successor."""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tightness
from datasets import load
from joblib import delayed
from runs import (
    Records,
    Statistic,
    add_run_options,
    as_arrays,
    by_method,
    finished_runs,
    gap,
    mean,
    print_header,
    print_row,
    ratio,
    read_records,
    run_tasks,
    with_error,
)
from scipy.stats import beta
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from tightness import MAX_UNSEEN, RUN, Family, binomial_bound, build, list_by_set

from skhammer import Certificate, HammerGridSearchCV, certify_model, transfer_certificate

MIN_UNSEEN = 1000
HELD_OUT = 0.35
FAMILIES = {
    "svc": tightness.FAMILIES["svc"],
    "linear": Family(
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        lambda n_features: {"logisticregression__C": [0.01, 0.1, 1, 10]},
        {},
    ),
    "boosting": tightness.FAMILIES["boosting"],
}
PEER = "scikit-learn"
HOLDOUT = "holdout"
MEMBER = "refit=False"
REFIT = "refit=True"
SUCCESSOR = "successor"
MATCH = "Random labels that match the transfer"


def count(means: pd.DataFrame) -> float:
    return float(means.iloc[:, 0].mean())


# Each column's heading, its statistic, its format, the figure and its methods.
COLUMNS: list[tuple[str, Statistic, str, str, list[str]]] = [
    ("Bound / holdout's", ratio, ".2f", "bound", [REFIT, HOLDOUT]),
    ("With `refit=False`", ratio, ".2f", "bound", [MEMBER, HOLDOUT]),
    ("Error - scikit-learn's, points", gap, "+.2f", "error", [REFIT, PEER]),
    ("With `refit=False`", gap, "+.2f", "error", [MEMBER, PEER]),
    ("Time / scikit-learn's", ratio, ".2f", "time", [REFIT, PEER]),
]


def facts(certificate: Certificate) -> dict[str, Any]:
    caveats = " ".join(certificate.caveats)
    return {"bound": certificate.bound, "guaranteed": certificate.guaranteed, "caveats": caveats}


def label_differences(
    source: BaseEstimator, model: BaseEstimator, X: np.ndarray, y: np.ndarray
) -> dict[str, Any]:
    """Transfer a certificate, with labels only on the rows where the two models differ."""
    differ = source.predict(X) != model.predict(X)
    certificate = transfer_certificate(source, model, X, np.where(differ, y, None))
    return {**facts(certificate), "labels": int(differ.sum())}


def measure_refit(
    run: dict[str, Any], X: np.ndarray, y: np.ndarray, args: argparse.Namespace
) -> dict[str, dict[str, Any]]:
    n = run["rows"]
    order = np.random.default_rng(run["seed"]).permutation(len(y))
    labelled, unlabelled, rest = np.split(order, [n, n + args.unlabelled])
    unseen = rest[:MAX_UNSEEN]
    test, train = np.split(labelled, [round(HELD_OUT * n)])
    family = FAMILIES[run["family"]]
    peer = build(tightness.REFERENCE, family, X.shape[1], run["seed"])
    member = build("defaults", family, X.shape[1], run["seed"])
    refit = clone(member).set_params(refit=True)

    def fit(model: BaseEstimator, rows: np.ndarray, **more: np.ndarray) -> dict[str, Any]:
        start = time.process_time()
        model.fit(X[rows], y[rows], **more)
        seconds = time.process_time() - start
        return {"time": seconds, "error": np.mean(model.predict(X[unseen]) != y[unseen])}

    figures = {}
    figures[HOLDOUT] = fit(peer, train)
    figures[HOLDOUT]["bound"] = binomial_bound(peer, X[test], y[test])
    figures[PEER] = fit(peer, labelled)
    figures[MEMBER] = fit(member, labelled)
    figures[MEMBER] |= facts(member.certificate_)
    figures[REFIT] = fit(refit, labelled, X_unlabeled=X[unlabelled])
    figures[REFIT] |= facts(refit.certificate_)
    return figures


def labels_to_reach(bound: float, error: float) -> float:
    """Return the fewest random labelled rows on which this error rate has this binomial bound."""
    sizes = np.arange(1, 100_000)
    enough = sizes[beta.ppf(0.95, error * sizes + 1, (1 - error) * sizes) <= bound]
    if not enough.size:
        return np.inf
    return float(enough[0])


def measure_successor(
    run: dict[str, Any], X: np.ndarray, y: np.ndarray, args: argparse.Namespace
) -> dict[str, dict[str, Any]]:
    """Certify a model, retrain it on twice the rows, and bound the successor in each way."""
    n = args.fresh
    order = np.random.default_rng(run["seed"]).permutation(len(y))
    old = order[:n]
    both = order[: 2 * n]
    fresh = order[2 * n : 3 * n]
    estimator = FAMILIES["boosting"].estimator
    source = HammerGridSearchCV(estimator, {}, random_state=run["seed"]).fit(X[old], y[old])
    model = clone(estimator).fit(X[both], y[both])
    X = X[fresh]
    y = y[fresh]
    picked = label_differences(source, model, X, y)
    direct = certify_model(model, X, y)
    few = max(picked["labels"], 1)

    def row(certificate: Certificate, labels: int) -> dict[str, Any]:
        return {**facts(certificate), "labels": labels}

    return {
        "The source's own certificate": row(source.certificate_, 0),
        "Transfer, no labels": row(transfer_certificate(source, model, X), 0),
        "Transfer, labels where they differ": picked,
        "Transfer, all labels": row(transfer_certificate(source, model, X, y), n),
        "`certify_model`, as few labels": row(certify_model(model, X[:few], y[:few]), few),
        "`certify_model`, all labels": row(direct, n),
        MATCH: {
            "bound": picked["bound"],
            "labels": labels_to_reach(picked["bound"], direct.empirical_risk),
        },
    }


def measure(run: dict[str, Any], X: np.ndarray, y: np.ndarray, args: argparse.Namespace) -> Records:
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):  # Caveats are recorded.
        if run["family"] == SUCCESSOR:
            figures = measure_successor(run, X, y, args)
        else:
            figures = measure_refit(run, X, y, args)
    return [{**run, "method": method, **figures[method]} for method in figures]


def select(records: pd.DataFrame, figure: str, methods: list[str]) -> pd.DataFrame:
    """Return a figure of some methods, on the sets and seeds where all of them have it."""
    return by_method(records, figure).reindex(columns=methods).dropna()


def summarize_refits(records: pd.DataFrame) -> None:
    settings = {}
    for (family, n), part in records.groupby(["family", "rows"], sort=False):
        settings[f"{family}, {n:,}"] = part
    print_header("Model, rows", *(heading for heading, *_ in COLUMNS))
    for name, part in settings.items():
        cells = []
        for _, statistic, spec, figure, methods in COLUMNS:
            cells.append(with_error(select(part, figure, methods), statistic, spec))
        print_row(name, *cells)
    print("\nRefit / holdout (and the refit's error - scikit-learn's) by set\n")
    for name, part in settings.items():
        bounds = select(part, "bound", [REFIT, HOLDOUT])
        errors = select(part, "error", [REFIT, PEER])
        print(f"{name}, {part.seed.nunique()} seeds:", list_by_set(bounds, errors))
    print()
    for method in (HOLDOUT, MEMBER, REFIT):
        runs = records[records.method == method]
        n_over = np.count_nonzero(runs.error > runs.bound)
        print(f"{method}: unseen error over the bound in {n_over}/{len(runs)}")


def summarize_successor(records: pd.DataFrame) -> None:
    print("\nA successor\n")
    print_header("Method", "New labels", "Bound, %")
    for method in records.method.unique():
        if method != MATCH:
            labels = with_error(select(records, "labels", [method]), count, ",.0f")
            bound = with_error(select(records, "bound", [method]), mean, ".2f")
            print_row(method, labels, bound)
    needed = records.labels[records.method == MATCH]  # Infinite where no number is enough.
    by_seed = ", ".join(f"{n_labels:.0f}" for n_labels in needed.sort_values())
    print(f"\n{MATCH}: median {needed.median():,.0f} of {by_seed}")


def summarize_caveats(records: pd.DataFrame) -> None:
    issued = records.dropna(subset="guaranteed")
    void = issued[~issued.guaranteed.astype(bool)]
    print(f"\nNot guaranteed: {len(void)} of {len(issued)} certificates")
    for run in void.itertuples():
        print(f"{run.family}, {run.rows}, {run.data}, seed {run.seed}, {run.method}:")
        print(f"  {run.caveats}")


def plan(sizes: dict[str, int], args: argparse.Namespace) -> list[tuple[str, int, str, int]]:
    """List the runs for which the sets, of these sizes, have enough rows."""
    runs = []
    for seed, family in product(range(args.seeds), args.families):
        if family == SUCCESSOR:
            if args.successor_on in sizes and sizes[args.successor_on] >= 3 * args.fresh:
                runs.append((family, args.fresh, args.successor_on, seed))
            continue
        for n, data in product(args.rows, sizes):
            if sizes[data] >= n + args.unlabelled + MIN_UNSEEN:
                runs.append((family, n, data, seed))
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="as for real_data.py")
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 2000], help="with labels")
    parser.add_argument("--unlabelled", type=int, default=3000, help="the rows for a refit")
    parser.add_argument("--fresh", type=int, default=10_000, help="for a successor")
    names = [*FAMILIES, SUCCESSOR]
    parser.add_argument("--families", nargs="+", choices=names, default=names)
    parser.add_argument("--successor-on", default="adult", help="the set for the successor")
    add_run_options(parser)
    args = parser.parse_args()
    records = read_records(args.records)
    done = finished_runs(records, RUN)
    sets = {name: as_arrays(table) for name, table in load(args.folder)}
    sizes = {name: len(y) for name, (_, y) in sets.items()}
    runs = plan(sizes, args)
    if not runs:
        raise SystemExit("No set has enough rows. Pass smaller --rows, --unlabelled or --fresh.")
    tasks = []
    for key in runs:
        if key not in done:
            run = dict(zip(RUN, key, strict=True))
            tasks.append(delayed(measure)(run, *sets[run["data"]], args))
    table = run_tasks(tasks, records, args)
    table = table[pd.MultiIndex.from_frame(table[RUN]).isin(runs)]
    is_successor = table.family == SUCCESSOR
    if not is_successor.all():
        summarize_refits(table[~is_successor])
    if is_successor.any():
        summarize_successor(table[is_successor])
    summarize_caveats(table)


if __name__ == "__main__":
    main()
