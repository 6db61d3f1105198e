import os
import signal
import time
from pathlib import Path

import joblib
import numpy as np
import pytest
import sklearn
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeClassifier

from skhammer import HammerClassifier, HammerSearchCV, cross_certify
from tests.helpers import Spy, slow_unless

TREES = make_pipeline(StandardScaler(), ExtraTreeClassifier())
GRID = {"extratreeclassifier__max_depth": [1, 2, 5]}


class Meeting(Spy):
    """Wait in fit until a second process is fitting too."""

    def __init__(self, folder=None, variant=0):
        self.folder, self.variant = folder, variant

    def fit(self, X, y):
        Path(self.folder, str(os.getpid())).touch()
        for _ in range(600):
            if len(os.listdir(self.folder)) > 1:
                self.config_ = sklearn.get_config()
                return super().fit(X, y)
            time.sleep(0.05)
        raise SystemExit("Only one worker was used.")


class Fatal(ExtraTreeClassifier):
    """Kill any process that fits it, but the one to spare."""

    def __init__(self, spare=None, random_state=None):
        super().__init__(random_state=random_state)
        self.spare = spare

    def fit(self, X, y, check_input=True):  # scikit-learn 1.6 insists on the parent's keyword.
        if os.getpid() != self.spare:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(30)
        return super().fit(X, y)


class Configured(Spy):
    def fit(self, X, y):
        assert sklearn.get_config()["working_memory"] == 123
        return super().fit(X, y)


class Counted(str):
    """A string that counts how often it is serialised."""

    times = 0

    def __reduce__(self):
        Counted.times += 1
        return str, (str(self),)


@pytest.mark.parametrize(
    "backend",
    slow_unless(["loky", "threading", "multiprocessing"], lambda backend: backend == "threading"),
)
def test_any_backend_gives_the_serial_certificate_and_shows_progress(hammer, data, backend, capsys):
    serial = hammer(TREES, GRID).fit(*data)
    assert capsys.readouterr().err == ""
    with joblib.parallel_config(backend=backend):
        parallel = hammer(TREES, GRID, n_jobs=2, verbose=1).fit(*data)
    assert parallel.certificate_ == serial.certificate_
    assert np.array_equal(parallel.predict(data[0]), serial.predict(data[0]))
    bar = capsys.readouterr().err
    assert "100%" in bar
    assert "<00:00" in bar


@pytest.mark.slow
def test_a_search_with_few_splits_gives_the_serial_certificate(data):
    search = HammerSearchCV(TREES, GRID, n_splits=3, random_state=0)
    serial = search.fit(*data).certificate_
    assert search.set_params(n_jobs=2).fit(*data).certificate_ == serial


@pytest.mark.slow
@pytest.mark.parametrize(
    "build",
    [
        lambda model: HammerClassifier(model, {"variant": range(6)}, cv=0.5),
        lambda model: HammerClassifier(model, cv=6),
        lambda model: HammerSearchCV(model, {"variant": range(6)}, n_splits=1),
        lambda model: HammerSearchCV(model, {}, n_splits=6),
    ],
)
def test_every_worker_is_used_and_gets_the_configuration(build, data, tmp_path):
    with sklearn.config_context(working_memory=123):
        model = build(Meeting(str(tmp_path))).set_params(n_jobs=2).fit(*data)
    assert len(os.listdir(tmp_path)) == 2
    assert model.estimator_.config_["working_memory"] == 123


@pytest.mark.slow
def test_a_list_is_serialised_once(hammer, data):
    Counted.times = 0
    hammer(Spy(), n_jobs=2).fit([Counted(i) for i in range(120)], data[1])
    assert Counted.times == 120


@pytest.mark.slow
def test_a_dead_worker_leaves_no_certificate(data):
    model = HammerClassifier(Fatal(spare=os.getpid()), cv=4).fit(*data)
    with pytest.raises(Exception, match="terminated"):
        model.set_params(n_jobs=2).fit(*data)
    assert not hasattr(model, "certificate_")
    with pytest.raises(NotFittedError):
        model.predict(data[0])


@pytest.fixture
def client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Without a dashboard the scheduler still opens a health endpoint, by default on a fixed port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **options
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_dask_gives_the_serial_certificate_and_shows_progress(hammer, client, capsys):
    rng = np.random.default_rng(0)
    X, y = rng.random((500, 100)), rng.integers(2, size=500)
    model = hammer(TREES, GRID)
    serial = model.fit(X, y).certificate_
    with joblib.parallel_config(backend="dask"):
        assert model.set_params(verbose=1).fit(X, y).certificate_ == serial
    assert "100%" in capsys.readouterr().err


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_fits_nested_in_every_dask_worker_get_the_configuration(client, data):
    """Each repeat holds one worker's only thread, and its members go to the same cluster."""
    model, options = HammerClassifier(Configured(), cv=2), {"n_repeats": 2, "random_state": 0}
    with sklearn.config_context(working_memory=123):
        serial = cross_certify(model, *data, **options)
        with joblib.parallel_config(backend="dask"):
            nested = cross_certify(model, *data, **options)
    assert nested["certificate"] == serial["certificate"]
