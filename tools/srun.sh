# Sourced by slurm_train.sh and slurm_test.sh. It reads MMDetection's usual variables.
launch() {
    local partition=$1 job_name=$2 script=$3
    shift 3
    local tasks=${GPUS:-8}
    local per_node=${GPUS_PER_NODE:-$((tasks < 8 ? tasks : 8))}
    # shellcheck disable=SC2086  # SRUN_ARGS is a list of words
    exec srun --partition="$partition" --job-name="$job_name" \
        --gres="${GRES:-gpu:$per_node}" \
        --ntasks="$tasks" \
        --ntasks-per-node="$per_node" \
        --cpus-per-task="${CPUS_PER_TASK:-5}" \
        --kill-on-bad-exit=1 \
        ${SRUN_ARGS:-} \
        python -u "$(dirname "${BASH_SOURCE[0]}")/$script" --launcher slurm "$@"
}
