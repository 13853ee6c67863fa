#!/usr/bin/env bash
# Gets what a wheel's build lacks, as ./run does, for the build folder $1. Prints how many compilers
# to run at once, and then the arguments for CMake, one a line.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$1
# shellcheck source=cmake/setup/build.sh
source "$root/cmake/setup/build.sh"

cmake_args=() gpu_trouble=''
{
  find_gpus
  find_build_tools
  find_dependencies ON pretrain
  [[ -z $gpu_trouble ]] || say "$gpu_trouble"
} >&2
build_jobs ""
read -ra user_args <<<"${LOCKSTEP_CMAKE_ARGS:-}"
printf '%s\n' "${cmake_args[@]}" ${user_args[@]+"${user_args[@]}"}
