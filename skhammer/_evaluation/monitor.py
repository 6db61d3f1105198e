"""An alarm for a promise that has stopped holding."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _validation as validation
from .._certificate.claims import as_label
from .._certificate.io.migrations import VersionedPickle
from .._data.columns import LabelColumn, check_index, check_lengths, check_spelling
from .._data.labels import warn_of_other_labels
from .._data.tables import length
from .._display.statements import AT
from .._display.text import one_line, share
from .._metrics import METRICS, metric_named
from .._metrics.counts import Predictions
from .._stats.anytime import ANYTIME_BINOMIAL, N_RISES, run_alarm
from .._typing import Label

# Rows are worked through in whole blocks, so that batches cannot change even the last bit.
_BLOCK = 512
_LARGEST = 690.0  # The log of the most evidence that is shown, which is about 1e300.


class RiskMonitor(VersionedPickle):
    """Raise an alarm once labelled rows show that a model no longer meets a limit.

    While the limit holds, the chance that the alarm is ever raised is at most `delta`, however
    often you look. That means that it holds for each row that counts, given all earlier rows. The
    rows need not be i.i.d., but which get labelled must not depend on whether the model was right.
    Silence is no proof that the limit holds: for that, see :func:`certify_predictions`.

    Its memory does not grow, and nothing depends on how the rows are cut into batches.

    Parameters
    ----------
    risk : {"error", "recall", "precision", "false_positive_rate", "f1"}
        The metric to watch.
    limit : float
        The most that an error or a false-positive rate may be, or the least that the others may be.
    on : label, default=None
        The positive class, for all but "error". None is 1 or True, if the other label is 0, False
        or -1.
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

    def __init__(self, risk: str, limit: float, *, on: object = None, delta: float = 0.05) -> None:
        rates = [
            x for x, kind in METRICS.items() if kind().anytime_method("row") == ANYTIME_BINOMIAL
        ]
        self._risk = validation.check_option("risk", risk, rates)
        self._limit = validation.check_share("limit", limit)
        self._delta = validation.check_delta(delta)
        if on is not None and not metric_named(risk).takes_class:
            raise ValueError(
                f"on={on!r} has no effect, since {risk!r} takes no class. Leave it out."
            )
        if on is not None and (np.ndim(on) or validation.is_missing(on)):  # type: ignore[arg-type]
            raise validation.invalid("on", on, "one class label")
        self._on = None if on is None else as_label(on)
        self.alarm_at_: int | None = None
        self.n_samples_, self.evidence_ = 0, 1.0
        # The rows that counted, the wealth before their last block, and that block's losses.
        self._n_counted, self._log_wealth = 0, [-math.inf] * N_RISES
        self._block, self._lacks_class = bytes(_BLOCK // 8), on is not None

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
    def delta(self) -> float:
        return self._delta

    @property
    def alarm_(self) -> bool:
        return self.alarm_at_ is not None

    def _read(self, y_true: ArrayLike, y_pred: ArrayLike) -> Predictions:
        """Check a batch, and code its labels so that the positive class is 0."""
        given = {"y_true": y_true, "y_pred": y_pred}
        columns = {
            name: LabelColumn.read(name, values, hints=False) for name, values in given.items()
        }
        n_rows = check_lengths({name: each.codes.size for name, each in columns.items()})
        check_index(**given)
        metric, numbers = metric_named(self._risk), dict[Label, int]()
        if metric.takes_class:
            numbers[positive := 1 if self._on is None else self._on] = 0
            columns["on"] = LabelColumn.of(np.array([positive]))
        truth, predicted = (columns[name].numbered(numbers) for name in given)
        if metric.takes_class and self._on is None and not numbers.keys() <= {-1, 0, 1}:
            labels = validation.brief(np.array(list(numbers)[1:], dtype=object))
            raise ValueError(f"The labels include {labels}, so pass the positive class as on=....")
        check_spelling(columns, "Spell them alike.")
        if len(kinds := {isinstance(each, str): each for each in numbers}) > 1:
            raise ValueError(
                f"The labels mix text and numbers, such as {kinds[True]!r} and {kinds[False]!r}. "
                f"Give {', '.join(columns)} one type."
            )
        pairs = (truth, predicted), (predicted, truth)
        is_binary = all(columns[name].labels.size == 2 for name in given)
        if n_rows >= 50 and is_binary and all(np.isin(*x).mean() < 0.75 for x in pairs):
            warn_of_other_labels(
                "y_pred",
                [set(columns["y_pred"].labels.tolist())],
                columns["y_true"].labels,
                "y_true",
            )
        return Predictions(len(numbers), np.arange(n_rows), truth, predicted)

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
        if length(y_true) == length(y_pred) == 0:
            return self
        seen, metric = self._read(y_true, y_pred), metric_named(self._risk).given(0, ())
        counted, new = metric.losses(seen)
        limit = min(metric.loss_limit(self._limit) * (1 + 1e-12), 1 - 2**-53)
        n_waiting, alarm_at, evidence = self._n_counted % _BLOCK, self.alarm_at_, self.evidence_
        waiting = np.unpackbits(np.frombuffer(self._block, np.uint8), count=n_waiting).view(bool)
        losses, log_wealth = np.concatenate([waiting, new]), np.array(self._log_wealth)
        block = np.resize(waiting, 0)
        for start in range(0, losses.size, _BLOCK):
            size = (block := losses[start : start + _BLOCK]).size
            n_before = self._n_counted - n_waiting + start
            padded = np.pad(block, (0, _BLOCK - size))
            after, logs = run_alarm(log_wealth, n_before, padded, limit)
            log_wealth = after if size == _BLOCK else log_wealth
            evidence = math.exp(min(logs[size - 1], _LARGEST))
            if alarm_at is None and (raised := logs[:size] >= 1e-9 - math.log(self._delta)).any():
                alarm_at = (
                    self.n_samples_ + int(counted.rows[start + raised.argmax() - n_waiting]) + 1
                )
        vars(self).update(
            alarm_at_=alarm_at,
            n_samples_=self.n_samples_ + seen.rows.size,
            _lacks_class=self._lacks_class and bool(seen.truth.all() and seen.predicted.all()),
            evidence_=evidence,
            _n_counted=self._n_counted + new.size,
            _log_wealth=log_wealth.tolist(),
            _block=np.packbits(np.pad(block, (0, _BLOCK - block.size))).tobytes(),
        )
        return self

    def __repr__(self) -> str:
        metric = metric_named(self._risk)
        name = metric.wording + f" on {one_line(repr(self._on))}" * (self._on is not None)
        promise = f"the {name} is {AT[metric.side]} {share(self._limit)}"
        rows = f"{self.n_samples_:,} row{'s' * (self.n_samples_ != 1)}"
        if self.alarm_:
            return (
                f"Alarm at row {self.alarm_at_:,} of {self.n_samples_:,}: it no longer holds that "
                f"{promise} (false alarms have a chance of at most {share(self._delta)})."
            )
        if self._lacks_class and self.n_samples_:
            return f"No alarm in {rows}, but {self._on!r} has not occurred. Is it spelt rightly?"
        rows += f", of which {self._n_counted:,} counted," * (self._n_counted < self.n_samples_)
        return (
            f"No alarm in {rows} against the promise that {promise}: the evidence is "
            f"{self.evidence_:.3g}, and an alarm takes {1 / self._delta:.3g}."
        )
