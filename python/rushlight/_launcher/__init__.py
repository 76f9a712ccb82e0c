"""`python -m rushlight`."""
