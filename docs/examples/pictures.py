"""Draw a pool and its temperature curve, written to the current folder."""

from sklearn.datasets import load_digits
from sklearn.svm import SVC

from skhammer import CertificateDisplay, HammerClassifier

X, y = load_digits(return_X_y=True)
model = HammerClassifier(SVC(), {"gamma": [1e-4, 1e-3, 3e-3]}, random_state=0).fit(X, y)
display = CertificateDisplay.from_estimator(model)
display.figure_.savefig("pool.png")
display.plot_temperature().figure_.savefig("temperature.png")
