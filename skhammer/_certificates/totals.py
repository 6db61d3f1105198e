"""Reduce a loss matrix to one total per member, a tile at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from .._theory import checks, tails
from .._theory.checks import Floats, Ints

_TILE_CELLS = 2**20
_BOOLEANS = ("bool", "boolean")


class Totals(NamedTuple):
    losses: Floats
    samples: Ints
    max_loss: float
    method: str
    loss: str

    def as_fields(self) -> dict[str, Any]:
        """Name them as a certificate does."""
        return {
            "member_losses": self.losses,
            "member_samples": self.samples,
            "max_loss": self.max_loss,
            "method": self.method,
            "loss": self.loss,
        }


def resolve_method(method: Any, *, zero_one: bool) -> str:
    """Expand "auto" by the type of the loss, never by the values seen."""
    if checks.check_option("method", method, ("auto", *tails.METHODS)) == "auto":
        return "binomial" if zero_one else "chernoff"
    return str(method)


def check_size(n_rows: int, n_members: int) -> None:
    checks.check_limit("rows", n_rows, checks.MAX_ROWS, "Pass a random sample of them.")
    checks.check_limit("members", n_members, checks.MAX_MEMBERS, "Use a smaller pool.")


def _as_matrix(name: str, values: Any) -> NDArray[Any]:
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
    check_size(*matrix.shape)
    if matrix.dtype.kind in "biuf":
        return matrix
    numbers = checks.as_floats(name, matrix)
    nullable_booleans = all(str(kind) in _BOOLEANS for kind in getattr(values, "dtypes", [None]))
    return numbers == 1 if nullable_booleans and not np.isnan(numbers).any() else numbers


def _tiles(matrix: NDArray[Any], max_height: int) -> Iterator[tuple[slice, slice]]:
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


def _count(flags: NDArray[np.bool_], mask: NDArray[np.bool_] | None = None) -> Ints:
    counts = np.zeros(flags.shape[1], dtype=np.int64)
    for at in _tiles(flags, 2**16 - 1):
        tile = flags[at] if mask is None else flags[at] & mask[at]
        counts[at[1]] += tile.sum(axis=0, dtype=np.uint16)
    return counts


def _add(
    losses: NDArray[Any], mask: NDArray[np.bool_] | None, max_loss: float, method: str
) -> Floats:
    """Check and add real losses. Short tiles and Kahan's carry keep rounding below the padding."""
    total, carry = np.zeros(losses.shape[1]), np.zeros(losses.shape[1])
    for at in _tiles(losses, 512):
        rows, columns = at
        tile = losses[at].astype(np.float64)
        if mask is not None:
            tile[~mask[at]] = 0
        if method == "binomial":
            legal = (tile == 0) | (tile == max_loss)
            rule = f"With method='binomial' it must be 0 or {max_loss}; else pass 'chernoff'."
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


def total_losses(losses: Any, held_out: Any, max_loss: Any, method: Any) -> Totals:
    """Total each member's held-out losses, without copying the matrix."""
    max_loss = checks.check_positive("max_loss", max_loss)
    matrix = _as_matrix("losses", losses)
    zero_one = matrix.dtype == bool
    method = resolve_method(method, zero_one=zero_one)
    if zero_one and max_loss != 1:
        raise checks.invalid("max_loss", max_loss, "left at 1 for boolean losses")

    mask, samples = None, np.full(matrix.shape[1], matrix.shape[0])
    if held_out is not None:
        checks.check_order("held_out", held_out, getattr(losses, "columns", None))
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
    if zero_one:
        return Totals(_count(matrix, mask).astype(np.float64), samples, 1.0, method, "error")
    return Totals(_add(matrix, mask, max_loss, method), samples, max_loss, method, "loss")


def member_prior(prior: Any, losses: Any, n_members: int) -> Floats:
    """Return the prior mass of each column of the loss matrix."""
    checks.check_order("prior", prior, getattr(losses, "columns", None))
    return checks.normalize(checks.check_weights("prior", prior, n_members, "member"))
