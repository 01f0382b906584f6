"""What the loop tells whoever is watching. Displays read these; they never steer the loop."""

from collections.abc import Callable
from dataclasses import dataclass

from ralph_git.rounds import Check, Usage
from ralph_git.run import Run


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Alert:
    text: str


@dataclass(frozen=True)
class RoundBegan:
    run: Run
    reflections: int  # rounds whose notes were read
    decisions: int  # of theirs that the prompt holds
    feedback: int


@dataclass(frozen=True)
class Activity:
    text: str


@dataclass(frozen=True)
class Spent:
    """So far in this round. It comes about once a second while anything runs."""

    usage: Usage


@dataclass(frozen=True)
class CheckBegan:
    name: str


@dataclass(frozen=True)
class RoundEnded:
    run: Run


Event = Notice | Alert | RoundBegan | Activity | Spent | CheckBegan | Check | RoundEnded
Tell = Callable[[Event], None]


class Audience:
    """Tells several listeners, some of whom can join only once the run has a name."""

    def __init__(self, *listeners: Tell) -> None:
        self.listeners = list(listeners)

    def __call__(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)
