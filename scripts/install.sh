# shellcheck shell=bash
# Sourced by test.sh, lint.sh and platforms.sh: installs what is missing, and says so first.

# Tools that are not Debian packages go here, and `cargo clean` removes them.
tools="$PWD/target/tools"

need_packages() (
    local package missing=() as_root=()
    # apt refuses to run twice at once, and .ci/run starts two scripts together.
    exec 9<"${BASH_SOURCE[0]}" && flock 9
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q ' installed$' || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing with apt-get: ${missing[*]}"
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    # Debian starts a server when it installs one, and the tests run their own on loopback.
    if [[ " ${missing[*]} " == *" prometheus "* && -d /run/systemd/system ]]; then
        "${as_root[@]}" systemctl mask prometheus.service
    fi
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" 9<&-
)

# Takes NAME==VERSION requirements, and puts their environment first on PATH.
need_python_packages() {
    need_packages python3-venv || return
    [ -x "$tools/python/bin/pip" ] || python3 -m venv "$tools/python" || return
    export PATH="$tools/python/bin:$PATH"
    local requirement
    for requirement in "$@"; do
        pip freeze | tr _ - | grep -ixF "$requirement" >/dev/null && continue
        echo "Installing into $tools/python: $requirement"
        pip install -q --disable-pip-version-check "$requirement" || return
    done
}

# Takes a folder's name and one conda-forge package, and installs it in $tools/FOLDER.
need_conda_package() {
    [ -d "$tools/$1/conda-meta" ] && return
    command -v micromamba >/dev/null || { echo "micromamba is needed, to install $2" >&2 && return 1; }
    echo "Installing into $tools/$1: $2"
    micromamba create --yes --quiet --prefix "$tools/$1" --channel conda-forge "$2"
}

# Takes the NAME@VERSION of a crate with a program of that name, and puts it on PATH, unoptimised.
need_crate() {
    export PATH="$tools/crates/bin:$PATH"
    grep -qsF "\"${1/@/ } " "$tools/crates/.crates.toml" && return
    echo "Installing into $tools/crates: $1"
    CARGO_PROFILE_DEV_DEBUG=false cargo install --quiet --locked --debug --no-default-features --root "$tools/crates" "$1"
}

# Takes one NAME@VERSION, and lets Node.js find it. Install scripts are not run.
need_node_package() {
    command -v npm >/dev/null || need_packages nodejs npm || return
    export NODE_PATH="$tools/node/node_modules"
    mkdir -p "$tools/node"
    npm ls --prefix "$tools/node" "$1" >/dev/null 2>&1 && return
    echo "Installing into $tools/node: $1"
    npm install --prefix "$tools/node" --ignore-scripts --no-audit --no-fund --loglevel=error --save-exact "$1"
}
