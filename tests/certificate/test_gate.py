import re

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from skhammer import Certificate, HammerThresholdClassifier, certify, certify_model
from tests.helpers import Reads, predictions

X, Y = predictions(600)


def certified(times=1, **options):
    """The same observed figures, on so many times the rows."""
    rows = np.arange(600 * times)
    table = np.column_stack([X[rows % 600, :2], rows])
    return certify_model(
        Reads(0), table, Y[rows % 600], subgroups=rows % 3, baseline=Reads(1), **options
    )


C = certified()
CLAIMS = [
    ("error", {}),
    ("error", {"subgroup": 1}),
    ("recall", {"on": 0}),
    ("precision", {"on": 1}),
    ("balanced_error", {}),
    ("error_difference", {}),
]


@pytest.mark.parametrize(("risk", "about"), CLAIMS)
def test_the_gate_is_at_the_bound(risk, about):
    claim = C.claim(risk, **about)
    assert C.require(risk, claim.bound, **about) is C
    with pytest.raises(AssertionError, match="More rows could help"):
        C.require(risk, np.nextafter(claim.bound, claim.observed), **about)
    with pytest.raises(AssertionError, match="More rows are unlikely to help"):
        C.require(risk, claim.observed, **about)


@pytest.mark.parametrize(("risk", "about"), CLAIMS)
def test_the_rows_that_it_asks_for_are_about_right(risk, about):
    limit, n = certified(10).claim(risk, **about).bound, C.claim(risk, **about).n_samples
    with pytest.raises(AssertionError) as caught:
        C.require(risk, limit, **about)
    asked = int(re.search(r"about ([\d,]*\d)", str(caught.value))[1].replace(",", ""))
    assert 8.5 * n < asked < 11.5 * n


def test_the_message_gives_the_bound_and_the_limit():
    c = certify(np.arange(1000).reshape(-1, 1) < 50, size_prior="razor", loss_name="miss rate")
    start = "The miss rate is only shown to be at most 6.29%, and the limit is 5.5%. It was 5.00%"
    with pytest.raises(AssertionError, match=f"^{start} on 1,000 rows"):
        c.require("error", 0.055)
    with pytest.raises(AssertionError, match="more than 1,000,000,000 held-out rows"):
        c.require("error", 0.05 + 1e-9)


def test_a_certificate_that_is_not_guaranteed_never_passes():
    with pytest.warns(UserWarning, match="exact copies"):
        c = certify_model(Reads(0), np.tile(X, (2, 1)), np.tile(Y, 2))
    with pytest.raises(AssertionError, match=r"not guaranteed.*exact copies"):
        c.require("error", 0.99)


def test_nor_does_one_that_was_edited():
    with pytest.raises(ValueError, match="does not verify"):
        Certificate.from_json(C.to_json().replace(repr(C.bound), "0.001")).require("error", 0.01)


def test_targets():
    model = HammerThresholdClassifier(LogisticRegression(), min_recall=0.7, random_state=0)
    c = model.fit(X, Y).certificate_.require("recall", 0.7, on=1)
    with pytest.raises(AssertionError, match="stricter target"):
        c.require("recall", 0.71, on=1)
    with pytest.raises(AssertionError, match="held-out rows could help"):
        c.require("precision", c.claim("precision", 1).bound + 0.01, on=1)


@pytest.mark.parametrize("limit", [5, -0.1, np.nan, "0.1", True, None])
def test_a_limit_that_is_no_rate_is_refused(limit):
    with pytest.raises(ValueError, match=r"such as 0\.05 for 5%"):
        C.require("error", limit)


def test_costs_and_missing_claims():
    c = certified(cost_matrix=[[0, 20], [20, 0]]).require("cost", 5)
    with pytest.raises(KeyError, match=r"claim\('cost'\)"):
        c.require("error", 0.5)
    with pytest.raises(AssertionError, match="without rows"):
        certify_model(Reads(0), X[Y == 1], Y[Y == 1]).require("recall", 0.5, on=0)
