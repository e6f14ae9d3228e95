# shellcheck shell=bash
# The Debian 12 packages that each command of ./dev needs, and their installation.

library_packages=(cmake ninja-build pkg-config libfmt-dev nlohmann-json3-dev libzstd-dev liblz4-dev
  libxxhash-dev libtomlplusplus-dev libcli11-dev libhwloc-dev libssl-dev libucx-dev libhwy-dev
  libpmix-dev libnorm-dev libzmq3-dev libpcap0.8-dev libcpp-httplib-dev prometheus-cpp-dev)
clang_packages=(clang-19 libclang-rt-19-dev)
example_packages=(libflatbuffers-dev flatbuffers-compiler libprotobuf-dev protobuf-compiler
  libfftw3-dev)
test_library_packages=(libgtest-dev libgmock-dev librapidcheck-dev libopenmpi-dev
  "${example_packages[@]}")
peer_library_packages=(libopenmpi-dev libmpich-dev libiceoryx-posh-dev libiceoryx-hoofs-dev
  libzmq3-dev libfftw3-mpi-dev)

# A user's own project, as in the tutorial, is built by make unless they choose otherwise.
build_packages=(g++ ccache make "${library_packages[@]}")
deb_packages=(dpkg-dev file)
test_packages=("${build_packages[@]}" "${test_library_packages[@]}" mold spin python3 util-linux
  iproute2 nftables mount openmpi-bin hostname python3-zmq)
bench_packages=("${build_packages[@]}" "${peer_library_packages[@]}" openmpi-bin mpich iceoryx
  ucx-utils iproute2 util-linux mount hostname nftables time)
# For tests/package, in which Clang lists what the public headers declare.
test_packages+=("${deb_packages[@]}" git clang-19 groff-base)
# For tests/watch. Of Prometheus it uses only promtool.
test_packages+=(chromium)
test_service_packages=(prometheus)
python_packages=(pybind11-dev python3-dev python3-numpy)
test_packages+=("${python_packages[@]}" python3-pip mypy)
bench_packages+=("${python_packages[@]}" python3-zmq python3-mpi4py)
slurm_packages=(munge slurmctld slurmd slurm-client)
fuzz_packages=("${build_packages[@]}" "${clang_packages[@]}")
format_packages=(clang-format-19)
# clang-tidy parses the tests and the benchmarks too, so it needs their headers.
lint_packages=("${build_packages[@]}" "${test_library_packages[@]}" "${peer_library_packages[@]}"
  "${format_packages[@]}" clang-19 clang-tidy-19 libclang-19-dev llvm-19-dev
  shellcheck flake8 mypy python3 "${python_packages[@]}")

is_installed() {
  dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

# Installs those of the named packages that are missing.
need() {
  if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
    say "there is no apt here, so nothing is installed. Going on, in the hope that you have the" \
      "equivalents of these Debian packages: $*"
    return
  fi

  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  local by_hand="apt-get update && apt-get install --no-install-recommends ${missing[*]}"
  if ((EUID == 0)); then
    say "installing ${missing[*]}"
  elif command -v sudo >/dev/null; then
    say "installing, with sudo, ${missing[*]}"
    apt=(sudo "${apt[@]}")
  else
    fail "packages are missing, and there is no sudo to install them with. As root, run: $by_hand"
  fi

  # One broken source fails the update, though the packages may well come from another.
  "${apt[@]}" update >&2 || say "apt-get update failed; trying the package lists that are here"
  "${apt[@]}" install -y --no-install-recommends -o DPkg::Lock::Timeout=120 "${missing[@]}" \
    >/dev/null || fail "the installation failed. As root, run: $by_hand"
}

# Debian starts a package's service as it installs it, and at every boot. This undoes both for what
# it installs; a service that was here before is the user's, and is left alone.
need_without_services() {
  local package fresh=() as_root=(env "PATH=$PATH:/usr/sbin:/sbin")
  for package in "$@"; do
    is_installed "$package" || fresh+=("$package")
  done
  need "$@"
  ((EUID == 0)) || as_root=(sudo)
  for package in "${fresh[@]}"; do
    if ! is_installed "$package" || [[ ! -e /etc/init.d/$package ]]; then continue; fi
    say "turning off the service $package, which the tests do not use"
    "${as_root[@]}" invoke-rc.d --quiet "$package" stop >&2 || say "could not stop $package"
    "${as_root[@]}" update-rc.d "$package" disable >&2 || say "could not disable $package"
  done
}
