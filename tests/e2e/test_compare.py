"""compare on one or two directories: exit codes, damaged input, and each report as a file."""

import csv
import io
import json
import math
import os
import pty
import re
import shutil
import subprocess
import xml.etree.ElementTree as ElementTree

from made_up_runs import (
    CompareTestCase,
    checkpoint_bytes,
    compare_program,
    fail_check,
    flip_loss_bit,
    manifest_of,
    weights_of,
    weights_sha256,
)

REPORT_FLAGS = ("--out", "--json", "--csv", "--html", "--junit", "--prometheus")


class PairTestCase(CompareTestCase):
    def setUp(self):
        super().setUp()
        self.write_run("a")
        self.write_run("b")
        self.manifest = manifest_of()
        self.lstm = self.manifest["models"][0]

    def changed_run(self, weights=None):
        return self.write_run("changed", self.manifest, weights)


class Verdicts(PairTestCase):
    def test_the_last_line_is_the_verdict(self):
        last_line = self.compare("a", "b", code=0).stdout.splitlines()[-1]
        self.assertEqual(
            last_line, "Verdict: identical (pass). 2 models had equal bits in both runs."
        )

    def test_one_bit_fails_fused_runs_and_its_step_is_named(self):
        flip_loss_bit(self.lstm, 17)
        self.assert_says(self.compare("a", self.changed_run(), code=1).stdout, "at step 17")
        report = self.report("a", "changed", code=1)
        self.assertEqual(report["verdict"], "differ")
        self.assertEqual(
            [(model["name"], model["verdict"]) for model in report["models"]],
            [("lstm", "differ"), ("gru", "identical")],
        )

    def test_a_failed_check_is_placed(self):
        fail_check(self.lstm)
        self.assert_says(
            self.compare("a", self.changed_run(), code=1).stdout,
            "on the trained weights: backward phase, layer 0, norm.weight is off by 25 times",
        )

    def test_a_mac_beside_a_cuda_box_gets_a_command_and_a_caution(self):
        mac = manifest_of(device="mps", device_name="Apple M1", size="small")
        for model in mac["models"]:
            model.update(path="reference", weights_sha256=None)
        mac["models"][0]["losses"][3] *= 1.001
        cuda = manifest_of(device="cuda", device_name="Sample GPU", size="small")
        shown = self.compare(
            self.write_run("mac", mac), self.write_run("cuda", cuda), code=0
        ).stdout
        self.assert_says(shown, "--only lstm --kernels reference --audit-steps 10 --seed 7")
        self.assert_says(shown, "a ratio of speeds mostly measures latency")

    def test_another_seed_is_not_comparable(self):
        self.manifest["seed"] += 1
        self.assertEqual(self.report("a", self.changed_run(), code=3)["verdict"], "not_comparable")

    def test_the_python_tools_nan_and_crash_fail_even_on_both_sides(self):
        self.lstm["losses"][5] = math.nan
        self.manifest["models"][1] = {"name": "gru", "error": "RuntimeError: boom"}
        models = self.report(self.changed_run(), "changed", code=1)["by_name"]
        self.assertIn("(NaN) at step 5", models["lstm"]["reason"])
        self.assertIn("RuntimeError: boom", models["gru"]["reason"])

    def test_a_directory_against_itself_warns(self):
        (self.root / "link").symlink_to("a")
        self.assertIn("with itself", self.report("a/", "link/manifest.json", code=0)["warnings"][0])

    def test_weight_distances_and_what_differs_in_the_set_up(self):
        for model in self.manifest["models"]:
            model.update(path="reference", weights_sha256=weights_sha256(weights_of(1.75)))
        report = self.report("a", self.changed_run(weights_of(1.75)), code=0)
        self.assertEqual(report["models"][0]["weights_relative_l2"], 0.25)
        self.assertEqual(report["models"][0]["weights_largest_difference"], 0.75)
        self.assertEqual(report["setup"], {"path": ["fused", "reference"]})

    def test_the_speed_gate(self):
        self.write_run("slow", manifest_of(step_seconds=0.006))
        report = self.report("a", "slow", "--max-slowdown", "10%", code=1)
        self.assertEqual(report["verdict"], "slower")
        self.assertAlmostEqual(report["geometric_mean"]["speed_ratio"], 1 / 3)
        self.compare("slow", "a", "--max-slowdown", "10", code=0)
        self.compare("a", "slow", "--max-slowdown", "250", code=0)
        self.compare("a", "slow", "--max-slowdown", "10", "--noise", "250", code=0)

    def test_one_run_gives_a_scorecard(self):
        lstm = self.report("a", code=0)["by_name"]["lstm"]
        expected = {
            "n_params": 3,
            "loss_final": self.lstm["losses"][-1],
            "loss_best": min(self.lstm["losses"]),
            "step_at_90_percent": math.ceil(math.log(10) / 0.2),
            "steps_per_second": 500,
            "check": "passed",
        }
        self.assertEqual({key: lstm[key] for key in expected}, expected)


class BadInput(PairTestCase):
    def test_weights_that_do_not_match_their_hash_are_named(self):
        (self.root / "b/gru/weights.pt").write_bytes(checkpoint_bytes(weights_of(1.5)))
        reason = self.report("a", "b", code=1)["by_name"]["gru"]["reason"]
        self.assertIn("do not match their hash (weights_sha256): b/gru/weights.pt", reason)

    def test_nan_weights_fail_though_they_match_their_hash(self):
        for model in self.manifest["models"]:
            model["weights_sha256"] = weights_sha256(weights_of(math.nan))
        self.assert_says(
            self.compare(self.changed_run(weights_of(math.nan)), code=1).stdout, "not finite"
        )

    def test_manifests_alone_compare_with_a_warning(self):
        shutil.rmtree(self.root / "b/gru")
        self.assertIn("weights.pt is missing", self.report("a", "b", code=0)["warnings"][0])

    def test_a_cut_file_is_named(self):
        for name in ("b/gru/weights.pt", "b/manifest.json"):
            file = self.root / name
            file.write_bytes(file.read_bytes()[:200])
            self.assert_says(self.compare("a", "b", code=2).stdout, f"cannot read {name}")

    def test_an_absent_run_is_named_in_every_report(self):
        for flag in ("--out", "--json", "--html", "--junit"):
            result = self.compare("a", "absent", flag, "-", code=2)
            self.assertIn("cannot read absent", result.stdout)
            self.assertIn("cannot read absent", result.stderr)

    def test_a_newer_format_says_to_upgrade(self):
        self.manifest["format_version"] = 2
        self.assertIn("upgrade", self.compare("a", self.changed_run(), code=2).stderr)

    def test_manifests_from_other_hands_still_read(self):
        self.manifest["comment"] = {"by": "café"}
        text = json.dumps(self.manifest, indent="\t", sort_keys=True, ensure_ascii=False)
        folder = self.write_run("my résumé")
        for encoding in ("utf-8-sig", "utf-16", "utf-16-be"):
            (self.root / folder / "manifest.json").write_text(text, encoding, newline="\r\n")
            for path in (folder + "/", folder + "/manifest.json"):
                self.assertEqual(self.report("a", path, code=0)["verdict"], "identical")

    def test_bad_usage_names_the_flag(self):
        for arguments in (
            ["b", "--max-slowdown", "nan"],
            ["b", "--max-slowdown", "-5"],
            ["b", "--noise", "-5"],
            ["--max-slowdown", "5"],
            ["b", "--jsno", "x"],
            ["b", "--csv", "same", "--json", "./same"],
        ):
            self.assertIn(arguments[-2], self.compare("a", *arguments, code=2).stderr)


class Reports(PairTestCase):
    def files(self):
        return {file: file.read_bytes() for file in self.root.rglob("*") if file.is_file()}

    def test_a_report_never_overwrites_an_input(self):
        (self.root / "link.md").symlink_to("a/manifest.json")
        shutil.copy(self.root / "b/manifest.json", self.root / "b/renamed.json")
        before = self.files()
        for flag in REPORT_FLAGS:
            for target in ("a/manifest.json", "a/gru/weights.pt", "link.md", "b/renamed.json"):
                result = self.compare("a", "b/renamed.json", flag, target, code=2)
                self.assertIn("would overwrite", result.stderr)
        self.assertEqual(self.files(), before)

    def test_a_report_that_cannot_be_written_costs_no_other(self):
        result = self.compare("a", "b", "--out", "a", "--json", "new/report.json", code=2)
        self.assertIn("cannot write a", result.stderr)
        report = json.loads((self.root / "new/report.json").read_text())
        self.assertEqual((report["exit_code"], report["at_fault"]), (2, "request"))
        self.assertEqual([model["verdict"] for model in report["models"]], ["identical"] * 2)

    def test_no_report_says_pass_after_compare_itself_failed(self):
        files = "--prometheus", "m.prom", "--junit", "r.xml"
        for mistake in (["--only", "lstn"], ["--out", "a"], ["--noise", "much"], ["--strikt"]):
            self.compare("a", "b", *files, code=0)
            self.assertIn("lockstep_passed 1", (self.root / "m.prom").read_text())
            self.compare("a", "b", *mistake, *files, code=2)
            metrics = (self.root / "m.prom").read_text()
            self.assertIn("lockstep_passed 0", metrics, mistake)
            self.assertNotIn("lockstep_host_failed{", metrics)
            self.assertIsNotNone(ElementTree.parse(self.root / "r.xml").find(".//error"), mistake)

    def test_names_stay_text(self):
        name = '=1+1|<b>"&,'
        runs = [self.write_run(side, manifest_of([name])) for side in ("x", "y")]
        out, json_text, table, _, junit, _ = (
            self.compare(*runs, flag, "-", code=0).stdout for flag in REPORT_FLAGS
        )
        self.assertEqual(json.loads(json_text)["models"][0]["name"], name)
        self.assertEqual(next(csv.DictReader(io.StringIO(table)))["name"], "'" + name)
        self.assertEqual(ElementTree.fromstring(junit).find(".//testcase").get("name"), name)
        self.assertNotIn("<", out)
        header, _, row = [line for line in out.splitlines() if line.startswith("|")][:3]
        self.assertEqual(len(re.findall(r"(?<!\\)\|", row)), header.count("|"))

    def test_junit_and_csv_are_red_wherever_the_exit_code_is(self):
        for changes, code, failures, errors, verdict in (
            ({}, 0, 0, 0, "identical"),
            ({"complete": False}, 1, 1, 0, "differ"),
            ({"seed": 8}, 3, 0, 2, "not_comparable"),
        ):
            self.write_run("b", manifest_of(**changes))
            self.compare("a", "b", "--junit", "r.xml", "--csv", "r.csv", code=code)
            suite = ElementTree.parse(self.root / "r.xml").find("testsuite")
            for kind, count in (("failure", failures), ("error", errors)):
                self.assertEqual(len(suite.findall(f"testcase/{kind}")), count)
                self.assertEqual(suite.get(kind + "s"), str(count))
            rows = csv.DictReader((self.root / "r.csv").read_text().splitlines())
            self.assertEqual([row["overall_verdict"] for row in rows], [verdict] * 2)

    def test_colour_is_for_terminals_that_want_it(self):
        def on_a_terminal(**variables):
            reader, writer = pty.openpty()
            self.addCleanup(os.close, reader)
            environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
            with subprocess.Popen(
                [compare_program(), "a", "b"], cwd=self.root, stdout=writer, env=environment
            ):
                os.close(writer)
                shown = b""
                while b"Verdict" not in shown:
                    shown += os.read(reader, 4096)
            return shown

        self.assertIn(b"\x1b[", on_a_terminal())
        self.assertNotIn(b"\x1b", on_a_terminal(NO_COLOR="1"))
        self.assertNotIn("\x1b", self.compare("a", "b", code=0).stdout)

    def test_a_closed_pipe_does_not_change_the_exit_code(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        flip_loss_bit(self.lstm, 0)
        command = [compare_program(), "a", self.changed_run()]
        self.assertEqual(subprocess.run(command, cwd=self.root, stdout=writer).returncode, 1)
