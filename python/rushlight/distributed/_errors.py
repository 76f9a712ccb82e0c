"""PyTorch's exceptions for several processes."""


class DistError(RuntimeError):
    """The base of the errors that arise between ranks."""


class DistBackendError(DistError):
    """MPI could not be started, or ranks disagreed, timed out or exited."""


class DistNetworkError(DistError):
    """For `except` clauses. A failure of MPI's is a DistBackendError."""


class DistStoreError(DistError):
    """For `except` clauses. There is no store to fail."""
