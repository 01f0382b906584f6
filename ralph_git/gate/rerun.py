"""Running the checks again with something changed, to learn whether they depend on it."""

import stat
from collections.abc import Callable
from typing import NamedTuple

from ralph_git.errors import RalphError
from ralph_git.events import CheckEnded
from ralph_git.gate.baseline.files import CHECKERS
from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.git import trees
from ralph_git.model.cancel import Cancelled
from ralph_git.workspace.check_tree import CheckTree
from ralph_git.workspace.commands import CommandRunner

MARK = "ralph_broke_this_on_purpose"
BROKEN = f"{MARK}(((\n".encode()  # a syntax error in any language


class Rerun(NamedTuple):
    runner: CheckRunner
    place: CheckTree
    tree: str
    outputs: list[CheckOutput]  # on that tree

    def with_files(self, files: dict[str, bytes]) -> "Rerun":
        """Return it with other content in these files. A script stays executable."""
        repo = self.place.repo

        def write() -> str:
            old = {path: trees.find(repo, self.tree, path) for path in files}
            new = {
                path: file._replace(id=trees.new_file(repo, files[path]).id)
                for path, file in old.items()
                if file and stat.S_ISREG(file.mode)
            }
            return trees.edit(repo, self.tree, new)

        return self._replace(tree=self.place.pins.add(write))

    def only(self, command: str) -> "Rerun":
        return self._replace(
            runner=self.runner._replace(spec=self.runner.spec.with_checks([command]))
        )

    def on(self, tree: str) -> "Rerun":
        """Run the checks on another tree, and return it with those results."""
        return self._replace(
            tree=tree, outputs=list(quiet_runner(self.runner).run(self.place, tree))
        )

    def first_to_differ(self, has_sign: Callable[[str], object] = lambda _text: False) -> str:
        """Run the checks again, and return the first command that ends in another way.

        That includes a failure whose text had a sign before, and has it no more.
        """

        def differ(old: CheckOutput, now: CheckOutput) -> bool:
            return _differs(old, now) or bool(has_sign(old.text) and not has_sign(now.text))

        return self._first(differ, self.outputs[-1].result.name)

    def notices_broken_source(self, command: str) -> bool:
        """Run the checks up to this one. A new message counts too, and an earlier linter not."""

        def notices(old: CheckOutput, now: CheckOutput) -> bool:
            name = now.result.name
            if name != command and CHECKERS.search(name) and "tsc" not in name:
                return False
            has_new_message = MARK in now.result.report or old.tests.messages != now.tests.messages
            return has_new_message or _differs(old, now)

        return bool(self._first(notices, command))

    def _first(self, differ: Callable[[CheckOutput, CheckOutput], bool], last: str) -> str:
        earlier = {output.result.name: output for output in self.outputs}
        try:
            for now in quiet_runner(self.runner).run(self.place, self.tree):
                if differ(earlier[now.result.name], now):
                    return now.result.name
                if now.result.name == last:
                    break
        except Cancelled as cancelled:
            if cancelled.failure.kind != "service":
                raise
            return self.runner.spec.settings.service[0]
        return ""


def quiet_runner(runner: CheckRunner) -> CheckRunner:
    """Return a runner for a tree that is made up: it runs every check, and logs none."""
    spec, commands = runner.spec, runner.commands
    unlogged = CommandRunner(commands.settings, should_stop=commands.should_stop)
    events = runner.events.without(CheckEnded)
    return CheckRunner(spec, unlogged, events, spec.commands, sets_up=False)


def untested(command: str, cause: str, fix: str) -> RalphError:
    return RalphError(f"`{command}` would not test the agent's code: {cause}.", fix)


def _differs(old: CheckOutput, now: CheckOutput) -> bool:
    return old.result.passed != now.result.passed or old.tests.outcomes != now.tests.outcomes
