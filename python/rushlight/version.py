"""What this build is. It is compiled against no GPU toolkit: drivers are opened at run time."""

import rushlight

cuda: str | None = None
hip: str | None = None
xpu: str | None = None
debug = False


def __getattr__(name: str) -> str:
    if name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return str(rushlight.__version__)
