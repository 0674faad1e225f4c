#!/usr/bin/env bash
set -eo pipefail
[ $# -ge 4 ] || { echo "Usage: $0 PARTITION JOB_NAME CONFIG WORK_DIR [train.py options]" >&2; exit 2; }
. "$(dirname "$0")/srun.sh"
launch "$1" "$2" train.py "$3" --work-dir "$4" "${@:5}"
