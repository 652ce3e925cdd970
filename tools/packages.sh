#!/usr/bin/env bash
# Installs whatever is missing of each group: system packages with apt or Homebrew, and the rest
# into environments of their own under the user's cache.
#
#   tools/packages.sh build|test|sanitize|threads|neon|cross|lint|python|oracle ...
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/milane-dev

apt_packages() {
  case $1 in
    build) echo g++ cmake ninja-build ccache git libhwy-dev libprotozero-dev nlohmann-json3-dev \
      libfmt-dev libcli11-dev zlib1g-dev libxxhash-dev libpcre2-dev libutf8proc-dev \
      libcurl4-openssl-dev libstb-dev libgtest-dev libgmock-dev ;;
    test) echo gobjc libgnustep-base-dev libopenblas-dev ;;
    sanitize | threads) echo clang-19 libclang-rt-19-dev lld-19 llvm-19 ;;
    neon) echo g++-aarch64-linux-gnu qemu-user googletest ;;
    lint) echo clang-19 clang-format-19 clang-tidy-19 ;;
    python) echo python3-venv python3-dev pkg-config clang-19 ;;
    oracle) echo espeak-ng sox chromium libopenmpi-dev openmpi-bin ;;
  esac
}

brew_packages() {
  case $1 in
    build) echo cmake ninja ccache highway protozero nlohmann-json fmt cli11 xxhash pcre2 utf8proc \
      googletest ;;
    python) echo pkgconf ;;
    oracle) echo espeak-ng sox open-mpi ;;
  esac
}

install_system() {
  local missing=() package sudo=
  if command -v apt-get >/dev/null; then
    for package in $(apt_packages "$1"); do
      [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
        missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}"
    [ "$(id -u)" -eq 0 ] || sudo=sudo
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  elif command -v brew >/dev/null; then
    for package in $(brew_packages "$1"); do
      [ -d "$(brew --prefix)/opt/$package" ] || missing+=("$package")
    done
    [ ${#missing[@]} -eq 0 ] || brew install "${missing[@]}"
  else
    echo "With neither apt nor Homebrew, install the like of: $(apt_packages "$1")"
  fi
}

# conda_environment NAME SPEC...
conda_environment() {
  local folder=$tools/$1
  shift
  [ "$(cat "$folder/.specs" 2>/dev/null)" != "$*" ] || return 0
  command -v micromamba >/dev/null || { echo "Install micromamba: it fetches $*" >&2; exit 2; }
  rm -rf "$folder"
  micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "$@"
  echo "$*" >"$folder/.specs"
}

install_requirements() {
  local folder=$tools/$1 wanted=$here/requirements-$1.txt
  ! cmp -s "$wanted" "$folder/.requirements" || return 0
  [ -x "$folder/bin/python" ] || python3 -m venv "$folder"
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$wanted"
  cp "$wanted" "$folder/.requirements"
}

for group; do
  install_system "$group"
  case $group in
    cross) conda_environment zig zig=0.15.2 ;;
    lint) conda_environment actionlint actionlint=1.7 ;;
    python) install_requirements python ;;
    oracle)
      # PyPI's PyTorch for Linux is a CUDA build of several gigabytes.
      conda_environment oracle python=3.11 pytorch-cpu=2.13 pip
      install_requirements oracle
      ;;
  esac
done
