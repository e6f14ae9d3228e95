#!/bin/sh
# check.sh [-DSWITCH PROPERTY]
# Searches every state of leases.pml. With a switch, the search must find that property broken.
set -eu

switch=${1-}
broken=${2-}
model=$(cd "$(dirname "$0")" && pwd)/leases.pml
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM
cd "$scratch"
cp "$model" .

spin ${switch:+"$switch"} -a leases.pml
# -O2 takes longer to compile than it saves.
gcc -O1 -w -DSAFETY -DNOREDUCE -DNOBOUNDCHECK -o pan pan.c
./pan -n -w23 >result
cat result

if [ -n "$broken" ]; then
  grep -q "assertion violated $broken" result
else
  grep -q 'errors: 0$' result && ! grep -Eq 'Search not completed|too small|out of memory' result
fi
