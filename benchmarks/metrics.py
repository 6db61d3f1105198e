"""Compare the bounds on F1, AUC and other metrics with the bootstrap's, and measure their cost."""

import argparse
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import Table, load
from runs import Records, as_arrays, print_header, print_row
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from skhammer import Claim, certify_predictions

MODELS = {
    "linear": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "boosting": HistGradientBoostingClassifier(
        max_iter=30, early_stopping=False, l2_regularization=1.0, random_state=0
    ),
}
DELTA = 0.05
RESAMPLES = 1000
ROUNDING = 1e-12
MIN_POSITIVE_SHARE = 0.02
COSTS = np.array([[0, 1], [5, 0]])
N_GROUPS = 500
GROUP_SIZES = (10, 30)
CORRELATION = 0.1

Figures = dict[str, np.ndarray]  # For each metric, its value under each column of weights.
Sample = tuple[dict[str, Claim], Figures]


def positive_class(y: np.ndarray) -> int:
    """Return the rarer of two classes, or else the rarest that a sample is likely to hold."""
    shares = np.bincount(y) / y.size
    too_rare = (shares < min(MIN_POSITIVE_SHARE, shares.max())) & (shares.size > 2)
    return int(np.where(too_rare, np.inf, shares).argmin())


def make_population(model: BaseEstimator, table: Table) -> pd.DataFrame:
    """Fit on one half of the rows, and return the other half with its predictions."""
    frame, _ = table
    X, y = as_arrays(table)
    train, rest = next(StratifiedKFold(2, shuffle=True, random_state=0).split(X, y))
    fitted = clone(model).fit(X[train], y[train])
    positive = positive_class(y)
    predicted = fitted.predict(X[rest])
    population = pd.DataFrame({"label": y[rest], "predicted": predicted})
    population["positive"] = y[rest] == positive
    population["flagged"] = predicted == positive
    column = list(fitted.classes_).index(positive)
    population["score"] = fitted.predict_proba(X[rest])[:, column]
    if "sex" in frame:
        sexes, _ = pd.factorize(frame["sex"], use_na_sentinel=False)
        population["sex"] = sexes[rest]
    return population


def resampling_weights(n: int, rng: np.random.Generator) -> np.ndarray:
    """Return how often each row is in each resample. The first column is the sample itself."""
    counts = rng.multinomial(n, np.full(n, 1 / n), RESAMPLES)
    return np.vstack([np.ones(n), counts]).T.copy()


def weighted_auc(positive: np.ndarray, score: np.ndarray, weights: np.ndarray) -> np.ndarray:
    negatives = np.flatnonzero(~positive)[np.argsort(score[~positive])]
    lower = np.zeros((negatives.size + 1, weights.shape[1]))
    for i, row in enumerate(negatives):  # Several times faster than cumsum down the columns.
        np.add(lower[i], weights[row], out=lower[i + 1])
    below = np.searchsorted(score[negatives], score[positive], "left")
    below_or_tied = np.searchsorted(score[negatives], score[positive], "right")
    beaten = (lower[below] + lower[below_or_tied]) / 2
    positive_weights = weights[positive]
    n_pairs = positive_weights.sum(axis=0) * lower[-1]
    return np.einsum("ij,ij->j", positive_weights, beaten) / n_pairs


def weighted_figures(rows: pd.DataFrame, weights: np.ndarray, n_classes: int) -> Figures:
    """Compute the metrics without the library. One that is undefined is NaN."""
    label = rows.label.to_numpy()
    predicted = rows.predicted.to_numpy()
    positive = rows.positive.to_numpy()
    flagged = rows.flagged.to_numpy()
    score = rows.score.to_numpy()
    classes = np.union1d(label, predicted)[:, None]
    is_true = label == classes
    is_called = predicted == classes
    # Terms are stacked, since one product with the weights is faster than several.
    by_class = np.vstack([is_true & is_called, is_true, is_called]) @ weights
    hits, true, called = np.split(by_class, 3)
    costs = COSTS[positive.astype(int), flagged.astype(int)]
    terms = np.vstack([positive & flagged, positive, flagged, costs, (score - positive) ** 2])
    true_positives, positives, flags, cost, brier = terms @ weights
    figures = {
        "f1": 2 * true_positives / (positives + flags),
        "cost": cost / len(rows),
        "brier": brier / len(rows),
        "roc_auc": weighted_auc(positive, score, weights),
        "balanced_accuracy": np.nanmean(hits / true, axis=0),
        "f1_macro": np.nansum(2 * hits / (true + called), axis=0) / n_classes,
    }
    if "sex" in rows:
        among = positive & (rows.sex.to_numpy() == rows.sex.unique()[:, None])
        recalls = ((among & flagged) @ weights) / (among @ weights)
        figures["recall_gap"] = np.nanmax(recalls, axis=0) - np.nanmin(recalls, axis=0)
    return figures


def sample_rows(population: pd.DataFrame, weights: np.ndarray, rng: np.random.Generator) -> Sample:
    rows = population.iloc[rng.integers(len(population), size=len(weights))]
    of_all_classes = ["balanced_accuracy", "f1_macro"]
    classes = np.union1d(population.label, population.predicted)
    figures = weighted_figures(rows, weights, classes.size)
    certify = partial(certify_predictions, rows.positive, rows.flagged, labels=[False, True])
    one = certify(y_score=rows.score, metrics=["f1", "brier", "roc_auc"], cost_matrix=COSTS)
    every = certify_predictions(rows.label, rows.predicted, metrics=of_all_classes, labels=classes)
    claims = {}
    for name in "f1", "cost", "brier", "roc_auc":
        claims[name] = one.claim(name)
    for name in of_all_classes:
        claims[name] = every.claim(name)
    if "sex" in rows:
        claims["recall_gap"] = certify(metrics="recall_gap", subgroups=rows.sex).claim("recall_gap")
    return claims, figures


def sample_groups(error: float, weights: np.ndarray, rng: np.random.Generator) -> Sample:
    """Give each group its own error rate, from a beta distribution whose mean is `error`."""
    n = len(weights)
    strength = 1 / CORRELATION - 1
    rates = np.full(n, error)
    if 0 < error < 1:
        rates = rng.beta(strength * error, strength * (1 - error), n)
    sizes = rng.integers(*GROUP_SIZES, size=n, endpoint=True)
    groups = np.arange(n).repeat(sizes)
    wrong = rng.random(groups.size) < rates[groups]
    y = rng.random(groups.size) < 0.5
    claim = certify_predictions(y, y ^ wrong, groups=groups).claim("error")
    group_errors = np.bincount(groups, wrong) / sizes
    return {"error": claim}, {"error": group_errors @ weights / n}


def sample_patients(
    population: pd.DataFrame, weights: np.ndarray, rng: np.random.Generator
) -> Sample:
    """Give each group a few rows of the population, several times each, so that they correlate."""
    n = len(weights)
    sizes = rng.integers(*GROUP_SIZES, size=n, endpoint=True)
    groups = np.arange(n).repeat(sizes)
    pools = rng.integers(len(population), size=(n, round(1 / CORRELATION)))
    picks = rng.integers(pools.shape[1], size=groups.size)
    rows = population.iloc[pools[groups, picks]]
    return grouped_f1(rows.positive.to_numpy(), rows.flagged.to_numpy(), groups, weights)


def grouped_f1(
    positive: np.ndarray, flagged: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> Sample:
    sizes = np.bincount(groups)
    certificate = certify_predictions(
        positive, flagged, metrics="f1", groups=groups, labels=[False, True]
    )
    cells = [np.bincount(groups, mask) / sizes for mask in (positive & flagged, positive, flagged)]
    hits, positives, flags = np.array(cells) @ weights
    return {"f1": certificate.claim("f1")}, {"f1": 2 * hits / (positives + flags)}


def judge(sample: Sample, truth: Figures) -> Iterator[dict[str, object]]:
    """Yield both bounds' margins, and whether they are false. A missing bound is not false."""
    claims, figures = sample
    for name, claim in claims.items():
        observed = figures[name][0]
        resampled = figures[name][1:]
        if not np.isclose(claim.observed, observed, rtol=0, atol=1e-9, equal_nan=True):
            raise AssertionError(f"{claim} should have observed {observed}.")
        sign = 1 if claim.side == "upper" else -1
        ours = sign * claim.bound
        theirs = np.nanquantile(sign * resampled, 1 - DELTA)
        yield {
            "metric": name,
            "false": ours < sign * truth[name][0] - ROUNDING,
            "bootstrap_false": theirs < sign * truth[name][0] - ROUNDING,
            "margin": ours - sign * observed,
            "bootstrap_margin": theirs - sign * observed,
        }


def summarize_margins(records: Records) -> None:
    keys = ["model", "size", "metric"]
    sets = pd.DataFrame(records).groupby([*keys, "data"], sort=False).mean()
    has_margin = sets.bootstrap_margin > ROUNDING
    sets["ratio"] = (sets.margin / sets.bootstrap_margin).where(has_margin, np.inf)
    print_header(
        "Model",
        "Size",
        "Metric",
        "False, %",
        "Worst set",
        "Bootstrap's false, %",
        "Worst set",
        "Margin / bootstrap's",
        "Two-class sets",
        n_labels=3,
    )
    for key, part in sets.groupby(keys, sort=False):
        two_class = part[part.classes == 2]
        print_row(
            *key,
            f"{100 * part.false.mean():.1f}",
            f"{100 * part.false.max():.1f}",
            f"{100 * part.bootstrap_false.mean():.1f}",
            f"{100 * part.bootstrap_false.max():.1f}",
            f"{part.ratio.median():.2f}",
            f"{two_class.ratio.median():.2f}",
        )
    print("\nMargin / bootstrap's (and our false bounds, %) by set:")
    for key, part in sets.groupby(keys, sort=False):
        by_set = []
        for row in part.reset_index().itertuples():
            by_set.append(f"{row.data} {row.ratio:.2f} ({100 * row.false:.1f})")
        print(f"{', '.join(key)}: {', '.join(by_set)}", flush=True)


def margins(args: argparse.Namespace) -> None:
    rng = np.random.default_rng(0)
    # Weights do not depend on the rows, so one set serves every sample of its size.
    weights = {n: resampling_weights(n, rng) for n in [*args.rows, N_GROUPS]}
    records = []
    for data, table in load(args.folder):
        _, labels = table
        for name, model in MODELS.items():
            population = make_population(model, table)
            n_classes = np.union1d(population.label, population.predicted).size
            truth = weighted_figures(population, np.ones((len(population), 1)), n_classes)
            error = float(np.mean(population.label != population.predicted))
            truth["error"] = np.array([error])
            draws = []
            for n in args.rows:
                draws.append((f"{n:,} rows", partial(sample_rows, population, weights[n])))
            grouped = f"{N_GROUPS} groups"
            draws.append((grouped, partial(sample_groups, error, weights[N_GROUPS])))
            draws.append((grouped, partial(sample_patients, population, weights[N_GROUPS])))
            for size, draw in draws:
                run = {"model": name, "size": size, "data": data, "classes": labels.nunique()}
                for _ in range(args.samples):
                    for verdict in judge(draw(rng), truth):
                        records.append(run | verdict)
    summarize_margins(records)


def simulate(n: int, seed: int, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return true labels, predicted labels and distinct probabilities of the second label."""
    rng = np.random.default_rng(seed)
    positive = rng.random(n) < 0.3
    log_odds = np.where(positive, 1, -1) + rng.normal(size=n)
    score = 1 / (1 + np.exp(-log_odds))
    return labels[positive.astype(int)], labels[(score > 0.5).astype(int)], score


def seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def peak_megabytes(function: Callable[[], object]) -> float:
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def print_times(name: str, pairs: list[tuple[float, float]]) -> None:
    ours, peer = np.array(pairs).T
    times = f"{np.median(ours):.3g} s / {np.median(peer):.3g} s"
    print(f"{name}: {np.median(ours / peer):.2f} ({times})", flush=True)


def cost(args: argparse.Namespace) -> None:
    def bounds(y: np.ndarray, predicted: np.ndarray, score: np.ndarray, label: object) -> object:
        metrics = ["f1", "roc_auc"]
        return certify_predictions(y, predicted, y_score=score, metrics=metrics, pos_label=label)

    def estimates(y: np.ndarray, predicted: np.ndarray, score: np.ndarray, label: object) -> object:
        return f1_score(y, predicted, pos_label=label), roc_auc_score(y, score)

    numbers = np.array([0, 1])
    text = np.array(["ham", "spam"])
    print()
    for kind, labels in {"integer": numbers, "text": text, "object": text.astype(object)}.items():
        y, predicted, score = simulate(args.large, 0, labels)
        ours = partial(bounds, y, predicted, score, labels[1])
        peer = partial(estimates, y, predicted, score, labels[1])
        name = f"F1 and AUC / scikit-learn's, {args.large:,} rows, {kind} labels"
        print_times(name, [(seconds(ours), seconds(peer)) for _ in range(3)])
        for n in args.large // 4, args.large:
            peak = peak_megabytes(partial(bounds, y[:n], predicted[:n], score[:n], labels[1]))
            print(f"  Peak memory at {n:,} rows: {peak:.1f} MB")


def main() -> None:
    parts = {part.__name__: part for part in (margins, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="as for real_data.py")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 3000], help="of a sample")
    parser.add_argument("--samples", type=int, default=150, help="for each set, model and size")
    parser.add_argument("--large", type=int, default=10**6, help="the rows to time")
    args = parser.parse_args()
    # Samples lack rare classes, and some sets have repeated rows.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for chosen in args.only:
            parts[chosen](args)


if __name__ == "__main__":
    main()
