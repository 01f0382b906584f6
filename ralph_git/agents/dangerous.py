"""Which dangerous commands a session tried, and whether each was refused."""

from contextlib import suppress

from ralph_git.agents.adapter import Adapter
from ralph_git.agents.guard import REFUSAL, REFUSED_FILE, matching_pattern
from ralph_git.agents.stream import JsonlReader
from ralph_git.text import one_line


class DangerousCommands:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter, self._reader = adapter, JsonlReader()
        self._log = adapter.options.scratch / REFUSED_FILE
        with suppress(OSError):
            self._log.unlink()  # a kept session's, from an earlier round
        self._is_refused: dict[str, bool] = {}  # by command

    def check_pending(self) -> list[str]:
        """Return the dangerous ones among the commands that the session has just announced."""
        adapter, patterns = self._adapter, self._adapter.options.dangerous_commands
        found = [each for each in adapter.pending_commands if matching_pattern(each, patterns)]
        adapter.pending_commands.clear()
        self._is_refused = dict.fromkeys(map(one_line, found), False) | self._is_refused
        return found

    def newly_refused(self) -> list[str]:
        """Return what the guard has logged since the last call."""
        records = self._reader.read_new([self._log])
        commands = [one_line(str(record.get("command"))) for record in records]
        self._is_refused |= dict.fromkeys(commands, True)
        return commands

    def outcomes_and_denials(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return each dangerous command with its outcome, and the calls that others denied."""
        others = []
        for denial in self._adapter.denials:
            _, is_ours, command = denial.partition(f"{REFUSAL}: ")  # the guard's log may be missing
            command = one_line(command.partition("\n")[0] if is_ours else denial)
            if is_ours or command in self._is_refused:
                self._is_refused[command] = True
            else:
                others.append(command)
        outcomes = (
            f"{'refused' if is_refused else 'not refused'}: {command}"
            for command, is_refused in self._is_refused.items()
        )
        return tuple(outcomes), tuple(others)
