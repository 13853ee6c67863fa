"""compare on ranks that trained together: whom it blames, their one vote, and their times."""

from made_up_runs import CompareTestCase, flip_loss_bit, manifest_of


def rank_of(rank, size=4, compute=1.0, **changes):
    run = manifest_of(
        rank={"rank": rank, "local_rank": 0, "world_size": size},
        machine={"host": f"node{rank}", "threads": 1},
        run_id=f"{size}-{rank}",
        data_parallel={"id": f"of {size}", "backend": "gloo"},
        **{"shards": 4} | changes,
    )
    for model in run["models"]:
        seconds = {"compute": compute, "exchange": 0.5, "waiting": 0.25, "checking": 0.25}
        model["exchange"] = {f"{part}_seconds": value for part, value in seconds.items()}
        model["exchange"] |= {"shards": 1, "tokens_per_second": 100, "bus_bytes_per_second": 2e9}
    return run


def stopped(rank, cause):
    stop = cause and {"cause": cause, "message": f"ended by {cause}"}
    return rank_of(rank, complete=False, stop=stop) | {"models": []}


class DataParallel(CompareTestCase):
    def write_job(self, ranks, name="job"):
        for run in ranks:
            self.write_run(f"{name}/rank-{run['rank']['rank']}", run)
        return name

    def test_different_shards_are_not_comparable(self):
        runs = self.write_run("a"), self.write_run("b", manifest_of(shards=2))
        self.assert_says(self.compare(*runs, code=3).stdout, "different --shards: 1 and 2")

    def test_many_ranks_cannot_outvote_one_replay(self):
        ranks = [rank_of(rank) for rank in range(4)]
        for run in ranks:
            flip_loss_bit(run["models"][0], 5)
        job = self.write_job(ranks)
        replays = [self.write_run(name, manifest_of(shards=4, run_id=name)) for name in "ab"]
        self.assertEqual(self.report(job, replays[0], code=1)["outliers"], [])
        blamed = self.report(job, *replays, code=1)["outliers"]
        self.assertEqual(blamed, [f"job/rank-{rank}" for rank in range(4)])

    def test_only_the_rank_that_ended_the_others_is_a_bad_machine(self):
        for number, (causes, blamed) in enumerate(
            (
                (("lost_rank", "signal", "crash", "lost_rank"), [2]),
                (("signal", None, "signal", "lost_rank"), [1]),
                (("lost_rank", "lost_rank", "lost_rank", "signal"), [3]),
                (("timeout", "lost_rank", "lost_rank", "lost_rank"), [0]),
                (("lost_rank", "lost_rank", "signal"), []),  # the last left nothing
                (("lost_rank",) * 4, [0, 1, 2, 3]),
            )
        ):
            job = self.write_job(map(stopped, range(4), causes), f"job{number}")
            report = self.report(job, code=1)
            self.assertEqual(report["outliers"], [f"{job}/rank-{rank}" for rank in blamed], causes)
        self.assertIn("look at the network", report["notes"][0])

    def test_a_wrong_rank_fails_the_job_and_no_other_machine(self):
        ranks = [rank_of(rank) for rank in range(4)]
        for rank, run in enumerate(ranks):
            fault = {"kind": "gradient", "step": 20, "ranks": [2]}
            run["models"][0] = {"name": "lstm", "error": "rank 2 was wrong", "rank_fault": fault}
            run["models"][0]["wrong_result"] = rank == 2
        report = self.report(self.write_job(ranks), code=1)
        self.assertEqual([machine["host"] for machine in report["bad_machines"]], ["node2"])
        self.assertEqual(report["cause"], "wrong_result")

    def test_a_straggler_is_named_and_gated(self):
        job = self.write_job(rank_of(rank, compute=2.0 if rank == 3 else 1.0) for rank in range(4))
        self.assertEqual(self.report(job, code=0)["slow"], ["job/rank-3"])
        self.assert_says(self.compare(job, code=0).stdout, "a shard takes it 100% longer")
        self.assertEqual(
            self.report(job, "--max-slowdown", "10", code=1)["outliers"], ["job/rank-3"]
        )
        self.compare(job, "--max-slowdown", "60", code=0)

    def test_times_and_scaling_efficiency(self):
        job = self.write_job(rank_of(rank, step_seconds=0.005) for rank in range(4))
        alone = self.write_run("alone", manifest_of(shards=4, step_seconds=0.016))
        report = self.report(job, alone, code=0)
        (scaling,) = report["scaling"]
        self.assertEqual([scaling[key] for key in ("path", "ranks", "base_path")], [job, 4, alone])
        self.assertAlmostEqual(scaling["efficiency"], 0.8)
        self.assertEqual(report["slow"], [])
        self.assertIn("50% in compute, 25% in exchange", report["notes"][0])
        self.assertIn("bus bandwidth of 2 GB/s", report["notes"][0])
