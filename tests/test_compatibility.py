"""Programs and files from a released version keep working. The files here are never regenerated."""

import dataclasses
import inspect
import io
import json
import pickle
import shutil
import subprocess
import sys
import tarfile
import threading
import warnings
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import skhammer
from tests import stored_objects
from tests.helpers import Column, Levels, Shift, Spy

DATA = Path(__file__).parent / "data"


def load_pickle(version):
    return pickle.loads((DATA / f"fitted_v{version}.pickle").read_bytes())


def describe(name, function):
    """Yield a line per parameter, with its position, so that adding a keyword changes no line."""
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        default = getattr(parameter.default, "__name__", repr(parameter.default))
        place = (
            position if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else parameter.kind.name
        )
        yield f"{name} {parameter.name} {place} {default}"


def describe_members(name, kind, members):
    for member in members:
        if member.startswith(("_", "set_")):
            continue
        value = getattr(kind, member)
        if isinstance(value, property):
            yield f"{name}.{member}"
        elif callable(value):
            yield from describe(f"{name}.{member}", value)


def surface():
    public = {name: getattr(skhammer, name) for name in skhammer.__all__ if name != "bounds"}
    public |= {f"bounds.{name}": getattr(skhammer.bounds, name) for name in skhammer.bounds.__all__}
    for name, thing in public.items():
        if dataclasses.is_dataclass(thing):
            for field in dataclasses.fields(thing):
                if not field.name.startswith("_"):
                    yield f"{name}.{field.name}"
        if thing not in (skhammer.Certificate, skhammer.SetCertificate):
            yield from describe(name, thing)
        for owner in getattr(thing, "__mro__", ()):
            if owner.__module__.startswith("skhammer"):
                yield from describe_members(name, thing, vars(owner))


def test_public_signatures():
    released, current = set((DATA / "signatures.txt").read_text().splitlines()), set(surface())
    assert sorted(released - current) == [], "These were released, and must stay."
    assert sorted(current - released) == [], "Add these to signatures.txt, if they are for good."


@pytest.mark.parametrize("path", sorted(DATA.glob("*certificate_v*.json")), ids=lambda p: p.name)
def test_stored_json(path):
    text = path.read_text()
    stored = json.loads(text)
    read = getattr(skhammer, stored["kind"]).from_json(text)
    read.verify()
    del stored["schema_version"]
    assert stored.items() <= json.loads(read.to_json()).items()


@pytest.mark.parametrize("version", [1, 2])
def test_stored_pickles(version):
    # They hold no object of scikit-learn's, so that they open under any version of it.
    classifier, search, shortlist, priors = load_pickle(version)
    X = np.array([[0, 1], [1, 0]])
    for model in (classifier, search):
        skhammer.get_certificate(model).verify()
        assert model.predict(X).tolist() == [1, 0]
        assert model.classes_.tolist() == [0, 1]
        assert len(model.pool_results_["drawn"]) == model.certificate_.n_members
        assert model.certificate_.claim("recall", on=1).n_samples > 0
        y = np.arange(60) % 2
        assert clone(model).fit(X[1 - y], y).predict(X).tolist() == [1, 0]
    assert search.best_params_ == {"column": 1}
    shortlist.verify()
    assert priors == [skhammer.PowerPrior(3), skhammer.FractionPrior(), skhammer.CountPrior([2])]


@pytest.mark.parametrize("version", [1, 2])
def test_pickles_open_after_estimators_gain_keywords_and_attributes(version, monkeypatch):
    kind = skhammer.HammerSearchCV
    original, signature = kind.__init__, inspect.signature(kind.__init__)

    def extended(self, *args, novelty="off", **kwargs):
        original(self, *args, **kwargs)
        self.novelty = novelty

    added = inspect.Parameter("novelty", inspect.Parameter.KEYWORD_ONLY, default="off")
    extended.__signature__ = signature.replace(parameters=[*signature.parameters.values(), added])
    unfitted = pickle.dumps(kind(Column(), {}))
    monkeypatch.setattr(kind, "__init__", extended)
    monkeypatch.setattr(kind, "_added_attributes", {"novel_": None, "classes_": None})
    search = load_pickle(version)[1]
    assert (search.novel_, search.classes_.tolist()) == (None, [0, 1])
    assert clone(search).get_params()["novelty"] == "off"
    assert not hasattr(pickle.loads(unfitted), "novel_")


def test_a_pickle_from_a_later_release_is_refused(monkeypatch):
    objects = load_pickle(2)[:3]
    monkeypatch.setattr("skhammer._certificate.storage.migrations.VERSION", 3)
    stored = list(map(pickle.dumps, objects))
    monkeypatch.undo()
    for stored_object in stored:
        with pytest.raises(ValueError, match="Upgrade skhammer"):
            pickle.loads(stored_object)


RELEASES = ["21517e8", "e37a5f6", "4cf5bec"]
of_releases = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::sklearn.exceptions.FitFailedWarning"
)


@pytest.fixture(scope="module", params=RELEASES)
def written_by_a_release(request, tmp_path_factory):
    """Run an earlier release itself, so that scikit-learn's objects are of today's version."""
    folder, root = tmp_path_factory.mktemp("release"), Path(__file__).parents[1]
    try:
        command = ["git", "-C", root, "archive", request.param, "skhammer"]
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("This needs the project's git history.")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        for name in (entry.name for entry in files if entry.isfile()):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(files.extractfile(name).read())
    (folder / "tests").mkdir()  # Its classes are then pickled under the names that they have here.
    (folder / "tests" / "__init__.py").touch()
    shutil.copy(stored_objects.__file__, folder / "tests")
    script = "from tests.stored_objects import main; main()"
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)
    return folder


def assert_is_whole(certificate, text):
    certificate.verify()
    assert certificate == skhammer.Certificate.from_json(text)
    stored = json.loads(text) | {"schema_version": 2}
    assert stored.items() <= json.loads(certificate.to_json()).items()


@pytest.mark.slow
@of_releases
def test_what_a_release_wrote_opens_verifies_predicts_clones_and_refits(written_by_a_release):
    folder, X, y = written_by_a_release, stored_objects.X, stored_objects.Y
    pickled = pickle.loads((folder / "objects.pickle").read_bytes())
    for cases, others in (pickled, joblib.load(folder / "objects.joblib")):
        for model, predictions, certificate, text in cases:
            assert_is_whole(certificate, text)
            now = skhammer.get_certificate(model)
            assert now.guaranteed == certificate.guaranteed
            for claim, stored in zip(now.claims, certificate.claims, strict=True):
                # A search around it recomputes the figures, and a mean may round the other way.
                assert claim.observed == pytest.approx(stored.observed, rel=1e-12, nan_ok=True)
                assert dataclasses.replace(claim, observed=stored.observed) == stored
            assert np.array_equal(model.predict(X), predictions)
            for fresh in clone(model), model:
                assert np.mean(fresh.fit(X, y).predict(X) == y) > 0.8
        unfitted, selector, splitter, display, shortlist = others
        assert unfitted.fit(X, y).certificate_.n_members == 10
        assert selector.transform(X).shape == clone(selector).fit_transform(X, y).shape == (150, 4)
        assert len(list(splitter.split(X))) == 3
        display.certificate.verify()
        shortlist.verify()


@pytest.mark.slow
@of_releases
def test_its_metrics_targets_transfers_and_monitor(written_by_a_release):
    path = written_by_a_release / "binary.pickle"
    if not path.exists():
        pytest.skip("This release had none.")
    cases, certificates, monitor, evidence = pickle.loads(path.read_bytes())
    rows, labels = stored_objects.FRESH, stored_objects.TRUTH
    for model, predictions, text in cases:
        assert_is_whole(skhammer.get_certificate(model), text)
        assert skhammer.get_certificate(model).guaranteed
        assert np.array_equal(model.predict(rows), predictions)
        assert clone(model).get_params().keys() == model.get_params().keys()
    source = cases[0][0]
    assert skhammer.transfer_certificate(source, source.best_estimator_, rows).guaranteed
    for certificate, text in certificates:
        assert_is_whole(certificate, text)
    assert (monitor.evidence_, monitor.alarm_) == (evidence, False)
    assert monitor.update(labels, 1 - labels).alarm_
    assert monitor.n_samples_ == 2 * labels.size


def methods(text):
    return [measurement["method"] for measurement in json.loads(text)["measurements"]]


@pytest.mark.slow
@of_releases
def test_its_grouped_certificates_keep_their_method_and_fit_their_rows(written_by_a_release):
    """They bound the mean of the groups' own rates, which is not today's ratio."""
    path = written_by_a_release / "groups.pickle"
    if not path.exists():
        pytest.skip("This release had none.")
    for model, X, y, columns, text in pickle.loads(path.read_bytes()):
        certificate = skhammer.Certificate.from_json(text)
        assert methods(certificate.to_json()) == methods(text)
        assert certificate.method == json.loads(text)["method"]
        assert certificate.method in ("gaffke", "chernoff", "anytime_betting")
        with warnings.catch_warnings(action="error"):  # A check that is left out would warn.
            certificate.verify(model, X, y, **columns)
        with pytest.raises(ValueError, match="does not verify"):
            certificate.verify(model, X, y, **columns | {"groups": np.arange(600) // 5})


@pytest.mark.slow
@of_releases
def test_its_checkpoints_resume_and_only_for_their_own_run(written_by_a_release):
    paths = sorted(written_by_a_release.glob("*.jsonl"))
    if not paths:
        pytest.skip("This release had none.")
    for path in paths:
        call = stored_objects.runs()[path.stem] | {"checkpoint": path}
        heading, first, _ = path.read_bytes().splitlines(keepends=True)
        path.write_bytes(heading + first)
        for change in (
            {"estimator": skhammer.HammerClassifier(Spy(), cv=2)},
            {"y": np.roll(call["y"], 20)},
            {"random_state": 1},
        ):
            with pytest.raises(ValueError, match="is of another"):
                skhammer.cross_certify(**call | change)
        assert path.read_bytes() == heading + first
        results = skhammer.cross_certify(**call)
        assert results["fit_time"][0] == json.loads(first)["fit_time"]
        assert len(path.read_bytes().splitlines()) == 3


@pytest.mark.parametrize("name", sorted(set(skhammer.__all__) - {"bounds"}))
def test_public_names_have_one_address(name):
    thing = getattr(skhammer, name)
    assert (type(thing.__module__), thing.__module__) == (str, "skhammer")
    assert pickle.loads(pickle.dumps(thing)) is thing
    assert b"skhammer._" not in pickle.dumps(thing)
    if not isinstance(thing, type):
        assert f"def {name}" in inspect.getsource(thing)


def test_pickles_need_only_public_names():
    class Restricted(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("skhammer") or module == "skhammer"
            assert module != "skhammer" or name in skhammer.__all__
            return super().find_class(module, name)

    assert len(Restricted(io.BytesIO(pickle.dumps(load_pickle(1)))).load()) == 4


def test_stored_searches_and_targets():
    world = Levels(np.linspace(0.01, 0.99, 50))
    given, fresh = (world.sample(np.random.default_rng(seed), 600) for seed in (1, 2))
    for model, answers in pickle.loads((DATA / "blocks_v2.pickle").read_bytes()):
        skhammer.get_certificate(model).verify()
        assert getattr(model, "answers", model.predict)(world.rows).tolist() == answers
        assert model.score(*fresh) == pytest.approx(clone(model).fit(*given).score(*fresh), abs=0.1)


def test_a_stored_pipeline_is_judged_by_its_steps():
    """The file holds a hammer that was fitted behind this step, and a hash of an earlier kind."""
    hammer = pickle.loads((DATA / "behind_a_step_v2.pickle").read_bytes())
    with pytest.warns(UserWarning, match="^The step 'shift'"):
        assert not skhammer.get_certificate(make_pipeline(Shift().fit(None), hammer)).guaranteed


class WithLock:
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, state):
        vars(self).update(state, lock=threading.Lock())


class Locked(skhammer.HammerClassifier, WithLock):
    estimator = property(lambda self: Column(0), lambda self, value: None)


class Halved(skhammer.BootstrapSplit):
    __slots__ = ("extra",)

    def __init__(self, split=0.5):
        super().__init__(3, max_samples=split)
        self.extra = 7


def test_subclasses_keep_their_own_ways_of_pickling():
    y = np.arange(40) % 2
    model = Locked(None).fit(y[:, None], y)
    model.lock = threading.Lock()
    assert not pickle.loads(pickle.dumps(model)).lock.locked()
    splitter = pickle.loads(pickle.dumps(Halved()))
    assert (splitter.extra, len(next(splitter.split(y))[0])) == (7, 20)


def test_a_subclass_keeps_its_own_routing():
    class Routed(skhammer.HammerClassifier):
        def get_metadata_routing(self):
            asking = Spy().set_fit_request(note=True)
            return skhammer.HammerClassifier(asking).get_metadata_routing()

    y = np.arange(40) % 2
    with config_context(enable_metadata_routing=True):
        assert Routed(Spy()).fit(y[:, None], y, note="hi").estimator_.note_ == "hi"


def test_a_stored_checkpoint_resumes(tmp_path):
    stored = (DATA / "checkpoint_v2.jsonl").read_bytes()
    heading, *repeats = stored.splitlines(keepends=True)
    times = [json.loads(line)["fit_time"] for line in repeats]
    path = tmp_path / "run.jsonl"
    # Plain arithmetic, so that the rows are the same under every version of NumPy.
    rows = np.arange(120)
    y = rows % 2
    X = np.column_stack([y ^ (rows % 3 == 0), y ^ (rows % 11 == 0)])
    search = skhammer.HammerGridSearchCV(Column(), {"column": [0, 1]}, cv=2)
    call = {"n_repeats": 2, "random_state": 0, "checkpoint": path}

    path.write_bytes(stored)
    whole = skhammer.cross_certify(search, X, y, **call)
    assert whole["fit_time"].tolist() == times
    assert path.read_bytes() == stored
    for certificate in whole["certificate"]:
        certificate.verify()

    path.write_bytes(heading + repeats[0])
    resumed = skhammer.cross_certify(search, X, y, **call)
    assert resumed["fit_time"][0] == times[0]
    assert len(path.read_bytes().splitlines()) == 3
    with pytest.raises(ValueError, match="is of another"):
        skhammer.cross_certify(search, X, 1 - y, **call)


@pytest.mark.parametrize("kind", ["search", "plain"])
def test_a_checkpoint_from_when_text_labels_had_a_default_class(kind, tmp_path):
    path = tmp_path / "run.jsonl"
    path.write_bytes((DATA / f"checkpoint_{kind}_default_class_v2.jsonl").read_bytes())
    stored = json.loads(path.read_text().splitlines()[1])
    rows = np.arange(120)
    X = np.column_stack([(rows % 2) ^ (rows % 11 == 0)])
    y = np.array(["fraud", "ok"])[rows % 2]

    def resume(pos_label):
        call = {"n_repeats": 2, "random_state": 0, "checkpoint": path}
        options = {"metrics": "f1", "pos_label": pos_label}
        if kind == "plain":
            return skhammer.cross_certify(GaussianNB(), X, y, **options, **call)
        search = skhammer.HammerGridSearchCV(GaussianNB(), {}, cv=2, **options)
        return skhammer.cross_certify(search, X, y, **call)

    with pytest.raises(ValueError, match="it differs in"):
        resume("fraud")
    results = resume("ok")
    assert (len(results["bound"]), results["fit_time"][0]) == (2, stored["fit_time"])
