"""The two public certificates: their records, with all that needs a model or words."""

import copy
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import InitVar, dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from .. import _validation as validation
from .._certificate import gate
from .._certificate.claims import Caveat, Claim, ClaimIndex, announce, weakest
from .._certificate.evidence import Evidence
from .._certificate.io import provenance
from .._certificate.io.schema import State
from .._certificate.io.storage import Record, mismatches
from .._certificate.pool import ScoredPool, check_masses
from .._certificate.record import (
    SPARED,
    CertificateRecord,
    check_known,
    doubted_claims,
    issue,
    loss_name_of,
    stored_fields,
    verify_known,
)
from .._certificate.selection import PoolDraw
from .._certificate.transfer import Transfer
from .._display.card import write_card
from .._display.flat import flat_metrics
from .._display.printout import INVERSIONS, capped, figure_row, report_of
from .._display.statements import word_claim, word_miss
from .._display.text import Report, one_line, share
from .._metrics import metric_named
from .._metrics.base import Side
from .._stats.size_priors import PublicSizePrior, log_levels
from .._typing import Floats, Ints, Json, Predictor, SubgroupsLike, Table
from .verify import verify_model, verify_predictions, verify_transfer


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Certificate(CertificateRecord):
    """Bounds on how well one classifier does, with all that is needed to recompute them.

    With probability ``1 - delta`` over the held-out rows and the draw, the classifier's true risk
    is at most `bound`. This assumes that the rows are i.i.d., and that they reached the classifier
    in no other way. Each family of `claims`, and each averaged bound, holds separately at the same
    confidence. Print a certificate to see which figure to report.

    Certificates come from a fitted estimator, :func:`certify_model`,
    :func:`certify_predictions`, :func:`certify`, :func:`certify_draw` or :meth:`from_json`.

    Attributes
    ----------
    claims : tuple of Claim
        All that is proved about the classifier. The first leads the printout, and `bound` repeats
        it. Where that is a lower bound, as on a recall, `bound` is 1 minus it.
    bound, empirical_risk, n_samples : float, float, int
        The drawn member's bound, its mean held-out loss, and its number of held-out units.
    member, n_members : int
        Its index, and the size of the pool. A model that was drawn from none is listed alone.
    description : str
        What it is.
    guaranteed : bool
        False if the library saw a use that no theorem covers, which `caveats` names. The figures
        are then kept as an indication where the doubt is mild, and are otherwise trivial. A doubt
        about a baseline leaves it True, and makes the bound on the difference trivial.
    caveats : tuple of str
        What the library saw that a reader should know.
    delta, n_choices : float, int
        The chance of failure, and the number of candidates in any searches around the
        estimator. Every bound is computed at ``delta / n_choices``.
    loss, max_loss : str, float
        What `bound` is about, and the largest value that one unit can have. It is "error", "cost"
        or "loss", or else 1 minus the leading metric, such as "miss_rate" for a recall.
    unit : {"row", "group"}
        What counts as one independent sample.
    method, size_prior : str, size prior or "harmonic"
        How one member is bounded, and the paper's Gamma.
    temperature : float or None
        That of the Gibbs posterior, or None for another kind.
    log_density, log_level : float
        The drawn member's log(posterior / prior), and the log of its level.
    average_bound, k : float
        Corollary 3.2 as published, for the risk averaged over draws, and its parameter.
    sharp_average_bound : float
        The sharpened form of that bound, under `size_prior`.
    average_empirical_risk, kl : float
        The posterior mean of the empirical risks, and KL(posterior || prior).
    posterior, prior : ndarray of shape (n_members,)
        Masses that sum to 1.
    member_losses, member_samples, member_risks : ndarray of shape (n_members,)
        Total loss, number of units, and observed risk. A member that failed has 0, 0 and NaN.
    classes : tuple
        The labels, in the order of ``classes_``. Empty where no class has its usual claims.
    class_errors, class_samples, class_bounds : ndarray of shape (n_classes,)
        The drawn member's misses in each class, the units that hold the class, and bounds on
        its miss rates that all hold together.
    balanced_error_bound : float or None
        The mean of `class_bounds`, which holds whenever they do.
    """

    def claim(
        self, risk: str, on: object = None, *, subgroup: object = None, side: Side | None = None
    ) -> Claim:
        """Return one of :attr:`claims`.

        Parameters
        ----------
        risk : str
            The metric, such as "error", "recall" or "f1". :attr:`claims` has all that there are.
        on : label, default=None
            The class, for a metric that takes one. It can be left out if the metric was asked for
            on one class, by `metrics` or a target. That class then gives the claim that was asked
            for, which is not in the other classes' ``family``. For any other metric, `on` may
            name a subgroup.
        subgroup : label or tuple, default=None
            A value of `subgroups`, or for a frame ``(column, value)``. None means all rows.
        side : {"upper", "lower"}, default=None
            For a gap or a selection rate, which has a bound on each side. None is "upper".

        Returns
        -------
        claim : Claim

        Raises
        ------
        KeyError
            If there is no such claim. The message lists those that exist.
        """
        return self._index.find(risk, on, subgroup, side)

    @cached_property
    def _index(self) -> ClaimIndex:
        return ClaimIndex(self.claims)

    @cached_property
    def _is_doubted(self) -> Callable[[Claim], bool]:
        return doubted_claims(self)

    @cached_property
    def _verified(self) -> Evidence:
        """The evidence, once checked. The certificate may come from a file that was edited."""
        return verify_known(self)

    def require(
        self,
        risk: str,
        limit: float,
        on: object = None,
        *,
        subgroup: object = None,
        side: Side | None = None,
    ) -> Self:
        """Pass a release gate: return this certificate, or raise ``AssertionError``.

        It passes if the claim is guaranteed and its bound is within `limit`. Choose your limits
        before you see the results. You can chain several calls without lowering `delta`: a model
        that misses any limit passes them all with probability at most `delta`.

        A certificate with a target is the exception, since its threshold decides which limit is
        missed. There each call adds a chance of `delta`, so for k calls fit with ``delta / k``.

        The figures are checked first, as by :meth:`verify`. A claim that only a later release
        understands is passed over, unless it is the one asked for.

        Parameters
        ----------
        risk : str
            The metric, such as "error", "recall" or "f1". :attr:`claims` has all that there are.
        limit : float
            The most that an error, a cost or a gap may be, or the least that a recall, an F1, an
            AUC or any other metric with a lower bound may be.
        on : label, default=None
            The class, for a metric that takes one. It can be left out if the metric was asked for
            on one class, by `metrics` or a target. That class then gives the claim that was asked
            for, which is not in the other classes' ``family``. For any other metric, `on` may
            name a subgroup.
        subgroup : label or tuple, default=None
            A value of `subgroups`, or for a frame ``(column, value)``. None means all rows.
        side : {"upper", "lower"}, default=None
            For a gap or a selection rate, which has a bound on each side. None is "upper".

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
            If the certificate does not verify.
        """
        __tracebackhide__ = True  # pytest then points at the caller's line.
        claim = self.claim(risk, on, subgroup=subgroup, side=side)
        limit, name = gate.check_limit(claim, limit), word_claim(claim, loss_name_of(self))
        if self._is_doubted(claim):
            raise AssertionError(
                f"The {'claim' if self.guaranteed else 'certificate'} is not guaranteed, so it "
                f"proves no limit on the {name}. " + " ".join(self.caveats)
            )
        evidence = self._verified
        check_known(evidence, [claim])
        if not gate.meets(claim, limit):
            advice = gate.advise(evidence, claim, limit)
            raise AssertionError(f"{word_miss(claim, name, limit, self.unit)} {advice}")
        return self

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
        X_unlabeled: Table | None = None,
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
        y_true, y_pred, y_score : default=None
            In place of a model, the columns as they were given to :func:`certify_predictions`.
            `baseline` is then a column too.
        X_unlabeled : default=None
            For a search with ``refit=True``, those of its fit. For a certificate from
            :func:`transfer_certificate`, pass its `model`, `X` and `y`, with the source as
            `baseline`.

        Raises
        ------
        ValueError
            Naming each field, claim or count that disagrees.
        """
        super().verify()
        columns = y_true, y_pred, y_score
        if stored_fields(self).evidence == Transfer.kind:
            if any(each is not None for each in (*columns, groups, subgroups)):
                raise ValueError("A transferred certificate has no columns, groups or subgroups.")
            if any(each is not None for each in (model, X, y, baseline, X_unlabeled)):
                transfer = cast(Transfer, self._verified.selection)
                verify_transfer(self, transfer, model, X, y, baseline, X_unlabeled)
        elif X_unlabeled is not None:
            raise ValueError("This certificate is not that of a refit. Leave X_unlabeled out.")
        elif any(each is not None for each in columns):
            if model is not None or X is not None or not (y is None or y_true is None):
                raise ValueError("verify takes model, X and y, or y_pred and y_score: not both.")
            y_true = y if y_true is None else y_true
            verify_predictions(self, y_true, y_pred, y_score, groups, subgroups, baseline)
        elif any(each is not None for each in (model, X, y, groups, subgroups, baseline)):
            verify_model(self, model, X, y, groups, subgroups, baseline)

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of what was passed as `metadata`, or an empty dict."""
        found = provenance.facts_of(stored_fields(self).details).get("metadata")
        return copy.deepcopy(found) if isinstance(found, dict) else {}

    def to_markdown(self) -> str:
        """Return a section for a model card, with every claim, the assumptions and the caveats.

        Labels, names and metadata are escaped, so that they stay text.
        """
        return write_card(self)

    def to_metrics(self) -> dict[str, float]:
        """Return every claim as flat numbers, as ``mlflow.log_metrics`` and its like take them.

        A claim's keys end in ``_observed``, and in ``_upper_bound`` or ``_lower_bound``. They start
        with the metric, its class and its subgroup, as in ``recall_on_1_in_F_lower_bound``. All
        but letters, digits and "-" becomes "_", and a name that would repeat is numbered.
        A bound that is not guaranteed is left out, as is a figure that could not be observed.

        Returns
        -------
        metrics : dict
            It also has ``delta``, ``n_samples``, and ``guaranteed`` as 1 or 0.
        """
        return flat_metrics(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the scalar fields and the joined caveats, as one row of a DataFrame."""
        return {**super().to_dict(), "caveats": " ".join(self.caveats)}

    def __repr__(self) -> str:
        return report_of(self).text()

    def _repr_html_(self) -> str:
        return report_of(self).html()


def conclude(
    evidence: Evidence,
    description: str,
    caveats: Sequence[Caveat] = (),
    details: Mapping[str, Json] | None = None,
) -> Certificate:
    """Issue a new certificate, with the status that its caveats leave it."""
    selection = evidence.selection
    if isinstance(selection, PoolDraw):
        caveats = [*caveats, *trivial_draw(selection)]
    announce(caveats)
    selection = replace(selection, status=weakest(each.status for each in caveats))
    spared = [each.spares for each in caveats if each.status != "guaranteed"]
    if spared and (kept := [x for x in spared[0] if all(x in others for others in spared[1:])]):
        details = {**(details or {}), SPARED: json.loads(json.dumps(kept))}
    texts, evidence = tuple(each.text for each in caveats), replace(evidence, selection=selection)
    return Certificate(**issue(evidence, description, texts, details or {}, seal=True))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SetCertificate(Record):
    """Bounds for a set of members, with all that is needed to recompute them.

    Over the draw of i.i.d. held-out rows, the expected share of `members` whose true risk
    exceeds their bound is at most `alpha`: the paper's false prediction rate. One member picked
    from the set afterwards has no guarantee of its own.

    Set certificates come from :func:`certify_set` or :meth:`from_json`.

    Attributes
    ----------
    members : ndarray of int
        The shortlist, in the order given.
    bounds, empirical_risks, n_samples, log_levels : ndarray
        One entry for each of `members`.
    alpha : float
        The limit on the expected share of false bounds.
    n_members : int
        The size of the whole pool.
    loss, max_loss : str, float
        What is bounded, "error" or "loss", and the largest value that one row can have.
    method, size_prior : str, size prior or "harmonic"
        How one member is bounded, and how large a set was expected (the paper's Gamma).
    prior, member_losses, member_samples : ndarray of shape (n_members,)
        Over the whole pool: each member's prior mass, total loss, and number of rows.
    """

    alpha: float
    n_members: int
    loss: str
    max_loss: float
    method: str
    size_prior: PublicSizePrior
    members: Ints
    bounds: Floats
    empirical_risks: Floats
    n_samples: Ints
    log_levels: Floats
    prior: Floats
    member_losses: Floats
    member_samples: Ints

    _details: InitVar[Mapping[str, Json] | None] = None

    _kind = "SetCertificate"

    def __post_init__(self, _details: Mapping[str, Json] | None) -> None:
        object.__setattr__(self, "_details", _details or {})
        self._freeze()

    def _state(self) -> State:
        return {**self._fields(), "details": vars(self)["_details"]}

    @staticmethod
    def _arguments(state: State) -> State:
        return {"_details" if name == "details" else name: value for name, value in state.items()}

    def _check_shapes(self) -> None:
        self._check_same_length("prior", "member_losses", "member_samples")
        self._check_same_length("members", "bounds", "empirical_risks", "n_samples", "log_levels")
        check_members(self.members, self.prior.size)

    def _disagreements(self) -> Iterator[str]:
        pool = ScoredPool.read(metric_named(self.loss, self.max_loss), vars(self))
        if not pool.metric.is_overall:
            raise validation.cannot_check(f"the loss {validation.brief(self.loss)}")
        pool.check_counts("row")
        check_masses("prior", self.prior)
        validation.check_delta(self.alpha, "alpha", warn_if_large=False)
        validation.check_counts("member_samples", self.member_samples, 1)
        computed = bound_set(pool, self.members, self.alpha)
        return map(" ".join, mismatches(self._fields(), computed._fields()))

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()

    def _report(self) -> Report:
        metric, stored = metric_named(self.loss), vars(self)["_details"].get("names")
        names = stored if isinstance(stored, Mapping) else {}
        labels = (one_line(names.get(str(member), f"Member {member}")) for member in self.members)
        rows = map(
            partial(figure_row, percent=metric.is_rate), labels, self.empirical_risks, self.bounds
        )
        return Report(
            f"The expected share of false bounds in this set is at most {share(self.alpha)}.",
            f"Set  {self.members.size:,} of {self.n_members:,} members, each with a bound on its "
            f"{metric.wording} (Theorem 2.4, {INVERSIONS.get(self.method, '')})",
            capped(rows, self.members.size),
            [
                "The guarantee is about the set as a whole. It does not cover one member picked "
                "from it afterwards. It assumes i.i.d. held-out rows, and priors fixed beforehand."
            ],
        )


def bound_set(
    pool: ScoredPool, members: Ints, alpha: float, details: Mapping[str, Json] | None = None
) -> SetCertificate:
    """Bound each member at the level of the uniform posterior on the set."""
    uniform = np.full(members.size, 1 / max(members.size, 1))
    levels = log_levels(pool.log_factors(uniform, members), math.log(alpha))
    counts = pool.counts.take(members)
    return SetCertificate(
        **pool.attributes(),
        alpha=alpha,
        members=members,
        bounds=pool.bounds(uniform, members, levels),
        empirical_risks=counts.means,
        n_samples=counts.sizes,
        log_levels=levels,
        _details=details,
    )


def check_members(members: ArrayLike | Set[int], n_members: int) -> Ints:
    """Return distinct column indices, from indices or from a mask."""
    chosen = np.asarray(sorted(members) if isinstance(members, Set) else members)
    if chosen.dtype == bool and chosen.shape == (n_members,):
        return np.flatnonzero(chosen)
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        wanted = f"a list of column indices, or a boolean mask of length {n_members}"
        raise validation.invalid("members", members, wanted)
    outside = (chosen < 0) | (chosen >= n_members)
    if outside.any():
        raise validation.invalid(
            "members", chosen[outside][0], f"indices from 0 to {n_members - 1}"
        )
    values, counts = np.unique(chosen, return_counts=True)
    if (counts > 1).any():
        raise ValueError(f"members repeats {values[counts > 1][0]}. List each member once.")
    return chosen.astype(np.int64)


def trivial_draw(draw: PoolDraw) -> Iterator[Caveat]:
    """Warn of a draw that its size prior gives the level 0."""
    if draw.log_factor == -math.inf:
        remedy = "Use more members, or a size prior that expects fewer."
        if draw.pool.failed.any():
            remedy = "Mend the members that failed."
        text = (
            f"The draw was among fewer members than {draw.pool.size_prior._public_form()} "
            f"allows, so the bound is trivial. {remedy}"
        )
        yield Caveat(text, "guaranteed", warns=True)
