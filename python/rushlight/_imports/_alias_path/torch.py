"""Stands in for `torch` in the workers of a launched script, which inherit its sys.path."""

from rushlight._imports import _alias

_alias.install()
