"""From models and data sets to a paper's table and figure, written to the current folder."""

from pathlib import Path

from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from skhammer import CertificateDisplay, HammerClassifier, certificate_table, cross_certify

data = {"cancer": load_breast_cancer(return_X_y=True), "wine": load_wine(return_X_y=True)}
models = {"naive Bayes": GaussianNB(), "tree": DecisionTreeClassifier(max_depth=3)}
results = {}
for name, (X, y) in data.items():
    for label, model in models.items():
        results[name, label] = cross_certify(HammerClassifier(model), X, y, random_state=0)
Path("bounds.tex").write_text(certificate_table(results, format="latex", names=["Data", "Model"]))
CertificateDisplay.from_results(results).figure_.savefig("repeats.png")
