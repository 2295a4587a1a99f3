# Finds or installs the programs that tests and linting need. Sourced by the other scripts.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/entshard

die() {
  echo "error: $*" >&2
  exit 1
}

find_program() { PATH=$PATH:/usr/sbin command -v "$1"; }

# conda_program FOLDER PACKAGE PROGRAM: prints the program's path, after installing it from conda-forge if need be.
conda_program() {
  local prefix=$tools/$1 installer
  if [ ! -x "$prefix/bin/$3" ]; then
    installer=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    echo "installing $2 from conda-forge into $prefix" >&2
    "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$2" >&2 || return 1
  fi
  echo "$prefix/bin/$3"
}

apt_install() {
  command -v apt-get >/dev/null && [ "$(id -u)" = 0 ] || return 1
  echo "installing $* with apt-get" >&2
  { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"; } >&2
}
