"""Certify from losses that the user computed: one member of a pool, a shortlist, or a draw."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from .. import _validation as validation
from .._certificate.draw import DrawRule, ScoredPool
from .._certificate.evidence import Evidence
from .._certificate.selection import DensityDraw
from .._data.tables import check_index, column_names
from .._metrics import ERROR
from .._metrics.counts import Counts
from .._metrics.losses import Loss
from .._metrics.measurements import LEAD, Measurement, check_method
from .._stats import tails
from .._stats.gaffke import GAFFKE
from .._stats.seeds import as_seed
from .._stats.size_priors import PowerPrior, SizePrior, SizePriorLike, resolve_size_prior
from .._typing import Floats, Ints, Numbers, PosteriorLike, RandomStateLike
from .certificate import Certificate, conclude
from .sets import SetCertificate, bound_set, check_members

_TILE_CELLS = 2**20


def _as_matrix(name: str, values: ArrayLike) -> Numbers:
    """Return a numeric or boolean matrix, without a copy where it already is one."""
    if issparse(values):
        raise ValueError(f"{name} is a sparse matrix. Pass {name}.toarray().")
    if np.ma.is_masked(values):
        raise ValueError(
            f"{name} has masked entries. Pass a plain array, and mark the rows that each member "
            "never trained on with held_out."
        )
    matrix = np.asarray(values)
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(
            f"{name} must have shape (n_samples, n_members), with at least one of each; got "
            f"{matrix.shape}. Give each member a column: reshape(-1, 1) makes one."
        )
    validation.check_size(*matrix.shape)
    if matrix.dtype.kind in "biuf":
        return matrix
    numbers = validation.as_floats(name, matrix)
    dtypes = set(map(str, getattr(values, "dtypes", [None])))
    if dtypes <= {"bool", "boolean"} and not np.isnan(numbers).any():  # pandas' nullable booleans.
        return numbers == 1
    return numbers


def _tiles(matrix: Numbers, max_height: int) -> Iterator[tuple[slice, slice]]:
    """Cover the matrix with tiles that follow its layout in memory."""
    n_rows, n_columns = matrix.shape
    if abs(matrix.strides[0]) < abs(matrix.strides[1]):
        height = min(n_rows, max_height)
        width = _TILE_CELLS // height
    else:
        width = min(n_columns, _TILE_CELLS)
        height = min(_TILE_CELLS // width, max_height)
    for row in range(0, n_rows, height):
        for column in range(0, n_columns, width):
            yield slice(row, row + height), slice(column, column + width)


def _count(flags: Numbers, mask: Numbers | None = None) -> Ints:
    """Count each column's True entries, within the mask if there is one."""
    counts = np.zeros(flags.shape[1], dtype=np.int64)
    for rows, columns in _tiles(flags, 2**16 - 1):
        tile = flags[rows, columns]
        if mask is not None:
            tile = np.logical_and(tile, mask[rows, columns])
        counts[columns] += tile.sum(axis=0, dtype=np.uint16)
    return counts


def _add(losses: Numbers, mask: Numbers | None, max_loss: float, method: str) -> Floats:
    """Check and add real losses. Short tiles and Kahan's carry keep rounding below the padding."""
    total = np.zeros(losses.shape[1])
    carry = np.zeros(losses.shape[1])
    for rows, columns in _tiles(losses, 512):
        tile = losses[rows, columns].astype(np.float64)
        if mask is not None:
            tile[np.logical_not(mask[rows, columns])] = 0
        if tails.plain(method) == "binomial":
            legal = (tile == 0) | (tile == max_loss)
            rule = f"With method={method!r} it must be 0 or {max_loss}; else pass 'chernoff'."
        else:
            legal = (tile >= 0) & (tile <= max_loss)
            rule = (
                f"Losses must lie between 0 and max_loss={max_loss}. Clip them to a limit fixed "
                "beforehand, and give that limit to any row where a model failed."
            )
        if not legal.all():
            row, column = np.argwhere(~legal)[0]
            value = "NaN" if np.isnan(tile[row, column]) else tile[row, column]
            raise ValueError(
                f"The loss of member {columns.start + column} on row {rows.start + row} is "
                f"{value}. {rule}"
            )
        part = tile.sum(axis=0) - carry[columns]
        updated = total[columns] + part
        carry[columns] = (updated - total[columns]) - part
        total[columns] = updated
    return total


def _member_names(losses: object, members: list[int]) -> dict[str, str]:
    """Describe, by their numbers, those of these members that a frame's columns name."""
    columns = column_names(losses)
    if not columns:
        return {}
    names: dict[str, str] = {}
    for member in members:
        name = columns[member]
        if isinstance(name, tuple):
            name = ", ".join(map(str, name))
        if str(name) != str(member):
            names[str(member)] = f"{name} (member {member})"
    return names


def _score_matrix(
    losses: ArrayLike,
    *,
    held_out: ArrayLike | None,
    max_loss: float,
    method: str,
    size_prior: SizePrior,
    prior: ArrayLike | None,
) -> ScoredPool:
    """Total each member's held-out losses, without copying the matrix."""
    max_loss = validation.check_positive("max_loss", max_loss)
    matrix = _as_matrix("losses", losses)
    names = column_names(losses)
    zero_one = matrix.dtype == bool  # The type decides, never the values seen.
    metric = ERROR if zero_one else Loss(max_loss=max_loss)
    method = check_method(method, metric, "row")
    size_prior._check_method(method)
    if zero_one and max_loss != 1:
        raise validation.invalid("max_loss", max_loss, "left at 1 for boolean losses")
    validation.check_order("prior", prior, names)
    weights = validation.check_weights("prior", prior, matrix.shape[1], "member")

    mask = None
    samples = np.full(matrix.shape[1], matrix.shape[0])
    if held_out is not None:
        validation.check_order("held_out", held_out, names)
        check_index(losses=losses, held_out=held_out)
        mask = _as_matrix("held_out", held_out)
        if mask.dtype != bool or mask.shape != matrix.shape:
            raise ValueError(
                f"held_out must be a boolean array of shape {matrix.shape}, like losses; "
                f"got {mask.dtype} of shape {mask.shape}."
            )
        samples = _count(mask)
        if not samples.all():
            raise ValueError(
                f"held_out leaves member {samples.argmin()} no rows. Remove that member, or "
                "hold out rows for it."
            )
    totals = _count(matrix, mask) if zero_one else _add(matrix, mask, max_loss, method)
    counts = Counts(totals.astype(np.float64), samples)
    failed = np.zeros(samples.size, dtype=bool)
    return ScoredPool(metric, method, size_prior, validation.normalize(weights), counts, failed)


def certify(
    losses: ArrayLike,
    *,
    held_out: ArrayLike | None = None,
    max_loss: float = 1.0,
    delta: float = 0.05,
    method: str = "auto",
    size_prior: SizePriorLike = "power",
    prior: ArrayLike | None = None,
    posterior: PosteriorLike = "auto",
    temperature: str | float = "auto",
    loss_name: str | None = None,
    random_state: RandomStateLike = None,
) -> Certificate:
    """Draw one member of a pool from its loss matrix, and bound that member's risk.

    With probability 1 - delta over the rows and the draw, the true risk of member
    ``certificate.member`` is at most ``certificate.bound`` (Theorem 2.4). Each member's held-out
    rows must be i.i.d., and must have played no part in making it. Fix every argument but
    `posterior` and `temperature` before seeing the losses, and call this once.

    Parameters
    ----------
    losses : array-like of shape (n_samples, n_members)
        Booleans that are True for an error, or numbers from 0 to `max_loss`. It must hold every
        member that you chose among. An array, in memory or memory-mapped, is read in tiles and
        never copied whole. A frame's columns name the members.
    held_out : array-like of bool, of the same shape, default=None
        True where the member never saw the row. Other losses are ignored. All True by default.
    max_loss : float, default=1.0
        The largest loss that is possible, not the largest that was seen.
    delta : float, default=0.05
        The probability that the bound is false.
    method : {"auto", "binomial", "chernoff", "fractional", "gaffke"}, default="auto"
        "auto" is binomial inversion for boolean `losses`, and Chernoff otherwise. "fractional"
        is binomial inversion, tightened where members tie. It needs a :class:`FractionPrior`.
        "gaffke" is much tighter than Chernoff. For boolean `losses` it is binomial inversion.
    size_prior : {"power", "razor", "harmonic"} or size prior, default="power"
        Among how many members the draw is expected to be (the paper's Gamma): a
        :class:`PowerPrior`, :class:`FractionPrior` or :class:`CountPrior`. "razor" takes the best
        member, and "harmonic" any number of the best.
    prior : array-like of shape (n_members,), default=None
        Weights on any scale, fixed before the losses are seen. Equal by default.
    posterior : {"auto", "gibbs", "top"} or callable, default="auto"
        "gibbs" weighs members by ``prior * exp(-risk / temperature)``. "top" puts equal density on
        the best members. "auto" is Gibbs under a :class:`PowerPrior`, and top otherwise. A callable
        maps the members' mean losses to weights.
    temperature : "auto" or float, default="auto"
        That of the Gibbs posterior. "auto" minimises the expected bound before the draw.
    loss_name : str, default=None
        What printouts, tables and plots call the expected loss, such as "mean absolute error".
        The claim's `risk` stays "error" or "loss".
    random_state : int, RandomState, Generator or None, default=None
        Seeds the draw, together with the members' totals.

    Returns
    -------
    certificate : Certificate

    See Also
    --------
    HammerClassifier : Fits the pool for you.
    certify_set : Bounds several members.

    Examples
    --------
    >>> import numpy as np
    >>> from skhammer import certify
    >>> wrong = np.random.default_rng(0).random((2000, 3)) < [0.3, 0.05, 0.2]
    >>> certificate = certify(wrong, random_state=0)
    >>> certificate.member, 0.05 < certificate.bound < 0.08
    (1, True)
    """
    rule = DrawRule.check(delta, size_prior, posterior, temperature)
    if loss_name is not None and not (isinstance(loss_name, str) and loss_name.strip()):
        raise validation.invalid("loss_name", loss_name, "a name, such as 'mean absolute error'")
    seed = as_seed(random_state)
    pool = _score_matrix(
        losses,
        held_out=held_out,
        max_loss=max_loss,
        method=method,
        size_prior=rule.size_prior,
        prior=prior,
    )
    draw = rule.draw(pool, seed)
    details = {} if loss_name is None else {"loss_name": loss_name}
    name = _member_names(losses, [draw.member]).get(str(draw.member), f"member {draw.member}")
    counts = draw.counts
    if pool.method == GAFFKE:  # The draw went by totals, and only this member needs more.
        column = _as_matrix("losses", losses)[:, draw.member]
        if held_out is not None:
            column = column.compress(_as_matrix("held_out", held_out)[:, draw.member].astype(bool))
        counts = replace(counts, parts=(Counts.histogram(column, pool.metric.max_loss),))
    lead = Measurement(pool.metric, (None,), LEAD, pool.method, counts)
    return conclude(Evidence(draw, [lead]), name, details=details)


def certify_set(
    losses: ArrayLike,
    members: ArrayLike,
    *,
    held_out: ArrayLike | None = None,
    max_loss: float = 1.0,
    alpha: float = 0.05,
    method: str = "auto",
    size_prior: SizePriorLike = "harmonic",
    prior: ArrayLike | None = None,
) -> SetCertificate:
    """Bound each member of a shortlist that was chosen, in any way, from the same losses.

    Over the draw of i.i.d. held-out rows, the expected share of false bounds in the shortlist
    is at most `alpha` (Theorem 2.4). Every argument but `members` must be fixed beforehand.

    Parameters
    ----------
    losses : array-like of shape (n_samples, n_members)
        Booleans that are True for an error, or numbers from 0 to `max_loss`. It must hold every
        member that you chose among. An array, in memory or memory-mapped, is read in tiles and
        never copied whole. A frame's columns name the members.
    members : array-like
        Column indices, or a boolean mask over the columns.
    held_out : array-like of bool, of the same shape, default=None
        True where the member never saw the row. Other losses are ignored. All True by default.
    max_loss : float, default=1.0
        The largest loss that is possible, not the largest that was seen.
    alpha : float, default=0.05
        The limit on the expected share of false bounds.
    method : {"auto", "binomial", "chernoff"}, default="auto"
        How one member is bounded. "auto" is binomial for boolean `losses`, and else Chernoff.
    size_prior : {"harmonic", "razor", "power"} or size prior, default="harmonic"
        How large a shortlist to expect. With "razor", all bounds hold together with
        probability 1 - alpha.
    prior : array-like of shape (n_members,), default=None
        Weights on any scale, fixed before the losses are seen. Equal by default.

    Returns
    -------
    certificate : SetCertificate

    Examples
    --------
    >>> import numpy as np
    >>> from skhammer import certify_set
    >>> wrong = np.random.default_rng(0).random((2000, 4)) < [0.3, 0.05, 0.2, 0.06]
    >>> shortlist = certify_set(wrong, wrong.mean(axis=0) < 0.1)
    >>> shortlist.members, shortlist.bounds < 0.09
    (array([1, 3]), array([ True,  True]))
    """
    alpha = validation.check_delta(alpha, "alpha")
    validation.check_option("method", method, ("auto", *tails.METHODS))
    pool = _score_matrix(
        losses,
        held_out=held_out,
        max_loss=max_loss,
        method=method,
        size_prior=resolve_size_prior(size_prior),
        prior=prior,
    )
    if np.asarray(members).dtype == bool:
        validation.check_order("members", members, column_names(losses))
    chosen = check_members(members, pool.prior.size)
    names = _member_names(losses, chosen.tolist())
    return bound_set(pool, chosen, alpha, {"names": names} if names else None)


def _one(name: str, value: object, low: float, high: float, wanted: str) -> float:
    """Return one number in a range."""
    number = validation.check_range(name, value, low, high, wanted)
    if number.size != 1 or isinstance(value, bool | np.bool_):
        raise validation.invalid(name, value, "one number, since there is one draw")
    return number.item()


def certify_draw(
    n_errors: float,
    n: int,
    log_density: float,
    *,
    average_risk: float | None = None,
    kl: float | None = None,
    delta: float = 0.05,
    k: float = 2.0,
    method: str = "binomial",
) -> Certificate:
    """Certify one classifier that you drew from a posterior of your own (Proposition 3.1).

    With probability ``1 - delta`` over n i.i.d. rows and the one draw, its risk is at most
    ``certificate.bound``. The posterior may be fitted on those very rows. The prior, `delta`, `k`
    and `method` must be fixed without them. The library sees only the numbers that you pass.

    Parameters
    ----------
    n_errors : int or float
        The rows that the drawn classifier gets wrong. With "chernoff", any total of losses in
        [0, 1]; one that is not whole is claimed as "loss".
    n : int
        The number of rows.
    log_density : float
        ``posterior.logpdf(draw) - prior.logpdf(draw)``.
    average_risk, kl : float, default=None
        The posterior mean of the risk on those rows, and KL(posterior || prior) in nats. Give both
        for the averaged bounds, which are otherwise trivial. They must be exact or too large: a
        Monte Carlo estimate is not.
    delta : float, default=0.05
        The probability that the bound is false.
    k : float, default=2.0
        Positive. A larger value charges less for the density, and more up front.
    method : {"binomial", "chernoff"}, default="binomial"
        How the drawn classifier is bounded. "binomial" is tighter, but needs a count of errors.

    Returns
    -------
    certificate : Certificate

    Examples
    --------
    >>> from math import log
    >>> from skhammer import certify_draw
    >>> certify_draw(10, 100, log(5)).bound
    0.2192...
    """
    validation.check_option("method", method, tails.METHODS)
    size = _one("n", n, 1, validation.MAX_ROWS, f"from 1 to {validation.MAX_ROWS:,}")
    total = _one("n_errors", n_errors, 0, size, f"from 0 to n = {size:g}")
    validation.check_counts("n", size, 1)
    if method == "binomial" and not total.is_integer():
        wanted = "a count of rows, not a rate (for a total of other losses, pass method='chernoff')"
        raise validation.invalid("n_errors", total, wanted)
    finite = "finite, since a draw lies where both the prior and the posterior have density"
    density = _one("log_density", log_density, -1e300, 1e300, finite)
    mean = divergence = math.nan
    if (average_risk is None) != (kl is None):
        raise ValueError("The averaged bounds need both average_risk and kl. Pass both or neither.")
    if kl is not None:
        mean = _one("average_risk", average_risk, 0, 1, "a mean loss between 0 and 1")
        divergence = max(_one("kl", kl, -1e-12, math.inf, "at least 0"), 0.0)
    metric = ERROR if total.is_integer() else Loss()
    lead = Measurement(metric, (None,), LEAD, method, Counts.of(total, int(size)))
    draw = DensityDraw(
        size_prior=PowerPrior(k),
        delta=validation.check_delta(delta),
        log_density=density,
        average_risk=mean,
        kl=divergence,
    )
    return conclude(Evidence(draw, [lead]), "your own")
