"""What a certificate can claim. A new rate is one line in `_ALL`."""

from .. import _validation as validation
from .auc import AucGain, RocAuc
from .base import Derived, Metric
from .differences import Difference
from .gaps import Gap, Ratio
from .losses import Brier, Cost, Loss
from .means import ClassMean, combine_f1s, combine_recalls
from .methods import UNEVEN
from .paired import RateGain
from .rates import ALL, FLAGGED, POSITIVE, RIGHT, AbstentionRate, Rate

ERROR = Rate("error", "error rate", among=ALL, hit=~RIGHT, side="upper")
RECALL = Rate("recall", among=POSITIVE, hit=FLAGGED, side="lower", scorer="recall")
PRECISION = Rate("precision", among=FLAGGED, hit=POSITIVE, side="lower", scorer="precision")
FALSE_POSITIVE_RATE = Rate(
    "false_positive_rate", "false-positive rate", among=~POSITIVE, hit=FLAGGED, side="upper"
)
NPV = Rate("npv", "NPV", among=~FLAGGED, hit=~POSITIVE, side="lower")
F1 = Rate("f1", "F1", among=POSITIVE | FLAGGED, hit=RIGHT, hit_weight=2, side="lower", scorer="f1")
SELECTION_RATE = Rate("selection_rate", among=ALL, hit=FLAGGED, side="upper", two_sided=True)

ANSWERED_ERROR = AbstentionRate(
    "answered_error", "error rate on answered rows", among=FLAGGED, hit=~POSITIVE, side="upper"
)
COVERAGE = AbstentionRate(
    "coverage", "share of rows answered", among=ALL, hit=FLAGGED, side="lower"
)

BALANCED_ERROR = Derived("balanced_error")
ERROR_DIFFERENCE = Difference("error_difference", "error rate minus the baseline's", rate=ERROR)
ROC_AUC = RocAuc("roc_auc", "ROC AUC", side="lower", scorer="roc_auc")
ROC_AUC_DIFFERENCE = AucGain("roc_auc_difference", "ROC AUC minus the baseline's", side="lower")

# Stored files hold these names, so a name is for good.
_ALL = [
    ERROR,
    Rate("accuracy", among=ALL, hit=RIGHT, side="lower", scorer="accuracy"),
    RECALL,
    PRECISION,
    FALSE_POSITIVE_RATE,
    Rate("specificity", among=~POSITIVE, hit=~FLAGGED, side="lower"),
    NPV,
    F1,
    SELECTION_RATE,
    ANSWERED_ERROR,
    COVERAGE,
    BALANCED_ERROR,
    ClassMean(
        "balanced_accuracy",
        rate=RECALL,
        combine=combine_recalls,
        combined_as=UNEVEN,
        side="lower",
        scorer="balanced_accuracy",
    ),
    ClassMean(
        "f1_macro", "macro F1", rate=F1, combine=combine_f1s, side="lower", scorer="f1_macro"
    ),
    Gap("error_gap", rate=ERROR),
    Gap("recall_gap", rate=RECALL),
    Gap("false_positive_rate_gap", "false-positive rate gap", rate=FALSE_POSITIVE_RATE),
    Gap("selection_rate_gap", rate=SELECTION_RATE),
    Ratio("selection_rate_ratio", rate=SELECTION_RATE, side="lower"),
    ERROR_DIFFERENCE,
    Difference("recall_difference", "recall minus the baseline's", rate=RECALL, side="lower"),
    RateGain(
        "precision_difference", "precision minus the baseline's", rate=PRECISION, side="lower"
    ),
    RateGain("f1_difference", "F1 minus the baseline's", rate=F1, side="lower"),
    ROC_AUC,
    ROC_AUC_DIFFERENCE,
    Brier("brier", "Brier score", scorer="neg_brier_score"),
    Cost(),
    Loss(),
]
METRICS: dict[str, Metric] = {metric.name: metric for metric in _ALL}


def metric_named(name: str) -> Metric:
    """Return the metric behind a stored name."""
    if name not in METRICS:
        raise validation.cannot_check(f"the metric {validation.brief(name)}")
    return METRICS[name]
