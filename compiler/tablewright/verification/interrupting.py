"""Lets Ctrl-C through while an engine works inside this process."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import TypeVar

Result = TypeVar("Result")
_LISTENING_SECONDS = 0.1


def interruptibly(work: Callable[[], Result], stop: Callable[[], object]) -> Result:
    """Python hears a signal only between calls, so `work` runs on a thread of its own.

    On an interruption `stop` is called, but the thread is not waited for: an engine that is still planning is deaf.
    """
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    try:
        while not outcome.done():  # the signal may be delivered to another thread, and wake no wait here
            wait([outcome], _LISTENING_SECONDS)
    except BaseException:
        stop()
        raise
    return outcome.result()
