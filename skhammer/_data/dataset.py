"""The rows of one fit, and how they are cut. X reaches the members as the user gave it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.utils import indexable

from .. import _validation as validation
from .._certificate.claims import as_label
from .._metrics.base import Metric
from .._metrics.counts import Predictions
from .._metrics.measurements import MetricSet, cost_or_error
from .._typing import Codes, Ints, Labels, Params, Rows, Table
from .._validation import brief
from .columns import frozen_classes
from .labels import as_learnable, encode_groups, is_one_per_row, read_target, with_labels
from .subgroups import Subgroups
from .tables import check_index, check_lengths, count_rows, length, take

NOT_SUBGROUPS = (
    "Groups are not subgroups: they name independent units, such as patients, and the bound is "
    "about a new one. For a bound on each part of the population, pass subgroups=... instead."
)


def _check_params(params: Params, n_rows: int) -> Params:
    """Make the fit parameters that have one entry per row sliceable."""
    checked = dict(params)
    for name, value in params.items():
        if length(value) == n_rows:
            checked[name] = indexable(value)[0]
        elif name.split("__")[-1] == "sample_weight" and length(value) is not None:
            raise validation.invalid(name, value, f"one weight per row, {n_rows} in all")
    return checked


def check_indexes(X: Table, y: ArrayLike, groups: ArrayLike | None, params: Params) -> None:
    """Hold all that has one entry per row, the fit parameters too, to one pandas index."""
    columns: dict[str, object] = {"X": X, "y": y, "groups": groups}
    for name, value in params.items():
        if name.endswith("subgroups") or length(value) == length(X):
            columns[name] = value
    check_index(**columns)


def take_params(params: Params, rows: Rows, n_rows: int) -> Params:
    """Slice the fit parameters that have one entry per row, and pass the others whole."""
    taken = dict(params)
    for name, value in params.items():
        if length(value) == n_rows:
            taken[name] = take(cast(Table, value), rows)
    return taken


@dataclass(frozen=True)
class Dataset:
    """All that a worker needs to fit a member and to count its mistakes."""

    X: Table
    codes: Codes
    classes: Labels
    groups: Codes | None  # With one for each row, they steer the splits but `unit` is "row".
    metrics: MetricSet
    # The fit parameters, by the position of their estimator in the user's list.
    params: Mapping[int, Params] = field(default_factory=dict)
    score_params: Params = field(default_factory=dict)  # Named as in ``f1__sample_weight``.
    inner_groups: Table | None = None  # As the user gave them, for splitters inside members.
    y: Table | None = None  # As the user gave it, unless that was a plain vector.
    subgroups: Subgroups | None = None  # For the drawn member alone, so no worker gets them.

    @classmethod
    def check(
        cls,
        X: Table,
        y: ArrayLike,
        groups: ArrayLike | None,
        cost_matrix: ArrayLike | None = None,
        frozen: Iterable[FrozenEstimator] = (),
    ) -> Self:
        """Build one from the user's arguments."""
        n_rows = count_rows(X)
        truth = read_target(y)
        check_lengths(X=X, y=truth.codes)
        classes = truth.labels
        if classes.size < 2:
            raise ValueError(
                f"y holds only one class, {brief(classes)}. Pass rows of at least two."
            )
        for model in frozen:
            classes = with_labels(classes, frozen_classes(model, truth))
        overall = cost_or_error(cost_matrix, classes)
        units = encode_groups(groups, n_rows)
        unit = "row" if units is None or is_one_per_row(units) else "group"
        is_plain = type(y) is np.ndarray and y.ndim == 1
        return cls(
            X=indexable(X)[0],
            codes=truth.among(classes),
            classes=classes,
            groups=units,
            metrics=MetricSet(overall, tuple(map(as_label, classes.tolist())), unit),
            y=None if is_plain else indexable(as_learnable(y))[0],
        )

    def asking(self, requested: list[Metric], pos_label: object, **options: object) -> Self:
        """Add the user's metrics. `options` are other fields of the `MetricSet`."""
        columns = self.subgroups.columns if self.subgroups else ()
        metrics = replace(self.metrics, **cast(dict[str, Any], options))
        return replace(self, metrics=metrics.asking(requested, pos_label, self.classes, columns))

    def with_params(self, of_fits: Mapping[int, Params], of_scorers: Params) -> Self:
        params = {place: _check_params(of_fit, self.n_rows) for place, of_fit in of_fits.items()}
        return replace(self, params=params, score_params=_check_params(of_scorers, self.n_rows))

    @property
    def n_rows(self) -> int:
        return self.codes.size

    @property
    def n_units(self) -> int:
        return self.n_rows if self.groups is None else int(self.groups.max()) + 1

    @property
    def unit(self) -> str:
        """What counts as one independent sample."""
        return self.metrics.unit

    def check_can_split(self) -> None:
        if self.n_units < 2:
            raise ValueError(f"Cannot hold out any of 1 group. {NOT_SUBGROUPS}")

    def predictions(self, rows: Rows, predicted: Codes) -> Predictions:
        """Put what was predicted for these rows beside their labels and groups."""
        predictions = Predictions(self.classes.size, rows, self.codes.take(rows), predicted)
        if self.groups is None or self.unit == "row":
            return predictions
        return replace(predictions, groups=self.groups[rows], group_sizes=self._group_sizes)

    @cached_property
    def _group_sizes(self) -> Ints:
        return np.bincount(cast(Codes, self.groups))

    def labels(self, rows: Rows) -> Labels:
        """Return the rows' labels as a vector."""
        return self.classes[self.codes[rows]]

    def targets(self, rows: Rows) -> Table:
        """Return the rows' labels for a member, with the type, name and index that y has."""
        return self.labels(rows) if self.y is None else take(self.y, rows)

    def unit_codes(self) -> Codes:
        """Return a label for each independent unit: a row's own, or a group's first."""
        if self.groups is None:
            return self.codes
        return self.codes[np.unique(self.groups, return_index=True)[1]]

    def units_of(self, rows: Rows) -> Rows:
        """Return the units that the rows belong to."""
        return rows if self.groups is None else np.unique(self.groups[rows])

    def rows_of(self, units: Rows) -> Rows:
        """Return the rows of the units, as often as each unit is listed."""
        if self.groups is None:
            return units
        times = np.bincount(units, minlength=self.n_units)
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), times[self.groups])
