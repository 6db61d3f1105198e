import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from scipy.special import rel_entr, softmax

from skhammer import CountPrior, FractionPrior, PowerPrior, certify, certify_set
from tests.helpers import clopper_pearson, kl_inverse

ERRORS = np.array([40, 22, 20, 25, 60, 21, 33, 90, 24, 30])
WRONG = np.arange(400)[:, None] < ERRORS
PRIOR = np.arange(1, 11) / 55


def test_every_figure_follows_the_paper():
    c = certify(WRONG, delta=0.1, prior=PRIOR * 7, size_prior=PowerPrior(3), temperature=0.01)
    q = softmax(np.log(PRIOR) - ERRORS / 400 / 0.01)
    factors = 1 / (4 * np.maximum(q / PRIOR, 1) ** (4 / 3))
    kl, risk, h = rel_entr(q, PRIOR).sum(), q @ ERRORS / 400, c.member
    np.testing.assert_allclose(c.posterior, q)
    assert (c.kl, c.average_empirical_risk) == pytest.approx((kl, risk))
    assert (c.n_samples, c.n_members, c.k, c.empirical_risk) == (400, 10, 3, ERRORS[h] / 400)
    assert c.log_density == pytest.approx(math.log(q[h] / PRIOR[h]))
    assert c.bound == pytest.approx(clopper_pearson(ERRORS[h], 400, 0.1 * factors[h]))
    budget = math.log(4 / 0.1) + 4 / 3 * kl + 3.5 + 1 / 6
    assert c.average_bound == pytest.approx(kl_inverse(risk, budget / 400))
    sharp = -q @ np.log(factors) + 1 + math.log(10)
    assert c.sharp_average_bound == pytest.approx(kl_inverse(risk, sharp / 400))


def test_the_draw_follows_the_posterior():
    def draw(seed):
        return certify(WRONG[:, :3], posterior=lambda r: [1, 0, 3], random_state=seed).member

    counts = np.bincount([draw(seed) for seed in range(100)])
    assert counts[1] == 0
    assert 12 < counts[0] < 38


@pytest.mark.parametrize("size", [10, 2000])
def test_auto_temperature_minimises_the_expected_bound(size):
    errors = np.random.default_rng(0).binomial(2000, np.linspace(0.1, 0.4, size))

    def expected(q):
        return q @ clopper_pearson(errors, 2000, 0.05 / 3 / np.maximum(size * q, 1) ** 1.5)

    best = min(expected(softmax(-errors / 2000 / t)) for t in np.geomspace(1e-5, 10, 50))
    assert expected(certify(np.arange(2000)[:, None] < errors).posterior) <= best * 1.001


@pytest.mark.parametrize(
    ("size_prior", "masses", "level"),
    [
        ("razor", {2: 1}, 0.005),
        (CountPrior([3]), {2: 1 / 3, 5: 1 / 3, 1: 1 / 3}, 0.015),
        (FractionPrior(0.2), {2: 0.5, 5: 0.5}, 0.01),
        (FractionPrior(0.25), {2: 0.4, 5: 0.4, 1: 0.2}, 0.0125),
        (FractionPrior(1), dict.fromkeys(range(10), 0.1), 0.05),
    ],
)
def test_top_posterior(size_prior, masses, level):
    c = certify(WRONG, size_prior=size_prior, random_state=0)
    assert {h: c.posterior[h] for h in np.flatnonzero(c.posterior)} == pytest.approx(masses)
    assert c.bound == pytest.approx(clopper_pearson(ERRORS[c.member], 400, level))


def test_top_posterior_picks_the_best_size_and_weighs_the_prior():
    harmonic, ranked = sum(1 / np.arange(1, 11)), np.sort(ERRORS)
    means = [clopper_pearson(ranked[:j], 400, 0.005 * j / harmonic).mean() for j in range(1, 11)]
    assert np.count_nonzero(certify(WRONG, size_prior="harmonic").posterior) == np.argmin(means) + 1
    assert certify(WRONG, size_prior="razor", prior=np.eye(10)[5] + 1e-3).member == 5


@pytest.mark.parametrize("size", [7, 93, 1000, 30011])
def test_rounding_never_costs_a_fraction_its_level(size):
    rng = np.random.default_rng(size)
    for prior in (None, rng.random(size)):
        c = certify(rng.random((20, size)) < 0.3, size_prior=FractionPrior(0.3), prior=prior)
        assert c.sharp_average_bound < 1
        assert c.log_level == pytest.approx(math.log(0.015))


def test_level_zero_gives_the_trivial_bound_and_says_why():
    with pytest.warns(UserWarning, match="trivial"):
        c = certify(WRONG, size_prior=CountPrior([11]))
    assert c.bound == c.sharp_average_bound == 1
    assert c.caveats


def test_method_goes_by_type():
    assert certify(WRONG).method == "binomial"
    nullable = pd.DataFrame(WRONG, dtype="boolean")
    assert certify(nullable, random_state=0) == certify(WRONG, random_state=0)
    assert certify(WRONG.astype(int)).method == certify(WRONG.astype(float)).method == "chernoff"
    scaled = certify(WRONG * 0.3, max_loss=0.3, method="binomial", size_prior="razor")
    assert scaled.bound == pytest.approx(0.3 * clopper_pearson(20, 400, 0.005))


def test_held_out_rows_alone_count():
    losses = np.array([[1.0, np.nan], [3.0, 2.0], [np.inf, 4.0], [2.0, 9.0]] * 50)
    held_out = losses <= 5
    c = certify(losses, held_out=held_out, max_loss=5, posterior=lambda risks: risks == 2)
    assert (c.member_samples.tolist(), c.member_risks.tolist()) == ([150, 100], [2, 3])
    assert c.bound == pytest.approx(5 * kl_inverse(0.4, math.log(60 * 2**1.5) / 150))
    both = certify(losses, held_out=held_out, max_loss=5, temperature=math.inf)
    assert both.average_bound == pytest.approx(5 * kl_inverse(0.5, (math.log(60) + 3.75) / 100))


@pytest.mark.parametrize("order", ["C", "F"])
def test_long_columns_neither_overflow_nor_drift(order):
    assert certify(np.ones((200_000, 2), bool, order)).member_risks.tolist() == [1, 1]
    risks = certify(np.full((10**6, 2), 0.1, order=order)).member_risks
    np.testing.assert_allclose(risks, 0.1, rtol=5e-14)


@pytest.mark.parametrize("dtype", [bool, np.float32])
def test_a_large_matrix_is_added_up_whole(dtype):
    wrong, held_out = np.random.default_rng(0).random((2, 600, 2100)) < 0.5
    certificate = certify(wrong.astype(dtype), held_out=held_out)
    assert np.array_equal(certificate.member_losses, (wrong & held_out).sum(axis=0))
    assert np.array_equal(certificate.member_samples, held_out.sum(axis=0))


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_a_memory_mapped_matrix_is_not_copied(tmp_path, dtype):
    matrix = np.lib.format.open_memmap(tmp_path / "losses.npy", "w+", dtype, (20_000, 3000))
    matrix[:1000] = 1
    tracemalloc.start()
    c = certify(np.load(tmp_path / "losses.npy", mmap_mode="r"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert c.empirical_risk == 0.05
    assert peak < matrix.nbytes / 2


def test_a_certificate_is_frozen():
    c = certify(WRONG)
    with pytest.raises(AttributeError):
        c.bound = 0
    with pytest.raises(ValueError, match="read-only"):
        c.posterior[0] = 1
    assert all(np.isscalar(value) or value is None for value in c.to_dict().values())


@pytest.mark.parametrize(
    ("losses", "options", "message"),
    [
        ([[0, np.nan]], {}, "member 1 on row 0 is NaN"),
        ([[0, 0], [1.5, 0]], {}, r"member 0 on row 1 is 1\.5"),
        ([[-0.1]], {}, "between 0 and max_loss"),
        ([[0.5]], {"method": "binomial"}, "chernoff"),
        ([0, 1], {}, "reshape"),
        ([["a"]], {}, "real number"),
        (np.zeros((0, 3)), {}, "at least one"),
        (np.ma.masked_invalid([[0, np.nan]]), {}, "masked"),
        (csr_matrix(WRONG), {}, "toarray"),
        (np.broadcast_to(False, (10**9 + 1, 1)), {}, "limit is 1,000,000,000"),
        (np.broadcast_to(False, (1, 10**6 + 1)), {}, "limit is 1,000,000"),
        (WRONG, {"max_loss": 2}, "boolean"),
        (WRONG, {"held_out": WRONG.astype(int)}, "boolean array"),
        (WRONG, {"held_out": WRONG & (ERRORS != 25)}, "member 3 no rows"),
        (WRONG, {"prior": [1]}, "10 in all"),
        (WRONG, {"posterior": "best"}, "'gibbs'"),
        (WRONG, {"posterior": lambda risks: -risks}, "not negative"),
        (WRONG, {"posterior": lambda risks: None}, "is None"),
        (WRONG, {"posterior": lambda r: r > 0.2, "prior": ERRORS < 90}, "prior is 0"),
        (WRONG, {"temperature": 0}, "above 0"),
        (WRONG, {"temperature": 0.1, "size_prior": "razor"}, "no effect"),
        (WRONG, {"size_prior": 2}, "PowerPrior"),
        (WRONG, {"random_state": -1}, "random_state"),
    ],
)
def test_bad_arguments(losses, options, message):
    with pytest.raises(ValueError, match=message):
        certify(losses, **options)


def test_set_bounds_follow_the_paper():
    c = certify_set(WRONG, [5, 1, 2], alpha=0.1, prior=PRIOR)
    levels = 0.1 * PRIOR[[5, 1, 2]] * 3 / sum(1 / np.arange(1, 11))
    np.testing.assert_allclose(c.bounds, clopper_pearson(ERRORS[[5, 1, 2]], 400, levels))
    assert certify_set(WRONG, ERRORS < 23) == certify_set(WRONG, {5, 2, 1})
    assert certify_set(WRONG, []).bounds.size == 0
    assert "at most 10%" in str(c)


@pytest.mark.parametrize("members", [[1, 1], [10], [-1], [0.5], [True, False], 3])
def test_bad_shortlists(members):
    with pytest.raises(ValueError, match="members"):
        certify_set(WRONG, members)


def test_labels_in_another_order_are_not_read_by_position():
    frame = pd.DataFrame(WRONG, columns=list("abcdefghij"))
    risks = frame.mean()
    assert certify_set(frame, risks < 0.06, prior=risks).members.tolist() == [1, 2, 5]
    for options in (
        {"members": risks[::-1] < 0.06},
        {"prior": risks[::-1]},
        {"held_out": frame.iloc[:, ::-1]},
    ):
        with pytest.raises(ValueError, match="Reindex"):
            certify_set(frame, **{"members": [0], **options})
