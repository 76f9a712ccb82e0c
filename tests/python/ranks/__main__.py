"""Runs each `check_` function of a module in a new default group, and prints their number."""

import importlib
import sys
from datetime import timedelta

import rushlight as torch
import rushlight.distributed as dist

module = importlib.import_module(f"ranks.{sys.argv[1]}")
checks = [value for name, value in vars(module).items() if name.startswith("check_")]
for check in checks:
    dist.init_process_group("gloo", timeout=timedelta(seconds=60))
    torch.manual_seed(0)
    check(dist.get_rank(), dist.get_world_size())
    dist.destroy_process_group()
print("passed", len(checks))
