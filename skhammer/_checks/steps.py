"""Judge the Pipeline steps before a hammer estimator, which were fitted on its held-out rows too.

A step keeps the guarantee if it is frozen or says that it learns nothing, treats each row on its
own, and stays as it was. Whatever is unknown may have learnt from the labels.
"""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import feature_extraction, kernel_approximation, preprocessing, random_projection
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import indexable

from .._certificate.claims import Caveat
from .._data.tables import count_rows, take
from .._fitting.wrappers import is_pipeline, steps_before, tags_of
from .._typing import Estimator, Rows, Table
from .hashes import is_current, lasting_keys, state_hash
from .recount import check_batches

_TRIAL_ROWS = 1024
# These keep at most the shape of X, but lack the tag in some releases of scikit-learn.
_STATELESS = (
    feature_extraction.FeatureHasher,
    HashingVectorizer,
    kernel_approximation.SkewedChi2Sampler,
    preprocessing.PolynomialFeatures,
    random_projection.GaussianRandomProjection,
    random_projection.SparseRandomProjection,
)
# Tags cannot tell: SelectKBest and SelectFromModel say that they need no y. In these packages, a
# transformer ignores y unless its tags require it.
_LABEL_BLIND_PACKAGES = (
    "sklearn.cluster.",
    "sklearn.decomposition.",
    "sklearn.feature_extraction.",
    "sklearn.impute.",
    "sklearn.kernel_approximation",
    "sklearn.manifold.",
    "sklearn.neighbors.",
    "sklearn.neural_network.",
    "sklearn.preprocessing.",
)


def _leaves(name: str, step: Any) -> Iterator[tuple[str, Any]]:  # noqa: ANN401
    """Yield the steps that were fitted, through any depth of composite ones."""
    if type(step) is Pipeline or type(step).__module__ == "imblearn.pipeline":
        parts = step.steps
    elif type(step) is FeatureUnion:
        parts = step.transformer_list
    elif type(step) is ColumnTransformer:
        parts = getattr(step, "transformers_", step.transformers)
        for *_, columns in step.transformers:
            if callable(columns) and type(columns) is not make_column_selector:
                yield name, step  # The user's function chose the columns from their values.
                break
    else:
        if not isinstance(step, str | None):
            yield name, step
        return
    for inner_name, inner, *_ in parts:
        yield from _leaves(f"{name}__{inner_name}", inner)


def _is_scikit_learns(step: object) -> bool:
    return type(step).__module__.startswith("sklearn.")


def _learns_nothing(step: object) -> bool:
    """Tell whether it is frozen, or its own class sets the tag. A subclass may learn anything."""
    if isinstance(step, FrozenEstimator) or type(step) in _STATELESS:
        return True
    code = getattr(vars(type(step)).get("__sklearn_tags__"), "__code__", None)
    if code is None or "requires_fit" not in code.co_names:  # It may set only other tags.
        return False
    tags = tags_of(step)
    return tags is not None and not tags.requires_fit


def learning_steps(outer: list[Estimator]) -> Iterator[object]:
    """Yield the steps in these layers that a fit would change."""
    for name, step in steps_before(outer):
        for _, leaf in _leaves(name, step):
            if not _learns_nothing(leaf):
                yield leaf


def _is_label_blind(step: object) -> bool:
    """Tell whether this is one of scikit-learn's own classes that ignore y."""
    kind = type(step)
    if kind in (VarianceThreshold, ColumnTransformer):
        return True
    if not kind.__module__.startswith(_LABEL_BLIND_PACKAGES):
        return False
    tags = tags_of(step)
    return tags is not None and not tags.target_tags.required


def check_steps(outer: list[Estimator], *, trust_own_classes: bool = False) -> list[Caveat]:
    """Return a caveat for each step that may have learnt from the held-out rows, and a remedy."""
    leaves: list[tuple[str, Any]] = []
    for name, step in steps_before(outer):
        leaves += _leaves(name, step)

    caveats = []
    for name, step in leaves:
        is_sampler = hasattr(step, "fit_resample")  # Frozen or not, it picks rows by their labels.
        is_trusted = trust_own_classes and not _is_scikit_learns(step)
        if not is_sampler and (is_trusted or _learns_nothing(step)):
            continue
        which = f"The step {name!r} ({type(step).__name__})"
        if _is_label_blind(step):
            text = f"{which} learnt from the held-out rows, so the bound is not guaranteed."
            caveats.append(Caveat(text, warns=True))
        else:
            text = (
                f"{which} was fitted on the held-out rows and may have learnt from their labels, "
                "which voids the bound."
            )
            caveats.append(Caveat(text, "void", warns=True))
    if caveats:
        remedy = (
            "A step may stay outside if it was fitted on other rows and is in a FrozenEstimator, "
            "or if it learns nothing and its own class sets the tag requires_fit=False. Else put "
            "the Pipeline inside: give your hammer estimator make_pipeline(step, model). A "
            "search's parameters then start with the model's name in the Pipeline."
        )
        caveats.append(Caveat(remedy, warns=True))
    return caveats


def _runs_users_code(step: object) -> bool:
    for _, leaf in _leaves("", step):
        if isinstance(leaf, FrozenEstimator):
            if _runs_users_code(leaf.estimator):
                return True
        elif isinstance(leaf, preprocessing.FunctionTransformer) or not _is_scikit_learns(leaf):
            return True
    return False


def _transformed(step: Any, X: Table, rows: Rows) -> NDArray[Any]:  # noqa: ANN401
    """Return a step's output as numbers or, if it is sparse or holds text, as a key per row."""
    output = step.transform(take(X, rows))
    if not issparse(output):
        with suppress(TypeError, ValueError):
            return np.asarray(output, dtype=float)
    return lasting_keys(output)


def check_rows_stay_apart(pipeline: Pipeline, X: Table) -> list[Caveat]:
    """Try the steps that run the user's code on some of the Pipeline's rows, in other batches."""
    steps = steps_before([pipeline])
    while steps and not _runs_users_code(steps[-1][1]):
        steps.pop()
    if not steps:
        return []
    rows = np.random.default_rng(0).permutation(count_rows(X))[:_TRIAL_ROWS]
    X = take(indexable(X)[0], rows)
    rows = np.arange(rows.size)
    for name, step in steps:
        try:
            with warnings.catch_warnings(action="ignore"):
                if _runs_users_code(step):
                    transform = partial(_transformed, step, X)
                    output = transform(rows)
                    if check_batches(transform, output, may_round=output.dtype == float):
                        return [_mixing(name, step, "makes a row's output depend on the others")]
                X = indexable(step.transform(X))[0]
        except Exception as error:
            return [_mixing(name, step, f"raised {type(error).__name__} on fewer rows ({error})")]
    return []


def _mixing(name: str, step: object, fault: str) -> Caveat:
    text = (
        f"The step {name!r} ({type(step).__name__}) {fault}, so the bound is not guaranteed. Use a "
        "fitted step, such as StandardScaler, inside the hammer."
    )
    return Caveat(text, warns=True)


def check_same_steps(outer: list[Estimator], fitted_behind: str | None) -> list[Caveat]:
    """Notice steps that the hammer's held-out rows did not pass through, as they now stand."""
    has_changed = False
    if not is_current(fitted_behind):
        # There is no record, but no step outside a frozen layer can have been fitted with it.
        for depth, layer in enumerate(outer):
            if isinstance(layer, FrozenEstimator) and steps_before(outer[:depth]):
                has_changed = True
    elif any(map(is_pipeline, outer)):
        has_changed = fitted_behind != state_hash([step for _, step in steps_before(outer)])
    if not has_changed:
        return []
    text = (
        "The hammer estimator was measured without the steps as they now stand before it, "
        "which voids the bound. Fit the whole Pipeline again, with the hammer not frozen."
    )
    return [Caveat(text, "void", warns=True)]
