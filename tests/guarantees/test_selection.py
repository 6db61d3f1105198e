"""The selector on columns that are all irrelevant. The control is the F-test as it stands."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.feature_selection import f_classif, f_regression

from skhammer import SelectHammerFdr
from tests.helpers import assert_fails, assert_holds

SHAPE = (300, 500)
COLUMNS = {
    "rare": lambda rng: (rng.random(SHAPE) < 0.01).astype(float),
    "rare values": lambda rng: (rng.random(SHAPE) < 0.02) * rng.standard_normal(SHAPE),
    "nearly always": lambda rng: 5.0 - (rng.random(SHAPE) < 0.01),
    "counts": lambda rng: rng.poisson(0.03, SHAPE).astype(float),
    "skewed": lambda rng: rng.lognormal(0, 2, SHAPE),
    "offset": lambda rng: rng.standard_normal(SHAPE) + 3e7,
}
TARGETS = {
    "two classes": (f_classif, lambda rng: rng.random(300) < 0.1),
    "three classes": (f_classif, lambda rng: rng.choice(3, 300, p=[0.8, 0.15, 0.05])),
    "skewed target": (f_regression, lambda rng: rng.lognormal(0, 1, 300)),
    "mostly zero": (f_regression, lambda rng: rng.random(300) * (rng.random(300) < 0.1)),
}


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("columns", COLUMNS)
def test_false_selections(columns, target):
    score_func, labels = TARGETS[target]
    ours = []
    plain = []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        X = COLUMNS[columns](rng)
        y = labels(rng)
        table = csr_matrix(X) if seed % 2 else X
        ours.append(SelectHammerFdr(score_func).fit(table, y).get_support().any())
        control = SelectHammerFdr(lambda X, y: score_func(X, y))
        plain.append(control.fit(table, y).get_support().any())
    assert_holds(ours, 0.05)
    assert_fails(plain, 0.05)
