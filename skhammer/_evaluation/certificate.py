"""The public certificate: its record, with all that needs a model or words."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from numpy.typing import ArrayLike

from .._certificate import gate
from .._certificate.claims import Caveat, Claim, announce, weakest
from .._certificate.draw import PoolDraw
from .._certificate.evidence import SPARED, Evidence
from .._certificate.intervals import interval_of
from .._certificate.lookup import ClaimIndex
from .._certificate.record import CertificateRecord
from .._certificate.storage import layout, provenance
from .._certificate.transfer import Transfer, positive_of
from .._display.card import write_card
from .._display.printout import report_of
from .._display.statements import against_reference, word_claim, word_miss, word_undefined
from .._display.tracking import flat_metrics
from .._metrics import METRICS
from .._metrics.base import Sampling, Side
from .._typing import Json, Predictor, SubgroupsLike, Table
from .verify import Sample, verify_model, verify_predictions
from .verify_transfer import verify_transfer

_SCALARS = (
    "bound",
    "empirical_risk",
    "n_samples",
    "member",
    "n_members",
    "description",
    "guaranteed",
    "delta",
    "n_choices",
    "loss",
    "max_loss",
    "unit",
    "method",
    "size_prior",
    "temperature",
    "log_density",
    "log_level",
    "average_bound",
    "k",
    "sharp_average_bound",
    "average_empirical_risk",
    "kl",
    "balanced_error_bound",
)


class Certificate(CertificateRecord):
    """Bounds on how well one classifier does, with all that is needed to recompute them.

    With probability ``1 - delta`` over the held-out rows and the draw, the classifier's true figure
    is within `bound`. This assumes that the rows are i.i.d., and that they reached the classifier
    in no other way. Each family of `claims`, and each averaged bound, holds separately at the same
    confidence. Print a certificate to see the sentence to report.

    Certificates come from a fitted estimator, :func:`certify_model`,
    :func:`certify_predictions`, :func:`certify`, :func:`certify_draw` or :meth:`from_json`.
    Their attributes are read-only. Those from `member` on describe a draw, and are None where
    there was none, as for a finished model. A draw from a density has no pool.

    Attributes
    ----------
    claims : tuple of Claim
        All that is proved about the classifier. The first leads the printout.
    bound : float
        The printed figure, which is the first claim's bound: the most that an error rate or a cost
        can be, or the least that an F1 or a recall can be. For a gap or a ratio it is that over all
        subgroups, even where the printout leads with those against a `reference`.
    n_samples : int
        The held-out units behind it.
    empirical_risk, loss, max_loss : float, str, float
        The loss that was observed on them, its name, and the largest that one unit can have. The
        name is "error", "cost" or "loss". For a bound from below, the loss is 1 minus the metric,
        such as "miss_rate" for a recall.
    description : str
        What the classifier is.
    guaranteed : bool
        False if the library saw a use that no theorem covers, which `caveats` names. The figures
        are then kept as an indication where the doubt is mild, and are otherwise trivial. A doubt
        about a baseline leaves it True, and makes the bound on the difference trivial.
    caveats : tuple of str
        What the library saw that a reader should know.
    delta, n_choices : float, int
        The chance of failure, and the number of candidates in any searches around the
        estimator. Every bound is computed at ``delta / n_choices``.
    unit : {"row", "group"}
        What counts as one independent sample.
    method, log_level : str, float
        How the classifier is bounded, and the log of its level.
    classes : tuple
        The labels, in the order of ``classes_``. Empty where no class has its usual claims.
    class_errors, class_samples, class_bounds : ndarray of shape (n_classes,)
        The misses in each class, the units that hold the class, and bounds on its miss rates that
        hold as the recalls do. With groups or weights, the misses are the units times the observed
        miss rate.
    balanced_error_bound : float or None
        The mean of `class_bounds`, which holds whenever they do.
    member, n_members : int or None
        The index of the drawn member, and the size of the pool.
    size_prior : size prior, "harmonic" or None
        The paper's Gamma.
    temperature : float or None
        That of the Gibbs posterior, or None for another kind.
    log_density : float or None
        The drawn member's log(posterior / prior).
    average_bound, k : float or None
        Corollary 3.2 as published, for the risk averaged over draws, and its parameter.
        The three averages are None unless the error rate, a cost or a loss leads.
    sharp_average_bound : float or None
        The sharpened form of that bound, under `size_prior`.
    average_empirical_risk, kl : float or None
        The posterior mean of the empirical risks, and KL(posterior || prior).
    posterior, prior : ndarray of shape (n_members,) or None
        Masses that sum to 1.
    member_losses, member_samples, member_risks : ndarray of shape (n_members,) or None
        Total loss, number of units, and observed risk. A member that failed has 0, 0 and NaN.
    """

    def claim(
        self, risk: str, on: object = None, *, subgroup: object = ..., side: Side | None = None
    ) -> Claim:
        """Return one of :attr:`claims`.

        Parameters
        ----------
        risk : str
            The metric, such as "error", "recall" or "f1". :attr:`claims` has all that there are.
        on : label, default=None
            The class, for a metric that takes one. It can be left out if the metric was asked for
            on one class, by `metrics` or a target. That class then gives the claim that was asked
            for, which is not in the other classes' ``family``.
        subgroup : label or tuple, default=all rows
            A value of `subgroups`, or for a frame ``(column, value)``. NaN is the missing value.
            None means all rows, and is refused if it could also mean the missing value.
        side : {"upper", "lower"}, default=None
            A selection rate needs it: "lower" for a floor. For a gap, None is "upper".

        Returns
        -------
        claim : Claim

        Raises
        ------
        KeyError
            If there is no such claim. The message lists those that exist.
        """
        return self._index.find(risk, on, subgroup, side)

    def interval(
        self, risk: str, on: object = None, *, subgroup: object = ...
    ) -> tuple[float, float]:
        """Return a two-sided confidence interval for the figure of one of :attr:`claims`.

        It holds the true figure with probability ``1 - delta``, over the rows and any draw. Each
        interval holds on its own, and only if the certificate is ``guaranteed``. For a rate of a
        finished model on independent rows, it is that of Clopper and Pearson.

        Parameters
        ----------
        risk : str
            The metric, such as "error", "recall" or "f1". :attr:`claims` has all that there are.
        on : label, default=None
            The class, for a metric that takes one. It can be left out if the metric was asked for
            on one class, by `metrics` or a target.
        subgroup : label or tuple, default=all rows
            A value of `subgroups`, or for a frame ``(column, value)``. NaN is the missing value.

        Returns
        -------
        low, high : float

        Raises
        ------
        KeyError
            If there is no such claim.
        ValueError
            If no theorem bounds its other side, as after a transfer or a refit.

        Examples
        --------
        >>> from skhammer import certify_predictions
        >>> certify_predictions([1] * 100, [1] * 90 + [0] * 10).interval("recall", on=1)
        (0.8237..., 0.9509...)
        """
        return interval_of(self._evidence, self._on_either_side(risk, on, subgroup))

    def _on_either_side(self, risk: str, on: object = None, subgroup: object = ...) -> Claim:
        """Find a claim for a use that names no side."""
        side = METRICS[risk].side if str(risk) in METRICS else None
        return self.claim(risk, on, subgroup=subgroup, side=side)

    @cached_property
    def _index(self) -> ClaimIndex:
        evidence = self._evidence
        transfer = evidence.selection if isinstance(evidence.selection, Transfer) else None
        sampling = Sampling(self.unit, evidence.is_anytime)
        return ClaimIndex(self.claims, positive_of(evidence), sampling, transfer)

    def require(
        self,
        risk: str,
        limit: float,
        on: object = None,
        *,
        subgroup: object = ...,
        side: Side | None = None,
    ) -> Self:
        """Pass a release gate: return this certificate, or raise ``AssertionError``.

        It passes if the claim is guaranteed and its bound is within `limit`. Choose your limits
        before you see the results. You can chain several calls without lowering `delta`: a model
        that misses any limit passes them all with probability at most `delta`.

        Without `subgroup`, a gap or a ratio is between the highest and the lowest subgroup. A limit
        that it meets is therefore met by every subgroup against a `reference` too.

        After a target or a transfer, the rows may decide which limit is missed. There each call
        adds a chance of `delta`, so for k calls start with ``delta / k``.

        If the certificate was read from a file or a pickle, its seal, its attributes and this
        claim are checked first, as by :meth:`verify`.

        Parameters
        ----------
        risk : str
            The metric, such as "error", "recall" or "f1". :attr:`claims` has all that there are.
        limit : float
            The most that an error, a cost or a gap may be, or the least that a recall, an F1 or
            another figure with a lower bound may be. One that every model meets is refused.
        on : label, default=None
            The class, for a metric that takes one. It can be left out if the metric was asked for
            on one class, by `metrics` or a target. That class then gives the claim that was asked
            for, which is not in the other classes' ``family``.
        subgroup : label or tuple, default=all rows
            A value of `subgroups`, or for a frame ``(column, value)``. NaN is the missing value.
            None means all rows, and is refused if it could also mean the missing value.
        side : {"upper", "lower"}, default=None
            A selection rate needs it: "lower" for a floor. For a gap, None is "upper".

        Returns
        -------
        self : Certificate

        Raises
        ------
        AssertionError
            With the bound, the limit, and about how many rows would pass if any would.
        KeyError
            If there is no such claim.
        ValueError
            If an argument is refused, or the certificate does not verify.
        """
        __tracebackhide__ = True  # pytest then points at the caller's line.
        claim = self.claim(risk, on, subgroup=subgroup, side=side)
        limit = gate.read_limit(self._evidence, claim, limit)
        name = word_claim(claim, self._evidence)
        if not self._evidence.guarantees(claim):
            doubted = "claim" if self.guaranteed else "certificate"
            raise AssertionError(
                f"The {doubted} is not guaranteed, so it proves no limit on the {name}. "
                + " ".join(self.caveats)
            )
        if self._file is not None:
            layout.verify(self._file, self._evidence, only=claim)
        if not gate.meets(claim, claim.bound, limit):
            advice = self._advise(claim, limit)
            raise AssertionError(f"{word_miss(claim, name, limit, self.unit)} {advice}")
        return self

    def _advise(self, claim: Claim, limit: float) -> str:
        if word_undefined(claim) and claim.subgroup is not None:
            return "It needs other rows, or another reference."
        advice = gate.advise(self._evidence, claim, limit)
        if against_reference(self.claims, claim):
            advice += (
                " Without subgroup=, this compares the highest and the lowest of all subgroups. To "
                "compare with the reference alone, call require with subgroup= for each other one."
            )
        return advice

    def verify(
        self,
        model: Predictor | None = None,
        X: Table | None = None,
        y: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        subgroups: SubgroupsLike = None,
        baseline: Predictor | ArrayLike | None = None,
        y_true: ArrayLike | None = None,
        y_pred: ArrayLike | None = None,
        y_score: ArrayLike | None = None,
        baseline_score: ArrayLike | None = None,
        X_unlabeled: Table | None = None,
        sample_weight: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> None:
        """Recompute every figure from the stored counts and, given the rows, count them again.

        With no arguments this checks the arithmetic, to a relative 1e-10, and the seal over the
        description, the caveats and the metadata. It can never check how the rows were gathered,
        or that the model has not seen them.

        Parameters
        ----------
        model, X, y : default=None
            The certified model, and the rows as they were given to :func:`certify_model` or to
            ``fit``. For an estimator, its rows ``held_out_`` alone will do as well. The
            predictions must match the stored digest, and the counts the stored ones.
        groups, subgroups, baseline : default=None
            Those that the certificate was made with. A warning names any claim that needs one
            that is left out, and says so if an older certificate has no digest.
        y_true, y_pred, y_score, baseline_score : default=None
            In place of a model, the columns as they were given to :func:`certify_predictions`.
            `baseline` is then a column too.
        X_unlabeled : default=None
            For a search with ``refit=True``, those of its fit. For a certificate from
            :func:`transfer_certificate`, pass its `model`, `X` and `y`, with the source as
            `baseline`.
        sample_weight, strata : default=None
            Those that the certificate was made with. It holds the rest of the sampling plan.

        Raises
        ------
        ValueError
            Naming each field, claim or count that disagrees.
        """
        layout.verify(self._state(), self._evidence)
        has_columns = _any_given(y_true, y_pred, y_score, baseline_score)
        sample = Sample(groups, subgroups, sample_weight, strata)
        selection = self._evidence.selection
        if isinstance(selection, Transfer):
            if has_columns or _any_given(*sample):
                raise ValueError(
                    "A transferred certificate has no columns, groups, subgroups or weights."
                )
            if _any_given(model, X, y, baseline, X_unlabeled):
                verify_transfer(self._evidence, selection, model, X, y, baseline, X_unlabeled)
        elif X_unlabeled is not None:
            raise ValueError("This certificate is not that of a refit. Leave X_unlabeled out.")
        elif has_columns:
            if _any_given(model, X, y):
                raise ValueError("verify takes model, X and y, or y_true and y_pred: not both.")
            verify_predictions(
                self._evidence, y_true, y_pred, y_score, baseline, baseline_score, sample
            )
        elif _any_given(model, X, y, baseline, *sample):
            verify_model(self._evidence, model, X, y, baseline, sample)

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of what was passed as `metadata`, or an empty dict."""
        metadata = self._evidence.detail(provenance.KEY).get("metadata")
        return copy.deepcopy(metadata) if isinstance(metadata, dict) else {}

    def to_markdown(self, *, intervals: bool = False) -> str:
        """Return a section for a model card, with every claim, the assumptions and the caveats.

        Labels, names and metadata are escaped, so that they stay text.

        Parameters
        ----------
        intervals : bool, default=False
            True adds a column with each claim's :meth:`interval`.
        """
        return write_card(self, intervals=intervals)

    def to_metrics(self) -> dict[str, float]:
        """Return every claim as flat numbers, as ``mlflow.log_metrics`` and its like take them.

        A claim's keys end in ``_observed``, and in ``_upper_bound`` or ``_lower_bound``. They start
        with the metric, its class and its subgroup, as in ``recall_on_1_in_F_lower_bound``. A name
        that another subject could share, such as ">50K" or the text "1", ends in a hash of it.
        A bound that is not guaranteed is left out, as is a figure that could not be observed.

        Returns
        -------
        metrics : dict
            It also has ``delta``, ``n_samples``, and ``guaranteed`` as 1 or 0.
        """
        return flat_metrics(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the scalar fields, the `side` of `bound` and the caveats, as a DataFrame's row."""
        row = {name: getattr(self, name) for name in _SCALARS}
        row["side"] = self.claims[0].side
        if self.size_prior is not None:
            row["size_prior"] = str(self.size_prior)
        row["caveats"] = " ".join(self.caveats)
        return row

    def __repr__(self) -> str:
        return report_of(self).text()

    def _repr_html_(self) -> str:
        return report_of(self).html()


def _any_given(*arguments: object) -> bool:
    return any(argument is not None for argument in arguments)


def conclude(
    evidence: Evidence,
    description: str,
    caveats: Sequence[Caveat] = (),
    details: Mapping[str, Json] | None = None,
) -> Certificate:
    """Issue a new certificate, with the status that its caveats leave it."""
    selection = evidence.selection
    if isinstance(selection, PoolDraw) and selection.log_factor == -math.inf:
        caveats = [*caveats, _trivial_draw(selection)]
    announce(caveats)
    details = dict(details or {})
    doubts = [caveat for caveat in caveats if caveat.status != "guaranteed"]
    if len(doubts) == 1 and doubts[0].spares:  # Any second doubt touches every subgroup.
        details[SPARED] = list(doubts[0].spares)
    evidence = replace(
        evidence,
        selection=replace(selection, status=weakest(caveat.status for caveat in caveats)),
        description=description,
        caveats=tuple(caveat.text for caveat in caveats),
        details=details,
    )
    return Certificate(provenance.sealed(evidence))


def reissue(certificate: Certificate, n_choices: int, caveats: Sequence[Caveat]) -> Certificate:
    """Issue a certificate anew, in the light of what surrounds its estimator."""
    before = certificate._evidence
    details = dict(before.details)
    status = weakest(caveat.status for caveat in caveats)
    if status != "guaranteed":
        details.pop(SPARED, None)
    status = weakest([status, before.selection.status])
    texts = [caveat.text for caveat in caveats]
    evidence = replace(
        before,
        selection=replace(before.selection, n_choices=n_choices, status=status),
        caveats=tuple(dict.fromkeys([*texts, *before.caveats])),
        details=details,
    )
    if provenance.is_intact(before):  # A new seal must not cover up an edit.
        evidence = provenance.sealed(evidence)
    return Certificate(evidence)


def _trivial_draw(draw: PoolDraw) -> Caveat:
    """Warn of a draw that its size prior gives the level 0."""
    remedy = "Use more members, or a size prior that expects fewer."
    if draw.pool.failed.any():
        remedy = "Mend the members that failed."
    text = (
        f"The draw was among fewer members than {draw.pool.size_prior._public_form()} allows, so "
        f"the bound is trivial. {remedy}"
    )
    return Caveat(text, "guaranteed", warns=True)
