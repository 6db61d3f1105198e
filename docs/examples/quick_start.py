"""Fit a classifier to scikit-learn's digits, and print its certificate."""

from sklearn.datasets import load_digits
from sklearn.svm import SVC

from skhammer import HammerClassifier

X, y = load_digits(return_X_y=True)
model = HammerClassifier(SVC(), {"C": [1, 10], "gamma": [3e-4, 1e-3]}, random_state=0).fit(X, y)
print(model.certificate_)
