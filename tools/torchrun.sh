# Sourced by dist_train.sh and dist_test.sh. It reads MMDetection's usual variables.
launch() {
    local processes=$1 script=$2
    shift 2
    exec python -m torch.distributed.run \
        --nnodes="${NNODES:-1}" \
        --node-rank="${NODE_RANK:-0}" \
        --master-addr="${MASTER_ADDR:-127.0.0.1}" \
        --master-port="${PORT:-29500}" \
        --nproc-per-node="$processes" \
        "$(dirname "${BASH_SOURCE[0]}")/$script" --launcher pytorch "$@"
}
