"""Records what a release writes, for tests/e2e/test_compatibility.py: record_release.py BIN FOLDER

BIN holds the release's programs, and FOLDER a zoo.json. Copy the release's custom_mixer example
there too. A recorded folder is never changed afterwards.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

BIN, FOLDER = (Path(word).resolve() for word in sys.argv[1:])
SETTINGS = ["--zoo", "zoo.json", "--steps", "12", "--batch", "2", "--t-len", "3", "--threads", "1"]
RUNS = {
    "fused": ["--init", "init"],
    "reference": ["--kernels", "reference"],
    "other-seed": ["--seed", "7", "--no-verify"],
}
REPORTS = {
    "scorecard": ["fused"],
    "pair": ["fused", "reference"],
    "not-comparable": ["fused", "other-seed"],
    "fleet": ["fused", "reference", "other-seed"],
}


def run(program, *words):
    return subprocess.run([BIN / program, *words], cwd=FOLDER, stdout=subprocess.PIPE, text=True)


for name, flags in RUNS.items():
    run("pretrain", "--out", name, "--device", "cpu", *SETTINGS, *flags).check_returncode()
    manifest = FOLDER / name / "manifest.json"
    text = manifest.read_text()
    for key, anonymous in (("host", "node"), ("platform", "Linux-x86_64")):
        text = re.sub(f'"{key}": ".*"', f'"{key}": "{anonymous}"', text)
    manifest.write_text(text)

for name, runs in REPORTS.items():
    run("compare", *runs, "--json", f"{name}.json", "--csv", f"{name}.csv")

flags = {
    program: sorted(set(re.findall(r"--[a-z][a-z0-9-]+", run(program, "--help").stdout)))
    for program in ("pretrain", "compare", "opbench")
}
commands = {"settings": SETTINGS, "reports": REPORTS, "flags": flags}
(FOLDER / "commands.json").write_text(json.dumps(commands, indent=1) + "\n")
