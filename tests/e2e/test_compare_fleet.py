"""compare on a directory of runs."""

import csv
import shutil
import xml.etree.ElementTree as ElementTree

from made_up_runs import (
    CompareTestCase,
    checkpoint_bytes,
    fail_check,
    flip_loss_bit,
    manifest_of,
    weights_of,
)


class Fleet(CompareTestCase):
    def launch(self, size, folder="out/rank-{}"):
        for rank in range(size):
            self.write_run(folder.format(rank), self.rank(rank, size))

    @staticmethod
    def rank(rank, size, **changes):
        return manifest_of(rank={"rank": rank, "world_size": size}, **changes)

    def test_a_healthy_launch_passes_in_the_order_of_its_ranks(self):
        self.launch(12)
        self.write_run("out/rank-0/.previous/1", manifest_of(complete=False))
        report = self.report("out", code=0)
        self.assertEqual(
            [(run["path"], run["verdict"]) for run in report["runs"]],
            [(f"out/rank-{rank}", "identical") for rank in range(12)],
        )
        self.assertEqual(report["outliers"], [])

    def test_every_kind_of_bad_machine_is_named_in_one_report(self):
        self.launch(12)
        flipped, unsound = self.rank(1, 12), self.rank(2, 12)
        flip_loss_bit(flipped["models"][1], 23)
        fail_check(unsound["models"][0])
        self.write_run("out/rank-1", flipped)
        self.write_run("out/rank-2", unsound)
        (self.root / "out/rank-3/manifest.json").write_text("{")
        shutil.rmtree(self.root / "out/rank-4")
        self.write_run("out/rank-5", self.rank(5, 12, step_seconds=0.01))
        (self.root / "out/rank-11/gru/weights.pt").write_bytes(checkpoint_bytes(weights_of(9.0)))

        report = self.report("out", "--junit", "r.xml", "--csv", "r.csv", code=1)
        outliers = [f"out/rank-{rank}" for rank in (1, 2, 3, 11)]
        self.assertEqual(report["outliers"], outliers)
        self.assertEqual(report["missing_ranks"], [4])
        self.assertEqual(report["slow"], ["out/rank-5"])
        (left_at,) = report["runs"][1]["failed_models"]
        self.assertEqual((left_at["name"], left_at["first_unequal_step"]), ("gru", 23))
        shown = self.compare("out", code=1).stdout
        for phrase in (*outliers, "step 23", "float64 check", "rank 4", "out/rank-5 (watch): slow"):
            self.assert_says(shown, phrase)
        rows = csv.DictReader((self.root / "r.csv").read_text().splitlines())
        self.assertEqual([row["path"] for row in rows if row["outlier"] == "true"], outliers)
        cases = ElementTree.parse(self.root / "r.xml").iter("testcase")
        red = [case.get("name") for case in cases if case[0].tag in ("failure", "error")]
        self.assertEqual(red, [*outliers, "finding 1"])

    def test_a_rank_that_wrote_nothing_is_a_finding_and_the_rest_are_judged(self):
        self.launch(3)
        (self.root / "out/rank-1/manifest.json").unlink()
        verdicts = [run["verdict"] for run in self.report("out", code=2)["runs"]]
        self.assertEqual(verdicts, ["identical", "unreadable", "identical"])

    def test_the_one_survivor_of_a_launch_does_not_pass(self):
        self.write_run("out/rank-0", self.rank(0, 2))
        self.assertEqual(self.report("out", code=1)["missing_ranks"], [1])

    def test_two_ranks_named_out_of_three_do_not_speak_for_the_launch(self):
        self.launch(3)
        (warning,) = self.report("out/rank-0", "out/rank-2", code=0)["warnings"]
        self.assertIn("out/rank-0 is one of 3 ranks", warning)

    def test_ranks_gathered_host_by_host_are_one_launch(self):
        self.launch(3, "job/host{0}/rank-{0}")
        self.assertEqual(len(self.report("job", code=0)["runs"]), 3)

    def test_an_earlier_plain_run_does_not_hide_the_ranks(self):
        self.write_run("out")
        self.launch(2)
        self.write_run("out/rank-1", self.rank(1, 2, complete=False))
        self.assertEqual(self.report("out", code=1)["outliers"], ["out/rank-1"])

    def test_a_run_named_twice_makes_no_majority(self):
        flipped = manifest_of()
        flip_loss_bit(flipped["models"][0], 0)
        report = self.report(self.write_run("a"), "a/", self.write_run("b", flipped), code=1)
        self.assertEqual(report["outliers"], [])
        self.assertIn("no majority", report["actions"][0]["advice"])

    def test_a_directory_without_runs_does_not_pass(self):
        (self.root / "out/logs").mkdir(parents=True)
        (self.root / "out/logs/job.txt").touch()
        self.assertIn("out/manifest.json", self.compare("out", code=2).stderr)

    def test_one_bad_run_is_found_in_a_thousand(self):
        for rank in range(1000):
            manifest = self.rank(rank, 1000, names=["lstm"])
            if rank == 777:
                flip_loss_bit(manifest["models"][0], 39)
            self.write_run(f"out/rank-{rank}", manifest)
        self.assertEqual(self.report("out", code=1)["outliers"], ["out/rank-777"])
        self.assertLess(len(self.compare("out", code=1).stdout.splitlines()), 50)
