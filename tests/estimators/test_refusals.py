"""What an estimator cannot read in one way, it refuses before any fit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skhammer import (
    HammerClassifier,
    HammerGridSearchCV,
    HammerSelectiveClassifier,
    HammerThresholdClassifier,
    cross_certify,
)

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)))
y = X[0] > 0


class NeverFitted(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        pytest.fail("It was fitted.")


@pytest.mark.parametrize(
    "hammer",
    [
        HammerGridSearchCV(NeverFitted(), {}, metrics="f1"),
        HammerThresholdClassifier(NeverFitted(), min_recall=0.8),
        HammerSelectiveClassifier(NeverFitted(), metrics="recall"),
        make_pipeline(HammerGridSearchCV(NeverFitted(), {}, metrics="precision")),
    ],
)
def test_a_missing_positive_class_is_refused_at_once(hammer):
    words = np.where(y, "fraud", "ok")
    with pytest.raises(ValueError, match="pos_label"):
        hammer.fit(X, words)
    with pytest.raises(ValueError, match="pos_label") as raised:
        cross_certify(hammer, X, words)
    assert not hasattr(raised.value, "__notes__")


def test_so_it_is_for_a_plain_classifier():
    with pytest.raises(ValueError, match="pos_label") as raised:
        cross_certify(NeverFitted(), X, y + 1, metrics="f1")
    assert not hasattr(raised.value, "__notes__")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["sample_weight", "subgroups"])
def test_a_fit_parameter_with_the_index_in_another_order_stops_the_fit(name):
    params = {name: (y + 1).iloc[::-1]}
    hammer = HammerClassifier(NeverFitted())
    with pytest.raises((ValueError, UserWarning), match=f"{name} has the index of X"):
        hammer.fit(X, y, **params)
    with pytest.raises((ValueError, UserWarning), match=f"{name} has the index of X"):
        cross_certify(hammer, X, y, params=params)
