"""One set of rows, and every entry point that takes labels, called in the same way."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator

from skhammer import (
    HammerClassifier,
    RiskMonitor,
    certify_model,
    certify_predictions,
    transfer_certificate,
)

RNG = np.random.default_rng(0)
N = 600
Y = RNG.integers(2, size=N)
PRED = Y ^ (RNG.random(N) < 0.1)
ERROR = np.mean(Y != PRED)
X = np.column_stack([PRED, RNG.normal(size=N)])
WORDS = np.array(["no", "yes"], dtype=object)
SOME = RNG.random(N) < 0.2


class Says(ClassifierMixin, BaseEstimator):
    """Predict the label whose position is in column 0."""

    def __init__(self, names=(0, 1)):
        self.names = names

    def fit(self, X=None, y=None):
        self.classes_ = np.array(self.names)
        return self

    def predict(self, X):
        return self.classes_[np.asarray(X)[:, 0].astype(int)]


def by_predictions(y, names, **options):
    return certify_predictions(y, np.array(names)[PRED], **options).empirical_risk


def by_model(y, names, **options):
    return certify_model(Says(names).fit(), X, y, **options).empirical_risk


def by_frozen(y, names):
    return (
        HammerClassifier(FrozenEstimator(Says(names).fit())).fit(X, y).certificate_.empirical_risk
    )


def by_transfer(y, names):
    certificate = certify_model(Says(names).fit(), X, np.array(names)[Y])
    models = Says(names).fit(), Says(names).fit()
    return transfer_certificate(*models, X, y, certificate=certificate).empirical_risk


def by_monitor(y, names, **options):
    return RiskMonitor("error", 0.3, **options).update(y, np.array(names)[PRED])


def by_monitor_row_by_row(y, names, **options):
    monitor = RiskMonitor("error", 0.3, **options)
    for label, code in zip(np.asarray(y, dtype=object)[:200], PRED, strict=False):
        monitor.update([label], [names[code]])
    return monitor


ENTRY_POINTS = by_predictions, by_model, by_transfer, by_monitor, by_monitor_row_by_row


def polars(values, **options):
    return pytest.importorskip("polars").Series("column", list(values), **options)


def arrow(values):
    return pytest.importorskip("pyarrow").array(list(values))


def arrow_table(values):
    return pytest.importorskip("pyarrow").table({"column": arrow(values)})


PLAIN = {
    "list": list,
    "numpy": lambda values: np.array(values, dtype=object),
    "pandas": lambda values: pd.Series(list(values)),
    "nullable": lambda values: pd.Series(list(values)).convert_dtypes(),
    "polars": polars,
    "polars coded": lambda values: polars(
        values,
        dtype=pytest.importorskip("polars").Categorical if str in map(type, values) else None,
    ),
    "polars frame": lambda values: polars(values).to_frame(),
    "arrow": arrow,
    "arrow chunks": lambda values: arrow_table(values)["column"],
    "arrow table": arrow_table,
}
CATEGORICAL = {
    "pandas": lambda values: pd.Series(list(values), dtype="category"),
    "pandas frame": lambda values: pd.Series(list(values), dtype="category").to_frame(),
    "polars enum": lambda values: polars(
        values, dtype=pytest.importorskip("polars").Enum(sorted(set(values) - {None}))
    ),
    "arrow": lambda values: arrow(values).dictionary_encode(),
    "arrow chunks": lambda values: arrow_table(values)["column"].dictionary_encode(),
}
