"""The one error family. A message is shown to users: it names the cause and the remedy, and no server path."""


class NpuscopeError(Exception):
    """A failure that users can act on."""

    report: dict[str, list[dict[str, object]]] | None = None
    """The `files` and `notes` of the import report, if the import came that far."""


class BadInput(NpuscopeError):
    """Uploaded bytes are empty, damaged or of an unsupported kind."""


class LimitExceeded(BadInput):
    """The input is past a stated limit."""


class BadRequest(NpuscopeError):
    """A query asks for something that makes no sense."""


class NotFound(NpuscopeError):
    """The profile, or the thing in it, does not exist."""


class NotReady(NpuscopeError):
    """The profile has no tables to read: it is still decoding, or it failed."""


class Conflict(NpuscopeError):
    """A part of a resumable upload does not continue what the server holds."""


class Unavailable(NpuscopeError):
    """The server cannot take the work now, and may later."""


class StoreRefused(Unavailable):
    """A cluster's store answers, but does not accept this process's credentials."""


class DiskFull(NpuscopeError):
    """There is no room to store the work."""

    def __init__(self, message: str = "The server's disk is full. Delete some profiles or free space.") -> None:
        super().__init__(message)


class WorkerCrashed(NpuscopeError):
    """The decoding process died without a verdict."""


class CannotStart(NpuscopeError):
    """The settings or the data folder do not allow the server to run."""
