"""Any shell command as the agent. Its standard output is its final message."""

import re
import shlex
from collections.abc import Iterable

from ralph_git.agents.failures import classify
from ralph_git.agents.stream import Adapter, SessionOptions
from ralph_git.model.session import Failure
from ralph_git.sandbox.process import Tail

# Only these phrases, in a failed command's last line, mean a limit or a failed login.
_LIMIT_OR_LOGIN = re.compile(
    r"hit your .{0,30}limit|(usage|rate).limit (reached|exceeded)|429 too many requests"
    r"|not logged in|invalid api key",
    re.IGNORECASE,
)


class CommandAdapter(Adapter):
    name = "command"
    login_hint = "Log the agent in, and try --agent-cmd by hand."
    needs_network = False

    def __init__(self, options: SessionOptions) -> None:
        super().__init__(options)
        self._output = Tail(1_000_000)

    def argv(self) -> list[str]:
        parts = [self.options.command, *map(shlex.quote, self.options.arguments)]
        return ["sh", "-c", " ".join(parts)]

    def prepare(self) -> dict[str, str]:
        kept = str(self.options.scratch) if self.options.keep else ""
        return {"RALPH_MODEL": self.options.model, "RALPH_SESSION_DIR": kept}

    def read(self, lines: bytes) -> Iterable[str]:
        self._output.add(lines)
        return [lines[-4000:].decode(errors="replace")]

    def poll(self) -> None:
        self.message = str(self._output)

    def failure_at_exit(self, status: int, last_error_line: str) -> Failure | None:
        if status == 0:
            return None
        message = last_error_line or self.message.strip().rpartition("\n")[2]
        if _LIMIT_OR_LOGIN.search(message):
            return classify(message)
        return Failure("failed", f"exit {status}: {classify(message).message}".removesuffix(": "))
