"""Checks that test_distributed.py runs in every rank of a job: `-m ranks MODULE`."""
