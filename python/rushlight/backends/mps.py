"""Apple's GPU backend, which Rushlight does not have."""


def is_available() -> bool:
    """Always False."""
    return False


is_built = is_available
