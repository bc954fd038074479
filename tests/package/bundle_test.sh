#!/usr/bin/env bash
# Packs a build, unpacks it elsewhere, and runs it on the stand-in.
#
#   bundle_test.sh BUILD
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT

fail() {
  echo "$1" >&2
  exit 1
}

"$root/scripts/bundle" --from "$1" "$work/archive.tar.gz"
(($(stat -c %s "$work/archive.tar.gz") < 40000000)) || fail "The archive is over 40 MB."
tar -C "$work" -xf "$work/archive.tar.gz"
bundle="$work/another place"
mv "$work/troupe-bundle" "$bundle"
if compgen -G "$bundle/lib/lib[cn][uv]*"; then
  fail "That is one of NVIDIA's libraries."
fi

cd /
LD_DEBUG=libs LD_DEBUG_OUTPUT=$work/loader "$bundle/run" --stand-in | tee "$work/report" || {
  grep -h -B 12 '^\[  FAILED  \].* ms)$' "$bundle"/logs/* >&2 || true
  fail "The bundle failed."
}
(($(grep -cE ' ok in .*; [1-9][0-9]* passed, 0 failed' "$work/report") >= 7)) ||
  fail "Each of the stages of tests should have run some."
for row in pair_cpu_ns submit_calls weights_handles eight_streams_reserved:bert_serve; do
  grep -qE "^$row +[0-9]" "$bundle/logs/benchmark.log" || fail "The benchmark gave no $row."
done
grep -qE 'over a pinned copy +[0-9]' "$bundle/logs/paging-speed.log" ||
  fail "The benchmark gave no speed for a restore."

for library in libcaf_core libspdlog libfmt libtroupe libcu; do
  loaded=$(sed -n "s|.*calling init: \(.*/${library}[^/]*\)$|\1|p" "$work"/loader.* | sort -u)
  [[ -n $loaded || $library == libfmt ]] || fail "$library was never loaded."
  if [[ -n $loaded ]] && grep -vF "$bundle/" <<<"$loaded"; then
    fail "That was loaded from outside the bundle."
  fi
done

# expect_report STATUS WORDS: of a run in which a script takes the place of every program.
expect_report() {
  local status=0 program script
  script=$(cat)
  for program in "$bundle"/bin/*; do
    printf '#!/bin/sh\n%s\n' "$script" >"$program"
  done
  "$bundle/run" --logs "$work/logs" >"$work/report" || status=$?
  if ((status != $1)) || ! grep -qF "$2" "$work/report"; then
    fail "Expected status $1 and \"$2\", but got $status and: $(<"$work/report")"
  fi
}

expect_report 77 'skipped: no driver' <<<'echo "Skipped: no driver"; exit 77'
expect_report 1 '0 passed, 1 failed' <<<'printf "[ RUN      ] a.b\n[  FAILED  ] a.b\n"; exit 1'
expect_report 1 'ended during a.b' <<<'echo "[ RUN      ] a.b"; exit 139'
