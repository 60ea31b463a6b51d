#!/usr/bin/env bash
# Training on preferences, and rows' weights. tests/peers/preferences.py holds the losses to TRL's.
# shellcheck disable=SC2016  # jq's variables
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../faults.sh"
source "$(dirname "$0")/../jobs.sh"

use_case groups
model=(--model "$golden/model" --precision fp32)

# pairs FIRST COUNT [PROMPT_TOKENS]: chosen answers are low ids, and rejected ones high.
pairs() {
    jq -nc --argjson first "$1" --argjson count "$2" --argjson prompt "${3-12}" '
        range($first; $first + $count) as $i | {prompt_ids: [range($prompt) | ($i * (. + 1) + . * .) % 61],
            chosen_ids: [range(3 + $i % 3) | ($i + .) % 8], rejected_ids: [range(4) | 40 + ($i + .) % 8]}'
}

tokens() { lazylora tokenize --model "$DEMO/model" --data "$@"; }
train() { lazylora train "${model[@]}" --batch-tokens 140 "$@"; }

test_every_published_form_gives_the_same_tokens() {
    local ask='{"role":"user","content":"Hi"}' good='{"role":"assistant","content":"Aye."}' bad='{"role":"assistant","content":"No."}' row
    tokens - >wanted <<<'{"prompt":"Hi","chosen":"Aye.","rejected":"No."}'
    same "$(jq -c .chosen wanted)" "$(tokens - <<<'{"prompt":"Hi","completion":"Aye."}')"
    while read -r row; do
        same "$(tokens - <<<"$row")" "$(<wanted)"
    done <<EOF
{"prompt":[$ask],"chosen":[$good],"rejected":[$bad]}
{"chosen":[$ask,$good],"rejected":[$ask,$bad]}
{"prompt":"Hi","chosen":[$ask,$good],"rejected":[$ask,$bad],"messages":[$ask,$good],"score_chosen":8}
{"prompt":[$ask],"chosen":[$ask,$good],"rejected":[$ask,$bad]}
{"prompt":"Hi","chosen":[$good],"rejected":[$bad]}
{"conversations":[{"from":"human","value":"Hi"}],"chosen":{"from":"gpt","value":"Aye."},"rejected":{"from":"gpt","value":"No."}}
{"system":"","Question":"Hi","Chosen":"Aye.","Rejected":"No."}
{"instruction":"Hi","input":"","chosen":"Aye.","rejected":"No."}
$(<wanted)
EOF
    printf 'Pairs\n\nprompt;chosen;rejected\nHi;Aye.;No.\n' >table.csv
    same "$(tokens table.csv)" "$(<wanted)"
    same "$(tokens - --columns prompt=q,chosen=a,rejected=b <<<'{"q":"Hi","a":"Aye.","b":"No."}')" "$(<wanted)"
}

test_only_the_judged_answer_has_labels() {
    local turns='{"role":"user","content":"a"},{"role":"assistant","content":"early"},{"role":"user","content":"b"}'
    tokens - --show >shown <<EOF
{"chosen":[$turns,{"role":"assistant","content":"yes"}],"rejected":[$turns,{"role":"assistant","content":"no"}]}
{"history":[["a","early"]],"instruction":"b","chosen":"yes","rejected":"no"}
{"chosen":"Human: a\nAssistant: early\nHuman: b\nAssistant:\nyes","rejected":"Human: a\nAssistant: early\nHuman: b\nAssistant:\nno"}
EOF
    tokens - --show >>shown <<EOF
{"messages":[$turns,{"role":"assistant","content":"yes"}],"label":true}
{"messages":[$turns,{"role":"assistant","content":"no"}],"label":false}
EOF
    same "$(grep -Eo '⟦[a-z]*' shown | tr -d '\n')" ⟦yes⟦no⟦yes⟦no⟦yes⟦no⟦yes⟦no
    same "$(grep -Eo 'line [0-9], [a-z ]*' shown | sed -n '1p;2p;$p' | tr '\n' ';')" 'line 1, chosen;line 1, rejected;line 2, label false;'
}

test_the_rows_choose_the_loss() {
    local row='{"prompt":"a","completion":"%s","%s":%s}\n'
    loss_of() { lazylora plan --model "$DEMO/model" --data - --json "$@" | jq -r '.datasets[0] | "\(.loss) \(.rows)"'; }
    # shellcheck disable=SC2059  # it is a format
    {
        same "$(printf "$row" b label true c label false | loss_of)" 'kto 2'
        same "$(printf "$row" b label true c label false | loss_of --loss sft)" 'null 1'
        same "$(printf "$row" b label true c label true | loss_of)" 'null 2'
        same "$(printf "$row" b correct true c correct false | loss_of)" 'null 1'
        same "$(printf "$row" b label 1 c label 0 | loss_of --loss kto)" 'kto 2'
    }
    same "$(pairs 0 3 | loss_of)" 'dpo 6'
    same "$(printf 'prompt,chosen,rejected\n(text),,\na,b,c\n' | loss_of --skip-bad-rows)" 'dpo 2'
    same "$(pairs 0 3 | loss_of --loss kto)" 'kto 6'
    refused 2 "line 1: field 'chosen' is missing" loss_of --loss dpo <<<'{"prompt":"a","completion":"b"}'
    refused 2 "kto needs a 'label'" loss_of --loss kto <<<'{"prompt":"a","completion":"b"}'
    refused 2 'preference pair' loss_of --loss sft <<<'{"prompt":"a","chosen":"b","rejected":"c"}'
    refused 2 'plain text has no preferences' loss_of --loss dpo <<<'Once upon a time'
    refused 2 '--beta is for preferences' loss_of --beta 0.2 <<<'{"prompt":"a","completion":"b"}'
}

test_a_pair_that_teaches_nothing_is_refused_or_counted() {
    local long='one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen'
    cat >rows.jsonl <<EOF
{"prompt":"a","chosen":"yes","rejected":"no"}
{"prompt":"a","chosen":"same","rejected":"same"}
{"prompt":"a","chosen":"$long yes","rejected":"$long no"}
{"prompt":"$long $long","chosen":"yes","rejected":"no"}
EOF
    lazylora plan --model "$DEMO/model" --data rows.jsonl --max-length 36 --json >plan.json 2>said
    holds plan.json '.[0].datasets[0] | .pairs == 1 and .pairs_alike == 3'
    grep -q '1 row whose chosen and rejected answers are equal left out (first on line 2)' said
    grep -q '2 rows whose answers differ only after --max-length left out (first on line 3)' said
    refused 2 "line 1: field 'rejected' is empty" tokens - <<<'{"prompt":"a","chosen":"b","rejected":" "}'
    refused 2 "with 'chosen' as the answer.*is empty" tokens - <<<'{"prompt":"a","chosen":[{"role":"assistant","content":""}],"rejected":"b"}'
    refused 2 'has no prompt' tokens - <<<'{"topic":"a","chosen":"yes","rejected":"no"}'
    refused 2 'do not part at an assistant' tokens - <<<'{"chosen":[{"role":"user","content":"a"},{"role":"assistant","content":"c"}],"rejected":[{"role":"user","content":"b"},{"role":"assistant","content":"d"}]}'
    refused 2 'only one has reasoning' tokens - <<<'{"prompt":"a","chosen":"<think>hm</think>yes","rejected":"no"}'
    refused 2 'no row that can be used' tokens - <<<'{"prompt":"a","chosen":"b","rejected":"b"}'
}

test_each_loss_learns_and_eval_agrees_with_the_run() {
    pairs 0 12 >train.jsonl && pairs 20 6 >held.jsonl
    for loss in dpo kto orpo; do
        train --data train.jsonl --eval-data held.jsonl --loss "$loss" --beta 0.5 --steps 5 --lr 1e-2 --adapter "$golden/adapter" --run "$loss" --keep 1
        holds "$loss/eval.jsonl" 'last.loss < first.loss and last.reward_margin > first.reward_margin and last.reward_accuracy > 0.8'
        holds "$loss/metrics.jsonl" 'all(.reward_margin == .reward_chosen - .reward_rejected or (.reward_margin - .reward_chosen + .reward_rejected | fabs) < 1e-9)'
        lazylora eval "${model[@]}" --adapter "$loss/adapter" --data held.jsonl --json >eval.json
        holds "$loss/eval.jsonl" 'last as $run | $eval[0].adapter.preferences | .kind == $loss
            and ([.loss - $run.loss, .reward_chosen - $run.reward_chosen] | all(fabs < 1e-6))' --slurpfile eval eval.json --arg loss "$loss"
    done
    holds dpo/eval.jsonl 'first | (.loss - (2 | log) | fabs) < 1e-12 and .reward_accuracy == 0.5'
    same "$(cd dpo/checkpoints && echo *)" 'step-000000 step-000004 step-000005'
    lazylora status dpo >shown
    grep -Eq 'held out: rewards [-+][0-9.]+ chosen, -[0-9.]+ rejected, margin \+[0-9.]+, 100.0% ranked rightly' shown
    lazylora report dpo && grep -q '"reward_margin":\[0' dpo/report.html
}

test_ordinary_rows_are_measured_beside_pairs() {
    pairs 0 6 >train.jsonl && pairs 20 3 >held.jsonl
    pairs 30 3 | jq -c '{input_ids: .prompt_ids}' >plain.jsonl
    train --data train.jsonl --eval-data plain.jsonl --eval-data held.jsonl --steps 2 --lr 1e-2 --run run
    lazylora eval "${model[@]}" --run run --data plain.jsonl --data held.jsonl --json >eval.json
    holds run/eval.jsonl 'last | [.files[].loss, .loss] as $run | $eval | map(.adapter) as [$plain, $pairs]
        | [$run, [$plain.loss, $pairs.preferences.loss, $pairs.preferences.loss]] | transpose
        | all(.[0] - .[1] | fabs < 1e-6)' --slurpfile eval eval.json
}

test_a_weight_scales_the_loss_and_its_gradient() {
    pairs 0 2 >dpo.jsonl
    jq -c '{input_ids: (.prompt_ids + .chosen_ids)}' dpo.jsonl >sft.jsonl
    for loss in sft dpo kto orpo; do
        jq -c '.weight = 0.25' "$([[ $loss == sft ]] && echo sft || echo dpo).jsonl" >light.jsonl
        jq -c 'del(.weight)' light.jsonl >plain.jsonl
        for name in light plain; do train --data "$name.jsonl" --loss "$loss" --steps 1 --run "$loss-$name"; done
        holds "$loss-light/metrics.jsonl" '[first, $plain[0]] | map([.loss, .grad_norm]) | transpose
            | all(4 * .[0] / .[1] - 1 | fabs < 1e-5)' --slurpfile plain "$loss-plain/metrics.jsonl"
    done
    refused 2 "line 1: field 'weight' must be 0, or a number" tokens - <<<'{"text":"a","weight":-1}'
    same "$(tokens - <<<$'text\tweight\na b\t0.5' | jq .weight)" 0.5
}

test_neither_the_head_nor_sharing_nor_a_cache_changes_the_result() {
    use_optimised_build
    pairs 0 8 >train.jsonl
    for loss in dpo kto orpo; do
        dump() { lazylora dump "${model[@]}" --data train.jsonl --adapter "$golden/adapter" --loss "$loss" --out "$@"; }
        dump "$loss.whole"
        dump "$loss.parts" --chunk-tokens 7 --head-rows 16 --no-sharing
        lazylora compare "$loss.whole" "$loss.parts"
    done
    train --data train.jsonl --epochs 2 --layers 4-6 --run cached
    train --data train.jsonl --epochs 2 --layers 4-6 --no-cache --run plain
    same_adapter cached plain
}

test_a_kill_changes_no_bit_and_costs_a_layer() {
    use_optimised_build
    pairs 0 8 >train.jsonl && pairs 20 3 >held.jsonl
    for loss in dpo kto; do
        rm -rf run whole
        local command=(lazylora train "${model[@]}" --batch-tokens 140 --data train.jsonl --eval-data held.jsonl --eval-every 2 --epochs 2 --loss "$loss" --adapter "$golden/adapter")
        "${command[@]}" --run whole
        local after kills=0 layers
        layers=$(wc -l <whole/logs/timeline.jsonl)
        for ((after = 8; after < layers - 16; after += 8, kills++)); do
            kill_after "$after" timeline "${command[@]}" --run run --reader 'lazylora-mock-reader --delay 0.001'
        done
        cp -r run forgetful && rm -r forgetful/scratch/reference
        lazylora resume run
        lazylora resume forgetful --trust
        same "$(outcome run)" "$(outcome whole)"
        same_adapter forgetful whole && rm -r forgetful
        (($(wc -l <run/logs/timeline.jsonl) <= layers + kills))
    done
}

test_variants_differ_in_beta() {
    use_optimised_build
    pairs 0 8 >train.jsonl
    train --data train.jsonl --steps 3 --lr 1e-2 --run run --variant soft:beta=0.05 --variant "firm:beta=1,adapter=$golden/adapter"
    train --data train.jsonl --steps 3 --lr 1e-2 --run soft --beta 0.05
    train --data train.jsonl --steps 3 --lr 1e-2 --run firm --beta 1 --adapter "$golden/adapter"
    for name in soft firm; do
        holds "run/variants/$name/metrics.jsonl" '[., $own] | transpose | length == 3 and all(.[0].loss / .[1].loss - 1 | fabs < 1e-4)' --slurpfile own "$name/metrics.jsonl"
    done
    holds soft/metrics.jsonl 'last.loss - $firm[-1].loss | fabs > 0.01' --slurpfile firm firm/metrics.jsonl
}

test_a_step_reads_no_more_than_a_supervised_one_and_computes_a_prompt_once() {
    use_optimised_build
    use_case granitemoe
    model=(--model "$golden/model" --precision fp32)
    pairs 0 24 40 >dpo.jsonl
    jq -c '.prompt_ids as $p | .chosen_ids, .rejected_ids | {input_ids: ($p + .), labels: (($p | map(-100)) + .)}' dpo.jsonl >sft.jsonl
    for loss in sft dpo; do
        local flags=("${model[@]}" --data "$loss.jsonl" --batch-tokens 710 --steps 3 --no-shuffle --chunk-tokens 256)
        local memory # with room for a third of the weights
        memory=$(lazylora plan "${flags[@]}" --json | jq '.memory_bytes - .pool_bytes + 200000')
        lazylora train "${flags[@]}" --run "$loss" --memory "${memory}B"
    done
    holds dpo/metrics.jsonl '[., $sft] | transpose | all(.[0].bytes_read <= .[1].bytes_read)' --slurpfile sft sft/metrics.jsonl
    lazylora plan "${model[@]}" --data dpo.jsonl --batch-tokens 4096 --json >plan.json
    holds plan.json '.[0].computed_tokens <= 24 * (40 + 4 + 4)'
}

test_measured_steps_and_several_machines_take_pairs() {
    use_optimised_build
    pairs 0 12 >train.jsonl && pairs 20 5 >held.jsonl
    local flags=(--data train.jsonl --eval-data held.jsonl --steps 3 --optimizer orthogonal --adapter "$golden/adapter")
    train "${flags[@]}" --run one
    holds one/eval.jsonl 'last.loss < first.loss'
    command -v mpirun >/dev/null || skip "Open MPI is not here"
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 mpirun --oversubscribe -np 2 \
        lazylora train "${model[@]}" --batch-tokens 140 "${flags[@]}" --threads 1 --shares 1,1 --run two
    holds two/eval.jsonl '[., $one] | transpose | all(.[0].loss / .[1].loss - 1 | fabs < 1e-3)' --slurpfile one one/eval.jsonl
}

test_split_keeps_a_prompt_on_one_side() {
    jq -nc 'range(30) | {prompt: "q\(. % 10)", chosen: "yes \(.)", rejected: "no"}' >pairs.jsonl
    jq -nc 'range(30) | {prompt: "q\(. % 10)", completion: "a \(.)", label: (. % 3 > 0)}' >labels.jsonl
    for name in pairs labels; do
        lazylora split --model "$DEMO/model" --data "$name.jsonl" --heldout 9 --out "$name"
        holds "$name/heldout.jsonl" 'length == 9 and (map(.prompt) | . - ($train | map(.prompt))) == map(.prompt)
            and (. + $train | sort) == ($all | sort)' --slurpfile train "$name/train.jsonl" --slurpfile all "$name.jsonl"
    done
}

run_tests
