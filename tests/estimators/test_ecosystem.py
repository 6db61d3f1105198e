"""Other libraries as data, as members and as storage."""

import io
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

from skhammer import HammerClassifier, get_certificate
from tests.helpers import Spy


def test_polars(hammer, data):
    polars = pytest.importorskip("polars")
    y = np.array(["no", "yes"])[data[1]]
    frame = polars.DataFrame({"kind": y.tolist(), "other": [None, 1.0] * 60})
    member = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["kind"])), LogisticRegression()
    )
    model = hammer(member).fit(frame, frame["kind"], groups=polars.Series(range(120)))
    assert np.array_equal(model.predict(frame), y)
    assert np.array_equal(model.predict(frame.select("other", "kind")), y)
    with pytest.raises(ValueError, match="missing"):
        model.fit(frame, polars.Series([None, *y[1:].tolist()]))


def test_lightgbm_with_categories(hammer, data):
    lightgbm = pytest.importorskip("lightgbm")
    frame = pd.DataFrame({"kind": pd.Categorical(np.array(["a", "b"])[data[1]]), "gap": np.nan})
    member = lightgbm.LGBMClassifier(n_estimators=5, min_child_samples=2, verbose=-1, n_jobs=1)
    model = hammer(member, {"num_leaves": [2, 4]}).fit(frame, data[1])
    assert model.score(frame, data[1]) == 1
    assert model.estimator_.get_params()["random_state"] is not None


def test_xgboost_names_the_missing_class(hammer, data):
    xgboost = pytest.importorskip("xgboost")
    y = 2 * data[1]
    y[0] = 1
    with pytest.warns(FitFailedWarning, match=r"(?s)member \d+, XGB.*missing the class 1"):
        model = hammer(xgboost.XGBClassifier(n_estimators=3, n_jobs=1)).fit(data[0], y)
    assert model.predict_proba(data[0]).shape == (120, 3)


def test_imbalanced_learn_inside_and_upstream(hammer, data):
    pipelines = pytest.importorskip("imblearn.pipeline")
    sampler = pytest.importorskip("imblearn.over_sampling").RandomOverSampler()
    inside = hammer(pipelines.make_pipeline(sampler, LogisticRegression())).fit(*data)
    assert get_certificate(inside).bound < 0.4
    upstream = pipelines.make_pipeline(sampler, HammerClassifier(LogisticRegression())).fit(*data)
    with pytest.warns(UserWarning, match="RandomOverSampler"):
        assert not get_certificate(upstream).guaranteed


def through_joblib(model):
    file = io.BytesIO()
    joblib.dump(model, file)
    return joblib.load(io.BytesIO(file.getvalue()))


def through_pickle(model):
    stored = pickle.dumps(model)
    assert b"skhammer._" not in stored
    return pickle.loads(stored)


def through_skops(model):
    skops = pytest.importorskip("skops.io")
    stored = skops.dumps(model)
    untrusted = skops.get_untrusted_types(data=stored)
    assert all(name.count(".") == 1 and name.startswith("skhammer.") for name in untrusted)
    return skops.loads(stored, trusted=untrusted)


@pytest.mark.parametrize(
    "store", [through_pickle, through_joblib, pytest.param(through_skops, marks=pytest.mark.slow)]
)
def test_persistence(hammer, data, store):
    grid = [{"tol": [1e-3]}, {"class_weight": ["balanced"]}]
    model = hammer(LogisticRegression(), grid).fit(*data)
    loaded = store(model)
    loaded.certificate_.verify()
    assert loaded.certificate_ == model.certificate_
    assert not loaded.certificate_.posterior.flags.writeable
    assert np.array_equal(loaded.predict_proba(data[0]), model.predict_proba(data[0]))
    assert pd.DataFrame(loaded.pool_results_).equals(pd.DataFrame(model.pool_results_))


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_frames_are_cut_by_position(hammer, data, library):
    module = pytest.importorskip(library)
    X, y = data
    frame = getattr(module, "table", None) or module.DataFrame
    column = getattr(module, "array", None) or module.Series
    rows = np.arange(120)
    member = hammer(Spy()).fit(frame({"row": rows}), y, note=column(rows)).estimator_
    assert type(member.X_) is type(frame({"row": rows}))
    assert np.array_equal(y[np.asarray(member.X_["row"])], member.y_)
    assert np.array_equal(np.asarray(member.note_), np.asarray(member.X_["row"]))
    kernel = frame({str(i): values for i, values in enumerate(X @ X.T)})
    expected = hammer(SVC(kernel="linear")).fit(X, y).predict(X)
    assert np.array_equal(
        hammer(SVC(kernel="precomputed")).fit(kernel, y).predict(kernel), expected
    )
