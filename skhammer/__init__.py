"""A scikit-learn classifier and a bound on its error rate, in one call.

The bounds are those of Blanchard and Fleuret, *Occam's Hammer* (COLT 2007).
"""

from . import bounds
from ._certificate.claims import Claim
from ._data.splits import BootstrapSplit
from ._estimators.classifier import HammerClassifier
from ._estimators.experiments import cross_certify
from ._estimators.searches import HammerGridSearchCV, HammerRandomizedSearchCV, HammerSearchCV
from ._estimators.selector import SelectHammerFdr
from ._estimators.targets import HammerSelectiveClassifier, HammerThresholdClassifier
from ._evaluation.certificate import Certificate
from ._evaluation.comparison import Comparison, compare_predictions
from ._evaluation.display import CertificateDisplay
from ._evaluation.finished import certify_model, certify_predictions
from ._evaluation.losses import certify, certify_draw, certify_set
from ._evaluation.monitor import RiskMonitor
from ._evaluation.nesting import get_certificate, neg_bound_scorer
from ._evaluation.planning import required_samples
from ._evaluation.reports import certificate_table
from ._evaluation.sets import SetCertificate
from ._evaluation.transfer import transfer_certificate
from ._onnx.export import export_onnx
from ._onnx.runtime import OnnxModel
from ._stats.size_priors import CountPrior, FractionPrior, PowerPrior
from ._stats.step_up import adjust_pvalues
from ._version import __version__ as __version__

__all__ = [
    "BootstrapSplit",
    "Certificate",
    "CertificateDisplay",
    "Claim",
    "Comparison",
    "CountPrior",
    "FractionPrior",
    "HammerClassifier",
    "HammerGridSearchCV",
    "HammerRandomizedSearchCV",
    "HammerSearchCV",
    "HammerSelectiveClassifier",
    "HammerThresholdClassifier",
    "OnnxModel",
    "PowerPrior",
    "RiskMonitor",
    "SelectHammerFdr",
    "SetCertificate",
    "adjust_pvalues",
    "bounds",
    "certificate_table",
    "certify",
    "certify_draw",
    "certify_model",
    "certify_predictions",
    "certify_set",
    "compare_predictions",
    "cross_certify",
    "export_onnx",
    "get_certificate",
    "neg_bound_scorer",
    "required_samples",
    "transfer_certificate",
]

# pickle and skops write an object's module into users' files and lists of trusted types. Only the
# package's name stays true there as private modules move.
for _name in __all__:
    if _name != "bounds":
        globals()[_name].__module__ = __name__
