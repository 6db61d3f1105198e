"""An alarm for a promise that has stopped holding."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import _validation as validation
from .._certificate.claims import as_label
from .._certificate.storage.migrations import VersionedPickle
from .._data.agreement import COMMON, LabelColumns, check_labels, refuse_mixed_types, refuse_renamed
from .._data.columns import read_declared, read_labels, read_predictions
from .._data.labels import LabelColumn, read_column, refuse_spellings
from .._data.tables import check_index, length
from .._display.statements import AT
from .._display.text import counted, one_line, share
from .._metrics import METRICS, metric_named
from .._metrics.counts import Predictions
from .._metrics.measurements import default_positive
from .._metrics.rates import Rate
from .._stats.anytime import N_RISES, run_alarm
from .._typing import Bools, Floats, Label, Params

# Rows are worked through in whole blocks, so that batches cannot change even the last bit.
_BLOCK = 512
_LARGEST = 690.0  # The log of the most evidence that is shown, which is about 1e300.
_MOST_REMEMBERED = 200  # Of each column's labels, so that an update stays quick.
_DECLARE = "start a monitor with every class in labels=, or pass columns of a categorical type"

Samples: TypeAlias = tuple[list[Label], list[Label]]  # Of the true and the predicted labels so far.


def _sample(column: LabelColumn) -> list[Label]:
    """Return each label as often as it occurs, or just often enough to show that it is common."""
    labels = []
    for label, count in column.counts.items():
        labels += [label] * min(count, COMMON)
    return labels


def _after(earlier: list[Label], column: LabelColumn) -> LabelColumn:
    """Return a column that stands for all rows so far."""
    joined = read_column(column.name, earlier + _sample(column), keeps_blank=True)
    return replace(joined, declared=column.declared)


def _rates() -> dict[str, Rate]:
    """Return the rates that predictions show, and for which a limit can mean only one thing."""
    rates = {}
    for name, metric in METRICS.items():
        if isinstance(metric, Rate) and metric.needs and not metric.two_sided:
            rates[name] = metric
    return rates


class RiskMonitor(VersionedPickle):
    """Raise an alarm once labelled rows show that a model no longer meets a limit.

    While the limit holds, the chance that the alarm is ever raised is at most `delta`, however
    often you look. That means that it holds for each row that counts, given all earlier rows. The
    rows need not be i.i.d., but which get labelled must not depend on whether the model was right.
    Silence is no proof that the limit holds: for that, see :func:`certify_predictions`.

    Its memory is bounded, and no figure depends on how the rows are cut into batches.

    Parameters
    ----------
    risk : str
        The rate to watch: "error", "accuracy", "recall", "precision", "false_positive_rate",
        "specificity", "npv" or "f1".
    limit : float
        The most that an error or a false-positive rate may be, or the least that the others may be.
    on : label, default=None
        The positive class, for all but "error" and "accuracy". It has a default only where the
        labels are 0 and 1, -1 and 1, or booleans.
    labels : array-like of shape (n_classes,), default=None
        Every class. They are taken as they are, even those that look like two spellings of one
        class, or like a mark for a missing label. Any other label is refused.
    delta : float, default=0.05
        The probability of a false alarm, over all time.

    Attributes
    ----------
    alarm_ : bool
        Whether the alarm has been raised. It then stays raised.
    alarm_at_ : int or None
        The number of rows that had been seen when it was.
    n_samples_ : int
        The number of rows seen so far, whether they count toward the metric or not.
    evidence_ : float
        The evidence against the limit, after the last row. It starts at 1, and raises the alarm
        when it reaches ``1 / delta``. It stops growing near 1e300.

    Examples
    --------
    >>> import numpy as np
    >>> from skhammer import RiskMonitor
    >>> monitor = RiskMonitor("error", 0.05)
    >>> y_true, y_pred = np.zeros(200), np.arange(200) % 5 == 4
    >>> monitor.update(y_true, y_pred).alarm_, monitor.alarm_at_
    (True, 30)
    """

    _added_attributes: ClassVar[Params] = {"_labels": None, "_samples": ([], [])}

    def __init__(
        self,
        risk: str,
        limit: float,
        *,
        on: object = None,
        labels: ArrayLike | None = None,
        delta: float = 0.05,
    ) -> None:
        self._risk = validation.check_option("risk", risk, _rates())
        self._limit = validation.check_share("limit", limit)
        self._delta = validation.check_delta(delta)
        if on is not None and not metric_named(risk).takes_class:
            raise ValueError(
                f"on={on!r} has no effect, since {risk!r} takes no class. Leave it out."
            )
        if on is not None and (np.ndim(on) or validation.is_missing(on)):  # type: ignore[arg-type]
            raise validation.invalid("on", on, "one class label")
        self._on = None if on is None else as_label(on)
        declared = read_declared(labels)
        self._labels = None if declared is None else declared.stored
        if declared is not None and on is not None and self._on not in declared.stored:
            raise validation.invalid(
                "on", on, f"one of labels, {validation.brief(declared.labels)}"
            )
        self._samples: Samples = [], []
        self.alarm_at_: int | None = None
        self.n_samples_ = 0
        self.evidence_ = 1.0
        self._n_counted = 0
        self._log_wealth = [-math.inf] * N_RISES  # Before the last block, which is not full.
        self._block = bytes(_BLOCK // 8)  # That block's losses, a bit for each.
        self._lacks_class = on is not None

    @property
    def risk(self) -> str:
        return self._risk

    @property
    def limit(self) -> float:
        return self._limit

    @property
    def on(self) -> Label | None:
        return self._on

    @property
    def labels(self) -> list[Label] | None:
        return None if self._labels is None else list(self._labels)

    @property
    def delta(self) -> float:
        return self._delta

    @property
    def alarm_(self) -> bool:
        return self.alarm_at_ is not None

    def _read(self, y_true: ArrayLike, y_pred: ArrayLike) -> tuple[Predictions, Samples]:
        """Check a batch beside the earlier ones. Code its labels with the positive class as 0."""
        batch = read_predictions(y_true, y_pred, labels=self._labels)
        check_index(y_true=y_true, y_pred=y_pred)
        earlier_true, earlier_predicted = self._samples
        truth = _after(earlier_true, batch.truth)
        predicted = _after(earlier_predicted, batch.predicted)
        columns = LabelColumns(truth, predicted, declared=batch.declared)
        positive = self._on
        if positive is None and metric_named(self._risk).takes_class:
            positive = default_positive(self._labels or {*truth.stored, *predicted.stored}, "on")
        named = LabelColumn.listing("on", [] if positive is None else [positive])
        check_labels(columns, _DECLARE, is_stream=True)
        if self._labels is None:
            refuse_renamed(batch, frozenset(earlier_true + earlier_predicted), _DECLARE)
        if positive is not None and positive not in truth.known | predicted.known:
            if self._labels is None:
                refuse_spellings([truth, predicted, named], _DECLARE)
            refuse_mixed_types([truth, named])

        samples = _sample(truth), _sample(predicted)
        if max(map(len, samples)) > _MOST_REMEMBERED:
            samples = self._samples
        return read_labels(replace(batch, declared=named)).predictions(), samples

    def _weigh(self, losses: Bools, limit: float) -> tuple[Floats, float, int | None]:
        """Go through the losses, which begin with those of the last block that was not full.

        Return the log wealth after the last full block, the evidence after the last loss, and the
        place of the first loss at which that was enough for an alarm.
        """
        n_before = self._n_counted - self._n_counted % _BLOCK
        log_wealth = np.array(self._log_wealth)
        evidence = self.evidence_
        first_alarm = None
        for start in range(0, losses.size, _BLOCK):
            block = losses[start : start + _BLOCK]
            padded = np.pad(block, (0, _BLOCK - block.size))
            after, log_evidence = run_alarm(log_wealth, n_before + start, padded, limit)
            if block.size == _BLOCK:
                log_wealth = after
            evidence = math.exp(min(log_evidence[block.size - 1], _LARGEST))
            raised = log_evidence[: block.size] >= 1e-9 - math.log(self._delta)
            if first_alarm is None and raised.any():
                first_alarm = start + int(raised.argmax())
        return log_wealth, evidence, first_alarm

    def update(self, y_true: ArrayLike, y_pred: ArrayLike) -> Self:
        """Take the next rows, in the order in which they came. Pass each row only once.

        If this raises or is interrupted, the monitor is left as it was.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_samples,)
            The true and the predicted labels. An empty batch changes nothing.

        Returns
        -------
        self : RiskMonitor
        """
        if y_true is None or y_pred is None:
            raise ValueError("Pass both y_true and y_pred, with a label in each row.")
        if length(y_true) == length(y_pred) == 0:
            return self
        batch, samples = self._read(y_true, y_pred)
        rate = _rates()[self._risk].bind(0, ())
        among, lost = rate.rows(batch)
        new_losses = lost[among]
        limit = min(rate.lost_share(self._limit) * (1 + 1e-12), 1 - 2**-53)

        n_waiting = self._n_counted % _BLOCK
        waiting = np.unpackbits(np.frombuffer(self._block, np.uint8), count=n_waiting).view(bool)
        losses = np.concatenate([waiting, new_losses])
        log_wealth, evidence, first_alarm = self._weigh(losses, limit)
        alarm_at = self.alarm_at_
        if alarm_at is None and first_alarm is not None:
            alarm_at = self.n_samples_ + int(batch.rows[among][first_alarm - n_waiting]) + 1
        left_over = losses[losses.size - losses.size % _BLOCK :]
        has_class = 0 in batch.truth or 0 in batch.predicted

        vars(self).update(  # In one step, which no interrupt can cut in two.
            alarm_at_=alarm_at,
            n_samples_=self.n_samples_ + batch.rows.size,
            evidence_=evidence,
            _n_counted=self._n_counted + new_losses.size,
            _log_wealth=log_wealth.tolist(),
            _block=np.packbits(np.pad(left_over, (0, _BLOCK - left_over.size))).tobytes(),
            _samples=samples,
            _lacks_class=self._lacks_class and not has_class,
        )
        return self

    def __repr__(self) -> str:
        metric = metric_named(self._risk)
        name = metric.wording
        if self._on is not None:
            name += f" on {one_line(repr(self._on))}"
        promise = f"the {name} is {AT[metric.side]} {share(self._limit)}"
        if self.alarm_:
            return (
                f"Alarm at row {self.alarm_at_:,} of {self.n_samples_:,}: it no longer holds that "
                f"{promise} (false alarms have a chance of at most {share(self._delta)})."
            )
        rows = counted(self.n_samples_, "row")
        if self._lacks_class and self.n_samples_:
            return f"No alarm in {rows}, but {self._on!r} has not occurred. Is it spelt rightly?"
        if self._n_counted < self.n_samples_:
            rows += f", of which {self._n_counted:,} counted,"
        return (
            f"No alarm in {rows} against the promise that {promise}: the evidence is "
            f"{self.evidence_:.3g}, and an alarm takes {1 / self._delta:.3g}."
        )
