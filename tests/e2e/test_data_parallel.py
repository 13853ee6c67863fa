"""--data-parallel with real ranks. They talk over the loopback, or in namespaces of their own."""

import functools
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import unittest

from pretrain_case import (
    BIN,
    DEVICE,
    RANK_FLAGS,
    PretrainCase,
    children_of,
    command_for,
    compare,
    finish,
    has_models,
    manifest_of,
    wait_until,
)
from test_pretrain_launchers import OPEN_MPI_AS_ROOT, srun_variables

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
# NCCL lets ranks share a GPU only if it takes them to be on different hosts. Not by the shell's
# process id, since torchrun turns $$ into $.
OWN_HOST = ("sh", "-c", 'NCCL_HOSTID=r$RANK.$OMPI_COMM_WORLD_RANK.$SLURM_PROCID exec "$@"', "sh")
# A size of batch that nothing else has: 17 samples of 6 steps of 3 cells, and 3 scalars.
ODD_BATCH = ("--batch", 17)
BATCH_BYTES = 4 * (17 * 6 * 3 + 3)

on_cpu = unittest.skipUnless(DEVICE == "cpu" and sys.platform == "linux", "needs Linux and Gloo")


@functools.cache
def refusal():
    with tempfile.TemporaryDirectory() as out:
        flags = ("--data-parallel", "--only", "cnn_2d_sparse", "--steps", 1, "--no-verify")
        done = finish(command_for(out, *flags), None, env={"RANK": "0", "WORLD_SIZE": "1"})
    return done.stderr if "--data-parallel cannot run" in done.stderr else ""


def bits_of(run):
    return {
        model["name"]: (model["losses"], model["weights_sha256"], model["probe_sum"])
        for model in manifest_of(run)["models"]
    }


class RanksCase(PretrainCase):
    def setUp(self):
        if refusal():
            self.skipTest(refusal())
        super().setUp()
        self.launches = 0

    def rank(self, rank):
        return self.out / f"rank-{rank}"

    def start_rank(self, rank, count, *flags, fault=None, env=None, out=None, wrapper=OWN_HOST):
        """As srun would, but nothing ends the others when one fails."""
        step = {"NTASKS": count, "STEP_NUM_TASKS": count, "STEP_TASKS_PER_NODE": count}
        step["STEP_ID"] = self.launches
        variables = srun_variables(rank) | {f"SLURM_{name}": str(step[name]) for name in step}
        variables |= LOOPBACK | (env or {})
        if fault:
            variables |= {"LD_PRELOAD": "libpreload_faulty_rank.so", "LOCKSTEP_FAULT": fault}
            variables["LD_LIBRARY_PATH"] = str(BIN / "tests")
        command = self.tiny("--data-parallel", *RANK_FLAGS, *flags, out=out)
        return self.start([*wrapper, *command], env=variables)

    def start_ranks(self, count, *flags, faults=None, **options):
        self.launches += 1
        return [
            self.start_rank(rank, count, *flags, fault=(faults or {}).get(rank), **options)
            for rank in range(count)
        ]

    def assert_ends(self, ranks, codes, causes):
        shown = ["".join(process.communicate()) for process in ranks]
        self.assertEqual([process.returncode for process in ranks], codes, shown)
        stops = [manifest_of(self.rank(rank))["stop"] for rank in range(len(ranks))]
        self.assertEqual([stop and stop["cause"] for stop in stops], causes, shown)
        return [stop and stop["message"] for stop in stops]

    def run_ranks(self, count, *flags, expect=0, **options):
        ranks = self.start_ranks(count, *flags, **options)
        shown = ["".join(process.communicate()) for process in ranks]
        self.assertEqual([process.returncode for process in ranks], [expect] * count, shown)
        return shown

    def report(self, *more, expect=1):
        return json.loads(compare(self.out, *more, "--json", "-", expect=expect))

    def assert_blamed(self, ranks, cause):
        report = self.report()
        self.assertEqual(report["outliers"], [str(self.rank(rank)) for rank in ranks], report)
        self.assertEqual(report["bad_machines"][0]["cause"], cause)
        return report["bad_machines"][0]["reason"]


class EqualBits(RanksCase):
    FLAGS = ("--shards", 7, "--steps", 4, "--batch", 1, "--t-len", 3, "--no-verify")

    def assert_equal_bits(self, launcher, counts):
        alone = self.scratch / "alone"
        finish([*command_for(alone, *self.FLAGS), "--device", "cpu"])
        self.assertEqual(len(bits_of(alone)), 16)
        for count in counts:
            self.out = self.scratch / f"{count} ranks"
            command = command_for(self.out, "--data-parallel", *RANK_FLAGS, *self.FLAGS)
            finish([*launcher, count, *OWN_HOST, *command], env=OPEN_MPI_AS_ROOT | LOOPBACK)
            for rank in range(count):
                self.assertEqual(bits_of(self.rank(rank)), bits_of(alone), (rank, count))
            self.assertEqual(self.report(alone, expect=0)["verdict"], "identical")

    @unittest.skipUnless(shutil.which("torchrun"), "needs torchrun")
    def test_under_torchrun(self):
        meeting = ("--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0")
        launcher = ("torchrun", "--no-python", *meeting, "--local-addr", "127.0.0.1")
        self.assert_equal_bits((*launcher, "--nproc-per-node"), (1, 3))

    @unittest.skipUnless(shutil.which("ompi_info"), "needs Open MPI")
    def test_under_open_mpi(self):
        self.assert_equal_bits(("mpirun", "--oversubscribe", "-n"), (2, 4))

    @on_cpu
    def test_across_network_namespaces(self):
        private = ("unshare", "--map-root-user", "--net")
        cable = "ip link add left type veth peer name right"
        if not shutil.which("unshare") or finish([*private, "sh", "-c", cable], None).returncode:
            self.skipTest("needs unshare, ip and leave to make namespaces")
        script = f"""
            set -e; {cable}; ip link set lo up
            ip address add 192.0.2.1/24 dev left; ip link set left up
            RANK=1 GLOO_SOCKET_IFNAME=right unshare --net sh -c '
                ip link set lo up
                until ip address add 192.0.2.2/24 dev right; do sleep 0.1; done
                ip link set right up; exec "$@"' sh "$@" &
            until [ "$(readlink /proc/$!/ns/net)" != "$(readlink /proc/$$/ns/net)" ]; do :; done
            ip link set right netns $!
            RANK=0 GLOO_SOCKET_IFNAME=left "$@"; wait $!"""
        meeting = {"WORLD_SIZE": "2", "MASTER_ADDR": "192.0.2.1", "MASTER_PORT": "29500"}
        command = self.tiny("--data-parallel", "--no-verify")
        finish([*private, "sh", "-c", script, "sh", *command], env=meeting)
        self.pretrain("--shards", 2, "--no-verify", out=self.scratch / "alone")
        self.assertEqual(bits_of(self.rank(1)), bits_of(self.scratch / "alone"))


class WholeRuns(RanksCase):
    def test_a_checked_burn_in_and_its_times(self):
        shown = self.run_ranks(2, "--duration", 1, "--shards", 3)
        self.assertIn("rank 1: PASS", shown[1])
        runs = [manifest_of(self.rank(rank)) for rank in (0, 1)]
        self.assertEqual(runs[0]["data_parallel"], runs[1]["data_parallel"])
        self.assertEqual(runs[0]["burn_in"]["passes"], runs[1]["burn_in"]["passes"])
        for run, shards in zip(runs, (1, 2), strict=True):
            model = run["models"][0]
            times = model["exchange"]
            self.assertEqual((times["shards"], times["cross_checks"]), (shards, 20))
            self.assertEqual((model["witness"]["passed"], model["witness"]["shards"]), (True, 3))
            parts = [times[f"{part}_seconds"] for part in ("compute", "exchange", "waiting")]
            self.assertGreater(min(*parts, times["checking_seconds"]), 0)
            self.assertAlmostEqual(sum(parts), model["seconds"])
            self.assertAlmostEqual(times["tokens_per_second"] / model["steps_per_second"], 3 * 72)

    def test_the_reference_path_agrees_with_one_process(self):
        self.run_ranks(2, "--kernels", "reference", "--only", "a")
        self.pretrain("--shards", 2, "--only", "a", out=self.scratch / "alone")
        self.assertEqual(self.report(self.scratch / "alone", expect=0)["verdict"], "agree")

    def test_resuming_trains_again_what_any_rank_lacks(self):
        self.run_ranks(2, "--no-verify")
        before, kept = bits_of(self.rank(1)), manifest_of(self.rank(0))["models"][1]
        (self.rank(1) / "a" / "weights.pt").unlink()
        self.run_ranks(2, "--no-verify", "--resume")
        self.assertEqual([bits_of(self.rank(rank)) for rank in (0, 1)], [before] * 2)
        self.assertEqual(manifest_of(self.rank(0))["models"][1], kept)
        self.assertEqual(self.report(expect=0)["verdict"], "identical")

    def test_what_makes_no_sense_is_refused_before_anything_is_written(self):
        two = {"RANK": "0", "WORLD_SIZE": "2"}
        for flags, env, words in (
            (("--data-parallel",), {}, "needs torchrun, mpirun or srun"),
            (("--data-parallel", "--shards", 1), two, "too few for 2 ranks"),
            (("--data-parallel",), two, "set MASTER_ADDR"),
            (("--data-parallel",), two | {"MASTER_ADDR": "127.0.0.1"}, "MASTER_PORT is ''"),
            (("--check-every", 5), {}, "requires --data-parallel"),
            (("--shards", 0), {}, "--shards"),
        ):
            self.assertIn(words, self.pretrain(*flags, env=env, expect=2).stderr)
            self.assertFalse(self.out.exists())


class Meetings(RanksCase):
    QUICK = ("--only", "a", "--steps", 2, "--no-verify")

    def setUp(self):
        super().setUp()
        # While it is bound and does not listen, the port is free for rank 0 and for no other test.
        self.socket = socket.socket()
        self.addCleanup(self.socket.close)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(("127.0.0.1", 0))
        self.port = self.socket.getsockname()[1]
        self.master = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(self.port)}

    def listens_on(self, address):
        with socket.socket() as client:
            return client.connect_ex((address, self.port)) == 0

    def test_hosts_may_have_counted_other_numbers_of_restarts(self):
        envs = [self.master | {"TORCHELASTIC_RESTART_COUNT": count} for count in "10"]
        ranks = [self.start_rank(rank, 2, *self.QUICK, env=env) for rank, env in enumerate(envs)]
        self.assert_ends(ranks, [0, 0], [None, None])

    def test_another_job_on_the_port_is_refused_and_costs_the_first_nothing(self):
        def start(rank, out=None):
            unnamed = {"RANK": str(rank), "WORLD_SIZE": "2"}
            return self.start_rank(rank, 2, *self.QUICK, env=self.master | unnamed, out=out)

        first = start(0)
        wait_until(lambda: self.listens_on("127.0.0.1"), first)
        self.assertFalse(self.listens_on("127.0.0.2"))

        stranger = start(1, self.scratch / "other")
        self.assertTrue(any("waiting for the other ranks" in line for line in stranger.stderr))
        stranger.terminate()
        self.assertEqual(stranger.wait(), 2)
        run = manifest_of(self.scratch / "other" / "rank-1")
        self.assertEqual((run["stop"]["cause"], run["models"]), ("request", []))
        self.assertIn("met rank 0 of another job", run["stop"]["message"])
        self.assert_ends([first, start(1)], [0, 0], [None, None])

    def test_a_port_in_use(self):
        self.socket.listen()
        ranks = self.start_ranks(2, "--rank-timeout", "1d", env=self.master)
        messages = self.assert_ends(ranks, [2, 1], ["request", "lost_rank"])
        self.assertIn(f"could not listen on MASTER_PORT {self.port}", messages[0])

    def test_rank_0_alone_has_another_seed(self):
        ranks = [
            self.start_rank(rank, 3, "--seed", seed, env=self.master)
            for rank, seed in enumerate((1, 2, 2))
        ]
        for message in self.assert_ends(ranks, [2] * 3, ["request"] * 3):
            self.assertIn("rank 1 has --seed 2, but rank 0 has --seed 1", message)

    def test_a_late_rank(self):
        first = self.start_rank(0, 2, "--rank-timeout", 1)
        first.wait()
        late = self.start_rank(1, 2, "--rank-timeout", 1)
        self.assert_ends([first, late], [1, 1], ["lost_rank"] * 2)

    @on_cpu
    def test_a_list_of_interfaces(self):
        self.run_ranks(2, *self.QUICK, env={"GLOO_SOCKET_IFNAME": "lo,lo"})
        ranks = self.start_ranks(2, env={"GLOO_SOCKET_IFNAME": "lo,absent0"})
        for message in self.assert_ends(ranks, [2, 2], ["request"] * 2):
            self.assertIn("could not use absent0 of GLOO_SOCKET_IFNAME", message)

    @unittest.skipUnless(DEVICE.startswith("cuda"), "needs NCCL")
    def test_cards_that_nccl_cannot_join_are_the_fault_of_the_launch(self):
        card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        hidden = {"SLURM_GPUS_PER_TASK": "1", "CUDA_VISIBLE_DEVICES": card}
        ranks = self.start_ranks(2, "--device", "cuda", env=hidden, wrapper=())
        for message in self.assert_ends(ranks, [2, 2], ["request"] * 2):
            self.assertIn("--gpus-per-node", message)


class PlantedFaults(RanksCase):
    @on_cpu
    def test_one_wrong_bit_in_an_early_batch(self):
        self.run_ranks(3, *ODD_BATCH, faults={1: f"batch 4 {BATCH_BYTES}"}, expect=1)
        for rank in range(3):
            spoilt, next_model = manifest_of(self.rank(rank))["models"]
            self.assertEqual(spoilt["rank_fault"], {"kind": "gradient", "step": 1, "ranks": [1]})
            self.assertEqual(spoilt.get("wrong_result", False), rank == 1)
            self.assertNotIn("error", next_model)
        host = manifest_of(self.rank(1))["machine"]["host"]
        reason = self.assert_blamed([1], "wrong_result")
        self.assertIn(f"rank 1 on {host} computed a wrong gradient at step 1", reason)

    @on_cpu
    def test_one_spoilt_message(self):
        self.run_ranks(2, "--no-verify", faults={1: "message 30"}, expect=1)
        report = self.report(expect=1)
        self.assertEqual((report["cause"], report["at_fault"]), ("wrong_result", "unknown"))
        self.assertEqual(report["outliers"], [str(self.rank(0)), str(self.rank(1))])
        self.assertEqual(report["bad_machines"], [])
        reason = report["actions"][0]["reason"]
        self.assertRegex(reason, "from rank 0 on .* to rank 1 on .* was spoilt in transit at step")

    @on_cpu
    def test_a_slow_rank(self):
        flags = (*ODD_BATCH, "--no-verify", "--only", "a")
        self.run_ranks(2, *flags, faults={1: f"slow 0 {BATCH_BYTES}"})
        self.assertEqual(self.report(expect=0)["slow"], [str(self.rank(1))])

    def start_long_run(self, count, *flags):
        ranks = self.start_ranks(count, "--duration", "1d", "--no-verify", *flags)
        for rank, process in enumerate(ranks):
            wait_until(lambda rank=rank: has_models(self.rank(rank), 2), process)
        return ranks

    def causes(self, count):
        stops = [manifest_of(self.rank(rank))["stop"] for rank in range(count)]
        return [stop and stop["cause"] for stop in stops]

    def test_a_killed_rank(self):
        ranks = self.start_long_run(3)
        os.kill(*children_of(ranks[1]), signal.SIGKILL)
        self.assertEqual([process.wait(60) for process in ranks], [1, 1, 1])
        self.assertEqual(self.causes(3), ["lost_rank", "crash", "lost_rank"])
        self.assertIn("signal 9", self.assert_blamed([1], "unfinished"))

    def test_a_rank_killed_with_its_supervisor(self):
        ranks = self.start_long_run(2, "--rank-timeout", 8)
        ranks[0].kill()
        self.assertEqual(ranks[1].wait(30), 1)
        self.assertEqual(self.causes(2), [None, "lost_rank"])
        report = self.report()
        self.assertEqual(report["outliers"], [str(self.rank(0))])
        self.assertEqual(report["at_fault"], "unknown", "a suspended rank leaves the same files")

    def test_a_suspended_rank(self):
        ranks = self.start_long_run(2, "--rank-timeout", 8)
        os.kill(*children_of(ranks[1]), signal.SIGSTOP)
        self.assertIn("was suspended", self.assert_ends(ranks, [1, 1], ["lost_rank"] * 2)[1])

    @on_cpu
    def test_a_hung_rank(self):
        flags = (*ODD_BATCH, "--rank-timeout", 8)
        ranks = self.start_ranks(2, *flags, faults={1: f"hang 4 {BATCH_BYTES}"})
        self.assert_ends(ranks, [1, 1], ["lost_rank", "timeout"])
        self.assertIn("kept the other ranks waiting", self.assert_blamed([1], "hung"))
