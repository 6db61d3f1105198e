"""Memory that must not grow, and limits that must refuse before anything large is made."""

import gc
import itertools
import os
import tempfile
import threading
import tracemalloc

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import LeavePOut, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skhammer import Certificate, HammerClassifier, HammerRandomizedSearchCV, cross_certify
from tests.helpers import Column, Spy, noisy_copies

X, Y = noisy_copies(np.random.default_rng(0), 200, np.full(20, 0.2))


def peak_of(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


class Heavy(Column):
    fits = 0

    def fit(self, X, y):
        Heavy.fits += 1
        self.ballast_ = np.ones(10**6)
        return super().fit(X, y)


def pool(model, size=10, **options):
    return HammerClassifier(model, cv=ShuffleSplit(size, test_size=0.4), random_state=0, **options)


@pytest.mark.slow
def test_without_keep_pool_the_peak_does_not_grow_and_nothing_is_refitted():
    Heavy.fits, peaks = 0, []
    for size in 10, 100:
        model = pool(Heavy(), size, keep_pool=False)
        peaks.append(peak_of(lambda model=model: model.fit(X, Y)))
    assert peaks[1] < 2 * peaks[0] < 8 * 8e6
    assert Heavy.fits == 110
    assert model.certificate_ == pool(Heavy(), 100).fit(X, Y).certificate_


class Cyclic(Heavy):
    def fit(self, X, y):
        self.method_ = self.predict
        return super().fit(X, y)


@pytest.mark.slow
def test_nor_for_models_that_refer_to_themselves():
    assert peak_of(lambda: pool(Cyclic(), 20, keep_pool=False).fit(X, Y)) < 6 * 8e6


class Forgetful(Column):
    def __getstate__(self):
        return {**vars(self), "column_": 0}


class InFolder(Column):
    def fit(self, X, y):
        self.folder_ = tempfile.TemporaryDirectory()
        return super().fit(X, y)

    def predict(self, X):
        assert os.path.isdir(self.folder_.name)
        return super().predict(X)


class Locked(Column):
    def fit(self, X, y):
        self.lock_ = threading.Lock()
        return super().fit(X, y)


class Unreadable(Column):
    def __setstate__(self, state):
        raise RuntimeError("It pickles, but does not load.")


@pytest.mark.parametrize(
    "model",
    [
        Locked(),
        Unreadable(),
        Forgetful(),
        InFolder(),
        make_pipeline(FunctionTransformer(lambda X: X), Column()),
    ],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_models_that_do_not_pickle_are_kept_too(model):
    cached = pool(model, 4, keep_pool=False).fit(X, Y)
    assert cached.certificate_ == pool(model, 4).fit(X, Y).certificate_
    del cached
    if isinstance(model, InFolder):  # Its folders warn as they go.
        gc.collect()


def test_a_frozen_step_stays_itself_and_no_disk_is_needed(monkeypatch, tmp_path):
    step = FrozenEstimator(StandardScaler(with_mean=False, with_std=False).fit(X))
    model = pool(make_pipeline(step, Column()), keep_pool=False)
    assert model.fit(X, Y).estimator_[0] is step
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert model.fit(X, Y).certificate_.guaranteed


def assert_refused_early(function, message):
    def call():
        with pytest.raises(ValueError, match=message):
            function()

    assert peak_of(call) < 5e6


def test_a_grid_that_is_too_large_only_with_its_splits(hammer):
    model = hammer(Column(), {"among": range(10**6)})
    assert_refused_early(lambda: model.fit(X, Y), "4,000,000 candidates times splits")


def test_too_many_random_points_or_repeats():
    model = HammerRandomizedSearchCV(Column(), {"among": range(10**7)}, n_iter=10**6)
    assert_refused_early(lambda: model.fit(X, Y), "10,000,000 candidates times splits")
    assert_refused_early(lambda: cross_certify(pool(Spy()), X, Y, n_repeats=10**9), "repeats, and")


def test_too_many_splits_from_a_splitter_or_an_iterator():
    y = np.arange(5000) % 2
    model = HammerClassifier(Spy(), cv=LeavePOut(2))
    assert_refused_early(lambda: model.fit(y[:, None], y), "12,497,500 splits, and the limit")
    model = HammerClassifier(Spy(), cv=itertools.repeat((np.arange(2500), np.arange(2500, 5000))))
    assert_refused_early(lambda: model.fit(y[:, None], y), "row numbers.*pass the splitter itself")


@pytest.mark.parametrize("item", ["[],", "{},", "0,0,0,0,0,0,0,"])
@pytest.mark.parametrize("encode", [str, str.encode])
def test_json_that_would_fill_the_memory(item, encode):
    text = encode('{"a": [' + item * 3 * 10**6 + "0]}")
    assert_refused_early(lambda: Certificate.from_json(text), "in the JSON, and the limit")
