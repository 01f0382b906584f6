"""Any shell command as the agent. Its standard output is its final message."""

import re
import shlex
from collections.abc import Iterable

from ralph_git.agents.base import Agent, Launch, classify
from ralph_git.agents.process import Tail
from ralph_git.rounds import Fault

# Its output mixes work and failure, so only a failed command's last line is read, and narrowly.
_TELLING = re.compile(
    r"hit your .{0,30}limit|(usage|rate).limit (reached|exceeded)|429 too many requests"
    r"|not logged in|invalid api key",
    re.IGNORECASE,
)


class Command(Agent):
    name = "command"
    login = "Log the agent in, and try --agent-cmd by hand."
    hosted = False

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._output = Tail(1_000_000)

    def argv(self) -> list[str]:
        words = [self.launch.command, *map(shlex.quote, self.launch.arguments)]
        return ["sh", "-c", " ".join(words)]

    def prepare(self) -> dict[str, str]:
        kept = str(self.launch.scratch) if self.launch.keep else ""
        return {"RALPH_MODEL": self.launch.model, "RALPH_SESSION_DIR": kept}

    def read(self, lines: bytes) -> Iterable[str]:
        self._output.add(lines)
        return [lines[-4000:].decode(errors="replace")]

    def poll(self) -> None:
        self.message = str(self._output)

    def fault_at_exit(self, status: int, last_words: str) -> Fault | None:
        if status == 0:
            return None
        words = last_words or self.message.strip().rpartition("\n")[2]
        if _TELLING.search(words):
            return classify(words)
        return Fault("failed", f"exit {status}: {classify(words).words}".removesuffix(": "))
