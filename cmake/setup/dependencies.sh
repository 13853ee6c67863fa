# shellcheck shell=bash disable=SC2154
# Chooses the build tools, LibTorch, nvcc and the small libraries, and says so in $cmake_args.

conda_torch_cpu='libtorch=2.14.*=cpu*'
# conda-forge has few CUDA builds of each version, so its solver picks one for the driver.
conda_torch_cuda='libtorch[version=">=2.10,<2.15",build="cuda*"]'
pypi_torch=torch==2.11.0        # built for CUDA 13
pypi_torch_cuda12=torch==2.10.0 # the last on PyPI for CUDA 12
pypi_nvcc='cuda-toolkit[nvcc,crt,nvvm,cccl,cudart,nvtx]==13.0.2'
pypi_peer=(torch-dimensions==0.3.1 einops==0.8.2 hydra-core==1.3.8 numpy scipy)

cmake_is_new_enough() {
  cmake --version 2>/dev/null | grep -Eq '^cmake version (3\.(2[4-9]|[3-9][0-9])|[4-9])'
}

find_build_tools() {
  [[ -n ${CXX:-} ]] || have c++ || have g++ || have clang++ ||
    fail "no C++ compiler was found. Install g++ 12 or later (macOS: xcode-select --install)."
  if ! cmake_is_new_enough || ! { have ninja || have make; }; then
    if have_venv || ! have_conda; then
      from_pypi "$deps/tools" "CMake and Ninja (30 MB)" 'cmake==3.31.*' 'ninja==1.13.*'
    else
      from_conda "$deps/tools" "CMake and Ninja (40 MB)" 'cmake>=3.24' ninja
    fi || fail "install CMake 3.24 or later, and Ninja or make"
    # Only these two go on the path: the folder's own python3 would hide the user's.
    mkdir -p "$deps/tools/path"
    ln -sf ../bin/cmake ../bin/ninja "$deps/tools/path"
    PATH=$deps/tools/path:$PATH
  fi
  if have ninja; then export CMAKE_GENERATOR=Ninja; fi
}

# Asks CMake what the build would find with $libtorch and $prefixes; see probe/CMakeLists.txt.
probe() {
  rm -rf "$build/probe"
  cmake -S "$root/cmake/setup/probe" -B "$build/probe" -DWITH_TORCH="$with_torch" \
    -DLibTorch_ROOT="$libtorch" -DCMAKE_PREFIX_PATH="$prefixes" >"$build/configure.log" 2>&1 ||
    { cat "$build/configure.log" && fail "CMake cannot use this machine's C++ compiler"; }
}
found() { cat "$build/probe/$1.txt"; }
found_supported_torch() { [[ $(found version) == 2.1[0-4].* ]]; }

# Prints the newest major CUDA version that serves the driver and the GPUs, or nothing without one.
gpu_cuda_version() {
  nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null |
    awk -F', ' '/^[0-9]/ {
      version = $1 + 0 < 525 ? 11 : $1 + 0 < 580 || $2 + 0 < 7.5 ? 12 : 13
      if (!lowest || version < lowest) lowest = version
    } END { print lowest }' || true
}

torch_from_conda() {
  have_conda || { say "none of micromamba, mamba and conda is on PATH" && return 1; }
  local small=(cli11 nlohmann_json fmt gtest gmock)
  if ((${gpu_cuda:-0} >= 12)); then
    libtorch=$deps/conda-cuda
    from_conda "$libtorch" "LibTorch for CUDA and the small libraries (3 GB)" \
      "$conda_torch_cuda" "cuda-version=$gpu_cuda" "${small[@]}"
  else
    libtorch=$deps/conda
    from_conda "$libtorch" "LibTorch 2.14 and the small libraries (300 MB)" \
      "$conda_torch_cpu" "${small[@]}"
  fi
}

torch_from_pypi() {
  local wheel=$pypi_torch
  if [[ $gpu_cuda == 12 ]]; then wheel=$pypi_torch_cuda12; fi
  from_pypi "$deps/pypi" "$wheel (3 GB on Linux, where it includes CUDA)" "$wheel" numpy &&
    libtorch=$(site_packages "$deps/pypi")/torch
}

find_libtorch() {
  case ${LOCKSTEP_LIBTORCH:-} in
    conda | pypi)
      "torch_from_$LOCKSTEP_LIBTORCH" || fail "could not get LibTorch from $LOCKSTEP_LIBTORCH"
      ;;
    "")
      if [[ -d $(cached LibTorch_PREFIX) ]]; then libtorch=$(cached LibTorch_PREFIX); fi
      probe
      if found_supported_torch; then
        libtorch=$(found prefix)
        return
      elif [[ -n $(found version) ]]; then
        say "passing over LibTorch $(found version) in $(found prefix): 2.10 to 2.14 are supported"
      fi
      { have_conda && torch_from_conda; } || torch_from_pypi ||
        fail "could not download LibTorch. Name the folder of one in LOCKSTEP_LIBTORCH."
      ;;
    *)
      [[ -d $LOCKSTEP_LIBTORCH ]] ||
        fail "LOCKSTEP_LIBTORCH=$LOCKSTEP_LIBTORCH is not a folder, nor \"conda\" or \"pypi\""
      libtorch=$(cd "$LOCKSTEP_LIBTORCH" && pwd)
      ;;
  esac
  probe
  [[ -n $(found version) ]] || fail "$libtorch holds no LibTorch (lib/libtorch_cpu and include/torch)"
}

# Sets $nvcc to a downloaded compiler of the given major version.
download_nvcc() {
  local folder=$deps/nvcc-$1 description="nvcc $1 (100 MB)" toolkit
  if [[ $1 == 13 ]] && have_venv; then
    from_pypi "$folder" "$description" "$pypi_nvcc" || return
    toolkit=$(site_packages "$folder")/nvidia/cu13
    # The wheels lack two names that nvcc and CMake look for.
    ln -sfn lib "$toolkit/lib64" && ln -sf libcudart.so.13 "$toolkit/lib/libcudart.so"
    nvcc=$toolkit/bin/nvcc
  else
    have_conda &&
      from_conda "$folder" "$description" "cuda-version=$1" cuda-nvcc-impl cuda-nvtx-dev &&
      nvcc=$folder/bin/nvcc
  fi
}

# With an NVIDIA GPU, gets an nvcc that matches LibTorch or says what will be missing.
find_nvcc() {
  local torch_cuda nvcc
  torch_cuda=$(found cuda)
  if [[ -z $gpu_cuda ]]; then
    if have nvidia-smi; then say "nvidia-smi finds no working GPU, so none is set up for"; fi
  elif ((gpu_cuda < 12)); then
    say "the GPU cannot be used: CUDA 12 needs NVIDIA's driver 525 or later"
  elif [[ -z $torch_cuda ]]; then
    say "the GPU cannot be used: this LibTorch is not a CUDA build." \
      "LOCKSTEP_LIBTORCH=pypi or LOCKSTEP_LIBTORCH=conda downloads one that is."
  elif ((torch_cuda > gpu_cuda)); then
    say "the GPU cannot be used: this LibTorch needs CUDA $torch_cuda, and the GPU and its driver" \
      "allow $gpu_cuda. LOCKSTEP_LIBTORCH=pypi or LOCKSTEP_LIBTORCH=conda downloads one that fits."
  elif [[ $(found nvcc) != "$torch_cuda" && -z ${CUDACXX:-} ]]; then
    if download_nvcc "$torch_cuda"; then
      cmake_args+=("-DCMAKE_CUDA_COMPILER=$nvcc")
    else
      say "nvcc $torch_cuda, which the fused GPU kernels need, is absent and could not be" \
        "downloaded. Install that CUDA toolkit or micromamba, then delete $build."
    fi
  fi
}

# Prints the libraries that the target needs and the last probe did not find.
missing_libraries() {
  if [[ $target == all ]]; then found missing; else found missing | sed 's/ *GTest//'; fi
}

find_small_libraries() {
  local description="CLI11, nlohmann_json, fmt and GoogleTest (10 MB)"
  if [[ -n $(missing_libraries) ]] && have apt-get && from_apt "$deps/apt" "$description" \
    libcli11-dev nlohmann-json3-dev libfmt-dev libgtest-dev libgmock-dev; then
    prefixes=$deps/apt/usr
    probe
  fi
  if [[ -n $(missing_libraries) ]] && have_conda && from_conda "$deps/conda-libraries" \
    "$description" cli11 nlohmann_json fmt gtest gmock; then
    prefixes=$deps/conda-libraries
    probe
  fi
  [[ -z $(missing_libraries) ]] || fail "missing: $(missing_libraries). Install them" \
    "(Fedora: dnf install cli11-devel json-devel fmt-devel gmock-devel;" \
    "macOS: brew install cli11 nlohmann-json fmt googletest), or put micromamba on PATH."
}

find_dependencies() {
  local with_torch=$1 target=$2 libtorch='' prefixes='' gpu_cuda
  if [[ $with_torch == ON ]]; then
    gpu_cuda=$(gpu_cuda_version)
    find_libtorch
    say "using LibTorch $(found version) in $(found prefix)"
    find_nvcc
  else
    probe
  fi
  find_small_libraries
  cmake_args+=("-DLibTorch_ROOT=$libtorch" "-DCMAKE_PREFIX_PATH=$prefixes")
}

# Prints a Python that has torch and the peer's package: one that is there, or else a new venv.
peer_python() {
  local python
  for python in "$(cached LOCKSTEP_TEST_PYTHON)" python3; do
    if "$python" -c 'import sys; from importlib.util import find_spec
sys.exit(not all(map(find_spec, "torch torch_dimensions einops hydra scipy".split())))' 2>/dev/null
    then
      echo "$python" && return
    fi
  done
  lock_build_folder
  from_pypi "$deps/peer" "torch-dimensions and $pypi_torch (3 GB on Linux)" \
    "$pypi_torch" "${pypi_peer[@]}" >&2 || fail "could not install torch-dimensions"
  echo "$deps/peer/bin/python3"
}
