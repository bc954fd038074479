#!/usr/bin/env bash
# The cost of a job on a local and a remote device, and the scheduler's throughput as nodes are
# added. All run on this machine's CPU, over loopback.
#
#   cluster.sh BIN
set -euo pipefail
bin=$1
trap 'jobs -p | xargs -r kill' EXIT

ports=$(mktemp -d)
mkfifo "$ports/line"
exec 3<>"$ports/line"
rm -r "$ports"
nodes=()
for _ in {1..16}; do
  "$bin/troupe-node" --device cpu --port 0 >&3 &
  read -r -t 30 -u 3 -a line
  nodes+=(--node "${line[-1]}")
done

# rate ARGUMENT...: the median of five runs, in jobs a second.
rate() {
  for _ in {1..5}; do
    "$bin/troupe-schedule" --size 4KiB "$@" | awk 'END { print $(NF - 1) }' || exit
  done | sort -n | sed -n 3p
}

echo "One job at a time"
for where in local remote; do
  if [[ $where == local ]]; then to=(--device cpu); else to=("${nodes[@]:0:2}"); fi
  rate --jobs 2000 --at-once 1 "${to[@]}" |
    awk -v where=$where '{ printf "  %-8s %6.0f us for each\n", where, 1e6 / $1 }'
done

echo "Jobs that wait for 50 ms, two at once on each node"
for count in 1 4 16; do
  rate --jobs $((80 * count)) --wait 50 "${nodes[@]:0:2*count}" |
    awk -v count=$count '{
      printf "  %2d nodes %6.1f jobs/s, %.0f%% of what their streams allow\n", count, $1, $1 / count / 0.4
    }'
done
