"""cross_certify keeps what has finished."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import uniform
from sklearn.exceptions import FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skhammer import (
    CertificateDisplay,
    HammerClassifier,
    HammerRandomizedSearchCV,
    certificate_table,
    cross_certify,
)
from tests.helpers import Spy


class Flaky(HammerClassifier):
    """Raises what `script` lists for each fit in turn."""

    script = ()

    def fit(self, X, y):
        if error := next(Flaky.script):
            raise error
        return super().fit(X, y)


def run(data, script=(), **options):
    Flaky.script = iter([*script, *[None] * 9])
    options = {"n_repeats": 4, "random_state": 0, **options}
    results = pd.DataFrame(cross_certify(Flaky(SVC(), cv=0.5), *data, **options))
    return results.drop(columns="fit_time"), 9 + len(script) - len(list(Flaky.script))


def test_a_failure_loses_no_other_repeat(data):
    with pytest.warns(FitFailedWarning, match=r"(?s)1 of 4 repeats.*\[2\].*MemoryError: full"):
        results, _ = run(data, [None, None, MemoryError("full")])
    assert results.drop(2).equals(run(data)[0].drop(2))
    assert (results.certificate[2], results.guaranteed[2]) == (None, False)
    assert np.isnan(results.bound[2])
    assert "1 of 4 repeats failed" in certificate_table({"a": results})
    assert len(CertificateDisplay.from_results(results).ax_.lines[0].get_xdata()) == 3
    with pytest.raises(KeyError, match="first"):
        run(data, [KeyError("first"), *[OSError()] * 3])


class Fatal(HammerClassifier):
    def fit(self, X, y):
        if len(self.estimator.kernel.read_bytes().splitlines()) > 1:
            os._exit(1)
        return super(Fatal, self.set_params(estimator__kernel="rbf")).fit(X, y)


@pytest.mark.slow
def test_nor_does_the_death_of_a_worker(data, tmp_path):
    path = tmp_path / "run.jsonl"
    with pytest.warns(FitFailedWarning, match="TerminatedWorkerError"):
        results = cross_certify(
            Fatal(SVC(kernel=path)), *data, n_repeats=40, n_jobs=2, checkpoint=path
        )
    assert results["guaranteed"].sum() == len(path.read_text().splitlines()) - 1 > 0


@pytest.mark.parametrize(("torn", "seed"), [(1, None), (50, 0)])
def test_it_resumes_after_an_interrupt(data, tmp_path, torn, seed):
    path = tmp_path / "run.jsonl"
    with pytest.raises(KeyboardInterrupt):
        run(data, [None, None, KeyboardInterrupt()], checkpoint=path)
    os.truncate(path, path.stat().st_size - torn)
    whole = run(data)[0]
    for expected in 2 + (torn > 1), 0:
        results, n_fits = run(data, checkpoint=str(path), random_state=seed)
        assert n_fits == expected + 1  # One stored repeat is run again.
        assert results.equals(whole)


def test_another_run_or_file_is_refused_and_left_alone(data, tmp_path):
    path, (X, y) = tmp_path / "run.jsonl", data
    texts = pd.DataFrame({"x": X[:, 0], "text": [f"row {i}" for i in range(120)]})
    hammer = HammerClassifier(Spy(), cv=KFold(2, shuffle=True))
    call = {"estimator": hammer, "X": texts, "y": y, "n_repeats": 2, "random_state": 0}
    cross_certify(**call, checkpoint=path)
    os.truncate(path, path.stat().st_size - 9)  # Not even a torn line is mended.
    before = path.read_bytes()
    for change in (
        {"estimator": HammerClassifier(Spy(), cv=KFold(3, shuffle=True))},
        {"estimator": HammerClassifier(Spy(), cv=KFold(2, shuffle=True), size_prior="razor")},
        {"X": texts.replace("row 7", "other")},
        {"y": 1 - y},
        {"groups": np.arange(120)},
        {"params": {"note": 1}},
        {"n_repeats": 3},
        {"test_size": 0.3},
        {"random_state": 1},
    ):
        with pytest.raises(ValueError, match="is of another"):
            cross_certify(**call | change, checkpoint=path)
    assert path.read_bytes() == before
    lines = before.splitlines(keepends=True)
    for text, message in (
        (b"my notes", "is not a file as"),
        (b"[1]\n", "is not a file as"),
        (b"".join([lines[0], b"{}\n", lines[2]]), "Line 2 of"),
    ):
        path.write_bytes(text)
        with pytest.raises(ValueError, match=message):
            cross_certify(**call, checkpoint=path)
        assert path.read_bytes() == text
    for bad in tmp_path, tmp_path / "no" / "folder", 3:
        with pytest.raises(ValueError, match="checkpoint"):
            cross_certify(**call, checkpoint=bad)


@pytest.mark.parametrize(
    ("space", "other"),
    [
        ({"C": [1]}, {"C": [1, 1e-9]}),
        ({"C": [1, 1e-8]}, {"C": [1, 1e-9]}),
        ({"C": np.array([1, 1e-8])}, {"C": np.array([1, 1e-9])}),
        ({"C": [1]}, {"C": [1], "degree": [2]}),
        ({"cache_size": uniform(100, 1)}, {"cache_size": uniform(100, 2)}),
    ],
)
@pytest.mark.filterwarnings("ignore:The total space")
def test_another_grid_is_refused_even_if_the_first_repeat_is_the_same(data, tmp_path, space, other):
    options = {"n_repeats": 1, "checkpoint": tmp_path / "run.jsonl"}
    for n_jobs in None, 1:
        search = HammerRandomizedSearchCV(SVC(), space, n_iter=2, cv=2, n_jobs=n_jobs)
        cross_certify(search, *data, **options)
    with pytest.raises(ValueError, match="differs in estimator__param_distributions"):
        cross_certify(search.set_params(param_distributions=other), *data, **options)


def times(factor):
    return lambda X: X * factor


@pytest.mark.parametrize("change", ["frozen", "function"])
def test_a_retrained_model_or_another_function_is_another_run(data, tmp_path, change):
    X, y = data
    models = [FrozenEstimator(DecisionTreeClassifier().fit(X, labels)) for labels in (y, 1 - y)]
    pool = {}
    if change == "function":
        pool = {"cv": 2}
        models = [make_pipeline(FunctionTransformer(times(factor)), SVC()) for factor in (1, 0)]
    options = {"n_repeats": 1, "checkpoint": tmp_path / "run.jsonl"}
    for _ in range(2):
        cross_certify(HammerClassifier(models[0], **pool), X, y, **options)
    with pytest.raises(ValueError, match="another estimator"):
        cross_certify(HammerClassifier(models[1], **pool), X, y, **options)


@pytest.mark.slow
def test_a_new_process_knows_the_run(tmp_path):
    script = """
from scipy.stats import uniform
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from skhammer import HammerRandomizedSearchCV, cross_certify
model = make_pipeline(FunctionTransformer(lambda X: X), SVC())
search = HammerRandomizedSearchCV(model, {"svc__C": uniform(1, 2)}, n_iter=2, cv=3)
X, y = load_iris(return_X_y=True, as_frame=True)
print(cross_certify(search, X, y, n_repeats=1, checkpoint="run.jsonl")["fit_time"])
"""
    first, second = (
        subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
        )
        for _ in range(2)
    )
    assert first.stdout == second.stdout
