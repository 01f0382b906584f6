"""All that the loop works with, settled before it starts."""

from dataclasses import dataclass
from pathlib import Path

from ralph_git.agents.patience import persist
from ralph_git.agents.session import Runner, Session, Task
from ralph_git.events import Tell
from ralph_git.gate.commands import Commands
from ralph_git.history.files import CHECKS, OUTPUT
from ralph_git.history.recorder import Recorder
from ralph_git.interrupt import Interrupt
from ralph_git.meter import Meter
from ralph_git.run import Run


@dataclass(frozen=True)
class Job:
    history: Recorder
    agent: Runner
    interrupt: Interrupt
    tell: Tell
    role: str = "round"  # what the agent is told that its rounds are

    @property
    def run(self) -> Run:
        return self.history.run

    def meter(self) -> Meter:
        return Meter(self.run, self.interrupt, self.tell)

    def commands(self, number: int, meter: Meter) -> Commands:
        def log() -> Path:
            return self.history.files.create(number, CHECKS)

        return Commands(self.agent.shell, self.run.settings, log, meter.brake_check)

    def ask(
        self, role: str, number: int, prompt: Path, meter: Meter, system: Path | None = None
    ) -> Session:
        """A fresh session. In the roles "plan" and "review" it may only read."""
        settings = self.run.settings
        models = {"plan": settings.plan_model, "review": settings.review_model}
        task = Task(
            prompt=prompt,
            log=self.history.files.create(number, f"{role}.log" if role in models else OUTPUT),
            variables={
                "RALPH_RUN": self.run.name,
                "RALPH_ROUND": str(number),
                "RALPH_ROUND_PROMPT": str(prompt),
                "RALPH_ROLE": role,
            },
            model=models.get(role) or settings.model,
            system=system,
            read_only=role in models,
            dollars_left=meter.dollars_left,
        )
        session = persist(self.agent, task, meter.brake_session, meter.brake_wait)
        meter.add(session.usage)
        return session
