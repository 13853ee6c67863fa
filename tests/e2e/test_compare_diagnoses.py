"""compare on diagnoses that are written from docs/result-format.md alone."""

import shutil

from made_up_runs import CompareTestCase, manifest_of


def probe_of(name, rate, timed=True):
    probe = {
        "oracle": "exact operands",
        "rounds": 2,
        "checked": 1000,
        "coverage": "all",
        "rate": rate,
        "unit": "TFLOP/s",
    }
    speed = {"median": 1 / rate, "median_low": 0.99 / rate, "median_high": 1.01 / rate}
    return {"name": name, "probe": probe} | (
        {"speed": speed, "steps_per_second": rate} if timed else {}
    )


def diagnosis_of(number=0, bf16=640, celsius=60, throttled_by=("its power limit",)):
    probes = [probe_of("products_bf16", bf16), probe_of("sizes", 1 + 9 * number, timed=False)]
    probes += [probe_of(f"products_{kind}", 50) for kind in ("fp64", "fp32", "tf32", "fp16")]
    readings = [
        {"seconds": time, "probe": "products_bf16", "watts": 690, "clock_mhz": 1500}
        | {"celsius": celsius - 20 + time, "throttled_by": list(throttled_by)}
        for time in range(21)
    ]
    return manifest_of(
        format_version=2,
        run_id=str(number),
        seed=1000 * number,
        steps=0,
        device="cuda",
        device_name="Sample GPU",
        machine={"host": f"node{number}", "gpu_uuid": f"GPU-{number}"},
        diagnosis={"seconds_allowed": 30, "power_limit_watts": 700, "readings": readings},
        requested=[probe["name"] for probe in probes],
        models=probes,
    )


class DiagnosesTest(CompareTestCase):
    def write_run(self, name, manifest=None, weights=None):
        super().write_run(name, manifest, weights)
        if manifest and "diagnosis" in manifest:
            for file in list((self.root / name).glob("*/weights.pt")):
                shutil.rmtree(file.parent)
        return name

    def write_fleet(self, odd):
        for number in range(3):
            self.write_run(f"fleet/{number}", diagnosis_of(number))
        self.write_run("fleet/odd", odd)

    def test_one_is_judged_by_its_own_oracles(self):
        run = self.write_run("a", diagnosis_of())
        report = self.report(run, "--strict", code=0)
        self.assertEqual(report["conclusion"], "6 probes passed in every round.")
        self.assertEqual(report["warnings"], [])
        text = self.compare(run, "--html", "a.html", code=0).stdout
        self.assertRegex(text, r"products_bf16 +correct +all +640 TFLOP/s +690")
        self.assertRegex(text, r"its power limit +60 +690 +700 +1500")
        self.assertIn("Power in watts by second", (self.root / "a.html").read_text())

    def test_a_record_without_evidence_never_passes(self):
        damages = {
            "nothing checked": lambda run: run["models"][0]["probe"].update(checked=0),
            "no round": lambda run: run["models"][0]["probe"].update(rounds=0),
            "a failed seed": lambda run: run["models"][0]["probe"].update(failed_seed=3),
            "a wrong result": lambda run: run["models"][0].update(wrong_result=True),
            "a failed audit": lambda run: run["models"][0].update(audit={"passed": False}),
            "no probe record": lambda run: run["models"][0].pop("probe"),
            "a missing probe": lambda run: run["models"].pop(),
            "no probes": lambda run: run.update(models=[], requested=[]),
            "unfinished": lambda run: run.update(complete=False),
            "not a diagnosis": lambda run: run.update(format_version=1, diagnosis=None),
        }
        healthy = self.write_run("healthy", diagnosis_of(1))
        for name, damage in damages.items():
            with self.subTest(name):
                manifest = diagnosis_of(7)
                damage(manifest)
                self.write_fleet(manifest)
                self.compare("fleet/odd", code=1)
                code = 3 if name == "no probes" else 1
                self.compare(healthy, "fleet/odd", code=code)
                self.assertEqual(self.report("fleet", code=code)["outliers"], ["fleet/odd"])

    def test_a_pair_compares_rates_whatever_the_seeds(self):
        runs = self.write_run("a", diagnosis_of(1)), self.write_run("b", diagnosis_of(0, bf16=320))
        self.assertRegex(
            self.compare(*runs, code=0).stdout, r"slower +640 TFLOP/s +320 TFLOP/s +0.50x"
        )
        self.assert_says(
            self.compare(*runs, "--max-slowdown", "10", code=1).stdout,
            "products_bf16 takes 100% longer",
        )
        self.compare(*reversed(runs), "--max-slowdown", "10", code=0)

    def test_a_diagnosis_is_not_compared_with_a_training(self):
        training = self.write_run("training", manifest_of(names=["sizes"]))
        self.compare(self.write_run("a", diagnosis_of()), training, code=3)

    def test_a_fleet_names_the_card_that_is_slow_in_one_probe(self):
        self.write_fleet(diagnosis_of(7, bf16=420))
        report = self.report("fleet", code=0)
        self.assertEqual((report["slow"], report["hot"]), (["fleet/odd"], []))
        self.assertEqual(
            self.report("fleet", "--max-slowdown", "10", code=1)["outliers"], ["fleet/odd"]
        )

    def test_a_fleet_allows_for_healthy_cards_that_differ(self):
        self.write_fleet(diagnosis_of(7, bf16=580, celsius=71))
        report = self.report("fleet", "--max-slowdown", "0", "--strict", code=0)
        self.assertEqual((report["slow"], report["hot"]), ([], []))

    def test_a_hot_card_is_named_among_its_kind(self):
        self.write_fleet(diagnosis_of(7, celsius=78))
        self.assertEqual(self.report("fleet", code=0)["hot"], ["fleet/odd"])
        self.assert_says(
            self.compare("fleet", code=0).stdout,
            "node7, GPU-7: hot among the runs on Sample GPU: 78 °C, where 60 °C is typical",
        )
        self.write_fleet(diagnosis_of(7, celsius=78) | {"device_name": "Another GPU"})
        self.assertEqual(self.report("fleet", code=0)["hot"], [])
        self.write_run("alone", diagnosis_of(throttled_by=["heat"]))
        self.assertEqual(self.report("alone", code=0)["hot"], ["alone"])

    def test_a_probe_that_one_card_skipped_is_shown_and_fails_only_when_strict(self):
        odd = diagnosis_of(7)
        name = odd["models"].pop()["name"]
        odd["requested"].remove(name)
        odd["diagnosis"]["skipped"] = [{"name": name, "reason": "it <lacks> it"}]
        self.write_fleet(odd)
        text = self.compare("fleet", "--html", "fleet.html", code=0).stdout
        self.assert_says(text, f"{name}: skipped by fleet/odd on node7, because it <lacks> it")
        self.assertNotIn("<lacks>", (self.root / "fleet.html").read_text())
        self.assertEqual(self.report("fleet", "--strict", code=1)["outliers"], ["fleet/odd"])
