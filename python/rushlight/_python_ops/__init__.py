"""The top-level ops that are written in Python. Each is imported on first use."""
