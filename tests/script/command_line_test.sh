#!/usr/bin/env bash
# Flags, variables, arguments, exit codes, and files as editors save them.
#
#   command_line_test.sh PROGRAM
set -euo pipefail
program=$1
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"
unset "${!TROUPE_@}"

# expect STATUS TEXT ARGUMENT...
expect() {
  local status=0 output
  output=$(timeout 60 "$program" "${@:3}" 2>&1) || status=$?
  if [[ $status != "$1" || $output != *"$2"* || $output == *Sanitizer* ]]; then
    printf 'With %s, wanted %s and "%s", but got %s and:\n%s\n' "${*:3}" "$1" "$2" "$status" "$output"
    exit 1
  fi
}

echo 'troupe.configure { limit = "1MiB" } print(troupe.device():stats().limit_bytes)' >limit.lua
expect 0 1048576 limit.lua
TROUPE_LIMIT=2MiB expect 0 2097152 limit.lua
TROUPE_LIMIT_CPU=2MiB expect 0 4194304 --limit 4MiB limit.lua
TROUPE_DEVICE=cuda:999 expect 0 1048576 --device cpu limit.lua
expect 1 '[no_such_device]' --device cuda:999 limit.lua
TROUPE_LIMIT=lots expect 2 TROUPE_LIMIT limit.lua
expect 2 '--limit: "lots" is not a size' --limit lots limit.lua
expect 2 --limt --limt=1 limit.lua
expect 2 'name a script'
expect 2 'cannot open absent.lua' absent.lua
expect 2 'cannot read .' .
truncate --size 65MiB huge.lua
expect 2 'up to 64.00 MiB' huge.lua
expect 0 Usage: --help

expect 0 '-,--limit,two words,2' - --limit 'two words' <<<'print(table.concat({ arg[0], ... }, ",") .. "," .. #arg)'

held='local s = troupe.device():make_stream() s:hold() s:fill(s:allocate(1), 0) io.write("held")'
expect 0 held - <<<"$held"
expect 7 held - <<<"$held troupe.spawn(os.exit, 7) s:sync():get()"
expect 1 held - <<<"$held os.exit(false)"

printf '\xef\xbb\xbf#!/usr/bin/env troupe-script\r\nlocal text = [[a\r\nb]]\r\nerror(#text .. " bytes")\r\n' >saved.lua
expect 1 'saved.lua:4: 3 bytes' saved.lua
tr -d '\n' <saved.lua >only_cr.lua
expect 1 'only_cr.lua:4: 3 bytes' only_cr.lua

expect 0 '' - <<<'io.open("dumped.lua", "wb"):write(string.dump(load(""))):close()'
expect 1 'dumped.lua: attempt to load a binary chunk' dumped.lua
