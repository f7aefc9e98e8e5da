"""The app's own errors. The command line reports the first two in a sentence, with exit status 2."""


class UsageError(ValueError):
    """A flag, a file name or a request from the window cannot be used."""


class MissingPrerequisiteError(RuntimeError):
    """The machine lacks something, such as OpenGL or ffmpeg. The message gives the remedy."""


def missing_extra(problem: str, extra: str) -> MissingPrerequisiteError:
    """Returns the error for an optional dependency that is not installed."""
    return MissingPrerequisiteError(f'{problem} run: pip install "drapelab[{extra}]"')


class AbandonedError(Exception):
    """A progress callback raises this to stop slow work. All panes stay where they were."""
