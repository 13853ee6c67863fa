# shellcheck shell=bash
# How many compilers to run at once. $1 is empty, or in tests stands in for the system's root.

# control_groups ROOT CONTROLLER: prints the folders of this process's groups and of those above
# them, in both versions of the hierarchy. A mount may show only a part of one: see cgroups(7).
control_groups() {
  awk -v root="$1" -v controller="(^|,)$2(,|\$)" '
    NR == FNR {
      split($0, field, ":")
      type = field[2] == "" ? "cgroup2" : field[2] ~ controller ? "cgroup" : ""
      if (type) group[type] = substr($0, length(field[1] field[2]) + 3)
      next
    }
    $(NF - 2) in group && ($(NF - 2) == "cgroup2" || $NF ~ controller) {
      path = group[$(NF - 2)]
      top = $4 == "/" ? "" : $4
      if (index(path "/", top "/") != 1) next
      path = substr(path, length(top) + 1)
      do print root $5 path; while (sub("/[^/]*$", "", path))
    }' "$1/proc/self/cgroup" "$1/proc/self/mountinfo" 2>/dev/null || true
}

# Prints the contents of the files that exist, on one line.
words_of() { { cat "$@" 2>/dev/null || true; } | tr '\n' ' ' && echo; }

# Prints every limit on the number of jobs. An ATen file takes about 1 GB to compile.
job_limits() {
  local group
  # torchrun sets OMP_NUM_THREADS=1, and nproc obeys it.
  env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc 2>/dev/null || getconf _NPROCESSORS_ONLN
  awk '/^MemAvailable/ { print int($2 / 2^20) + 1 }' "$1/proc/meminfo" 2>/dev/null || true
  control_groups "$1" memory | while IFS= read -r group; do
    words_of "$group"/memory.{max,limit_in_bytes}
  done | awk '$1 ~ /^[0-9]+$/ && $1 < 2^50 { print int($1 / 2^30) }'
  control_groups "$1" cpu | while IFS= read -r group; do
    words_of "$group"/cpu.{max,cfs_quota_us,cfs_period_us}
  done | awk '$1 ~ /^[0-9]+$/ && $2 > 0 { print int(($1 + $2 - 1) / $2) }'
}

build_jobs() {
  job_limits "$1" | awk 'NR == 1 || $1 < least { least = $1 } END { print (least ? least : 1) }'
}
