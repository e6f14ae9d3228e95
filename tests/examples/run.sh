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

output=$(example-unix_rail)
expect "$output" "frame 7: 10000000 bytes"

output=$(example-frames)
expect "$output" "frame 0: 24576 bytes" "frame 1: 16384 bytes, lacks 2" "frame 2: 24576 bytes"

output=$(tailrace launch -n 3 example-quadrature)
expect "$output" "area from -1 to 2: 0.995225"

output=$(tailrace run "$2/devices/trigger.toml")
expect "$output" "kept: 10 messages of 3 parts" "rejected: 90 messages of 3 parts"

output=$(tailrace run "$2/devices/triggered.toml")
expect "$output" "accepted 200 triggers"

output=$(tailrace run "$2/devices/pedestals.toml")
expect "$output" "3 pedestals, 12288 bytes"

for threads in "" --threads; do
  tailrace run "$2/devices/merge.toml" $threads --report "$TAILRACE_DIR/report.json" >/dev/null
  output=$(grep -E 'messages_in|out_of_order' "$TAILRACE_DIR/report.json" | tr -d ' ,' | paste -s)
  expect "$output" "$(printf '"messages_in":%s\t"out_of_order":0\n' 0 0 0 600 600 | paste -s)"

  timeout 60 tailrace run "$2/devices/live.toml" $threads --domain live >/dev/null &
  run=$!
  until tailrace status --domain live 2>/dev/null | grep -q 'builder *running'; do kill -0 $run; done
  lines=$(tailrace tap builder --every 10 --count 3 --hex 8) || true
  tailrace tap board --source 2 --count 5 --record "$TAILRACE_DIR/sample$threads.tlr" || true
  kill -INT $run
  wait $run
  expect "$(grep -cE '^builder  frame [0-9]*0  source 0-3  4 parts  16384 bytes  [0-9a-f]{16}$' <<<"$lines")" 3
  expect "$(tailrace extract "$TAILRACE_DIR/sample$threads.tlr" --source 2 | wc -c)" 20480
done
