"""Read a search's ``scoring`` and ``refit``: which scorer tunes, and what each one measures."""

import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.metrics import f1_score, get_scorer, make_scorer, precision_score, recall_score

from .. import _validation as validation
from .._fitting.tuning import Scorer, ScorerLike, resolve_scorer
from .._fitting.wrappers import describe
from .._metrics import METRICS
from .._metrics.base import Metric
from .._metrics.measurements import has_default_positive, positive_position
from .._typing import Classifier, Json, Labels, Params

ScoringLike: TypeAlias = ScorerLike | Sequence[str] | set[str] | Mapping[str, ScorerLike]

# scikit-learn's other names for a figure, where each row has one label.
_SYNONYMS = {
    "f1_micro": "accuracy",
    "precision_micro": "accuracy",
    "recall_micro": "accuracy",
    "recall_weighted": "accuracy",
    "recall_macro": "balanced_accuracy",
}
_FUNCTIONS = {"f1": f1_score, "precision": precision_score, "recall": recall_score}


def is_several(scoring: object) -> bool:
    """Tell whether the scores go by their names, as they do even in a list of one."""
    return isinstance(scoring, list | tuple | set | Mapping)


def list_scorers(scoring: ScoringLike, refit: object) -> dict[str, ScorerLike]:
    """Return the scorers by their names in ``cv_results_``. The first is the one that tunes."""
    if callable(refit):
        raise ValueError(
            f"refit={_name(refit)} would choose from cv_results_, but each member here chooses "
            "from its own rows. Pass refit=False. To keep your rule, pass scikit-learn's search, "
            "with that refit, as the estimator, and name the score to report, as in "
            "HammerGridSearchCV(search, {}, scoring='accuracy')."
        )
    if not isinstance(refit, bool | np.bool_ | str):
        raise validation.invalid("refit", refit, "True or False, or the name of a scorer")
    scorers = _by_name(scoring)
    if not isinstance(refit, str) or refit == scoring:
        return scorers
    if not is_several(scoring) or refit not in scorers:
        raise ValueError(
            f"refit must be True or False, or name one of scoring={reprlib.repr(scoring)}; got "
            f"{refit!r}. Pass refit=True, or as scoring a dict of scorers with the key {refit!r}."
        )
    return {refit: scorers[refit]} | scorers


def _by_name(scoring: ScoringLike) -> dict[str, ScorerLike]:
    if scoring is None or isinstance(scoring, str) or callable(scoring):
        return {"score": scoring}
    names = list(scoring) if is_several(scoring) else []
    are_text = all(isinstance(name, str) for name in names)
    if not names or not are_text or len(set(names)) < len(names):
        wanted = "None, a scorer or its name, a list of distinct names, or a dict of named scorers"
        raise validation.invalid("scoring", scoring, wanted)
    if isinstance(scoring, Mapping):
        return dict(scoring)
    if isinstance(scoring, set):  # Its own order changes from run to run.
        names.sort()
    return {name: name for name in names}


def resolve_scorers(
    scoring: ScoringLike, estimators: list[Classifier], *, refit: object = False
) -> dict[str, Scorer]:
    """Return those of `list_scorers` as callables."""
    scorers = list_scorers(scoring, refit)
    return {name: resolve_scorer(scorer, estimators) for name, scorer in scorers.items()}


def how_to_keep_the_lead(scoring: ScoringLike, refit: object) -> str:
    """Say, for the refusal of a refit, how any scorer that it names can lead without one."""
    if not (is_several(scoring) and isinstance(refit, str)):
        return ""
    return (
        f"refit={refit!r} acts as refit=True. With refit=False the first scorer leads, so list "
        f"{refit!r} first in scoring."
    )


class _Spelling(NamedTuple):
    """One of scikit-learn's scorers, as its name and the class that it was given, if any."""

    name: str
    pos_label: object = None


def _metrics_by_scorer() -> dict[str, Metric]:
    metrics = {metric.scorer: metric for metric in METRICS.values() if metric.scorer}
    return metrics | {synonym: metrics[name] for synonym, name in _SYNONYMS.items()}


def _known_scorers(labels: list[object]) -> Iterator[tuple[object, _Spelling]]:
    """Yield the named scorers, and the usual ways to write them with ``make_scorer``."""
    for name in _metrics_by_scorer():
        yield get_scorer(name), _Spelling(name)
    classes = [None, *labels] if len(labels) == 2 else [None]
    averages = None, "binary", "micro", "macro", "weighted"
    if_undefined = None, 0, 1, np.nan
    for stem, label, average, fill in product(_FUNCTIONS, classes, averages, if_undefined):
        options = {"pos_label": label, "average": average, "zero_division": fill}
        options = {key: value for key, value in options.items() if value is not None}
        name = stem if average in (None, "binary") else f"{stem}_{average}"
        yield make_scorer(_FUNCTIONS[stem], **options), _Spelling(name, label)


def _spell(scorer: ScorerLike, labels: list[object]) -> _Spelling | None:
    """Recognise a scorer only by its name, or as an exact twin of one that is known."""
    if isinstance(scorer, str):
        return _Spelling(scorer)
    if type(scorer) is not type(get_scorer("accuracy")):
        return None
    for known, spelling in _known_scorers(labels):
        if vars(known) == vars(scorer):
            return spelling
    return None


def _measured_by(scorer: ScorerLike, labels: list[object], pos_label: object) -> Metric | None:
    """Return the metric that a scorer measures, with its class, or None if that is in doubt."""
    spelling = _spell(scorer, labels)
    metrics = _metrics_by_scorer()
    if spelling is None or spelling.name not in metrics:
        return None
    metric = metrics[spelling.name]
    if metric.takes_class and len(labels) != 2:
        return None
    if not metric.per_class:
        return metric
    if spelling.pos_label is not None:
        return metric.bind(labels.index(spelling.pos_label), ())
    if 1 not in labels:
        label = "..." if pos_label is None else repr(pos_label)
        raise ValueError(
            f"The scorer {_name(scorer)} takes 1 for the positive class, but the labels are "
            f"{validation.brief(labels)}. Name the class in the scorer, as in "
            f"make_scorer({spelling.name}_score, pos_label={label})."
        )
    # The scorer takes 1 for the positive class. Beside a label such as 2, it may not be meant.
    if has_default_positive(labels) or pos_label == 1:
        return metric.bind(labels.index(1), ())
    return None


def scored_metrics(
    scorers: Mapping[str, ScorerLike],
    requested: list[Metric],
    pos_label: object,
    classes: Labels,
    can_claim: Callable[[Metric], bool],
) -> tuple[dict[str, Metric], object]:
    """Return the metric of each scorer that gets a claim, and the ``pos_label`` of all claims.

    A certificate has one positive class: that of `pos_label` or `requested`, or else of the first
    scorer that has one. A scorer of another class gets no claim.
    """
    if all(scorer is None for scorer in scorers.values()):
        return {}, pos_label
    labels = classes.tolist()
    label = None
    needs_class = any(metric.takes_class and not metric.needs_scores for metric in requested)
    if pos_label is not None or needs_class:
        label = labels[positive_position(pos_label, classes)]

    scored = {}
    for name, scorer in scorers.items():
        metric = _measured_by(scorer, labels, pos_label)
        if metric is None or not can_claim(metric):
            continue
        if metric.positive is not None and label is None:
            label = labels[metric.positive]
        if metric.positive is None or labels[metric.positive] == label:
            scored[name] = metric

    is_used = any(metric.takes_class for metric in requested)
    is_scored = any(metric.per_class for metric in scored.values())
    if pos_label is not None and not is_used and not is_scored:
        raise ValueError(
            f"pos_label={pos_label!r} has no effect, since neither metrics nor scoring asks for a "
            "bound on that class. It does not reach a scorer. Pass one such as scoring="
            f"make_scorer(f1_score, pos_label={pos_label!r}), or leave pos_label out."
        )
    return scored, label


def _name(scorer: object) -> str:
    return getattr(scorer, "__name__", describe(scorer))


def describe_tuning(scorer: ScorerLike, metric: Metric | None, params: Params) -> dict[str, Json]:
    """Say, for the certificate, what steered the tuning, and which claim is about that score."""
    if scorer is None:
        return {"scoring": None}
    text = _name(scorer)
    if params:
        text += f" with {', '.join(params)}"
    return {"scoring": text, "metric": None if metric is None else metric.name}
