# shellcheck shell=bash disable=SC2154
# What this machine's NVIDIA GPUs need of LibTorch and nvcc.

pypi_nvcc='cuda-toolkit[nvcc,crt,nvvm,cccl,cudart,nvtx]==13.0.2'

# Prints a line for each kind of GPU, oldest first: its compute capability, such as 90, and the
# newest major CUDA version that serves both it and the driver.
list_gpus() {
  if [[ -n ${LOCKSTEP_FOR_GPU:-} ]]; then
    echo "$LOCKSTEP_FOR_GPU"
  else
    nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null || true
  fi | awk -F', *' '/^[0-9.]+, *[0-9]+\.[0-9]$/ {
    print $2 * 10, ($1 + 0 < 525 ? 11 : $1 + 0 < 580 || $2 < 7.5 ? 12 : 13)
  }' | sort -nu
}

# Sets $gpu_capability and $gpu_cuda, those of the oldest GPU, and $gpu_note. That file exists once
# the build folder is configured for such GPUs, and says what they lack. All are empty without one.
find_gpus() {
  local gpus
  gpus=$(list_gpus)
  [[ -n $gpus || -z ${LOCKSTEP_FOR_GPU:-} ]] ||
    fail "LOCKSTEP_FOR_GPU=$LOCKSTEP_FOR_GPU is not a driver's version and a compute capability," \
      "such as 580,9.0"
  read -r gpu_capability gpu_cuda <<<"$gpus"
  gpu_note=${gpus:+$build/run.gpus/${gpus//[!0-9]/-}}
}

gpu_can_be_served() { ((${gpu_cuda:-0} >= 12)); }

# Prints why the LibTorch that the last probe found cannot run on the GPU, if it cannot.
why_libtorch_misfits() {
  local torch_cuda oldest
  torch_cuda=$(found cuda) oldest=$(found oldest_gpu)
  if [[ -z $torch_cuda ]]; then
    echo "is not a CUDA build"
  elif ((gpu_capability < ${oldest:-0})); then
    echo "needs compute capability ${oldest%?}.${oldest: -1}, and the GPU has" \
      "${gpu_capability%?}.${gpu_capability: -1}"
  elif ((torch_cuda > gpu_cuda)); then
    echo "needs CUDA $torch_cuda, and the GPU and its driver allow $gpu_cuda"
  fi
}

# PyPI's wheels begin with Volta.
pypi_serves_gpu() { ! gpu_can_be_served || ((gpu_capability >= 70)); }

how_to_get_libtorch() {
  if pypi_serves_gpu; then
    echo "LOCKSTEP_LIBTORCH=pypi downloads one that fits."
  else
    echo "PyPI has none for a GPU older than Volta. In LOCKSTEP_LIBTORCH, name the folder of a" \
      "PyTorch that is built for CUDA 12.6."
  fi
}

# Sets $nvcc to a downloaded compiler of the given major version.
download_nvcc() {
  local folder=$deps/nvcc-$1 description="nvcc $1 (100 MB)" toolkit
  if [[ $1 == 13 ]] && { have_venv || ! have_conda; }; then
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

# Sets $nvcc to a compiler of the given major version: the build's own, the machine's, or a new one.
find_nvcc() {
  for nvcc in "$(cached CMAKE_CUDA_COMPILER)" "$(found nvcc)"; do
    if [[ $("$nvcc" --version 2>/dev/null) == *"release $1."* ]]; then return; fi
  done
  download_nvcc "$1"
}

use_nvcc() {
  if [[ $1 == "$(cached CMAKE_CUDA_COMPILER)" ]]; then return; fi
  # Told of a new compiler, CMake would drop every setting. It is made to forget only the old one.
  rm -f "$build"/CMakeFiles/*/CMakeCUDACompiler.cmake
  cmake_args+=(-U 'CUDA_*' -U 'CUDAToolkit_*' -U '_cmake_CUDAToolkit_*' "-DCMAKE_CUDA_COMPILER=$1")
}

# Gets an nvcc that matches LibTorch, or sets $gpu_trouble to what the GPU will lack.
set_up_gpu() {
  local misfit nvcc
  if [[ -z $gpu_cuda ]]; then
    if have nvidia-smi; then say "nvidia-smi finds no working GPU, so none is set up for"; fi
    return
  fi
  misfit=$(why_libtorch_misfits)
  if ! gpu_can_be_served; then
    gpu_trouble="the GPU cannot be used: CUDA 12 needs NVIDIA's driver 525 or later"
  elif [[ -n $misfit ]]; then
    gpu_trouble="the GPU cannot be used: this LibTorch $misfit. $(how_to_get_libtorch)"
  elif [[ -n ${CUDACXX:-} ]]; then
    return
  elif find_nvcc "$(found cuda)"; then
    use_nvcc "$nvcc"
  else
    gpu_trouble="nvcc $(found cuda), which the fused GPU kernels need, is absent and could not be"
    gpu_trouble+=" downloaded. Install that CUDA toolkit or micromamba, then delete $build."
  fi
}

# Call after configuring. What was noted of other GPUs held only for the earlier LibTorch, $1.
note_gpus() {
  [[ $1 == "$(cached LibTorch_PREFIX)" ]] || rm -rf "$build/run.gpus"
  if [[ -n $gpu_note && $(cached LOCKSTEP_WITH_TORCH) == ON ]]; then
    mkdir -p "$build/run.gpus" && printf %s "$gpu_trouble" >"$gpu_note"
  fi
}
