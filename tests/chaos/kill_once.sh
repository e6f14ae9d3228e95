#!/bin/sh
# kill_once.sh POINT:N TAILRACE TYPE
# Runs a stock device. Only the first process of a run to come through here dies at the kill point.
if mkdir "$TAILRACE_DIR/../aimed" 2>/dev/null; then
  export TAILRACE_KILL_AT="$1"
fi
exec "$2" device "$3" "$3"
