"""``metrics`` and ``pos_label``, for a finished model and in the searches."""

import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_score, recall_score
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.tree import DecisionTreeClassifier

from skhammer import (
    Certificate,
    CertificateDisplay,
    Claim,
    HammerGridSearchCV,
    HammerRandomizedSearchCV,
    certify_model,
    cross_certify,
    get_certificate,
)
from tests.helpers import Column, Reads, clopper_pearson, fractional_root, predictions
from tests.metrics.test_groups import ratio_bound

X, Y = predictions(600)
PART = np.arange(600) % 2
SCORES = {"f1": f1_score, "recall": recall_score, "precision": precision_score}


def values(c):
    return [(x.risk, x.on, x.subgroup, x.observed, x.bound, x.n_samples) for x in c.claims]


@pytest.mark.parametrize("cost_matrix", [None, [[0, 1], [3, 0]]])
def test_the_usual_claims_stay_as_they_are(cost_matrix):
    options = {"subgroups": PART, "baseline": Reads(1), "cost_matrix": cost_matrix}
    plain = certify_model(Reads(0), X, Y, **options)
    c = certify_model(Reads(0), X, Y, metrics=["precision", "error", "f1", "recall"], **options)
    assert set(values(plain)) < set(values(c))
    assert [claim.risk for claim in c.claims[:4]] == ["precision", "error", "f1", "recall"]
    assert np.array_equal(c.class_bounds, plain.class_bounds)
    Certificate.from_json(c.to_json()).verify(Reads(0), X, Y, subgroups=PART, baseline=Reads(1))


@pytest.mark.parametrize("metrics", ["error", ["error", "error"], np.array(["error"]), []])
def test_asking_for_the_error_changes_nothing(metrics):
    assert certify_model(Reads(0), X, Y, metrics=metrics) == certify_model(Reads(0), X, Y)


@pytest.mark.parametrize("name", ["recall", "precision"])
def test_one_class_gets_the_whole_level(name):
    """The class and a subgroup have the same name, 1."""
    c = certify_model(Reads(0), X, Y, metrics=name, subgroups=PART)
    counted = (Y if name == "recall" else X[:, 0]) == 1
    for subgroup, rows, level in (None, counted, 0.05), (1, counted & (PART == 1), 0.025):
        exact = 1 - clopper_pearson(np.sum(X[rows, 0] != Y[rows]), rows.sum(), level)
        assert c.claim(name, on=1, subgroup=subgroup).bound == pytest.approx(exact, rel=1e-10)
    with pytest.raises(KeyError, match=rf"claim\('{name}', on=1, subgroup=0\)"):
        c.claim(name, on=0, subgroup=1)
    assert (c.claim(name), c.claim(name, subgroup=1)) == (c.claims[0], c.claims[-1])
    for claim in c.claims:
        found = c.claim(claim.risk, on=claim.on, subgroup=claim.subgroup)
        assert found is claim or (found is c.claims[0] and claim.on == 1)


def test_a_recall_counts_groups():
    groups = np.arange(600) // 4
    c = certify_model(Reads(0), X, Y, metrics="recall", groups=groups)
    assert c.bound == pytest.approx(1 - ratio_bound(X[:, 0] == 0, Y == 1, groups, 0.05), rel=1e-9)
    assert c.n_samples == np.unique(groups[Y == 1]).size


def test_a_claim_from_before_subgroup_was_a_field_still_equals_its_own():
    claim = certify_model(Reads(0), X, Y, subgroups=PART).claim("error", subgroup=1)
    earlier = {name: value for name, value in vars(claim).items() if name != "subgroup"}
    unpickled = object.__new__(Claim)
    unpickled.__setstate__(earlier | {"on": 1})
    assert unpickled == claim


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "auc"}, "one of 'error', .*'recall', .*'roc_auc', .* or a list"),
        ({"metrics": [f1_score]}, "metrics must be one of"),
        ({"metrics": {"f1", "error"}}, "or a list of them"),
        ({"metrics": "cost"}, "'cost', whose claim comes with a cost_matrix"),
        ({"metrics": "f1", "pos_label": "1"}, r"pos_label must be one of \[0, 1\]; got '1'"),
        ({"metrics": "f1", "pos_label": [1]}, "pos_label must be one of"),
        ({"pos_label": 1}, "pos_label=1 has no effect"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ValueError, match=message):
        certify_model(Reads(0), X, Y, **options)
    with pytest.raises(ValueError, match=message):
        HammerGridSearchCV(Column(99), {}, **options).fit(X, Y)


def test_more_classes_need_a_pos_label():
    with pytest.raises(ValueError, match=r"\[0, 1, 2\], and any of them could be the positive"):
        certify_model(Reads(0), *predictions(60, 3), metrics="f1")


def rare(n=600, seed=0):
    """Column 0 says no, and so errs least. Column 1 finds most of the rare class."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < 0.1).astype(int)
    return np.column_stack([0 * y, y ^ (rng.random(n) < 0.15), rng.random(n)]), y


def search(kind=HammerGridSearchCV, **options):
    extra = {"n_iter": 2} if kind is HammerRandomizedSearchCV else {}
    return kind(Column(), {"column": [0, 1]}, random_state=0, **extra, **options)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (HammerGridSearchCV, "f1"),
        (HammerRandomizedSearchCV, "recall"),
        (HammerGridSearchCV, "precision"),
    ],
)
def test_a_search_tunes_draws_and_scores_by_the_first(kind, name):
    table, y = rare()
    assert search(kind).fit(table, y).best_params_ == {"column": 0}
    model = pickle.loads(pickle.dumps(search(kind, metrics=name).fit(table, y)))
    c, rows = model.certificate_, model.held_out_
    assert model.best_params_ == {"column": 1}
    assert model.score(table, y) == pytest.approx(SCORES[name](y, table[:, 1]))
    assert c.claims[0].observed == pytest.approx(SCORES[name](y[rows], table[rows, 1]))
    assert c.empirical_risk == pytest.approx(1 - c.claims[0].observed)
    plain = clopper_pearson(c.member_losses, c.member_samples, 0.01)
    assert plain[c.posterior > 0].max() <= plain[c.posterior == 0].min()
    Certificate.from_json(c.to_json()).verify(model, table, y)


@pytest.mark.parametrize("n_choices", [1, 2])
def test_the_exact_bounds_of_a_search(n_choices):
    table, y = rare()
    model = search(metrics=["f1", "recall"])
    if n_choices == 1:
        c = model.fit(table, y).certificate_
    else:
        outer = GridSearchCV(
            model, {"random_state": range(n_choices)}, cv=ShuffleSplit(1, random_state=0)
        ).fit(table, y)
        c = get_certificate(outer)
        model = outer.best_estimator_
    rows = model.held_out_
    truth, flagged, level = y[rows] == 1, table[rows, 1] == 1, 0.05 * 0.2 / n_choices
    wrong, weight = np.sum(truth != flagged), 2 * c.posterior[c.member]
    loss = fractional_root(wrong, np.sum(truth | flagged), level, weight)
    expected = {
        ("f1", 1): 2 * (1 - loss) / (2 - loss),
        ("recall", 1): 1 - clopper_pearson(np.sum(truth & ~flagged), truth.sum(), level),
        ("error", None): float(clopper_pearson(wrong, rows.size, level)),
    }
    assert {key: c.claim(*key).bound for key in expected} == pytest.approx(expected, rel=1e-9)
    assert c.average_empirical_risk is c.average_bound is None


def test_a_later_metric_leaves_the_draw_alone():
    plain = search().fit(X, Y, subgroups=PART).certificate_
    c = search(metrics=["error", "f1"]).fit(X, Y, subgroups=PART).certificate_
    assert set(values(plain)) < set(values(c))
    assert c.claim("f1", on=1, subgroup=0).n_samples > 0


def test_text_labels_weights_and_a_scoring_of_ones_own():
    y, weights = np.array(["no", "yes"])[Y], 1 + PART
    model = HammerGridSearchCV(
        LogisticRegression(), {"tol": [0.1, 0.01]}, cv=3, metrics="f1", pos_label="no"
    )
    score = model.fit(X, y, sample_weight=weights).score(X, y, weights)
    assert score == pytest.approx(
        f1_score(y, model.predict(X), pos_label="no", sample_weight=weights)
    )
    with config_context(enable_metadata_routing=True):
        asking = LogisticRegression().set_fit_request(sample_weight=True)
        routed = clone(model).set_params(estimator=asking.set_score_request(sample_weight=True))
        assert routed.fit(X, y, sample_weight=weights).score(X, y, weights) == pytest.approx(
            score, abs=0.02
        )
    text = " ".join(str(model.set_params(scoring="roc_auc").fit(X, y).certificate_).split())
    assert "tuned by 'roc_auc'. The bound is on the F1 on 'no'" in text


def test_a_drawn_member_that_flags_nothing_has_a_trivial_precision():
    table, y = rare()
    model = HammerGridSearchCV(Column(0), {}, metrics="precision", random_state=0).fit(table, y)
    model.certificate_.verify(model, table, y)
    assert "precision on 1 is at least 0.00%" in str(model.certificate_)
    plt = pytest.importorskip("matplotlib.pyplot")
    display = CertificateDisplay.from_estimator(model)
    plt.close("all")
    assert display.ax_.get_ylabel() == "1 - precision on 1"
    with pytest.raises(ValueError, match="has a temperature"):
        display.plot_temperature()


def test_copies_leave_a_claim_on_the_error_of_the_other_rows():
    model = HammerGridSearchCV(DecisionTreeClassifier(), {}, metrics="f1", random_state=0)
    with pytest.warns(UserWarning, match="exact copy"):
        c = model.fit(np.tile(X, (2, 1)), np.tile(Y, 2)).certificate_
    c.verify()
    assert not c.guaranteed
    assert c.claim("error", subgroup="uncopied rows").observed > c.claim("error").observed


def test_repeats_test_the_leading_metric():
    table, y = rare(6000)
    results = cross_certify(search(metrics="f1"), table, y, n_repeats=2, random_state=0)
    assert results["test_risk"] == pytest.approx(1 - f1_score(y, table[:, 1]), abs=0.05)
