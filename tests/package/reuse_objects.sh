#!/bin/sh
# Usage: reuse_objects.sh BUILD COMPILER ARGUMENTS...
#
# A compiler launcher that saves compiling a fetched Tailrace, which takes minutes. BUILD has objects
# of the same sources, and they are copied. src/memory is compiled all the same, and other folders
# are preprocessed, to show that the commands are sound.
set -eu
build=$1
shift

object='' previous=''
for word; do
  if [ "$previous" = -o ]; then object=$word; fi
  previous=$word
done

made=$build/${object#_deps/tailrace-build/}
case $object in
  *src?memory*) exec "$@" ;;
  *) [ -f "$made" ] || exec "$@" ;;
esac
case $object in
  */Unity/*) "$@" -M ;;
esac
cp -- "$made" "$object"
