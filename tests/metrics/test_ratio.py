"""The ratio of selection rates, and a reference subgroup for ratios and gaps."""

import numpy as np
import pytest

from skhammer import Certificate, certificate_table, certify_predictions
from tests.helpers import assert_fails, assert_holds, clopper_pearson
from tests.metrics.oracles import corner_levels

RATIO = "selection_rate_ratio"


def table(**counts):
    """Return the columns of subgroups, each given as the number selected and its size."""
    selected = [np.arange(size) < count for count, size in counts.values()]
    subgroups = np.repeat(list(counts), [size for _, size in counts.values()])
    return {"y_pred": np.concatenate(selected), "subgroups": subgroups}


def audited(metric=RATIO, reference=None, **counts):
    return certify_predictions(None, **table(**counts), metrics=metric, reference=reference)


COMPAS = {"black": (1522, 3696), "white": (1600, 2454)}  # Rated low risk; Larson et al., 2016.


@pytest.mark.parametrize("reference", [None, "white"])
def test_the_interval_on_compas(reference):
    certificate = audited(reference=reference, **COMPAS)
    assert certificate.claim(RATIO).observed == pytest.approx((1522 / 3696) / (1600 / 2454))
    assert certificate.interval(RATIO) == pytest.approx((0.595, 0.67), abs=0.008)
    Certificate.from_json(certificate.to_json()).verify(**table(**COMPAS))


def test_the_bound_is_the_worst_corner():
    ratios = []
    for first, second in zip(*corner_levels(1, 0.05), strict=True):
        ratios.append((1 - clopper_pearson(70, 100, first)) / clopper_pearson(50, 100, second))
    certificate = audited(reference="b", a=(30, 100), b=(50, 100))
    assert certificate.claim(RATIO, subgroup="a").bound == pytest.approx(min(ratios), abs=1e-6)


def test_a_tiny_subgroup_leaves_the_large_ones_their_claims():
    certificate = audited(reference="white", tiny=(0, 3), **COMPAS)
    assert certificate.claim(RATIO, subgroup="tiny").bound == pytest.approx(0, abs=1e-9)
    certificate.require(RATIO, 0.59, subgroup="black")
    gaps = audited("selection_rate_gap", "white", tiny=(0, 3), **COMPAS)
    gaps.require("selection_rate_gap", 0.27, subgroup="black")


def test_a_subgroup_may_be_selected_more_often_than_the_reference():
    certificate = Certificate.from_json(audited(reference="black", **COMPAS).to_json())
    claim = certificate.claim(RATIO, subgroup="white")
    assert claim.observed == pytest.approx((1600 / 2454) / (1522 / 3696))
    assert 1.5 < claim.bound < claim.observed
    certificate.require(RATIO, 0.8, subgroup="white")


def test_a_table_has_each_subgroup_against_the_reference():
    certificate = audited(reference="white", tiny=(1, 3), **COMPAS)
    frame = certificate_table(certificate, metrics=RATIO, format="frame")
    assert ["black" in claim for claim in frame["claim"]] == [False, True, False]
    ends = frame.loc[1, ["interval_low", "interval_high"]].tolist()
    assert ends == pytest.approx(certificate.interval(RATIO, subgroup="black"), abs=2e-6)


def test_an_unknown_reference_is_refused_by_name():
    with pytest.raises(ValueError, match="White"):
        audited(reference="White", **COMPAS)


@pytest.mark.slow
@pytest.mark.parametrize("reference", [None, "b"])
def test_the_bound_holds_where_a_known_reference_rate_would_not(reference):
    rng = np.random.default_rng(0)
    failures = []
    controls = []
    for a, b in rng.binomial([400, 40], [0.2, 0.4], size=(100, 2)):
        certificate = audited(reference=reference, a=(a, 400), b=(b, 40))
        failures.append(certificate.bound > 0.5)
        controls.append((1 - clopper_pearson(400 - a, 400, 0.05)) / (b / 40) > 0.5)
    assert_holds(failures, 0.05)
    assert_fails(controls, 0.05)


def test_only_a_ratio_to_a_reference_has_an_interval_above_one():
    certificate = audited(reference="b", a=(505, 1000), b=(500, 1000))
    assert certificate.interval(RATIO)[1] == 1
    assert certificate.interval(RATIO, subgroup="a")[1] > 1.05
    assert "to 100.00%" in certificate_table(certificate, metrics=RATIO)
    nobody = table(a=(0, 50), b=(0, 50))
    undefined = certify_predictions(None, **nobody, metrics=RATIO, labels=[False, True])
    assert undefined.interval(RATIO) == (0, 1)
