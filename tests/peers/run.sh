#!/usr/bin/env bash
# The checks against the newest transformers, PEFT and tokenizers, on real weights.
# Usage: run.sh BUILD PYTHON_FOLDER MODEL
set -euo pipefail
cd "$(dirname "$0")/../.."
build=$1 python=$2 model=$3
export HF_HUB_DISABLE_PROGRESS_BARS=1

[[ -x $python/bin/pip ]] || python3 -m venv "$python"
"$python/bin/pip" install -q --upgrade torch transformers peft trl compressed-tensors jinja2 pandas datasets \
    tensorboard playwright
"$python/bin/hf" download "$model" --include '*.json' --include '*.jinja' --include 'model*.safetensors' >/dev/null

log=$(mktemp)
trap 'rm -f "$log"' EXIT
check() { "$python/bin/python" "tests/peers/$1.py" "$build" "${@:2}" || echo "not ok $*"; }
{
    check training "$model"
    check preferences "$model"
    check tokens "$model"
    check families
    check routing
    check routing_statistics
    check routing_report
    check event_files
    check browser
    check templates
    check dataset_formats pipelines/demo/model
    check adapters "$model"
    check adapters tests/families/granitemoe/model
    check adapters tests/oracle/cases/kimi_linear/model
} | tee "$log"

failed=$(grep -c '^not ok' "$log") || true
echo "peers: $(grep -c '^ok' "$log") passed, $failed failed"
((failed == 0))
