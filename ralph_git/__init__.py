"""Runs a coding agent in a loop, with one commit a round, until the checks pass.

The names in `__all__` are public, and docs/python.md describes them. All other names may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ralph_git.errors import RalphError, StorageError

__all__ = [
    "AgentOutput",
    "CancelToken",
    "CheckSummary",
    "Event",
    "InfoEvent",
    "JobEvent",
    "RalphError",
    "RoundEnded",
    "RoundStarted",
    "RunSummary",
    "StorageError",
    "WarningEvent",
    "check",
    "load_run",
    "run",
]

if TYPE_CHECKING:
    from ralph_git.api import check, load_run, run
    from ralph_git.events import (
        AgentOutput,
        Event,
        InfoEvent,
        JobEvent,
        RoundEnded,
        RoundStarted,
        WarningEvent,
    )
    from ralph_git.model.cancel import CancelToken
    from ralph_git.report.summary import CheckSummary, RunSummary
else:

    def __getattr__(name: str) -> object:
        """Import the rest on first use, so that `ralph --help` and this import stay quick."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = (import_module(f"{__name__}.{module}") for module in ("events", "api"))
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__() -> list[str]:
        return __all__
