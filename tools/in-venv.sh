#!/bin/sh
# Run a command in the project's virtual environment, creating it first if necessary:
#   sh tools/in-venv.sh plinspect demo
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
venv=${PLINSPECT_VENV:-$root/.venv}
version=$(tr -d '[:space:]' < "$root/.python-version")
expected_stamp=$(cat "$root/.python-version" "$root/pyproject.toml" | cksum)

if [ "$(cat "$venv/set-up-for" 2>/dev/null)" != "$expected_stamp $root" ]; then
    echo "Setting up $venv with Python $version. This takes a few minutes, once." >&2
    if (cd "$root" && "python$version" -c '') 2>/dev/null; then
        python=$(cd "$root" && "python$version" -c 'import sys; print(sys.executable)')
        "$python" -m venv "$venv"
    else
        # This machine lacks that Python, so uv fetches one. Outside the checkout, since pyenv
        # refuses to run any Python beside a .python-version that it lacks.
        scratch=$(mktemp -d)
        (cd "$scratch" && python3 -m venv . && bin/pip install --quiet uv)
        "$scratch/bin/uv" venv --quiet --seed --allow-existing --python "$version" "$venv"
        rm -rf "$scratch"
    fi
    "$venv/bin/python" -m pip install --quiet --editable "${root}[dev]" >&2
    # MMEngine asks for the build of OpenCV that needs display libraries, which servers lack.
    if ! "$venv/bin/python" -c 'import cv2' 2>/dev/null; then
        "$venv/bin/python" -m pip install --quiet --no-deps --force-reinstall opencv-python-headless >&2
    fi
    echo "$expected_stamp $root" > "$venv/set-up-for"
fi

PATH="$venv/bin:$PATH" exec "$@"
