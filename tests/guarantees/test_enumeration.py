"""Exact failure probabilities, summed over every outcome of a tiny pool."""

from collections import Counter
from itertools import combinations_with_replacement, product
from math import factorial, prod

import numpy as np
import pytest
from scipy.stats import binom
from sklearn.dummy import DummyClassifier

from skhammer import CountPrior, FractionPrior, HammerClassifier, bounds, certify
from tests.helpers import bounds_if_drawn, clopper_pearson

DELTA = 0.2
RISKS = np.linspace(0.005, 0.995, 199)


def false_mass(posterior, member_bounds, true_risks):
    """Return, for each row of true risks, the chance of drawing a member with a false bound."""
    return (member_bounds < true_risks) @ posterior


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 1e-3},
        {"temperature": 1e-3, "method": "chernoff"},
        {"size_prior": "razor"},
        {"size_prior": "harmonic"},
        {"size_prior": FractionPrior(0.3)},
        {"size_prior": CountPrior([1, 3])},
    ],
    ids=str,
)
@pytest.mark.parametrize(("n", "size"), [(2, 6), pytest.param(4, 6, marks=pytest.mark.slow)])
def test_independent_members_of_equal_risk(options, n, size):
    false = np.zeros((5, RISKS.size))
    for errors in combinations_with_replacement(range(n + 1), size):
        orders = factorial(size) / prod(map(factorial, Counter(errors).values()))
        chance = orders * binom.pmf(errors, n, RISKS[:, None]).prod(axis=1)
        certificate = certify(
            np.arange(n)[:, None] < errors, delta=DELTA, random_state=0, **options
        )
        unpaid = clopper_pearson(np.array(errors), n, DELTA)
        false += chance * [
            false_mass(certificate.posterior, bounds_if_drawn(certificate), RISKS[:, None]),
            certificate.average_bound < RISKS,
            certificate.sharp_average_bound < RISKS,
            false_mass(certificate.posterior, unpaid, RISKS[:, None]),
            bounds.chernoff_upper(certificate.average_empirical_risk, n, np.log(DELTA)) < RISKS,
        ]
    worst = false.max(axis=1)
    assert (worst[:3] <= DELTA).all()
    assert worst[0] > DELTA / 10  # Nor is it vacuous.
    assert (worst[3:] > DELTA).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Index pairs")
def test_members_that_train_on_each_others_held_out_rows():
    n = 9
    false = np.zeros((4, RISKS.size))
    folds = np.arange(n) % 3
    cv = [(folds != fold, folds == fold) for fold in range(3)]
    model = HammerClassifier(DummyClassifier(), cv=cv, delta=DELTA, size_prior="razor")
    for y in list(product([0, 1], repeat=n))[1:-1]:  # One class gets no certificate.
        chance = RISKS ** sum(y) * (1 - RISKS) ** (n - sum(y))
        certificate = model.fit(np.zeros((n, 1)), y).certificate_
        says = np.array([member.predict([[0]])[0] for member in model.estimators_])
        true = np.where(says, 1 - RISKS[:, None], RISKS[:, None])
        false += chance * [
            false_mass(certificate.posterior, model.pool_results_["bound_if_drawn"], true),
            certificate.average_bound < true @ certificate.posterior,
            certificate.sharp_average_bound < true @ certificate.posterior,
            false_mass(
                certificate.posterior, clopper_pearson(certificate.member_losses, 3, DELTA), true
            ),
        ]
    worst = false.max(axis=1)
    assert (worst[:3] <= DELTA).all()
    assert worst[3] > DELTA
