"""The lines with which `./run test` ends, on a project of made-up tests."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROJECT = f"""
cmake_minimum_required(VERSION 3.24)
project(MadeUp NONE)
enable_testing()
# With these, ./run takes the folder as it is.
set(LOCKSTEP_WITH_TORCH ON CACHE BOOL "")
set(LibTorch_PREFIX / CACHE PATH "")
set(GTest_DIR / CACHE PATH "")
set(PROJECT_SOURCE_DIR "{ROOT}")
configure_file("{ROOT}/cmake/CTestCustom.cmake.in" CTestCustom.cmake @ONLY)
add_test(NAME good COMMAND ${{CMAKE_COMMAND}} -E cat output.txt)
add_test(NAME bad COMMAND ${{CMAKE_COMMAND}} -E false)
add_test(NAME absent COMMAND no-such-program)
"""
OUTPUT = (
    "a_test.cpp:7: Skipped\nno TF32; none [at all]\n[  SKIPPED ] Suite.Case (0 ms)\n" * 40
    + 'test_x (m.T.test_x) ... skipped "needs Python\'s torch"\n' * 2
    + "test_y (m.T.test_y) ... skipped 'needs Chromium'\n"
)


class SummaryTest(unittest.TestCase):
    def test_a_line_for_each_reason_and_then_the_result(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "CMakeLists.txt").write_text(PROJECT)
            Path(folder, "output.txt").write_text(OUTPUT)
            subprocess.run(["cmake", "."], cwd=folder, check=True, capture_output=True)
            # ./run would set the folder up afresh for a GPU that is new to it.
            Path(folder, "nvidia-smi").write_text("#!/bin/sh\n")
            Path(folder, "nvidia-smi").chmod(0o755)

            def lines(pattern, status):
                done = subprocess.run(
                    [ROOT / "run", "test", "-R", pattern],
                    env={"PATH": f"{folder}:{os.environ['PATH']}", "LOCKSTEP_BUILD_DIR": folder},
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                )
                self.assertEqual(done.returncode, status, done.stdout)
                return done.stdout.splitlines()

            *skips, result = lines("good", 0)[-4:]
            self.assertEqual(
                skips,
                [
                    "Skipped 40: no TF32, none (at all).",
                    "Skipped 2: needs Python's torch.",
                    "Skipped 1: needs Chromium.",
                ],
            )
            self.assertRegex(result, "^PASS: 100% tests passed.* out of 1$")
            for failing in ("bad", "absent"):
                self.assertRegex(lines("good|" + failing, 8)[-1], "^FAIL: 50% .* out of 2$")
