"""Check that two models are compared on new rows of one population, and the source is as it was."""

import numpy as np
from scipy.stats import binom, hypergeom

from .._certificate.claims import Caveat
from .._fitting.wrappers import is_pipeline, layers
from .._typing import Ints, Table
from .copies import is_repeated_whole
from .hashes import Keys, is_current, sample_keys, state_hash
from .surroundings import calls_around

_SIGNIFICANCE = 1e-4


def _chances(these: Keys, those: Keys) -> tuple[float, float]:
    """Return the chances that so many of these rows, and so few, are found among those.

    An independent row is found there as often as one of those is among the others.
    """
    distinct, times = np.unique(those, return_counts=True)
    n_found = int(np.isin(these, distinct).sum())
    n_repeated = int(times[times > 1].sum())
    # Repeats come at least in pairs, so each pair counts as one observation.
    law = hypergeom(these.size + those.size // 2, n_found + n_repeated // 2, these.size)
    return float(law.sf(n_found - 1)), float(law.cdf(n_found))


def check_unseen(fitted_on: Keys | None, X: Table, name: str) -> list[Caveat]:
    """Notice rows of the fit among these, or copies, beyond what repeats by chance."""
    keys = sample_keys(X, None)
    if keys is None:
        return []
    if fitted_on is None:
        fitted_on = keys[:0]
    n_found = np.isin(fitted_on, keys).sum()
    so_many, so_few = _chances(fitted_on, keys)
    conversely, _ = _chances(keys, fitted_on)
    is_same = np.array_equal(np.sort(keys), np.sort(fitted_on))
    if is_same or (n_found and min(so_many, conversely) < _SIGNIFICANCE):
        text = (
            f"{name} has rows that the estimator was fitted on: {n_found:,} of the "
            f"{fitted_on.size:,} that were looked for. Models agree more often on those, so the "
            "bound is not guaranteed. Pass rows that neither model has seen."
        )
        return [Caveat(text, warns=True)]

    _, times = np.unique(keys, return_counts=True)
    mostly_repeat = 2 * times[times > 1].sum() > keys.size
    if (mostly_repeat and so_few < _SIGNIFICANCE) or is_repeated_whole(times):
        text = (
            f"{keys.size - times.size:,} of the {keys.size:,} rows of {name} are exact copies of "
            "others. Each counts as independent, so the bound is not guaranteed. Pass each once."
        )
        return [Caveat(text, warns=True)]
    return []


def check_same_source(
    before: Ints, n_before: int, now: Ints, n_now: int, who: str, name: str
) -> list[Caveat]:
    """Notice that a model predicts a class far more often in one set of rows than in the other."""
    law = hypergeom(n_before + n_now, before + now, n_before)
    chances = np.minimum(law.cdf(before), law.sf(before - 1))
    if before.size and chances.min() < _SIGNIFICANCE / (10 * before.size):
        worst = chances.argmin()
        text = (
            f"{who} predicts one class on {before[worst] / n_before:.0%} of its held-out rows, but "
            f"on {now[worst] / n_now:.0%} of {name}. They must come from one population and be "
            "prepared alike, so the bound is not guaranteed."
        )
        return [Caveat(text, warns=True)]
    return []


def check_error_count(bound: float, n_errors: int, n_rows: int) -> list[Caveat]:
    """Notice a source that errs more than its bound allows. The new model would gain by it."""
    if binom.sf(n_errors - 1, n_rows, bound) < _SIGNIFICANCE:
        text = (
            f"The source errs on at least {n_errors:,} of these {n_rows:,} rows, far "
            "more than its certificate allows, so the bound is not guaranteed. Pass the certified "
            "model as the source, and all the rows, with None for a missing label."
        )
        return [Caveat(text, warns=True)]
    return []


def check_same_steps_for_unlabeled() -> list[Caveat]:
    """Notice, from inside ``fit``, a Pipeline that transforms X but not X_unlabeled."""
    for call in calls_around():
        layer = call.estimator
        if not is_pipeline(layer) or "X_unlabeled" in (getattr(layer, "transform_input", ()) or ()):
            continue
        if not all(isinstance(step, str | None) for _, step in layer.steps[:-1]):
            text = (
                "The Pipeline's steps transform X but not X_unlabeled, so the bound is not "
                "guaranteed. Put them inside the search, or give the Pipeline "
                "transform_input=['X_unlabeled'] and enable metadata routing."
            )
            return [Caveat(text, warns=True)]
    return []


def check_not_retrained(source: object, model: object) -> list[Caveat]:
    """Notice a hammer whose model, or a step of it, was fitted again in place."""
    hammer = layers(source)[-1]
    certified_state = getattr(hammer, "_model_state", None)
    if not is_current(certified_state) or certified_state == state_hash(hammer.estimator_):
        return []
    text = (
        "The source's estimator_ has changed since it was certified, so the bound is not "
        "guaranteed. Fit a clone of it or of its steps, and leave the source as it is."
    )
    if any(layer is hammer.estimator_ for layer in layers(model)):
        return [Caveat(text, "void", warns=True)]
    return [Caveat(text, warns=True)]  # A cache that use has filled may explain it.
