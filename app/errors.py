"""What the command line reports in a sentence, with exit status 2, besides a SceneError."""


class UsageError(ValueError):
    """A flag's value cannot be used."""


class MissingPrerequisiteError(RuntimeError):
    """The machine lacks something. The message gives the remedy."""
