"""What a pass rests on: baselines, copies, --strict and --only."""

import shutil

from made_up_runs import (
    CompareTestCase,
    checkpoint_bytes,
    flip_loss_bit,
    manifest_of,
    weights_of,
)


def changed(manifest, **model_changes):
    for model in manifest["models"]:
        model.update(model_changes)
    return manifest


def flipped(**changes):
    manifest = manifest_of(**changes)
    flip_loss_bit(manifest["models"][0], 7)
    return manifest


def unchecked(**changes):
    return changed(manifest_of(**changes), verification=None)


class Baseline(CompareTestCase):
    def setUp(self):
        super().setUp()
        self.write_run("good", manifest_of(run_id="good"))

    def test_a_wrong_majority_does_not_outvote_it(self):
        bad = [self.write_run(f"new/{name}", flipped()) for name in "abc"]
        for arguments in (["good", "new"], ["--baseline", "good", *bad]):
            report = self.report(*arguments, code=1)
            self.assertEqual((report["mode"], report["baseline"]), ("fleet", "good"))
            self.assertEqual(report["outliers"], bad)
        self.assertEqual(self.report("good", *bad, code=1)["outliers"], ["good"])

    def test_ranks_that_are_all_slow_trip_the_gate(self):
        for rank in (0, 1):
            slow = manifest_of(step_seconds=0.2, rank={"rank": rank, "world_size": 2})
            self.write_run(f"new/rank-{rank}", changed(slow, path="reference"))
        report = self.report("good", "new", "--max-slowdown", "10", code=1)
        self.assertEqual((report["verdict"], report["cause"]), ("slower", "slow"))
        self.assertEqual(report["outliers"], ["new/rank-0", "new/rank-1"])
        self.assertAlmostEqual(report["runs"][1]["relative_speed"], 0.01)
        shown = self.compare("good", "new", "--max-slowdown", "10", code=1).stdout
        self.assert_says(shown, f"takes {report['gate_trips_at']['mean']:.0f}% longer on average")
        self.assertRegex(shown, r"range +baseline\n.*steps/s.* 0\.010?x\n")

    def test_the_first_bad_run_is_first_by_its_start(self):
        for name, day, make in (("a", 4, flipped), ("b", 1, manifest_of), ("c", 3, flipped)):
            self.write_run(f"nightly/{name}", make(started=f"2026-01-0{day}T00:00:00Z"))
        report = self.report("--baseline", "good", "nightly", code=1)
        paths = [run["path"] for run in report["runs"]]
        self.assertEqual(paths, ["good", "nightly/b", "nightly/c", "nightly/a"])
        self.assertEqual(report["first_bad"], "nightly/c")
        shown = self.compare("good", "nightly", code=1).stdout
        self.assert_says(shown, "The first bad run is nightly/c, started 2026-01-03")

    def test_it_may_be_one_of_the_runs_or_a_rank_of_another_launch(self):
        for launch in ("old", "new"):
            for rank in (0, 1):
                manifest = manifest_of(rank={"rank": rank, "world_size": 2})
                self.write_run(f"{launch}/rank-{rank}", manifest)
        for baseline in ("old/rank-0", "new/rank-0"):
            self.compare("--strict", "--baseline", baseline, "new", code=0)
        self.compare("--strict", "--baseline", "old", "new", code=0)
        self.assertIsNone(self.report("--baseline", "absent", "new", code=2)["first_bad"])

    def test_a_rise_in_memory_is_reported(self):
        for name, mebibytes in (("old", 100), ("same", 104), ("more", 150)):
            manifest = manifest_of()
            manifest["models"][1]["speed"]["peak_device_bytes"] = mebibytes << 20
            self.write_run(name, manifest)
        report = self.report("--baseline", "old", "same", "more", code=0)
        self.assertEqual([run["memory_ratio"] for run in report["runs"]], [None, 1.04, 1.5])
        (warning,) = report["warnings"]
        self.assertRegex(warning, "^more: peak memory rose .* 100.0 to 150.0 MiB for gru")


class Copies(CompareTestCase):
    IDENTITIES = ({"run_id": "7"}, {"started": "2026-01-02T03:04:05Z"}, {"format_version": 0})

    def test_they_are_no_evidence_for_each_other(self):
        for identity in self.IDENTITIES:
            for name in "abc":
                self.write_run(name, unchecked(**identity))
            for runs in ("aa", "ab", "abc"):
                self.assertEqual(self.report(*runs, code=0)["verdict"], "unchecked", identity)
        self.write_run("b", unchecked(run_id="8"))
        self.assertEqual(self.report("a", "b", code=0)["verdict"], "identical")

    def test_they_have_one_vote(self):
        for name in "abc":
            self.write_run(f"fleet/{name}", flipped(run_id="bad"))
        for name in "de":
            self.write_run(f"fleet/{name}", manifest_of(run_id=name))
        report = self.report("fleet", code=1)
        self.assertEqual(report["outliers"], ["fleet/a"])
        self.assertIn("fleet/b, fleet/c: the same run as fleet/a", report["warnings"][0])

    def test_a_damaged_one_is_still_judged(self):
        for name in "abc":
            self.write_run(name, manifest_of(run_id="7"))
        (self.root / "c/gru/weights.pt").write_bytes(checkpoint_bytes(weights_of(5.0)))
        self.assertEqual(self.report("a", "b", "c", code=1)["outliers"], ["c"])


class Strict(CompareTestCase):
    def setUp(self):
        super().setUp()
        self.write_run("f/a", manifest_of(run_id="a"))
        self.write_run("f/b", manifest_of(run_id="b"))

    def assert_only_strict_fails(self, phrase, *runs):
        self.compare(*runs, code=0)
        report = self.report("--strict", *runs, code=1)
        self.assertEqual(report["cause"], "missing")
        self.assertIn(phrase, report["findings"][0]["reason"])

    def test_whole_evidence_passes(self):
        self.write_run("mac", changed(manifest_of(device="mps"), path="reference"))
        (self.root / "f/job.log").touch()
        for runs in (["f/a"], ["f/a", "f/b"], ["f"], ["f/a", "mac"]):
            self.compare("--strict", *runs, code=0)

    def test_each_gap_in_a_run_fails_in_every_mode(self):
        for phrase, manifest in {
            "no float64 check": unchecked(),
            "its path": changed(manifest_of(), path="reference"),
            "numerics_version": manifest_of(numerics_version=2),
        }.items():
            shutil.rmtree(self.root / "f/b")
            self.write_run("f/b", manifest)
            for runs in (["f/a", "f/b"], ["f"], ["--baseline", "f/a", "f/b"]):
                self.assert_only_strict_fails(phrase, *runs)
        self.assert_only_strict_fails("no float64 check", self.write_run("lone", unchecked()))

    def test_a_run_that_lacks_what_its_fleet_or_baseline_has_fails_anyway(self):
        shutil.rmtree(self.root / "f/b")
        self.write_run("f/b", manifest_of(["lstm"]))
        self.assert_only_strict_fails("lacks models that another run has: gru", "f/a", "f/b")
        for runs in (["f"], ["--baseline", "f/a", "f/b"]):
            report = self.report(*runs, code=1)
            self.assertEqual((report["cause"], report["bad_machines"]), ("missing", []))
            self.compare("--only", "lstm", *runs, code=0)

    def test_a_folder_without_a_run_fails(self):
        (self.root / "f/c").mkdir()
        (self.root / "f/c/log.txt").touch()
        self.assert_only_strict_fails("no run was found in f/c", "f")

    def test_a_copy_fails(self):
        shutil.copytree(self.root / "f/a", self.root / "f/c")
        for runs in (["f"], ["f/a", "f/c"], ["--baseline", "f/a", "f/c"]):
            self.assert_only_strict_fails("the same run as f/a", *runs)

    def test_absent_weights_fail_unless_the_manifest_alone_was_named(self):
        shutil.rmtree(self.root / "f/a/gru")
        self.assert_only_strict_fails("weights.pt is missing: gru", "f/a", "f/b")
        self.compare("--strict", "f/a/manifest.json", "f/b", code=0)

    def test_only_narrows_what_is_requested(self):
        self.write_run("part", manifest_of(["lstm"]))
        report = self.report("--strict", "--only", "lstm", "f/a", "part", code=0)
        self.assertEqual(list(report["by_name"]), ["lstm"])
        report = self.report("--only", "lstm, gru", "f/a", "part", code=1)
        self.assertEqual(report["by_name"]["gru"]["cause"], "missing")
        self.assertIn("did you mean lstm", self.compare("--only", "lstn", "f", code=2).stderr)
        self.assertIn("--only", self.compare("--only", ",", "f", code=2).stderr)

    def test_only_does_not_hide_a_failure_in_silence(self):
        manifest = manifest_of()
        manifest["models"][1]["error"] = "boom"
        report = self.report("--only", "lstm", self.write_run("bad", manifest), code=0)
        self.assertEqual(report["warnings"], ["bad: --only leaves out gru, which failed: boom"])


class LastLine(CompareTestCase):
    def test_it_says_what_a_pass_rests_on(self):
        other_bits = {"path": "reference", "losses": flipped()["models"][0]["losses"]}
        half_checked = manifest_of()
        half_checked["models"][0]["verification"] = None
        witnessed = changed(manifest_of(), witness={"kind": "second processor", "passed": True})
        for line, manifests in {
            "correct (pass). 2 models passed a check against float64.": [manifest_of()],
            "correct (pass). 2 models matched float64 and a second processor.": [witnessed],
            "unchecked (no conclusion). 1 of 2 models only trained, but nothing checked the "
            "results.": [half_checked],
            "identical (pass). 2 models had equal bits in all 3 runs.": [manifest_of()] * 3,
            "identical (pass). 2 models had equal bits in both runs, unchecked.": [unchecked()] * 2,
            "identical (pass). 1 model had equal bits in both runs; 1 not compared.": [
                manifest_of(),
                manifest_of(["gru"]),
            ],
            "agree (pass). 2 models had similar losses, which is weak evidence.": [
                manifest_of(),
                changed(unchecked(), **other_bits),
            ],
        }.items():
            runs = [
                self.write_run(f"{len(line)}{line[-9]}-{i}", m) for i, m in enumerate(manifests)
            ]
            self.assertEqual(
                self.compare(*runs, code=0).stdout.splitlines()[-1], "Verdict: " + line
            )

    def test_it_gives_the_cause_of_a_failure(self):
        def stopped(cause):
            stop = {"cause": cause, "message": "in gru"}
            return manifest_of(["lstm"], requested=["lstm", "gru"], complete=False, stop=stop)

        never_began = {"losses": [], "loss_first": None, "weights_sha256": "", "verification": None}
        self.write_run("a")
        self.write_run("b")
        for cause, manifest in (
            ("hung", stopped("timeout")),
            ("unfinished", stopped("signal")),
            ("wrong_device", stopped("unusable_gpu")),
            ("unfinished", changed(manifest_of(), error="out of memory")),
            ("unfinished", changed(manifest_of(), error="out of memory", **never_began)),
            ("wrong_result", changed(manifest_of(), error="pass 2 differs", wrong_result=True)),
            ("missing", manifest_of(requested=["lstm", "gru", "tcn"])),
        ):
            self.write_run("bad", manifest)
            for runs in (["bad"], ["a", "bad"], ["a", "b", "bad"]):
                report = self.report(*runs, code=1)
                self.assertEqual((report["cause"], report["runs"][-1]["cause"]), (cause, cause))
                line = self.compare(*runs, code=1).stdout.splitlines()[-1]
                self.assertIn("Cause: " + cause.replace("_", " "), line)


class Records(CompareTestCase):
    def test_weights_must_have_their_recorded_norm(self):
        for weights_sha256 in ({}, {"weights_sha256": ""}):
            manifest = changed(manifest_of(), final_weight_norm=3, **weights_sha256)
            self.compare(self.write_run("a", manifest), code=0)
            manifest["models"][1]["final_weight_norm"] = 3.001
            report = self.report("a", self.write_run("b", manifest), code=1)
            self.assertIn("contradict its final_weight_norm", report["by_name"]["gru"]["reason"])

    def test_two_audits_stand_side_by_side(self):
        def audited(share, **changes):
            manifest = manifest_of(**changes)
            for scale, model in zip((1, 0.5), manifest["models"], strict=True):
                operators = [
                    {"name": "aten::mm", "calls": 2, "judged": 2, "worst_share": scale * share},
                    {"name": "aten::odd", "calls": 1, "judged": 0, "not_judged": "no CPU form"},
                ]
                model["audit"] = {"passed": True, "operators": operators}
            return manifest

        runs = [self.write_run("a", audited(0.25)), self.write_run("b", audited(0.5, torch="2.14"))]
        audits = self.report(*runs, code=0)["audits"]
        self.assertEqual([a["operators"]["aten::mm"]["worst_share"] for a in audits], [0.25, 0.5])
        page = self.compare(*runs, "--out", "-", code=0).stdout
        self.assertIn("| aten::mm | 0.25 | 0.5 |", page)
        self.assertIn("| aten::odd | 2 of 2 calls not judged: no CPU form |", page)
        self.assert_says(self.compare(*runs, code=0).stdout, "aten::mm, used 50%")
        fleet = self.report(*runs, self.write_run("c", audited(0.375)), code=0)["audits"]
        self.assertEqual([a["operators"]["aten::mm"]["worst_share"] for a in fleet], [0.375, 0.5])
