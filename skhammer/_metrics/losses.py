"""The means of a loss that lies anywhere in a range: a cost, a Brier score, or the user's own."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _validation as validation
from .._typing import Floats, Labels
from .base import CannotCount, Input, Metric, Sampling
from .counts import Counts, Predictions


@dataclass(frozen=True)
class Loss(Metric):
    """The expectation of the user's own loss, which arrives as a matrix."""

    name: str = "loss"
    words: str | None = "expected loss"

    range = 0.0, math.inf
    is_overall = True

    def method(self, sampling: Sampling) -> str:
        return sampling.method_for_mean()


@dataclass(frozen=True)
class Cost(Loss):
    """The expected entry of a cost matrix. Its bound needs only the largest."""

    name: str = "cost"
    words: str | None = "expected cost"
    costs: Floats | None = field(default=None, compare=False)  # By true, then predicted, class.

    needs = frozenset[Input]({"truth", "predicted"})

    @classmethod
    def from_matrix(cls, cost_matrix: ArrayLike, classes: Labels) -> Self:
        """Check the user's costs, and put them in the order of `classes`.

        A labelled matrix may name a class that the sample lacks. Its costs are still possible.
        """
        if hasattr(cost_matrix, "columns") and not hasattr(cost_matrix, "reindex"):
            raise ValueError(
                "cost_matrix is a table that names its columns but not its rows. Pass an array in "
                f"the order {validation.brief(classes)}, or a labelled pandas DataFrame."
            )
        wanted = "finite and not negative (add a constant to every entry if need be)"
        costs = validation.check_range("cost_matrix", cost_matrix, 0, 1e100, wanted)
        if not costs.any():
            raise ValueError("cost_matrix is all zeros. Give at least one mistake a cost.")
        largest = float(costs.max())
        if hasattr(cost_matrix, "reindex") and hasattr(cost_matrix, "axes") and costs.ndim == 2:
            order = classes.tolist()
            if not all(set(order) <= set(labels) for labels in cost_matrix.axes):
                raise ValueError(
                    f"cost_matrix is a DataFrame, so its index and columns must hold the classes "
                    f"{validation.brief(classes)}. Label them, or pass an array in that order."
                )
            costs = cost_matrix.reindex(index=order, columns=order).to_numpy(float)
        if costs.shape != (classes.size, classes.size):
            raise ValueError(
                f"cost_matrix must have shape {(classes.size, classes.size)}, with a row per true "
                f"class and a column per predicted class, in the order "
                f"{validation.brief(classes)}; got {costs.shape}. If these rows lack a class, pass "
                "a DataFrame that is labelled with every class."
            )
        return cls(max_loss=largest, costs=costs)

    def count(self, predictions: Predictions) -> Counts:
        if self.costs is None:
            raise CannotCount("the cost, since the certificate does not hold its matrix")
        costs = self.costs[predictions.truth, predictions.predicted]
        return predictions.add_up(costs, max_loss=self.max_loss)


class Brier(Metric):
    """The expected square of the probability that was given to the wrong one of two classes."""

    needs: frozenset[Input] = frozenset({"truth", "probabilities"})
    takes_class = True

    def method(self, sampling: Sampling) -> str | None:
        return None if sampling.anytime else sampling.method_for_mean()

    def count(self, predictions: Predictions) -> Counts:
        if predictions.probabilities is None:
            raise CannotCount("the Brier score, without probabilities")
        wanted = "probabilities from 0 to 1, not percentages or decision values"
        slack = 1e-6  # Single precision may overshoot.
        probabilities = validation.check_range(
            "For 'brier', the scores", predictions.probabilities, -slack, 1 + slack, wanted
        )
        outcomes = (predictions.truth == self.positive).astype(np.float64)
        return predictions.add_up(np.square(np.clip(probabilities, 0, 1) - outcomes))
