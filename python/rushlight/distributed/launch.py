"""The older `torchrun`, which passes `--local-rank` to the script unless given `--use-env`."""

import sys

from rushlight.distributed import run

_FLAGS = "--use-env", "--use_env"

if __name__ == "__main__":
    arguments = [word for word in sys.argv[1:] if word not in _FLAGS]
    run.main(arguments, passes_local_rank=arguments == sys.argv[1:])
