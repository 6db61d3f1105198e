"""Each reported bound against its formula in docs/theory.md.

A simulation cannot tell a bound from one that is slightly too small. Here the counts come from
the rows and from `predict`, the levels from the arguments, and the inversions from SciPy.
"""

import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import expit, rel_entr
from scipy.stats import beta, binom, norm
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold

from skhammer import (
    CountPrior,
    FractionPrior,
    HammerClassifier,
    HammerGridSearchCV,
    HammerRandomizedSearchCV,
    HammerSearchCV,
    HammerSelectiveClassifier,
    HammerThresholdClassifier,
    PowerPrior,
    SelectHammerFdr,
    adjust_pvalues,
    certificate_table,
    certify,
    certify_draw,
    certify_model,
    certify_set,
    get_certificate,
    required_samples,
)
from skhammer._stats import differences
from tests.helpers import (
    Column,
    Nearest,
    Reads,
    clopper_pearson,
    coin_flips,
    fractional_root,
    gaffke,
    kl_inverse,
    predictions,
)
from tests.metrics.oracles import ratio_bound

DELTA = 0.07  # No default, so that a delta which is not passed on shows.
exactly = partial(pytest.approx, rel=1e-9, abs=0)


def binomial(total, n, level):
    return float(clopper_pearson(total, n, level))


def chernoff(total, n, level):
    return kl_inverse(total / n, -math.log(level) / n)


def maurer(c):
    table = certificate_table(c, format="csv", columns=["maurer_bound"], digits=10)
    header, row = (line.split(",") for line in table.splitlines())
    return float(row[header.index("maurer_bound_mean")])


def averages(risk, sizes, q, prior, factors, delta, k=2):
    """Return Corollary 3.2, the sharp form and Maurer's bound, over members that can be drawn."""
    kl = rel_entr(q, prior).sum()
    limits = [
        math.log(k + 1) + (1 + 1 / k) * kl + 3.5 + 1 / (2 * k),
        -np.sum(q * np.log(factors)) + 1,
        kl + q @ np.log(2 * np.sqrt(sizes)),
    ]
    return np.array([kl_inverse(risk, (x - math.log(delta)) / sizes.min()) for x in limits])


# A pool whose members differ in prior mass, in errors and in their number of rows.

PRIOR = np.array([3, 1, 2, 6, 4, 4]) / 20
ERRORS, SIZES = np.array([20, 25, 14, 30, 41, 9]), np.array([400, 350, 300, 380, 400, 100])
WRONG, HELD_OUT = np.arange(400)[:, None] < ERRORS, np.arange(400)[:, None] < SIZES
HARMONIC = 1 + 1 / 2 + 1 / 3 + 1 / 4 + 1 / 5 + 1 / 6

# Each size prior, and its level over delta from the two masses.
SIZE_PRIORS = {
    "power": (PowerPrior(3), lambda q, prior: 1 / (4 * np.maximum(q / prior, 1) ** (4 / 3))),
    "fraction": (FractionPrior(0.15), lambda q, prior: 0.15 * (q / prior <= 1 / 0.15)),
    "count": (
        CountPrior([1, 3, 8], [1, 2, 5]),
        lambda q, prior: prior * (1 + 3 * 2 * (1 / q >= 3) + 8 * 5 * (1 / q >= 8)) / 8,
    ),
    "razor": ("razor", lambda q, prior: prior),
    "harmonic": ("harmonic", lambda q, prior: prior * np.minimum(1 // q, 6) / HARMONIC),
}
# The losses, the largest that is possible, and the inversion that they get by default.
LOSSES = {"binomial": (WRONG, 1, binomial), "chernoff": (1.5 * WRONG, 2.5, chernoff)}


@pytest.mark.parametrize(
    ("name", "method"),
    [*((name, method) for name in SIZE_PRIORS for method in LOSSES), ("fraction", "fractional")],
)
def test_a_pool(name, method):
    size_prior, factor = SIZE_PRIORS[name]
    losses, largest, invert = LOSSES.get(method, LOSSES["binomial"])
    q, totals = np.array([0.42, 0.27, 0.19, 0.12]), losses.sum(axis=0) / largest
    factors, found = factor(q, PRIOR[:4]), {}
    for seed in range(200):  # Until each has been drawn.
        c = certify(
            losses,
            held_out=HELD_OUT,
            max_loss=largest,
            delta=DELTA,
            method=method,
            size_prior=size_prior,
            prior=7 * PRIOR,
            posterior=lambda risks: [*(3 * q), 0, 0],
            random_state=seed,
        )
        found[c.member] = c.bound
        if len(found) == 4:
            break
    arguments = [totals[:4], SIZES[:4], DELTA * factors]
    if method == "fractional":
        invert, arguments = fractional_root, [*arguments, 0.15 * np.maximum(q / PRIOR[:4], 1)]
    assert found == exactly({h: largest * x for h, x in enumerate(map(invert, *arguments))})
    risk, k = q @ (totals / SIZES)[:4], 3 if name == "power" else 2
    expected = largest * averages(risk, SIZES[:4], q, PRIOR[:4], factors, DELTA, k)
    assert [c.average_bound, c.sharp_average_bound, maurer(c)] == exactly(expected)


@pytest.mark.parametrize("method", LOSSES)
@pytest.mark.parametrize("name", SIZE_PRIORS)
def test_a_set(name, method):
    (size_prior, factor), (losses, largest, invert) = SIZE_PRIORS[name], LOSSES[method]
    members = [5, 1, 3, 2]
    options = {"held_out": HELD_OUT, "max_loss": largest, "prior": 7 * PRIOR}
    c = certify_set(losses, members, alpha=DELTA, size_prior=size_prior, **options)
    levels = DELTA * factor(np.full(4, 1 / 4), PRIOR[members])
    expected = map(invert, losses.sum(axis=0)[members] / largest, SIZES[members], levels)
    assert c.bounds == exactly([largest * share for share in expected])


@pytest.mark.parametrize("log_density", [-1, 2.5])
@pytest.mark.parametrize(("method", "invert"), [("binomial", binomial), ("chernoff", chernoff)])
def test_a_draw_from_a_density(method, invert, log_density):
    options = {"average_risk": 0.11, "kl": 1.7, "delta": DELTA, "k": 3, "method": method}
    c = certify_draw(23, 250, log_density, **options)
    assert c.bound == exactly(invert(23, 250, DELTA / 4 / math.exp(max(log_density, 0) * 4 / 3)))
    limits = [
        math.log(4) + 4 / 3 * 1.7 + 3.5 + 1 / 6,
        math.log(4) + 4 / 3 * (1.7 + 1 / math.e) + 1,
        1.7 + math.log(2 * math.sqrt(250)),
    ]
    expected = [kl_inverse(0.11, (limit - math.log(DELTA)) / 250) for limit in limits]
    assert [c.average_bound, c.sharp_average_bound, maurer(c)] == exactly(expected)


# Three classes, groups of unequal sizes, and two columns of subgroups that cut across them.

X, Y = predictions(600, n_classes=3)
X = np.column_stack([X[:, :2], np.arange(600)]).astype(int)
GROUPS = np.random.default_rng(1).integers(200, size=600)
PARTS = pd.DataFrame({"a": np.arange(600) % 3, "b": np.arange(600) // 450})
COSTS = np.array([[0, 1, 2], [5, 0, 1], [1, 3, 0.5]])
units_and_losses = pytest.mark.parametrize(
    ("groups", "costs"),
    [(None, None), (GROUPS, None), (None, COSTS), (GROUPS, COSTS)],
    ids=["rows", "groups", "costs", "costs by group"],
)


def claimed(c):
    """Key each bound by its metric and its class, and by its subgroup if it has one."""
    bounds = {}
    for claim in c.claims:
        key = claim.risk, claim.on
        if claim.subgroup is not None:
            key += (claim.subgroup,)
        bounds[key] = claim.bound
    assert len(bounds) == len(c.claims)
    return bounds


def by_unit(losses, groups=None):
    """A group counts by its mean."""
    return losses if groups is None else pd.Series(losses).groupby(groups).mean().to_numpy()


def add_up(losses, groups=None):
    """Return the total loss and the number of units."""
    return (units := by_unit(losses, groups)).sum(), units.size


def usual_claims(y, predicted, parts, level, groups=None, costs=None, by_gaffke=True):
    """Work out every claim about a classifier whose level is known.

    Only the overall claim can get Chernoff's bound where there are groups. The others are ratios.
    """
    wrong, classes = y != predicted, np.unique(y).tolist()

    def upper(rows, level, costs=None):
        losses, largest = (wrong, 1) if costs is None else (costs[y, predicted], costs.max())
        if groups is not None and not rows.all():
            return largest * ratio_bound(losses / largest, rows, groups, level)
        units = by_unit(losses[rows], groups) / largest
        if groups is None and costs is None:
            return binomial(units.sum(), units.size, level)
        return largest * (gaffke(units, level) if by_gaffke else chernoff(*add_up(units), level))

    risk = "error" if costs is None else "cost"
    misses = {k: upper(y == k, level / len(classes)) for k in classes}
    subgroups = {(name, x): (parts[name] == x).to_numpy() for name in parts for x in {*parts[name]}}
    return {
        (risk, None): upper(np.ones(y.size, bool), level, costs),
        ("balanced_error", None): np.mean(list(misses.values())),
        **{("recall", k): 1 - miss for k, miss in misses.items()},
        **{("precision", k): 1 - upper(predicted == k, level / len(classes)) for k in classes},
        **{
            (risk, None, name): upper(rows, level / len(subgroups), costs)
            for name, rows in subgroups.items()
        },
    }


@units_and_losses
@pytest.mark.parametrize("columns", [["a"], ["a", "b"]], ids="".join)
def test_a_finished_model(columns, groups, costs):
    options = {"groups": groups, "cost_matrix": costs, "subgroups": PARTS[columns]}
    c = certify_model(Reads(0), X, Y, delta=DELTA, **options)
    expected = usual_claims(Y, X[:, 0], PARTS[columns], DELTA, groups, costs)
    assert claimed(c) == exactly(expected)
    risk, n = add_up(X[:, 0] != Y if costs is None else costs[Y, X[:, 0]] / 5, groups)
    assert c.empirical_risk == exactly(risk / n * (1 if costs is None else 5))
    assert (c.average_bound, c.sharp_average_bound) == (None, None)


def searched(model, n_choices, X, y, **given):
    """Fit it, inside a search if there is a choice. Return it and the certificate to report."""
    if n_choices == 1:
        return model.fit(X, y, **given), get_certificate(model)
    cv = 2 if given.get("groups") is None else GroupKFold(2)
    search = GridSearchCV(model, {"random_state": range(n_choices)}, cv=cv, scoring="accuracy")
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(X, y, **{name: value for name, value in given.items() if value is not None})
    return search.best_estimator_, get_certificate(search)


# Each estimator, its number of members, and the share of them that it draws among.
ESTIMATORS = {
    "classifier": (partial(HammerClassifier, cv=3, temperature=0.2), 6, None),
    "gaffke": (partial(HammerClassifier, cv=3, temperature=0.2, method="gaffke"), 6, None),
    "search": (partial(HammerSearchCV, n_splits=5, top_fraction=0.4), 5, 0.4),
    "search of two": (partial(HammerSearchCV, n_splits=2), 2, 1 / 2),
    "grid": (HammerGridSearchCV, 10, 0.2),
    "grid of three": (partial(HammerGridSearchCV, cv=3), 3, 1 / 3),
    "randomized": (partial(HammerRandomizedSearchCV, n_iter=2, cv=4, n_test_folds=2), 6, 0.2),
}


@units_and_losses
@pytest.mark.parametrize(
    ("name", "n_choices"),
    [*((name, 1) for name in ESTIMATORS), ("classifier", 3), ("grid of three", 2)],
)
def test_an_estimator(name, n_choices, groups, costs):
    build, n_members, fraction = ESTIMATORS[name]
    model = build(Column(), {"column": [0, 1]}, delta=DELTA, cost_matrix=costs, random_state=0)
    model, c = searched(model, n_choices, X, Y, groups=groups, subgroups=PARTS)
    rows, delta = model.held_out_, DELTA / n_choices
    y, predicted = Y[rows], model.predict(X[rows])

    # The theorem allows any posterior, so that alone is taken from the certificate.
    density = np.maximum(n_members * c.posterior, 1)
    if fraction is None:
        factors = 1 / (3 * density**1.5)
    else:
        factors = fraction * (density * fraction < 1 + 1e-12)
    level, units = delta * factors[c.member], None if groups is None else groups[rows]
    by_gaffke = name != "classifier"
    expected = usual_claims(y, predicted, PARTS.iloc[rows], level, units, costs, by_gaffke)
    if fraction is not None and groups is None and costs is None:
        weight = min(fraction * density[c.member], 1)
        expected["error", None] = fractional_root(*add_up(y != predicted), level, weight)
    assert claimed(c) == exactly(expected)
    assert c.bound == exactly(expected["error" if costs is None else "cost", None])
    assert c.class_bounds == exactly([1 - expected["recall", k] for k in range(3)])
    assert c.balanced_error_bound == exactly(expected["balanced_error", None])

    drawn, largest = c.posterior > 0, 1 if costs is None else 5
    q, sizes = c.posterior[drawn], c.member_samples[drawn]
    risk = q @ (c.member_losses[drawn] / sizes) / largest
    means = largest * averages(risk, sizes, q, 1 / n_members, factors[drawn], delta)
    assert [c.average_bound, c.sharp_average_bound, maurer(c)] == exactly(means)


@pytest.mark.parametrize("costs", [None, np.array([[0, 1], [3, 0]])], ids=["errors", "costs"])
def test_uncopied_rows(costs):
    """The leading bound is fractional where it can be, and this one must not be."""
    X, y = coin_flips(np.random.default_rng(0), 300)
    twice = np.tile(np.arange(300), 2)
    model = HammerGridSearchCV(Nearest(), {}, delta=DELTA, cost_matrix=costs, random_state=0)
    with pytest.warns(UserWarning, match="exact copy"):
        model.fit(X[twice], y[twice])
    rows = twice[model.held_out_]
    rows = rows[~np.isin(rows, np.delete(twice, model.held_out_))]
    predicted = model.predict(X[rows])
    if costs is None:
        risk, expected = "error", binomial(*add_up(y[rows] != predicted), DELTA / 5)
    else:
        risk, expected = "cost", 3 * gaffke(costs[y[rows], predicted] / 3, DELTA / 5)
    assert model.certificate_.claim(risk, subgroup="uncopied rows").bound == exactly(expected)


def test_uncopied_rows_in_groups():
    """Groups differ in how many of their rows count, so Chernoff's bound on a mean is not valid."""
    X, y = coin_flips(np.random.default_rng(0), 60)
    rows = np.append(np.arange(60), np.random.default_rng(1).integers(30, size=120))
    groups = np.random.default_rng(2).permutation(180) // 4
    model = HammerClassifier(Nearest(), cv=0.5, size_prior="razor", delta=DELTA, random_state=0)
    with pytest.warns(UserWarning, match="cop"):
        model.fit(X[rows], y[rows], groups=groups)
    held_out = rows[model.held_out_]
    counted = ~np.isin(held_out, np.delete(rows, model.held_out_))
    lost = counted & (model.predict(X[held_out]) != y[held_out])
    expected = ratio_bound(lost, counted, groups[model.held_out_], DELTA)
    bound = model.certificate_.claim("error", subgroup="uncopied rows").bound
    assert bound == pytest.approx(expected, rel=1e-6)


# The difference from a baseline. Only the model errs on b rows, and only the baseline on c.


def difference(b, c, n, delta, groups=None, unlabelled=0):
    rows, y = np.arange(n), np.arange(n) % 2
    both = rows >= n - 7
    wrong = np.column_stack([(rows < b) | both, ((b <= rows) & (rows < b + c)) | both])
    X = np.column_stack([y[:, None] ^ wrong, rows])
    y = np.where(rows < unlabelled, np.nan, y) if unlabelled else y
    found = certify_model(Reads(0), X, y, baseline=Reads(1), delta=delta, groups=groups)
    return found.claim("error_difference").bound


@pytest.mark.parametrize(
    ("b", "c", "n", "unlabelled"),
    [(9, 1, 60, 0), (4, 15, 80, 0), (0, 0, 40, 0), (12, 12, 100, 0), (14, 2, 150, 11)],
)
def test_buehlers_difference(b, c, n, unlabelled):
    """The library counts the outcomes of least chance as low, which costs a little of the level."""
    z, (B, C) = norm.isf(DELTA), np.indices((n + 1, n + 1))
    low = B - C + z * np.sqrt(B + C + z * z) <= b - c + z * math.sqrt(b + c + z * z) + 1e-9
    last, counts = np.where(low, B, -1).max(axis=0), np.arange(n + 1)
    lowest = beta.ppf(DELTA / 200, c, n - c + 1) if c else 0
    most = c + unlabelled
    edges = np.linspace(lowest, beta.isf(DELTA / 200, most + 1, n - most), 513)[:, None]
    masses = binom.pmf(counts, n, edges[1:])

    def chance(difference):
        """Take each cell's smallest p with its largest q, and then the worst cell."""
        given_c = np.clip((difference + edges[:-1]) / (1 - edges[1:]), 0, 1)
        possible = difference + 2 * edges[:-1] <= 1
        return np.sum(possible * masses * binom.cdf(last, n - counts, given_c), axis=1).max()

    assert 1 - 1e-4 < chance(difference(b, c, n, DELTA, None, unlabelled)) / (0.99 * DELTA) <= 1


@pytest.mark.parametrize(("b", "c"), [(90, 40), (20, 400), (0, 0)])
def test_the_conditional_difference(b, c):
    """Stored files have it, and new ones have Gaffke's bound."""
    n, delta = 1000, 1e-10
    share = binomial(b, b + c, 0.9 * delta)
    assert (share < 0.5) == (c == 400)
    most, fewest = binomial(b + c, n, 0.1 * delta), 1 - binomial(n - b - c, n, 0.1 * delta)
    expected = max(most * (2 * share - 1), fewest * (2 * share - 1))
    assert differences.conditional(b, c, n, math.log(delta)) == exactly(expected)
    losses = np.repeat([1, 0, 0.5], [b, c, n - b - c])
    assert difference(b, c, n, delta) == exactly(2 * gaffke(losses, delta) - 1, rel=1e-8)


@pytest.mark.parametrize(("b", "c"), [(90, 40), (20, 300)])
def test_the_difference_by_groups(b, c):
    rows = np.arange(600)
    p = chernoff(*add_up(rows < b, GROUPS), DELTA / 2)
    q = 1 - chernoff(*add_up((rows < b) | (rows >= b + c), GROUPS), DELTA / 2)
    first_only, (other, n) = (
        add_up(rows < b, GROUPS)[0],
        add_up((b <= rows) & (rows < b + c), GROUPS),
    )
    assert differences.separate(first_only, other, n, math.log(DELTA)) == exactly(
        p - q
    )  # As stored.
    losses = by_unit(np.repeat([1, 0, 0.5], [b, c, 600 - b - c]), GROUPS)
    assert difference(b, c, 600, DELTA, GROUPS) == exactly(2 * gaffke(losses, DELTA) - 1, rel=1e-8)


# Targets. A threshold moves in steps, so each test puts delta just to either side of a step.

JUST_BELOW, JUST_ABOVE = 1 - 1e-6, 1 + 1e-6
TARGETS = {
    "min_recall": 0.8,
    "max_false_positive_rate": 0.2,
    "min_precision": 0.8,
    "max_error": 0.2,
}
frozen_or_not = pytest.mark.parametrize("frozen", [True, False], ids=["frozen", "trained"])


class LogOdds(ClassifierMixin, BaseEstimator):
    """Read the log odds of class 1 from the first column."""

    def fit(self, X, y):
        self.classes_ = np.arange(2)
        return self

    def predict_proba(self, X):
        return expit(X[:, :1] * [-1, 1])

    def predict(self, X):
        return (X[:, 0] > 0).astype(int)


def target(keyword, frozen, level):
    """Build one whose members work at this level. A trained pool draws among a fifth of six."""
    kind = HammerSelectiveClassifier if keyword == "max_error" else HammerThresholdClassifier
    options = {keyword: TARGETS[keyword], "random_state": 0}
    if frozen:
        return kind(FrozenEstimator(LogOdds().fit(None, None)), delta=level, **options)
    return kind(LogOdds(), cv=4, n_test_folds=2, delta=5 * level, **options)


def tiers(*given):
    """Return shuffled X and y from tiers of (log odds, positive rows, negative rows)."""
    odds, *counts = np.transpose(given)
    counts = np.transpose(counts).astype(int).ravel()
    odds, y = np.repeat(np.repeat(odds, 2), counts), np.repeat([1, 0] * len(given), counts)
    order = np.random.default_rng(0).permutation(y.size)
    return np.column_stack([odds[order], np.arange(y.size)]), y[order]


def allowed_losses(n, level):
    return np.sum(binom.cdf(np.arange(n), n, 0.2) <= level) - 1


@frozen_or_not
@pytest.mark.parametrize(("keyword", "label"), [("min_recall", 1), ("max_false_positive_rate", 0)])
def test_the_level_of_an_order_statistic(keyword, label, frozen):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    X = rng.normal(2 * y - 1)[:, None]
    model = target(keyword, frozen, 0.01).fit(X, y)
    member, rows = model.certificate_.member, model.held_out_
    scores = expit(X[rows[y[rows] == label], 0])
    m = allowed_losses(scores.size, 0.01)
    for side, losses in (JUST_BELOW, m - 1), (JUST_ABOVE, m):
        model = target(keyword, frozen, side * binom.cdf(m, scores.size, 0.2)).fit(X, y)
        assert np.sum((scores >= model.pool_results_["threshold"][member]) != label) == losses


def lets_through(keyword, frozen, level, X, y, odds, member=0):
    thresholds = target(keyword, frozen, level).fit(X, y).pool_results_["threshold"]
    return thresholds[member] <= expit(odds)


@pytest.mark.parametrize("keyword", ["min_precision", "max_error"])
def test_the_level_of_a_trained_sequence(keyword):
    """It starts at the top tier with the whole level, which it hands on to the second."""
    X, y = tiers((3, 200, 4), (2, 130, 54), (1, 100, 200))
    model = target(keyword, False, 0.01).fit(X, y)
    member, rows = model.certificate_.member, model.held_out_[X[model.held_out_, 0] >= 2]
    chance = binom.cdf(*add_up(y[rows] == 0), 0.2)
    assert not lets_through(keyword, False, JUST_BELOW * chance, X, y, 2, member)
    assert lets_through(keyword, False, JUST_ABOVE * chance, X, y, 2, member)


@pytest.mark.parametrize("keyword", ["min_precision", "max_error"])
def test_a_trained_sequence_has_no_share_left_after_a_failure(keyword):
    """On one member's held-out rows the start fails, and the tiers below it would pass clearly."""
    X, y = tiers((3, 200, 4), (2, 130, 54), (1, 100, 200))
    model = target(keyword, False, 0.01).fit(X, y)
    member, rows = model.certificate_.member, model.held_out_
    y[rows] = 1
    y[rows[X[rows, 0] == 3][:20]] = 0
    assert binom.cdf(20, rows.size, 0.2) < 1e-10
    assert not lets_through(keyword, False, 0.01, X, y, 3, member)


@pytest.mark.filterwarnings("ignore:.*could not be proved")
@pytest.mark.parametrize("run", ["none", "unbroken", "broken"])
@pytest.mark.parametrize(("keyword", "median"), [("min_precision", 0), ("max_error", 2)])
def test_the_shares_of_a_frozen_sequence(keyword, median, run):
    """One tier lies just above the median threshold, which passes by the share that it holds.

    Seven of the 1,023 thresholds, the median among them, have the largest share. Each halving of
    the gaps adds thresholds with a third of the share. The shares lie evenly about the median.
    """
    largest = 1 / (7 + sum(2 ** (2 + i) / 3**i for i in range(1, 8)))
    above, share = {
        "none": ([(median + 0.003, 200, 0)], largest),
        "unbroken": ([(50, 200, 0)], (1 + largest) / 2),
        "broken": ([(50, 200, 0), (median + 0.02, 0, 70)], largest),
    }[run]
    tier = (median + 0.003, 230, 7 if run == "broken" else 77)
    X, y = tiers(*above, tier, (median - 0.003, 0, 300))
    level = binom.cdf(77, 507, 0.2) / share
    assert not lets_through(keyword, True, JUST_BELOW * level, X, y, tier[0])
    assert lets_through(keyword, True, JUST_ABOVE * level, X, y, tier[0])


def under_a_threshold(wrong, parts, level):
    """Work out the subgroups' claims, where their rows helped to set the threshold."""
    counts = {(name, x): add_up(wrong[parts[name] == x]) for name in parts for x in {*parts[name]}}
    return {
        ("error", None, subgroup): binomial(errors, n - 2, level / len(counts) / (n + 1) ** 2)
        for subgroup, (errors, n) in counts.items()
    }


def fit_target(keyword, frozen, n_choices, X, y):
    """Return the model, its certificate, its held-out X, y and subgroups, and its level."""
    parts = pd.DataFrame({"a": np.arange(y.size) % 3, "b": np.arange(y.size) % 2})
    model, c = searched(target(keyword, frozen, 0.014), n_choices, X, y, subgroups=parts)
    rows = model.held_out_
    return model, c, X[rows], y[rows], parts.iloc[rows], 0.014 / n_choices


@frozen_or_not
@pytest.mark.parametrize("n_choices", [1, 3])
@pytest.mark.parametrize(("keyword", "label"), [("min_recall", 1), ("max_false_positive_rate", 0)])
def test_the_claims_of_an_order_statistic(keyword, label, n_choices, frozen):
    """Ties leave fewer losses than are allowed, and the bounds must not profit from that."""
    X, y = tiers((2, 250, 15), (1, 130, 110), (-1, 20, 375))
    model, c, X, y, parts, level = fit_target(keyword, frozen, n_choices, X, y)
    wrong = model.predict(X) != y
    counts = {k: add_up(wrong[y == k]) for k in (0, 1)}
    losses, n = counts[label]
    counts[label] = allowed_losses(n, 0.014), n
    assert losses < counts[label][0]

    upper = {k: binomial(*counts[k], level) for k in (0, 1)}
    upper[label] = max(upper[label], 0.2)
    assert (upper[label] > 0.2) == (n_choices > 1)
    alarms, misses, negatives = (
        binomial(*pair, level / 3) for pair in (counts[0], counts[1], add_up(y == 0))
    )
    hits = (1 - negatives) * (1 - misses)
    expected = {
        ("recall", 1): 1 - upper[1],
        ("false_positive_rate", None): upper[0],
        ("precision", 1): hits / (hits + negatives * alarms),
    }
    assert claimed(c) == exactly(expected | under_a_threshold(wrong, parts, level))


@pytest.mark.parametrize("n_choices", [1, 3])
@pytest.mark.parametrize(
    ("frozen", "times"), [(True, 1), (True, 4), (False, 1)], ids=["few rows", "many", "trained"]
)
@pytest.mark.parametrize("keyword", ["min_precision", "max_error"])
@pytest.mark.filterwarnings("ignore:.*could not be proved")  # On the search's own folds.
def test_the_claims_of_a_sequence(keyword, frozen, times, n_choices):
    """A trained sequence has a threshold for each tier. A frozen one has 1,023, and one for all.

    The fallback, which lets no row through, counts as one more.
    """
    second = {(True, 1): (200, 63), (True, 4): (160, 69), (False, 1): (200, 60)}[frozen, times]
    given = np.array([(3, 200, 4), (2, *second), (1, 100, 200), (-0.5, 50, 60)]) * [1, times, times]
    model, c, X, y, parts, level = fit_target(keyword, frozen, n_choices, *tiers(*given))
    n_thresholds, predicted = 1025 if frozen else 5, model.predict(X)
    if keyword == "max_error":
        through, good = model.answers(X), predicted == y
        counted, expected = np.ones(y.size, bool), usual_claims(y, predicted, parts, level)
    else:
        through, good = predicted == 1, y == 1
        counted, expected = good, under_a_threshold(predicted != y, parts, level)
    rate = binomial(*add_up(~good[through]), level / n_thresholds)
    assert rate > 0.2  # So a search has a price.
    rate = rate if n_choices > 1 else 0.2
    price = 1 - binomial(*add_up(~through[counted]), level / min(n_thresholds, counted.sum()))
    if keyword == "max_error":
        expected |= {("answered_error", None): rate, ("coverage", None): price}
    else:
        expected |= {("precision", 1): 1 - rate, ("recall", 1): price}
    assert claimed(c) == exactly(expected)


@pytest.mark.parametrize("name", ["count", "razor", "harmonic"])
def test_adjusted_p_values(name):
    size_prior, factor = SIZE_PRIORS[name]
    p = np.array([0.004, 0.0001, 0.011, 0.02, 0.9, 0.0045])
    ratios = np.sort(p / PRIOR)
    ranked = ratios / factor(1 / (np.arange(1, 7) + 0.5), 1)  # Beta is flat between the ranks.
    expected = [min(*ranked[ratios >= ratio], 1) for ratio in p / PRIOR]
    options = {"prior": 7 * PRIOR, "size_prior": size_prior}
    assert adjust_pvalues(p, **options) == exactly(expected)
    selector = SelectHammerFdr(lambda X, y: (1 - p, p), **options).fit(np.eye(6), np.arange(6) % 2)
    assert selector.adjusted_pvalues_ == exactly(expected)


@pytest.mark.parametrize(("method", "invert"), [("binomial", binomial), ("chernoff", chernoff)])
@pytest.mark.parametrize("name", SIZE_PRIORS)
def test_required_samples(name, method, invert):
    """With no errors the bound falls with every row, so a target on its edge decides the count."""
    size_prior, factor = SIZE_PRIORS[name]
    edge = invert(0, 500, DELTA * factor(1, 1 / 6))  # Each of them allows a draw among one.
    plan = partial(required_samples, delta=DELTA, n_members=6, size_prior=size_prior, method=method)
    assert (plan(edge * (1 - 1e-9)), plan(edge * (1 + 1e-9))) == (501, 500)


@pytest.mark.parametrize(("target", "risk"), [(0.5, 0.49997), (0.05, 0.0499)])
def test_required_samples_for_a_tiny_gap(target, risk):
    """The answer passes, and none of the 5,000 sizes before it does."""
    sizes = required_samples(target, risk) - np.arange(5000)
    chances = binom.cdf(np.ceil(risk * sizes * (1 - 1e-15)), sizes, target)
    assert chances[0] <= 0.05 < chances[1:].min() * (1 + 1e-6)
