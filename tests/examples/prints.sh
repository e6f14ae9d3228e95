#!/usr/bin/env bash
# Runs a command, and compares what it prints. Arguments: the expected output's file, the command.
set -euo pipefail
TAILRACE_DIR=$(mktemp -d)
export TAILRACE_DIR
trap 'rm -rf "$TAILRACE_DIR"' EXIT

"${@:2}" | diff -u "$1" -
