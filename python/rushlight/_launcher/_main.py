"""Run a PyTorch program on Rushlight.

usage: python -m rushlight [OPTIONS] SCRIPT [ARGS...]
       python -m rushlight [OPTIONS] -m MODULE [ARGS...]
       python -m rushlight [OPTIONS] -c CODE [ARGS...]
       python -m rushlight --install-as-torch | --check PATH | --devices | --version

In the program and its multiprocessing workers, `torch` is Rushlight, and `torchvision` is
rushlight.vision. Under mpiexec, each process is a rank; `-m torch.distributed.run` is torchrun.

  --cuda-as opencl  send the program's "cuda" to the OpenCL devices
  --profile         report each op's time, calls and bytes, and the lines that copied silently
  --install-as-torch
                    take the place of torch and torchvision in this environment, for pip too
  --check PATH      list the torch names that Rushlight lacks in a file or folder, and in the
                    libraries that it imports
  --devices         list the devices that were found, and why any were not
"""

from __future__ import annotations

import builtins
import os
import runpy
import sys
import zipimport
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

import rushlight
from rushlight._core import _ranks
from rushlight._imports import _alias

_USAGE_ERROR = 2


def _refuse(problem: str) -> SystemExit:
    print(f"rushlight: {problem}", file=sys.stderr)
    return SystemExit(_USAGE_ERROR)


def _new_main(**attributes: object) -> dict[str, object]:
    """Replace this module as `__main__`, which is where pickle and workers look for the program."""
    main = ModuleType("__main__")
    vars(main).update(attributes, __builtins__=builtins)
    sys.modules["__main__"] = main
    return vars(main)


def _run_script(path: str) -> None:
    full_path = os.path.abspath(path)
    leads_path = not getattr(sys.flags, "safe_path", False) and not sys.flags.isolated
    if os.path.isdir(path) or _is_archive(path):
        sys.path[:leads_path] = [full_path]
        _new_main()
        runpy._run_module_as_main("__main__", alter_argv=False)  # type: ignore[attr-defined]
        return
    if leads_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    try:
        with open(full_path, "rb") as file:
            source = file.read()
    except OSError as error:
        raise _refuse(f"can't open file {full_path!r}: {error.strerror}") from None
    loader = SourceFileLoader("__main__", full_path)
    code = compile(source, full_path, "exec", dont_inherit=True)
    exec(code, _new_main(__file__=full_path, __loader__=loader, __cached__=None))


def _is_archive(path: str) -> bool:
    try:
        zipimport.zipimporter(path)
    except zipimport.ZipImportError:
        return False
    return True


def _run(arguments: list[str]) -> None:
    first, *rest = arguments
    if first in ("-m", "-c"):
        if not rest:
            raise _refuse(f"{first} needs an argument; see --help")
        sys.argv[:] = [first, *rest[1:]]
        namespace = _new_main()
        if first == "-c":
            exec(compile(rest[0], "<string>", "exec", dont_inherit=True), namespace)
        else:
            runpy._run_module_as_main(rest[0])  # type: ignore[attr-defined]  # what `python -m` calls
    elif first == "-":
        sys.argv[:] = arguments
        exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec", dont_inherit=True), _new_main())
    elif first == "--" and rest:
        sys.argv[:] = rest
        _run_script(rest[0])
    elif first.startswith("-"):
        raise _refuse(f"unknown option {first}; see --help")
    else:
        sys.argv[:] = arguments
        _run_script(first)


def _without_launcher(traceback: TracebackType | None) -> TracebackType | None:
    while traceback and traceback.tb_frame.f_globals.get("__file__") in (__file__, runpy.__file__):
        traceback = traceback.tb_next
    return traceback


def _apply_options(arguments: list[str]) -> tuple[list[str], bool]:
    """Read the launcher's own options. Return the arguments after them, and whether to profile."""
    profiles = False
    while arguments:
        if arguments[0] == "--profile":
            profiles, arguments = True, arguments[1:]
        elif arguments[0].partition("=")[0] == "--cuda-as":
            words = [*arguments[0].split("=", 1), *arguments[1:]]
            if words[1:2] != ["opencl"]:
                raise _refuse("--cuda-as takes one value, opencl; see --help")
            os.environ["RUSHLIGHT_CUDA_AS"] = "opencl"  # which workers inherit
            arguments = words[2:]
        else:
            break
    return arguments, profiles


def _list_devices() -> None:
    from rushlight._core import _devices

    try:
        print(_devices.report())
    except ValueError as error:
        raise _refuse(str(error)) from None


def _install_as_torch(rest: list[str]) -> None:
    from rushlight._launcher import _install

    if rest:
        raise _refuse("--install-as-torch takes no arguments; see --help")
    try:
        print(_install.install())
    except (_install.Refusal, OSError) as error:
        raise _refuse(f"--install-as-torch: {error}") from None


def _launch(arguments: list[str], profiles: bool) -> None:
    _alias.install()
    if profiles:
        from rushlight._explain import profile

        profile.start()
    try:
        _run(arguments)
    except Exception as error:
        traceback = _without_launcher(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        raise SystemExit(1) from None


def main(arguments: list[str]) -> None:
    arguments, profiles = _apply_options(arguments)
    if not arguments:
        raise _refuse(f"nothing to run\n\n{__doc__}")
    if profiles and arguments[0] in ("--check", "--devices", "--install-as-torch"):
        raise _refuse(f"--profile needs a program to run, and {arguments[0]} runs none")
    if arguments[0] in ("-h", "--help"):
        print(__doc__, end="")
    elif arguments[0] in ("-V", "--version"):
        print(f"Rushlight {rushlight.__version__} ({rushlight.instruction_set()})")
    elif arguments[0] == "--check":
        from rushlight._launcher import _check

        if len(arguments) != 2:
            raise _refuse("--check takes one file or folder; see --help")
        raise SystemExit(_check.report(arguments[1]))
    elif arguments[0] == "--install-as-torch":
        _install_as_torch(arguments[1:])
    elif arguments[0] == "--devices":
        _list_devices()
    else:
        if _ranks.expects_mpi():
            from rushlight.distributed import _job

            _job.run(lambda: _launch(arguments, profiles))
        else:
            _launch(arguments, profiles)
