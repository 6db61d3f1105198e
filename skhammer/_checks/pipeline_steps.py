"""Judge what the Pipeline steps before a hammer estimator can have learnt from its held-out rows.

A step is cleared only on evidence. Whatever is unknown may have learnt from the labels.
"""

import copy
import inspect
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
from sklearn import feature_extraction, kernel_approximation, preprocessing, random_projection
from sklearn.base import TransformerMixin, clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from .._certificate.claims import Caveat, GuaranteeStatus
from .._fitting.candidates import is_collection, peek_estimators
from .._fitting.wrappers import describe, steps_before, tags_of, without_autolog
from .._typing import Estimator, Floats

# These keep at most the shape of X. A subclass may keep anything, so only the exact type counts.
_STATELESS = (
    feature_extraction.FeatureHasher,
    HashingVectorizer,
    kernel_approximation.AdditiveChi2Sampler,
    kernel_approximation.SkewedChi2Sampler,
    preprocessing.Binarizer,
    preprocessing.FunctionTransformer,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
    random_projection.GaussianRandomProjection,
    random_projection.SparseRandomProjection,
)
# Tags cannot tell: SelectKBest and SelectFromModel say that they need no y. In these packages of
# scikit-learn, a transformer ignores y unless its tags require it.
_LABEL_BLIND_PACKAGES = {
    "cluster",
    "decomposition",
    "feature_extraction",
    "impute",
    "kernel_approximation",
    "manifold",
    "neighbors",
    "neural_network",
    "preprocessing",
}
_SHAPE_OF_X = {"n_features_in_", "feature_names_in_"}


def _leaves(name: str, step: object) -> Iterator[tuple[str, Estimator]]:
    """Yield the steps that were fitted, through any depth of composite ones."""
    composite: Any = step
    if type(step) is Pipeline or type(step).__module__ == "imblearn.pipeline":
        parts = composite.steps
    elif type(step) is FeatureUnion:
        parts = composite.transformer_list
    elif type(step) is ColumnTransformer:
        parts = getattr(step, "transformers_", composite.transformers)
        rules = (columns for *_, columns in composite.transformers if callable(columns))
        if any(type(rule) is not make_column_selector for rule in rules):
            yield name, composite  # The user's function chose the columns from their values.
    else:
        if not isinstance(step, str | None):
            yield name, composite
        return
    for inner_name, inner, *_ in parts:
        yield from _leaves(f"{name}__{inner_name}", inner)


def _is_label_blind(step: Estimator) -> bool:
    """Tell whether this is one of scikit-learn's own classes that ignore y."""
    library, package, *_ = f"{type(step).__module__}.".split(".")
    tags = tags_of(step)
    listed = library == "sklearn" and package in _LABEL_BLIND_PACKAGES
    listed = listed or type(step) in (VarianceThreshold, ColumnTransformer)
    return listed and tags is not None and not tags.target_tags.required


def _fit_ignores_its_data(step: Estimator) -> bool:
    """Fit on stand-ins for X and y that notice any use, and that leave at most a flag."""
    touched = []

    class Sealed:
        def __getattribute__(self, name: str) -> NoReturn:
            touched.append(name)
            raise AttributeError(name)

    before = dict(vars(step))
    with without_autolog():
        step.fit(Sealed(), Sealed())
    written = (value for name, value in vars(step).items() if value is not before.get(name))
    return not touched and all(type(value) in (bool, int, str) for value in written)


def _is_stateless(step: Estimator) -> bool:
    """Tell whether a step of the user's own provably looks at neither X nor y when fitted."""
    owner = next((kind for kind in type(step).__mro__ if "fit_transform" in vars(kind)), None)
    own_way = hasattr(step, "fit_transform") and (
        owner is None
        or inspect.unwrap(vars(owner)["fit_transform"])
        is not inspect.unwrap(TransformerMixin.fit_transform)
    )
    if own_way:  # It may act on y and keep no trace.
        return False
    try:
        signature = inspect.signature(type(step)).parameters
        params = copy.deepcopy({name: getattr(step, name) for name in signature})
        # A fit may fill in a parameter that was left at its default, and then skip the work.
        required = {name: params[name] for name, p in signature.items() if p.default is p.empty}
        fresh, plain = type(step)(**params), type(step)(**required)
        if not (_fit_ignores_its_data(fresh) and _fit_ignores_its_data(plain)):
            return False
        known = clone(step) if hasattr(step, "get_params") else fresh  # It keeps set_output's.
        return vars(step).keys() <= {*vars(fresh), *vars(known), *_SHAPE_OF_X}
    except Exception:
        return False


def _transform(step: Estimator, X: Floats) -> Floats:
    """Transform made-up rows, as a frame if the step was fitted on one."""
    names, pandas = getattr(step, "feature_names_in_", None), sys.modules.get("pandas")
    table = (
        X.copy() if names is None or pandas is None else pandas.DataFrame(X.copy(), columns=names)
    )
    return np.asarray(getattr(step, "transform")(table), dtype=float)  # noqa: B009


def _made_up_rows(n_features: int) -> Iterator[Floats]:
    """Yield positive numbers, small integers with ties and signs, and numbers with gaps."""
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(16, n_features))
    yield X
    yield rng.integers(-1, 3, X.shape).astype(float)
    yield np.where(np.arange(16)[:, None] % 4 == 1, np.nan, X)


def _differs_in_parts(step: Estimator, X: Floats) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            whole, again = _transform(step, X), _transform(step, X)
            parts = np.concatenate([_transform(step, X[:5]), _transform(step, X[5:])])
    except Exception:  # It takes other data than these.
        return False
    repeatable = np.array_equal(whole, again, equal_nan=True)
    return repeatable and not (
        parts.shape == whole.shape and np.allclose(parts, whole, 1e-4, 1e-6, equal_nan=True)
    )


def _mixes_rows(step: Estimator, n_features: int | None) -> bool:
    """Tell whether the user's own code makes a row's output depend on the rest of its batch."""
    if isinstance(step, FrozenEstimator):
        return any(_mixes_rows(inner, n_features) for _, inner in _leaves("", step.estimator))
    if type(step) is preprocessing.FunctionTransformer:
        own_code = not isinstance(vars(step)["func"], np.ufunc | None)
    else:
        own_code = not type(step).__module__.startswith("sklearn.")
    n_features = getattr(step, "n_features_in_", n_features)
    if not (own_code and n_features):
        return False
    return any(_differs_in_parts(step, X) for X in _made_up_rows(n_features))


def _status_after(step: Estimator) -> GuaranteeStatus:
    """Return the best status that a certificate can have, given what the step's fit saw."""
    if hasattr(step, "fit_resample"):  # Frozen or not, it picks the rows by their labels.
        return "void"
    if isinstance(step, FrozenEstimator) or type(step) in _STATELESS:
        return "guaranteed"
    if _is_label_blind(step):
        return "indicative"
    return "guaranteed" if _is_stateless(step) else "void"


def _inside_out(outer: list[Estimator], hammer: Estimator) -> str:
    """Spell the user's own steps and hammer the right way round."""
    kind = next(type(layer) for layer in outer if isinstance(layer, Pipeline))
    rewritten: Any = copy.copy(hammer)
    steps, several = steps_before(outer), is_collection(rewritten.estimator)
    name = "model" if several else type(rewritten.estimator).__name__.lower()
    while name in dict(steps):
        name = f"final_{name}"
    pipelines = []
    for each in peek_estimators(rewritten.estimator):
        pipelines.append(copy.copy(next(layer for layer in outer if type(layer) is kind)))
        vars(pipelines[-1])["steps"] = [*steps, (name, each)]
    rewritten.estimator = pipelines if several else pipelines[0]

    def renamed(grid: object) -> object:
        if isinstance(grid, list | tuple):
            return [renamed(part) for part in grid]
        return {f"{name}__{k}": v for k, v in grid.items()} if isinstance(grid, Mapping) else grid

    for space in vars(hammer).keys() & {"param_grid", "param_distributions"}:
        setattr(rewritten, space, renamed(getattr(hammer, space)))
    return describe(rewritten)


def check_steps(outer: list[Estimator], hammer: Estimator) -> list[Caveat]:
    """Return a caveat for each step that may have learnt from the held-out rows, and a remedy."""
    caveats, mixing, n_features = [], [], getattr(hammer, "n_features_in_", None)
    for name, step in (leaf for pair in steps_before(outer) for leaf in _leaves(*pair)):
        status, which = _status_after(step), f"The step {name!r} ({type(step).__name__})"
        if status == "indicative":
            text = f"{which} learnt from the held-out rows, so the bound is not guaranteed."
            caveats.append(Caveat(text, status, warns=True))
        elif status == "void":
            text = (
                f"{which} was fitted on the held-out rows and may have learnt from their labels, "
                "which voids the bound."
            )
            caveats.append(Caveat(text, status, warns=True))
        elif _mixes_rows(step, n_features):
            text = (
                f"{which} makes each row's output depend on the other rows, so the bound is not "
                "guaranteed. Use a fitted step, such as StandardScaler, inside the hammer."
            )
            mixing.append(Caveat(text, warns=True))
    if caveats:
        remedy = (
            "Only a step that learns nothing, or was fitted on other rows, may stay outside, in a "
            f"FrozenEstimator. Put the Pipeline inside: {_inside_out(outer, hammer)}"
        )
        caveats.append(Caveat(remedy, warns=True))
    return mixing + caveats
