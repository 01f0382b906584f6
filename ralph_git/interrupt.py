"""Signals only take note here. The loop looks at the note between safe steps."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

STOP_AFTER_ROUND = signal.SIGUSR1  # what `ralph stop` sends


@dataclass
class Interrupt:
    signal: int = 0
    now: bool = False


@contextmanager
def catching() -> Iterator[Interrupt]:
    interrupt = Interrupt()

    def now(number: int, _frame: object) -> None:
        interrupt.signal, interrupt.now = number, True
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C is a crash, which is safe

    def after_round(_number: int, _frame: object) -> None:
        interrupt.signal = interrupt.signal or signal.SIGINT

    handlers = {signal.SIGINT: now, signal.SIGTERM: now, STOP_AFTER_ROUND: after_round}
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        handlers[signal.SIGHUP] = now
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield interrupt
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def letting_through() -> Iterator[None]:
    """While a person is being asked something, Ctrl-C is their answer."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
