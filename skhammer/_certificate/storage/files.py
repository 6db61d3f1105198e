"""Write and read JSON and pickles, and compare stored figures with recomputed ones.

The JSON is strict to write, and only ever data to read.
"""

import json
import math
import reprlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from ..._typing import Json
from ..._validation import check_limit, invalid
from .migrations import check_version, stamp, unstamp, upgrade
from .schema import FIELDS, SIZE_PRIORS, VERSION, State, read_count, read_fields

Value = TypeVar("Value")

MAX_JSON_LENGTH = 2**28
# Parsing takes far more memory than the text. No certificate within the other limits reaches these.
_MAX_MARKS = {"[": 2 * 10**6, "{": 2 * 10**6, ":": 10**7, ",": 2 * 10**7}
_MOST_FAULTS = 20


class Stored:
    """What both kinds of certificate do with their stored state."""

    _kind: ClassVar[str]  # Its name in the stored format.

    def _state(self) -> State:
        """Return all that is stored, in the current version."""
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: State) -> Self:
        raise NotImplementedError

    def __getstate__(self) -> State:
        return stamp(self._state())

    def __setstate__(self, state: State) -> None:
        vars(self).update(vars(self._from_state(unstamp(state, self._kind))))

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return _encode(self._state()) == _encode(other._state())

    def to_json(self) -> str:
        """Return the whole certificate as strict JSON, with a ``schema_version``."""
        document = {"schema_version": VERSION, "kind": self._kind, **self._state()}
        lines = [f'  "{name}": {_lay_out(_encode(value))}' for name, value in document.items()]
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what :meth:`to_json` wrote, in this release or an earlier one.

        Nothing that the text names is imported or run. The bounds are taken as they stand: call
        :meth:`verify` to check them.

        Parameters
        ----------
        text : str or bytes
            The contents of the file, not its name.

        Returns
        -------
        certificate : Certificate or SetCertificate
            Of the class that this is called on.

        Raises
        ------
        ValueError
            If the text is anything else, or holds what only a later release knows.
        """
        return cls._from_state(load(cls._kind, text))


def read_only(value: Value) -> Value:
    """Return a view of an array that cannot be written to, and anything else as it is."""
    if not isinstance(value, np.ndarray):
        return value
    view: Any = value.view()
    view.flags.writeable = False
    return view


def _encode(value: object) -> object:
    """Replace what strict JSON lacks: arrays, size priors, and floats that are not finite."""
    if isinstance(value, np.ndarray):
        if np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_encode, value))
    if isinstance(value, Mapping):
        return {name: _encode(item) for name, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    for tag, (kind, keys) in SIZE_PRIORS.items():
        if isinstance(value, kind):
            return {"type": tag} | {key: getattr(value, key) for key in keys}
    return value


def _lay_out(value: object) -> str:
    """Write a value on one line, or a list of objects with a line for each."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        lines = [f"    {_lay_out(item)}" for item in value]
        return "[\n" + ",\n".join(lines) + "\n  ]"
    return json.dumps(value, allow_nan=False)


def _unique_keys(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    """Build an object, and refuse a key that two parsers could read differently."""
    document: dict[str, Json] = {}
    for key, value in pairs:
        if key in document:
            raise ValueError(f"the key {key[:50]!r} appears twice")
        document[key] = value
    return document


def _check_size(text: str | bytes) -> None:
    """Refuse more lists, objects or values than any certificate has, before making them."""
    check_limit("characters of JSON", len(text), MAX_JSON_LENGTH, "No certificate is so large.")
    for mark, limit in _MAX_MARKS.items():
        count = text.count(mark) if isinstance(text, str) else text.count(mark.encode())
        check_limit(f"of {mark!r} in the JSON", count, limit, "This is not a certificate.")


def _parse(text: str | bytes) -> dict[str, Json]:
    """Parse one JSON object, however it was encoded."""
    if not isinstance(text, str | bytes | bytearray):
        raise invalid("text", text, "JSON as str or bytes, such as Path(name).read_bytes()")
    _check_size(text)
    if isinstance(text, str):
        # The second is a UTF-8 byte-order mark as Windows' default encoding reads it.
        text = text.removeprefix("\ufeff").removeprefix("\xef\xbb\xbf")
    try:
        document = json.loads(text, object_pairs_hook=_unique_keys)
    except RecursionError:
        raise ValueError("This JSON is nested too deeply to be a certificate.") from None
    except ValueError as error:
        raise ValueError(
            f"This is not valid JSON: {error}. It may be truncated. Pass the whole text that "
            "to_json() wrote, not the name of its file."
        ) from None
    if not isinstance(document, dict):
        raise invalid("A certificate", document, "a JSON object")
    return document


def load(kind: str, text: str | bytes) -> State:
    """Read a file of any released version, and return its state as of the current one."""
    document = _parse(text)
    if "schema_version" not in document:
        raise ValueError("This JSON has no schema_version. Write it with to_json(), not to_dict().")
    version = read_count("schema_version", document.pop("schema_version"))
    check_version(version)
    stored_kind = document.pop("kind", None)
    if stored_kind != kind:
        wanted = f"{kind!r} (use the from_json of the class that wrote the file)"
        raise invalid("kind", stored_kind, wanted)
    state = read_fields(FIELDS[kind, version], document, "This file")
    return upgrade(state, version, kind=kind)


@contextmanager
def recomputing() -> Iterator[None]:
    """Compute from stored counts. Those of an edited file may not fit one another."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (LookupError, TypeError, ArithmeticError, StopIteration) as error:
        raise ValueError(
            f"The certificate's counts do not fit one another ({error}). Use the file as "
            "to_json() wrote it."
        ) from error


def raise_if_any(faults: list[str], remedy: str = "") -> None:
    """Raise the error of ``verify``, unless nothing is wrong."""
    if not faults:
        return
    listed = "; ".join(faults[:_MOST_FAULTS])
    if len(faults) > _MOST_FAULTS:
        listed += f"; and {len(faults) - _MOST_FAULTS:,} more"
    raise ValueError(f"The certificate does not verify: {listed}.{remedy}")


def _is_close(stored: object, computed: object, floor: float) -> bool:
    """Compare floats to a relative 1e-10 or an absolute `floor`, and all else exactly."""
    is_float = isinstance(computed, float | np.ndarray) and np.asarray(computed).dtype.kind == "f"
    if not is_float or stored is None:
        return _encode(stored) == _encode(computed)
    one = np.asarray(stored)
    other = np.asarray(computed)
    if one.shape != other.shape:
        return False
    return np.allclose(one, other, rtol=1e-10, atol=max(floor, 1e-300), equal_nan=True)


def _show(value: object) -> str:
    """Show enough digits of a figure to see how it differs."""
    if isinstance(value, np.ndarray):
        return np.array2string(value, threshold=8, precision=12, max_line_width=10**4)
    return str(value) if isinstance(value, float) else reprlib.repr(value)


def differences(
    stored: Mapping[str, object], computed: Mapping[str, object], floor: float = 0.0
) -> dict[str, str]:
    """Name each stored figure that is not as computed, and say how it differs."""
    wrong = {}
    for name, value in computed.items():
        # Logarithms near 0 have only an absolute accuracy. Bounds may be as small as they like.
        is_log = name.startswith(("log_", "kl"))
        if not _is_close(stored[name], value, 1e-12 if is_log else floor):
            wrong[name] = f"is {_show(stored[name])}, but recomputes to {_show(value)}"
    return wrong
