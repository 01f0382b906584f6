"""The store of a job's loop, which has the coordinator do the recording."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from msgspec import structs

from ralph_git.errors import RalphError
from ralph_git.events import EventBus, RoundEnded
from ralph_git.git import pack
from ralph_git.history import plan_edits
from ralph_git.history.branch import RoundBase
from ralph_git.history.files import CHECKS, MESSAGE, OUTPUT, PROMPT, SYSTEM
from ralph_git.history.store import RunStore
from ralph_git.model import replay
from ralph_git.model.cancel import CANCELLED, Cancelled
from ralph_git.model.journal import End, Round
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.model.verdict import Verdict
from ralph_git.plans.item import Items
from ralph_git.plans.plan import parse_plan
from ralph_git.plans.queue import TaskQueue, build_queue
from ralph_git.workers.link import Assignment, Link, Upload
from ralph_git.workers.reporter import Reporter
from ralph_git.workspace.workspace import Workspace

_MAX_UPLOAD = 20_000_000  # bytes from the end of each log


class WorkerStore(RunStore):
    def __init__(
        self,
        workspace: Workspace,
        assignment: Assignment,
        link: Link,
        reporter: Reporter,
    ) -> None:
        super().__init__(workspace, assignment.run.name, EventBus(reporter))
        self._link, self._reporter = link, reporter
        self._is_remote = not assignment.checkout

    def steering_lock(self) -> AbstractContextManager[object]:
        return nullcontext()

    def next_queue(self, run: Run) -> TaskQueue:
        items: Items = ()
        with suppress(RalphError):  # the gate says why
            if text := plan_edits.committed_text(self.repo, run):
                items = parse_plan(text, run.plan)
        return build_queue(run, items, self._link.feedback())

    def begin_round(self, run: Run) -> Run:
        self._reporter.send()  # another job may just have hit a limit
        if not (granted := self._link.begin_round()):
            raise Cancelled(CANCELLED)
        return granted

    def record_round(self, run: Run, round: Round, base: RoundBase, is_last: bool) -> Run:
        self._prepare_move(base.head, round.committed_tree)
        self._reporter.send()
        written = [round.before, round.tree, round.committed_tree, round.attempt, base.parent]
        written += [*base.unmerged, round.baseline.tree if round.baseline else ""]
        upload = self._upload(run, written, round.verdict, round.number)
        commit, data = self._link.record_round(round, base, upload)
        pack.unpack(self.repo, data)
        run = replay.apply(run, structs.replace(round, commit=commit))
        self._move_branch(run, base.head, base.branch_tip, f"round {round.number}")
        self._events.emit(RoundEnded(run))
        return run

    def record_verdict(self, run: Run, verdict: Verdict, usage: Usage) -> None:
        self._link.record_verdict(verdict, usage, self._upload(run, [], verdict))

    def record_end(self, run: Run, end: End) -> Run:
        return replay.apply(run, end)

    def record_branch_move(self, run: Run, usage: Usage) -> Run:
        return replay.apply(
            run, End(outcome="stalled", reason="its work tree was moved off its branch")
        )

    def _upload(
        self, run: Run, written: Iterable[str], verdict: Verdict | None, number: int = 0
    ) -> Upload:
        if not self._is_remote:
            return Upload()
        wanted = filter(None, (*written, *(verdict.stored_results if verdict else ())))
        data = pack.pack(self.repo, wanted, known=[run.tip, self.repo.tree_of(run.tip)])
        kinds = (PROMPT, SYSTEM, OUTPUT, MESSAGE, CHECKS) if number else ()
        paths = ((kind, self.files.path(number, kind)) for kind in kinds)
        return Upload(data, tuple((kind, _tail(path)) for kind, path in paths if path.exists()))


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _MAX_UPLOAD, 0))
        return file.read()
