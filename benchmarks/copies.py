"""Count the alarms: in right use on independent rows, and on planted copies."""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import load
from runs import as_arrays, print_header, print_row
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skhammer import (
    Certificate,
    HammerClassifier,
    HammerGridSearchCV,
    HammerSelectiveClassifier,
    certify_model,
    transfer_certificate,
)

CALLS = ("`certify_model`", "`HammerClassifier`", "Search", "Target", "Refit", "Transfer")
# The columns of mushroom that say most about its label, by mutual information.
BEST_FIVE = ["odor", "gill-color", "stalk-surface-above-ring", "ring-type", "spore-print-color"]

MODELS = (
    make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression()),
    DecisionTreeClassifier(),
    HistGradientBoostingClassifier(max_iter=20, learning_rate=0.3, early_stopping=False),
)


def doubled(rng: np.random.Generator, y: np.ndarray) -> np.ndarray:
    return np.tile(np.arange(y.size), 2)


def resampled(rng: np.random.Generator, y: np.ndarray) -> np.ndarray:
    return rng.integers(y.size, size=y.size)


def oversampled(rng: np.random.Generator, y: np.ndarray) -> np.ndarray:
    """Add three copies, on average, of each row of the rarest class that has 20 rows."""
    sizes = np.bincount(y)
    rarest = np.where(sizes < 20, y.size, sizes).argmin()
    rare = np.flatnonzero(y == rarest)
    return np.append(np.arange(y.size), rng.choice(rare, 3 * rare.size))


def tenth_doubled(rng: np.random.Generator, y: np.ndarray) -> np.ndarray:
    return np.append(np.arange(y.size), np.arange(y.size // 10))


# Each picks, with repeats, from rows that are distinct and in a random order.
PLANTED = {
    "All doubled": doubled,
    "Resampled": resampled,
    "A class oversampled": oversampled,
    "A tenth doubled": tenth_doubled,
}


def raises_alarm(model: BaseEstimator, X: np.ndarray, y: np.ndarray, seed: int) -> bool:
    """Tell whether the check raises the alarm, on one split."""
    split = ShuffleSplit(1, test_size=0.3, random_state=seed)
    hammer = HammerClassifier(model, cv=split, random_state=seed).fit(X, y)
    return any("exact cop" in caveat for caveat in hammer.certificate_.caveats)


def count_alarms(
    X: np.ndarray, y: np.ndarray, distinct: np.ndarray, args: argparse.Namespace
) -> np.ndarray:
    """Return the alarms of each model: on the set as it is, and then with each kind of copies."""
    counts = np.zeros((1 + len(PLANTED), len(MODELS)), dtype=int)
    for seed in range(args.seeds):
        rng = np.random.default_rng(seed)
        originals = rng.permutation(distinct)[: args.rows]
        samples = [np.arange(y.size)]
        for plant in PLANTED.values():
            samples.append(originals[plant(rng, y[originals])])
        for i, rows in enumerate(samples):
            for j, model in enumerate(MODELS):
                if raises_alarm(model, X[rows], y[rows], seed):
                    counts[i, j] += 1
    return counts


def categorical(n_columns: int, skew: float) -> tuple[np.ndarray, np.ndarray]:
    """Draw independent rows of five levels. The label has no noise, which is the hard case."""
    shares = 1 / np.arange(1, 6) ** skew
    X = np.random.default_rng(0).choice(5, (20_000, n_columns), p=shares / shares.sum())
    return X, (X[:, 0] + X[:, 1] > 1).astype(int)


def in_four_forms(X: np.ndarray) -> list[object]:
    """Return categories as integers, one-hot, sparse and as a frame of text."""
    text = pd.DataFrame(X).astype(str).add_prefix("x")
    one_hot = pd.get_dummies(text).to_numpy(float)
    return [X, one_hot, csr_matrix(one_hot), text]


def independent_sets(folder: Path | None) -> Iterator[tuple[str, list[object], np.ndarray]]:
    """Yield each set's name, the forms of its X, and its labels."""
    for name, (frame, labels) in load(folder):
        X, y = as_arrays((frame, labels))
        yield name, [X], y
        if name == "mushroom":
            X, _ = as_arrays((frame[BEST_FIVE], labels))
            yield "mushroom, best five columns", in_four_forms(X), y
    for n_columns in 4, 7:
        for name, skew in ("even", 0), ("skewed", 1.5):
            X, y = categorical(n_columns, skew)
            yield f"{n_columns} {name} columns", in_four_forms(X), y


def right_use(X: object, y: np.ndarray, seed: int, size: int, declare: bool) -> list[Certificate]:
    """Make each of CALLS with a full-grown tree, on three disjoint random parts of the rows."""
    size = min(size, y.size // 3)
    parts = np.random.default_rng(seed).permutation(y.size)[: 3 * size].reshape(3, size)
    tree = DecisionTreeClassifier(random_state=seed)
    if isinstance(X, pd.DataFrame):
        tree = make_pipeline(OneHotEncoder(handle_unknown="ignore"), tree)
        X = X.iloc
    labelled, fresh, other = [X[rows] for rows in parts]
    labels = y[parts[0]]
    groups = {"groups": np.arange(size)} if declare else {}
    finished = clone(tree).fit(other, y[parts[2]])
    search = HammerGridSearchCV(tree, {}, random_state=seed)
    hammers = [
        HammerClassifier(tree, random_state=seed),
        search,
        HammerSelectiveClassifier(tree, max_error=0.3, random_state=seed),
    ]
    refit = clone(search).set_params(refit=True)
    return [
        certify_model(finished, labelled, labels, **groups),
        *(hammer.fit(labelled, labels, **groups).certificate_ for hammer in hammers),
        refit.fit(labelled, labels, X_unlabeled=fresh, **groups).certificate_,
        transfer_certificate(search, finished, fresh, y[parts[1]], **groups),
    ]


def print_right_use(args: argparse.Namespace) -> None:
    """Count the certificates that are not guaranteed, and those that stay so once answered."""
    print_header("Data", "Runs", *CALLS, "Left after the answer")
    for name, forms, y in independent_sets(args.folder):
        alarms = np.zeros(len(CALLS), dtype=int)
        n_left = 0
        for X, seed in product(forms, range(args.seeds)):
            certificates = right_use(X, y, seed, args.rows, declare=False)
            is_alarm = [not certificate.guaranteed for certificate in certificates]
            alarms += is_alarm
            if any(is_alarm) and not args.no_answer:
                certificates = right_use(X, y, seed, args.rows, declare=True)
            n_left += sum(not certificate.guaranteed for certificate in certificates)
        print_row(name, *map(str, [len(forms) * args.seeds, *alarms, n_left]))


def print_planted(args: argparse.Namespace) -> None:
    print_header("Data", "Repeated rows", "As it is", *PLANTED)
    for name, table in load(args.folder):
        X, y = as_arrays(table)
        distinct = np.flatnonzero(~pd.DataFrame(X).duplicated())
        cells = [name, f"{1 - distinct.size / y.size:.1%}"]
        for counts in count_alarms(X, y, distinct, args):
            cells.append(" / ".join(map(str, counts)))
        print_row(*cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="as for real_data.py")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=2000, help="the rows of each sample")
    parser.add_argument("--right-use", action="store_true", help="plant nothing; try every call")
    parser.add_argument("--no-answer", action="store_true", help="leave the alarms unanswered")
    args = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        if args.right_use:
            print_right_use(args)
        else:
            print_planted(args)


if __name__ == "__main__":
    main()
