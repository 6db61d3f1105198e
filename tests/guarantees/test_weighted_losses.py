"""A cost, a Brier score and a subgroup's rate on weighted rows, against a known population."""

from dataclasses import replace

import numpy as np
import pytest

from skhammer import certify_predictions
from skhammer._data.weights import Weighting
from tests.guarantees.test_weights import by_quotas
from tests.helpers import assert_fails, assert_holds

pytestmark = pytest.mark.slow

DELTA = 0.2
COSTS = np.array([[0.0, 1.0], [8.0, 0.0]])


def by_chances(rng, kinds, n):
    """Each kind of row is its label, its score, its share of the population and its chance."""
    tilted = kinds[:, 2] * kinds[:, 3]
    rows = rng.choice(len(kinds), n, p=tilted / tilted.sum())
    return rows, {"sample_weight": 1 / kinds[rows, 3], "max_weight": 1 / kinds[:, 3].min()}


def true_loss(name, kinds):
    y, score, share = kinds[:, :3].T
    if name == "cost":
        return np.average(COSTS[y.astype(int), (score > 0.5).astype(int)], weights=share)
    return np.average((score - y) ** 2, weights=share)


def certify(name, kinds, rows, plan):
    y, score = kinds[rows, 0].astype(int), kinds[rows, 1]
    if name == "cost":
        flagged = (score > 0.5).astype(int)
        return certify_predictions(y, flagged, cost_matrix=COSTS, delta=DELTA, **plan)
    return certify_predictions(y, y_score=score, metrics=name, delta=DELTA, **plan)


@pytest.mark.parametrize("name", ["cost", "brier"])
def test_heavy_losses_that_most_samples_lack(name):
    """The control takes the largest weight that it sees."""
    kinds = np.array(
        [
            [1, 0.95, 0.05, 1],
            [0, 0.7, 0.005, 1],
            [1, 0.3, 0.002, 0.2],
            [1, 0.02, 0.02, 0.004],
            [0, 0.02, 0.923, 0.2],
        ]
    )
    true = true_loss(name, kinds)
    rng = np.random.default_rng(0)
    ours, control = [], []
    for _ in range(30):
        rows, plan = by_chances(rng, kinds, 1000)
        ours.append(certify(name, kinds, rows, plan).claim(name).bound < true)
        plan["max_weight"] = plan["sample_weight"].max()
        control.append(certify(name, kinds, rows, plan).claim(name).bound < true)
    assert_holds(ours, DELTA)
    assert_fails(control, DELTA)


@pytest.mark.parametrize("name", ["cost", "brier"])
def test_both_ends_where_the_bound_is_nearly_exact(name):
    """The losses are common and heavy, so there is little slack. The control drops the weights."""
    kinds = np.array(
        [[1, 0.9, 0.2, 1], [0, 0.6, 0.1, 1], [1, 0.05, 0.2, 0.25], [0, 0.1, 0.5, 0.25]]
    )
    true = true_loss(name, kinds)
    rng = np.random.default_rng(0)
    ours, too_high, too_low, control = [], [], [], []
    for run in range(100):
        rows, plan = by_chances(rng, kinds, 1000)
        certificate = certify(name, kinds, rows, plan)
        low, high = certificate.interval(name)
        ours.append(certificate.claim(name).bound < true)
        too_high.append(low > true)
        too_low.append(high < true)
        if run < 10:
            control.append(certify(name, kinds, rows, {}).claim(name).bound < true)
    assert_holds(ours, DELTA)
    assert_holds(too_high, DELTA / 2)
    assert_holds(too_low, DELTA / 2)
    assert_fails(control, DELTA)


@pytest.mark.parametrize("name", ["cost", "brier"])
def test_quotas_whose_heavy_stratum_hides_its_losses(name, monkeypatch):
    """The last column is a row's stratum. The control caps the weights at the lightest."""
    kinds = np.array(
        [
            *[[1, 0.95, 0.03, 0], [0, 0.8, 0.002, 0], [1, 0.3, 0.001, 1], [0, 0.1, 0.05, 1]],
            *[[1, 0.01, 0.006, 2], [0, 0.01, 0.911, 2]],
        ]
    )
    true = true_loss(name, kinds)

    def failures():
        rng = np.random.default_rng(0)
        samples = (by_quotas(rng, kinds, [200, 100, 100]) for _ in range(30))
        return [certify(name, kinds, *sample).claim(name).bound < true for sample in samples]

    assert_holds(failures(), DELTA)
    plan = Weighting.plan

    def with_a_light_cap(*arguments):
        right = plan(*arguments)
        return replace(right, max_weights=np.full(3, right.weights.min()))

    monkeypatch.setattr(Weighting, "plan", with_a_light_cap)
    assert_fails(failures(), DELTA)


def false_in_subgroups(name, kinds, rows, plan):
    """The second column is now a row's prediction, and a fifth has its subgroup."""
    y, flagged, share, _, subgroup = kinds.T
    certificate = certify_predictions(
        y[rows].astype(int),
        flagged[rows].astype(int),
        metrics=name,
        subgroups=subgroup[rows].astype(int),
        delta=DELTA,
        **plan,
    )
    failures = []
    for value in np.unique(subgroup[rows]).astype(int):
        counted = (subgroup == value) & ((y == 1) | (name == "error"))
        loss = np.average(y != flagged, weights=share * counted)
        bound = certificate.claim(name, subgroup=value).bound
        failures.append(bound < loss if name == "error" else bound > 1 - loss)
    return failures


def test_a_subgroup_whose_misses_are_seldom_reviewed():
    """The control takes the largest weight that it sees."""
    kinds = np.array(
        [
            *[[1, 1, 0.02, 1, 0], [1, 0, 0.001, 0.1, 0], [1, 0, 0.01, 0.005, 0]],
            *[[0, 0, 0.3, 0.1, 0], [1, 1, 0.03, 1, 1], [0, 0, 0.639, 0.1, 1]],
        ]
    )
    rng = np.random.default_rng(0)
    ours, control = [], []
    for _ in range(30):
        rows, plan = by_chances(rng, kinds, 1000)
        plan["max_weight"] = {1: 1, 0: 200}
        ours.append(any(false_in_subgroups("recall", kinds, rows, plan)))
        plan["max_weight"] = plan["sample_weight"].max()
        control.append(false_in_subgroups("recall", kinds, rows, plan)[0])
    assert_holds(ours, DELTA)
    assert_fails(control, DELTA)


def test_weighted_subgroups_hold_together():
    """The control bounds each of four subgroups alone, at the whole of delta."""
    one = np.array([[1, 1, 0.3, 1], [1, 0, 0.2, 0.25], [0, 0, 0.5, 0.25]]) * [1, 1, 1 / 4, 1]
    kinds = np.column_stack([np.tile(one, (4, 1)), np.arange(4).repeat(3)])
    rng = np.random.default_rng(0)
    ours, control = [], []
    for _ in range(40):
        rows, plan = by_chances(rng, kinds, 3000)
        ours.append(any(false_in_subgroups("recall", kinds, rows, plan)))
        alone = []
        for value in range(4):
            inside = kinds[rows, 4] == value
            y, flagged = kinds[rows[inside], :2].T.astype(int)
            its_plan = plan | {"sample_weight": plan["sample_weight"][inside]}
            certificate = certify_predictions(y, flagged, metrics="recall", delta=DELTA, **its_plan)
            alone.append(certificate.bound > 0.6)
        control.append(any(alone))
    assert_holds(ours, DELTA)
    assert_fails(control, DELTA)


def test_a_subgroup_has_no_quota_of_its_own():
    """The control takes the strata that the subgroup's rows show for all that it has."""
    kinds = np.array(
        [
            *[[1, 1, 0.02, 0, 0], [0, 1, 0.001, 0, 0], [1, 0, 0.004, 1, 0]],
            *[[1, 1, 0.02, 0, 1], [0, 0, 0.955, 1, 1]],
        ]
    )
    rng = np.random.default_rng(0)
    ours, control = [], []
    for _ in range(30):
        rows, plan = by_quotas(rng, kinds, [400, 100])
        ours.append(any(false_in_subgroups("error", kinds, rows, plan)))
        inside = kinds[rows, 4] == 0
        y, flagged = kinds[rows[inside], :2].T.astype(int)
        its_plan = {name: column[inside] for name, column in plan.items()}
        its_plan["max_weight"] = dict.fromkeys([0, 1], its_plan["sample_weight"].max())
        certificate = certify_predictions(y, flagged, delta=DELTA, **its_plan)
        control.append(certificate.bound < 0.005 / 0.025)
    assert_holds(ours, DELTA)
    assert_fails(control, DELTA)
