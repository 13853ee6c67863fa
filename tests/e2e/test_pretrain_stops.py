"""A run ends when it is told to, whatever it is stuck in, and says where it was."""

import json
import os
import signal
import sys
import time
import unittest
from pathlib import Path

from pretrain_case import (
    RANK_FLAGS,
    PretrainCase,
    children_of,
    compare,
    has_models,
    manifest_of,
    rank_variables,
    wait_until,
)

# One step of this takes minutes on a CPU, and never reports progress.
ENDLESS_STEP = {"mixer": "attention", "depth": 1, "composition": "flatten", "lattice": [512, 512]}
STUCK = ("--device", "cpu", "--steps", 1, "--batch", 1, "--t-len", 1, "--threads", 1)


class Stuck(PretrainCase):
    def start_stuck(self, *flags):
        self.write_zoo("m", **ENDLESS_STEP)
        process = self.start(self.tiny(*STUCK, *flags))
        wait_until(lambda: has_models(self.out, 0), process)
        return process

    def test_a_time_out_exits_with_1_and_records_the_place(self):
        process = self.start_stuck("--timeout", "3s")
        shown, _ = process.communicate(timeout=60)
        self.assertEqual(process.returncode, 1)
        self.assertIn("FAIL: training timed out in m after 0 steps", shown)
        run = manifest_of(self.out)
        stop = run["stop"]
        self.assertEqual((run["complete"], stop["cause"], stop["model"]), (False, "timeout", "m"))
        self.assertTrue(3 <= stop["seconds"] < 5, stop)
        self.assertEqual(os.listdir(self.out), ["manifest.json"])
        compare(self.out, expect=1)

    def test_a_signal_is_heard_inside_a_step(self):
        # With a time-out, the work is in a process of its own.
        for flags in ((), ("--timeout", "1d")):
            with self.subTest(flags):
                self.out = self.scratch / str(len(flags))
                process = self.start_stuck(*flags)
                time.sleep(0.3)
                process.terminate()
                self.assertEqual(process.wait(timeout=10), -signal.SIGTERM)
                stop = manifest_of(self.out)["stop"]
                self.assertEqual((stop["cause"], stop["model"]), ("signal", "m"))


class TimeOuts(PretrainCase):
    def test_one_before_the_device_is_open_does_not_leave_an_earlier_pass(self):
        self.pretrain("--timeout", "1h")
        self.assertIsNone(manifest_of(self.out)["stop"])
        shown = self.pretrain("--timeout", "0.001", expect=1).stdout
        self.assertIn("timed out while starting", shown)
        self.assertTrue(manifest_of(self.out)["machine"]["host"])
        compare(self.out, expect=1)
        self.assertIn("PASS", self.pretrain("--resume").stdout)

    def test_a_burn_in_that_timed_out_is_not_forgotten(self):
        process = self.start(self.tiny("--duration", "8h"))
        wait_until(lambda: has_models(self.out, 2), process)
        process.terminate()
        process.wait()
        for flags in ((), ("--duration", "1s"), ("--repeat", 2)):
            message = self.pretrain("--resume", *flags, expect=2).stderr
            self.assertIn("--duration was 28800 s and is now", message)


class EarlyEnds(PretrainCase):
    def test_a_device_that_is_not_there_does_not_leave_an_earlier_pass(self):
        self.pretrain()
        self.pretrain("--device", "cuda:99", expect=2)
        report = json.loads(compare(self.out, "--json", "-", expect=1))
        self.assertEqual((report["cause"], report["bad_machines"]), ("wrong_device", []))
        compare(self.out / ".previous/1")

    @unittest.skipUnless(sys.platform == "linux", "it reads /proc")
    def test_nor_does_a_signal_while_libtorch_is_loading(self):
        def catches_signals():
            status = Path(f"/proc/{process.pid}/status").read_text()
            return int(status.split("SigCgt:")[1].split()[0], 16) >> (signal.SIGTERM - 1) & 1

        self.pretrain()
        process = self.start(self.tiny("--duration", "1d"))
        wait_until(catches_signals, process)
        process.terminate()
        self.assertEqual(process.wait(), -signal.SIGTERM)
        self.assertIn("Cause: unfinished", compare(self.out, expect=1))


class SuspendedWorkers(PretrainCase):
    def start_ranks(self, *flags):
        command = self.tiny("--duration", "1d", *RANK_FLAGS, *flags)
        ranks = [self.start(command, env=rank_variables(rank, 2)) for rank in (0, 1)]
        for rank, process in enumerate(ranks):
            wait_until(lambda rank=rank: has_models(self.out / f"rank-{rank}", 0), process)
        return ranks

    def test_a_failed_rank_does_not_wait_for_good_for_a_suspended_one(self):
        suspended, crashed = self.start_ranks()
        os.kill(*children_of(suspended), signal.SIGSTOP)
        os.kill(*children_of(crashed), signal.SIGKILL)
        self.assertEqual(crashed.wait(timeout=45), 1)
        self.assertIsNone(suspended.poll())
        suspended.terminate()
        self.assertEqual(suspended.wait(timeout=10), -signal.SIGTERM)
        causes = [manifest_of(self.out / f"rank-{rank}")["stop"]["cause"] for rank in (0, 1)]
        self.assertEqual(causes, ["signal", "crash"])

    @unittest.skipUnless(sys.platform == "linux", "elsewhere a lone run has no worker")
    def test_a_time_out_ends_a_suspended_worker(self):
        process = self.start(self.tiny("--duration", "1d", "--timeout", 3))
        wait_until(lambda: has_models(self.out, 0), process)
        os.kill(*children_of(process), signal.SIGSTOP)
        self.assertEqual(process.wait(timeout=60), 1)
        self.assertEqual(manifest_of(self.out)["stop"]["cause"], "timeout")
