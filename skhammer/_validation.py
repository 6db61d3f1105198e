"""The library's limits, and the argument checks that every layer shares."""

import inspect
import math
import reprlib
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import TypeGuard

import numpy as np

from ._typing import Floats

MAX_MEMBERS = 10**6
MAX_ROWS = 10**9
MAX_SUBGROUPS = 1000
MAX_TRIALS = 10**12
MIN_DELTA = 1e-300


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, pointing at the nearest caller outside this package."""
    frame = inspect.currentframe()
    depth = 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("skhammer."):
        frame = frame.f_back
        depth += 1
    warnings.warn(message, category, stacklevel=depth)


def invalid(name: str, value: object, wanted: str) -> ValueError:
    """Build the error for an argument that is not what it must be."""
    if isinstance(value, np.generic):
        value = value.item()
    return ValueError(f"{name} must be {wanted}; got {reprlib.repr(value)}.")


def cannot_check(what: str) -> ValueError:
    """Build the error for a part of a stored certificate that only a later release understands."""
    return ValueError(
        f"This skhammer cannot check {what}. If a later release wrote the certificate, upgrade."
    )


def extend_message(error: Exception, more: str) -> None:
    """Add to an error of any type: to its message if that is plain, and else as a note."""
    if len(error.args) == 1 and str(error) == error.args[0]:
        error.args = (f"{error}\n{more}",)
    else:
        error.add_note(more)


@contextmanager
def explaining(more: str) -> Iterator[None]:
    """Add these words, if there are any, to an error that is raised within."""
    try:
        yield
    except Exception as error:
        if more:
            extend_message(error, more)
        raise


def is_number(value: object) -> TypeGuard[float]:
    """Tell whether this is a real number. A bool is not."""
    return isinstance(value, Real) and not isinstance(value, bool)


def is_integer(value: object) -> TypeGuard[int]:
    """Tell whether this is an integer. A bool is not."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def can_predict(value: object) -> bool:
    """Tell whether this has a method predict. A pandas column may have a row of that name."""
    return callable(getattr(value, "predict", None))


def is_missing(value: object) -> bool:
    """Tell whether this is None, NaN, or another library's spelling of them."""
    same = value == value  # pandas' NA compares to NA, which is not a boolean.
    return value is None or not isinstance(same, bool | np.bool_) or not same


def check_integer(name: str, value: object, minimum: int) -> int:
    """Return an integer of at least `minimum`."""
    if not (is_integer(value) and value >= minimum):
        raise invalid(name, value, f"an integer of at least {minimum}")
    return int(value)


def check_flag(name: str, value: object) -> None:
    """Refuse what is not True or False, but would only count as one of them."""
    if not isinstance(value, bool | np.bool_):
        raise invalid(name, value, "True or False")


def check_positive(name: str, value: object) -> float:
    """Return a finite number above 0."""
    if not (is_number(value) and 0 < value <= sys.float_info.max):
        raise invalid(name, value, "a finite number above 0")
    return float(value)


def check_share(name: str, value: object, *, allow_one: bool = False) -> float:
    """Return a number strictly between 0 and 1, or 1 itself if that is allowed."""
    if not (is_number(value) and (0 < value < 1 or (allow_one and value == 1))):
        top = "at most" if allow_one else "below"
        raise invalid(name, value, f"a share above 0 and {top} 1, such as 0.35")
    return float(value)


def check_delta(value: object, name: str = "delta", *, may_be_large: bool = False) -> float:
    """Return a chance of failure. Refuse what looks like a confidence instead."""
    if not (is_number(value) and MIN_DELTA <= value < 1):
        raise invalid(name, value, f"the chance of failure, from {MIN_DELTA} to 0.5 (0.05 for 95%)")
    if value > 0.5 and not may_be_large:
        raise ValueError(
            f"{name}={value} allows failure more often than not. "
            f"For {100 * value:g}% confidence, pass {name}={1 - value:.6g}."
        )
    return float(value)


def check_option(name: str, value: object, options: Collection[str], otherwise: str = "") -> str:
    """Return one of the options. `otherwise` names, in the error, what else is legal."""
    if not (isinstance(value, str) and value in options):
        raise invalid(name, value, f"one of {', '.join(map(repr, options))}{otherwise}")
    return str(value)


def check_limit(what: str, count: int, limit: int, remedy: str) -> None:
    """Refuse a count above its limit, saying what to do instead."""
    if count > limit:
        raise ValueError(f"Got {count:,} {what}, and the limit is {limit:,}. {remedy}")


def check_size(n_rows: int, n_members: int) -> None:
    """Refuse more rows or members than the library's limits."""
    check_limit("rows", n_rows, MAX_ROWS, "Pass a random sample of them.")
    check_limit("members", n_members, MAX_MEMBERS, "Use a smaller pool.")


def brief(labels: object) -> str:
    """Show a label, or an array of them, in an error message."""
    return reprlib.repr(np.asarray(labels).tolist())


def as_floats(name: str, values: object) -> Floats:
    """Convert to float64, refusing what the conversion would quietly change."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Pass a plain array.")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biufO":
            return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        pass
    raise invalid(name, values, "a real number or an array of them")


def check_range(name: str, values: object, low: float, high: float, wanted: str) -> Floats:
    """Return the values as floats if all lie in [low, high]. NaN does not."""
    array = as_floats(name, values)
    inside = (array >= low) & (array <= high)
    if not inside.all():
        raise invalid(name, array[~inside].flat[0], wanted)
    return array


def check_counts(name: str, values: object, minimum: int) -> Floats:
    """Return whole numbers as floats, which hold every legal count exactly."""
    wanted = f"a whole number from {minimum} to {MAX_TRIALS:,}"
    array = check_range(name, values, minimum, MAX_TRIALS, wanted)
    fractional = array != np.floor(array)
    if fractional.any():
        raise invalid(name, array[fractional].flat[0], wanted)
    return array


def check_weights(name: str, values: object, size: int, per: str) -> Floats:
    """Return `size` weights scaled so that the largest is 1. None means equal weights."""
    if values is None:
        return np.ones(size)
    weights = check_range(name, values, 0, sys.float_info.max, "finite and not negative")
    if weights.shape != (size,):
        raise ValueError(
            f"{name} must hold one weight per {per}, {size} in all; got shape {weights.shape}."
        )
    if not weights.any():
        raise ValueError(f"{name} is all zeros. Give at least one {per} a positive weight.")
    return weights / weights.max()


def check_order(name: str, values: object, labels: Collection[object] | None) -> None:
    """Refuse a pandas object that has the right labels in another order, since position counts."""
    order = getattr(values, "columns", getattr(values, "index", None))
    order = getattr(values, "column_names", order)
    if labels is None or callable(labels) or order is None or callable(order):
        return
    if list(order) != list(labels) and set(order) == set(labels):
        raise ValueError(
            f"{name} is read by position, but its labels are in the order "
            f"{reprlib.repr(list(order))}, not {reprlib.repr(list(labels))}. Reindex it first."
        )


def normalize(weights: Floats) -> Floats:
    """Scale weights to sum to 1, whatever their order."""
    return weights / math.fsum(weights.tolist())
