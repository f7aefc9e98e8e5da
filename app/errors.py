"""The app's own errors. The command line reports the first two in a sentence, with exit status 2."""


class UsageError(ValueError):
    """A flag, a file name or a request from the window cannot be used."""


class MissingPrerequisiteError(RuntimeError):
    """The machine lacks something, such as OpenGL or ffmpeg. The message gives the remedy."""


class AbandonedError(Exception):
    """A progress callback raises this to stop slow work. All panes stay where they were."""
