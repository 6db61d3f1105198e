"""Count the alarms of the check for copied rows: on each data set, and on planted copies."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import load
from runs import as_arrays, print_header, print_row
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skhammer import HammerClassifier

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
    with warnings.catch_warnings(action="ignore"):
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="as for real_data.py")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=2000, help="the rows to plant copies among")
    args = parser.parse_args()
    print_header("Data", "Repeated rows", "As it is", *PLANTED)
    for name, table in load(args.folder):
        X, y = as_arrays(table)
        distinct = np.flatnonzero(~pd.DataFrame(X).duplicated())
        cells = [name, f"{1 - distinct.size / y.size:.1%}"]
        for counts in count_alarms(X, y, distinct, args):
            cells.append(" / ".join(map(str, counts)))
        print_row(*cells)


if __name__ == "__main__":
    main()
