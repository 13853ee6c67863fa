"""compare on launches over several hosts: which machine and card each report names."""

import csv
import io
import shutil
import subprocess
import unittest

from made_up_runs import CompareTestCase, flip_loss_bit, manifest_of

PER_HOST = 4


def rank_of(rank, size=12, number=1, **changes):
    machine = {
        "host": f"node{rank // PER_HOST}",
        "driver": "580",
        "gpu_uuid": f"GPU-{rank:04}",
        "gpu_pci": f"0000:{rank % PER_HOST}b:00.0",
        "gpu_serial": f"16{rank:02}",
    }
    place = {"rank": rank, "local_rank": rank % PER_HOST, "world_size": size}
    usual = {
        "device": "cuda",
        "device_name": "Sample GPU",
        "run_id": f"{number}-{rank}",
        "started": "2026-01-02T03:04:05Z",
        "launch": {"series": "s", "number": number},
    }
    return manifest_of(rank=place, machine=machine, **usual | changes)


class LaunchCase(CompareTestCase):
    def setUp(self):
        super().setUp()
        for rank in range(12):
            self.put(rank_of(rank))

    def put(self, manifest):
        return self.write_run(f"job/rank-{manifest['rank']['rank']}", manifest)

    def put_wrong(self, rank):
        manifest = rank_of(rank)
        flip_loss_bit(manifest["models"][0], 3)
        manifest["machine"]["ecc_before"] = {"corrected": 5, "uncorrected": 0}
        manifest["machine"]["ecc_after"] = {"corrected": 9, "uncorrected": 1}
        return self.put(manifest)

    def remove(self, *ranks):
        for rank in ranks:
            shutil.rmtree(self.root / f"job/rank-{rank}")


class Launches(LaunchCase):
    def test_an_earlier_launch_does_not_stand_in_for_a_rank(self):
        self.compare("--strict", "job", code=0)
        for rank in range(11):
            self.put(rank_of(rank, number=2))
        report = self.report("job", code=3)
        self.assertEqual(report["outliers"], ["job/rank-11"])
        self.assertIn("earlier launch", report["findings"][0]["reason"])

    def test_the_ranks_of_a_larger_launch_are_left_over_and_none_is_missing(self):
        for changes in ({"number": 2}, {"launch": None}):
            for rank in range(10):
                self.put(rank_of(rank, size=10, **changes))
            report = self.report("job", code=3)
            self.assertEqual(report["outliers"], ["job/rank-10", "job/rank-11"])
            self.assertEqual(report["missing_ranks"], [])

    def test_the_clock_decides_only_where_no_identity_does(self):
        early = "2026-01-01T03:04:05Z"
        self.put(rank_of(5, started=early))
        self.compare("job", code=0)
        self.put(rank_of(5, started=early, launch=None))
        self.assertEqual(self.report("job", code=3)["outliers"], ["job/rank-5"])

    def test_two_launches_do_not_fill_each_others_gaps(self):
        self.remove(11)
        self.write_run("other/rank-11", rank_of(11, number=2))
        self.assertEqual(self.report("job", "other", code=1)["missing_ranks"], [11, *range(11)])

    def test_ranks_without_a_gpu_are_named_however_many_they_are(self):
        for lost in ([2, 9], range(1, 12)):
            paths = [self.put(rank_of(rank, device="cpu", device_name="CPU")) for rank in lost]
            report = self.report("job", code=1)
            self.assertEqual((report["cause"], report["outliers"]), ("wrong_device", paths))
            self.assertEqual(report["warnings"], [])

    def test_outside_a_launch_the_cpu_fails_only_with_evidence_or_strictly(self):
        self.write_run("gpu", manifest_of(device="cuda"))
        self.write_run("asked", manifest_of(run_id="1", device_requested="cpu"))
        self.assertEqual(self.report("--strict", "gpu", "asked", code=0)["warnings"], [])
        self.write_run("unasked", manifest_of(run_id="2"))
        self.assertIn("found no GPU", self.report("gpu", "unasked", code=0)["warnings"][0])
        self.assertEqual(self.report("--strict", "gpu", "unasked", code=1)["bad_machines"], [])
        report = self.report("--baseline", "gpu", "unasked", code=1)
        self.assertEqual((report["cause"], report["at_fault"]), ("wrong_device", "machine"))
        self.compare("--baseline", "gpu", "asked", code=0)
        self.write_run("broken", manifest_of(machine={"unusable_gpu": "it fell off the bus"}))
        for arguments in (["gpu", "broken"], ["broken"]):
            self.assert_says(self.compare(*arguments, code=1).stdout, "fell off the bus")

    def test_two_ranks_on_one_card_mean_that_one_is_missing(self):
        for asked, code in ((False, 1), (True, 0)):
            manifest = rank_of(3, share_gpus=asked)
            manifest["machine"] = rank_of(2)["machine"]
            self.put(manifest)
            report = self.report("job", code=code)
            self.assertEqual([bad["host"] for bad in report["bad_machines"]], ["node0"] * code)

    def test_a_run_does_not_hide_those_below_it(self):
        self.write_run("fleet")
        self.write_run("fleet/h1")
        self.write_run("fleet/h2", manifest_of(complete=False))
        self.assertEqual(self.report("fleet", code=1)["outliers"], ["fleet/h2"])


class Findings(LaunchCase):
    def test_they_name_host_and_card_and_are_grouped_by_host(self):
        paths = [self.put_wrong(5), self.put_wrong(6)]
        self.remove(7)
        (machine,) = self.report("job", code=1)["bad_machines"]
        self.assertEqual((machine["host"], machine["cause"]), ("node1", "wrong_result"))
        self.assertEqual((machine["runs"], machine["gpu_uuids"]), (paths, ["GPU-0005", "GPU-0006"]))
        shown = self.compare("job", code=1).stdout
        self.assert_says(shown, "node1: job/rank-5 on GPU-0005, PCI 0000:1b:00.0, serial 1605")
        self.assert_says(shown, "rank 7 left no results")
        self.assert_says(shown, "serial 1606 (hardware): the card had 1 new uncorrected ECC error")

    def test_a_rank_without_a_manifest_has_the_host_of_its_neighbours(self):
        (self.root / "job/rank-7/manifest.json").unlink()
        self.assertEqual(self.report("job", code=2)["runs"][7]["host"], "node1")

    def test_the_last_line_counts_every_bad_run(self):
        self.put_wrong(5)
        self.put(rank_of(9, complete=False))
        line = self.compare("job", code=1).stdout.splitlines()[-1]
        self.assertIn("wrong result, in 1 of 12 runs; 1 more failed otherwise.", line)

    def test_a_dead_node_is_one_finding(self):
        for rank in range(4, 8):
            self.put(rank_of(rank, complete=False, names=["lstm"][: rank % 2], requested=["lstm"]))
        (machine,) = self.report("job", code=1)["bad_machines"]
        self.assertEqual((machine["host"], machine["reason"].count("is unfinished")), ("node1", 1))
        for rank in range(4, 8):
            (self.root / f"job/rank-{rank}/manifest.json").unlink()
        (machine,) = self.report("job", code=2)["bad_machines"]
        self.assertEqual((len(machine["runs"]), machine["reason"].count("cannot read")), (4, 1))
        self.remove(*range(4, 8))
        (finding,) = self.report("job", code=1)["findings"]
        self.assertIn("rank 4 to rank 7 left no results", finding["reason"])

    def test_a_failure_that_was_written_over_names_the_machine_that_failed(self):
        earlier = {"host": "node9", "gpu_uuid": "GPU-9", "cause": "wrong result", "model": "gru"}
        self.put(rank_of(0, earlier_failures=[earlier]))
        report = self.report("job", code=1)
        (machine,) = report["bad_machines"]
        self.assertEqual((machine["host"], machine["gpu_uuids"]), ("node9", ["GPU-9"]))
        self.assertEqual((report["cause"], report["outliers"]), ("wrong_result", []))
        self.assert_says(
            self.compare("job/rank-0", code=1).stdout, "node9: GPU-9 (wrong result): gru failed"
        )

    def test_what_differs_says_on_which_hosts(self):
        for rank in (8, 9):
            manifest = rank_of(rank, warnings=["the GPU was throttled"])
            manifest["machine"]["driver"] = "570"
            self.put(manifest)
        shown = self.compare("job", code=0).stdout
        self.assert_says(shown, "580 (10), 570 (2: node2)")
        self.assert_says(shown, "job/rank-8, job/rank-9 on node2: the GPU was throttled")


class Files(LaunchCase):
    def rows(self, *runs, code):
        return list(
            csv.DictReader(io.StringIO(self.compare(*runs, "--csv", "-", code=code).stdout))
        )

    def test_the_csv_has_host_card_and_time_after_its_other_columns(self):
        self.put_wrong(5)
        expected = {
            "host": "node1",
            "gpu_uuid": "GPU-0005",
            "gpu_serial": "1605",
            "new_ecc_corrected": "4",
            "started": "2026-01-02T03:04:05Z",
        }
        for prefix, row in (
            ("", self.rows("job", code=1)[5]),
            ("", self.rows("job/rank-5", code=1)[0]),
            ("right_", self.rows("job/rank-0", "job/rank-5", code=1)[0]),
        ):
            self.assertEqual({key: row[prefix + key] for key in expected}, expected)
            self.assertIn("reason,overall_verdict,cause", ",".join(row))

    def test_prometheus_has_a_series_for_each_card_and_bad_host(self):
        self.put_wrong(5)
        self.remove(11)
        lines = self.compare("job", "--prometheus", "-", code=1).stdout.splitlines()
        card = 'run="job/rank-5",host="node1",gpu_uuid="GPU-0005"'
        for line in (
            "lockstep_passed 0",
            "lockstep_missing_ranks 1",
            f"lockstep_run_passed{{{card}}} 0",
            f"lockstep_run_start_time_seconds{{{card}}} 1767323045",
            f'lockstep_step_seconds{{{card},model="gru"}} 0.002',
            f'lockstep_gpu_ecc_errors{{{card},kind="uncorrected"}} 1',
            'lockstep_host_failed{host="node1",cause="wrong_result"} 1',
            'lockstep_host_failed{host="node2",cause="missing"} 1',
        ):
            self.assertIn(line, lines)
        self.assertEqual(sum(line.startswith("lockstep_run_passed") for line in lines), 11)

    @unittest.skipUnless(shutil.which("promtool"), "promtool is not installed")
    def test_promtool_accepts_every_mode_whatever_the_names(self):
        self.put_wrong(5)
        name = 'a"} 1\n\\é'
        odd = self.write_run(name, manifest_of([name], machine={"host": name}))
        for runs, code in ((["job"], 1), ([odd], 0), ([odd, odd], 0), ([odd, "absent"], 2)):
            text = self.compare(*runs, "--prometheus", "-", code=code).stdout
            command = ["promtool", "check", "metrics"]
            checked = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
            self.assertEqual((checked.returncode, checked.stderr), (0, ""))
            series = [line.rsplit(" ", 1)[0] for line in text.splitlines() if line[0] != "#"]
            self.assertEqual(len(series), len(set(series)))
