"""Running the commands of a review's points on a commit. They are a model's text."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from msgspec import structs

from ralph_git.events import CheckStarted
from ralph_git.gate.checks import CheckRunner
from ralph_git.gate.pipes import keeping_status
from ralph_git.gate.unrunnable import why_unrunnable
from ralph_git.model.review import Point
from ralph_git.text import head_and_tail
from ralph_git.workspace import review_files
from ralph_git.workspace.check_tree import CheckPlace
from ralph_git.workspace.commands import CommandResult

_TIME_LIMIT = 300.0  # seconds for one command, unless --verify-timeout is less
_TRIES = 3  # in each of which a command has to fail, to count as a finding
_MAX_COMMANDS = 60  # of one review


@dataclass
class PointRunner:
    """Judges points by their commands, on one tree."""

    runner: CheckRunner
    place: CheckPlace
    tree: str
    files: str  # the commit of the review's scripts
    _has_run: bool = False

    def judge(self, points: Iterable[Point]) -> list[Point]:
        """Give a review's new points their status."""
        every = list(points)
        broken_first = sorted(every, key=lambda point: point.claim != "broken")
        with_commands = [point for point in broken_first if point.command]
        left_out = set(with_commands[_MAX_COMMANDS:])
        too_many = f"only {_MAX_COMMANDS} commands are run"
        return [self._judge(point, too_many if point in left_out else "") for point in every]

    def repeat(self, point: Point) -> Point:
        """Run the command of a finding or of a shown point again, for other files."""
        if self._obstacle:
            return point
        result = self._run_until_passed(point, tries=2)
        point = structs.replace(point, tree=self.tree)
        if not result.error:
            note = "it was broken, and is fixed" if point.is_finding else ""
            return structs.replace(point, status="shown", note=note, output="")
        if point.is_finding and (why := self._why_unrunnable(point, result)):
            # As after a resume, which has none of the review's tools. The agent cannot fix that.
            return _failed(point, result, status="broken", dispute=why, is_upheld=False)
        if point.is_finding:
            return _failed(point, result, status="broken")
        return _unsettled(point, result, "its command passed before, and fails now")

    def _judge(self, point: Point, obstacle: str) -> Point:
        obstacle = obstacle or self._obstacle
        if point.claim == "unchecked":
            return point.not_shown("the review could not check it")
        if obstacle or not point.command:
            note = obstacle if point.command else "the review gave no command"
            status = "broken" if point.claim == "broken" else "not shown"
            return structs.replace(point, status=status, note=note)
        point = structs.replace(point, tree=self.tree)
        return self._judge_met(point) if point.claim == "met" else self._judge_broken(point)

    def _judge_met(self, point: Point) -> Point:
        result = self._run(point)
        if not result.error:
            return structs.replace(point, status="shown")
        if why := self._why_unrunnable(point, result):
            return _failed(point, result).not_shown(why)
        return _unsettled(point, result, f"its command fails ({result.error})")

    def _judge_broken(self, point: Point) -> Point:
        first = self._run(point)
        if not first.error:
            return point.not_shown("its command passes")
        if first.has_timed_out:
            return _unsettled(point, first, f"its command {first.error}")
        if why := self._why_unrunnable(point, first):
            return _unsettled(point, first, why)
        if not self._run_until_passed(point, _TRIES - 1).error:
            return _unsettled(point, first, "its command is flaky")
        return _failed(point, first, status="broken", is_finding=True)

    def _why_unrunnable(self, point: Point, result: CommandResult) -> str:
        scripts = review_files.texts(self.place.repo, self.files)
        cause = why_unrunnable(point, scripts, self.runner.spec.goal, result)
        return cause and f"its command cannot run: {cause}"

    @cached_property
    def _obstacle(self) -> str:
        if self.place.site.shell.sandbox.kind == "agents-own":
            return "there is no sandbox here to run its command in"
        return "" if self.place.shows_any_tree else "no review's command runs in your checkout"

    def _run_until_passed(self, point: Point, tries: int) -> CommandResult:
        """Return the result of the last try."""
        for _ in range(tries):
            if not (result := self._run(point)).error:
                break
        return result

    def _run(self, point: Point) -> CommandResult:
        """Each command gets the commit's files and the stored scripts, whatever came before."""
        runner, place = self.runner, self.place
        runner.events.emit(CheckStarted(point.command))
        from_scratch, self._has_run = runner.from_scratch and not self._has_run, True
        runner._replace(from_scratch=from_scratch).prepare(place, self.tree)
        review_files.restore(place.repo, self.files, place.review_directory)
        settings = runner.commands.settings
        limited = replace(settings, verify_timeout=min(settings.verify_timeout, _TIME_LIMIT))
        commands = runner.commands._replace(settings=limited)
        return commands.run(place, point.command, observer=_Scripts(place.review_directory))


class _Scripts:
    """Gives a command the review's directory."""

    def __init__(self, directory: Path) -> None:
        self.scratch, self.variables = directory, {review_files.VARIABLE: str(directory)}

    def adapt(self, command: str) -> str:
        return keeping_status(command)

    def read_output(self, lines: bytes) -> None:
        """Only the exit status counts."""


def _failed(point: Point, result: CommandResult, **fields: object) -> Point:
    output = head_and_tail(result.output, 2000)
    return structs.replace(point, note=result.error, output=output, **fields)


def _unsettled(point: Point, result: CommandResult, why: str) -> Point:
    return _failed(point, result, is_unsettled=True).not_shown(why)
