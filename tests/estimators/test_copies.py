"""Rows that are copies of one another."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from skhammer import Certificate, HammerClassifier, HammerSelectiveClassifier, certify_model
from tests.helpers import (
    Nearest,
    Spy,
    assert_fails,
    assert_holds,
    clopper_pearson,
    coin_flips,
    slow_unless,
)

X, Y = coin_flips(np.random.default_rng(0), 300)
FIVE = np.tile(np.arange(300), 5)


def test_copies_are_counted_and_the_rest_is_bounded(hammer):
    rows = np.tile(np.arange(300), 2)
    with pytest.warns(UserWarning, match="groups") as caught:
        model = hammer(DecisionTreeClassifier()).fit(X[rows], Y[rows])
    c = Certificate.from_json(model.certificate_.to_json())
    c.verify()
    held = rows[model.held_out_]
    left = held[~np.isin(held, np.delete(rows, model.held_out_))]
    assert f"{held.size - left.size} of the {held.size} held-out rows" in c.caveats[0]
    assert str(caught[0].message) == c.caveats[0]
    errors = np.sum(model.predict(X[left]) != Y[left])
    claim = c.claim("error", subgroup="uncopied rows")
    assert (claim.n_samples, claim.observed) == (left.size, errors / left.size)
    assert claim.bound == pytest.approx(clopper_pearson(errors, left.size, math.exp(c.log_level)))
    assert c.bound < 0.5 < claim.bound
    assert str(c).startswith("Not guaranteed")
    assert "Error rate on 'uncopied rows'" in str(c)
    assert model.fit(X[rows], Y[rows], groups=rows).certificate_.caveats == ()


def signs(rows):
    return np.column_stack([rows % 2 - 0.5, 0.5 - rows % 2, rows // 2])


CONTAINERS = {
    "floats": signs,
    "zeros and gaps": lambda r: np.column_stack(
        [r, np.where(np.arange(r.size) % 2, 0.0, -0.0), r * np.nan]
    ),
    "integers": lambda r: np.asfortranarray(np.column_stack([r % 20 - 2, r // 20]).astype(np.int8)),
    "images": lambda r: (r[:, None, None] >> np.arange(40).reshape(5, 8)) % 3,
    "strings": lambda r: r.astype(str)[:, None],
    "objects": lambda r: np.array([[i, "a", None] for i in r.tolist()], dtype=object),
    "frame": lambda r: pd.DataFrame(
        {"a": pd.Categorical(r % 20), "b": (r // 20).astype(str), "c": pd.NA}
    ),
    "frame of lists": lambda r: pd.DataFrame({"a": [[i] for i in r]}),
    "frame of arrow lists": lambda r: pd.DataFrame(
        {"a": pd.arrays.ArrowExtensionArray(pytest.importorskip("pyarrow").array([[i] for i in r]))}
    ),
    "polars wide integers": lambda r: (
        (pl := pytest.importorskip("polars"))
        .DataFrame({"a": r, "b": [[i] for i in r.tolist()]})
        .cast({"a": pl.Int128})
    ),
    "series": lambda r: pd.Series(r.astype(str)),
    "polars": lambda r: pytest.importorskip("polars").DataFrame(
        {"a": r % 20, "b": (r // 20).astype(str)}
    ),
    "sparse": lambda r: sparse.coo_matrix(np.eye(300)[r] * (r > 0)[:, None]),
    "texts": lambda r: [f"text {i}" for i in r],
    "tokens": lambda r: [["a"] * (i % 3) + [str(i)] for i in r],
    "dicts": lambda r: [{"a": i, "b": [float("nan")]} for i in r.tolist()],
    "arrays": lambda r: [np.full(1 + i % 3, i) for i in r],
    "lists": lambda r: signs(r).tolist(),
}


def is_light(container):
    return "polars" not in container and "arrow" not in container


@pytest.mark.parametrize("container", slow_unless(CONTAINERS, is_light))
def test_copies_are_found_in_any_container(container):
    model = HammerClassifier(Spy(), cv=0.5, random_state=0)
    with pytest.warns(UserWarning, match="exact copy") as caught:
        model.fit(CONTAINERS[container](FIVE), Y[FIVE])
    count = np.isin(FIVE[model.held_out_], np.delete(FIVE, model.held_out_)).sum()
    assert str(caught[0].message).startswith(f"{count} of the 750 held-out rows")
    assert model.fit(CONTAINERS[container](np.arange(300)), Y).certificate_.caveats == ()


COPYING = {
    "five times": lambda rng, y: FIVE,
    "twenty times": lambda rng, y: np.tile(np.arange(300), 20),
    "a quarter doubled": lambda rng, y: np.append(np.arange(300), np.arange(75)),
    "resampled": lambda rng, y: rng.integers(300, size=300),
    "one class oversampled": lambda rng, y: np.append(
        np.arange(300), np.repeat(np.flatnonzero(y)[:120], 6)
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("how", COPYING)
def test_a_false_figure_is_not_guaranteed(how):
    guaranteed, false = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, y = coin_flips(rng, 300)
        rows = COPYING[how](rng, y)
        with warnings.catch_warnings(action="ignore"):
            c = (
                HammerClassifier(Nearest(), cv=3, random_state=seed)
                .fit(X[rows], y[rows])
                .certificate_
            )
        guaranteed.append(c.guaranteed)
        false.append(c.bound < 0.5)
    assert not any(guaranteed)
    assert_fails(false, 0.05)


def noisy(rng, n, slope=1.0):
    X = rng.normal(size=(n, 2))
    return X, (rng.logistic(size=n) < slope * X[:, 0]).astype(int)


@pytest.mark.parametrize("model", [LogisticRegression(), DecisionTreeClassifier()])
def test_one_common_row_among_independent_ones(hammer, model):
    rng = np.random.default_rng(0)
    X, y = noisy(rng, 1500)
    X[:450], y[:450] = 0, rng.random(450) < 0.02
    assert hammer(model).fit(X, y).certificate_.caveats == ()


@pytest.mark.parametrize("decimals", [1, 2, 3, 4])
def test_rounded_scores_of_a_finished_model(decimals):
    rng = np.random.default_rng(0)
    scores = rng.random((3000, 1)).round(decimals)
    model = LogisticRegression().fit([[0], [1]], [0, 1])
    assert certify_model(model, scores, (rng.random(3000) < scores[:, 0]).astype(int)).guaranteed


def test_what_counts_is_whether_the_model_gains():
    X, y = noisy(np.random.default_rng(0), 2000)
    rows = np.append(np.arange(2000), np.arange(200))
    linear = HammerClassifier(LogisticRegression(), cv=2, random_state=0)
    assert linear.fit(X[rows], y[rows]).certificate_.guaranteed
    with pytest.warns(UserWarning, match="errs more often on them when it is fitted without"):
        linear.set_params(estimator=Nearest()).fit(X[rows], y[rows])


def test_a_data_set_that_was_repeated_whole_needs_no_gain(hammer):
    X, y = noisy(np.random.default_rng(0), 300)
    with pytest.warns(UserWarning, match="exact copy"):
        hammer(LogisticRegression()).fit(np.tile(X, (2, 1)), np.tile(y, 2))


def test_only_copies_cost_a_fit(monkeypatch):
    sizes, fit = [], Nearest.fit
    monkeypatch.setattr(Nearest, "fit", lambda s, X, y: sizes.append(len(y)) or fit(s, X, y))
    model, rows = HammerClassifier(Nearest(), cv=2, random_state=0), np.arange(420) % 300
    model.fit(X, Y)
    assert len(sizes) == 2
    with pytest.warns(UserWarning, match="exact copy"):
        model.fit(X[rows], Y[rows])
    assert len(sizes) == 2 + 3


def test_copies_in_one_subgroup_leave_the_other_its_guarantee(hammer):
    rng = np.random.default_rng(0)
    X, y = noisy(rng, 2040, slope=3)
    y[2000:] = rng.integers(2, size=40)
    rows = np.append(np.arange(2000), rng.integers(2000, 2040, 400))
    part = np.where(rows < 2000, "common", "rare")
    with pytest.warns(UserWarning, match="exact copy"):
        model = hammer(DecisionTreeClassifier()).fit(X[rows], y[rows], subgroups=part)
    c = Certificate.from_json(model.certificate_.to_json())
    assert c.claim("error", subgroup="rare").bound < 0.3  # The truth is 0.5.
    assert c.require("error", 0.5, subgroup="common") is c
    for subgroup in "rare", None:
        with pytest.raises(AssertionError, match="not guaranteed"):
            c.require("error", 0.9, subgroup=subgroup)


def test_a_few_copies_that_fill_the_answered_rows():
    X, y = noisy(np.random.default_rng(1), 10_000, slope=0.3)
    knn, rows = KNeighborsClassifier(15, weights="distance"), np.arange(10_120) % 10_000
    model = HammerSelectiveClassifier(knn, max_error=0.25, cv=2, random_state=1)
    with pytest.warns(UserWarning, match="exact copy"):
        assert not model.fit(X[rows], y[rows]).certificate_.guaranteed


def test_a_rare_class_that_was_oversampled():
    y = np.arange(300) < 15
    rows = np.append(np.arange(300), np.repeat(np.arange(15), 18))
    with pytest.warns(UserWarning, match="exact copy"):
        c = HammerClassifier(Nearest(), random_state=0).fit(X[rows], y[rows]).certificate_
    assert c.claim("recall", on=True).observed == 1
    assert not c.guaranteed


def test_copies_that_only_inflate_a_frozen_models_sample():
    model = HammerClassifier(FrozenEstimator(Spy().fit(X, Y)))
    with pytest.warns(UserWarning, match="1,200 of the 1,500 rows are exact copies"):
        assert not model.fit(X[FIVE], Y[FIVE]).certificate_.guaranteed
    assert model.fit(X[FIVE], Y[FIVE], groups=FIVE).certificate_.guaranteed


def test_copies_in_different_groups(hammer):
    with pytest.warns(UserWarning, match="exact copy"):
        model = hammer(Nearest()).fit(X[FIVE], Y[FIVE], groups=np.arange(1500) // 3)
    model.certificate_.verify()
    assert not model.certificate_.guaranteed


@pytest.mark.parametrize("name", ["iris", "digits", "wine", "breast_cancer"])
def test_clean_data_raise_no_alarm(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    for seed in range(3 if name == "iris" else 1):
        model = HammerClassifier(DecisionTreeClassifier(), cv=4, random_state=seed)
        assert model.fit(X, y).certificate_.caveats == ()


def test_discrete_rows_repeat_by_chance_unless_they_were_tiled(hammer):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(2000, 4))
    y = (X[:, 0] + rng.standard_normal(2000) > 1).astype(int)
    assert hammer(DecisionTreeClassifier()).fit(X, y).certificate_.guaranteed
    with pytest.warns(UserWarning, match="exact copy"):
        hammer(DecisionTreeClassifier()).fit(np.tile(X[:100], (20, 1)), np.tile(y[:100], 20))


@pytest.mark.parametrize(
    "columns",
    [
        lambda rng: np.hstack(np.eye(4)[rng.integers(4, size=(3, 2000))]),
        lambda rng: rng.integers(18, 90, (2000, 1)) / 50,
        lambda rng: rng.random((2000, 12)) < 0.15,
    ],
    ids=["one-hot", "age", "flags"],
)
def test_equal_rows_with_different_labels_are_no_copies(columns):
    rng = np.random.default_rng(0)
    X = columns(rng)
    y = X[:, 0] + 0.5 * rng.standard_normal(2000) > X[:, 0].mean()
    model = HammerClassifier(LogisticRegression(), cv=4, random_state=0)
    assert model.fit(X, y).certificate_.caveats == ()


@pytest.mark.slow
def test_the_bound_on_uncopied_rows_holds_for_independent_rows():
    """Of 400 equally likely values, half have been seen. The others are a coin flip."""
    uncopied, headline = [], []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X, labels = coin_flips(rng, 400)
        rows = rng.integers(400, size=600)
        model = HammerClassifier(Nearest(), cv=0.5, size_prior="razor", random_state=seed)
        with pytest.warns(UserWarning, match="exact copy"):
            model.fit(X[rows], labels[rows])
        unseen = np.setdiff1d(np.arange(400), np.delete(rows, model.held_out_))
        true = np.mean(model.predict(X[unseen]) != labels[unseen])
        uncopied.append(model.certificate_.claim("error", subgroup="uncopied rows").bound < true)
        headline.append(model.certificate_.bound < true)
    assert_holds(uncopied, 0.05)
    assert_fails(headline, 0.05)
