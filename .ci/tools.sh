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

# Installs a conda-forge package outside the checkout, and puts it first on PATH. Any arguments
# after its program are more packages to put beside it.
use_conda() {
  local package=$1 program=$2
  local packages=("$package" "${@:3}")
  local name=${packages[*]}
  local prefix="$tools/${name//[= ]/-}"
  if [[ ! -x $prefix/bin/$program ]]; then
    has micromamba || fail "$program is missing: install it, or micromamba to have it fetched"
    step micromamba create --yes --quiet --prefix "$prefix" \
      --override-channels --channel conda-forge "${packages[@]}"
  fi
  PATH="$prefix/bin:$PATH"
}

apt_get() {
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  step "${as_root[@]}" apt-get --quiet "$@"
}

apt_install() {
  has apt-get || fail "these Debian packages are missing, and so is apt-get: $*"
  apt_get update
  apt_get install --yes --no-install-recommends "$@"
}

rust_version_of() {
  sed -n 's/^rust-version = "\(.*\)"/\1/p' "$1"
}

# Unpacks a Debian package outside the checkout, since installing it would start its server.
# `program` is the path of a file in the package.
use_unpacked() {
  local package=$1 program=$2
  local prefix="$tools/$package"
  if [[ ! -x $prefix/$program ]]; then
    has apt-get || fail "${program##*/} is missing, and so is apt-get"
    apt_get update
    rm -rf "$prefix" && mkdir -p "$prefix"
    (cd "$prefix" && step apt-get download --quiet "$package" && dpkg --extract ./*.deb .)
  fi
  PATH="$prefix/${program%/*}:$PATH"
}

# Fetches a jar from Maven Central to outside the checkout, and exports its path as `variable`.
use_jar() {
  local variable=$1 group=$2 artifact=$3 version=$4
  local jar="$tools/jars/$artifact-$version.jar"
  if [[ ! -e $jar ]]; then
    has mvn || use_conda maven mvn
    step mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy \
      -Dartifact="$group:$artifact:$version" -DoutputDirectory="${jar%/*}"
  fi
  export "$variable=$jar"
}

install_debian_packages() {
  local missing=()
  [[ -e /usr/share/dict/american-english-insane ]] || missing+=(wamerican-insane)
  [[ -e /usr/share/dict/ngerman ]] || missing+=(wngerman)
  [[ -e /usr/share/java/guava.jar ]] || missing+=(libguava-java)
  has jq || missing+=(jq)
  has openssl || missing+=(openssl)
  ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

# Does the first version number that a command prints reach the one given?
at_least() {
  local wanted=$1 found
  shift
  found=$("$@" 2>&1) && [[ $found =~ [0-9]+(\.[0-9]+)+ ]] &&
    printf '%s\n' "$wanted" "${BASH_REMATCH[0]}" | sort --version-sort --check=quiet
}

install_language_toolchains() {
  at_least 3.11 python3 -c 'import ensurepip, sys; print(sys.version)' || use_conda python=3.11 python3
  at_least 1.26 go version || use_conda go-nocgo=1.26 go
  at_least 20.19 node --version && has npm || use_conda nodejs=22 npm
  has mvn || use_conda maven mvn
  at_least 17 javac -version || fail "javac is missing or too old: install a JDK 17 or later"
}
