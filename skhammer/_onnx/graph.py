"""Join skl2onnx's graphs of the steps and of the classifier, and add the thresholds."""

import json
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from .._data.labels import encode
from .._data.tables import column_names, count_rows, take
from .._estimators.base_target import TargetClassifier
from .._fitting.predictions import Response, is_one_versus_one
from .._fitting.wrappers import through_steps
from .._metrics.targets import TARGETS
from .._typing import Floats, Table
from .parts import (
    Parts,
    as_pipeline,
    convert_imputer,
    convert_ordinal,
    plain_classifier,
    plain_steps,
)
from .runtime import Session, as_input, cells_of, input_type

OUTPUTS = "label", "scores", "answers"
PLACED = "threshold_placed_by_rows"  # A key of the metadata.
_OPSETS = {"": 19, "ai.onnx.ml": 3}
_IR_VERSION = 9
_CONVERTERS = {SimpleImputer: convert_imputer, OrdinalEncoder: convert_ordinal}
# Divide as scikit-learn does, and ask for no locale that a machine may lack.
_STEP_OPTIONS = {
    StandardScaler: {"div": "div"},
    CountVectorizer: {"locale": "C"},
    TfidfVectorizer: {"locale": "C"},
}
_TREES = DecisionTreeClassifier, ExtraTreesClassifier, RandomForestClassifier
# Their `predict` is the first class with the most votes. Ties are common, and the graph's own
# label leaves them to rounding.
_VOTERS = BaggingClassifier, *_TREES
_SINGLE = np.finfo(np.float32)
_TOLERANCE = 1e-3  # A score that is further off is wrong, not rounded.
_N_NEAREST = 100

_Outputs = dict[str, tuple[str, DTypeLike, list[Any] | None]]


class Graph:
    """Nodes that read rows like X. A tensor is known by its name."""

    def __init__(self, X: Table, parts: Parts) -> None:
        self.X = X
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.opsets = dict(_OPSETS)
        self.metadata = {
            "input": "matrix",
            "classes": json.dumps(parts.classes.astype(object).tolist(), default=np.generic.item),
            "classes_dtype": parts.classes.dtype.str,
        }
        self.inputs: dict[str, tuple[DTypeLike, int]] = {}
        names = column_names(X)
        if names and all(isinstance(name, str) for name in names):
            self.metadata["input"] = "columns"
            for name in getattr(parts.by_column, "feature_names_in_", names):
                # A column that the model drops need not be there.
                dtype = input_type(cells_of(X, name)) if name in names else object
                self.inputs[str(name)] = (dtype, 1)
        else:
            cells = cells_of(X.tocsr()[:1] if hasattr(X, "tocsr") else X, None)
            dtype = input_type(cells)
            self.inputs["X"] = (dtype, as_input("X", cells, dtype).shape[1])

    def add(self, kind: str, *inputs: str, **attributes: object) -> str:
        from onnx.helper import make_node

        output = f"skhammer/{kind}{len(self.nodes)}"
        self.nodes.append(make_node(kind, inputs, [output], **attributes))
        return output

    def constant(self, values: ArrayLike) -> str:
        from onnx.numpy_helper import from_array

        name = f"skhammer/constant{len(self.constants)}"
        self.constants.append(from_array(np.asarray(values), name))
        return name

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        return self.add("Cast", tensor, to=_onnx_type(dtype))

    def columns(self, table: str, positions: ArrayLike) -> str:
        return self.add("Gather", table, self.constant(positions), axis=1)

    def largest(self, table: str) -> str:
        return self.add("ReduceMax", table, self.constant([1]))

    def convert(
        self, model: object, inputs: dict[str, tuple[DTypeLike, int]], options: object = None
    ) -> list[str]:
        """Add skl2onnx's graph of a model that reads these tensors, and return its outputs."""
        from onnx.compose import add_prefix
        from onnx.helper import make_node
        from skl2onnx import convert_sklearn
        from skl2onnx.common import data_types

        kinds: dict[object, Any] = {
            np.float32: data_types.FloatTensorType,
            np.float64: data_types.DoubleTensorType,
            object: data_types.StringTensorType,
        }
        types = []
        for place, (dtype, n_columns) in enumerate(inputs.values()):
            types.append((f"input{place}", kinds[dtype]([None, n_columns])))
        converted = convert_sklearn(
            model,
            "model",
            types,
            target_opset=_OPSETS,
            options=options,
            custom_conversion_functions=_CONVERTERS,
        )
        graph = add_prefix(converted, f"skhammer/{len(self.nodes)}/").graph
        for (tensor, (dtype, _)), port in zip(inputs.items(), graph.input, strict=True):
            self.nodes.append(make_node("Cast", [tensor], [port.name], to=_onnx_type(dtype)))
        self.nodes += graph.node
        self.constants += graph.initializer
        for opset in converted.opset_import:
            self.opsets.setdefault(opset.domain, opset.version)
        # A ZipMap turns the table of scores into dicts, and not every converter can leave it out.
        tables = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "ZipMap"}
        return [tables.get(output.name, output.name) for output in graph.output]

    def serialize(self, outputs: _Outputs) -> bytes:
        """Return a file with these outputs, by tensor, type and shape, and only what they need."""
        from onnx import helper

        nodes = []
        ports = []
        for name, (tensor, dtype, shape) in outputs.items():
            nodes.append(helper.make_node("Cast", [tensor], [name], to=_onnx_type(dtype)))
            ports.append(helper.make_tensor_value_info(name, _onnx_type(dtype), shape))
        needed = {tensor for tensor, _, _ in outputs.values()}
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(node.input)
        inputs = []
        for name, (dtype, n_columns) in self.inputs.items():
            if name in needed:
                shape = ["rows", n_columns]
                inputs.append(helper.make_tensor_value_info(name, _onnx_type(dtype), shape))
        if needed.intersection(OUTPUTS):
            raise ValueError(f"No column may have the name of an output: {OUTPUTS}. Rename it")
        constants = [constant for constant in self.constants if constant.name in needed]
        model = helper.make_model(
            helper.make_graph(nodes[::-1], "model", inputs, ports, constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in sorted(self.opsets.items())],
            ir_version=_IR_VERSION,
            producer_name="skhammer",
        )
        helper.set_model_props(model, self.metadata)
        return model.SerializeToString()

    def evaluate(self, tensor: str) -> Floats:
        """Return a tensor's values on X."""
        content = self.serialize({"scores": (tensor, np.float64, None)})
        return Session(content).run("scores", self.X)


def _onnx_type(dtype: DTypeLike) -> int:
    from onnx.helper import np_dtype_to_tensor_dtype

    return np_dtype_to_tensor_dtype(np.dtype(dtype))


def build(parts: Parts, X: Table, of_steps: DTypeLike, of_classifier: DTypeLike) -> bytes:
    """Return a file whose steps and classifier compute in these precisions."""
    graph = Graph(X, parts)
    classifier = parts.classifier
    features: Any = through_steps(parts.outer, take(X, np.arange(count_rows(X))))
    plain = plain_classifier(classifier)
    inputs = {_add_steps(graph, parts, of_steps): (of_classifier, np.shape(features)[1])}
    options = None
    if parts.method == "decision_function":
        options = {"raw_scores": True}
    try:
        label, output, *_ = graph.convert(plain, inputs, options)
    except NameError:  # Its converter has no such option.
        label, output, *_ = graph.convert(plain, inputs)
    if type(classifier) in _TREES:
        _route_missing_values(graph, getattr(classifier, "estimators_", [classifier]))

    table, errors = _add_scores(graph, parts, output, features)
    classes = _as_tensor(parts.classes)
    if parts.threshold is not None:
        flagged = _add_threshold(graph, parts.threshold, table, classifier, features)
        choices = classes if parts.threshold._positive == 1 else classes[::-1]
        label = graph.add("Gather", graph.constant(choices), graph.cast(flagged, np.int64))
    elif type(classifier) in _VOTERS:
        lowest = graph.add("Sub", graph.largest(table), graph.constant(_summing_error(classifier)))
        tied = graph.cast(graph.add("Greater", table, lowest), np.float32)
        first = graph.add("ArgMax", tied, axis=1)
        label = graph.add("Gather", graph.constant(classes), first)
    label = graph.add("Reshape", label, graph.constant([-1]))

    outputs: _Outputs = {"label": (label, classes.dtype, ["rows"])}
    if np.mean(errors <= _TOLERANCE) >= 0.99:
        outputs["scores"] = (table, np.float64, ["rows", classes.size])
    if parts.selective is not None:
        answers = _add_threshold(graph, parts.selective, table, classifier, features)
        outputs["answers"] = (answers, np.bool_, ["rows"])
    return graph.serialize(outputs)


def _as_tensor(classes: NDArray[Any]) -> NDArray[Any]:
    labels = np.array(classes.tolist())
    if labels.dtype.kind == "U":
        return labels.astype(object)
    return labels


def _add_steps(graph: Graph, parts: Parts, precision: DTypeLike) -> str:
    """Return the matrix that the classifier reads."""
    steps = plain_steps(parts.outer)
    if all(dtype is not np.float64 for dtype, _ in graph.inputs.values()):
        precision = np.float32  # As scikit-learn computes.
    inputs = {}
    for name, (dtype, n_columns) in graph.inputs.items():
        inputs[name] = (object if dtype is object else precision, n_columns)
    dtypes = {dtype for dtype, _ in inputs.values()}
    if len(dtypes) == 1 and parts.by_column is None:
        (dtype,) = dtypes
        matrix = graph.add("Concat", *[graph.cast(name, dtype) for name in inputs], axis=1)
        inputs = {matrix: (dtype, sum(n_columns for _, n_columns in inputs.values()))}
    if steps:
        return graph.convert(as_pipeline(steps), inputs, _STEP_OPTIONS)[0]
    texts = [name for name, (dtype, _) in graph.inputs.items() if dtype is object]
    if texts:
        raise ValueError(f"It reads the text in {texts} itself. Put an OrdinalEncoder before it")
    return matrix


def _route_missing_values(graph: Graph, trees: list[Any]) -> None:
    """Send NaN down the branch that each split learnt. skl2onnx always sends it to the right."""
    ensembles = [node for node in graph.nodes if node.op_type.startswith("TreeEnsemble")]
    fields = {attribute.name: attribute.ints for attribute in ensembles[-1].attribute}
    goes_left = [tree.tree_.missing_go_to_left for tree in trees]
    splits = zip(fields["nodes_treeids"], fields["nodes_nodeids"], strict=True)
    fields["nodes_missing_value_tracks_true"][:] = [goes_left[tree][node] for tree, node in splits]


def _add_scores(graph: Graph, parts: Parts, output: str, features: Table) -> tuple[str, Floats]:
    """Return a table with a column for each class, and how far it is off in each row.

    A converter may give a binary decision value with either sign, and in one column or two.
    """
    known = np.asarray(parts.classifier.classes_)
    by_pair = parts.method == "decision_function" and is_one_versus_one(parts.classifier)
    if not hasattr(parts.classifier, parts.method) or (by_pair and known.size > 2):
        return output, np.array([np.inf])
    exact = np.asarray(getattr(parts.classifier, parts.method)(features), dtype=float)
    given = graph.evaluate(output).reshape(len(exact), -1)
    table = graph.add("Reshape", output, graph.constant([-1, given.shape[1]]))
    table = graph.cast(table, np.float64)
    if exact.ndim == 1:
        sign = math.copysign(1, np.nansum(given[:, -1] * exact))
        table = graph.add("Mul", graph.columns(table, [-1]), graph.constant([-sign, sign]))
        given = sign * given[:, -1:]
        exact = exact[:, None]
    errors = np.full(len(exact), np.inf)
    if given.shape == exact.shape:
        errors = np.max(np.abs(given - exact) / np.maximum(np.abs(exact), 1), axis=1)

    if not np.array_equal(known, parts.classes):  # The others get the lowest score, as in `align`.
        fill = 0.0 if parts.method == "predict_proba" else float(_SINGLE.min)
        padded = graph.add("Pad", table, graph.constant([0, 0, 0, 1]), graph.constant(fill))
        sources = np.full(parts.classes.size, known.size)
        sources[encode(known, parts.classes)] = np.arange(known.size)
        table = graph.columns(padded, sources)
    return table, errors


def _summing_error(classifier: object) -> float:
    """Allow for a sum over trees in another order, as for one row alone or on other threads."""
    n_trees = getattr(classifier, "n_estimators", None) or 0
    return float(_SINGLE.eps) * (32 + n_trees / 2)


def _add_threshold(
    graph: Graph, hammer: TargetClassifier, table: str, classifier: Any, features: Table
) -> str:
    """Tell for each row whether it reaches the threshold, by the score of `Response.scores`."""
    keyword, method, positive = hammer._fitted_for
    if positive is not None:
        score = graph.columns(table, positive)
    elif method == "predict_proba" or hammer.classes_.size == 2:
        score = graph.columns(graph.largest(table), 0)
    else:
        best = graph.add("TopK", table, graph.constant([2]))
        graph.nodes[-1].output.append(f"{best}/places")
        score = graph.add("Sub", graph.columns(best, 0), graph.columns(best, 1))
    threshold = float(hammer.threshold_)
    if math.isfinite(threshold):
        exact = Response((method,), positive).scores(classifier, features, hammer.classes_)
        side = 1 if TARGETS[keyword].counts_negatives else -1
        least = _summing_error(classifier) * max(abs(threshold), 1)
        usual = threshold + side * least
        threshold = _clear_of_ties(threshold, side, least, exact, graph.evaluate(score))
        if threshold != usual:
            graph.metadata[PLACED] = "true"
    return graph.add("GreaterOrEqual", score, graph.constant(threshold))


def _clear_of_ties(
    threshold: float, side: int, least: float, exact: Floats, rounded: Floats
) -> float:
    """Move a threshold by about the rounding error, so that a tie at it stays on its side.

    The move that changes the fewest rows wins. Among those, it is the largest towards `side`,
    where a target leaves the tie that it was set at.
    """
    nearest = np.argsort(np.abs(exact - threshold), kind="stable")[:_N_NEAREST]
    errors = np.abs(rounded - exact)[nearest]
    scale = max(abs(threshold), 1)
    margin = max(4 * errors[errors <= _TOLERANCE * scale].max(initial=0), least)
    cuts = threshold + side * margin * np.array([1, -1, 1 / 3, -1 / 3, 1 / 30, -1 / 30, 0])
    n_changed = [np.sum((rounded >= cut) != (exact >= threshold)) for cut in cuts]
    return float(cuts[np.argmin(n_changed)])
