"""PyTorch's exceptions for several processes."""


class DistError(RuntimeError):
    """The base of the errors that arise between ranks."""


class DistBackendError(DistError):
    """MPI could not be started, or ranks disagreed, timed out or exited."""
