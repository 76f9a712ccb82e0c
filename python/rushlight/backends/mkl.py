"""Intel's maths library, which Rushlight does not use."""


def is_available() -> bool:
    """Always False."""
    return False
