import dataclasses
import json
import math
import pickle
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from skhammer import (
    Certificate,
    Claim,
    HammerClassifier,
    SetCertificate,
    certificate_table,
    certify,
    certify_set,
)
from tests.helpers import clopper_pearson, frozen_columns, kl_inverse
from tests.metrics.test_groups import ratio_bound

Y = np.repeat([0, 1], [180, 20])
X = (Y ^ np.isin(np.arange(200), [0, 1, 2, *range(186, 200)]))[:, None]  # 3 and 14 misses.
OTHER_CLAIMS = "not those that the measurements are about"


def certified(n_classes=2, groups=None, **options):
    model = HammerClassifier(frozen_columns(1, n_classes), size_prior="razor", **options)
    return model.fit(X, Y, groups=groups).certificate_


def test_an_estimator_claims_its_error_and_each_class():
    misses = clopper_pearson(np.array([3, 14]), np.array([180, 20]), 0.025)
    alarms = clopper_pearson(np.array([14, 3]), np.array([191, 9]), 0.025)
    expected = [
        ("error", None, "upper", 17 / 200, float(clopper_pearson(17, 200, 0.05)), 200, "overall"),
        ("recall", 0, "lower", 177 / 180, 1 - misses[0], 180, "classes"),
        ("recall", 1, "lower", 0.3, 1 - misses[1], 20, "classes"),
        ("balanced_error", None, "upper", (3 / 180 + 0.7) / 2, misses.mean(), 200, "classes"),
        ("precision", 0, "lower", 177 / 191, 1 - alarms[0], 191, "precisions"),
        ("precision", 1, "lower", 6 / 9, 1 - alarms[1], 9, "precisions"),
    ]
    c = certified()
    expected = [pytest.approx((*row, None)) for row in expected]  # None is in a subgroup.
    assert [dataclasses.astuple(claim) for claim in c.claims] == expected
    assert c.claim("recall", on=np.int64(1)).observed == 0.3
    assert c.claim("error") is c.claims[0]


def test_costs_losses_and_groups_claim_their_own_risk():
    claim = certified(cost_matrix=[[0, 1], [5, 0]]).claim("cost")
    assert claim.bound == pytest.approx(5 * kl_inverse(73 / 1000, math.log(20) / 200))
    (claim,) = certify(np.full((100, 1), 0.5), max_loss=2, size_prior="razor").claims
    assert (claim.risk, claim.observed) == ("loss", 0.5)
    assert claim.bound == pytest.approx(2 * kl_inverse(0.25, math.log(20) / 100))
    claim = certified(groups=np.arange(200) // 2).claim("recall", on=1)
    assert (claim.observed, claim.n_samples) == (0.3, 10)
    assert claim.bound == pytest.approx(
        1 - ratio_bound(X[:, 0] == 0, Y == 1, np.arange(200) // 2, 0.025)
    )


def test_a_class_that_was_never_held_out_has_a_trivial_claim():
    c = certified(3)
    claim = c.claim("recall", on=2)
    assert (claim.bound, claim.n_samples, math.isnan(claim.observed)) == (0, 0, True)
    assert {*pickle.loads(pickle.dumps(c.claims)), *Certificate.from_json(c.to_json()).claims} == {
        *c.claims
    }


def test_recalls_round_down():
    y = np.arange(30_000) % 30
    wrong = np.arange(30_000) < 30 * y
    c = HammerClassifier(frozen_columns(1, 30)).fit((y + wrong)[:, None] % 30, y).certificate_
    assert any(Fraction(1 - miss) > 1 - Fraction(miss) for miss in c.class_bounds)
    for label, miss in enumerate(c.class_bounds):
        assert 0 <= 1 - Fraction(miss) - Fraction(c.claim("recall", on=label).bound) < 3e-16


def test_a_missing_claim_lists_those_that_exist():
    listed = r"claim\('error'\), claim\('recall', on=0\), claim\('recall', on=1\), claim\('bal"
    for arguments in ["precision", 2], ["recall"], ["recall", "1"], ["error", 0]:
        with pytest.raises(KeyError, match=listed):
            certified().claim(*arguments)
    with pytest.raises(KeyError, match="30 more on 'recall'"):
        certified(50).claim("cost")


def test_a_claim_is_frozen():
    claim = certified().claims[0]
    assert type(claim) is Claim
    with pytest.raises(dataclasses.FrozenInstanceError):
        claim.bound = 0


def test_a_version_1_file_gets_its_claims():
    text = (Path(__file__).parents[1] / "data/certificate_v1.json").read_text()
    c = Certificate.from_json(text)
    level = math.exp(c.log_level)
    assert c.claim("error").bound == pytest.approx(clopper_pearson(2, 75, level))
    claim = c.claim("recall", on="versicolor")
    assert (claim.observed, claim.n_samples) == (20 / 22, 22)
    assert claim.bound == pytest.approx(1 - clopper_pearson(2, 22, level / 3))
    assert c.claim("balanced_error").observed == pytest.approx(2 / 66)
    with pytest.raises(ValueError, match="class_bounds is"):  # Upgrading launders nothing.
        Certificate.from_json(text.replace("0.433033", "0.333033")).verify()


def edited(change):
    document = json.loads(certified().to_json())
    change(document)
    return Certificate.from_json(json.dumps(document))


def test_printouts_and_tables_follow_the_claims():
    c = edited(lambda document: document["claims"][0].update(bound=0.777))
    for text in str(c), c._repr_html_(), certificate_table(c):
        assert "77.70%" in text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d["claims"][0].update(bound=0.1), r"claim\('error'\)\.bound is 0\.1,"),
        (lambda d: d["claims"][2].update(bound=0.2), r"claim\('recall', on=1\)\.bound"),
        (lambda d: d["claims"][2].update(observed=0.4), "observed"),
        (lambda d: d["claims"][2].update(on=0), OTHER_CLAIMS),
        (lambda d: d["claims"][2].update(risk="precision"), OTHER_CLAIMS),
        (lambda d: d["claims"][2].update(side="upper"), r"\.side"),
        (lambda d: d["claims"][2].update(family="overall"), OTHER_CLAIMS),
        (lambda d: d["claims"][3].update(n_samples=2000), r"\.n_samples"),
        (lambda d: d["claims"].append(d["claims"][0]), OTHER_CLAIMS),
        (lambda d: d["claims"].clear(), OTHER_CLAIMS),
        (lambda d: d["classes"].reverse(), "classes is"),
        (lambda d: d["measurements"].clear(), OTHER_CLAIMS),
        (lambda d: d["measurements"].reverse(), OTHER_CLAIMS),
        (lambda d: d["measurements"].append(d["measurements"][0]), OTHER_CLAIMS),
        (lambda d: d["measurements"][0].update(totals=[4, 13]), "class_errors is"),
        (lambda d: d["measurements"][0].update(totals=[3]), "same length"),
        (lambda d: d["measurements"][0].update(on=[0]), "a total for each subject"),
        (lambda d: d["measurements"][0].update(family="overall"), OTHER_CLAIMS),
        (lambda d: d["measurements"][0].update(max_loss=0.5), "1 for a rate"),
        (
            lambda d: d["measurements"][2].update(totals=[13, 3]),
            r"claim\('precision', on=0\)\.observed",
        ),
        (lambda d: d.update(indicative=True), "both guaranteed and indicative"),
    ],
)
def test_verify_catches_an_edited_claim_or_measurement(change, message):
    with pytest.raises(ValueError, match=message):
        edited(change).verify()


def test_a_balanced_error_cannot_leave_out_a_class():
    document = json.loads(certified(groups=np.arange(200) % 20).to_json())
    recall, balanced, _ = document["measurements"]
    halves = []
    for i in 1, 0:
        half = {key: [recall[key][i]] for key in ("on", "totals", "counts")}
        halves.append(recall | half | {"arguments": {"parts": [recall["arguments"]["parts"][i]]}})
    with pytest.raises(ValueError, match=OTHER_CLAIMS):
        Certificate.from_json(json.dumps(document | {"measurements": [*halves, balanced]})).verify()


def test_members_are_never_drawn_by_a_recall():
    text = certify_set(X == 1, [0]).to_json().replace('"error"', '"recall"')
    with pytest.raises(ValueError, match="loss is 'recall'"):
        SetCertificate.from_json(text).verify()
