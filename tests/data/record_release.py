"""Records what a release writes, for tests/e2e/test_compatibility.py: record_release.py BIN FOLDER

BIN is the release's build folder, with its tests built, and FOLDER holds a zoo.json. Diagnoses are
of the machine's GPU, if it has one. A recorded folder is never changed afterwards.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

BIN, FOLDER = (Path(word).resolve() for word in sys.argv[1:])
SETTINGS = ["--zoo", "zoo.json", "--steps", "12", "--batch", "2", "--t-len", "3", "--threads", "1"]
TRAIN = ["pretrain", "--device", "cpu", *SETTINGS]
TOGETHER = [*TRAIN, "--only", "lstm", "--data-parallel", "--check-every", "1"]

# Each has its command, and for each rank the library and the fault to plant there, if any.
RUNS = {
    "fused": ([*TRAIN, "--init", "init"], [None]),
    "reference": ([*TRAIN, "--kernels", "reference"], [None]),
    "other-seed": ([*TRAIN, "--seed", "7", "--no-verify"], [None]),
    "diagnosis": (["diagnose", "--once"], [None]),
    "diagnoses": (
        ["diagnose", "--device", "cpu", "--once", "--only", "products_bf16,memory"],
        [None, ("machine_fault", "OneOutputAlways")],
    ),
    "job": (TOGETHER, [None] * 2),
}
REPORTS = {
    "scorecard": ["fused"],
    "pair": ["fused", "reference"],
    "not-comparable": ["fused", "other-seed"],
    "fleet": ["fused", "reference", "other-seed"],
    **{name: [name] for name in ("diagnosis", "diagnoses", "job")},
}
ANONYMOUS = {"host": "node", "platform": "Linux-x86_64", "gpu_uuid": "GPU-0", "gpu_serial": "0"}


def start(program, *words, **variables):
    return subprocess.Popen(
        [BIN / program, *words], cwd=FOLDER, env=os.environ | variables, stdout=subprocess.PIPE
    )


def variables_of(rank, faults):
    variables = {}
    if len(faults) > 1:
        variables = {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(len(faults))}
        variables |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29517"}
        variables |= {"GLOO_SOCKET_IFNAME": "lo"}
    if faults[rank]:
        variables["LD_PRELOAD"] = str(BIN / f"tests/libpreload_{faults[rank][0]}.so")
        variables["LOCKSTEP_FAULT"] = faults[rank][1]
    return variables


for name, (command, faults) in RUNS.items():
    ranks = [start(*command, "--out", name, **variables_of(i, faults)) for i in range(len(faults))]
    for rank in ranks:
        print(rank.communicate()[0].decode())
    shutil.rmtree(FOLDER / name / ".ranks", ignore_errors=True)
    for file in (FOLDER / name).rglob("*.json"):
        text = file.read_text().replace(os.uname().nodename, "node")
        for key, anonymous in ANONYMOUS.items():
            text = re.sub(f'"{key}": ".+"', f'"{key}": "{anonymous}"', text)
        file.write_text(text)

for name, runs in REPORTS.items():
    start("compare", *runs, "--json", f"{name}.json", "--csv", f"{name}.csv").communicate()

helps = {
    program: start(program, "--help").communicate()[0].decode()
    for program in ("pretrain", "compare", "diagnose", "opbench")
}
flags = {name: sorted(set(re.findall(r"--[a-z][a-z0-9-]+", text))) for name, text in helps.items()}
commands = {"settings": SETTINGS, "reports": REPORTS, "flags": flags}
(FOLDER / "commands.json").write_text(json.dumps(commands, indent=1) + "\n")
