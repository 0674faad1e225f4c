#!/usr/bin/env bash
set -eo pipefail
[ $# -ge 4 ] || { echo "Usage: $0 PARTITION JOB_NAME CONFIG CHECKPOINT [test.py options]" >&2; exit 2; }
. "$(dirname "$0")/srun.sh"
launch "$1" "$2" test.py "${@:3}"
