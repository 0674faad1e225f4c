#!/usr/bin/env bash
set -eo pipefail
[ $# -ge 2 ] || { echo "Usage: $0 CONFIG GPUS [train.py options]" >&2; exit 2; }
. "$(dirname "$0")/torchrun.sh"
launch "$2" train.py "$1" "${@:3}"
