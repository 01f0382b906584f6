"""Signal handlers, for the entry points alone: they need the main thread."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ralph_git.model.cancel import STOP_AFTER_ROUND, CancelToken
from ralph_git.sandbox.suspend import suspend


@contextmanager
def cancel_on_signals() -> Iterator[CancelToken]:
    """Inside the block, a signal sets the token and does not end the process."""
    token = CancelToken()

    def now(number: int, _frame: object) -> None:
        token.cancel_now(number)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C kills the process

    def after_round(_number: int, _frame: object) -> None:
        token.cancel_after_round()

    handlers: dict[signal.Signals, Callable[[int, object], None]] = {
        signal.SIGINT: now,
        signal.SIGTERM: now,
        STOP_AFTER_ROUND: after_round,
    }
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it
        handlers[signal.SIGHUP] = now
    if signal.getsignal(signal.SIGTSTP) is not signal.SIG_IGN:
        handlers[signal.SIGTSTP] = lambda _number, _frame: suspend()
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield token
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def allow_keyboard_interrupt() -> Iterator[None]:
    """Inside the block, Ctrl-C raises KeyboardInterrupt again, for a yes-or-no question."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
