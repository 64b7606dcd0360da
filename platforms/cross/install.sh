#!/usr/bin/env bash
# The tools of tests/platforms, which sources this. Each `use_` function installs one under $work if it
# is missing, and sets the variables that select it.
: "${work:?}"

# conda-forge has no standard library for macOS in 1.95.
RUST_VERSION=1.96.0

fail() {
  echo "tests/platforms: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

# Usage: conda_install FOLDER ARGUMENT...
conda_install() {
  local folder=$1
  shift
  [[ -e $folder/installed ]] && return
  has micromamba || fail "install micromamba first"
  rm -rf "$folder"
  micromamba create --quiet --yes --prefix "$folder" --channel conda-forge --override-channels "$@"
  touch "$folder/installed"
}

has_std() {
  local target
  for target; do
    compgen -G "$(rustc --print target-libdir --target "$target")/libstd-*.rlib" >/dev/null || return
  done
}

# A Rust with the standard library of these targets: the one on PATH, else rustup's, else conda-forge's.
use_rust() {
  has_std "$@" && return
  if [[ ! -e $work/rust/installed ]] && has rustup &&
    RUSTUP_HOME=$work/rustup RUSTUP_MAX_RETRIES=0 rustup toolchain install "$RUST_VERSION" \
      --no-self-update --profile minimal --component clippy "${@/#/--target=}"; then
    PATH=$(dirname "$(RUSTUP_HOME=$work/rustup rustup which --toolchain "$RUST_VERSION" rustc)"):$PATH
    return
  fi
  conda_install "$work/rust" --no-deps {rust,rust-src}="$RUST_VERSION" \
    rust-std-{x86_64-unknown-linux-gnu,aarch64-apple-darwin,x86_64-pc-windows-msvc}="$RUST_VERSION"
  PATH=$work/rust/bin:$PATH
  has_std "$@" || build_mingw_std
}

# conda-forge has none, so this compiles it from Rust's source.
build_mingw_std() (
  target=x86_64-pc-windows-gnu
  libraries=$(rustc --print target-libdir --target $target)
  startup=$(rustc --print sysroot)/lib/rustlib/src/rust/library/rtstartup
  scratch=$(mktemp -d)
  trap 'rm -r "$scratch"' EXIT
  mkdir -p "$libraries"
  cd "$scratch" || exit
  cargo init --quiet --lib --vcs none --name empty
  export RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR=$scratch/target CARGO_PROFILE_RELEASE_OPT_LEVEL=1
  for object in rsbegin rsend; do
    rustc --target $target --emit=obj -o "$libraries/$object.o" "$startup/$object.rs"
  done
  RUSTFLAGS=-Zforce-unstable-if-unmarked cargo build --release --target $target \
    -Zbuild-std=std,panic_abort,test
  rm target/$target/release/deps/libempty-*
  cp target/$target/release/deps/*.{rlib,rmeta} "$libraries"
)

# Zig compiles C and links for macOS.
use_zig() {
  has cargo-zigbuild && return
  if [[ ! -x $work/zig/bin/cargo-zigbuild ]]; then
    python3 -m venv --clear "$work/zig"
    "$work/zig/bin/pip" install --quiet --disable-pip-version-check ziglang==0.17.1 cargo-zigbuild==0.24.1
  fi
  PATH=$work/zig/bin:$PATH
}

# MinGW, and Wine with a Windows of its own that is stopped when this shell exits.
use_wine() {
  if ! has wine || ! has x86_64-w64-mingw32-gcc; then
    [[ $(id -u) == 0 ]] || fail "install Wine and MinGW-w64 first"
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends wine wine64 gcc-mingw-w64-x86-64-win32
  fi
  # The overrides keep Wine from fetching .NET and a browser, and from adding to the desktop's menus.
  export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree=;mshtml=;winemenubuilder.exe='
  # Wine takes the encoding of file names from the locale.
  export LC_ALL=C.UTF-8
  trap 'wineserver --kill || true' EXIT
  local library=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
  [[ -e $library ]] && return
  wineboot --init
  wine winecfg -v win10
  [[ -e $library ]] ||
    x86_64-w64-mingw32-gcc -shared -o "$library" platforms/cross/bcryptprimitives.c -ladvapi32
}

# Windows's own Python and Node, with what each SDK needs.
use_windows_interpreters() {
  local folder=$work/interpreters
  conda_install "$folder" --platform win-64 python=3.11 nodejs=20
  [[ -d $folder/Lib/site-packages/httpx ]] ||
    python3 -m pip install --quiet --disable-pip-version-check --target "$folder/Lib/site-packages" \
      --platform win_amd64 --python-version 3.11 --only-binary :all: \
      --constraint tests/sdk/requirements.txt httpx
  [[ -x sdk/node/node_modules/.bin/tsc ]] || npm ci --prefix sdk/node
  sdk/node/node_modules/.bin/tsc --project sdk/node
  export OUTLAST_PYTHON=Z:$folder/python.exe OUTLAST_NODE=Z:$folder/node.exe
}
