"""The finished jobs that cannot land for now, such as for a person's files in their way."""

import time
from contextlib import suppress

from ralph_git.errors import RalphError
from ralph_git.model.journal import CheckoutState, End, Job
from ralph_git.text import one_line
from ralph_git.workspace.checkout import checkout_state
from ralph_git.workspace.workspace import Workspace

_RETRY_INTERVAL = 2.0  # seconds between looks at the checkout


class HeldUp:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._reasons = workspace, dict[int, str]()
        self._checkout: CheckoutState | None = None
        self._last_look = 0.0

    def __contains__(self, job: int) -> bool:
        return job in self._reasons

    def add(self, job: Job, error: RalphError) -> None:
        title, cause = one_line(job.title, 80), f"{error.first_line} {error.hint}"
        self._reasons[job.id] = reason = f"{title} is finished, but cannot land: {cause}"
        self._checkout = self._present_state()
        self._workspace.warn_once(reason)

    def retry_if_changed(self, at_once: bool) -> None:
        """Let all jobs try again once anything in the checkout has changed."""
        if self._reasons and (at_once or time.monotonic() > self._last_look + _RETRY_INTERVAL):
            self._last_look = time.monotonic()
            if self._present_state() != self._checkout:
                self._reasons.clear()

    def _present_state(self) -> CheckoutState | None:
        with suppress(RalphError):  # it has unresolved conflicts
            return checkout_state(self._workspace)
        return None

    @property
    def end(self) -> End | None:
        """The run's end, for when nothing else is left to do."""
        reason = next(iter(self._reasons.values()), "")
        return End(outcome="blocked", reason=reason, failure_kind="checkout") if reason else None
