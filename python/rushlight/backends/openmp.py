"""OpenMP, which Rushlight does not use."""


def is_available() -> bool:
    """Always False: Rushlight has a thread pool of its own."""
    return False
