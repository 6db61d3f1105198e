"""The file in which `cross_certify` keeps each finished repeat: a heading, then a line for each."""

import json
import math
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sklearn.base import clone

from .. import _validation as validation
from .._certificate.io.schema import read_count, read_number
from .._checks.fingerprints import fingerprint, is_same
from .._checks.released_fingerprints import released_run_fingerprint
from .._data.dataset import Dataset
from .._evaluation.certificate import Certificate
from .._typing import Estimator, Params

_KIND, _VERSION = "cross_certify", 1
_OTHER_FILE = "Pass another checkpoint, or delete this one to start again."


class Repeat(NamedTuple):
    """What is kept of one repeat."""

    certificate: Certificate
    test_risk: float
    fit_time: float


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
        self.path, self.seed = Path(path), seed
        self.repeats: dict[int, Repeat] = {}
        rows = data.X, data.codes, data.metrics.classes, data.groups, data.params
        run = fingerprint([clone(estimator), rows, settings])  # All but the seed.
        released = partial(released_run_fingerprint, estimator, data, settings)
        try:
            with self.path.open("a+b") as file:  # A path that cannot be written fails before a fit.
                file.seek(0)
                start = file.readline(2**16)
                self._check_heading(
                    start, partial(is_same, now=run, released=released), seed_is_fixed
                )
                lines = file.readlines()
                if self._read(lines):
                    file.truncate(file.tell() - len(lines.pop()))
        except OSError as error:
            raise ValueError(
                f"Cannot use the checkpoint {str(self.path)!r}: {error.strerror}. Pass a file in a "
                "folder that exists and can be written."
            ) from error
        if not start:
            heading = {"kind": _KIND, "version": _VERSION, "run": run, "seed": str(seed)}
            self._append(json.dumps(heading))
        elif not [start, *lines][-1].endswith(b"\n"):
            self._append("")

    def _refuse(self, why: str) -> ValueError:
        return ValueError(f"The checkpoint {str(self.path)!r} {why}. {_OTHER_FILE}")

    def _check_heading(
        self, line: bytes, is_this_run: Callable[[str], bool], seed_is_fixed: bool
    ) -> None:
        """Refuse a file of anything else, and take on its seed where the user gave none."""
        if not line:
            return
        try:
            heading = json.loads(line.decode("utf-8-sig"))
            form, stored, seed = (
                (heading["kind"], heading["version"]),
                heading["run"],
                int(heading["seed"]),
            )
        except (ValueError, TypeError, KeyError, RecursionError, OverflowError):
            raise self._refuse("is not a file as cross_certify writes them") from None
        if form != (_KIND, _VERSION) or seed < 0:
            raise self._refuse("is of another kind, or from a later skhammer")
        if not is_this_run(str(stored)):
            raise self._refuse("is of another estimator, data, params, n_repeats or test_size")
        if seed_is_fixed and seed != self.seed:
            raise self._refuse(f"is of another random_state, {seed}")
        self.seed = seed

    def _read(self, lines: list[bytes]) -> bool:
        """Read the repeats, and tell whether the last line was cut off as it was written."""
        for number, line in enumerate(lines, 2):
            if not line.strip():
                continue
            try:
                stored = json.loads(line)
                certificate = Certificate.from_json(json.dumps(stored["certificate"]))
                figures = (read_number(name, stored[name]) for name in ("test_risk", "fit_time"))
                repeat = Repeat(certificate, *figures)
                self.repeats.setdefault(read_count("repeat", stored["repeat"]), repeat)
            except (ValueError, TypeError, KeyError, RecursionError) as error:
                if not line.endswith(b"\n"):
                    return True
                raise ValueError(
                    f"Line {number} of the checkpoint {str(self.path)!r} cannot be read ({error}). "
                    "Delete that line, and its repeat will run again."
                ) from None
        return False

    def _append(self, line: str) -> None:
        with self.path.open("ab") as file:
            file.write(f"{line}\n".encode())
            file.flush()
            os.fsync(file.fileno())

    def add(self, index: int, repeat: Repeat) -> None:
        """Put a repeat on the disk."""
        risk = "nan" if math.isnan(repeat.test_risk) else repeat.test_risk
        stored = {"repeat": index, "test_risk": risk, "fit_time": repeat.fit_time}
        self._append(json.dumps(stored | {"certificate": json.loads(repeat.certificate.to_json())}))
