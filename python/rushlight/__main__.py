"""`python -m rushlight`; see `--help`."""

import sys

from rushlight._launcher import _main

if __name__ == "__main__":
    _main.main(sys.argv[1:])
