"""What `predict` does is checked against what was measured."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d
from scipy.sparse import csr_matrix
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, scale
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import shuffle

from skhammer import HammerClassifier, HammerGridSearchCV, certify_model
from tests.helpers import Column, Nearest, Spy, clopper_pearson, coin_flips, noisy_copies

X, Y = noisy_copies(np.random.default_rng(0), 2000, [0.1, 0.5])


def test_held_out_names_the_rows_that_were_counted(hammer, data):
    rows, y = np.arange(120)[:, None], data[1]
    for groups in None, np.arange(120) // 3:
        model = hammer(Spy()).fit(rows, y, groups=groups)
        assert model.held_out_.tolist() == sorted({*range(120)} - {*model.estimator_.X_.ravel()})
        assert model.certificate_.empirical_risk == pytest.approx(y[model.held_out_].mean())
    frozen = HammerClassifier(FrozenEstimator(Spy().fit(rows, y))).fit(rows, y)
    assert frozen.held_out_.tolist() == list(range(120))


class Drifts(Column):
    """Get some more rows wrong after the first call, or raise."""

    def __init__(self, n_more=0):
        super().__init__(0)
        self.n_more = n_more

    def fit(self, X, y):
        self.called_ = False
        return super().fit(X, y)

    def predict(self, X):
        says, called, self.called_ = X[:, 0].copy(), self.called_, True
        if called:
            says[np.isin(X[:, 2], np.flatnonzero(RIGHT)[: int(self.n_more)])] ^= 1
        return says


RIGHT = X[:, 0] == Y
NUMBERED = np.column_stack([X, np.arange(2000)])


def frozen(member, **options):
    model = HammerClassifier(FrozenEstimator(member.fit(NUMBERED, Y)), **options)
    return model.fit(NUMBERED, Y).certificate_


@pytest.mark.parametrize("costs", [None, [[0, 1], [1000, 0]]])
@pytest.mark.parametrize(("n_more", "message"), [(12, "but predict gives"), ("x", "ValueError")])
def test_a_mismatch_voids_the_certificate(n_more, message, costs):
    with pytest.warns(UserWarning, match=f"not the model that was measured.*{message}"):
        c = frozen(Drifts(n_more), cost_matrix=costs)
    c.verify()
    assert (c.guaranteed, c.bound) == (False, c.max_loss)


def test_a_last_bit_is_allowed_for_at_the_worse_count():
    c = frozen(Drifts(2))
    c.verify()
    assert c.guaranteed
    assert c.bound == pytest.approx(clopper_pearson(np.sum(~RIGHT) + 2, 2000, 0.05 / 3))


class Noisy(Column):
    def predict(self, X):
        self.rng_ = getattr(self, "rng_", np.random.default_rng(self.random_state))
        return X[:, 0] ^ (self.rng_.random(len(X)) < 0.05)


@pytest.mark.slow
def test_a_model_that_is_random_at_predict_keeps_its_guarantee(hammer):
    for seed in range(20):
        assert hammer(Noisy(0), random_state=seed).fit(X, Y).certificate_.guaranteed


def test_an_overridden_predict_is_caught():
    class Eager(HammerClassifier):
        def predict(self, X):
            return (self.predict_proba(X)[:, 1] > 0.01).astype(int)

    with pytest.warns(UserWarning, match="not the model that was measured"):
        assert not Eager(GaussianNB()).fit(X, Y).certificate_.guaranteed


def test_a_member_that_looks_at_the_whole_batch(hammer, data):
    with pytest.warns(UserWarning, match="without the others"):
        model = hammer(make_pipeline(FunctionTransformer(scale), GaussianNB())).fit(*data)
    assert not model.certificate_.guaranteed


def test_a_member_that_looks_at_the_whole_batch_of_a_rare_class():
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.04
    model = HammerClassifier(make_pipeline(FunctionTransformer(scale), LogisticRegression()))
    with pytest.warns(UserWarning, match="without the others"):
        model.set_params(random_state=0).fit(rng.standard_normal((2000, 2)) + 5 * y[:, None], y)


def test_a_member_that_leans_on_the_order_of_the_rows():
    smooth = FunctionTransformer(lambda X: uniform_filter1d(X, 10, axis=0))
    y = np.arange(1000) < 500
    X = np.random.default_rng(0).standard_normal((1000, 1)) + y[:, None]
    with pytest.warns(UserWarning, match="order of the rows"):
        model = HammerClassifier(make_pipeline(smooth, GaussianNB()), cv=2, random_state=0).fit(
            X, y
        )
    assert not model.certificate_.guaranteed


def rolling_mean(X):
    return X / 2 + (np.roll(X, 1, axis=0) + np.roll(X, -1, axis=0)) / 4


def mean_with_previous(X, share=0.4):
    return (1 - share) * X + share * np.roll(X, 1, axis=0)


def sorted_classes(n, distance=4):
    y = np.arange(n) < n // 2
    return np.random.default_rng(0).standard_normal((n, 1)) + distance * y[:, None], y


@pytest.mark.parametrize("smooth", [rolling_mean, mean_with_previous])
@pytest.mark.parametrize("seed", range(2))
def test_leaning_on_neighbours_is_not_taken_for_noise(smooth, seed):
    """So few counts change that a random predict could explain them. Yet the bound is false."""
    member = make_pipeline(FunctionTransformer(smooth), GaussianNB())
    with pytest.warns(UserWarning, match="the order of the rows"):
        model = HammerGridSearchCV(member, {}, random_state=seed).fit(*sorted_classes(400))
    assert not model.certificate_.guaranteed
    X, y = shuffle(*sorted_classes(20_000), random_state=0)
    assert 1 - model.score(X, y) > 2 * model.certificate_.bound


def test_a_finished_model_that_leans_a_little_on_neighbours():
    X, y = sorted_classes(2000, distance=8)
    smooth = FunctionTransformer(mean_with_previous, kw_args={"share": 0.32})
    model = make_pipeline(smooth, GaussianNB()).fit(X, y)
    with pytest.warns(UserWarning, match="the order of the rows"):
        certificate = certify_model(model, X, y)
    assert not certificate.guaranteed
    assert 1 - model.score(*shuffle(X, y, random_state=0)) > 2 * certificate.bound


def test_a_member_that_predicts_in_reverse(hammer, data):
    with pytest.warns(UserWarning, match="the order of the rows"):
        model = hammer(make_pipeline(FunctionTransformer(np.flipud), GaussianNB())).fit(*data)
    assert not model.certificate_.guaranteed


class SeldomNoisy(Column):
    def predict(self, X):
        self.rng_ = getattr(self, "rng_", np.random.default_rng(self.random_state))
        return X[:, 0] ^ (self.rng_.random(len(X)) < 2 / len(X))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The returned estimator is not the model")
def test_rare_noise_is_not_taken_for_leaning_on_neighbours():
    for seed in range(100):
        model = HammerClassifier(SeldomNoisy(0), cv=2, random_state=seed).fit(X, Y)
        assert not any("without the others" in text for text in model.certificate_.caveats)


def changed_in_memory(path):
    mapped = np.load(path, mmap_mode="c")
    mapped *= -1
    return mapped


def sparse_over(path):
    data = changed_in_memory(path).ravel()
    return csr_matrix((data, np.tile(np.arange(200), 200), np.arange(201) * 200))


@pytest.mark.slow
@pytest.mark.parametrize(
    "view",
    [
        lambda path: np.load(path, mmap_mode="r"),
        lambda path: np.load(path, mmap_mode="r").T,
        lambda path: np.asarray(np.load(path, mmap_mode="r"))[::-1],
        changed_in_memory,
        sparse_over,
    ],
    ids=["plain", "transposed", "reversed", "copy on write", "sparse"],
)
def test_workers_see_the_callers_numbers_in_a_memory_map(hammer, view, tmp_path):
    np.save(tmp_path / "X.npy", np.random.default_rng(0).standard_normal((200, 200)))
    X = view(tmp_path / "X.npy")
    y = np.asarray(csr_matrix(X)[:, 3].toarray().ravel() > 0)
    serial = hammer(DecisionTreeClassifier()).fit(X, y).certificate_
    assert serial.guaranteed
    assert hammer(DecisionTreeClassifier(), n_jobs=2).fit(X, y).certificate_ == serial


@pytest.mark.parametrize("through_the_grid", [False, True])
def test_a_grid_never_reaches_into_a_frozen_model(hammer, through_the_grid):
    good, bad = Column(0).fit(X, Y), Column(1).fit(X, Y)
    wrapper = FrozenEstimator(good)
    grid = {"clf__estimator": [FrozenEstimator(good), FrozenEstimator(bad)]}
    pipeline = Pipeline([("clf", LogisticRegression() if through_the_grid else wrapper)])
    with pytest.raises(ValueError, match="under 'clf' instead"):
        hammer(pipeline, grid | ({"clf": [wrapper]} if through_the_grid else {})).fit(X, Y)
    assert wrapper.estimator is good


class Hoarder(Nearest):
    """Clone to itself, and remember the rows of every fit."""

    def __sklearn_clone__(self):
        return self

    def fit(self, X, y):
        self.seen_ = [*getattr(self, "seen_", []), (X, y)]
        return super().fit(*map(np.concatenate, zip(*self.seen_, strict=True)))


@pytest.mark.parametrize("grid", [{}, {"hoarder__leak": [None, False]}])
def test_an_estimator_that_clones_to_itself_is_not_shared(hammer, grid):
    hoarder = Hoarder()
    model = hammer(make_pipeline(hoarder), grid).fit(*coin_flips(np.random.default_rng(0), 400))
    assert (model.certificate_.guaranteed, model.certificate_.bound > 0.5) == (True, True)
    assert vars(hoarder) == {"leak": None}


def test_noise_from_a_fixed_seed_depends_on_a_rows_position():
    model = HammerClassifier(DummyClassifier(strategy="uniform"), cv=2, random_state=0)
    with pytest.warns(UserWarning, match="noise from a fixed seed"):
        certificate = model.fit(X, Y).certificate_
    assert not certificate.guaranteed
    assert certificate.bound < 0.6
