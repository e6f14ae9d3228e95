#!/usr/bin/env bash
# Runs the examples as their comments say to. Arguments: the programs' folder, the examples' folder.
set -euo pipefail
PATH=$1:$PATH
TAILRACE_DIR=$(mktemp -d)
export TAILRACE_DIR
trap 'rm -rf "$TAILRACE_DIR"' EXIT

expect() {
  local output=$1 line
  for line in "${@:2}"; do
    grep -qxF "$line" <<<"$output" && continue
    printf 'no line "%s" in:\n%s\n' "$line" "$output"
    exit 1
  done
}

example-stream send &
output=$(example-stream receive)
wait $!
expect "$output" "1048576000 bytes, then end of stream"

output=$(example-frames)
expect "$output" "frame 0: 24576 bytes" "frame 1: 16384 bytes, lacks 2" "frame 2: 24576 bytes"

output=$(tailrace run "$2/devices/trigger.toml")
expect "$output" "kept: 10 messages of 3 parts" "rejected: 90 messages of 3 parts"
