"""What the end-to-end tests of diagnose share."""

from pretrain_case import BIN, DEVICE, PretrainCase, finish, manifest_of


def probes_of(run):
    return {record["name"]: record for record in manifest_of(run)["models"]}


class DiagnoseCase(PretrainCase):
    def command(self, *flags, seconds=500):
        """By default there is time enough on any machine, so give --once or expect a failure."""
        words = (BIN / "diagnose", "--out", self.out, "--device", DEVICE, "--seconds", seconds)
        return [str(word) for word in (*words, *flags)]

    def diagnose(self, *flags, seconds=500, **options):
        return finish(self.command(*flags, seconds=seconds), **options)
