"""Write the nodes that turn the inner classifier's outputs into those of a hammer estimator."""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from .._data.labels import encode
from .._estimators.base import BaseHammer
from .._estimators.targets import HammerThresholdClassifier, TargetClassifier
from .._typing import Classifier, Labels, Params
from .rounding import graph_threshold, vote_error
from .trial import Reading, cannot_export, read

if TYPE_CHECKING:
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Scope, Variable

# Their `predict` is the first class with the most votes. Ties are common, and the graph's own
# label leaves them to rounding.
_VOTERS = BaggingClassifier, DecisionTreeClassifier, ExtraTreesClassifier, RandomForestClassifier
_LOWEST = float(np.finfo(np.float32).min)
_OUTPUT_OPTIONS = "zipmap", "nocl", "output_class_labels", "raw_scores"


def parse(scope: Scope, model: object, inputs: list[Variable]) -> list[Variable]:
    """Add any model to the graph, and return its outputs."""
    # The public OnnxSubEstimator skips parsers, and a ColumnTransformer has nothing else.
    from skl2onnx._parse import _parse_sklearn

    return list(_parse_sklearn(scope, model, inputs))


def _is_int64(value: object) -> bool:
    return isinstance(value, int | float) and value == int(value) and abs(value) < 2**63


def as_tensor(labels: Labels) -> Labels:
    """Return labels as text or int64, the two types that ONNX has for them."""
    values = labels.tolist()
    if all(isinstance(value, str) for value in values):
        return np.array(values, dtype=object)
    if all(map(_is_int64, values)):
        return np.array(list(map(int, values)), dtype=np.int64)
    raise ValueError(
        f"Cannot export the classes {values} to ONNX, which has only text and whole numbers. "
        "Fit on labels of either kind."
    )


class Nest(NamedTuple):
    """A hammer estimator, taken apart."""

    hammers: list[BaseHammer]  # Itself, and any inside it.
    steps: list[Any]  # The transformers that rows pass through.
    model: Classifier  # What they reach.
    raw_scores: bool


class Nodes:
    """Adds nodes to a graph. A tensor is known by its name."""

    def __init__(self, scope: Scope, container: ModelComponentContainer) -> None:
        self.scope = scope
        self.container = container

    def add(self, kind: str, *inputs: str, **attributes: object) -> str:
        output = self.scope.get_unique_variable_name(kind.lower())
        self.write(kind, list(inputs), [output], **attributes)
        return output

    def write(self, kind: str, inputs: list[str], outputs: list[str], **attributes: object) -> None:
        name = self.scope.get_unique_operator_name(kind)
        self.container.add_node(kind, inputs, outputs, name=name, **attributes)

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.int64) -> str:
        from onnx.helper import np_dtype_to_tensor_dtype

        array = np.asarray(values, dtype)
        name = self.scope.get_unique_variable_name("constant")
        cells = array.ravel().tolist()
        if array.dtype == object:
            cells = [text.encode() for text in cells]
        kind = np_dtype_to_tensor_dtype(array.dtype)
        self.container.add_initializer(name, kind, list(array.shape), cells)
        return name

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        from onnx.helper import np_dtype_to_tensor_dtype

        return self.add("Cast", tensor, to=np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def columns(self, table: str, positions: ArrayLike) -> str:
        return self.add("Gather", table, self.constant(positions), axis=1)

    def largest(self, table: str, count: int) -> str:
        values = self.scope.get_unique_variable_name("largest")
        places = self.scope.get_unique_variable_name("places")
        self.write("TopK", [table, self.constant([count])], [values, places], axis=1)
        return values

    def plus_and_minus(self, column: str) -> str:
        return self.add("Concat", self.add("Neg", column), column, axis=1)


class _Converted(NamedTuple):
    label: str
    table: str  # In double precision, with a column for each class that the model knows.
    reading: Reading


def _score_method(nest: Nest) -> str:
    """Return the method whose scores are the graph's second output."""
    has_probabilities = hasattr(nest.model, "predict_proba")
    if has_probabilities and not nest.raw_scores:
        return "predict_proba"
    if hasattr(nest.model, "decision_function"):
        return "decision_function"
    if has_probabilities:
        raise cannot_export(
            nest.model, "raw_scores asks for a decision_function, and it has none. Leave it out."
        )
    raise cannot_export(nest.model, "it has no predict_proba and no decision_function.")


class ClassifierGraph(Nodes):
    """The part of the graph that comes after the transformers."""

    def __init__(
        self, scope: Scope, container: ModelComponentContainer, nest: Nest, X: Variable
    ) -> None:
        super().__init__(scope, container)
        self.nest = nest
        self.X = X
        self.model = nest.model
        self.known: Labels = np.asarray(getattr(nest.model, "classes_", nest.hammers[-1].classes_))
        self._converted: dict[str, _Converted] = {}
        self.method = _score_method(nest)

    def _option_sets(self, method: str) -> list[Params]:
        """List the options to try: the user's for this model, and ours for its outputs."""
        options = dict(self.container.get_options(self.model, fail=False) or {})
        for name in _OUTPUT_OPTIONS:
            if self.container.has_options(self.model, name):
                options[name] = False
        if not self.container.has_options(self.model, "raw_scores"):
            return [options]
        raw = {**options, "raw_scores": True}
        if method == "decision_function":
            return [raw, options]
        return [options, raw]

    def _convert(self, method: str) -> _Converted:
        """Add the classifier's own graph, once for each method whose scores are needed."""
        from skl2onnx.common.data_types import FloatTensorType, guess_numpy_type

        if method in self._converted:
            return self._converted[method]
        X = self.X
        dtype = np.dtype(guess_numpy_type(self.X.type)).type
        n_features = getattr(self.model, "n_features_in_", None)
        if not n_features:
            n_features = X.type.shape[1]
        opsets = self.container.target_opset_all
        reading = read(self.model, method, n_features, dtype, self._option_sets(method), opsets)
        if reading.dtype != dtype:
            X = self.scope.declare_local_variable("single", FloatTensorType([None, n_features]))
            self.write("Identity", [self.cast(self.X.full_name, np.float32)], [X.full_name])
        twin = copy.copy(self.model)  # Options go by id, and differ between the methods.
        self.scope.add_options(id(twin), reading.options)
        self.container.add_options(id(twin), reading.options)
        label, output, *_ = parse(self.scope, twin, [X])
        table = self.add("Reshape", output.full_name, self.constant([-1, reading.width]))
        table = self.columns(self.cast(table, np.float64), reading.columns)
        if reading.sign < 0:
            table = self.add("Neg", table)
        if len(reading.columns) == 1:
            table = self.plus_and_minus(table)
        if reading.logistic:
            halves = self.add("Mul", table, self.constant(0.5, np.float64))
            table = self.add("Softmax", halves, axis=1)
        self._converted[method] = _Converted(label.full_name, table, reading)
        return self._converted[method]

    def _for_each_row(self, row: ArrayLike) -> str:
        n_rows = self.add("Gather", self.add("Shape", self.X.full_name), self.constant([0]))
        shape = self.add("Concat", n_rows, self.constant([1]), axis=0)
        return self.add("Expand", self.constant([row], np.float64), shape)  # type: ignore[arg-type]

    def scores(self, method: str, classes: Labels) -> str:
        """Lay the scores out by these classes, as `align` does."""
        positions = encode(self.known, classes)
        fill = 0.0 if method == "predict_proba" else _LOWEST
        if self.known.size == 1:
            if method != "predict_proba" and classes.size == 2:
                fill = -1.0
            row = np.where(np.arange(classes.size) == positions[0], 1, fill)
            return self._for_each_row(row)
        table = self._convert(method).table
        if positions.tolist() == list(range(classes.size)):
            return table
        sources = np.full(classes.size, self.known.size)
        sources[positions] = np.arange(self.known.size)
        padded = self.add("Concat", table, self._for_each_row([fill]), axis=1)
        return self.columns(padded, sources)

    def passes(self, hammer: TargetClassifier) -> str:
        """Tell for each row whether it reaches the threshold, by the score of `Response.scores`."""
        _, method, positive = hammer._fitted_for
        table = self.scores(method, hammer.classes_)
        if positive is not None:
            score = self.columns(table, positive)
        elif method == "predict_proba" or hammer.classes_.size == 2:
            score = self.columns(self.largest(table, 1), 0)
        else:
            best = self.largest(table, 2)
            score = self.add("Sub", self.columns(best, 0), self.columns(best, 1))
        threshold = hammer.threshold_
        if self.known.size > 1:
            reading = self._convert(method).reading
            # These include the steps in a ColumnTransformer, and those outside the hammer.
            steps = [operator.raw_operator for operator in self.scope.operators.values()]
            threshold = graph_threshold(hammer, self.model, steps, reading)
        if math.isfinite(threshold):  # A score that equals it passes.
            threshold = math.nextafter(threshold, -math.inf)
        return self.add("Greater", score, self.constant(threshold, np.float64))

    def _pick(self, labels: Labels, positions: str) -> str:
        tensor = as_tensor(labels)
        return self.add("Gather", self.constant(tensor, tensor.dtype), positions)

    def label(self) -> str:
        """Return what ``predict`` gives: by the outermost threshold, or else the model's own."""
        for hammer in self.nest.hammers:
            if isinstance(hammer, HammerThresholdClassifier):
                _, _, positive = hammer._fitted_for
                labels = hammer.classes_ if positive == 1 else hammer.classes_[::-1]
                return self._pick(labels, self.cast(self.passes(hammer), np.int64))
        if self.known.size == 1 or (type(self.model) in _VOTERS and self.method == "predict_proba"):
            table = self.scores("predict_proba", self.known)
            slack = self.constant(2 * vote_error(self.model), np.float64)
            tied = self.add("Greater", table, self.add("Sub", self.largest(table, 1), slack))
            first = self.add("ArgMax", self.cast(tied, np.float32), axis=1, keepdims=0)
            return self._pick(self.known, first)
        label, _, reading = self._convert(self.method)
        if not reading.labels_agree:
            raise cannot_export(
                self.model, "skl2onnx's graph of it gives other labels than its predict."
            )
        label = self.add("Reshape", label, self.constant([-1]))
        if as_tensor(self.known).dtype == object:
            return label
        return self.cast(label, np.int64)
