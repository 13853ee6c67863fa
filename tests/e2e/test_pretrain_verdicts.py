"""compare on what pretrain really writes."""

import json
import shutil

from made_up_runs import flip_loss_bit
from pretrain_case import RANK_FLAGS, PretrainCase, command_for, compare, finish, manifest_of


def report_of(*arguments, expect=0):
    return json.loads(compare(*arguments, "--json", "-", expect=expect))


class Verdicts(PretrainCase):
    def launch(self, ranks, size):
        for rank in ranks:
            self.pretrain(
                "--no-verify",
                *RANK_FLAGS,
                env={"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(size)},
            )

    def test_one_run_is_held_to_the_known_answers(self):
        finish(command_for(self.out, "--only", "cnn_2d_sparse", "--no-verify"))
        self.assertIn("matched the known answers", compare(self.out).splitlines()[-1])
        manifest = manifest_of(self.out)
        flip_loss_bit(manifest["models"][0], 17)
        (self.out / "manifest.json").write_text(json.dumps(manifest))
        (model,) = report_of(self.out, expect=1)["models"]
        self.assertEqual(model["cause"], "wrong_result")
        self.assertIn("known answer at step 17", model["reason"])

    def test_the_last_line_counts_the_steps_that_were_checked(self):
        flags = ("--only", "cnn_2d_sparse")
        self.assertIn(
            "300 of 300 steps", finish(command_for(self.out, *flags)).stdout.splitlines()[-1]
        )
        self.assertIn("0 of 40 steps", self.pretrain("--no-verify").stdout.splitlines()[-1])

    def test_a_row_that_diverges_everywhere_is_the_models_fault(self):
        self.write_zoo("a", mixer="mamba", width=16, depth=8, lr=1)
        self.pretrain("--steps", 300, expect=1)
        report = report_of(self.out, expect=1)
        self.assertEqual((report["cause"], report["at_fault"]), ("diverged", "model"))
        self.assertEqual(report["bad_machines"], [])

    def test_a_copy_is_no_evidence_but_a_second_run_is(self):
        self.pretrain("--no-verify")
        copy = shutil.copytree(self.out, self.scratch / "copy")
        self.assertEqual(report_of(self.out, copy)["verdict"], "unchecked")
        self.pretrain("--no-verify")
        self.assertEqual(report_of(self.out, copy)["verdict"], "identical")

    def test_checked_runs_leave_nothing_that_strict_cannot_explain(self):
        for _ in range(2):
            self.pretrain("--profile", "--tensorboard", out=self.out / "a")
        self.pretrain(out=self.out / "b")
        self.assertEqual(report_of("--strict", self.out)["verdict"], "identical")

    def test_ranks_of_earlier_launches_are_left_over(self):
        self.launch((0, 1, 2), 3)
        self.launch((0, 1), 2)
        report = report_of(self.out, expect=3)
        self.assertEqual(report["outliers"], [str(self.out / "rank-2")])
        self.assertEqual(report["missing_ranks"], [])
        shutil.rmtree(self.out / "rank-2")
        compare(self.out)
        self.launch((0,), 2)
        self.assertEqual(report_of(self.out, expect=3)["outliers"], [str(self.out / "rank-1")])
