# Builds .venv for the scripts beside this file, which set $root and then source it. POSIX sh.
# It leaves the caller's directory, PATH, stdin and stdout alone, since an agent inherits them.

venv=$root/.venv
tools=$root/.tools

say() { printf 'replay setup: %s\n' "$*" >&2; }
fail() {
    say "$*"
    exit 2
}

# Every Python that may be here, one to a line. Some are shims that exist but do not run.
pythons() {
    for name in python3.12 python3.13 python3.14 python3 python; do
        command -v "$name" || true
    done
    printf '%s\n' "${PYENV_ROOT:-${HOME:-}/.pyenv}"/versions/3.*/bin/python3 /usr/bin/python3 \
        "$tools"/python/*/bin/python3 "$tools/conda/bin/python3"
}

# Prints the interpreter behind the command $1, if it runs and is new enough.
suitable() {
    "$1" -c 'import ssl, sys; sys.exit(1) if sys.version_info < (3, 12) else print(sys.executable)' \
        </dev/null 2>/dev/null
}

find_python() {
    pythons | while IFS= read -r candidate; do
        if suitable "$candidate"; then break; fi
    done
}

find_uv() {
    for candidate in uv "$tools/uv/bin/uv"; do
        if "$candidate" --version >/dev/null 2>&1; then
            printf '%s\n' "$candidate"
            return
        fi
    done
}

fetch_uv() {
    pythons | while IFS= read -r candidate; do
        if "$candidate" -m pip --version </dev/null >/dev/null 2>&1; then
            say "installing uv into $tools"
            PIP_ROOT_USER_ACTION=ignore PIP_REQUIRE_VIRTUALENV=0 PIP_USER=0 "$candidate" -m pip install \
                --quiet --disable-pip-version-check --upgrade --target "$tools/uv" uv </dev/null || true
            break
        fi
    done
}

# Sets $uv, to nothing if it cannot be had.
need_uv() {
    uv=$(find_uv)
    if [ -z "$uv" ]; then
        fetch_uv
        uv=$(find_uv)
    fi
}

fetch_python() {
    say "no Python 3.12 or later was found; fetching one into $tools"
    if [ -n "$uv" ] && "$uv" python install --quiet --no-bin --install-dir "$tools/python" 3.12; then
        return
    fi
    for conda in micromamba mamba conda; do
        if command -v "$conda" >/dev/null; then
            say "trying conda-forge with $conda"
            if "$conda" create --quiet --yes --prefix "$tools/conda" --override-channels \
                --channel conda-forge python=3.12; then
                return
            fi
        fi
    done
}

create_venv() {
    if "$venv/bin/python" -c '' 2>/dev/null; then
        fail "$venv has a Python older than 3.12. Remove or rename that folder, and run this again."
    fi
    python=$(find_python)
    if [ -z "$python" ]; then
        fetch_python
        python=$(find_python)
    fi
    [ -n "$python" ] || fail "Python 3.12 or later is needed, and could not be fetched. Install it, or uv."
    say "creating $venv with $python"
    rm -f "$venv"/bin/python* "$venv"/.installed-*
    if [ -n "$uv" ]; then
        "$uv" venv --quiet --allow-existing --python "$python" "$venv"
    else
        "$python" -m venv "$venv"
    fi || fail "could not create $venv."
}

install_with_uv() {
    [ -n "$uv" ] &&
        "$uv" pip install --quiet --python "$venv/bin/python" --compile-bytecode --no-deps \
            --build-constraints requirements/dev.txt --reinstall-package replay-agents -r "$1" -e .
}

# Slower, but pip knows of mirrors and certificates that are set up for it alone.
install_with_pip() {
    say "installing with pip"
    { "$venv/bin/python" -m pip --version || "$venv/bin/python" -m ensurepip; } >/dev/null 2>&1 &&
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps -r "$1" -e .
}

# One set-up at a time. The lock is a link that names its holder, so a dead holder's can be taken over.
take_lock() {
    mkdir -p "$tools" && [ -w "$tools" ] || fail "cannot write to $tools."
    holder=
    until ln -s "$$" "$tools/lock" 2>/dev/null; do
        [ -L "$tools/lock" ] || [ -n "$holder" ] || return 0 # This file system has no links.
        [ -n "$holder" ] || say "waiting for $tools/lock"
        holder=$(readlink "$tools/lock") || continue
        if kill -0 "$holder" 2>/dev/null; then sleep 1; else rm -f "$tools/lock"; fi
    done
    trap 'rm -f "$tools/lock"' EXIT
    trap 'exit 130' INT TERM
}

# The install holds this folder's path and a copy of the addons, so those count as well.
fingerprint() {
    {
        printf '%s\n' "$root"
        cat "$root/pyproject.toml" "$root"/requirements/*.txt "$root"/addons/*.py 2>/dev/null
    } | cksum
}

is_installed() {
    [ -x "$venv/bin/python" ] && [ -x "$venv/bin/replay" ] && [ -f "$venv/.installed-$1" ] &&
        read -r installed <"$venv/.installed-$1" && [ "$installed" = "$(fingerprint)" ]
}

install_set() {
    cd "$root"
    take_lock
    if is_installed "$1"; then return; fi
    need_uv
    suitable "$venv/bin/python" >/dev/null || create_venv
    say "installing requirements/$1.txt"
    install_with_uv "requirements/$1.txt" || install_with_pip "requirements/$1.txt" ||
        fail "could not install requirements/$1.txt; the cause is above."
    "$venv/bin/python" -m compileall -q replay || true
    # The dev set holds the runtime set.
    fingerprint | tee "$venv/.installed-runtime" >"$venv/.installed-$1"
}

# ensure_environment runtime|dev: adds that set to .venv, and removes nothing.
ensure_environment() {
    if ! is_installed "$1"; then
        (install_set "$1") </dev/null >&2
    fi
}
