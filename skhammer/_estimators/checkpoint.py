"""The file in which `cross_certify` keeps each finished repeat: a heading, then a line for each."""

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from itertools import islice
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .. import _validation as validation
from .._certificate.storage import provenance
from .._certificate.storage.schema import read_count, read_number
from .._checks.hashes import sample_keys
from .._data.dataset import Dataset
from .._evaluation.certificate import Certificate
from .._fitting.wrappers import layers
from .._metrics import ERROR
from .._metrics.methods import RATIO
from .._typing import Classifier, Estimator, Params

_KIND = "cross_certify"
_VERSION = 2  # A heading of version 1 has no settings.
_NO_EFFECT = ("n_jobs", "verbose", "pre_dispatch", "memory", "random_state", "return_train_score")
_MOST_SETTINGS = 10_000
_BEFORE_THE_DRAW = ("loss", "delta", "n_choices", "classes")
_ANOTHER_RUN = "is of another estimator, data, params, n_repeats or test_size"


class Repeat(NamedTuple):
    """What is kept of one repeat."""

    certificate: Certificate
    test_risk: float
    fit_time: float


def _plain_settings(estimator: Estimator, data: Dataset, settings: Params) -> dict[str, str]:
    """Spell out what is cheap to compare. Running a repeat again checks the rest."""
    digest = hashlib.sha256()
    for column in sample_keys(data.X, None), data.codes, data.groups:
        if column is not None:
            digest.update(column.astype("<i8").tobytes())
    plain = {name: str(value) for name, value in settings.items()}
    run = {"call": str(plain), "data": digest.hexdigest(), "params": str(sorted(data.params[0]))}
    return run | dict(islice(_settings_of("estimator", estimator), _MOST_SETTINGS))


def _without_default_class(run: dict[str, str], label: object) -> dict[str, str]:
    """Spell the settings as a file has them from when this label was the default ``pos_label``."""
    earlier = run | {"call": run["call"].replace(f", 'pos_label': {str(label)!r}", "")}
    for name, value in run.items():
        if name.endswith("__pos_label") and value == str(label):
            earlier[name] = "NoneType"
    return earlier


def _settings_of(name: str, value: Any) -> Iterator[tuple[str, str]]:  # noqa: ANN401
    """Yield a parameter's value or its type, and then those of its parts, such as a grid's."""
    if isinstance(value, str | int | float | np.number | range) or is_dataclass(value):
        yield name, str(value)
        return
    yield name, type(value).__name__
    parts: Mapping[Any, object] = {}
    if isinstance(value, type | FunctionType):
        yield f"{name} name", value.__name__
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"{name} values", hashlib.sha256(str(value.tolist()).encode()).hexdigest()
    elif isinstance(value, list | tuple | np.ndarray):
        yield f"{name} length", str(len(value))
        parts = dict(enumerate(value))
    elif isinstance(value, set):
        yield f"{name} members", str(sorted(map(str, value)))
    elif isinstance(value, Mapping):
        yield f"{name} keys", str(sorted(map(str, value)))
        parts = value
    elif hasattr(value, "get_params"):
        parameters = value.get_params(deep=False)
        parts = {key: parameters[key] for key in parameters if not key.endswith(_NO_EFFECT)}
    elif type(value).__module__.startswith(("sklearn.", "scipy.")):  # A splitter, a distribution.
        parts = {key: part for key, part in vars(value).items() if not key.startswith("_")}
    for key, part in parts.items():
        yield from _settings_of(f"{name}__{key}", part)


def _is_same_repeat(stored: Repeat, again: Repeat) -> bool:
    """Compare the members' mistakes. Another release may draw or bound otherwise."""
    old = json.loads(stored.certificate.to_json())
    new = json.loads(again.certificate.to_json())
    for name in _BEFORE_THE_DRAW:
        if old[name] != new[name]:
            return False
    is_same_member = old["member"] == new["member"]
    old_digest = stored.certificate._evidence.detail(provenance.KEY).get("digest")
    new_digest = again.certificate._evidence.detail(provenance.KEY).get("digest")
    if is_same_member and old_digest not in (None, new_digest):
        return False
    if (old["unit"], new["unit"]) == ("group", "row"):  # It took one group per row for groups.
        return True
    if (old["unit"], old["member_samples"]) != (new["unit"], new["member_samples"]):
        return False
    if new["method"] == RATIO and old["method"] != RATIO:
        return True  # Its release weighed the groups' rows otherwise.
    if is_same_member and not _are_close(stored.test_risk, again.test_risk):
        return False
    return _are_close(old["member_losses"], new["member_losses"])


def _is_led_by_scoring(model: Classifier) -> bool:
    hammer = layers(model, fitted=False)[-1]
    if getattr(hammer, "scoring", None) is None:
        return False
    return hammer.metrics is None or len(hammer.metrics) == 0


def _are_close(old: object, new: object) -> bool:
    return np.allclose(np.array(old, dtype=float), np.array(new, dtype=float), equal_nan=True)


class Checkpoint:
    """Reads the repeats that a file holds, and appends to it. It never replaces another file."""

    def __init__(
        self,
        path: object,
        estimator: Estimator,
        data: Dataset,
        settings: Params,
        seed: int,
        *,
        seed_is_fixed: bool,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise validation.invalid("checkpoint", path, "the path of a file, or None")
        self.path = Path(path)
        self.seed = seed
        self.repeats: dict[int, Repeat] = {}
        self._torn_bytes = 0  # Of a last line that was cut off as it was written.
        run = _plain_settings(estimator, data, settings)
        try:
            with self.path.open("a+b") as file:  # A path that cannot be written fails before a fit.
                file.seek(0)
                first_line = file.readline(2**24)
                if first_line:
                    earlier = _without_default_class(run, data.classes[-1])
                    self._read_heading(first_line, [run, earlier], seed_is_fixed)
                    self._read_repeats(file.readlines())
        except OSError as error:
            raise ValueError(
                f"Cannot use the checkpoint {str(self.path)!r}: {error.strerror}. Pass a file in a "
                "folder that exists and can be written."
            ) from error
        if not first_line:
            self._append({"kind": _KIND, "version": _VERSION, "seed": str(seed), "settings": run})

    def confirm(
        self, model: Classifier, run_repeat: Callable[[Classifier, int], Repeat]
    ) -> Classifier:
        """Run the first stored repeat again, and raise ValueError if it comes out otherwise.

        Return the model for the other repeats, whose bounds are then on the same metric.
        """
        if not self.repeats:
            return model
        index = min(self.repeats)
        stored = self.repeats[index]
        again = run_repeat(model, index)
        is_led_otherwise = stored.certificate.loss != again.certificate.loss
        was_by_error = stored.certificate.loss == ERROR.name
        keeps_old_lead = is_led_otherwise and was_by_error and _is_led_by_scoring(model)
        if keeps_old_lead:
            model = clone(model)
            layers(model, fitted=False)[-1].set_params(metrics=ERROR.name)
            again = run_repeat(model, index)
        if not _is_same_repeat(stored, again):
            raise self._refuse(
                f"{_ANOTHER_RUN}, or the estimator's fit is not repeatable: repeat {index} was run "
                "again, and came out otherwise"
            )
        if keeps_old_lead:
            validation.warn(
                f"The checkpoint {str(self.path)!r} is from a release in which scoring did not "
                "lead. It goes on as it began, so each bound is on the error rate. For bounds on "
                "the score, pass another checkpoint."
            )
        return model

    def add(self, index: int, repeat: Repeat) -> None:
        """Put a repeat on the disk."""
        stored = {
            "repeat": index,
            "test_risk": "nan" if math.isnan(repeat.test_risk) else repeat.test_risk,
            "fit_time": repeat.fit_time,
            "certificate": json.loads(repeat.certificate.to_json()),
        }
        self._append(stored)

    def _refuse(self, why: str) -> ValueError:
        return ValueError(
            f"The checkpoint {str(self.path)!r} {why}. Pass another checkpoint, or delete this one "
            "to start again."
        )

    def _read_heading(self, line: bytes, runs: list[dict[str, str]], seed_is_fixed: bool) -> None:
        """Refuse a file of anything else, and take on its seed where the user gave none."""
        try:
            heading = json.loads(line.decode("utf-8-sig"))
            is_known = heading["kind"] == _KIND and heading["version"] in (1, _VERSION)
            seed = int(heading["seed"])
            settings = dict(heading.get("settings", {}))
        except (ValueError, TypeError, KeyError, RecursionError, OverflowError):
            raise self._refuse("is not a file as cross_certify writes them") from None
        if not is_known or seed < 0:
            raise self._refuse("is of another kind, or from a later skhammer")
        for name, value in settings.items():
            # An upgrade may add or drop a parameter.
            if all(run.get(name, value) != value for run in runs):
                raise self._refuse(f"{_ANOTHER_RUN}: it differs in {name}")
        if seed_is_fixed and seed != self.seed:
            raise self._refuse(f"is of another random_state, {seed}")
        self.seed = seed

    def _read_repeats(self, lines: list[bytes]) -> None:
        for number, line in enumerate(lines, 2):
            if not line.strip():
                continue
            try:
                stored = json.loads(line)
                repeat = Repeat(
                    Certificate.from_json(json.dumps(stored["certificate"])),
                    read_number("test_risk", stored["test_risk"]),
                    read_number("fit_time", stored["fit_time"]),
                )
                self.repeats.setdefault(read_count("repeat", stored["repeat"]), repeat)
            except (ValueError, TypeError, KeyError, RecursionError) as error:
                if line.endswith(b"\n"):
                    raise ValueError(
                        f"Line {number} of the checkpoint {str(self.path)!r} cannot be read "
                        f"({error}). Delete that line, and its repeat will run again."
                    ) from None
                self._torn_bytes = len(line)

    def _append(self, stored: dict[str, Any]) -> None:
        """Write a line, after mending the end that an interrupt left."""
        with self.path.open("a+b") as file:
            size = file.seek(0, os.SEEK_END) - self._torn_bytes
            file.truncate(size)
            self._torn_bytes = 0
            file.seek(max(size - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                file.write(b"\n")
            file.write(f"{json.dumps(stored)}\n".encode())
            file.flush()
            os.fsync(file.fileno())
