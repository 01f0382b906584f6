"""The user's checks and metric, each as a Check."""

from collections.abc import Callable, Iterator

from ralph_git.errors import Refusal
from ralph_git.events import CheckBegan, Tell
from ralph_git.gate import junit, output
from ralph_git.gate.commands import Commands, Ran
from ralph_git.rounds import Check
from ralph_git.units import parse_target


class Checks:
    """One pass over the files as they are on disk."""

    def __init__(
        self, commands: Commands, tell: Tell, after_each: Callable[[], None], first_time: bool
    ) -> None:
        self._commands, self._settings, self._tell = commands, commands.settings, tell
        self._after_each, self._first_time = after_each, first_time
        self.metric: float | None = None
        self.tests_ran: frozenset[str] = frozenset()

    def in_order(self, known: dict[str, Check], insisted: set[str]) -> Iterator[Check]:
        """Up to the first failure, and after it only those that are insisted on."""
        holds = True
        for command in self._settings.verify:
            if holds or command in insisted:
                yield (check := known.get(command) or self._tidily(self._verify, command))
                holds = holds and check.passed
        if (command := self._settings.metric) and (holds or command in insisted):
            yield self._tidily(self._measure, command)

    def _tidily(self, check: Callable[[str], Check], command: str) -> Check:
        """So that each check sees the files that will be committed, not what the last one left."""
        try:
            return check(command)
        finally:
            self._after_each()

    def _verify(self, command: str) -> Check:
        path = self._commands.shell.directory / self._settings.junit
        for stale in junit.reports(path) if self._settings.junit else ():
            stale.unlink()
        ran = self._run(command, merge_errors=True)
        results = junit.read(path) if self._settings.junit else junit.Results()
        self.tests_ran |= results.ran
        if not ran.trouble:
            return Check("verify", command, True, seconds=ran.seconds)
        counted = len(results.failures) if results.is_whole else None
        failing = counted or output.failing_tests(ran.output)
        result = f"{ran.trouble}, {failing} failing" if failing else ran.trouble
        report = output.report(ran.output, list(results.failures))
        return Check("verify", command, False, result, report, failing, ran.seconds)

    def _measure(self, command: str) -> Check:
        ran = self._run(command, merge_errors=False)
        try:
            self.metric = None if ran.trouble else output.last_number(ran.printed)
            result = ran.trouble or f"{self.metric:g}, target {self._settings.target}"
        except ValueError as error:
            result = str(error)
        met = self.metric is not None and parse_target(self._settings.target).met_by(self.metric)
        report = "" if met else output.report(ran.output, [])
        return Check("metric", command, met, result, report, seconds=ran.seconds)

    def _run(self, command: str, merge_errors: bool) -> Ran:
        self._tell(CheckBegan(command))
        ran = self._commands.run(command, merge_errors=merge_errors)
        may_be_missing = self._first_time and ran.trouble
        if may_be_missing and (name := output.missing_program(command, ran.status, ran.output)):
            raise Refusal(
                f"the check `{command}` cannot run: {name} is missing or not executable.",
                "Install it, or correct the command. If the agent is to write it, "
                f"begin the check with: test -e {name} &&",
            )
        return ran
