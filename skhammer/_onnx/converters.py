"""What skl2onnx calls for each estimator: a parser, a shape calculator and a converter."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import RandomizedSearchCV, TunedThresholdClassifierCV
from sklearn.utils.validation import check_is_fitted

from .._estimators.base import BaseHammer
from .._estimators.classifier import HammerClassifier
from .._estimators.searches import HammerGridSearchCV, HammerRandomizedSearchCV, HammerSearchCV
from .._estimators.selector import SelectHammerFdr
from .._estimators.targets import HammerSelectiveClassifier, HammerThresholdClassifier
from .._fitting.predictions import is_one_versus_one
from .._fitting.wrappers import is_pairwise, layers, steps_before
from .._typing import Params
from .graph import ClassifierGraph, Nest, Nodes, as_tensor, parse
from .trial import cannot_export

if TYPE_CHECKING:
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Operator, Scope, Variable

_CLASSIFIERS = (
    HammerClassifier,
    HammerGridSearchCV,
    HammerRandomizedSearchCV,
    HammerSearchCV,
    HammerSelectiveClassifier,
    HammerThresholdClassifier,
)
_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "raw_scores": [True, False],
    "output_class_labels": [False, True],
    "nocl": [False],  # skl2onnx asks for it. The labels are always those of `predict`.
}
_NEST = "SkhammerNest"
_OLDEST_OPSET = 11


def _take_apart(hammer: BaseHammer, *, raw_scores: bool) -> Nest:
    """Find the transformers and the classifier, through any depth of wrappers."""
    hammers = []
    steps: list[Any] = []
    model = hammer
    while isinstance(model, BaseHammer):
        hammers.append(model)
        *outer, model = layers(model.estimator_)
        for _, step in steps_before(outer):
            is_sampler = hasattr(step, "fit_resample")  # It acts only during the fit.
            if not (is_sampler or isinstance(step, str | None)):
                steps.append(step)
    if is_pairwise(model) or any(layer._kernel_columns is not None for layer in hammers):
        raise cannot_export(
            hammer, "it reads a precomputed kernel or distances. Fit it on the features instead."
        )
    if isinstance(model, TunedThresholdClassifierCV):
        raise cannot_export(
            model, "skl2onnx drops its threshold. Use HammerThresholdClassifier to set one."
        )
    if is_one_versus_one(model) and len(model.classes_) > 2:
        raise cannot_export(
            model, "it has a score for each pair of classes. Give it decision_function_shape='ovr'."
        )
    return Nest(hammers, steps, model, raw_scores)


def _parse_classifier(
    scope: Scope, model: BaseHammer, inputs: list[Variable], custom_parsers: Params | None = None
) -> list[Variable]:
    """Declare a classifier's usual outputs, and then whether it answers."""
    # Only this applies the option zipmap, and no public function adds an output to its own.
    from skl2onnx._parse import _parse_sklearn_classifier
    from skl2onnx.common.data_types import BooleanTensorType, FloatTensorType

    check_is_fitted(model)
    as_tensor(model.classes_)
    outputs = list(_parse_sklearn_classifier(scope, model, inputs, custom_parsers))
    operator = next(
        node for node in reversed(scope.operators.values()) if node.raw_operator is model
    )
    if scope.get_options(model, {"zipmap": True})["zipmap"] is True:  # It takes no doubles.
        operator.outputs[1].set_type(FloatTensorType())
        outputs[1].type.element_type.value_type = FloatTensorType()
    if isinstance(model, HammerSelectiveClassifier):
        outputs.append(scope.declare_local_variable("answers", BooleanTensorType([None])))
        for other in scope.operators.values():
            if other.inputs is operator.outputs:  # The ZipMap, which must not get the answers.
                other.inputs = list(other.inputs)
        operator.outputs.append(outputs[-1])
    return outputs


def _classifier_shapes(operator: Operator) -> None:
    from skl2onnx.common.data_types import Int64TensorType, StringTensorType

    classes = operator.raw_operator.classes_
    n_rows = operator.inputs[0].get_first_dimension()
    kind = StringTensorType if as_tensor(classes).dtype == object else Int64TensorType
    operator.outputs[0].set_type(kind([n_rows]))
    operator.outputs[1].type.shape = [n_rows, classes.size]


def _convert_classifier(
    scope: Scope, operator: Operator, container: ModelComponentContainer
) -> None:
    """Add the transformers. The rest waits until skl2onnx knows the type of their output."""
    hammer = operator.raw_operator
    if container.target_opset < _OLDEST_OPSET:
        raise cannot_export(hammer, f"it needs a target_opset of at least {_OLDEST_OPSET}.")
    raw_scores = container.get_options(hammer, {"raw_scores": False})["raw_scores"]
    nest = _take_apart(hammer, raw_scores=raw_scores)
    inputs = list(operator.inputs)
    for step in nest.steps:
        inputs = parse(scope, step, inputs)
    if len(inputs) != 1:
        raise cannot_export(
            hammer,
            f"its classifier takes one tensor, and would get {len(inputs)}. Give to_onnx an array "
            "in place of a frame, or start the Pipeline with a ColumnTransformer.",
        )
    rest = scope.declare_local_operator(_NEST, nest)
    rest.inputs = inputs
    for output in operator.outputs:
        rest.outputs.append(scope.declare_local_variable("hammer", output.type))
        Nodes(scope, container).write("Identity", [rest.outputs[-1].full_name], [output.full_name])


def _convert_nest(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    from skl2onnx.common.data_types import guess_numpy_type

    graph = ClassifierGraph(scope, container, operator.raw_operator, operator.inputs[0])
    hammer = graph.nest.hammers[0]
    outputs = operator.outputs
    scores = graph.scores(graph.method, hammer.classes_)
    results = [graph.label(), graph.cast(scores, guess_numpy_type(outputs[1].type))]
    if isinstance(hammer, HammerSelectiveClassifier) and len(outputs) > 2:
        results.append(graph.passes(hammer))
    for result, output in zip(results, outputs, strict=True):
        graph.write("Identity", [result], [output.full_name])


def _selector_shapes(operator: Operator) -> None:
    selector = operator.raw_operator
    X = operator.inputs[0]
    n_selected = int(selector.get_support().sum())
    if not n_selected:
        raise cannot_export(selector, "it selected no feature.")
    tensor_type = type(X.type)
    operator.outputs[0].set_type(tensor_type([X.get_first_dimension(), n_selected]))


def _convert_selector(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    """skl2onnx's converter for selectors goes wrong where only the first column is selected."""
    nodes = Nodes(scope, container)
    X = nodes.add("Concat", *(column.full_name for column in operator.inputs), axis=1)
    selected = nodes.columns(X, np.flatnonzero(operator.raw_operator.get_support()))
    nodes.write("Identity", [selected], [operator.outputs[0].full_name])


def _parse_wrapper(
    scope: Scope, model: object, inputs: list[Variable], custom_parsers: Params | None = None
) -> list[Variable]:
    """Put the model inside a frozen wrapper or a search in its place, with its options."""
    inner = layers(model)[1]
    options = scope.get_options(model)
    if options:
        scope.add_options(id(inner), options)
    return parse(scope, inner, inputs)


def _keep_shapes(operator: Operator) -> None:
    """The outputs were declared with their shapes."""


def _refuse_wrapper(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    """Only an ensemble's converter gets here, since it skips the parser."""
    raise cannot_export(operator.raw_operator, "it is inside an ensemble. Unwrap it there.")


def register() -> None:
    from skl2onnx import get_model_alias, update_registered_converter

    for kind in _CLASSIFIERS:
        update_registered_converter(
            kind,
            f"Skhammer{kind.__name__}",
            _classifier_shapes,
            _convert_classifier,
            parser=_parse_classifier,
            options=_OPTIONS,
        )
    update_registered_converter(Nest, _NEST, _keep_shapes, _convert_nest)
    update_registered_converter(
        SelectHammerFdr, "SkhammerSelectHammerFdr", _selector_shapes, _convert_selector
    )
    for wrapper in (FrozenEstimator, RandomizedSearchCV):
        try:
            get_model_alias(wrapper)
        except RuntimeError:  # It has no converter.
            update_registered_converter(
                wrapper,
                f"Skhammer{wrapper.__name__}",
                _keep_shapes,
                _refuse_wrapper,
                parser=_parse_wrapper,
                options="passthrough",
            )
