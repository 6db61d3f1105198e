"""Keep a pool's fitted models in a temporary file, for ``keep_pool=False``."""

import gc
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import FunctionType
from typing import IO

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._data.dataset import Dataset
from .._typing import Classifier, Rows
from .jobs import Fitted, Outcome
from .pool import Models
from .predictions import member_input, predict_rows
from .schedules import Member

_GARBAGE = 2**23  # Bytes of cached models that may wait for the collector.
_PROBE_ROWS = 256


class _Writer(pickle.Pickler):
    """Leaves in memory what must stay itself, and refuses what would clean up after itself."""

    shared: dict[int, object]

    def persistent_id(self, value: object) -> int | None:
        kind = type(value)
        if kind is object or isinstance(value, FrozenEstimator | FunctionType | type):
            self.shared[id(value)] = value
            return id(value)
        default = kind.__getstate__ is object.__getstate__ and kind.__reduce__ is object.__reduce__
        if kind is weakref.finalize or (default and hasattr(kind, "__del__")):
            raise pickle.PicklingError(f"A {kind.__name__} may own files that would be deleted.")
        return None


class _Reader(pickle.Unpickler):
    shared: dict[int, object]

    def persistent_load(self, key: int) -> object:
        return self.shared[key]


class ModelCache(Models):
    """Keeps the models in a temporary file. One that cannot be put there stays in memory."""

    def __init__(self, file: IO[bytes], data: Dataset) -> None:
        super().__init__()
        self._file = file
        self._data = data
        self._places: dict[int, int] = {}
        self._shared: dict[int, object] = {}
        self._reopens: dict[int, bool] = {}  # By candidate.
        self._last: weakref.ref[Classifier] | None = None
        self._collected_at = 0

    def _collect(self, end: int) -> None:
        """A model that refers to itself is freed only by the garbage collector."""
        last_is_alive = self._last is not None and self._last() is not None
        if last_is_alive and end - self._collected_at > _GARBAGE:
            gc.collect()
            self._collected_at = end

    def _write(self, member: int, model: Classifier) -> None:
        self._places[member] = self._file.seek(0, 2)
        self._collect(self._places[member])
        writer = _Writer(self._file, protocol=5)
        writer.shared = self._shared
        writer.dump(model)
        self._file.flush()

    def _read(self, member: int) -> Classifier:
        self._file.seek(self._places[member])
        reader = _Reader(self._file)
        reader.shared = self._shared
        return reader.load()

    def _predicts_alike(self, member: Member, model: Classifier, columns: Rows | None) -> bool:
        """Tell whether a model that is read back predicts some held-out rows as it did."""
        assert member.test is not None
        rows = np.sort(member.test)[:_PROBE_ROWS]
        data = replace(self._data, X=member_input(self._data.X, columns))
        now = predict_rows(self._read(member.number), data, rows)
        before = predict_rows(model, data, rows)
        return np.array_equal(now.predicted, before.predicted)

    def add(self, member: Member, outcome: Outcome) -> None:
        """Let go of a model once it is safe in the file. Each candidate's first is read back."""
        super().add(member, outcome)
        if not isinstance(outcome, Fitted) or outcome.model is None:
            return
        if not self._reopens.get(member.candidate, True):
            return
        reopens = False
        with suppress(Exception):  # A lock, a device, or a full disk.
            self._write(member.number, outcome.model)
            was_tried = member.candidate in self._reopens
            reopens = was_tried or self._predicts_alike(member, outcome.model, outcome.columns)
            self._last = weakref.ref(outcome.model)
        self._reopens[member.candidate] = reopens
        if reopens:
            super().add(member, replace(outcome, model=None))

    def get(self, member: int) -> Classifier | None:
        model = super().get(member)
        if model is None and member in self._places:
            return self._read(member)
        return model


@contextmanager
def open_models(data: Dataset, *, on_disk: bool) -> Iterator[Models]:
    """Provide a cache that leaves nothing behind, if it is wanted and a file can be had."""
    file = None
    if on_disk:
        with suppress(OSError):
            file = tempfile.TemporaryFile()  # noqa: SIM115
    if file is None:
        yield Models()
        return
    try:
        yield ModelCache(file, data)
    finally:
        with suppress(OSError):  # A full disk fails once more, in closing.
            file.close()
