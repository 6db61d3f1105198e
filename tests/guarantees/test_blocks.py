"""Members that share their inner fits, and the fractional bound on the one that is drawn."""

from itertools import combinations

import numpy as np
import pytest
from scipy.stats import binom

from skhammer import FractionPrior, HammerGridSearchCV, certify
from skhammer._fitting import jobs, pool
from skhammer._fitting.tuning import SuccessiveHalving
from tests.helpers import (
    Column,
    assert_fails,
    assert_holds,
    bounds_if_drawn,
    fractional_root,
    noisy_copies,
    true_risk,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*exact cop", "ignore:.*fits failed")


@pytest.mark.slow
def test_the_fractional_bound():
    """At this risk the bound is close to its level. The control pays a third of its weight."""
    rng, n, risk = np.random.default_rng(0), 200, 0.02
    options = {"method": "fractional", "size_prior": FractionPrior(0.2), "random_state": rng}
    honest, cheap = [], []
    for _ in range(1500):
        c = certify(rng.random((n, 10)) < risk, **options)
        errors, weight = c.member_losses[c.member], 2 * c.posterior[c.member]
        honest.append(c.bound < risk)
        cheap.append(
            binom.cdf(errors - 1, n, risk) + weight / 3 * binom.pmf(errors, n, risk) < 0.01
        )
    assert_holds(honest, 0.05)
    assert_fails(cheap, 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"cv": 4}, {"cv": 3, "n_repeats": 3}], ids=str)
def test_the_draw_is_paid_for(options):
    honest, unpaid = [], []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        risks = np.full(30, 0.3)
        X, y = noisy_copies(rng, 200, risks)
        model = HammerGridSearchCV(Column(among=1), {}, delta=0.1, random_state=0, **options)
        c = model.fit(X, y).certificate_
        honest.append(c.bound < true_risk(model, risks))
        unpaid.append(fractional_root(c.member_losses[c.member], c.n_samples, 0.1, 1) < 0.3)
    assert_holds(honest, 0.1)
    assert_fails(unpaid, 0.1)


class Brittle(Column):
    """Fail in fit or in predict on any row that is marked for this column, in the last one."""

    def _check(self, X):
        if (X[:, -1] == 2 + self.column).any():
            raise ValueError("A marked row.")

    def fit(self, X, y):
        self._check(X)
        return super().fit(X, y)

    def predict(self, X):
        self._check(X)
        return super().predict(X)


def choices_moved(options, *, marks):
    """Redraw the rows that one member holds out, and yield whether its winner or scores change."""
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X, y = noisy_copies(rng, 60, np.full(19, 0.5))
        model = HammerGridSearchCV(Brittle(), {"column": range(18)}, random_state=seed, **options)
        model.fit(X, y)
        rows, member = model.held_out_, model.certificate_.member
        before = model.best_index_, model.cv_results_[f"split{member}_test_score"].tolist()
        X[rows], y[rows] = noisy_copies(rng, rows.size, np.full(19, 0.5))
        if marks:  # The member's own winner, among others, now fails on its held-out rows.
            others = np.delete(np.arange(18), before[0])
            X[rng.choice(rows, 4, replace=False), -1] = 2 + np.append(others[:3], before[0])
        model.fit(X, y)
        scores = model.cv_results_[f"split{member}_test_score"].tolist()
        yield (model.pool_results_["candidate"][member], scores) != before


@pytest.mark.parametrize("marks", [False, True])
def test_no_choice_depends_on_held_out_rows(marks):
    assert not any(choices_moved({}, marks=marks))


@pytest.mark.slow
@pytest.mark.parametrize("marks", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"cv": 2},
        {"cv": 4, "n_repeats": 2},
        {"cv": 6, "n_test_folds": 3, "error_score": 0.5},
        {"scoring": "balanced_accuracy", "cv": 3},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Scoring failed")  # A scorer meets the marked rows too.
def test_nor_in_other_designs(options, marks):
    assert not any(choices_moved(options, marks=marks))


def test_the_check_catches_a_member_that_hears_of_other_rankings(monkeypatch):
    """Each score is still on the member's own rows. Only which scores it gets has leaked."""

    def overhear(self, fold):
        entrants = honest(self, fold)
        for member in fold.members:
            ranking = self._rankings[member]
            ranking.alive = np.union1d(ranking.alive, list(entrants))
        return honest(self, fold)

    honest = SuccessiveHalving.entrants
    monkeypatch.setattr(SuccessiveHalving, "entrants", overhear)
    assert any(choices_moved({}, marks=False))


def test_the_check_catches_a_failure_that_spreads_between_blocks(monkeypatch):
    def spread(job, data):
        outcomes = jobs.run_job(job, data)
        failures = [outcome for outcome in outcomes if isinstance(outcome, jobs.Failure)]
        return failures[:1] * len(outcomes) or outcomes

    monkeypatch.setattr(pool, "run_job", spread)
    assert any(choices_moved({}, marks=True))


@pytest.mark.slow
@pytest.mark.parametrize("grouped", [False, True])
def test_a_hundred_guesses_cannot_be_tuned_on_the_held_out_rows(grouped):
    honest, leaky = [], []
    for seed in range(25):
        X, y = noisy_copies(np.random.default_rng(seed), 200, np.full(100, 0.5))
        groups = np.arange(200) if grouped else None
        model = HammerGridSearchCV(Column(), {"column": range(100)}, delta=0.1, random_state=seed)
        model.set_params(n_test_folds=3).fit(X, y, groups=groups)
        honest.append(model.certificate_.bound < 0.5)
        model.set_params(param_grid={"column": [np.sum(y[:, None] != X, axis=0).argmin()]})
        leaky.append(model.fit(X, y, groups=groups).certificate_.bound < 0.5)
    assert_holds(honest, 0.1)
    assert_fails(leaky, 0.1)


def test_every_outcome_of_a_tiny_design():
    """Two of four blocks are held out, and the model ignores its training rows."""
    size, delta, risks = 3, 0.2, np.linspace(0.005, 0.995, 199)
    pairs, false = list(combinations(range(4), 2)), np.zeros((2, risks.size))
    held_out = np.array([np.isin(np.arange(4 * size) // size, pair) for pair in pairs]).T
    for errors in np.ndindex(*[size + 1] * 4):
        wrong = (np.arange(size) < np.array(errors)[:, None]).ravel()
        c = certify(
            np.tile(wrong[:, None], 6),
            held_out=held_out,
            delta=delta,
            method="fractional",
            size_prior=FractionPrior(0.2),
        )
        drawn = np.flatnonzero(c.posterior)
        cheap = [
            fractional_root(c.member_losses[i], 6, delta * 0.2, max(0.4 * c.posterior[i], 0.05))
            for i in drawn
        ]
        bounds = np.array([bounds_if_drawn(c)[drawn], cheap])
        chance = binom.pmf(errors, size, risks[:, None]).prod(axis=1)
        false += chance * ((bounds[:, None] < risks[:, None]) @ c.posterior[drawn])
    honest, control = false.max(axis=1)
    assert 0.8 * delta < honest <= delta < control
