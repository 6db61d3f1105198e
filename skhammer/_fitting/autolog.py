"""Keep MLflow's autolog from logging each fit within a hammer's."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


class _Pause:
    """One pause for the whole process, which ends when the last of its users leaves.

    MLflow's ``disable_autologging`` sets a global flag, and clears it on leaving whatever it was
    before. So it must not be left while another fit is under way, nor entered inside the user's.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._entered = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        utils = sys.modules.get("mlflow.utils.autologging_utils")
        if utils is None or not hasattr(utils, "disable_autologging"):
            yield
            return
        with self._lock:
            # Nothing public tells whether it is disabled already.
            if not getattr(utils, "_AUTOLOGGING_GLOBALLY_DISABLED", False):
                self._entered.enter_context(utils.disable_autologging())
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._entered.close()


without_autolog = _Pause()
