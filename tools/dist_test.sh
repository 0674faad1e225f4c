#!/usr/bin/env bash
set -eo pipefail
[ $# -ge 3 ] || { echo "Usage: $0 CONFIG CHECKPOINT GPUS [test.py options]" >&2; exit 2; }
. "$(dirname "$0")/torchrun.sh"
launch "$3" test.py "$1" "$2" "${@:4}"
