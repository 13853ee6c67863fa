"""lockstep-audit: runs a script or a module as Python would, and audits some of its steps."""

import argparse
import atexit
import importlib.machinery
import os
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from lockstep._declared import allow_gradient
from lockstep._installed import VERSION, TorchMismatchError, torch_libraries
from lockstep._job import NOT_AUDITED, Job

_EXAMPLES = """Examples:
  lockstep-audit --out job train.py --lr 3e-4
  torchrun --nproc-per-node 8 --no-python lockstep-audit --step 100 --out job train.py
  lockstep-compare job

It exits with the job's status if that is not 0, with 1 if something was wrong, and with 2 if the
step was never audited."""


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1")
    return int(text)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="lockstep-audit",
        description="Runs a training script, unedited, and holds a step of it to float64.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--version", action="version", version=f"Lockstep {VERSION}")
    add("--out", required=True, type=Path, metavar="DIR", help="the result directory")
    add("--step", type=_count, default=2, metavar="N", help="the step to audit, from 1 (default 2)")
    once = parser.add_mutually_exclusive_group().add_argument
    once("--every", type=_count, metavar="N", help="audit every Nth step after that one too")
    once("--stop", action="store_true", help="end the job after the audited step")
    add("--stop-on-finding", action="store_true", help="end it after a step with a finding")
    add("--sample", action="store_true", help="judge a large call by some of its rows")
    add(
        "--allow-gradient",
        action="append",
        default=[],
        metavar="NAME",
        help="a Function or operator whose gradient is not its slope by design",
    )
    add("-m", dest="is_module", action="store_true", help="the program is a module")
    add("program", help="the script")
    add("arguments", nargs=argparse.REMAINDER, help="for the program")
    options = parser.parse_args()
    # argparse drops a "--" that follows the program.
    given = sys.argv[: len(sys.argv) - len(options.arguments)]
    options.arguments[:0] = ["--"] if given[-2:] == [options.program, "--"] else []
    options.out = options.out.absolute()  # the job may change its directory
    if not options.is_module and not os.path.exists(options.program):
        parser.error(f"there is no script {options.program}")
    return options


class _AfterImport:
    """A script may set variables before it imports torch, so we must not import it first."""

    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name, self._then = name, then

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name != self._name:
            return None
        others = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others))
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_go_on(module: ModuleType) -> None:
            sys.meta_path.remove(self)
            del loader.exec_module
            execute(module)
            self._then()

        loader.exec_module = execute_and_go_on
        return spec


def _run(options: argparse.Namespace) -> object:
    """Returns the program's exit status."""
    sys.argv = [options.program, *options.arguments]
    try:
        if options.is_module:
            sys.path[0] = os.getcwd()
            runpy.run_module(options.program, run_name="__main__", alter_sys=True)
        else:
            sys.path[0] = os.path.dirname(os.path.realpath(options.program))
            runpy.run_path(options.program, run_name="__main__")
    except SystemExit as ending:
        return ending.code
    return 0


def main() -> None:
    options, jobs = _options(), list[Job]()
    for name in options.allow_gradient:
        allow_gradient(name)

    def refuse(error: Exception) -> None:
        print(f"lockstep-audit: {error}", file=sys.stderr, flush=True)
        os._exit(NOT_AUDITED)  # the job must not catch it

    def attach() -> None:
        try:
            jobs.append(Job(options))
        except RuntimeError as error:
            refuse(error)
        jobs[0].attach()

    try:
        torch_libraries()
    except TorchMismatchError as error:
        refuse(error)
    atexit.register(lambda: jobs[0].leave() if jobs else None)  # after the job's own
    if "torch" in sys.modules:
        attach()
    else:
        sys.meta_path.insert(0, _AfterImport("torch", attach))
    status: object = 1
    try:
        status = _run(options)
    finally:
        importlib.import_module("torch")  # an earlier pass must not stand
        status = jobs[0].finish(status)
    sys.exit(status)  # type: ignore[arg-type]
