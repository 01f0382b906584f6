"""What an agent session used, what it said, and why it failed."""

import time
from typing import Literal, get_args

from msgspec import field

from ralph_git.model.record import Record

CostSource = Literal["reported", "listed", "unknown"]  # by the agent, in a price list, or nowhere
FailureKind = Literal[
    "login", "billing", "config", "denied", "limit", "transient", "failed", "timeout", "budget",
    "interrupted", "service",
]  # fmt: skip
Role = Literal["round", "plan", "checks", "review"]  # of a session
FATAL = ("login", "billing", "config", "denied")  # neither a retry nor another round can help


class Usage(Record, frozen=True):
    input: int = 0
    cache_write: int = 0
    output: int = 0
    cache_read: int = 0
    cost: float = 0.0  # US dollars, as far as they are known
    price: CostSource = "reported"
    estimated: bool = False  # the tokens were estimated from the bytes sent and received
    is_lower_bound: bool = False  # some requests went unreported
    model: str = ""  # set while a session runs, so that a display can look up the list price

    @property
    def tokens(self) -> int:
        return self.input + self.cache_write + self.output

    @property
    def cost_usd(self) -> float | None:
        return None if self.price == "unknown" else round(self.cost, 6)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input=self.input + other.input,
            cache_write=self.cache_write + other.cache_write,
            output=self.output + other.output,
            cache_read=self.cache_read + other.cache_read,
            cost=self.cost + other.cost,
            price=max(self.price, other.price, key=get_args(CostSource).index),
            estimated=self.estimated or other.estimated,
            is_lower_bound=self.is_lower_bound or other.is_lower_bound,
            model=other.model,
        )


class Failure(Record, frozen=True):
    """Why a session or a check did not finish."""

    kind: FailureKind
    message: str = field(name="words")
    until: float | None = None  # when a limit resets, in Unix time
    hint: str = ""  # what a person can do about it

    @property
    def seconds_left(self) -> float:
        return max((self.until or 0) - time.time(), 0)


class Reply(Record, frozen=True):
    """The tags of an agent's final message. Reflection and decision are stored in the note."""

    summary: str = ""
    reflection: str = ""
    decision: str = ""
    resolved: tuple[str, ...] = ()
    blocked: str = ""
    promised: bool = False
    claims_edits: bool = False
    waivers: dict[str, str] = {}  # its reasons, by test id, path or glob
    notes: str = ""  # what it says outside of the tags, which is meant for a person
    lifted: dict[str, str] = {}  # the text of each lesson that it lifts by id
