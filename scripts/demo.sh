# shellcheck shell=bash
# ./dev demo: runs examples/timeframes.toml, with a file as its source if one is given.

# Prints "vdif" or "rdh".
format_of() {
  local bytes length=0
  read -ra bytes < <(od -An -v -tu1 -N12 -- "$1") || true
  # An RDH gives its own size, 64, in byte 1. A VDIF header gives a length that divides the file.
  if ((${#bytes[@]} == 12 && bytes[1] != 64)); then
    length=$((8 * (bytes[8] | bytes[9] << 8 | bytes[10] << 16)))
  fi
  if [[ ${1,,} == *.vdif ]] || ((length > 32 && $(stat -Lc %s -- "$1") % length == 0)); then
    echo vdif
  else
    echo rdh
  fi
}

toml_string() {
  local text=${1//\\/\\\\}
  text=${text//\"/\\\"}
  text=${text//$'\n'/\\n}
  printf '"%s"' "${text//$'\r'/\\r}"
}

# Prints the example, with its readout replaced by one that reads the given file.
topology_for() {
  printf '[device.readout]\ntype = "file-source"\nreplicas = 2\npath = %s\nformat = "%s"\n' \
    "$(toml_string "$1")" "$(format_of "$1")"
  sed '1,/^\[device\.readout\]/d' examples/timeframes.toml | sed -n '/^$/,$p'
}

command_demo() {
  (($# <= 1)) || misuse "demo takes one file at most"
  local input=${1-} tailrace=build/release/bin/tailrace
  local topology=build/demo/timeframes.toml recording=build/demo/timeframes.tlr
  if (($# == 1)); then
    [[ $input == /* ]] || input=$caller/$input
    [[ -f $input && -r $input ]] || misuse "$1 is not a file that can be read"
  fi

  need "${build_packages[@]}"
  build release tailrace_cli

  mkdir -p build/demo
  if (($# == 1)); then topology_for "$input"; else cat examples/timeframes.toml; fi >"$topology"
  printf '\n$ tailrace run %s\n' "$topology"
  "$tailrace" run "$topology"
  printf '\n$ tailrace inspect %s\n' "$recording"
  "$tailrace" inspect "$recording" >build/demo/inspect.txt
  if (($(wc -l <build/demo/inspect.txt) <= 12)); then
    cat build/demo/inspect.txt
  else
    head -n 7 build/demo/inspect.txt && echo ... && tail -n 4 build/demo/inspect.txt
  fi
}
