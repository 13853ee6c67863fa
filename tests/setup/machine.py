"""A made-up machine for ./run: its GPUs, Pythons and package managers are small scripts.

The project beside `./run` is a stand-in too. It finds LibTorch and CUDA with our own CMake files,
and its `pretrain` prints what it was configured with.
"""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

PROJECT = """
cmake_minimum_required(VERSION 3.24)
project(StandIn NONE)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_SOURCE_DIR}/cmake)
option(LOCKSTEP_WITH_CUDA "" OFF)
find_package(LibTorch REQUIRED)
include(CheckLibTorch)
if(LOCKSTEP_WITH_CUDA)
  enable_language(CXX)
endif()
include(Cuda)
file(GENERATE OUTPUT pretrain CONTENT "#!/bin/sh
echo 'torch=${LibTorch_PREFIX} nvcc=${CMAKE_CUDA_COMPILER} for=${CMAKE_CUDA_ARCHITECTURES}.'"
  FILE_PERMISSIONS OWNER_READ OWNER_EXECUTE)
add_custom_target(pretrain)
"""

# make-torch FOLDER [CUDA_MAJOR OLDEST_GPU [MINOR_VERSION]]
MAKE_TORCH = """
mkdir -p "$1/lib" "$1/include/torch/csrc/api/include/torch" "$1/include/ATen/cuda" && cd "$1"
printf '#define TORCH_VERSION_%s\\n' 'MAJOR 2' "MINOR ${4:-11}" 'PATCH 0' \\
  >include/torch/csrc/api/include/torch/version.h
touch lib/libtorch_cpu.so lib/libc10.so
[ "$2" ] || exit 0
touch lib/libtorch_cuda.so && echo "libcudart.so.$2" >lib/libc10_cuda.so
echo "arch=compute_100,code=sm_100;arch=compute_$3,code=sm_$3" >include/ATen/cuda/CUDAConfig.h
"""

MICROMAMBA = """
[ ! -e "$HOME/offline" ] || exit 1
echo "micromamba $*" >>"$HOME/downloads"
case $* in
  *nvcc*) mkdir -p "$5/bin" && echo 'echo release 12.9' >"$5/bin/nvcc" && chmod +x "$5/bin/nvcc" ;;
  *python=*) mkdir -p "$5/bin" && cp "$HOME/bin/conda-python" "$5/bin/python3" ;;
esac
"""

PYTHON = """
packages=$(dirname "$0")/../packages
case $* in
  --version) echo "Python $version.1" ;;
  *find_spec*) exit 1 ;;
  *sysconfig*) cd "$packages" && pwd ;;
  "-m venv"*) mkdir -p "$4/bin" && cp "$0" "$4/bin/python3" ;;
  "-m pip"*)
    [ ! -e "$HOME/offline" ] && echo "python$version $*" >>"$HOME/downloads" || exit 1
    case $* in
      *torch==2.10*) make-torch "$packages/torch" 12 70 10 ;;
      *) make-torch "$packages/torch" 13 75 ;;
    esac ;;
esac
"""

# All else that ./run, CMake and the compilers call.
TOOLS = (
    "as awk bash c++ cat chmod cmake cp cut dirname env flock g++ gcc getconf grep ld ln make "
    "mkdir ninja nproc readlink rm sed sh sort touch tr uname"
)


class MachineCase(unittest.TestCase):
    def setUp(self):
        self.home = Path(tempfile.mkdtemp(prefix="lockstep-setup-")).resolve()
        self.addCleanup(shutil.rmtree, self.home)
        self.bin = self.home / "bin"
        self.bin.mkdir()
        for tool in TOOLS.split():
            if found := shutil.which(tool):
                (self.bin / tool).symlink_to(found)
        shutil.copy(ROOT / "run", self.home)
        shutil.copytree(ROOT / "cmake", self.home / "cmake")
        (self.home / "CMakeLists.txt").write_text(PROJECT)
        # The small libraries are not under test, and looking for them is what takes time.
        probe = self.home / "cmake/setup/probe/CMakeLists.txt"
        probe.write_text(
            probe.read_text()
            .replace("LANGUAGES CXX", "NONE")
            .replace("list(APPEND missing", "#")
            .replace("find_path(", "#")
        )
        self.install("make-torch", MAKE_TORCH)
        self.install("nvcc", "echo release 13.0")

    def install(self, name, script):
        (self.bin / name).unlink(missing_ok=True)
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def install_conda(self):
        self.install("micromamba", MICROMAMBA)
        self.install_python("conda-python", "3.12")

    def install_python(self, name, version):
        self.install(name, f"version={version}\n{PYTHON}")

    def plug_in(self, capability, driver="580.65.06"):
        self.install(
            "nvidia-smi",
            f"case $1 in *driver*) echo {driver}, {capability};; *) echo {capability};; esac",
        )

    def unplug(self):
        (self.bin / "nvidia-smi").unlink()

    def downloads(self):
        log = self.home / "downloads"
        return log.read_text() if log.exists() else ""

    def pretrain(self, expect=0, **variables):
        """Returns the output and error streams of `./run pretrain` together."""
        done = subprocess.run(
            [self.home / "run", "pretrain"],
            env={"PATH": os.fspath(self.bin), "HOME": os.fspath(self.home), **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, expect, done.stdout)
        return done.stdout
