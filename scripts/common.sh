# shellcheck shell=bash
# Shared by the scripts here. Everything it prints goes to standard error, which leaves standard
# output to the program that a script runs.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Where scripts/install-pytorch puts the one PyTorch that the tests and benchmarks use.
# shellcheck disable=SC2034
pytorch_prefix=$root/build/pytorch-cuda${TROUPE_TORCH_VERSION:+-$TROUPE_TORCH_VERSION}

build_packages=(
  g++ make cmake libcaf-dev libspdlog-dev libeigen3-dev libcli11-dev nlohmann-json3-dev
  libgtest-dev libgmock-dev patchelf libasio-dev librestinio-dev libamdhip64-dev
  liblua5.4-dev libssl-dev openssl prometheus-cpp-dev dpkg-dev file git pkgconf libdlpack-dev
)

# Installs those of the Debian packages named that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here, so install the equivalents of these yourself: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing ${missing[*]}" >&2
  if ((EUID != 0)); then
    command -v sudo >/dev/null || {
      echo "That takes root, and there is no sudo. Install them as root, then try again." >&2
      return 1
    }
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq >&2 </dev/null
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 </dev/null
}

# Installs the Python clients and linters into build/venv, unless it has these versions.
install_python_packages() {
  local wanted=$root/tests/serve/requirements.txt venv=$root/build/venv
  cmp -s "$wanted" "$venv/installed" && return
  install_packages python3-venv || return
  echo "Installing Python packages into build/venv" >&2
  python3 -m venv --clear "$venv" >&2 &&
    "$venv/bin/pip" install --quiet --no-compile --requirement "$wanted" >&2 </dev/null &&
    cp "$wanted" "$venv/installed"
}

# configure PRESET. TROUPE_WERROR=ON makes warnings errors.
configure() {
  install_packages "${build_packages[@]}"
  cmake -S "$root" --preset "$1" --log-level=WARNING \
    ${TROUPE_WERROR:+"-DTROUPE_WERROR=$TROUPE_WERROR"} >&2
}

# build PRESET [TARGET...]
build() {
  configure "$1"
  cmake --build "$root/build/$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    ${2:+--target "${@:2}"} >&2
}
