"""pretrain under real torchrun and Open MPI, and under the variables that srun sets."""

import os
import shutil
import signal
import subprocess
import unittest

from pretrain_case import (
    RANK_FLAGS,
    PretrainCase,
    children_of,
    compare,
    files_below,
    finish,
    has_models,
    manifest_of,
    rank_variables,
    wait_until,
)

# As root, Open MPI wants to be told twice.
OPEN_MPI_AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def srun_variables(rank):
    variables = {"JOB_ID": 7, "STEP_ID": 0, "NTASKS": 2, "STEP_NUM_TASKS": 2, "NODEID": 0}
    variables |= {"PROCID": rank, "LOCALID": rank, "STEP_TASKS_PER_NODE": 2}
    return {f"SLURM_{name}": str(value) for name, value in variables.items()}


class RealLauncher:
    """Tests for each launcher that can run here. `LAUNCH` starts two ranks."""

    def launch(self, *flags, expect=0):
        return finish([*self.LAUNCH, *self.tiny(*RANK_FLAGS, *flags)], expect, env=OPEN_MPI_AS_ROOT)

    def test_ranks_share_one_init_and_write_their_own_results(self):
        init = self.scratch / "init"
        shown = self.launch("--init", init).stdout
        for rank in (0, 1):
            run = manifest_of(self.out / f"rank-{rank}")
            place = {"launcher": self.LAUNCH[0], "rank": rank, "local_rank": rank, "world_size": 2}
            self.assertEqual(run["rank"], place)
            self.assertLessEqual(run["machine"]["threads"], max(1, os.cpu_count() // 2))
            self.assertIn(f"rank {rank}: PASS", shown)
        self.assertCountEqual(files_below(init), ["a.pt", "a.head.pt", "b.pt", "b.head.pt"])
        self.assertIn("identical", compare(self.out))
        first, second = (manifest_of(self.out / f"rank-{rank}") for rank in (0, 1))
        self.assertEqual((first["launch"], first["launch"]["number"]), (second["launch"], 1))
        self.assertNotEqual(first["run_id"], second["run_id"])

    def test_a_rank_that_fails_at_once_costs_the_other_nothing(self):
        self.out.mkdir()
        (self.out / "rank-0").write_text("a file where the directory should be")
        # Far longer than a launcher takes to kill the other ranks.
        done = self.launch("--duration", 3, expect=None)
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("rank 0: pretrain: cannot create", done.stderr)
        self.assertTrue(manifest_of(self.out / "rank-1")["complete"])
        self.assertIn("rank 0", compare(self.out, expect=1))


@unittest.skipUnless(shutil.which("torchrun"), "needs torchrun")
class Torchrun(RealLauncher, PretrainCase):
    LAUNCH = (
        *("torchrun", "--nproc-per-node", "2", "--no-python"),
        *("--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"),
    )


@unittest.skipUnless(shutil.which("ompi_info") and shutil.which("mpirun"), "needs Open MPI")
class OpenMpi(RealLauncher, PretrainCase):
    LAUNCH = ("mpirun", "--oversubscribe", "-n", "2")


class RanksByHand(PretrainCase):
    def test_ranks_that_a_later_launch_leaves_behind_are_known(self):
        def launch(ranks, world_size):
            for rank in ranks:
                flags = (*RANK_FLAGS, "--only", "a", "--no-verify")
                self.pretrain(*flags, env=rank_variables(rank, world_size))
            return [manifest_of(run)["launch"]["number"] for run in sorted(self.out.glob("rank-*"))]

        self.assertEqual(launch((0, 1, 2), 3), [1, 1, 1])
        self.assertEqual(launch((1, 0), 2), [2, 2, 1])
        self.assertRegex(compare(self.out, expect=3), r"(?s)What to do.*rank-2.*left\s+over")
        self.assertEqual(launch((0,), 2), [3, 2, 1])
        self.assertRegex(compare(self.out, expect=3), r"(?s)What to do.*rank-1.*left\s+over")


class Srun(PretrainCase):
    def start_ranks(self, *flags):
        command = self.tiny(*RANK_FLAGS, *flags)
        ranks = [self.start(command, env=srun_variables(rank)) for rank in (0, 1)]
        for rank, process in enumerate(ranks):
            wait_until(lambda rank=rank: has_models(self.out / f"rank-{rank}", 2), process)
        return ranks

    def test_a_rank_that_crashes_fails_only_after_the_other_has_ended(self):
        crashing, other = self.start_ranks("--duration", "1d")
        (worker,) = children_of(crashing)
        os.kill(worker, signal.SIGKILL)
        self.assertTrue(any("waiting for the other ranks" in line for line in crashing.stderr))
        self.assertRaises(subprocess.TimeoutExpired, crashing.wait, 1.5)

        other.terminate()
        self.assertEqual((other.wait(), crashing.wait()), (-signal.SIGTERM, 1))
        self.assertIn("rank 1: INTERRUPTED", other.stdout.read())
        self.assertIn("rank 0: FAIL: training was ended by signal 9", crashing.stdout.read())
        for rank in (0, 1):
            run = manifest_of(self.out / f"rank-{rank}")
            self.assertEqual((run["complete"], run["rank"]["launcher"]), (False, "srun"))

    def test_a_rank_without_its_device_does_not_pass_on_an_earlier_launch(self):
        self.assertEqual([process.wait() for process in self.start_ranks()], [0, 0])
        lost = self.start(self.tiny("--device", "cuda:99"), env=srun_variables(1))
        self.assertTrue(any("waiting for the other ranks" in line for line in lost.stderr))
        self.pretrain(*RANK_FLAGS, env=srun_variables(0))
        self.assertEqual(lost.wait(), 2)
        self.assertIn("rank-1 (wrong device)", compare(self.out, expect=1))

    def test_a_batch_script_is_no_launch(self):
        self.pretrain(env={"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "2"})
        self.assertIsNone(manifest_of(self.out)["rank"])
