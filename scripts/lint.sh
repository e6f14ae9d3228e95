# shellcheck shell=bash
# ./dev lint and ./dev format.

# Fills the array `files` with the project's files that match the given tests of find(1).
list_files() {
  mapfile -d '' files < <(find . \( -path ./build -o -name .git -o -name .mypy_cache \) -prune \
    -o -type f \( "$@" \) -print0 | sort -z)
}

lint_format() {
  list_files -name '*.cpp' -o -name '*.hpp'
  clang-format-19 --dry-run --Werror "${files[@]}"
}

lint_shell() {
  # What ./dev sources is checked as a part of it, where the variables that they share are in view.
  list_files -name '*.sh' -not -path './scripts/*'
  shellcheck --external-sources --check-sourced dev .ci/run "${files[@]}"
}

lint_python() {
  list_files -name '*.py'
  /usr/bin/python3 -m flake8 "${files[@]}"
}

lint_types() {
  list_files -name '*.py' -not -path './tests/*'
  /usr/bin/python3 -m mypy "${files[@]}"
}

lint_tidy() {
  build lint || return
  with_large_heap /usr/bin/python3 "$(command -v run-clang-tidy-19)" -quiet -p build/lint \
    -j "$(nproc)" -clang-tidy-binary clang-tidy-19 -config-file .clang-tidy \
    -load build/lint/scripts/libtidy_scope.so 2>&1 |
    sed -E '/^([0-9]+ warnings? generated\.)?$/d; s/^(\[.*s\]) clang-tidy-19 .* /\1 /'
}

command_lint() {
  (($# == 0)) || misuse "lint takes no arguments"
  need "${lint_packages[@]}"
  # It gives way to a build or a test that runs beside it.
  renice -n 19 -p $$ >/dev/null || true
  local check files failed=()
  for check in format shell python types tidy; do
    say "checking: $check"
    "lint_$check" || failed+=("$check")
  done
  ((${#failed[@]} == 0)) || fail "these checks failed: ${failed[*]}"
}

command_format() {
  (($# == 0)) || misuse "format takes no arguments"
  need "${format_packages[@]}"
  local files
  list_files -name '*.cpp' -o -name '*.hpp'
  clang-format-19 -i "${files[@]}"
}
