#!/usr/bin/env bash
# One process for each GPU, or on the CPU where there is none.
set -euo pipefail
if [ $# -lt 2 ]; then
  echo "usage: $0 CONFIG PROCESSES [flags of tools/train.py]" >&2
  exit 2
fi
tools=$(dirname "$0")
python=$tools/../.venv/bin/python
[ -x "$python" ] || python=python

exec "${PYTHON:-$python}" -m torch.distributed.run \
  --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" --nproc_per_node="$2" \
  --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
  "$tools/train.py" "$1" --launcher pytorch "${@:3}"
