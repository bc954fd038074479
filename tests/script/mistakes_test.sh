#!/usr/bin/env bash
# Each script in mistakes/ must exit with 1. It marks the line to blame with "-- fails: CAUSE".
#
#   mistakes_test.sh PROGRAM
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/mistakes"

for script in *.lua; do
  marked=$(grep -n -- '-- fails: ' "$script")
  wanted="$script:${marked%%:*}: *${marked#*-- fails: }"
  status=0
  output=$(timeout 60 "$1" "$script" 2>&1) || status=$?
  # shellcheck disable=SC2053 # The star in it is a wildcard.
  if [[ $status != 1 || ${output%%$'\n'*} != *$wanted* || $output == *Sanitizer* ]]; then
    printf 'Wanted exit code 1 and "%s", but got %s and:\n%s\n' "$wanted" "$status" "$output"
    exit 1
  fi
done
