"""Pipeline steps before a hammer estimator."""

import pickle
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.feature_selection import SelectFromModel, SelectKBest, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    Normalizer,
    StandardScaler,
    TargetEncoder,
    scale,
)
from sklearn.random_projection import GaussianRandomProjection
from sklearn.svm import SVC

from skhammer import (
    Certificate,
    CertificateDisplay,
    HammerClassifier,
    SelectHammerFdr,
    certificate_table,
    get_certificate,
)
from tests.helpers import Spy, clopper_pearson


class Untagged(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X


class Stateless(Untagged):
    def __init__(self, function=np.asarray):
        self.function = function

    def transform(self, X):
        return self.function(X)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class Centre(Stateless):
    def fit(self, X, y=None):
        self.mean_ = X.mean(axis=0)
        return self


class Peek(Stateless):
    def fit(self, X, y=None):
        self.means_ = [X[y == label].mean(axis=0) for label in (0, 1)]
        return self


class PeekingScaler(StandardScaler):
    def fit(self, X, y=None):
        return super().fit(X[y == 0])


class Proxy:
    def __init__(self, step):
        self.step = step

    def __getattr__(self, name):
        if name not in ("fit", "transform"):
            raise AttributeError(name)
        return getattr(self.step, name)


class PartialPeek(StandardScaler):
    def partial_fit(self, X, y=None, sample_weight=None):
        return super().partial_fit(X[y == 0])


class InheritsTheTag(Normalizer):
    def fit(self, X, y=None):
        self.best_ = np.abs(np.corrcoef(X.T, y)[-1, :-1]).argmax()
        return self


class SetsAnotherTag(InheritsTheTag):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class FillsItsParameter(Untagged):
    def __init__(self, best=None):
        self.best = best

    def fit(self, X, y=None):
        if self.best is None:
            self.best = int(np.abs(np.corrcoef(X.T, y)[-1, :-1]).argmax())
        return self


class KeepsItInTheClass(Stateless):
    def fit(self, X, y=None):
        type(self).labels = y.copy()
        return self


class LeavesNoTrace(Stateless):
    def fit_transform(self, X, y=None):
        return X + y[:, None]


def inner(**options):
    return HammerClassifier(
        SVC(), **{"cv": 0.5, "size_prior": "razor", "random_state": 0, **options}
    )


def through(step, data):
    return get_certificate(make_pipeline(step, inner()).fit(*data))


def test_stateless_and_frozen_steps_pass_clean(data):
    frozen = FrozenEstimator(SelectKBest(k=2).fit(*data))
    columns = make_column_transformer((Normalizer(), [0, 1]), remainder="passthrough")
    functions = FunctionTransformer(np.tanh), FunctionTransformer(lambda X: X / X.max(1)[:, None])
    for step in ("passthrough", *functions, Stateless(), frozen, columns):
        c = through(step, data)
        assert (c.guaranteed, c.caveats) == (True, ())


@pytest.mark.parametrize(
    "step",
    [
        StandardScaler(),
        PCA(2),
        SimpleImputer(),
        VarianceThreshold(),
        make_column_transformer(("passthrough", lambda X: X.std(axis=0) > 1)),
    ],
)
def test_label_blind_steps_keep_the_figures_but_not_the_guarantee(step, data):
    pipeline = make_pipeline(step, inner()).fit(*data)
    with pytest.warns(UserWarning, match=f"{type(step).__name__}.*not guaranteed"):
        c = Certificate.from_json(get_certificate(pipeline).to_json())
    c.verify()
    assert not c.guaranteed
    assert c == pipeline[-1].certificate_
    assert c.bound == pytest.approx(clopper_pearson(c.member_losses[0], 60, 0.05))


def with_gaps_and_ties(X):
    X = X.round(1)
    X[::4, 0] = np.nan
    return X


@pytest.mark.parametrize(
    "step",
    [
        FunctionTransformer(scale),
        Stateless(lambda X: X - np.nanmean(X, axis=0)),
        FrozenEstimator(make_pipeline(FunctionTransformer(scale)).fit(np.eye(5))),
        FunctionTransformer(lambda X: np.where(np.isnan(X), np.nanmean(X), X)),
        FunctionTransformer(lambda X: X + (X[:, None] == X).sum(axis=0)),
        FunctionTransformer(lambda X: csr_matrix(np.roll(X, 1, axis=0))),
        FunctionTransformer(lambda X: np.column_stack([X, np.arange(120)])),
        make_column_transformer((FunctionTransformer(scale), [1, 2])),
    ],
)
def test_a_step_that_mixes_its_rows_is_tried_on_the_real_ones(step, data):
    pipeline = make_pipeline(FunctionTransformer(), step, inner().set_params(estimator=Spy()))
    with pytest.warns(UserWarning, match=f"{type(step).__name__}.*not guaranteed"):
        pipeline.fit(with_gaps_and_ties(data[0]), data[1])
    certificate = get_certificate(pipeline)
    assert not certificate.guaranteed
    assert certificate.bound < 1


def test_steps_on_text_pass_clean(data):
    texts = [f"Row number {row}" for row in range(120)]
    lower = FunctionTransformer(lambda texts: [text.lower() for text in texts])
    pipeline = make_pipeline(lower, HashingVectorizer(), FunctionTransformer(abs), inner())
    assert get_certificate(pipeline.fit(texts, data[1])).caveats == ()


def test_every_display_says_that_it_is_not_guaranteed(data):
    with pytest.warns(UserWarning, match="not guaranteed"):
        c = through(StandardScaler(), data)
    assert str(c).startswith("Not guaranteed")
    for text in (str(c), c._repr_html_()):
        assert "confidence" not in text
        assert f"{np.ceil(c.bound * 1e4) / 100:.2f}%" in text
    assert certificate_table({"a": c}).splitlines()[2].startswith("| not guaranteed | a ")
    assert certificate_table(c, format="latex").splitlines()[4].startswith("not guaranteed &")
    assert certificate_table(c, format="csv").strip().endswith("not guaranteed")
    assert "not guaranteed" in CertificateDisplay(c).plot().ax_.get_ylabel()
    plt.close("all")


@pytest.mark.parametrize(
    "step",
    [
        SelectKBest(k=2),
        SelectFromModel(LogisticRegression()),
        SelectHammerFdr(),
        LinearDiscriminantAnalysis(),
        Centre(),
        Peek(),
        PeekingScaler(),
        PartialPeek(),
        Untagged(),
        InheritsTheTag(),
        SetsAnotherTag(),
        FillsItsParameter(),
        KeepsItInTheClass(),
        LeavesNoTrace(),
        Proxy(SelectKBest(k=2)),
        make_union(PCA(1), make_pipeline(StandardScaler(), SelectKBest(k=1))),
        make_column_transformer((PCA(1), [0, 1]), remainder=TargetEncoder()),
    ],
    ids=lambda step: type(step).__name__,
)
def test_steps_that_may_learn_from_labels_void_the_certificate(step, data):
    with pytest.warns(UserWarning, match="voids the bound"):
        c = through(step, data)
    c.verify()
    assert not c.guaranteed
    assert {c.bound, c.average_bound, c.sharp_average_bound, *c.class_bounds} == {1}
    for text in (str(c), c._repr_html_()):
        assert "no guarantee" in text
        assert "confidence" not in text
        assert "at most" not in text


@pytest.mark.slow
def test_a_scaler_gives_a_false_figure_outside_and_a_true_bound_inside():
    def sample(rng, n):
        y = rng.integers(2, size=n)
        informative = rng.standard_normal((n, 20)) + 1.5 * y[:, None]
        return np.hstack([informative, rng.lognormal(0, 2, (n, 280))]), y

    false = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rows, fresh = sample(rng, 200), sample(rng, 2000)
        outside = make_pipeline(StandardScaler(), HammerClassifier(SVC(), random_state=seed))
        with pytest.warns(UserWarning, match="not guaranteed"):
            c = get_certificate(outside.fit(*rows))
        assert not c.guaranteed
        false.append(c.bound < 1 - outside.score(*fresh))
        inside = HammerClassifier(make_pipeline(StandardScaler(), SVC()), random_state=seed)
        c = get_certificate(inside.fit(*rows))
        assert c.guaranteed
        assert c.bound > 1 - inside.score(*fresh)
    assert sum(false) >= 4


@pytest.mark.parametrize("wrap", [FrozenEstimator, lambda fitted: fitted])
def test_a_step_put_before_a_fitted_hammer(wrap, data):
    fitted, search = inner().fit(*data), GridSearchCV(inner(), {}, cv=2).fit(*data)
    for step in FunctionTransformer(np.abs), FrozenEstimator(StandardScaler().fit(data[0])):
        for last in fitted, search:
            with pytest.warns(UserWarning, match="measured without"):
                c = get_certificate(make_pipeline(step, wrap(last)))
            assert (c.guaranteed, c.bound) == (False, 1)
    assert get_certificate(make_pipeline("passthrough", wrap(fitted))).guaranteed


@pytest.mark.parametrize("record", [None, "2:of another kind"])
def test_a_step_before_a_hammer_from_an_earlier_release(record, data):
    fitted = inner().fit(*data)
    fitted._upstream = record
    with pytest.warns(UserWarning, match="SelectKBest"):
        assert get_certificate(make_pipeline(SelectKBest(k=2).fit(*data), fitted)).bound == 1
    assert get_certificate(make_pipeline(Normalizer(), fitted)).guaranteed
    with pytest.warns(UserWarning, match="measured without"):
        assert not get_certificate(make_pipeline(Normalizer(), FrozenEstimator(fitted))).guaranteed


def test_a_refit_that_fails_upstream_leaves_no_guarantee(data):
    pipeline = make_pipeline(StandardScaler(), PCA(4), inner()).fit(*data)
    with pytest.raises(ValueError, match="n_components"):
        pipeline.fit(100 + data[0][:3], data[1][:3])
    with pytest.warns(UserWarning, match="measured without"):
        assert not get_certificate(pipeline).guaranteed


@pytest.mark.parametrize(
    "change",
    [{"normalizer__norm": "l1"}, {"normalizer": "passthrough"}, {"normalizer": Stateless()}],
)
def test_a_step_that_is_changed_after_the_fit(change, data):
    pipeline = pickle.loads(pickle.dumps(make_pipeline(Normalizer(), inner()).fit(*data)))
    assert get_certificate(pipeline).guaranteed
    with pytest.warns(UserWarning, match="measured without"):
        assert not get_certificate(pipeline.set_params(**change)).guaranteed
    assert get_certificate(pipeline.fit(*data)).guaranteed


@pytest.mark.parametrize(
    "change",
    [
        lambda pipeline, X: pipeline[:-1].fit(X),
        lambda pipeline, X: pipeline[1].estimator.fit(2 * X),
        lambda pipeline, X: pipeline[0].set_params(func=partial(np.clip, a_min=0, a_max=1)),
        lambda pipeline, X: pipeline.set_params(steps=pipeline.steps[-1:]),
    ],
    ids=["projection", "frozen", "partial", "removed"],
)
def test_a_step_that_is_refitted_or_removed(change, data):
    clip = FunctionTransformer(partial(np.clip, a_min=-9, a_max=9))
    frozen = FrozenEstimator(StandardScaler().fit(data[0]))
    pipeline = make_pipeline(clip, frozen, GaussianRandomProjection(3), inner()).fit(*data)
    assert get_certificate(pickle.loads(pickle.dumps(pipeline))).guaranteed
    change(pipeline, data[0])
    with pytest.warns(UserWarning, match="measured without"):
        assert not get_certificate(pipeline).guaranteed
