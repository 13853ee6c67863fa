# shellcheck shell=bash disable=SC2154
# Chooses the build tools, LibTorch and the small libraries, and says so in $cmake_args.

conda_small=(cli11 nlohmann_json fmt openssl zlib gtest gmock)
pypi_torch=torch==2.11.0        # built for CUDA 13
pypi_torch_cuda12=torch==2.10.0 # the last on PyPI for CUDA 12
pypi_pythons=(3.14 3.13 3.12 3.11 3.10) # that both have wheels for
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
found_supported_torch() { grep -Fxq "$(found version | cut -d. -f1-2)" "$root/cmake/torch-versions.txt"; }

# Sets $venv_python to one that torch has wheels for.
find_python_for_torch() {
  local version
  if [[ $(uname -sm) == "Darwin x86_64" ]]; then
    say "PyPI has no recent torch for a Mac with an Intel processor, or under Rosetta" && return 1
  fi
  for venv_python in python3 "${pypi_pythons[@]/#/python}"; do
    version=$("$venv_python" --version 2>/dev/null | sed -E 's/^Python ([0-9]+\.[0-9]+).*/\1/') &&
      [[ " ${pypi_pythons[*]} " == *" $version "* ]] && have_venv && return
  done
  venv_python=$deps/python/bin/python3
  if have_conda && from_conda "$deps/python" "Python (50 MB)" python=3.12; then return; fi
  version=$(python3 --version 2>/dev/null) || version=absent
  say "PyPI's torch needs Python ${pypi_pythons[*]: -1} to ${pypi_pythons[0]}, with its venv module" \
    "(Debian: python3-venv), and PATH has none: python3 is $version. Install one, or micromamba."
  return 1
}

# with_torch_from_pypi FOLDER DESCRIPTION PACKAGE...
with_torch_from_pypi() {
  local venv_python
  holds "$1" "${@:3}" || { find_python_for_torch && from_pypi "$@"; }
}

torch_from_pypi() {
  local wheel=$pypi_torch folder=$deps/pypi
  pypi_serves_gpu || { say "$(how_to_get_libtorch)" && return 1; }
  if [[ $gpu_cuda == 12 ]]; then wheel=$pypi_torch_cuda12 folder=$deps/pypi-cuda12; fi
  with_torch_from_pypi "$folder" "$wheel (3 GB on Linux, where it includes CUDA)" "$wheel" numpy &&
    libtorch=$(site_packages "$folder")/torch
}

# Whether the LibTorch of the last probe will do. One that was downloaded for another machine is
# replaced; the user's own is not.
keeps_found_torch() {
  local misfit=''
  if gpu_can_be_served && [[ $(found prefix) == "$deps"/* ]]; then misfit=$(why_libtorch_misfits); fi
  found_supported_torch || misfit="cmake/torch-versions.txt does not list"
  if [[ -n $misfit && -n $(found version) ]]; then
    say "passing over LibTorch $(found version) in $(found prefix), which $misfit"
  fi
  [[ -z $misfit ]]
}

find_libtorch() {
  case ${LOCKSTEP_LIBTORCH:-} in
    pypi) torch_from_pypi || fail "could not get LibTorch from PyPI" ;;
    "")
      if [[ -d $(cached LibTorch_PREFIX) ]]; then libtorch=$(cached LibTorch_PREFIX); fi
      probe
      if keeps_found_torch; then
        libtorch=$(found prefix)
        return
      fi
      torch_from_pypi ||
        fail "could not download LibTorch. Name the folder of one in LOCKSTEP_LIBTORCH." \
          ${gpu_cuda:+"If only another machine has a network, see LOCKSTEP_FOR_GPU in docs/install.md."}
      ;;
    *)
      [[ -d $LOCKSTEP_LIBTORCH ]] ||
        fail "LOCKSTEP_LIBTORCH=$LOCKSTEP_LIBTORCH is neither a folder nor \"pypi\""
      libtorch=$(cd "$LOCKSTEP_LIBTORCH" && pwd)
      ;;
  esac
  probe
  [[ -n $(found version) ]] || fail "$libtorch holds no LibTorch (lib/libtorch_cpu and include/torch)"
}

# Prints the libraries that the target needs and the last probe did not find.
missing_libraries() {
  if [[ $target == all ]]; then found missing; else found missing | sed 's/ *GTest//'; fi
}

find_small_libraries() {
  local description="CLI11, nlohmann_json, fmt, OpenSSL, zlib and GoogleTest (20 MB)"
  if [[ -n $(missing_libraries) ]] && have apt-get && from_apt "$deps/apt" "$description" \
    libcli11-dev nlohmann-json3-dev libfmt-dev libssl-dev zlib1g-dev libgtest-dev libgmock-dev; then
    prefixes=${named_prefixes:+$named_prefixes;}$deps/apt/usr
    probe
  fi
  if [[ -n $(missing_libraries) ]] && have_conda && from_conda "$deps/conda-libraries" \
    "$description" "${conda_small[@]}"; then
    prefixes=${named_prefixes:+$named_prefixes;}$deps/conda-libraries
    probe
  fi
  [[ -z $(missing_libraries) ]] || fail "missing: $(missing_libraries). Install them" \
    "(Fedora: dnf install cli11-devel json-devel fmt-devel openssl-devel zlib-devel gmock-devel;" \
    "macOS: brew install cli11 nlohmann-json fmt openssl@3 googletest), or put micromamba on PATH."
}

# The build goes on without them, and says what it then lacks.
find_gloo_headers() {
  if [[ $(found gloo) == *NOTFOUND ]] && have apt-get &&
    from_apt "$deps/gloo" "Gloo's headers (50 kB)" libgloo-dev; then
    prefixes=${prefixes:+$prefixes;}$deps/gloo/usr
  fi
}

find_dependencies() {
  local with_torch=$1 target=$2 libtorch='' prefixes named_prefixes
  # Those that a plain `cmake` was given stay; ours come after them.
  prefixes=$(cached CMAKE_PREFIX_PATH) && prefixes=${prefixes%%"$deps"/*} && prefixes=${prefixes%;}
  named_prefixes=$prefixes
  if [[ $with_torch == ON ]]; then
    find_libtorch
    say "using LibTorch $(found version) in $(found prefix)"
    set_up_gpu
  else
    probe
  fi
  find_small_libraries
  if [[ $with_torch == ON ]]; then find_gloo_headers; fi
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
  with_torch_from_pypi "$deps/peer" "torch-dimensions and $pypi_torch (3 GB on Linux)" \
    "$pypi_torch" "${pypi_peer[@]}" >&2 || fail "could not install torch-dimensions"
  echo "$deps/peer/bin/python3"
}
