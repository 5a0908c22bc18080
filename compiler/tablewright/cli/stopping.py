"""How a command ends when it is told to stop, or when the machine fails it."""

import atexit
import errno
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tablewright.cli.command import tell
from tablewright_runtime.errors import TablewrightError

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Each unwinds as Ctrl-C does, which removes unfinished files and cancels queries. A second one kills at once."""
    received = []
    earlier = {number: handler for number in _SIGNALS if (handler := signal.getsignal(number)) != signal.SIG_IGN}

    def stop(number: int, _: object) -> None:
        received.append(number)
        for handled in earlier:
            signal.signal(handled, signal.SIG_DFL)
        raise KeyboardInterrupt

    for number in earlier:
        signal.signal(number, stop)
    try:
        yield
    finally:
        if received:
            # An engine may still be busy on another thread, and would crash if the interpreter were taken apart.
            atexit._run_exitfuncs()
            os._exit(128 + received[0])
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Ends with one line and status 1, for a fault of the input or of the machine."""
    try:
        try:
            yield
        finally:
            with suppress(BrokenPipeError):
                sys.stdout.flush()
    except TablewrightError as error:
        tell(f"Error: {error}")
    except MemoryError:
        tell("Error: The memory ran out. Use fewer rows or a smaller model, or a machine with more.")
    except OSError as error:
        # Our own files report for themselves.
        if error.filename is None and error.errno in _NO_ROOM:
            tell(f"Error: Cannot write to standard output: {error.strerror}. Free that disk, or send it elsewhere.")
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again at exit
        else:
            tell(f"Error: {error}")
    else:
        return
    sys.exit(1)
