"""scikit-learn's own checks, with the few that cannot hold, and why."""

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_checks

from skhammer import (
    HammerClassifier,
    HammerGridSearchCV,
    HammerRandomizedSearchCV,
    HammerSearchCV,
    HammerSelectiveClassifier,
    HammerThresholdClassifier,
    SelectHammerFdr,
)
from skhammer._metrics import measurements

# The checks use tiny and degenerate data, on which members fail and selections are empty.
pytestmark = pytest.mark.filterwarnings("ignore")

ESTIMATORS = [
    HammerClassifier(LogisticRegression(), cv=3),
    HammerClassifier(DecisionTreeClassifier()),
    HammerSearchCV(DecisionTreeClassifier(), {"max_depth": [3, 4]}, n_splits=2, inner_cv=2),
    HammerGridSearchCV(DecisionTreeClassifier(), {"max_depth": [3, 4]}),
    HammerRandomizedSearchCV(LogisticRegression(), {"C": [1, 2, 3]}, n_iter=2, cv=3),
    HammerThresholdClassifier(LogisticRegression(), min_recall=0.5, cv=2, delta=0.5),
    HammerThresholdClassifier(DecisionTreeClassifier(), min_recall=0.3, cv=2, delta=0.5),
    HammerThresholdClassifier(LogisticRegression(), min_precision=0.6, cv=3),
    HammerSelectiveClassifier(LogisticRegression(), cv=3),
    SelectHammerFdr(),
]

# One of each class, with the smallest pool.
QUICK = [
    HammerClassifier(GaussianNB(), cv=2),
    HammerSearchCV(GaussianNB(), {}, n_splits=2),
    HammerGridSearchCV(GaussianNB(), {}, cv=2),
    HammerRandomizedSearchCV(GaussianNB(), {"var_smoothing": [1e-9]}, n_iter=1, cv=2),
    HammerThresholdClassifier(GaussianNB(), min_recall=0.5, cv=2, delta=0.5),
    HammerSelectiveClassifier(GaussianNB(), cv=2),
    SelectHammerFdr(),
]


@pytest.fixture(autouse=True)
def greater_label_is_positive(monkeypatch):
    """Each check makes up its own labels, so no one pos_label would suit them all."""
    monkeypatch.setattr(measurements, "default_positive", lambda labels, _: max(labels))


def expected_failures(estimator):
    reason = "Repeating a row changes the splits, so it is not the same as weighting it."
    failures = {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }
    if isinstance(estimator, HammerThresholdClassifier) and hasattr(estimator, "decision_function"):
        reason = (
            "They want the threshold at probability 1/2, which only a full tree's scores allow."
        )
        failures |= dict.fromkeys(["check_classifiers_train", "check_classifiers_classes"], reason)
    return failures


@estimator_checks.parametrize_with_checks(QUICK, legacy=False)
def test_api_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "estimator", [*QUICK, *(pytest.param(model, marks=pytest.mark.slow) for model in ESTIMATORS)]
)
def test_column_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
    ],
)
def test_selector_names_and_output(check):
    check("SelectHammerFdr", SelectHammerFdr())
