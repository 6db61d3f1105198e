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
from runs import Records, as_numbers, mean, ratio, with_error
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from tightness import FAMILIES

from skhammer import Claim, HammerGridSearchCV, certify_predictions, cross_certify

MODELS = {
    "linear": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "boosting": HistGradientBoostingClassifier(
        max_iter=30, early_stopping=False, l2_regularization=1.0, random_state=0
    ),
}
DELTA, RESAMPLES, ROUNDING = 0.05, 1000, 1e-12
MIN_POSITIVE_SHARE = 0.02
COSTS = np.array([[0, 1], [5, 0]])
N_GROUPS, GROUP_SIZES, CORRELATION = 500, (10, 30), 0.1

Figures = dict[str, np.ndarray]  # For each metric, its value under each column of weights.
Sample = tuple[dict[str, Claim], Figures]


def positive_class(y: np.ndarray) -> int:
    """Return the rarer of two classes, or else the rarest that a sample is likely to hold."""
    shares = np.bincount(y) / y.size
    too_rare = (shares < min(MIN_POSITIVE_SHARE, shares.max())) & (shares.size > 2)
    return int(np.where(too_rare, np.inf, shares).argmin())


def make_population(model: BaseEstimator, table: Table) -> pd.DataFrame:
    """Fit on one half of the rows, and return the other half with its predictions."""
    frame, labels = table
    X, y = as_numbers(frame), pd.factorize(labels, sort=True)[0]
    train, rest = next(StratifiedKFold(2, shuffle=True, random_state=0).split(X, y))
    fitted, positive = clone(model).fit(X[train], y[train]), positive_class(y)
    predicted = fitted.predict(X[rest])
    population = pd.DataFrame({"label": y[rest], "predicted": predicted})
    population["positive"], population["flagged"] = y[rest] == positive, predicted == positive
    population["score"] = fitted.predict_proba(X[rest])[:, list(fitted.classes_).index(positive)]
    if "sex" in frame:
        population["sex"] = pd.factorize(frame["sex"], use_na_sentinel=False)[0][rest]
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
    ends = (np.searchsorted(score[negatives], score[positive], side) for side in ("left", "right"))
    beaten, own = sum(lower[end] for end in ends) / 2, weights[positive]
    return np.einsum("ij,ij->j", own, beaten) / (own.sum(axis=0) * lower[-1])


def weighted_figures(rows: pd.DataFrame, weights: np.ndarray) -> Figures:
    """Compute the metrics without the library. One that is undefined is NaN."""
    label, predicted, positive, flagged, score = (
        rows[name].to_numpy() for name in rows.columns[:5]
    )
    classes = np.union1d(label, predicted)[:, None]
    is_true, is_called = label == classes, predicted == classes
    hits, true, called = np.split(np.vstack([is_true & is_called, is_true, is_called]) @ weights, 3)
    each = [positive & flagged, positive, flagged, COSTS[1 * positive, 1 * flagged]]
    found, positives, flags, cost, brier = np.vstack([*each, (score - positive) ** 2]) @ weights
    figures = {
        "f1": 2 * found / (positives + flags),
        "cost": cost / len(rows),
        "brier": brier / len(rows),
        "roc_auc": weighted_auc(positive, score, weights),
        "balanced_accuracy": np.nanmean(hits / true, axis=0),
        "f1_macro": np.nanmean(2 * hits / (true + called), axis=0),
    }
    if "sex" in rows:
        among = positive & (rows.sex.to_numpy() == rows.sex.unique()[:, None])
        recalls = ((among & flagged) @ weights) / (among @ weights)
        figures["recall_gap"] = np.nanmax(recalls, axis=0) - np.nanmin(recalls, axis=0)
    return figures


def sample_rows(population: pd.DataFrame, weights: np.ndarray, rng: np.random.Generator) -> Sample:
    rows = population.iloc[rng.integers(len(population), size=len(weights))]
    figures = weighted_figures(rows, weights)
    of_all_classes = ["balanced_accuracy", "f1_macro"]
    classes = np.union1d(population.label, population.predicted)
    certify = partial(certify_predictions, rows.positive, rows.flagged, labels=[False, True])
    one = certify(y_score=rows.score, metrics=["f1", "brier", "roc_auc"], cost_matrix=COSTS)
    every = certify_predictions(rows.label, rows.predicted, metrics=of_all_classes, labels=classes)
    claims = {name: one.claim(name) for name in ("f1", "cost", "brier", "roc_auc")}
    claims |= {name: every.claim(name) for name in of_all_classes}
    if "sex" in rows:
        claims["recall_gap"] = certify(metrics="recall_gap", subgroups=rows.sex).claim("recall_gap")
    return claims, figures


def sample_groups(error: float, weights: np.ndarray, rng: np.random.Generator) -> Sample:
    """Give each group its own error rate, from a beta distribution whose mean is `error`."""
    n, strength = len(weights), 1 / CORRELATION - 1
    rates = np.full(n, error)
    if 0 < error < 1:
        rates = rng.beta(strength * error, strength * (1 - error), n)
    sizes = rng.integers(*GROUP_SIZES, size=n, endpoint=True)
    groups = np.arange(n).repeat(sizes)
    wrong, y = rng.random(groups.size) < rates[groups], rng.random(groups.size) < 0.5
    claim = certify_predictions(y, y ^ wrong, groups=groups).claim("error")
    return {"error": claim}, {"error": (np.bincount(groups, wrong) / sizes) @ weights / n}


def sample_patients(
    population: pd.DataFrame, weights: np.ndarray, rng: np.random.Generator
) -> Sample:
    """Give each group a few rows of the population, several times each, so that they correlate."""
    n = len(weights)
    sizes = rng.integers(*GROUP_SIZES, size=n, endpoint=True)
    groups = np.arange(n).repeat(sizes)
    pools = rng.integers(len(population), size=(n, round(1 / CORRELATION)))
    rows = population.iloc[pools[groups, rng.integers(pools.shape[1], size=groups.size)]]
    positive = rows.positive.to_numpy()
    flagged = rows.flagged.to_numpy()
    certificate = certify_predictions(
        positive, flagged, metrics="f1", groups=groups, labels=[False, True]
    )
    cells = [np.bincount(groups, x) / sizes for x in (positive & flagged, positive, flagged)]
    hits, positives, flags = np.array(cells) @ weights
    return {"f1": certificate.claim("f1")}, {"f1": 2 * hits / (positives + flags)}


def judge(sample: Sample, truth: Figures) -> Iterator[dict[str, object]]:
    """Yield both bounds' margins, and whether they are false. A missing bound is not false."""
    claims, figures = sample
    for name, claim in claims.items():
        observed, resampled = figures[name][0], figures[name][1:]
        if not np.isclose(claim.observed, observed, rtol=0, atol=1e-9, equal_nan=True):
            raise AssertionError(f"{claim} should have observed {observed}.")
        sign = 1 if claim.side == "upper" else -1
        ours, theirs = sign * claim.bound, np.nanquantile(sign * resampled, 1 - DELTA)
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
    print(
        "| Model | Size | Metric | False, % | Worst set | Bootstrap's false, % | Worst set ", end=""
    )
    print(f"| Margin / bootstrap's | Two-class sets |\n|---|---|---|{'--:|' * 6}")
    for key, part in sets.groupby(keys, sort=False):
        shares = part["false"], part.bootstrap_false
        cells = [f"{100 * value:.1f}" for each in shares for value in (each.mean(), each.max())]
        cells += [f"{each.ratio.median():.2f}" for each in (part, part[part.classes == 2])]
        print(f"| {' | '.join([*key, *cells])} |")
    print("\nMargin / bootstrap's (and our false bounds, %) by set:")
    for key, part in sets.groupby(keys, sort=False):
        each = (f"{x.Index[-1]} {x.ratio:.2f} ({100 * x.false:.1f})" for x in part.itertuples())
        print(f"{', '.join(key)}: {', '.join(each)}", flush=True)


def margins(args: argparse.Namespace) -> None:
    rng, records = np.random.default_rng(0), []
    # Weights do not depend on the rows, so one set serves every sample of its size.
    weights = {n: resampling_weights(n, rng) for n in [*args.rows, N_GROUPS]}
    for data, table in load(args.folder):
        for name, model in MODELS.items():
            population = make_population(model, table)
            truth = weighted_figures(population, np.ones((len(population), 1)))
            error = float(np.mean(population.label != population.predicted))
            truth["error"] = np.array([error])
            draws = [
                (f"{n:,} rows", partial(sample_rows, population, weights[n])) for n in args.rows
            ]
            for sample, source in (sample_groups, error), (sample_patients, population):
                draws.append((f"{N_GROUPS} groups", partial(sample, source, weights[N_GROUPS])))
            for size, draw in draws:
                run = {"model": name, "size": size, "data": data, "classes": table[1].nunique()}
                for _ in range(args.samples):
                    records += [run | each for each in judge(draw(rng), truth)]
    summarize_margins(records)


def search_once(X: np.ndarray, y: np.ndarray, seed: int) -> dict[str, float]:
    """Give both searches the same half of the rows, and test them on the other."""
    arguments = FAMILIES["svc"].estimator, FAMILIES["svc"].space(X.shape[1])
    run = partial(cross_certify, X=X, y=y, n_repeats=1, test_size=0.5, random_state=seed)
    results = {
        "ours": run(HammerGridSearchCV(*arguments, metrics="f1")),
        "holdout": run(GridSearchCV(*arguments, scoring="f1"), holdout_size=0.4, metrics="f1"),
    }
    figures = {}
    for method, result in results.items():
        figures[f"{method} bound"] = 1 - float(result["bound"][0])
        figures[f"{method} test_risk"] = float(result["test_risk"][0])
        figures[f"{method} guaranteed"] = float(result["guaranteed"][0])
    return figures


def search(args: argparse.Namespace) -> None:
    n, records = 2 * args.search_rows, []
    for data, (frame, labels) in load(args.folder):
        X, codes = as_numbers(frame), pd.factorize(labels, sort=True)[0]
        if codes.max() == 1 and codes.size >= n:
            y = (codes == positive_class(codes)).astype(int)
            for seed in range(args.seeds):
                rows = np.random.default_rng(seed).permutation(y.size)[:n]
                records.append({"data": data, "seed": seed, **search_once(X[rows], y[rows], seed)})
    if not records:
        print(f"\nNo two-class set has {n:,} rows for the search. Pass smaller --search-rows.")
        return
    table = pd.DataFrame(records).set_index(["data", "seed"])
    print("\n| Data | 1 - bound, % | Holdout's | Ratio | 1 - unseen F1, % | Holdout's ", end="")
    print(f"| Guaranteed, ours and holdout |\n|---|{'--:|' * 6}")
    for data, part in [*table.groupby("data"), ("All", table)]:
        bounds, losses = part.filter(like="bound"), part.filter(like="test_risk")
        cells = [
            *(with_error(bounds[[column]], mean, ".2f") for column in bounds),
            with_error(bounds, ratio, ".3f"),
            *(with_error(losses[[column]], mean, ".2f") for column in losses),
            ", ".join(f"{share:.0%}" for share in part.filter(like="guaranteed").mean()),
        ]
        print(f"| {data} | {' | '.join(cells)} |", flush=True)


def simulate(n: int, seed: int, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return true labels, predicted labels and distinct probabilities of the second label."""
    rng = np.random.default_rng(seed)
    positive = rng.random(n) < 0.3
    score = 1 / (1 + np.exp(1 - 2 * positive - rng.normal(size=n)))
    return labels[1 * positive], labels[1 * (score > 0.5)], score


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
    def bounds(y: np.ndarray, predicted: np.ndarray, score: np.ndarray) -> object:
        return certify_predictions(y, predicted, y_score=score, metrics=["f1", "roc_auc"])

    def estimates(y: np.ndarray, predicted: np.ndarray, score: np.ndarray, label: object) -> object:
        return f1_score(y, predicted, pos_label=label), roc_auc_score(y, score)

    numbers, text = np.array([0, 1]), np.array(["ham", "spam"])
    print()
    for kind, labels in {"integer": numbers, "text": text, "object": text.astype(object)}.items():
        columns = simulate(args.large, 0, labels)
        ours, peer = partial(bounds, *columns), partial(estimates, *columns, labels[1])
        name = f"F1 and AUC / scikit-learn's, {args.large:,} rows, {kind} labels"
        print_times(name, [(seconds(ours), seconds(peer)) for _ in range(3)])
        for n in args.large // 4, args.large:
            peak = peak_megabytes(partial(bounds, *(column[:n] for column in columns)))
            print(f"  Peak memory at {n:,} rows: {peak:.1f} MB")
    for n in args.rows:
        pairs = []
        for seed in range(50):  # New rows each time, so that nothing is cached.
            y, predicted, score = simulate(n, seed, numbers)
            gaffke = partial(certify_predictions, y, y_score=score, metrics="brier")
            pairs.append((seconds(gaffke), seconds(partial(certify_predictions, y, predicted))))
        print_times(f"A certificate by Gaffke's bound / a binomial one, {n:,} rows", pairs)


def main() -> None:
    parts = {part.__name__: part for part in (margins, search, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="as for real_data.py")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 3000], help="of a sample")
    parser.add_argument("--samples", type=int, default=150, help="for each set, model and size")
    parser.add_argument("--search-rows", type=int, default=800)
    parser.add_argument("--seeds", type=int, default=20, help="of the search")
    parser.add_argument("--large", type=int, default=10**6, help="the rows to time")
    args = parser.parse_args()
    # Samples lack rare classes, and some sets have repeated rows.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for chosen in args.only:
            parts[chosen](args)


if __name__ == "__main__":
    main()
