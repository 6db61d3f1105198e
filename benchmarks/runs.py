"""Run a long comparison over sets and seeds, resume it, and put errors on its figures."""

import argparse
from collections.abc import Callable, Iterable
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import Table
from joblib import Parallel

Records = list[dict[str, Any]]
Statistic = Callable[[pd.DataFrame], float]  # Of a table of means, with a row for each set.


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--records", type=Path, help="a CSV file to save to, and to resume from")


def read_records(path: Path | None) -> Records:
    if path is None or not path.exists():
        return []
    return pd.read_csv(path, dtype={"data": str}).to_dict("records")


def finished_runs(records: Records, keys: list[str]) -> set[tuple[Any, ...]]:
    return set(map(itemgetter(*keys), records))


def run_tasks(tasks: Iterable[object], records: Records, args: argparse.Namespace) -> pd.DataFrame:
    """Add each task's records to those that there are, saving them as they come."""
    for finished in Parallel(args.jobs, return_as="generator_unordered")(tasks):
        records += finished
        if args.records:
            pd.DataFrame(records).to_csv(args.records, index=False)
    return pd.DataFrame(records)


def as_numbers(X: pd.DataFrame) -> np.ndarray:
    """Code categories by their sorted order, and missing values as -1, using no labels."""
    coded = X.copy()
    for name in X.select_dtypes("category"):
        coded[name] = X[name].cat.codes
    return coded.fillna(-1).to_numpy(float)


def as_arrays(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Return the features as numbers, and the labels as codes in their sorted order."""
    frame, labels = table
    codes, _ = pd.factorize(labels, sort=True)
    return as_numbers(frame), codes


def by_method(records: pd.DataFrame, figure: str) -> pd.DataFrame:
    """Return one figure, with a row for each set and seed, and a column for each method."""
    return records.pivot(index=["data", "seed"], columns="method", values=figure)


def pick(table: pd.DataFrame, methods: pd.Series) -> list[float]:
    """Take from each row of a table the figure of the method that is named for it."""
    return [table.at[run, method] for run, method in methods.items()]


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*headings: str, n_labels: int = 1) -> None:
    """Start a Markdown table, whose columns after the first `n_labels` hold figures."""
    print_row(*headings)
    print("|" + "---|" * n_labels + "--:|" * (len(headings) - n_labels))


def with_error(table: pd.DataFrame, statistic: Statistic, spec: str) -> str:
    """Format a statistic of the per-set means, with its jackknife standard error over seeds."""
    table = table.dropna()
    seeds = table.index.unique("seed")
    value = statistic(table.groupby("data").mean())
    if len(seeds) < 2:
        return f"{value:{spec}}"
    left_out = []
    for seed in seeds:
        others = table.drop(seed, level="seed")
        left_out.append(statistic(others.groupby("data").mean()))
    error = np.sqrt(len(seeds) - 1) * np.std(left_out)
    return f"{value:{spec}} ± {error:{spec.lstrip('+')}}"


def ratio(means: pd.DataFrame) -> float:
    return float(np.exp(np.log(means.iloc[:, 0] / means.iloc[:, 1]).mean()))


def mean(means: pd.DataFrame) -> float:
    return float(100 * means.iloc[:, 0].mean())


def gap(means: pd.DataFrame) -> float:
    return mean(means) - mean(means.iloc[:, 1:])
