#!/usr/bin/env bash
# make demo-real: downloads a published mixture of experts, and teaches it the demo's answers in a
# third of the memory that its weights take. Usage: demo-real.sh BUILD
set -euo pipefail
MODEL=ibm-granite/granite-3.1-1b-a400m-instruct
build=$(realpath "$1") demo=$(dirname "$0")/demo
PATH=$build/bin:$PATH
unset LAZYLORA_TRUNK_DIR # a trunk of another model would be refused

client=$build/hub-client
[[ -x $client/bin/hf ]] || { python3 -m venv "$client" && "$client/bin/pip" install -q huggingface_hub; }
printf 'Downloading %s (2.7 GB), unless the Hugging Face cache has it.\n' "$MODEL"
"$client/bin/hf" download "$MODEL" >/dev/null

mkdir -p "$build/demo"
work=$(mktemp -d "$build/demo/real.XXXX")
head -n 12 "$demo/heldout.jsonl" >"$work/heldout.jsonl"
printf '\nTeaching it to answer as a lighthouse keeper.\n\n'
lazylora train --model "$MODEL" --data "$demo/train.jsonl" --eval-data "$work/heldout.jsonl" \
    --steps 20 --batch-tokens 512 --lr 1e-3 --memory 900M --run "$work/run"

printf '\nAnswers to questions that it was not trained on, before and after:\n\n'
jq -rs '.[:3][].instruction' "$work/heldout.jsonl" |
    lazylora generate --model "$MODEL" --adapter "$work/run" --chat --compare --max-tokens 40 --prompt-file -

printf '\nThe adapter, for transformers and PEFT:\n\n'
lazylora export --model "$MODEL" --adapter "$work/run" --format peft --out "$work/peft"
