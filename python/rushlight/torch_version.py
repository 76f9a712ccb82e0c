"""A version string that compares as a version."""

from __future__ import annotations

from rushlight import _C

# The release whose behaviour Rushlight follows, and which `torch.__version__` reads.
PYTORCH_VERSION = "2.14.1"
TORCHVISION_VERSION = "0.29.1"
LOCAL_LABEL = "+rushlight"  # ends the versions of the distributions that stand in for those

_STAGES = {"dev": -4, "a": -3, "b": -2, "rc": -1, None: 0, "post": 1}
_PATTERN = r"v?(\d+(?:\.\d+)*)(?:[.-]?(dev|a|b|rc|post)(\d*))?(?:\.dev\d*)?(?:\+.*)?"


def _rank(version: object) -> tuple[tuple[int, ...], int, int] | None:
    import re

    text = ".".join(map(str, version)) if isinstance(version, (tuple, list)) else str(version)
    if (match := re.fullmatch(_PATTERN, text)) is None:
        return None
    release = [int(part) for part in match[1].split(".")]
    while release and release[-1] == 0:
        release.pop()
    return tuple(release), _STAGES[match[2]], int(match[3] or 0)


class TorchVersion(str):
    """Compares with strings, tuples and `packaging` versions, so that 2.14 comes after 2.9."""

    __slots__ = ()
    __hash__ = str.__hash__

    def _compare(self, other: object, operator: str) -> bool:
        ours, theirs = _rank(self), _rank(other)
        if ours is None or theirs is None:
            return getattr(str, operator)(self, other)  # type: ignore[no-any-return]
        return bool(getattr(ours, operator)(theirs))

    def __eq__(self, other: object) -> bool:
        return self._compare(other, "__eq__")

    def __ne__(self, other: object) -> bool:
        return self._compare(other, "__ne__")

    def __lt__(self, other: object) -> bool:
        return self._compare(other, "__lt__")

    def __le__(self, other: object) -> bool:
        return self._compare(other, "__le__")

    def __gt__(self, other: object) -> bool:
        return self._compare(other, "__gt__")

    def __ge__(self, other: object) -> bool:
        return self._compare(other, "__ge__")


__version__ = TorchVersion(_C.__version__)
