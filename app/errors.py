"""The app's own errors. The command line reports the first two in a sentence, with exit status 2."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_ENDING_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
_REPEAT_AFTER = 1.0  # s


class UsageError(ValueError):
    """A flag, a file name or a request from the window cannot be used."""


class MissingPrerequisiteError(RuntimeError):
    """The machine lacks something, such as OpenGL or ffmpeg. The message gives the remedy."""


def missing_extra(problem: str, extra: str) -> MissingPrerequisiteError:
    """Returns the error for an optional dependency that is not installed."""
    return MissingPrerequisiteError(f'{problem} run: pip install "drapelab[{extra}]"')


class AbandonedError(Exception):
    """A progress callback raises this to stop slow work. All panes stay where they were."""


class TerminatedError(KeyboardInterrupt):
    """The process has been asked to end. Its one argument is the signal's number."""


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Makes SIGTERM and SIGHUP raise in the block as Ctrl-C does, so that no draft or worker is left."""

    def terminate(number: int, _: object) -> None:
        # Python discards an exception in a finaliser or in a compiler's callback, so the signal is repeated.
        repeat = threading.Timer(_REPEAT_AFTER, os.kill, (os.getpid(), number))
        undo.callback(repeat.cancel)
        repeat.start()
        if not isinstance(sys.exception(), KeyboardInterrupt):  # else it is clearing up already
            raise TerminatedError(number)

    with ExitStack() as undo:
        for number in _ENDING_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice, or a caller's handler, stays
                undo.callback(signal.signal, number, signal.signal(number, terminate))
        yield
