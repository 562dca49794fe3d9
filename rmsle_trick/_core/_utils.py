"""Optional imports and warnings."""

import importlib
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType, ModuleType

# Maps a topic to its latest warning.
WarningLog = dict[str, Warning]

_active_log: ContextVar[WarningLog | None] = ContextVar("warning_log", default=None)
_LIBRARY_PACKAGES = {"rmsle_trick", "sklearn", "joblib", "contextlib"}


def import_extra(module_name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(
            f"This needs {module_name.partition('.')[0]}, which comes with the extra "
            f'rmsle_trick[{extra}]. In a clone, run: pip install ".[{extra}]"'
        ) from error


def warn_user(topic: str, warning: Warning) -> None:
    """Issue a warning that points at the user's line, or add it to the active log."""
    log = _active_log.get()
    if log is not None:
        log[topic] = warning
        return
    frame: FrameType | None = sys._getframe()
    stack_level = 1
    while frame:
        module_name = str(frame.f_globals.get("__name__"))
        if module_name.partition(".")[0] not in _LIBRARY_PACKAGES:
            break
        frame, stack_level = frame.f_back, stack_level + 1
    warnings.warn(warning, stacklevel=stack_level)


@contextmanager
def record_warnings() -> Iterator[WarningLog]:
    """Collect the warnings of `warn_user` instead of issuing them."""
    log: WarningLog = {}
    token = _active_log.set(log)
    try:
        yield log
    finally:
        _active_log.reset(token)


def issue_warnings(log: WarningLog) -> None:
    for topic, warning in log.items():
        warn_user(topic, warning)


@contextmanager
def deduplicate_warnings() -> Iterator[None]:
    """Issue one warning per topic, the latest, when the block succeeds."""
    with record_warnings() as log:
        yield
    issue_warnings(log)
