"""A run's plan as a queue of work: the questions, the tasks that they park, and the next task."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from ralph_git.errors import RalphError
from ralph_git.model.journal import Feedback, Round, TaskName
from ralph_git.model.run import Run
from ralph_git.model.verdict import PlanCounts
from ralph_git.plans.item import MAX_TITLE, Items, PlanItem
from ralph_git.plans.plan import count_items, dependencies, dependencies_with_parents, with_parts
from ralph_git.plans.waves import waves
from ralph_git.text import one_line


class Question(NamedTuple):
    round: Round  # that asked it
    position: int | None  # of its task; None if it had none
    answers: tuple[Feedback, ...]  # all the feedback that came after it
    parks: bool  # False once there is an answer, or the run was resumed

    @property
    def task(self) -> str:
        return self.round.task.title if self.round.task else ""

    @property
    def text(self) -> str:
        return self.round.reply.blocked


@dataclass(frozen=True)
class TaskQueue:
    items: Items = ()
    questions: tuple[Question, ...] = ()  # oldest first
    feedback: tuple[Feedback, ...] = ()  # all that is for this run, resolved or not
    unread_edit: str = ""  # why a person's edit of the plan could not be taken
    conflicts: tuple[str, ...] = ()  # the files in which a person's commits clash with the run's

    @property
    def unanswered(self) -> list[Question]:
        return [question for question in self.questions if not question.answers]

    @property
    def open_feedback(self) -> list[Feedback]:
        return [item for item in self.feedback if not item.resolved_by]

    @property
    def last_feedback(self) -> int:
        return max((item.number for item in self.feedback), default=0)

    @property
    def has_open_tasks(self) -> bool:
        return any(item.is_open for item in self.items)

    @property
    def left_out(self) -> list[str]:
        """The titles of the optional tasks that are not done."""
        return [item.title for item in self.items if item.optional and not item.done]

    @cached_property
    def counts(self) -> PlanCounts | None:
        """The plan's counts, with the task that the next round gets."""
        if not self.items:
            return None
        counts, title = count_items(self.items), self.next.title if self.next else None
        return PlanCounts(counts.open, counts.done, counts.optional, title)

    @cached_property
    def parked(self) -> set[int]:
        """The open tasks with a question, and those that cannot be finished without them."""
        return self._held_up_by([question for question in self.questions if question.parks])

    @cached_property
    def next(self) -> TaskName | None:
        """The task to work on: the first that is ready, by `_rank`."""
        ready = (
            n
            for n, item in enumerate(self.items)
            if item.is_open and n not in self.parked
            if not any(self.items[other].is_open for other in self._dependencies[n])
        )
        position = min(ready, key=self._rank, default=None)
        return None if position is None else _names(self.items)[position]

    @cached_property
    def open_tasks(self) -> dict[TaskName, int]:
        """The position of each open task."""
        return {name: n for n, name in enumerate(_names(self.items)) if self.items[n].is_open}

    @cached_property
    def ready_side_by_side(self) -> list[TaskName]:
        """The tasks of the first wave."""
        first = [] if self.cycle else waves(self.items)[:1]
        return [_names(self.items)[position] for wave in first for position in wave]

    @cached_property
    def cycle(self) -> str:
        """Why the tasks cannot run side by side, or an empty string."""
        try:
            waves(self.items)
        except RalphError as error:
            return error.first_line
        return ""

    def context_of(self, task: TaskName) -> str:
        return _context(self.items[self.open_tasks[task]])

    def find(self, task: TaskName, context: str) -> TaskName | None:
        """Return an open task's present name, which depends on the other tasks with its title."""
        names = (name for name in self.open_tasks if name.title == task.title)
        in_context = (name for name in names if self.context_of(name) == context)
        return next((name for name in in_context if name.repeat == task.repeat), None)

    def waiting_for(self, question: Question) -> list[str]:
        """Return the titles of the other tasks that cannot be finished without an answer."""
        held_up = self._held_up_by([question]) - {question.position}
        return [self.items[position].title for position in sorted(held_up)]

    def after_skipped(self) -> Iterator[tuple[PlanItem, PlanItem]]:
        """Yield each open task that depends on an optional one, with that one."""
        for item, others in zip(self.items, self._dependencies, strict=True):
            needed = (self.items[other] for other in others)
            yield from ((item, other) for other in needed if other.optional and not other.done)

    @cached_property
    def _dependencies(self) -> list[list[int]]:
        return dependencies(self.items)

    @cached_property
    def _needs(self) -> list[list[int]]:
        return dependencies_with_parents(self.items)

    @cached_property
    def _troubled(self) -> set[int]:
        """The tasks under a parent that has several questions, and so is likely to get more."""
        asked = (q.position for q in self.questions if q.parks and q.position is not None)
        parents = Counter(self._outermost(position) for position in asked)
        return {
            n for top, count in parents.items() if count > 1 for n in with_parts(self.items, top)
        }

    def _rank(self, position: int) -> tuple[bool, bool, float, int]:
        """Put a task last if it may be blocked too, or if something that it needs is not done."""
        lacks = not all(self.items[other].done for other in self._needs[position])
        return position in self._troubled, lacks, self.items[position].priority, position

    def _outermost(self, position: int) -> int:
        while (parent := self.items[position].parent) is not None:
            position = parent
        return position

    def _first_step(self, position: int) -> int:
        """Return the subtask that an agent takes when it is given this task, or else the task."""
        for part in with_parts(self.items, position):
            if self.items[part].parent == position and self.items[part].is_open:
                position = part
        return position

    def _held_up_by(self, questions: list[Question]) -> set[int]:
        asked = [question.position for question in questions if question.position is not None]
        pending = [*asked, *map(self._first_step, asked)]
        found = set[int]()
        while pending:
            if (position := pending.pop()) not in found and self.items[position].is_open:
                found.add(position)
                pending += self._followers[position]
        return found

    @cached_property
    def _followers(self) -> dict[int, list[int]]:
        """Map each task to those that wait for it: its dependents, their parts, and its parent."""
        followers = defaultdict[int, list[int]](list)
        for n, item in enumerate(self.items):
            for other in self._needs[n]:
                followers[other].append(n)
            if item.parent is not None:
                followers[n].append(item.parent)
        return followers


def build_queue(run: Run, items: Items, feedback: Sequence[Feedback]) -> TaskQueue:
    """Build the queue. It has each task's latest question until that task is done."""
    rounds, latest = (*run.inherited, *run.rounds), dict[TaskName | None, Question]()
    resumed_at = len(run.inherited) + run.rounds_at_last_start
    lost_attempts = {j.id for j in run.jobs.values() if j.attempt and j.state == "cancelled"}
    for index, round in enumerate(() if run.done else rounds):
        has_lost = index >= len(run.inherited) and round.job in lost_attempts
        if round.reply.blocked and not (round.dropped or has_lost):
            answers = tuple(item for item in feedback if item.number > round.last_feedback)
            position = _position_of(items, round.task)
            latest.pop(round.task, None)
            latest[round.task] = Question(
                round, position, answers, index >= resumed_at and not answers
            )
    questions = tuple(question for question in latest.values() if _matters(question, items))
    return TaskQueue(items, questions, tuple(feedback))


def _matters(question: Question, items: Items) -> bool:
    if question.round.task:
        return question.position is not None and items[question.position].is_open
    return not question.answers or any(not item.resolved_by for item in question.answers)


@lru_cache(maxsize=2)
def _names(items: Items) -> list[TaskName]:
    counts, seen, names = Counter(item.title for item in items), Counter[object](), []
    for item in items:
        key = item.title[:MAX_TITLE], _context(item) if counts[item.title] > 1 else ""
        names.append(TaskName(*key, repeat=seen[key]))
        seen[key] += 1
    return names


def _context(item: PlanItem) -> str:
    return " > ".join(one_line(part.strip("# "), 200) for part in item.context if part)


def _position_of(items: Items, name: TaskName | None) -> int | None:
    """Find a task again, in a plan that may have been edited since."""
    if not name:
        return None
    found = [n for n, item in enumerate(items) if _has_title(item, name.title)]
    found = [n for n in found if _context(items[n]) == name.context] or found
    return found[min(name.repeat, len(found) - 1)] if found else None


def _has_title(item: PlanItem, title: str) -> bool:
    """Return whether a task has this title, perhaps with a note that came with its tick."""
    note = item.title[:MAX_TITLE].removeprefix(title) if item.title.startswith(title) else "x"
    return not note or (item.done and not note.lstrip()[:1].isalnum())
