# shellcheck shell=bash
# Functions that the scripts in .ci share. Source this file.

tools="${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/bloomsmith-ci"

step() {
  printf '\n==> %s\n' "$*" >&2
  "$@"
}

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

has() {
  command -v "$1" >/dev/null
}

# Installs a conda-forge package outside the checkout, and puts it first on PATH.
use_conda() {
  local package=$1 program=$2
  local prefix="$tools/${package//=/-}"
  if [[ ! -x $prefix/bin/$program ]]; then
    has micromamba || fail "$program is missing: install it, or micromamba to have it fetched"
    step micromamba create --yes --quiet --prefix "$prefix" \
      --override-channels --channel conda-forge "$package"
  fi
  PATH="$prefix/bin:$PATH"
}
