"""Tensor, the value types and the settings, on which the rest of the package stands."""
