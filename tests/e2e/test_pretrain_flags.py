"""pretrain's flags, its refusals and what it prints."""

import contextlib
import json
import os
import pty
import subprocess
from pathlib import Path

from pretrain_case import (
    BIN,
    DEVICE,
    PretrainCase,
    command_for,
    compare,
    finish,
    hashes_of,
    manifest_of,
)

REFUSALS = [
    (["--only", "lstm_2d_spares"], "did you mean lstm_2d_sparse?"),
    (["--only", " , "], "--only names no model"),
    (["--stpes", "3"], "did you mean --steps?"),
    (["--t_len=3"], "did you mean --t-len?"),
    (["bench"], "'bench' belongs to no flag"),
    (["--steps", "0"], "--steps takes a whole number from 1 to 1000000"),
    (["--steps", "0x10"], "--steps takes a whole number"),
    (["--steps", "9" * 30], "--steps takes a whole number"),
    (["--precision", "1"], "--precision does not take '1'"),
    (["--duration", "0m"], "--duration takes a time above 0"),
    (["--duration", "1e999"], "--duration takes a time above 0"),
    (["--duration", "3 weeks"], "--duration takes a time above 0"),
    (["--batch", "2.5"], "--batch takes a whole number"),
    (["--seed", "4294967294"], "--seed takes a whole number from 0 to 4294967293"),
    (["--batch", "100000", "--t-len", "100000"], "batch"),
    (["--threads", "-1"], "--threads"),
    (["--device", "gpu"], "--device takes cpu, cuda"),
    (["--device", "cuda:99"], "cuda"),
    (["--tf32", "of"], "--tf32 does not take 'of'"),
    (["--kernels", "fused", "--precision", "fp16"], "fused"),
    (["--size", "tiny"], "choose from small, medium, large"),
    (["--size", "small", "--zoo", "zoo.json"], "excludes"),
    (["--zoo", "absent.json"], "absent.json"),
    (["--init", "zoo.json"], "is not a directory"),
    (["--init", "--resume"], "--init"),
    (["--duration", "nan"], "--duration takes a time above 0"),
    (["--timeout", "0"], "--timeout takes a time above 0"),
    (["--keep", "-1"], "--keep takes a whole number from 0"),
    (["--repeat", "2", "--duration", "1h"], "excludes"),
]


class Refusals(PretrainCase):
    def test_a_bad_flag_is_named_and_nothing_is_written(self):
        for flags, message in REFUSALS:
            with self.subTest(flags):
                done = finish(command_for(self.out, *flags), expect=2, cwd=self.scratch)
                self.assertIn(message, done.stderr)
                self.assertEqual((done.stdout, os.listdir(self.scratch)), ("", ["zoo.json"]))

    def test_out_is_required(self):
        self.assertIn("--out is required", finish([BIN / "pretrain"], expect=2).stderr)

    def test_a_mistake_in_a_zoo_is_reported_by_its_key(self):
        self.write_zoo("a", lattice={"shape": [3], "mask": [1, 1]})
        message = self.pretrain(expect=2).stderr
        self.assertIn("zoo.json: models[0].lattice.mask: has 2 cells, not 3", message)

    def test_a_key_that_its_mixer_has_no_use_for_gets_a_warning(self):
        uses = dict.fromkeys(["lstm", "gru", "cnn", "tcn"], "")
        uses |= dict.fromkeys(["s4d_lin", "s4d_legs", "s4", "mamba", "mamba_upstream"], "state")
        uses |= {"mamba2": "state head_width", "mamba3": "state head_width", "attention": "heads"}
        sizes = {"state": 16, "head_width": 32, "heads": 4}
        rows = [{"name": mixer, "mixer": mixer, "lattice": [3]} | sizes for mixer in uses]
        self.zoo.write_text(json.dumps(rows))
        self.assertEqual(
            self.pretrain("--list").stderr.splitlines(),
            [
                f"pretrain: warning: {self.zoo}: models[{row}].{key}: has no effect on the mixer "
                + mixer
                for row, mixer in enumerate(uses)
                for key in sizes
                if key not in uses[mixer].split()
            ],
        )


class Questions(PretrainCase):
    def test_list_needs_no_out_and_follows_the_size(self):
        small = finish([BIN / "pretrain", "--list"]).stdout.splitlines()
        self.assertEqual(len(small), 16)
        self.assertRegex(small[0], r"^lstm_2d_sparse .* 51136 parameters  6x8 \(37 cells\)$")
        large = finish([BIN / "pretrain", "--list", "--size", "large", "--only", "lstm_2d_sparse"])
        self.assertRegex(large.stdout, r"^lstm_2d_sparse .* \d{8} parameters.*\n$")

    def test_version_and_help(self):
        self.assertRegex(finish([BIN / "pretrain", "--version"]).stdout, r"pretrain \d+\.\d+\.\d+")
        shown = finish([BIN / "pretrain", "--help"]).stdout
        self.assertRegex(shown, r"--size small\|medium\|large\s+Of the")
        self.assertRegex(shown, r"Examples:\s+pretrain --out")

    def test_help_shows_the_names_that_were_typed(self):
        for prefix in ("lockstep-", "./run "):
            for program in ("pretrain", "diagnose", "compare"):
                shown = subprocess.check_output(
                    [prefix + program, "--help"], executable=BIN / program, text=True
                )
                self.assertIn(f"{prefix}{program} [OPTIONS]", shown)
                self.assertIn(f"Examples:\n  {prefix}{program} ", shown)
                self.assertNotIn("@", shown)


class Settings(PretrainCase):
    def test_flags_reach_the_manifest(self):
        flags = "--steps 010 --batch 3 --t-len 2 --seed 7 --threads 1 --kernels reference"
        flags += " --graph off --tf32 off --cudnn off --no-verify"
        done = self.pretrain(*flags.split(), "--only", " b , a,")
        run = manifest_of(self.out)
        expected = {"steps": 10, "batch": 3, "t_len": 2, "seed": 7, "kernels": "reference"}
        expected |= {"graph": False, "verify": False, "size": "custom", "requested": ["a", "b"]}
        self.assertEqual({key: run[key] for key in expected}, expected)
        self.assertEqual(run["machine"]["threads"], 1)
        self.assertEqual(run["precision"]["tf32_requested"], "off")
        model = run["models"][0]
        self.assertEqual((model["path"], model["verification"]), ("reference", None))
        self.assertEqual(len(model["losses"]), 10)
        self.assertRegex(done.stdout.splitlines()[-1], "^DONE: .* not checked against float64")

    def test_a_lower_precision_has_its_own_budget(self):
        done = self.pretrain("--precision", "bf16", "--kernels", "reference", "--only", "a")
        self.assertEqual(manifest_of(self.out)["precision"]["compute"], "bf16")
        self.assertRegex(done.stdout, "reference  ok: matches float64")
        checks = manifest_of(self.out)["models"][0]["verification"]["checks"]
        budgets = {check["budget"] for check in checks if check["path"] == "reference"}
        self.assertEqual(budgets, {"bf16"})

    def test_bf16_is_fused_with_its_own_known_answers(self):
        row = ("--only", "s4d_portable_2d", "--precision", "bf16")
        done = finish(command_for(self.out, *row))
        self.assertRegex(done.stdout, "fused  ok: matches the known answers and float64")
        run = manifest_of(self.out)
        self.assertEqual(run["numerics_version"], 2)
        checks = run["models"][0]["verification"]["checks"]
        self.assertEqual({check["budget"] for check in checks}, {"bf16"})

    def test_a_recorded_definition_trains_the_same_model_and_another_is_not_comparable(self):
        self.write_zoo("a", lattice={"shape": [2, 2, 2], "mask": "1101 0111"})
        self.pretrain()
        definition = manifest_of(self.out)["models"][0]["definition"]
        self.zoo.write_text(json.dumps([definition]))
        self.pretrain(out=self.scratch / "same")
        self.assertEqual(hashes_of(self.scratch / "same"), hashes_of(self.out))
        self.write_zoo("a", lattice=[2, 2, 2])
        self.pretrain(out=self.scratch / "dense")
        compare(self.out, self.scratch / "dense", expect=3)

    def test_the_example_zoo_trains(self):
        self.zoo = Path(__file__).resolve().parents[2] / "docs/examples/zoo.json"
        self.assertIn("PASS: 3 models trained and checked", self.pretrain().stdout)

    def test_burn_in_counts_its_passes(self):
        done = self.pretrain("--repeat", 3)
        self.assertEqual(manifest_of(self.out)["burn_in"]["passes"], 3)
        self.assertRegex(done.stdout, r"PASS: .*3 passes in \d+ s gave the same bits")
        self.pretrain("--duration", "0.03m")
        burn_in = manifest_of(self.out)["burn_in"]
        self.assertGreaterEqual(burn_in["seconds"], 1.8)
        self.assertGreaterEqual(burn_in["passes"], 2)


class Output(PretrainCase):
    def test_a_pipe_gets_one_plain_line_a_model(self):
        opening, a, b, verdict = self.pretrain().stdout.split("\n")[:-1]
        self.assertIn(f"20 steps of 2 models on {DEVICE}", opening)
        for name, line in (("a", a), ("b", b)):
            self.assertRegex(
                line,
                rf"^{name}  loss \d\.\d+ +[\d.]+ steps/s \(.+-.+\) +\w+  ok: matches .*float64.*$",
            )
        self.assertRegex(verdict, "^PASS: 2 models trained and checked")

    def test_a_terminal_gets_a_bar(self):
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        process = self.start(self.tiny(), env={"TERM": "xterm"}, stdout=terminal)
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(screen, 4096):
                shown += chunk
        self.assertEqual(process.wait(), 0)
        self.assertRegex(shown.decode(), r"\r\x1b\[K2/2 \[[# ]+\] \d+/20 b\r\x1b\[K")
        self.assertRegex(shown.decode(), r"\nPASS")

    def test_a_closed_pipe_does_not_cost_the_results(self):
        reader, writer = os.pipe()
        os.close(reader)
        process = self.start(self.tiny(), stdout=writer, stderr=subprocess.DEVNULL)
        os.close(writer)
        self.assertEqual(process.wait(), 0)
        self.assertTrue(manifest_of(self.out)["complete"])

    def test_too_many_threads_are_warned_of(self):
        done = self.pretrain("--only", "a", "--device", "cpu", "--threads", os.cpu_count() + 1)
        self.assertRegex(done.stderr, r"warning: \d+ threads share")
        self.assertRegex(" ".join(manifest_of(self.out)["warnings"]), r"\d+ threads share")
