"""A newcomer's slip gets a message whose way out works, and does not lead to a false bound."""

import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import skhammer
from skhammer import (
    HammerGridSearchCV,
    RiskMonitor,
    certificate_table,
    certify_model,
    certify_predictions,
    compare_predictions,
)

Y = np.arange(100) % 2
X = Y[:, None]
MODEL = make_pipeline(DummyClassifier()).fit(X, Y)
SOME_LABELS = np.where(np.arange(100) < 40, Y, np.nan)
WEIGHTS = {"sample_weight": np.ones(100), "max_weight": 1}


@pytest.mark.parametrize(
    "call",
    [
        lambda: certify_predictions(SOME_LABELS, Y),
        lambda: certify_model(MODEL, X, SOME_LABELS),
        lambda: RiskMonitor("error", 0.1).update(SOME_LABELS, Y),
    ],
)
def test_rows_with_no_label_may_be_dropped_only_at_random(call):
    with pytest.raises(ValueError, match=r"only if they are missing at random.*sample_weight"):
        call()


@pytest.mark.parametrize(
    ("call", "way_out"),
    [
        (lambda: certify_predictions(Y, Y, baseline=Y, **WEIGHTS), "where the two disagree"),
        (lambda: certify_predictions(Y, np.c_[Y, Y, Y]), "compare_predictions"),
        (lambda: compare_predictions(Y, {"a": MODEL}), r"model\.predict\(X\)"),
        (lambda: certificate_table(certify_predictions(Y, Y), columns=["f1"]), "pass metrics"),
        (lambda: HammerGridSearchCV(MODEL, {}, cv=list(KFold(3).split(X))).fit(X, Y), "pass cv=5"),
    ],
)
def test_the_message_names_the_way_out(call, way_out):
    with pytest.raises(ValueError, match=way_out):
        call()


def test_help_shows_no_signature_with_numpys_private_types():
    functions = []
    for module in skhammer, skhammer.bounds:
        for name in module.__all__:
            public = getattr(module, name)
            functions += [public, *dict(inspect.getmembers(public)).values()]
    for function in filter(inspect.isfunction, functions):
        if function.__module__.startswith("skhammer") and not function.__name__.startswith("_"):
            assert "numpy._typing" not in str(inspect.signature(function)), function


@pytest.mark.parametrize(
    "bound_of",
    [
        lambda column: compare_predictions(Y, {"a": column}).best_certificate.bound,
        lambda column: certify_predictions(Y, Y, baseline=column).bound,
    ],
)
def test_a_column_with_a_row_named_predict_is_no_model(bound_of):
    by_word = pd.Series(Y, index=["predict", *map(str, range(99))])
    assert bound_of(by_word) == bound_of(Y)
