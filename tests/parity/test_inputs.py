"""Members receive from each of our estimators what they receive from GridSearchCV."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV, KFold

from skhammer import HammerGridSearchCV, certify_model, cross_certify

pytestmark = pytest.mark.filterwarnings("ignore:A column-vector y")

N = 240
ROWS = np.arange(N)
Y, INDEX = ROWS % 2, pd.Index([f"r{i}" for i in ROWS[::-1]], name="id")
TABLE, WORDS = np.column_stack([ROWS, Y]), np.array(["no", "yes"])[Y]
FRAME = pd.DataFrame({"row": ROWS, "kind": pd.Categorical(WORDS), "text": WORDS}, INDEX)


def polars():
    return pytest.importorskip("polars")


# The first value of each row is its number. Each case is what differs from the plain call.
INPUTS = {
    "arrays": dict,
    "float32": lambda: {"X": np.asfortranarray(TABLE, dtype=np.float32), "y": Y.astype(np.int8)},
    "lists": lambda: {"X": TABLE.tolist(), "y": WORDS.tolist()},
    "texts": lambda: {"X": list(map(str, ROWS)), "y": Y.astype(bool)},
    "series of texts": lambda: {"X": pd.Series(map(str, ROWS), INDEX, name="text")},
    "3-d": lambda: {"X": np.repeat(TABLE[:, :, None], 2, axis=2)},
    "coo": lambda: {"X": sparse.coo_matrix(TABLE)},
    "csc array": lambda: {"X": sparse.csc_array(TABLE)},
    "frame and series": lambda: {"X": FRAME, "y": pd.Series(Y, INDEX, name="label")},
    "repeated index": lambda: {"X": FRAME.set_axis(ROWS % 7), "y": pd.Series(WORDS, ROWS % 7)},
    "two-level index": lambda: {"y": pd.Series(Y, pd.MultiIndex.from_arrays([Y, ROWS]))},
    "categorical y": lambda: {"y": pd.Series(pd.Categorical(WORDS, ["yes", "no"], True), INDEX)},
    "nullable y": lambda: {"y": pd.Series(Y, INDEX, "Int64")},
    "string y": lambda: {"y": pd.Series(WORDS, INDEX, "string")},
    "object y": lambda: {"y": WORDS.astype(object)},
    "frame y": lambda: {"y": pd.DataFrame({"label": Y}, INDEX)},
    "column y": lambda: {"y": Y[:, None]},
    "polars": lambda: {"X": polars().DataFrame({"row": ROWS}), "y": polars().Series("label", Y)},
    "series of weights": lambda: {"sample_weight": pd.Series(ROWS + 1.0, INDEX, name="w")},
    "list of weights": lambda: {"sample_weight": (ROWS + 1).tolist()},
    "per row": lambda: {"extra": FRAME, "other": sparse.csr_matrix(TABLE)},
    "whole": lambda: {"eval_sample_weight": [ROWS[:9]], "eval_set": (TABLE[:9], Y[:9])},
    "plain values": lambda: {"extra": "text", "other": {"a": 1}, "stop": None},
}


def row_numbers(X):
    X = X.toarray() if sparse.issparse(X) else np.asarray(X)
    return X.reshape(len(X), -1)[:, 0].astype(float).astype(int)


def contents(value):
    return (value.toarray() if sparse.issparse(value) else np.asarray(value)).tolist()


def form(value, given, rows):
    """Say what a value is, and whether it is the one given, cut by position or whole."""
    about = [type(value), *(str(getattr(value, a, "")) for a in ("dtype", "dtypes", "columns"))]
    about += [str(getattr(value, "name", "")), getattr(value, "shape", ())[1:]]
    if value is given:
        return *about, "whole"
    if hasattr(value, "iloc"):
        about += [value.index.equals(given.index[rows]), value.index.names]
    whole = contents(given)
    return *about, contents(value) == [whole[row] for row in rows]


class Recorder(ClassifierMixin, BaseEstimator):
    """Notes the form of everything that it is given, and gets every row right."""

    call, heard = None, None

    def __init__(self, variant=0):
        self.variant = variant

    def note(self, method, X, **others):
        rows = row_numbers(X)
        forms = {k: form(v, Recorder.call.get(k), rows) for k, v in {"X": X, **others}.items()}
        Recorder.heard.setdefault(method, set()).add(repr(sorted(forms.items())))
        return rows

    def fit(self, X, y, sample_weight=None, stop="default", **params):
        params |= {} if stop == "default" else {"stop": stop}
        self.note("fit", X, y=y, sample_weight=sample_weight, **params)
        self.classes_ = np.unique(np.asarray(y).tolist())
        return self

    def predict_proba(self, X):
        return np.eye(2)[self.note("predict", X) % 2]

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def score(self, X, y, sample_weight=None):
        self.note("score", X, y=y)
        return 1.0


def heard_by(run, case):
    Recorder.call, Recorder.heard = {"X": TABLE, "y": Y, **INPUTS[case]()}, {}
    run(**Recorder.call)
    return Recorder.heard


@cache
def reference(case):
    def score(model, X, y, sample_weight=None):
        model.predict(X)
        return model.score(X, y)

    search = GridSearchCV(Recorder(), {}, scoring=score, cv=KFold(2), refit=False)
    return heard_by(search.fit, case)


@pytest.mark.parametrize("case", INPUTS)
def test_members_receive_the_same(our_kinds, case):
    model = our_kinds(Recorder(), {"variant": [0, 1]})
    if hasattr(model, "min_recall"):
        model.set_params(pos_label=np.unique(INPUTS[case]().get("y", Y))[1])
    expected, heard = reference(case), heard_by(model.fit, case)
    assert "False" not in str(expected).replace("ordered=False", "")
    assert heard == {method: expected[method] for method in heard}
    assert {"fit", "predict"} <= heard.keys()
    assert ("score" in heard) == hasattr(model, "scorer_")
    assert (model.certificate_.guaranteed, model.certificate_.empirical_risk) == (True, 0)


@pytest.mark.parametrize("case", INPUTS)
def test_so_do_repeats_and_finished_models(case):
    def repeat(X, y, **params):
        search = HammerGridSearchCV(Recorder(), {}, cv=2)
        if "stop" not in params:  # No None is passed on through a fit that does not name it.
            cross_certify(search, X, y, params=params, n_repeats=1)
        model = search.fit(X, y, **params).estimator_
        assert certify_model(model, X, y).empirical_risk == 0

    assert heard_by(repeat, case) == reference(case)
