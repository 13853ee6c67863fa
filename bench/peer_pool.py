"""Runs the peer's rows: prepared side by side, then timed one at a time on a quiet machine."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TIMED_OUT = "not ready by the deadline"
# Beyond its own cap, a timing may need one more step, and a step can take many seconds.
TIMING_GRACE_SECONDS = 120


@dataclass(frozen=True)
class Settings:
    device: str
    steps: int
    seconds: float
    threads: int  # 0 leaves PyTorch's default
    jobs: int
    deadline: float
    logs: Path


class Worker:
    """A peer_worker.py process, and what it has reported so far."""

    def __init__(self, model: str, mode: str, settings: Settings) -> None:
        self.model = model
        self.mode = mode
        self.result: dict[str, Any] = {}
        self.started = time.monotonic()
        self._log = settings.logs / f"{model}.{mode}.log"
        script = Path(__file__).with_name("peer_worker.py")
        arguments = (model, mode, settings.device, settings.steps, settings.seconds)
        # By default every row would start a compiler process for every core.
        environment = {"TORCHINDUCTOR_COMPILE_THREADS": "4", **os.environ}
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-B", script, *map(str, arguments), str(settings.threads)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                env=environment,
                start_new_session=True,  # so that stop() reaches its compilers too
            )
        assert self._process.stdin and self._process.stdout
        self._orders = self._process.stdin
        self._replies = self._process.stdout

    def fileno(self) -> int:
        return self._replies.fileno()

    def read_reply(self) -> None:
        if line := self._replies.readline():
            self.result.update(json.loads(line))
        else:
            last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            self.result["error"] = f"exited with status {self._process.wait()}: {last_words}"

    def measure(self, timeout: float) -> None:
        with contextlib.suppress(BrokenPipeError):  # read_reply() reports its death
            self._orders.write(b"go\n")
        if select.select([self], [], [], timeout)[0]:
            self.read_reply()
        else:
            self.result["error"] = f"no timing within {timeout:.0f} s"

    def kill(self) -> None:
        if not self._orders.closed:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._orders.close()

    def stop(self) -> None:
        self.kill()
        self._process.wait()
        self._replies.close()


def run_rows(
    rows: list[tuple[str, str]], settings: Settings, report: Callable[[Worker], None]
) -> None:
    """Measures (model, mode) rows, and calls `report` for each once it has a speed or an error."""
    # Compiled rows take longest, so they start first.
    waiting = sorted(rows, key=lambda row: row[1] != "compiled")
    workers: list[Worker] = []
    preparing: list[Worker] = []
    start = time.monotonic()

    def is_late(worker: Worker) -> bool:
        # The other modes get their own clock, so that slow compiling cannot cost them their turn.
        since = start if worker.mode == "compiled" else worker.started
        return time.monotonic() - since > settings.deadline

    def drop_if_failed(worker: Worker) -> bool:
        if "error" in worker.result:
            worker.stop()
            report(worker)
        return "error" in worker.result

    try:
        while waiting or preparing:
            while waiting and len(preparing) < settings.jobs:
                workers.append(Worker(*waiting.pop(0), settings))
                preparing.append(workers[-1])
            answered = select.select(preparing, [], [], 0.5)[0]
            for worker in list(preparing):
                if worker in answered:
                    worker.read_reply()
                elif is_late(worker):
                    worker.result["error"] = TIMED_OUT
                else:
                    continue
                preparing.remove(worker)
                drop_if_failed(worker)

        # The tuned rows are quick to time and cost the most to prepare, so they are saved first.
        for worker in sorted(workers, key=lambda worker: worker.mode == "python"):
            if "error" not in worker.result:
                worker.measure(settings.seconds + TIMING_GRACE_SECONDS)
                if not drop_if_failed(worker):
                    report(worker)
    finally:
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.stop()
