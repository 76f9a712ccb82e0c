"""Downloads, which reach their final name only when they are whole and their checksum is right."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Callable
from typing import IO

from rushlight import _C
from rushlight._core import _files

CHUNK = 1 << 20
_TIMEOUT_SECONDS = 60


def write_whole(path: str, write: Callable[[IO[bytes]], object]) -> None:
    """Makes the file's folder too."""
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    _files.replace(path, write)


def download(url: str, path: str, algorithm: str, checksum: str | None, announce: bool) -> None:
    """Fetch `url`. Its hexadecimal digest must start with `checksum`, if one is given."""
    import http.client
    import urllib.error
    import urllib.request

    if announce:
        print(f"Downloading {url} to {path}", file=sys.stderr)
    digest = hashlib.new(algorithm, usedforsecurity=False)

    def copy_to(file: IO[bytes]) -> None:
        while chunk := body.read(CHUNK):
            digest.update(chunk)
            file.write(chunk)
        if still_owed := getattr(body, "length", None):
            raise ConnectionError(f"the connection closed with {still_owed} bytes to go")
        if not digest.hexdigest().startswith(checksum or ""):
            raise RuntimeError(
                f"{url} is corrupted: its {algorithm.upper()} checksum is"
                f" {digest.hexdigest()}, not {checksum}"
            )

    # Some hosts refuse the name that urllib gives by default.
    request = urllib.request.Request(url, headers={"User-Agent": f"rushlight/{_C.__version__}"})
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as body:
            write_whole(path, copy_to)
    except urllib.error.URLError as error:  # which programs catch, to try another host
        if isinstance(error, urllib.error.HTTPError):
            error.msg = f"{error.msg}: could not download {url}"
        else:
            error.reason = f"could not download {url}: {error.reason}"
        raise
    except (OSError, http.client.HTTPException) as error:
        raise RuntimeError(f"could not download {url} to {path}: {error}") from error
