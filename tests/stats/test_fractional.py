"""The fractional bound's figures, against sums of binomial terms at 60 digits."""

import json
import math

import mpmath
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier

from skhammer import Certificate, FractionPrior, HammerClassifier, certify, certify_set
from skhammer._stats import tails
from tests.helpers import Column, bounds_if_drawn, clopper_pearson, fractional_root, noisy_copies


def weighted_tail(errors, n, p, weight):
    """P[X < errors] + weight * P[X = errors], which falls as p rises."""
    p = mpmath.mpf(p)
    term = mpmath.binomial(n, errors) * p**errors * (1 - p) ** (n - errors)
    total = weight * term
    for i in range(errors, 0, -1):
        term *= i * (1 - p) / ((n - i + 1) * p)
        total += term
    return total


@st.composite
def cases(draw):
    n = draw(st.integers(1, 40) | st.integers(1, 10**9))
    errors = draw(st.integers(0, min(n, 3)) | st.integers(0, min(n, 400)))
    fraction = draw(st.floats(0.01, 1) | st.floats(1e-9, 0.01))
    weight = draw(st.floats(fraction, 1) | st.just(fraction))
    return errors, n, math.log(draw(st.floats(1e-30, 0.5)) * fraction), weight


@given(cases())
@example((1, 2, math.log(1e-3), 0.01))  # Here the equation is not convex.
@example((1, 30, math.log(5e-5), 1e-3))
@example((39, 40, math.log(0.1), 0.2))
def test_just_above_the_exact_root(case):
    errors, n, level, weight = case
    bound = float(tails.binomial(errors, n, level, weight))
    with mpmath.workdps(60):
        alpha = mpmath.exp(level)
        assert bound == 1 or weighted_tail(errors, n, bound, weight) <= alpha
        assert weighted_tail(errors, n, bound * (1 - 1e-11), weight) >= alpha


@pytest.mark.parametrize("delta", [0.6, 0.9, 0.999])
@pytest.mark.parametrize(("errors", "n"), [(0, 5), (1, 2), (1, 1000), (7, 20), (19, 20)])
def test_safe_at_large_levels(errors, n, delta):
    for weight in 0.05, 0.5, 0.95:
        bound = float(tails.binomial(errors, n, math.log(delta * weight), weight))
        assert weighted_tail(errors, n, bound, weight) <= delta * weight


def fractional(errors, n=200, fraction=0.2, **options):
    losses = np.arange(n)[:, None] < errors
    prior = FractionPrior(fraction)
    return certify(losses, method="fractional", size_prior=prior, random_state=0, **options)


@pytest.mark.parametrize(
    ("errors", "masses"),
    [
        ([3, 3, 3, 3, 4, 5, 6, 7, 8, 9], [1 / 4] * 4),
        ([2, 3, 3, 3, 3, 5, 6, 7, 8, 9], [1 / 2] + [1 / 8] * 4),
        ([2, 3, 4, 4, 4, 5, 6, 7, 8, 9], [1 / 2] * 2),
        ([5] * 10, [1 / 10] * 10),
    ],
)
def test_ties_share_their_mass_and_pay_for_their_share(errors, masses):
    certificate = fractional(errors)
    np.testing.assert_allclose(certificate.posterior, masses + [0] * (10 - len(masses)))
    exact = [fractional_root(e, 200, 0.01, 2 * q) for e, q in zip(errors, masses, strict=False)]
    np.testing.assert_allclose(bounds_if_drawn(certificate)[: len(masses)], exact, rtol=1e-10)
    Certificate.from_json(certificate.to_json()).verify()
    assert "fractional bound" in str(certificate)


def test_a_density_below_one_gains_no_more_than_a_holdout():
    certificate = fractional([0] * 4, posterior=lambda risks: [1, 1, 1, 2])
    assert bounds_if_drawn(certificate)[0] == pytest.approx(clopper_pearson(0, 200, 0.05))


def test_priors_and_sizes_that_differ():
    held_out = np.arange(200)[:, None] < [200, 200, 50, 200]
    certificate = fractional([1, 1, 1, 9], fraction=0.25, held_out=held_out, prior=[1, 3, 2, 2])
    np.testing.assert_allclose(certificate.posterior, [1 / 4, 3 / 4, 0, 0])
    assert certificate.bound == pytest.approx(fractional_root(1, 200, 0.0125, 0.5))


@pytest.mark.parametrize("n_rows", [500, 503])
def test_with_no_errors_it_is_the_plain_holdout(n_rows):
    X, y = noisy_copies(np.random.default_rng(0), n_rows, [0])
    model = HammerClassifier(Column(0), cv=5, method="fractional", size_prior=FractionPrior())
    certificate = model.set_params(random_state=0).fit(X, y).certificate_
    assert certificate.bound == pytest.approx(1 - 0.05 ** (1 / certificate.n_samples), rel=1e-10)
    # The other claims keep the plain level.
    np.testing.assert_allclose(
        certificate.class_bounds, clopper_pearson(0, certificate.class_samples, 0.005)
    )


def test_it_is_refused_where_it_has_no_proof(data):
    wrong = np.eye(5, dtype=bool)
    options = {"method": "fractional", "size_prior": FractionPrior()}
    model = HammerClassifier(DummyClassifier(), **options)
    for call, message in [
        (lambda: certify(wrong, method="fractional"), "FractionPrior"),
        (lambda: HammerClassifier(Column(), method="fractional").fit(*data), "FractionPrior"),
        (lambda: certify(wrong / 2, **options), "must be 0 or 1"),
        (lambda: certify_set(wrong, [0], **options), "method must be"),
        (lambda: model.fit(*data, groups=np.arange(120) // 2), "not 0 or 1"),
        (lambda: model.set_params(cost_matrix=[[0, 1], [2, 0]]).fit(*data), "not 0 or 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_verify_checks_the_method():
    """No member errs, so all tie and the fractional bound is below the plain one."""
    X, y = noisy_copies(np.random.default_rng(0), 200, [0])
    model = HammerClassifier(Column(0), size_prior=FractionPrior(), method="fractional")
    stored = json.loads(fractional([0] * 10).to_json())
    with_classes = json.loads(model.set_params(random_state=0).fit(X, y).certificate_.to_json())
    with_classes["measurements"][0]["method"] = "fractional"
    for document, message in [
        (stored | {"method": "binomial"}, "bound is"),
        (stored | {"size_prior": "harmonic"}, "FractionPrior"),
        (with_classes, "fractional bound holds only"),
    ]:
        with pytest.raises(ValueError, match=message):
            Certificate.from_json(json.dumps(document)).verify()
