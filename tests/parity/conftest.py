"""Each of our estimators, built from what GridSearchCV is built from."""

import pytest
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

import skhammer


def one_point(estimator, grid):
    """A target takes no grid, so it gets the last point."""
    return clone(estimator).set_params(**clone(list(ParameterGrid(grid))[-1], safe=False))


OURS = {
    "classifier": lambda model, grid: skhammer.HammerClassifier(model, grid, cv=2),
    "search": lambda model, grid: skhammer.HammerSearchCV(model, grid, n_splits=2, inner_cv=2),
    "grid": lambda model, grid: skhammer.HammerGridSearchCV(model, grid, cv=3),
    "random": lambda model, grid: skhammer.HammerRandomizedSearchCV(
        model, grid, n_iter=len(ParameterGrid(grid)), cv=3
    ),
    "threshold": lambda model, grid: skhammer.HammerThresholdClassifier(
        one_point(model, grid), min_recall=0.8, cv=3
    ),
    "selective": lambda model, grid: skhammer.HammerSelectiveClassifier(
        one_point(model, grid), max_error=0.4, cv=3
    ),
}


def builder(name):
    def build(model, grid=None):
        return OURS[name](model, grid or {}).set_params(random_state=0)

    return build


@pytest.fixture(params=OURS)
def ours(request):
    return builder(request.param)


@pytest.fixture(params=["classifier", "grid", "threshold"])
def our_kinds(request):
    """One estimator for each way of fitting a pool, where the others would only repeat it."""
    return builder(request.param)


@pytest.fixture(params=["classifier", "search", "grid"])
def our_search(request):
    """The randomized search is the grid search on other points."""
    return builder(request.param)
