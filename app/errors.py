"""The app's own errors. The command line reports the first two in a sentence, with exit status 2."""


class UsageError(ValueError):
    """A flag's value cannot be used."""


class MissingPrerequisiteError(RuntimeError):
    """The machine lacks something. The message gives the remedy."""


class AbandonedError(Exception):
    """Gives up slow work, for a newer command. All panes stay where they were."""
