import math

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.stats import binom
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import SVC

from skhammer import CountPrior, FractionPrior, HammerClassifier, cross_certify, required_samples
from tests.helpers import Spy, clopper_pearson, fractional_bound, kl_inverse

ROWS = np.arange(120)


@pytest.mark.slow
def test_results_do_not_depend_on_n_jobs(hammer, data):
    serial, parallel = (
        pd.DataFrame(cross_certify(hammer(SVC()), *data, n_repeats=4, n_jobs=n, random_state=0))
        for n in (1, 2)
    )
    assert serial.drop(columns="fit_time").equals(parallel.drop(columns="fit_time"))


def test_results_are_a_table(hammer, data):
    serial = pd.DataFrame(cross_certify(hammer(SVC()), *data, n_repeats=4, random_state=0))
    assert serial.bound.nunique() > 1
    levels = np.exp([certificate.log_level for certificate in serial.certificate])
    errors = np.rint(serial.empirical_risk * serial.n_samples)
    exact = clopper_pearson(errors, serial.n_samples, levels)
    if serial.certificate[0].method == "fractional":
        exact = [fractional_bound(certificate) for certificate in serial.certificate]
    np.testing.assert_allclose(serial.bound, exact)
    assert (serial.test_risk < serial.average_bound).all()


@pytest.mark.parametrize("size", [1, 4])
def test_test_rows_are_untouched_and_scored_in_the_certificates_units(data, size):
    class Logged(Spy):
        def predict(self, X):
            calls.append((self.X_.ravel(), X.ravel(), self.sample_weight_))
            return super().predict(X)

    calls = []
    y = data[1]
    results = cross_certify(
        make_pipeline(HammerClassifier(Logged(), cv=0.5, cost_matrix=[[0, 1], [7, 0]])),
        ROWS[:, None],
        y,
        groups=None if size == 1 else ROWS // size,
        params={"hammerclassifier__sample_weight": ROWS},
        n_repeats=1,
        test_size=0.2,
    )
    (train, held_out, weights), *recounts, (_, test, _) = calls
    assert all({*rows} <= {*held_out} for _, rows, _ in recounts)
    assert sum(len(set(part // size)) for part in (train, held_out, test)) == 120 // size
    assert len({*train, *held_out, *test}) == 120
    assert np.array_equal(weights, train)
    assert results["test_risk"][0] == pytest.approx(7 * y[test].mean())


def test_nests_are_paid_for_and_get_their_groups(data):
    search = GridSearchCV(HammerClassifier(SVC(), cv=0.5), {"estimator__C": [1, 2]}, cv=2)
    nest = make_pipeline(Normalizer(), search)
    assert cross_certify(nest, *data, n_repeats=1)["certificate"][0].n_choices == 2
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        cross_certify(nest, *data, groups=ROWS // 2)
    with sklearn.config_context(enable_metadata_routing=True):
        results = cross_certify(nest, *data, groups=ROWS // 2, n_repeats=1)
    assert results["certificate"][0].unit == "group"


def test_kernels_and_frozen_members(data):
    X, y = data

    def risks(member, X):
        return cross_certify(HammerClassifier(member), X, y, n_repeats=2, random_state=0)[
            "test_risk"
        ]

    assert np.array_equal(risks(SVC(kernel="precomputed"), X @ X.T), risks(SVC(kernel="linear"), X))
    assert risks(FrozenEstimator(Spy().fit(X, [-1, 0, 1])), X).tolist() == [1, 1]


def test_a_stored_repeat_runs_again_before_anything_is_added(data, tmp_path):
    class Fickle(Spy):
        def predict(self, X):
            if answer is None:
                raise OSError("Out of credit.")
            return np.full(len(X), answer)

    def run():
        model = HammerClassifier(Fickle(), cv=3)
        return cross_certify(model, *data, n_repeats=2, checkpoint=path, random_state=0)

    path = tmp_path / "run.jsonl"
    answer = 0
    whole = run()
    interrupted = "".join(path.read_text().splitlines(keepends=True)[:2])
    path.write_text(interrupted)
    answer = 1
    with pytest.raises(ValueError, match="repeat 0 was run again"):
        run()
    answer = None
    with pytest.raises(OSError, match=r"(?s)Out of credit.*to confirm the checkpoint"):
        run()
    assert path.read_text() == interrupted
    answer = 0
    assert run()["certificate"] == whole["certificate"]


def test_what_cannot_be_fitted_is_refused(data):
    with pytest.raises(ValueError, match="a hammer estimator or a plain classifier"):
        cross_certify("SVC", *data)


@pytest.mark.parametrize(("target", "risk"), [(0.01, 0), (0.05, 0.02), (0.2, 0.1), (0.5, 0.45)])
@pytest.mark.parametrize(
    ("options", "level"),
    [
        ({}, 0.05),
        ({"n_members": 12, "delta": 0.1}, 0.1 / 12),
        ({"n_members": 4, "size_prior": "power"}, 0.05 / 3 / 8),
        ({"n_members": 20, "size_prior": FractionPrior(0.2)}, 0.01),
        ({"n_members": 20, "size_prior": CountPrior([5])}, 0.0125),
    ],
)
def test_required_samples_is_the_smallest_count_that_works(target, risk, options, level):
    n = np.arange(1, 2500)
    works = clopper_pearson(np.ceil(np.round(risk * n, 9)), n, level) <= target
    assert required_samples(target, risk, **options) == n[works][0]


def test_required_samples_by_chernoff_and_at_scale():
    n = required_samples(0.2, 0.1, method="chernoff")
    assert n == next(
        m for m in range(2, 999) if kl_inverse(math.ceil(m / 10) / m, math.log(20) / m) <= 0.2
    )
    assert required_samples(1e-6) == math.ceil(math.log(0.05) / math.log1p(-1e-6))


@pytest.mark.parametrize(
    ("arguments", "message"), [((0.1, 0.1), "below"), ((5,), "share"), ((1e-12,), "limit")]
)
def test_targets_out_of_reach(arguments, message):
    with pytest.raises(ValueError, match=message):
        required_samples(*arguments)


@pytest.mark.parametrize(("target", "risk"), [(1e-8, 1e-9), (3e-8, 0), (1e-6, 5e-7), (0.5001, 0.5)])
def test_plans_for_very_many_rows(target, risk):
    n = required_samples(target, risk)
    sizes = np.array([n, n - 1, *np.linspace(n / 2, n - 2, 50).astype(int)])
    chances = binom.cdf(np.ceil(risk * sizes * (1 - 1e-15)), sizes, target)
    assert chances[0] <= 0.05 * (1 + 1e-7)
    assert chances[1:].min() > 0.05 * (1 - 1e-7)
