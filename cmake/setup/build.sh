# shellcheck shell=bash disable=SC2154
# The part of ./run that configures and builds. It expects $root and $build, and keeps to the
# bash 3.2 of macOS.

deps=${LOCKSTEP_DEPS_DIR:-$root/.deps}
[[ $build == /* ]] || build=$PWD/$build
[[ $deps == /* ]] || deps=$PWD/$deps

# shellcheck source=cmake/setup/download.sh
source "$root/cmake/setup/download.sh"
# shellcheck source=cmake/setup/dependencies.sh
source "$root/cmake/setup/dependencies.sh"
# shellcheck source=cmake/setup/gpu.sh
source "$root/cmake/setup/gpu.sh"
# shellcheck source=cmake/setup/jobs.sh
source "$root/cmake/setup/jobs.sh"

say() { echo "run: $*" >&2; }
# Status 2, since 1 is the programs' verdict on a machine.
fail() { say "$@" && exit 2; }
have() { command -v "$1" >/dev/null; }

# Prints an entry of the build folder's CMake cache.
cached() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt" 2>/dev/null || true; }

# Ranks that start together take turns: the first builds, and the others find nothing to do.
# The lock lasts until the calling subshell ends.
lock_build_folder() {
  { mkdir -p "$build" && touch "$build/run.lock"; } || fail "cannot write to $build"
  exec 9>>"$build/run.lock"
  if have flock; then
    flock 9 || fail "cannot lock $build/run.lock"
  else
    perl -e 'open(my $file, ">>&=", 9) or die $!; flock($file, 2) or die $!' ||
      fail "cannot lock $build/run.lock"
  fi
}

request() { echo "${LOCKSTEP_LIBTORCH:-}|${LOCKSTEP_CMAKE_ARGS:-}"; }

# A build folder keeps its settings, those of a plain `cmake` too, until others are asked for or
# it meets a new kind of GPU.
is_configured_for() {
  [[ -f $build/build.ninja || -f $build/Makefile ]] && [[ ! -e $build/run.unfinished ]] &&
    [[ -x $(cached CMAKE_COMMAND) ]] || return 1
  [[ $(request) == "|" || $(request) == "$(cat "$build/run.request" 2>/dev/null)" ]] || return 1
  [[ -z $gpu_note || -e $gpu_note ]] || return 1
  if [[ $(cached LOCKSTEP_WITH_TORCH) == ON ]]; then
    [[ -d $(cached LibTorch_PREFIX) ]] || return 1
  else
    [[ $1 == compare ]] || return 1
  fi
  [[ $1 != all || -d $(cached GTest_DIR) ]]
}

configure_for() {
  local cmake_args=() user_args=() with_torch=ON gpu_trouble='' earlier_libtorch
  earlier_libtorch=$(cached LibTorch_PREFIX)
  # compare alone is no reason to download LibTorch.
  if [[ $1 == compare && $(cached LOCKSTEP_WITH_TORCH) != ON ]]; then with_torch=OFF; fi
  find_build_tools
  find_dependencies "$with_torch" "$1"

  read -ra user_args <<<"${LOCKSTEP_CMAKE_ARGS:-}"
  touch "$build/run.unfinished"
  # -U forgets what an earlier configuration found.
  cmake -S "$root" -B "$build" --no-warn-unused-cli -U 'LibTorch_*' -U CLI11_DIR \
    -U nlohmann_json_DIR -U GTest_DIR -U 'OPENSSL_*' -U 'ZLIB_*' -U 'Iconv_*' \
    -U LOCKSTEP_TEST_PYTHON \
    -DLOCKSTEP_WITH_TORCH="$with_torch" "${cmake_args[@]}" \
    ${user_args[@]+"${user_args[@]}"} >"$build/configure.log" 2>&1 ||
    { cat "$build/configure.log" && fail "CMake could not configure $build"; }
  sed -nE 's/^-- (CUDA|Collectives): /run: \1: /p; /^CMake Warning/,/^Call Stack/p' \
    "$build/configure.log"
  [[ $(request) == "|" ]] || request >"$build/run.request"
  note_gpus "$earlier_libtorch"
  rm "$build/run.unfinished"
}

# Shows the build's output only once it has something to do.
show_real_work() {
  local line
  while IFS= read -r line; do
    case $line in
      *Building* | *Linking* | *rror* | FAILED*) echo "$line" && exec cat ;;
    esac
  done
}

build_target() {
  local gpu_capability='' gpu_cuda='' gpu_note=''
  [[ $1 == compare ]] || find_gpus
  lock_build_folder
  is_configured_for "$1" || configure_for "$1"
  if [[ -s $gpu_note ]]; then say "$(cat "$gpu_note")"; fi
  # The server of a compiler cache must not inherit the lock, or it would hold it for good.
  "$(cached CMAKE_COMMAND)" --build "$build" --target "$1" \
    --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(build_jobs "")}" 9>&- | show_real_work ||
    fail "the build failed"
}
