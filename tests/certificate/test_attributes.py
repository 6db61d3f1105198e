"""The attributes are read from the evidence, and name things in one way."""

import pickle

import numpy as np
import pytest

from skhammer import (
    Certificate,
    HammerGridSearchCV,
    RiskMonitor,
    certify_draw,
    certify_predictions,
    cross_certify,
    neg_bound_scorer,
)
from tests.helpers import Column, clopper_pearson, predictions

X, Y = predictions(600)
PREDICTED = X[:, 0].astype(int)
OF_A_POOL = ["member", "n_members", "posterior", "prior", "member_losses", "member_risks"]
OF_A_DRAW = ["size_prior", "log_density", "k", "average_bound", "sharp_average_bound", "kl"]


def test_bound_is_the_printed_figure_and_a_risk_is_a_loss():
    certificate = certify_predictions(Y, PREDICTED, metrics="recall")
    misses = np.sum(PREDICTED[Y == 1] == 0)
    for form in certificate, Certificate.from_json(certificate.to_json()):
        assert form.bound == pytest.approx(1 - clopper_pearson(misses, Y.sum(), 0.05))
        assert form.to_dict()["bound"] == form.bound
        assert f"is at least {np.floor(1e4 * form.bound) / 100:.2f}%" in str(form)
        assert (form.loss, form.empirical_risk) == ("miss_rate", misses / Y.sum())
    assert RiskMonitor("recall", certificate.bound).update(Y, np.zeros_like(Y)).alarm_


def test_a_search_shows_the_printed_figure_everywhere():
    search = HammerGridSearchCV(Column(0), {}, metrics="f1", cv=3, random_state=0).fit(X, Y)
    bound = search.certificate_.claim("f1").bound
    assert 0.7 < bound == search.certificate_.bound
    assert search.pool_results_["bound_if_drawn"][search.certificate_.member] == bound
    assert neg_bound_scorer(search, X, Y) == pytest.approx(bound - 1)  # Greater is still better.
    repeats = cross_certify(search, X, Y, n_repeats=2, random_state=0)
    assert repeats["bound"].tolist() == [x.claim("f1").bound for x in repeats["certificate"]]


def test_the_attributes_of_a_draw_are_none_where_there_was_none():
    finished = certify_predictions(Y, PREDICTED)
    assert {getattr(finished, name) for name in OF_A_POOL + OF_A_DRAW} == {None}
    density = certify_draw(10, 100, 1.0, average_risk=0.1, kl=1.0)
    assert {getattr(density, name) for name in OF_A_POOL} == {None}
    assert None not in [getattr(density, name) for name in OF_A_DRAW]


def test_attributes_are_read_only():
    certificate = certify_predictions(Y, PREDICTED)
    with pytest.raises(AttributeError):
        certificate.bound = 0.0
    with pytest.raises(ValueError, match="read-only"):
        certificate.class_errors[0] = 0


def test_on_is_only_ever_a_class():
    sex = np.arange(600) % 2
    certificate = certify_predictions(Y, PREDICTED, metrics="false_positive_rate", subgroups=sex)
    assert certificate.claim("false_positive_rate", on=1) is certificate.claims[0]
    in_subgroup = certificate.claim("false_positive_rate", on=1, subgroup=0)
    assert (in_subgroup.on, in_subgroup.subgroup) == (None, 0)
    with pytest.raises(KeyError, match=r"has the positive class 1. Name a subgroup with subgroup="):
        certificate.require("false_positive_rate", 0.5, on=0)
    with pytest.raises(KeyError, match=r"takes no class. Name a subgroup with subgroup="):
        certificate.require("error", 0.5, on=1)


def test_a_claim_from_an_earlier_pickle_has_its_subgroup_in_one_place():
    claim = certify_predictions(Y, PREDICTED, subgroups=["a", "b"] * 300).claim(
        "error", subgroup="a"
    )
    old = object.__new__(type(claim))
    vars(old).update(vars(claim), on="a")
    del vars(old)["subgroup"]
    assert pickle.loads(pickle.dumps(old)) == claim


def test_a_gate_computes_no_other_subgroups_bound(monkeypatch):
    from skhammer._stats import gaffke

    certificate = certify_predictions(
        Y, y_score=X[:, 2], metrics="brier", subgroups=np.arange(600) % 20
    )
    stored = Certificate.from_json(certificate.to_json())
    calls = []
    monkeypatch.setattr("skhammer._metrics.base._gaffke", lambda *args: count(*args))

    def count(losses, repeats, log_level):
        calls.append(log_level)
        return gaffke.upper(np.frombuffer(losses), np.frombuffer(repeats), log_level)

    certificate.require("brier", 0.9, subgroup=3)
    assert not calls
    stored.require("brier", 0.9, subgroup=3)
    assert len(calls) == 2  # The leading claim's, and this one's.


def test_a_lower_bound_has_its_side_and_no_average_over_draws():
    search = HammerGridSearchCV(Column(), {}, metrics="f1", random_state=0).fit(X, Y)
    row = search.certificate_.to_dict()
    assert row["side"] == "lower"
    assert row["average_bound"] is row["sharp_average_bound"] is None
