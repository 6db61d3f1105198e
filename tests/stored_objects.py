"""Write one of everything that users store. The tests run this under an earlier release."""

import pickle
import warnings
from pathlib import Path

import joblib
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import load_iris, make_classification
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import skhammer
from skhammer import BootstrapSplit, CountPrior, FractionPrior, HammerClassifier, HammerSearchCV

X, CODES = load_iris(return_X_y=True)
Y = np.array(["setosa", "versicolor", "virginica"])[CODES]
ALL, LABELS = make_classification(1200, 4, class_sep=2, random_state=0)
ROWS, BINARY, FRESH, TRUTH = ALL[:600], LABELS[:600], ALL[600:], LABELS[600:]
GROUPS, PARTS = np.arange(600) // 2, np.arange(600) % 3
UNEVEN = np.repeat(np.arange(200), [1, 3, 5, 3] * 50)  # Groups, most with both classes.


class Halves(TransformerMixin, BaseEstimator):
    """A step of the user's own that learns nothing, and has no tag to say so."""

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X / 2


def fitted():
    tree, depths = DecisionTreeClassifier(), {"max_depth": [-1, 3]}
    yield HammerClassifier(tree, depths, cv=2).fit(X, Y)
    yield HammerClassifier(tree, cv=BootstrapSplit(4), size_prior=FractionPrior(0.5)).fit(X, Y)
    yield HammerClassifier([SVC(), tree], cv=2, size_prior="harmonic", keep_pool=False).fit(X, Y)
    yield HammerClassifier(tree, cv=2, size_prior=CountPrior([9])).fit(X, Y)
    yield HammerClassifier(FrozenEstimator(GaussianNB().fit(X, Y))).fit(X[:100], Y[:100])
    search = HammerSearchCV(tree, depths, n_splits=3, cost_matrix=2 - 2 * np.eye(3))
    yield search.fit(X, Y, groups=np.arange(150) % 50)
    yield make_pipeline(SelectKBest(k=2), HammerClassifier(SVC(), cv=2)).fit(X, Y)
    grid, scoring = {"estimator__C": [1, 2]}, skhammer.neg_bound_scorer
    yield GridSearchCV(HammerClassifier(SVC(), cv=2), grid, cv=2, scoring=scoring).fit(X, Y)
    if hasattr(skhammer, "certify_model"):
        yield from fitted_since_version_2()


def fitted_since_version_2():
    part, bayes = np.arange(150) % 2, GaussianNB()
    yield search().set_params(cost_matrix=2 - 2 * np.eye(3)).fit(X, Y, subgroups=part)
    yield skhammer.HammerRandomizedSearchCV(SVC(), {"C": [1, 2]}, n_iter=2, scoring="f1_macro").fit(
        X, Y
    )
    yield skhammer.HammerSelectiveClassifier(bayes, max_error=0.2, cv=3).fit(X, Y, subgroups=part)


def search():
    return skhammer.HammerGridSearchCV(DecisionTreeClassifier(), {"max_depth": [2, 3]}, cv=3)


def fitted_on_two_classes():
    """Yield the estimators with what the release of the monitor added."""
    yield search().set_params(metrics=["f1", "roc_auc"]).fit(ROWS, BINARY, subgroups=PARTS)
    yield search().set_params(metrics="recall").fit(ROWS, BINARY, groups=GROUPS, subgroups=PARTS)
    yield search().set_params(refit=True).fit(ROWS, BINARY, X_unlabeled=FRESH)
    for target in "min_recall", "min_precision":
        model = skhammer.HammerThresholdClassifier(GaussianNB(), cv=3, **{target: 0.7})
        yield model.fit(ROWS, BINARY)
    yield make_pipeline(Normalizer(), FunctionTransformer(np.tanh), search()).fit(ROWS, BINARY)
    yield make_pipeline(Halves(), search()).fit(ROWS, BINARY)


def certificates_of_finished_models(source):
    model = GaussianNB().fit(ROWS, BINARY)
    predicted = model.predict(FRESH)
    finished = skhammer.certify_model(model, FRESH, TRUTH, metadata={"data": "March"})
    yield finished
    yield skhammer.certify_model(model, FRESH, TRUTH, metrics="brier", baseline=source)
    yield skhammer.certify_predictions(TRUTH, predicted, metrics="precision", groups=GROUPS)
    yield skhammer.certify_predictions(TRUTH, predicted, metrics="recall_gap", subgroups=PARTS)
    yield skhammer.certify_predictions(TRUTH, predicted, anytime=True)
    yield skhammer.transfer_certificate(source, model, FRESH)
    yield skhammer.transfer_certificate(model, source, FRESH, TRUTH, certificate=finished)


def write_binary():
    cases = []
    for model in fitted_on_two_classes():
        cases.append((model, model.predict(FRESH), skhammer.get_certificate(model).to_json()))
    source = cases[0][0]
    certificates = []
    for certificate in certificates_of_finished_models(source):
        certificates.append((certificate, certificate.to_json()))
    monitor = skhammer.RiskMonitor("error", 0.2)
    monitor.update(TRUTH, source.predict(FRESH))
    stored = cases, certificates, monitor, monitor.evidence_
    Path("binary.pickle").write_bytes(pickle.dumps(stored))


def write_grouped():
    columns = {"groups": UNEVEN, "subgroups": PARTS}
    cases = []
    for model in search().set_params(metrics="recall"), HammerClassifier(GaussianNB(), cv=2):
        model.fit(ROWS, BINARY, **columns)
        cases.append((model, ROWS, BINARY, columns, model.certificate_.to_json()))
    model = GaussianNB().fit(ROWS, BINARY)
    compared = {**columns, "baseline": DecisionTreeClassifier(max_depth=1).fit(ROWS, BINARY)}
    for options in (
        {"metrics": ["precision", "recall_gap", "recall_difference", "balanced_accuracy", "brier"]},
        {"metrics": "recall", "anytime": True},
    ):
        certificate = skhammer.certify_model(model, FRESH, TRUTH, **compared, **options)
        cases.append((model, FRESH, TRUTH, compared, certificate.to_json()))
    Path("groups.pickle").write_bytes(pickle.dumps(cases))


def runs():
    """Return the arguments of ``cross_certify``, by the name of its checkpoint."""
    iris = {"X": X, "y": Y, "n_repeats": 2}
    calls = {"search": {**iris, "estimator": search()}}
    calls["paper"] = {**iris, "estimator": HammerClassifier(SVC(), cv=3)}
    calls["shuffled"] = {**iris, "estimator": HammerSearchCV(SVC(), {"C": [1, 2]}, n_splits=3)}
    if hasattr(skhammer, "RiskMonitor"):
        binary = {"X": ROWS, "y": BINARY, "n_repeats": 2}
        target = skhammer.HammerThresholdClassifier(GaussianNB(), min_recall=0.7, cv=3)
        calls["target"] = {**binary, "estimator": target}
        calls["f1"] = {**binary, "estimator": search().set_params(metrics="f1")}
        calls["groups"] = {**binary, "estimator": search(), "groups": GROUPS}
        by_recall = search().set_params(metrics="recall")
        calls["grouped_recall"] = {**binary, "estimator": by_recall, "groups": UNEVEN}
        calls["plain"] = {**binary, "estimator": GaussianNB()}
    return calls


def main():
    warnings.simplefilter("ignore")
    np.random.seed(0)  # noqa: NPY002
    cases = []
    for model in fitted():
        certificate = skhammer.get_certificate(model)
        cases.append((model, model.predict(X), certificate, certificate.to_json()))
    others = (
        HammerClassifier(SVC()),
        skhammer.SelectHammerFdr().fit(X, Y),
        BootstrapSplit(3),
        skhammer.CertificateDisplay(cases[0][2]),
        skhammer.certify_set(X > 3, [0, 2]),
    )
    Path("objects.pickle").write_bytes(pickle.dumps((cases, others)))
    joblib.dump((cases, others), "objects.joblib")
    if hasattr(skhammer, "certify_model"):
        for name, call in runs().items():
            skhammer.cross_certify(**call, checkpoint=f"{name}.jsonl")
    if hasattr(skhammer, "RiskMonitor"):
        write_binary()
        write_grouped()
