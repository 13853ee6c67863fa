"""Audits some steps of a job that knows nothing of us. A step ends with its optimizer's."""

import argparse
import contextlib
import os
import sys
import weakref
from typing import Any

from lockstep._audit import (
    Report,
    advice_on,
    open_results,
    read_report,
    save_results,
    showing_progress,
)
from lockstep._native import first_line, request

WRONG, NOT_AUDITED = 1, 2  # exit statuses
_SECONDS_FOR_OTHERS_TO_SAVE = 30


class Job:
    def __init__(self, options: argparse.Namespace) -> None:
        """Raises RuntimeError if the result directory cannot be had."""
        self._options = options
        self._directory = open_results(options.out, os.path.basename(options.program))
        self._process = os.getpid()
        self._steps_by_optimizer: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._steps = 0
        self._audit: contextlib.ExitStack | None = None
        self._regions = contextlib.ExitStack()
        self._audited = False
        self._wrong: set[str] = set()  # the first words of the findings that have been printed
        self._patience = 0.0

    def _say(self, text: str) -> None:
        is_rank = self._directory != self._options.out
        who = f"lockstep-audit, {self._directory.name}" if is_rank else "lockstep-audit"
        print(f"{who}: {text}\n", end="", file=sys.stderr, flush=True)

    def attach(self) -> None:
        from torch._compile import _disable_dynamo
        from torch.optim.optimizer import register_optimizer_step_post_hook

        hook = _disable_dynamo(lambda optimizer, *_: self._after_step(optimizer))
        register_optimizer_step_post_hook(hook)
        self._begin_if_due()

    def _after_step(self, optimizer: Any) -> None:
        """Of several optimizers, the one that has taken the most steps counts."""
        taken = self._steps_by_optimizer[optimizer] = self._steps_by_optimizer.get(optimizer, 0) + 1
        if taken <= self._steps or os.getpid() != self._process:
            return
        self._steps = taken
        if self._audit:
            self._end()
            if self._options.stop or (self._options.stop_on_finding and self._wrong):
                sys.exit(0)
        self._begin_if_due()

    def _begin_if_due(self) -> None:
        since, every = self._steps + 1 - self._options.step, self._options.every
        if since != 0 and not (since > 0 and every and since % every == 0):
            return
        stack = contextlib.ExitStack()
        try:
            from lockstep._guide import Guide

            guide = Guide(on_finding=lambda: self._save(ended=False))
            stack.enter_context(guide.auditing(whole=not self._options.sample))
            request("step", self._steps + 1)
            stack.enter_context(showing_progress(lambda: guide.places.last, quiet=False))
            self._regions.enter_context(guide.finding_regions())
            self._audit = stack
        except Exception as error:
            stack.close()
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        why = f"a step could not be audited: {first_line(error)}"
        self._say(why)
        with contextlib.suppress(RuntimeError):  # as when the disk is full; it has been said
            request("save_gap", why)
            self._audited = True

    def _save(self, ended: bool) -> Report:
        report = read_report(Report())
        news = []
        for finding, suspect in zip(report.findings, report.suspects, strict=True):
            if (name := finding.partition(" is wrong")[0]) not in self._wrong:
                self._wrong.add(name)
                news.append(finding)
                self._say(f"{finding}\n{suspect}")
        scripts = save_results(self._directory, ended)
        if news and scripts:
            self._say("\n".join(advice_on(scripts)))
        return report

    def _end(self, early: bool = False) -> None:
        audit, self._audit = self._audit, None
        assert audit
        try:
            with audit:
                if early:  # the other ranks may never end theirs, so it waits for none
                    self._regions.__exit__(InterruptedError, InterruptedError(), None)
                self._regions.close()
                # What follows the last step is no step, and counts only if it is wrong.
                if early and not read_report(Report()).findings:
                    return
                report = self._save(ended=True)
            self._audited = True
            verdict = f"step {self._steps + early}: {report.text.splitlines()[-1]}"
            self._say("\n".join([*report.first_not_finite, verdict]))
        except Exception as error:
            self._give_up(error)

    def finish(self, status: object) -> object:
        """Takes the job's exit status, and returns the command's."""
        if os.getpid() != self._process:
            return status
        if self._audit:
            self._end(early=True)
        if self._audited:
            verdict, passed = request("conclude")
            own = WRONG if self._wrong or not passed else 0
        else:
            why = (
                f"the job {'failed' if status else 'ended'} before the end of its step "
                f"{self._options.step}; an optimizer took {self._steps}"
            )
            verdict, own = f"NOT AUDITED: {why}", WRONG if self._wrong else NOT_AUDITED
            with contextlib.suppress(RuntimeError):
                request("stop", "job_failed" if status else "request", why)
        self._say(f"{verdict}; results in {self._directory}")
        if own and not status:
            self._patience = _SECONDS_FOR_OTHERS_TO_SAVE if self._options.stop_on_finding else 1e9
        return status or own

    def leave(self) -> None:
        """A launcher ends every rank when one fails, and they may still be saving their work."""
        if self._patience and os.getpid() == self._process:
            request("wait_for_other_ranks", self._patience)
