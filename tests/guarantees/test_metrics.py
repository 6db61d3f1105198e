"""F1, and the other metrics that can be asked for, against a known truth."""

import numpy as np
import pytest
from scipy.stats import multinomial, norm

from skhammer import HammerGridSearchCV, certify_model
from tests.helpers import Column, Reads, assert_fails, assert_holds, clopper_pearson, noisy_copies

DELTA = 0.1


def truth(name, positives, flips):
    """Return a metric of a column that is y, flipped with this chance."""
    hits, misses, false_alarms = positives * (1 - flips), positives * flips, (1 - positives) * flips
    others = {"f1": (misses + false_alarms) / 2, "recall": misses, "precision": false_alarms}
    return hits / (hits + others[name])


def test_f1_on_every_sample_of_twelve_rows():
    """The control is the normal approximation."""
    n = 12
    outcomes = np.array([(a, b, n - a - b) for a in range(n + 1) for b in range(n + 1 - a)])
    bounds, normal = [], []
    for hits, mistakes, rest in outcomes:
        y, predicted = (
            np.repeat(values, (hits, mistakes, rest)) for values in ([1, 1, 0], [1, 0, 0])
        )
        model, table = Column(0).fit(None, [0, 1]), np.column_stack([predicted, np.arange(n)])
        bounds.append(certify_model(model, table, y, metrics="f1", delta=DELTA).claims[0].bound)
        index = hits / max(hits + mistakes, 1)
        index -= norm.isf(DELTA) * np.sqrt(index * (1 - index) / max(hits + mistakes, 1))
        normal.append(2 * index / (1 + index))
    worst = np.zeros(2)
    for counted in 0.2, 0.6, 0.999:
        for index in np.linspace(0.01, 0.99, 197):
            shares = counted * index, counted * (1 - index), 1 - counted
            false = np.greater([bounds, normal], 2 * index / (1 + index))
            worst = np.maximum(worst, false @ multinomial.pmf(outcomes, n, shares))
    assert 0.9 * DELTA < worst[0] <= DELTA < worst[1] / 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["f1", "recall", "precision"])
def test_subgroups_hold_together(name):
    """The control gives each subgroup most of the level."""
    together, unshared, part = [], [], np.arange(1600) % 8
    for seed in range(150):
        X, y = noisy_copies(np.random.default_rng(seed), 1600, [0.2], positives=0.3)
        X, true = np.column_stack([X, np.arange(1600)]), truth(name, 0.3, 0.2)
        options = {"metrics": name, "subgroups": part}
        for found, delta in (together, DELTA), (unshared, 0.5):
            c = certify_model(Reads(0), X, y, delta=delta, **options)
            found.append(max(c.claim(name, 1, subgroup=k).bound for k in range(8)) > true)
    assert_holds(together, DELTA)
    assert_fails(unshared, DELTA)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["f1", "recall", "precision"])
def test_a_search_pays_for_its_draw(name):
    """Every member reads a random column, and all are as good. The control pays for no draw."""
    paid, unpaid, true = [], [], truth(name, 0.3, 0.25)
    for seed in range(200):
        X, y = noisy_copies(np.random.default_rng(seed), 400, np.full(40, 0.25), positives=0.3)
        search = HammerGridSearchCV(Column(among=1), {}, metrics=name, delta=DELTA, random_state=0)
        c = search.fit(X, y).certificate_
        paid.append(c.claims[0].bound > true)
        index = 1 - clopper_pearson(c.member_losses[c.member], c.n_samples, DELTA)
        unpaid.append((2 * index / (1 + index) if name == "f1" else index) > true)
    assert_holds(paid, DELTA)
    assert_fails(unpaid, DELTA)
