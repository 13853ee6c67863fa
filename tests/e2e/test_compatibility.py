"""What a release wrote still opens, and what it took and reported is still taken and reported.

Keys, figures, columns and flags may be added. tests/data/record_release.py makes the data.
"""

import csv
import json
import re
import shutil
from math import isclose
from pathlib import Path

from pretrain_case import (
    BIN,
    PretrainCase,
    command_for,
    compare,
    files_below,
    finish,
    hashes_of,
    manifest_of,
)

DATA = Path(__file__).resolve().parents[1] / "data"
LIBM = 1e-12  # a derived figure's last bits follow the system
# These keep their keys and types, but not their values.
PROSE = {"summary", "reason", "notes", "warnings", "note", "conclusion"}
ESTIMATES_OF_NOISE = {"speed", "speed_ratio_low", "speed_ratio_high"}
ESTIMATES_OF_NOISE |= {"steps_per_second_low", "steps_per_second_high"}
OF_THE_MACHINE = {"device_name", "platform", "torch", "torch_cuda", "machine"}
OF_THE_OCCASION = {"started", "build", "speed", "seconds", "setup_seconds", "steps_per_second"}
OF_THE_OCCASION |= {"weights_from", "verification", "witness", "audit", "run_id", "started_unix"}
# By report, as the changelog says.
CHANGED = {"scorecard": {"step_at_90_percent"}, "fleet": {"bad_machines"}, "job": {"rests_on"}}


def changes(old, new, free, place="", exact=True):
    """Yields what `new` lacks of `old`. Below the keys in `free`, only keys and types count."""
    if old is None or (not exact and new is None):
        return
    if type(old) is not type(new):
        yield f"{place}: {old!r} became {new!r}"
    elif isinstance(old, dict):
        for key, value in old.items():
            if key in new:
                yield from changes(
                    value, new[key], free, f"{place}.{key}", exact and key not in free
                )
            else:
                yield f"{place}.{key} is gone"
    elif isinstance(old, list) and (len(old) == len(new) or not exact):
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from changes(*pair, free, f"{place}[{index}]", exact)
    elif exact and old != new and not (type(old) is float and isclose(old, new, rel_tol=LIBM)):
        yield f"{place}: {old!r} became {new!r}"


class Release:
    """Tests for each release. `FOLDER` holds what it wrote."""

    def setUp(self):
        super().setUp()
        self.commands = json.loads((self.FOLDER / "commands.json").read_text())
        self.old = shutil.copytree(self.FOLDER, self.scratch / "release")

    def train_again(self, out, *flags):
        settings = (*self.commands["settings"], "--init", "init", "--device", "cpu")
        return finish(command_for(out, *settings, *flags), cwd=self.old)

    def test_the_check_sees_a_lost_key_a_new_value_and_a_new_type(self):
        old = {"a": 1, "b": [1.0], "free": {"c": "x", "d": 1}}
        new = {"b": [1.1], "free": {"c": "y", "d": "1"}, "added": 0}
        self.assertEqual(len(list(changes(old, new, {"free"}))), 3)

    def test_every_flag_is_still_offered(self):
        for program, flags in self.commands["flags"].items():
            offered = re.findall(r"--[a-z][a-z0-9-]+", finish([BIN / program, "--help"]).stdout)
            self.assertEqual(set(flags) - set(offered), set(), program)

    def test_its_runs_get_the_reports_that_it_gave_them(self):
        for name, runs in self.commands["reports"].items():
            with self.subTest(name):
                old = json.loads((self.FOLDER / f"{name}.json").read_text())
                files = ("--json", self.scratch / "r.json", "--csv", self.scratch / "r.csv")
                finish([BIN / "compare", *runs, *files], expect=old["exit_code"], cwd=self.old)
                new = json.loads(files[1].read_text())
                free = PROSE | ESTIMATES_OF_NOISE | CHANGED.get(name, set())
                self.assertEqual(list(changes(old, new, free)), [])
                old_columns, new_columns = (
                    set(next(csv.reader(table.read_text().splitlines())))
                    for table in (self.FOLDER / f"{name}.csv", files[3])
                )
                self.assertEqual(old_columns - new_columns, set())
        self.assertEqual(files_below(self.old), files_below(self.FOLDER))

    def test_its_command_gives_its_bits_and_its_keys(self):
        self.train_again(self.out)
        free = PROSE | OF_THE_MACHINE | OF_THE_OCCASION
        for file in (self.FOLDER / "fused").rglob("*.json"):
            new = json.loads((self.out / file.relative_to(self.FOLDER / "fused")).read_text())
            self.assertEqual(list(changes(json.loads(file.read_text()), new, free)), [], file)
        self.assertIn("Verdict: identical", compare(self.old / "fused", self.out))

    def test_its_run_is_moved_aside_whole(self):
        self.train_again("fused")
        self.assertEqual(
            files_below(self.old / "fused/.previous/1"), files_below(self.FOLDER / "fused")
        )

    def test_its_unfinished_run_resumes(self):
        self.train_again(self.out)
        here, run = manifest_of(self.out), manifest_of(self.FOLDER / "fused")
        run |= {key: here[key] for key in OF_THE_MACHINE - {"machine"}}
        run["machine"] = {key: here["machine"][key] for key in run["machine"]}
        run |= {"complete": False, "models": run["models"][:-1]}
        (self.old / "fused/manifest.json").write_text(json.dumps(run))
        shutil.rmtree(self.old / "fused/cafa")
        self.train_again("fused", "--resume")
        self.assertEqual(hashes_of(self.old / "fused"), hashes_of(self.FOLDER / "fused"))
        self.assertEqual(files_below(self.old / "fused/s4"), files_below(self.FOLDER / "fused/s4"))


class FirstRelease(Release, PretrainCase):
    FOLDER = DATA / "release-1.0.0"


class WithDiagnosesAndRanks(Release, PretrainCase):
    FOLDER = DATA / "release-35d06bf"
