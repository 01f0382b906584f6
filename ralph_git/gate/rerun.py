"""Running the checks again with something changed, to learn whether they depend on it."""

import stat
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

    def first_to_differ(self, last: str = "") -> str:
        """Run the checks, up to `last`. Return the first that ends in another way than before.

        With `last`, the source is broken. Then a new message counts too, and a linter does not.
        """
        earlier = {output.result.name: output for output in self.outputs}
        try:
            for now in self._quiet_runner().run(self.place, self.tree):
                name = now.result.name
                is_linter = last not in ("", name) and CHECKERS.search(name) and "tsc" not in name
                if _differs(earlier[name], now, by_messages=bool(last)) and not is_linter:
                    return name
                if name in (last, self.outputs[-1].result.name):
                    break
        except Cancelled as cancelled:
            if cancelled.failure.kind != "service":
                raise
            return self.runner.spec.settings.service[0]
        return ""

    def _quiet_runner(self) -> CheckRunner:
        spec, commands = self.runner.spec, self.runner.commands
        unlogged = CommandRunner(commands.settings, should_stop=commands.should_stop)
        events = self.runner.events.without(CheckEnded)
        return CheckRunner(spec, unlogged, events, spec.commands, sets_up=False)


def untested(command: str, cause: str, fix: str) -> RalphError:
    return RalphError(f"`{command}` would not test the agent's code: {cause}.", fix)


def _differs(old: CheckOutput, now: CheckOutput, by_messages: bool) -> bool:
    if old.result.passed != now.result.passed or old.tests.outcomes != now.tests.outcomes:
        return True
    return by_messages and (MARK in now.result.report or old.tests.messages != now.tests.messages)
