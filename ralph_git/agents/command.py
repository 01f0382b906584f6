"""Any shell command as the agent. Its standard output is its final message."""

import re
import shlex
from collections.abc import Iterable
from itertools import chain

from ralph_git.agents.adapter import Adapter, SessionOptions
from ralph_git.agents.cli_settings import AgentConfig
from ralph_git.agents.failures import classify
from ralph_git.agents.providers import CLAUDE_CLOUDS, GEMINI_CLOUDS, Provider, chosen_clouds
from ralph_git.model.session import Failure
from ralph_git.sandbox.process import Tail

# Only these phrases, in a failed command's last line, are taken for its model's errors.
_MODEL_ERROR = re.compile(
    r"hit your .{0,30}limit|(usage|rate).limit (reached|exceeded)|429 too many requests"
    r"|not logged in|invalid api key|access token could not be refreshed"
    r"|out of (extra usage|(usage )?credits)|credit balance is too low|hit your spend cap"
    r"|exhausted your (daily quota|capacity)|api error: 5\d\d|model is at capacity",
    re.IGNORECASE,
)


class CommandAdapter(Adapter):
    name = "command"
    login_hint = "Log the agent in, and try --agent-cmd by hand."
    needs_network = False

    def __init__(self, options: SessionOptions) -> None:
        super().__init__(options)
        self._output = Tail(1_000_000)

    @staticmethod
    def provider(config: AgentConfig) -> Provider:
        """Keep a cloud's credentials for a script that starts one of the CLIs."""
        clouds = (chosen_clouds(config.variables, each) for each in (CLAUDE_CLOUDS, GEMINI_CLOUDS))
        return Provider(clouds=tuple(chain(*clouds)))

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

    def failure_at_exit(self, status: int, stderr: str) -> Failure | None:
        if status == 0:
            return None
        message = (stderr or self.message.strip()).rpartition("\n")[2]
        if _MODEL_ERROR.search(message):
            return classify(message)
        return Failure("failed", f"exit {status}: {classify(message).message}".removesuffix(": "))
