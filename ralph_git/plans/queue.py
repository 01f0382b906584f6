"""A run's plan as a queue of work: the questions, the tasks that they park, and the next task."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ralph_git.model.journal import Feedback, Round, TaskName
from ralph_git.model.run import Run
from ralph_git.model.verdict import PlanCounts
from ralph_git.plans.item import Items, PlanItem
from ralph_git.plans.plan import count_items, dependencies

_MAX_TITLE = 2000  # characters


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
        """The task to work on. One that depends on a skipped task comes last."""
        items, waits_for = self.items, self._dependencies
        ready = [
            (not all(items[other].done for other in waits_for[n]), item.priority, n)
            for n, item in enumerate(items)
            if item.is_open and n not in self.parked
            if not any(items[other].is_open for other in waits_for[n])
        ]
        return _name_of(items, min(ready)[-1]) if ready else None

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

    def _held_up_by(self, questions: list[Question]) -> set[int]:
        pending = [question.position for question in questions if question.position is not None]
        found = set[int]()
        while pending:
            if (position := pending.pop()) not in found and self.items[position].is_open:
                found.add(position)
                pending += self._followers[position]
        return found

    @cached_property
    def _followers(self) -> dict[int, list[int]]:
        """Map each task to those that wait for it: its dependents, their parts, and its parent."""
        followers, inherited = defaultdict[int, list[int]](list), list[list[int]]()
        for n, item in enumerate(self.items):
            inherited.append(
                self._dependencies[n] + ([] if item.parent is None else inherited[item.parent])
            )
            for other in inherited[n]:
                followers[other].append(n)
            if item.parent is not None:
                followers[n].append(item.parent)
        return followers


def build_queue(run: Run, items: Items, feedback: Sequence[Feedback]) -> TaskQueue:
    """Build the queue. It has each task's latest question until that task is done."""
    rounds, latest = (*run.inherited, *run.rounds), dict[TaskName | None, Question]()
    resumed_at = len(run.inherited) + run.rounds_at_last_start
    for index, round in enumerate(() if run.done else rounds):
        if round.reply.blocked and not round.dropped:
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


def _name_of(items: Items, position: int) -> TaskName:
    title = items[position].title[:_MAX_TITLE]
    return TaskName(title, sum(_has_title(item, title) for item in items[:position]))


def _position_of(items: Items, name: TaskName | None) -> int | None:
    """Find a task again, in a plan that may have been edited since."""
    if not name:
        return None
    found = [n for n, item in enumerate(items) if _has_title(item, name.title)]
    return found[min(name.repeat, len(found) - 1)] if found else None


def _has_title(item: PlanItem, title: str) -> bool:
    """Return whether a task has this title, perhaps with a note that came with its tick."""
    note = item.title[:_MAX_TITLE].removeprefix(title) if item.title.startswith(title) else "x"
    return not note or (item.done and not note.lstrip()[:1].isalnum())
