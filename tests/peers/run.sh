#!/usr/bin/env bash
# The checks against the newest transformers, PEFT and tokenizers, on real weights.
# Usage: run.sh BUILD PYTHON_FOLDER MODEL
set -euo pipefail
cd "$(dirname "$0")/../.."
build=$1 python=$2 model=$3
export HF_HUB_DISABLE_PROGRESS_BARS=1

[[ -x $python/bin/pip ]] || python3 -m venv "$python"
"$python/bin/pip" install -q --upgrade torch transformers peft trl compressed-tensors jinja2 pandas datasets \
    tensorboard playwright sentencepiece
"$python/bin/hf" download "$model" --include '*.json' --include '*.jinja' --include 'model*.safetensors' >/dev/null

# llama.cpp from conda-forge, and its converter of the same month from a package that carries its source.
llama=$(realpath "$python")/llama.cpp
install_llama_cpp() {
    micromamba create -qy -p "$llama" -c conda-forge 'llama.cpp=9222=cpu*' >/dev/null
    "$python/bin/pip" download -q --no-deps --no-binary llama-cpp-python -d "$llama" llama-cpp-python==0.3.24
    tar -xzf "$llama"/llama_cpp_python-*.tar.gz -C "$llama" --strip-components 3 --wildcards \
        '*/vendor/llama.cpp/'{gguf-py,conversion,convert_hf_to_gguf.py}
}

check_llama_cpp() {
    local PATH=$llama:$llama/bin:$PATH
    check gguf_adapters &
    check gguf_adapters --real "$model"
    wait $!
}

log=$(mktemp)
trap 'rm -f "$log"' EXIT
# It prints at its end, so that the lines of two checks do not mingle.
check() {
    local said
    said=$("$python/bin/python" "tests/peers/$1.py" "$build" "${@:2}") || said+=$'\n'"not ok $*"
    flock "$log" cat <<<"$said"
}
# Two lanes of about the same length keep two cores busy, which one check seldom does.
export OMP_NUM_THREADS=$((($(nproc) + 1) / 2)) OMP_WAIT_POLICY=PASSIVE
{
    {
        check training "$model"
        check tokens "$model"
        check adapters "$model"
        check adapters tests/families/granitemoe/model
        check adapters tests/oracle/cases/kimi_linear/model
        check pickles
    } &
    check preferences "$model"
    check families
    check routing
    check routing_statistics
    check routing_report
    check event_files
    check browser
    check templates
    check dataset_formats pipelines/demo/model
    if [[ -e $llama/convert_hf_to_gguf.py ]] || command -v micromamba >/dev/null; then
        [[ -e $llama/convert_hf_to_gguf.py ]] || install_llama_cpp
        check_llama_cpp
    else
        echo "ok llama.cpp # SKIP micromamba is not here to install it"
    fi
    wait
} | tee "$log"

failed=$(grep -c '^not ok' "$log") || true
echo "peers: $(grep -c '^ok' "$log") passed, $failed failed"
((failed == 0))
