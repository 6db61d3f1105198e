"""The cases of `test_mlflow`, as a program. Only its functions import MLflow."""

import logging
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from unittest import mock

import joblib
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.tree import DecisionTreeClassifier

import skhammer
from skhammer import HammerClassifier, HammerGridSearchCV, cross_certify, get_certificate

X, Y = make_classification(300, 5, random_state=0)
QUIET = {"log_models": False, "log_datasets": False}


def runs():
    import mlflow

    return {run.info.run_id: run for run in mlflow.search_runs(output_format="list")}


@contextmanager
def opens(n_runs):
    before, new = runs(), []
    yield new
    new += [run for key, run in runs().items() if key not in before]
    assert len(new) == n_runs, [run.data.tags.get("estimator_name") for run in new]


def search(**options):
    return HammerGridSearchCV(
        LogisticRegression(), {"C": [1e-4, 1]}, cv=3, random_state=0, **options
    )


def autolog_is_on():
    with opens(1):
        LogisticRegression().fit(X, Y)


def every_estimator():
    model = LogisticRegression()
    with opens(0):
        search().fit(X, Y)
        HammerClassifier(model, cv=3).fit(X, Y)
        skhammer.HammerSearchCV(model, {"C": [1, 2]}, n_splits=2, inner_cv=2).fit(X, Y)
        skhammer.HammerRandomizedSearchCV(model, {"C": [1, 2]}, n_iter=2, cv=3).fit(X, Y)
        skhammer.HammerThresholdClassifier(model, min_recall=0.8, cv=3).fit(X, Y)
        skhammer.HammerSelectiveClassifier(model, max_error=0.3, cv=3).fit(X, Y)
        HammerClassifier(search(), cv=2).fit(X, Y)
        cross_certify(model, X, Y, n_repeats=2)
        cross_certify(make_pipeline(Normalizer(), search()), X, Y, n_repeats=2)
        skhammer.SelectHammerFdr(lambda X, y: f_classif(PCA().fit_transform(X), y)).fit(X, Y)


def the_users_run_stays_empty():
    import mlflow

    with opens(1) as new, mlflow.start_run():
        search().fit(X, Y)
    assert new[0].data.params == new[0].data.metrics == {}


def the_copies_check():
    tree = HammerClassifier(DecisionTreeClassifier(), cv=3, random_state=0)
    noise = np.random.default_rng(0).integers(0, 2, len(X))
    with opens(0):
        tree.fit(np.tile(X, (2, 1)), np.tile(noise, 2))
    assert not tree.certificate_.guaranteed


def turn_autolog_on():
    import mlflow

    sys.modules["matplotlib"] = None
    mlflow.sklearn.autolog(**QUIET)


class Loud(LogisticRegression):
    """Turns autolog on in whichever process reads it, as a user's module may."""

    def __setstate__(self, state):
        super().__setstate__(state)
        turn_autolog_on()


def workers():
    with opens(0), joblib.parallel_config(backend="threading"):
        search(n_jobs=2).fit(X, Y)
        cross_certify(search(n_jobs=2), X, Y, n_repeats=3, n_jobs=2)
    with opens(0):
        HammerClassifier(Loud(), cv=3, n_jobs=2).fit(X, Y)
        cross_certify(Loud(), X, Y, n_repeats=2, n_jobs=2)


def one_thread_leaves_while_another_fits():
    first_began, second_began, first_ended = (threading.Event() for _ in range(3))

    def fit(began, go_on):
        class Waits(LogisticRegression):
            def fit(self, X, y):
                began.set()
                assert go_on.wait(120)
                return super().fit(X, y)

        HammerClassifier(Waits(), cv=2).fit(X, Y)

    with opens(0), ThreadPoolExecutor(2) as threads:
        first = threads.submit(fit, first_began, second_began)
        assert first_began.wait(120)
        second = threads.submit(fit, second_began, first_ended)
        first.result()
        first_ended.set()
        second.result()


def inside_the_users_own_pause():
    from mlflow.utils.autologging_utils import disable_autologging

    with opens(0), disable_autologging():
        search().fit(X, Y)
        LogisticRegression().fit(X, Y)


def a_member_with_its_own_pause():
    from mlflow.utils.autologging_utils import disable_autologging

    class Pauses(LogisticRegression):
        def fit(self, X, y):
            super().fit(X, y)
            with disable_autologging():
                return self

    with opens(0):
        HammerClassifier(Pauses(), cv=3).fit(X, Y)


def a_fit_that_fails():
    with opens(0), suppress(ValueError):
        HammerClassifier(LogisticRegression(C=-1), cv=3).fit(X, Y)


class Reduces(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.pca_ = PCA(2).fit(X)
        return self

    def transform(self, X):
        return self.pca_.transform(X)


def wrappers_are_logged_and_judged_as_usual():
    with opens(1) as new:
        pipeline = make_pipeline(Normalizer(), search()).fit(X, Y)
    assert new[0].data.tags["estimator_name"] == "Pipeline"
    assert "training_score" in new[0].data.metrics
    assert get_certificate(pipeline).guaranteed
    assert pipeline[-1].certificate_.guaranteed

    # MLflow's threads, one for each candidate, race to store a new data set. So store it first.
    GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1]}, cv=2).fit(X, Y)
    hammer = HammerClassifier(LogisticRegression(), cv=3, random_state=0)
    with opens(3) as new:  # Its own, and one for each candidate.
        grid = GridSearchCV(hammer, {"estimator__C": [1e-4, 1]}, cv=2).fit(X, Y)
    assert "1" in [run.data.params.get("best_estimator__C") for run in new]
    assert (get_certificate(grid).guaranteed, get_certificate(grid).n_choices) == (True, 2)

    frozen = FrozenEstimator(PCA(2).fit(X[:50]))
    assert get_certificate(make_pipeline(frozen, search()).fit(X[50:], Y[50:])).guaranteed
    for step in SelectKBest(k=2), Reduces():
        with opens(1):
            leaky = make_pipeline(step, search()).fit(X, Y)
            assert not leaky[-1].certificate_.guaranteed
            assert not get_certificate(leaky).guaranteed


def without_the_pause_runs_are_opened():
    before = len(runs())
    with ExitStack() as stack:
        for module in "_estimators.base", "_fitting.jobs":
            stack.enter_context(mock.patch(f"skhammer.{module}.without_autolog", nullcontext))
        HammerClassifier(LogisticRegression(), cv=2).fit(X, Y)
    assert len(runs()) >= before + 2


def main(autolog):
    sys.modules["matplotlib"] = None  # Autolog's plots take two seconds for each fit.
    import mlflow

    warnings.simplefilter("ignore")
    messages, handler = [], logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    logging.getLogger("mlflow").handlers = [handler]
    (mlflow.autolog if autolog == "all" else mlflow.sklearn.autolog)(**QUIET)
    for case in (
        every_estimator,
        the_users_run_stays_empty,
        the_copies_check,
        one_thread_leaves_while_another_fits,
        inside_the_users_own_pause,
        a_member_with_its_own_pause,
        a_fit_that_fails,
        wrappers_are_logged_and_judged_as_usual,
        workers,
    ):
        print(case.__name__, flush=True)
        case()
        autolog_is_on()
        errors = [message for message in messages if "unexpected error" in message]
        assert not errors, errors
    without_the_pause_runs_are_opened()
    print("Passed")


if __name__ == "__main__":
    from tests.shipping import autolog_cases  # Under this name, workers can import its classes.

    autolog_cases.main(sys.argv[1])
