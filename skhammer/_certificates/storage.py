"""The JSON form of a record: strict to write, and only ever data to read."""

import json
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from typing import Any, NoReturn, TypeAlias

import numpy as np

from .._theory.checks import MAX_MEMBERS, Floats, Ints, check_limit, invalid
from .._theory.size_priors import CountPrior, FractionPrior, PowerPrior, SizePrior

SCHEMA_VERSION = 1
MAX_JSON_LENGTH = 2**28

Label: TypeAlias = str | int | float | bool

_SIZE_PRIORS: dict[str, Any] = {"power": PowerPrior, "fraction": FractionPrior, "count": CountPrior}
_NON_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist() if np.isfinite(value).all() else list(map(_encode, value.tolist()))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    for name, kind in _SIZE_PRIORS.items():
        if isinstance(value, kind):
            return {"type": name, **asdict(value)}
    return value


def dump(kind: str, values: Mapping[str, Any]) -> str:
    """Write one field to a line."""
    document = {"schema_version": SCHEMA_VERSION, "kind": kind, **values}
    lines = (
        f'  "{name}": {json.dumps(_encode(value), allow_nan=False)}'
        for name, value in document.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


_Reader = Callable[[str, Any], Any]


def _float(name: str, value: Any) -> float:
    if type(value) in (int, float) and abs(value) <= sys.float_info.max:
        return float(value)
    if type(value) is str and value in _NON_FINITE:
        return _NON_FINITE[value]
    raise invalid(name, value, "a number")


def _int(name: str, value: Any) -> int:
    if type(value) in (int, float) and 0 <= value < 2**63 and value == int(value):
        return int(value)
    raise invalid(name, value, "an integer from 0 up")


def _one_of(wanted: str, *types: type) -> _Reader:
    def read(name: str, value: Any) -> Any:
        if type(value) not in types:
            raise invalid(name, value, wanted)
        return value

    return read


def _list_of(item: _Reader, build: Callable[[list[Any]], Any]) -> _Reader:
    def read(name: str, value: Any) -> Any:
        if type(value) is not list:
            raise invalid(name, value, "a list")
        check_limit(f"entries in {name}", len(value), MAX_MEMBERS, "This is not a certificate.")
        each = f"Each entry of {name}"
        return build([item(each, entry) for entry in value])

    return read


def _size_prior(name: str, value: Any) -> Any:
    if value == "harmonic":
        return value
    for tag, kind in _SIZE_PRIORS.items():
        keys = [field.name for field in fields(kind)]
        if type(value) is dict and value.get("type") == tag and value.keys() == {"type", *keys}:
            try:
                return kind(**{key: value[key] for key in keys})
            except ValueError as error:
                raise ValueError(f"In {name}, {error}") from None
    raise invalid(name, value, "'harmonic', or an object of type 'power', 'fraction' or 'count'")


_text = _one_of("a string", str)
_READERS: dict[Any, _Reader] = {
    float: _float,
    float | None: lambda name, value: None if value is None else _float(name, value),
    int: _int,
    str: _text,
    bool: _one_of("true or false", bool),
    Floats: _list_of(_float, lambda items: np.array(items, dtype=np.float64)),
    Ints: _list_of(_int, lambda items: np.array(items, dtype=np.int64)),
    tuple[str, ...]: _list_of(_text, tuple),
    tuple[Label, ...]: _list_of(_one_of("a label", str, int, float, bool), tuple),
    SizePrior: _size_prior,
}


def _refuse_constant(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not strict JSON")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for key, value in pairs:
        if key in document:
            raise ValueError(f"the key {key[:50]!r} appears twice")
        document[key] = value
    return document


def _parse(text: Any) -> dict[str, Any]:
    if not isinstance(text, str | bytes | bytearray):
        raise invalid("text", text, "JSON as str or bytes, such as Path(name).read_bytes()")
    check_limit("characters of JSON", len(text), MAX_JSON_LENGTH, "No certificate is so large.")
    if isinstance(text, str):
        # The second is a UTF-8 byte-order mark as Windows' default encoding reads it.
        text = text.removeprefix("\ufeff").removeprefix("\xef\xbb\xbf")
    try:
        document = json.loads(text, parse_constant=_refuse_constant, object_pairs_hook=_unique_keys)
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


def load(record_type: Any, text: Any) -> dict[str, Any]:
    """Return the fields of `record_type` that the text holds, each of its declared type."""
    document = _parse(text)
    if "schema_version" not in document:
        raise ValueError("This JSON has no schema_version. Write it with to_json(), not to_dict().")
    version = _int("schema_version", document.pop("schema_version"))
    if version != SCHEMA_VERSION:
        raise ValueError(
            f"This file has schema_version {version}, and this skhammer reads version "
            f"{SCHEMA_VERSION}. Upgrade skhammer to open a newer file."
        )
    kind = document.pop("kind", None)
    if kind != record_type.__name__:
        wanted = f"{record_type.__name__!r} (use the from_json of the class that wrote the file)"
        raise invalid("kind", kind, wanted)
    types = {field.name: field.type for field in fields(record_type)}
    for problem, names in (
        ("lacks the", types.keys() - document.keys()),
        ("has an unknown", document.keys() - types.keys()),
    ):
        if names:
            raise ValueError(
                f"This file {problem} field {min(names)[:50]!r}. Use it as to_json() wrote it."
            )
    return {name: _READERS[kind](name, document[name]) for name, kind in types.items()}
