"""Switches for how a module's parameters are replaced."""

_swaps = False


def set_swap_module_params_on_conversion(value: bool) -> None:
    """Makes `load_state_dict` ask each tensor's `module_load`, which a subclass may define.

    Conversions keep each Parameter object either way.
    """
    global _swaps
    _swaps = value


def get_swap_module_params_on_conversion() -> bool:
    """What `set_swap_module_params_on_conversion` was given."""
    return _swaps


def get_overwrite_module_params_on_conversion() -> bool:
    """Always False: a conversion keeps each Parameter object."""
    return False
