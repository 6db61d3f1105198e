"""Programs and files from a released version keep working. The files here are never regenerated."""

import dataclasses
import inspect
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import skhammer

DATA = Path(__file__).parent / "data"


def describe(name, function):
    """Yield a line per parameter, with its position, so that adding a keyword changes no line."""
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        default = getattr(parameter.default, "__name__", repr(parameter.default))
        place = (
            position if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else parameter.kind.name
        )
        yield f"{name} {parameter.name} {place} {default}"


def surface():
    public = {name: getattr(skhammer, name) for name in skhammer.__all__ if name != "bounds"}
    public |= {f"bounds.{name}": getattr(skhammer.bounds, name) for name in skhammer.bounds.__all__}
    for name, thing in public.items():
        if dataclasses.is_dataclass(thing):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(thing))
        if thing not in (skhammer.Certificate, skhammer.SetCertificate):
            yield from describe(name, thing)
        for owner in getattr(thing, "__mro__", ()):
            if owner.__module__.startswith("skhammer"):
                for method in vars(owner):
                    if not method.startswith(("_", "set_")) and callable(getattr(thing, method)):
                        yield from describe(f"{name}.{method}", getattr(thing, method))


def test_public_signatures():
    released, current = set((DATA / "signatures.txt").read_text().splitlines()), set(surface())
    assert sorted(released - current) == [], "These were released, and must stay."
    assert sorted(current - released) == [], "Add these to signatures.txt, if they are for good."


@pytest.mark.parametrize("name", ["certificate_v1.json", "set_certificate_v1.json"])
def test_version_1_json(name):
    text = (DATA / name).read_text()
    stored = json.loads(text)
    read = getattr(skhammer, stored["kind"]).from_json(text)
    read.verify()
    del stored["schema_version"]
    assert stored.items() <= json.loads(read.to_json()).items()


def test_version_1_pickles():
    # They hold no object of scikit-learn's, so that they open under any version of it.
    classifier, search, shortlist, priors = pickle.loads((DATA / "fitted_v1.pickle").read_bytes())
    X = np.array([[0, 1], [1, 0]])
    for model in (classifier, search):
        skhammer.get_certificate(model).verify()
        assert model.predict(X).tolist() == [1, 0]
        assert model.classes_.tolist() == [0, 1]
        assert len(model.pool_results_["drawn"]) == model.certificate_.n_members
        assert sorted(model.get_params()) == sorted(clone(model).get_params())
    assert search.best_params_ == {"column": 1}
    shortlist.verify()
    assert priors == [skhammer.PowerPrior(3), skhammer.FractionPrior(), skhammer.CountPrior([2])]
