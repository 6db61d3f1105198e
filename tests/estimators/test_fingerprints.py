"""A hash of its state tells a changed step from a used or a copied one."""

import copy
import os
import pickle
import subprocess
import sys
from collections import deque
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import Isomap
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

from skhammer import HammerClassifier, get_certificate
from skhammer._checks.hashes import state_hash


def numbers(seed):
    return np.random.default_rng(seed).normal(size=(120, 4))


def texts(seed):
    return [f"w{a} w{b} w{c}" for a, b, c in (numbers(seed)[:, :3] * 30).astype(int) % 97]


def codes(seed):
    return np.random.default_rng(seed).integers(50 * seed, 50 * seed + 99, (120, 4)).astype(str)


Y = np.arange(120) % 2
STEPS = {
    "a dict": (CountVectorizer(), texts),
    "a private estimator": (TfidfVectorizer(), texts),
    "a list": (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), codes),
    "a nested estimator": (SelectFromModel(LogisticRegression()), numbers),
    "compiled code": (SelectFromModel(DecisionTreeClassifier(random_state=0)), numbers),
    "a private array": (KNNImputer(), numbers),
    "a search tree": (Isomap(n_neighbors=10), numbers),
    "a composite": (make_column_transformer((PCA(2), [0, 1, 2])), numbers),
}


@pytest.mark.filterwarnings("ignore:.*exact cop")
@pytest.mark.parametrize("where", STEPS)
def test_a_refitted_step_is_seen_wherever_it_keeps_its_state(where):
    step, rows = copy.deepcopy(STEPS[where])
    hammer = HammerClassifier(LogisticRegression(), cv=2, random_state=0)
    pipeline = make_pipeline(FrozenEstimator(step.fit(rows(0), Y)), hammer).fit(rows(1), Y)
    pipeline.predict(rows(2))
    for same in pipeline, pickle.loads(pickle.dumps(pipeline)):
        assert get_certificate(same) == hammer.certificate_
    step.fit(rows(2), Y)
    with pytest.warns(UserWarning, match="as they now stand"):
        assert get_certificate(pipeline).bound == 1


def dates(day):
    return pd.DataFrame({"when": pd.date_range(f"2020-01-0{day}", periods=3, tz="UTC"), "n": "a"})


BUILDERS = {
    "function": {1: np.mean, 2: numbers}.get,
    "partial": lambda k: partial(np.multiply, k),
    "containers": lambda k: {"a": [np.arange(k)], "b": {k, "text"}},
    "sparse": lambda k: sparse.eye(3, format="coo") * k,
    "dates": dates,
    "index": lambda k: pd.Series([1.0], index=[f"key {k}"]),
    "deque": lambda k: deque([k]),
}


@pytest.mark.parametrize("kind", BUILDERS)
def test_equal_objects_match_and_others_do_not(kind):
    build = BUILDERS[kind]
    assert state_hash(build(1)) == state_hash(copy.deepcopy(build(1))) != state_hash(build(2))


@pytest.mark.slow
def test_it_is_the_same_in_another_process():
    steps = [copy.deepcopy(step).fit(rows(0), Y) for step, rows in STEPS.values()]
    script = (
        "import pickle, sys; from skhammer._checks.hashes import state_hash; "
        "print(state_hash(pickle.load(sys.stdin.buffer)))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps(steps),
        env=os.environ | {"PYTHONHASHSEED": "7"},
    )
    assert printed.decode().strip() == state_hash(steps)
