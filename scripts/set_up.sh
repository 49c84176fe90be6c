# Sourced by scripts/run and scripts/test, which set $root to the checkout.

# Finds Python 3.11 or newer, and has it bring .venv up to date. Arguments go to set_up.py.
set_up() {
    for candidate in "${PYTHON:-}" "$root/.venv/bin/python" \
        python3.11 python3.12 python3.13 python3 python3.14 python; do
        if "$candidate" -S -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$candidate" -I -S "$root/scripts/set_up.py" "$@"
            return
        fi
    done
    echo "Error: rlwm needs Python 3.11 or newer. Install it, or set PYTHON to its path." >&2
    return 1
}
