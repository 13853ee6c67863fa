"""The README's fleet recipe, with no flags, on cards that an operator would send back."""

import shutil

from made_up_diagnoses import DiagnosesCase, diagnosis_of, probe_of
from made_up_runs import manifest_of

TONIGHT = "2026-03-02T03:00:00Z"


def card(number, speed=1.0, machine=None, **changes):
    """Tonight's diagnosis of a card, with every rate scaled."""
    manifest = diagnosis_of(number) | {"started": TONIGHT, "run_id": f"tonight-{number}"}
    manifest["models"] = [
        probe_of(probe["name"], speed * probe["probe"]["rate"], "speed" in probe)
        for probe in manifest["models"]
    ]
    manifest["machine"] |= machine or {}
    return manifest | changes


class AcceptanceCase(DiagnosesCase):
    def setUp(self):
        super().setUp()
        for number in range(4):
            self.accept(number)
            self.put(number)

    def accept(self, number, **changes):
        past = {"started": "2026-01-01T00:00:00Z", "run_id": f"accepted-{number}"}
        self.write_run(f"accepted/{number}", card(number, **changes) | past)

    def put(self, number, **changes):
        return self.write_run(f"tonight/{number}", card(number, **changes))

    def gate(self, code):
        return self.report("--baseline", "accepted", "tonight", code=code)

    def assert_blames(self, report, hosts, cause):
        self.assertEqual(report["cause"], cause)
        self.assertEqual([machine["host"] for machine in report["bad_machines"]], hosts)


class Hardware(AcceptanceCase):
    def test_a_healthy_fleet_leaves_nothing_to_do(self):
        self.assertEqual(self.gate(code=0)["actions"], [])

    def test_what_the_card_says_against_itself_fails_it(self):
        before = {"ecc_before": {"corrected": 0, "uncorrected": 3}}
        for words, machine in {
            "2 new uncorrected ECC errors": before | {"ecc_after": {"uncorrected": 5}},
            "a failed row remap": {"memory_repairs": {"remap_failed": True}},
            "a row remap that waits": {"memory_repairs": {"remap_pending": True}},
            "a bad page that waits": {"memory_repairs": {"retirement_pending": True}},
            "cut by a hardware slowdown": {"hardware_slowdowns": ["a hardware slowdown"]},
        }.items():
            for runs in (self.put(2, machine=machine), "tonight"):
                report = self.report(runs, code=1)
                self.assert_blames(report, ["node2"], "hardware")
                self.assertIn(words, report["bad_machines"][0]["reason"])

    def test_old_errors_pass_and_corrected_ones_are_named(self):
        counts = {"corrected": 4, "uncorrected": 3}
        self.put(1, machine={"ecc_before": counts, "ecc_after": counts})
        self.put(2, machine={"ecc_before": counts, "ecc_after": counts | {"corrected": 9}})
        (action,) = self.gate(code=0)["actions"]
        self.assertEqual((action["host"], action["figure"]), ("node2", "5 new errors"))


class Speed(AcceptanceCase):
    def test_one_card_at_half_speed_fails_with_both_rates(self):
        self.put(1, speed=0.5)
        report = self.report("tonight", code=1)
        self.assert_blames(report, ["node1"], "slow")
        self.assertIn("320 TFLOP/s; its kind has 640", report["actions"][0]["figure"])

    def test_a_whole_fleet_is_held_to_its_past(self):
        for number in range(4):
            self.put(number, speed=0.4)
        self.compare("tonight", code=0)
        report = self.gate(code=1)
        self.assertEqual(len(report["bad_machines"]), 4)
        self.assertIn("256 TFLOP/s; it had 640", report["actions"][0]["figure"])

    def test_a_card_is_held_to_its_own_past_and_a_new_one_to_its_kind(self):
        self.accept(3, speed=0.7)
        self.put(3, speed=0.7)
        self.gate(code=0)
        self.put(9, speed=0.7)
        self.assert_blames(self.gate(code=1), ["node9"], "slow")

    def test_nothing_is_concluded_from_a_card_that_was_shared(self):
        self.put(1, speed=0.4, machine={"other_processes": 1})
        report = self.gate(code=0)
        self.assertEqual(report["slow"], [])
        self.assertIn("another process was using the card", report["actions"][0]["reason"])
        self.assertEqual(self.report("--max-slowdown", "10", "tonight", code=3)["bad_machines"], [])


class Roster(AcceptanceCase):
    def test_an_accepted_card_that_is_absent_fails_until_it_is_retired(self):
        shutil.rmtree(self.root / "tonight/2")
        report = self.gate(code=1)
        self.assert_blames(report, ["node2"], "missing")
        self.assertEqual(report["bad_machines"][0]["gpu_uuids"], ["GPU-2"])
        shutil.rmtree(self.root / "accepted/2")
        self.gate(code=0)

    def test_a_fleet_that_fell_to_the_cpu_fails(self):
        for number in range(4):
            self.put(number, device="cpu", device_name="CPU", machine={"gpu_uuid": ""})
        self.assert_blames(self.gate(code=1), [f"node{n}" for n in range(4)], "wrong_device")

    def test_a_pass_from_last_week_no_longer_counts(self):
        stale = self.put(3, started="2026-02-23T03:00:00Z")
        for report in (self.report("tonight", code=3), self.gate(code=3)):
            self.assertEqual((report["outliers"], report["bad_machines"]), ([stale], []))


class Claims(AcceptanceCase):
    def test_one_probe_does_not_pass_for_all(self):
        probe = card(1)["models"][0]
        run = self.put(1, models=[probe], requested=[probe["name"]])
        self.assert_blames(self.gate(code=1), [], "missing")
        report = self.report("--baseline", "accepted/1", "--only", probe["name"], run, code=0)
        self.assertEqual(report["conclusion"], "1 probe passed in every round.")

    def test_a_little_memory_does_not_pass_for_much(self):
        for name, tested in (("much", 70 << 30), ("little", 1 << 20)):
            probe = probe_of("memory", 3)
            probe["probe"]["memory_bytes"] = tested
            self.write_run(name, card(0, models=[probe], requested=["memory"], run_id=name))
        self.assert_blames(self.report("--baseline", "much", "little", code=1), [], "missing")
        self.compare("--baseline", "little", "much", code=0)

    def test_trainings_do_not_pass_for_a_diagnosis(self):
        runs = [self.write_run(name, manifest_of(run_id=name, device="cuda")) for name in "ab"]
        self.assert_blames(self.report("--baseline", "accepted/0", *runs, code=3), [], None)

    def test_unchecked_equal_bits_off_the_fused_path_prove_nothing(self):
        for name in "ab":
            manifest = manifest_of(run_id=name)
            for model in manifest["models"]:
                model.update(path="reference", verification=None)
            self.write_run(name, manifest)
        self.assertEqual(self.report("a", "b", code=0)["verdict"], "unchecked")

    def test_a_loss_that_every_card_loses_alike_is_the_models_fault(self):
        for host in "abc":
            manifest = manifest_of(run_id=host, machine={"host": host})
            manifest["models"][0]["losses"][20:] = [None]
            self.write_run(f"train/{host}", manifest)
        self.assert_blames(self.report("train", code=1), [], "diverged")
        for host in "ab":
            self.write_run(f"train/{host}", manifest_of(run_id=host, machine={"host": host}))
        self.assert_blames(self.report("train", code=1), ["c"], "wrong_result")

    def test_only_a_faulty_machine_is_a_failed_host(self):
        for culprit in ("request", "model", "unknown", "machine"):
            probes = card(1)["models"]
            probes[0].update(error="it failed", at_fault=culprit)
            self.put(1, models=probes)
            alone = self.report("tonight/1", "--prometheus", "m.prom", code=1)
            self.assertEqual(alone["at_fault"], culprit)
            self.assertEqual(bool(alone["bad_machines"]), culprit == "machine")
            metrics = (self.root / "m.prom").read_text()
            self.assertEqual("lockstep_host_failed{" in metrics, culprit == "machine")
