"""Time each refusal of an input past a limit, in a process that is held to 3 GB. Needs Unix."""

import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import uniform
from sklearn.model_selection import LeavePOut, ShuffleSplit
from sklearn.svm import SVC

import skhammer as sk


def cases() -> Iterator[tuple[str, Callable[[], Any]]]:
    X = np.random.default_rng(0).random((5000, 2))
    y = np.arange(5000) % 2
    fitted = SVC().fit(X[:50], y[:50])
    million = {"C": range(10**6)}
    estimators = {
        "A grid times its splits": sk.HammerClassifier(SVC(), million),
        "The same, in a search": sk.HammerSearchCV(SVC(), million),
        "The same, by blocks": sk.HammerGridSearchCV(SVC(), million),
        "A grid on its own": sk.HammerGridSearchCV(SVC(), {**million, "tol": range(10**9)}),
        "Random points": sk.HammerRandomizedSearchCV(SVC(), {"C": uniform()}, n_iter=10**6),
        "Blocks": sk.HammerGridSearchCV(SVC(), {}, cv=5000, n_test_folds=2500),
        "Repeats of blocks": sk.HammerThresholdClassifier(SVC(), min_recall=0.9, n_repeats=10**9),
        "A search's splits": sk.HammerSearchCV(SVC(), {}, n_splits=10**9),
        "A splitter": sk.HammerClassifier(SVC(), cv=ShuffleSplit(10**9)),
        "Its generator": sk.HammerClassifier(SVC(), cv=LeavePOut(2).split(X)),
        "Any generator": sk.HammerClassifier(SVC(), cv=(p for p in LeavePOut(2).split(X))),
        "Endless estimators": sk.HammerClassifier(iter(lambda: fitted, None)),
    }
    for name, model in estimators.items():
        yield name, partial(model.fit, X, y)
    one = sk.HammerClassifier(SVC())
    yield "Repeats", partial(sk.cross_certify, one, X, y, n_repeats=10**9)
    huge = np.broadcast_to(0, 10**9 + 1)
    yield "Rows", partial(one.fit, huge[:, None], huge)
    yield "Rows, for a model", partial(sk.certify_model, fitted, huge[:, None], huge)
    yield "Members of a matrix", partial(sk.certify, np.broadcast_to(False, (1000, 10**7)))
    ids = np.arange(10**7)
    yield "Subgroups", partial(sk.certify_model, fitted, ids[:, None], ids % 2, subgroups=ids)
    yield "Metadata", partial(sk.certify_model, fitted, X, y, metadata={"ids": ids})
    yield "JSON of lists", partial(sk.Certificate.from_json, "[" + "[], " * 50 * 10**6 + "[]]")
    yield "JSON of numbers", partial(sk.Certificate.from_json, "[" + "0," * 10**8 + "0]")
    yield "Rows to plan", partial(sk.required_samples, 1e-10, 1e-11)
    yield "The same, by a small gap", partial(sk.required_samples, 0.500001, 0.5)
    yield "Members to plan for", partial(sk.required_samples, 1e-9, n_members=10**12)


def main() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9, 3 * 10**9))
    for name, call in cases():
        start = time.process_time()
        try:
            call()
        except ValueError as error:
            print(f"{time.process_time() - start:.2f} s  {name}: {error}", flush=True)
        else:
            raise SystemExit(f"{name} was not refused.")
    start = time.process_time()
    answer = sk.required_samples(1e-8, 1e-9)
    print(f"{time.process_time() - start:.2f} s  required_samples(1e-8, 1e-9) is {answer:,}")


if __name__ == "__main__":
    main()
