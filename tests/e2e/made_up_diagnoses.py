"""Diagnoses written from docs/result-format.md alone."""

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


class DiagnosesCase(CompareTestCase):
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
