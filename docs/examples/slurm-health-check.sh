#!/bin/sh
# Slurm's HealthCheckProgram for a node with NVIDIA GPUs. It diagnoses every card of an idle node,
# and drains the node unless all of them pass. See docs/diagnose.md.

# slurmd sets SLURMD_NODENAME and nothing else. Edit these two lines.
PATH=/usr/local/bin:/usr/bin:/bin
out=/var/lib/lockstep

export PATH
node=${SLURMD_NODENAME:?}

# A fault of this script's setup would strike every node alike, so it drains none.
give_up() {
  echo "lockstep: $node was not tested: $1" >&2
  exit 2
}

drain() {
  scontrol update nodename="$node" state=drain reason="lockstep: $1"
  exit 1
}

command -v nvidia-smi >/dev/null || give_up "there is no nvidia-smi in $PATH"
lockstep-diagnose --list >/dev/null || give_up "lockstep-diagnose does not start"
{ mkdir -p "$out" && true >"$out/cards"; } || give_up "it cannot write to $out"

# slurmd also runs this when it starts, whatever HealthCheckNodeState says.
jobs=$(squeue --all --noheader --nodelist="$node") || give_up "squeue failed"
[ -z "$jobs" ] || exit 0

nvidia-smi -L >"$out/cards" || drain "nvidia-smi fails; see $out/cards"
[ -z "$(nvidia-smi --query-compute-apps=pid --format=csv,noheader)" ] ||
  give_up "a process outside Slurm is using a GPU"
# A card that MIG has divided is followed by its slices, which are tested in its place.
cards=$(awk -F 'UUID: |[)]$' '/UUID: / { if (!/UUID: MIG-/ || slice) n++; slice = /UUID: MIG-/; uuid[n] = $2 }
  END { for (i = 1; i <= n; i++) print uuid[i] }' "$out/cards")
[ -n "$cards" ] || drain "nvidia-smi lists no GPU"

started=
for card in $cards; do
  CUDA_VISIBLE_DEVICES=$card lockstep-diagnose --device cuda --threads 2 --keep 10 \
    --out "$out/$card" >"$out/$card.log" 2>&1 &
  started="$started $!:$card"
done

failed='' untested=''
for run in $started; do
  wait "${run%%:*}"
  case $? in
    0) ;;
    2) untested="$untested ${run#*:}" ;;
    *) failed="$failed ${run#*:}" ;;
  esac
done

[ -z "$failed" ] || drain "failed:$failed; see $out"
[ -n "$untested" ] || exit 0
[ -z "$(squeue --all --noheader --nodelist="$node")" ] || give_up "a job started meanwhile"
drain "could not be tested:$untested; see $out"
