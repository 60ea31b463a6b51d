#!/usr/bin/env bash
# shellcheck source=../harness.sh
source "$(dirname "$0")/../harness.sh"
source "$ROOT/tests/jobs.sh"
source "$ROOT/tests/checkpoints.sh"
source "$ROOT/tests/faults.sh"

evaluate() { lazylora eval --model "$DEMO/model" --threads 1 "$@"; }

# holds FILTER FILE: of the file's lines as an array. near(a; b) is a relative 1e-5.
holds() {
    jq -es "def near(a; b): (a / b - 1 | fabs) < 1e-5; $1" "$2" >/dev/null || fail "not $1: $(cat "$2")"
}

prose() { seq -f 'It was on day %g that the ship came in, and çay was served.' "$@"; }

lay_out_protocol() {
    cp "$ROOT/tests/samples/protocol-v1.json" protocol.json
    head -n 8 "$DEMO/heldout.jsonl" >heldout.jsonl
    head -n 4 "$DEMO/train.jsonl" >train.jsonl
    prose 5 >prose.txt
}

train() {
    overriding lazylora train --model "$DEMO/model" --data train.jsonl --steps 2 --threads 1 --run run "$@"
}

test_losses_are_the_oracles() {
    use_optimised_build
    local case
    for case in "$CASES"/*/; do
        lazylora eval --model "$case/model" --adapter "$case/adapter" --data "$case/data.jsonl" \
            --precision fp32 --json >both
        jq -c . "$case/case.json" >>both
        holds 'near(.[0].base.loss; .[1].base_loss) and near(.[0].adapter.loss; .[1].steps[0].loss)
            and near(.[0].base.perplexity; .[1].base_loss | exp) and .[0].base.bits_per_byte == null
            and (.[0].difference | .loss_interval[0] < .loss and .loss < .loss_interval[1])' both
    done
}

test_the_demo_model_has_its_known_bits_per_byte() {
    need_shared_data
    use_optimised_build
    lazylora eval --model "$DEMO/model" --data "$SHARED_DATA/eval/novel-en.txt" --max-length 256 \
        --precision fp32 >result
    holds '.[0] | .label_tokens == 84363 and .text_bytes == 276878 and .adapter == null and
        (.base.loss - 3.9670 | fabs) < 1e-4 and (.base.bits_per_byte - 1.7438 | fabs) < 1e-4' result
}

test_files_share_sweeps_and_are_measured_apart() {
    prose 4 >a.txt
    head -n 2 "$DEMO/heldout.jsonl" >b.jsonl
    evaluate --data a.txt b.jsonl a.txt --max-length 70 --precision fp32 >together
    holds "map(.file) == [\"a.txt\", \"b.jsonl\", \"a.txt\"] and .[0].sweeps == 1 and
        .[0].text_bytes == $(wc -c <a.txt) and near(.[0].base.loss; .[2].base.loss)" together
    evaluate --data b.jsonl a.txt --batch-tokens 70 --precision fp32 >>together
    holds 'near(.[3].base.loss; .[1].base.loss) and near(.[4].base.loss; .[0].base.loss) and
        .[4].sweeps > 2' together
    evaluate --data - --max-tokens 11 <a.txt >slice
    holds '.[0].label_tokens == 10' slice
}

test_an_adapter_adds_no_reading() {
    use_optimised_build
    local case=$CASES/deep least
    local flags=(--model "$case/model" --data "$case/data.jsonl" --batch-tokens 400 --threads 1)
    refused 2 'least that would do' lazylora eval "${flags[@]}" --adapter "$case/adapter" --memory 1M
    least=$(grep -o -- '--memory [0-9]*M' refused.err | cut -d' ' -f2)
    lazylora eval "${flags[@]}" --adapter "$case/adapter" --memory "$least" >reads
    lazylora eval "${flags[@]}" --memory "$least" >>reads
    holds '.[1].bytes_read > 0 and .[0].bytes_read <= 1.1 * .[1].bytes_read' reads
}

test_a_protocol_gives_verdicts_and_refuses_changes() {
    lay_out_protocol
    train --lr 0.01 --protocol protocol.json
    evaluate --adapter run/adapter --protocol protocol.json >piped 2>verdict
    same "$(grep -Eo '^(PASS|MISS|Verdict: [A-Z]+)' verdict | xargs)" 'PASS PASS MISS MISS Verdict: PASS'
    evaluate --adapter run --protocol protocol.json --json >lines
    same "$(jq -r .adapter_path piped | uniq)" "$PWD/run/adapter"
    same "$(jq -c .verdicts piped)" "$(jq -c .verdicts lines)"
    holds 'map(.verdicts | map(.passed)) == [[true, false, false], [true]] and
        .[0].label_tokens < 300 and all(.share_in_training == 0)' lines
    same "$(jq -s 'map(select(.format == 1)) | length' run/evaluations/*.json)" 2

    cp -r run other
    refused 2 'belongs to the run .*other' evaluate --run run --adapter other/adapter --protocol protocol.json
    refused 2 'leave out --max-length' evaluate --run run --protocol protocol.json --max-length 9
    prose 6 >prose.txt
    refused 2 'prose.txt has changed' evaluate --run run --protocol protocol.json
    sed -i 's/3%/2%/' protocol.json
    refused 2 'protocol.json has changed' evaluate --run run --protocol protocol.json
    refused 2 'protocol.json has changed' train --lr 0.01 --protocol protocol.json
    lazylora resume run
    jq -e .protocol.sha256 run/run.json
}

test_a_miss_fails_and_training_text_is_pointed_out() {
    lay_out_protocol
    tail -n 1 train.jsonl >>heldout.jsonl
    sed -i 's/, "max-tokens": 300//; s/: 64/: 128/' protocol.json
    { echo 'A start that shifts every window.' && prose 5; } | jq -Rsc '{text: .}' >>train.jsonl
    refused 2 '11.1% of .*heldout.jsonl is in the training data' train --protocol protocol.json
    [[ ! -e run ]]
    jq '.criteria[].in_training_at_most = "100%"' protocol.json >edited && mv edited protocol.json
    train --lr 0 --protocol protocol.json 2>warnings
    grep -q 'heldout.jsonl: 1 of its 9 passages also occur' warnings
    refused 1 'prose.txt: . of its . passages also occur' evaluate --run run --protocol protocol.json
    grep -q '^MISS  answers' refused.err
    grep -q '^Verdict: MISS; 1 of 2' refused.err
}

test_a_protocol_is_refused_before_training_not_after() {
    lay_out_protocol
    echo '{"input_ids": [1, 2, 3]}' >ids.jsonl
    while IFS='|' read -r edit message; do
        jq "$edit" protocol.json >bad.json
        refused 2 "$message" train --protocol bad.json
        [[ ! -e run ]]
    done <<'EDITS'
.criteria[0].falls_by = "3"|criterion 1: "falls_by" takes a share
.criteria[1].falls_by = 1|criterion 2: give exactly one
.criteria[0].secondry = true|"secondry" is unknown
.criteria[0].metric = "bleu"|takes loss, perplexity
.criteria[0].data = "gone.txt"|cannot open .*gone.txt
.criteria[1].data = "ids.jsonl"|no bits per byte
.criteria[0].in_training_at_most = 1|takes a share such as "1%"
.criteria = []|one that is not secondary
.settings.max_lenth = 5|did you mean --max-length
.format = 2|upgrade
EDITS
    train
    refused 2 'began without --protocol' evaluate --run run --protocol protocol.json
    refused 2 'add --run' evaluate --protocol protocol.json
}

test_a_protocol_judges_only_its_own_model_adapter_and_unseen_text() {
    use_optimised_build
    lay_out_protocol
    train --lr 0.01 --protocol protocol.json
    lazylora train --model "$DEMO/model" --data heldout.jsonl --steps 2 --lr 0.01 --run cheat
    cp -r cheat/adapter stranger
    cp -r run/adapter copy
    refused 2 'is no copy of an adapter' evaluate --run run --adapter stranger --protocol protocol.json
    evaluate --run run --adapter copy --protocol protocol.json
    evaluate --run run --adapter stranger --data heldout.jsonl 2>said
    grep -q 'not kept in its run' said

    copy_model other
    flip "$(shard other 2)" "$(offset_of "$(shard other 2)" o_proj)"
    refused 2 'another (model|checkpoint)' lazylora eval --model other --run run --protocol protocol.json

    mv run/data/0.tokens trained.tokens
    refused 2 'compared with the training data' evaluate --run run --protocol protocol.json
    cp cheat/data/0.tokens run/data
    refused 2 'heldout.jsonl is in the training data' evaluate --run run --protocol protocol.json
    same "$(find run/evaluations -name '*.json' | wc -l)" 1
}

test_a_run_without_its_checkpoints_still_knows_its_training_data() {
    use_optimised_build
    head -n 2 "$DEMO/train.jsonl" >rows.jsonl
    lazylora train --model "$DEMO/model" --data rows.jsonl --steps 1 --run run
    rm -r run/checkpoints
    evaluate --adapter run --data rows.jsonl >lines
    evaluate --run run --data rows.jsonl >>lines
    same "$(jq -sc 'map(.share_in_training == 1)' lines)" '[true,true]'
}

test_the_best_adapter_is_measured_without_its_record() {
    use_optimised_build
    lay_out_protocol
    train --lr 0.01 --eval-data heldout.jsonl
    echo '{"step": ' >run/best/best.json
    lazylora eval --run run --checkpoints --threads 1 >damaged
    holds 'map(.name) == ["best/", "step 1", "step 2"]' damaged
    rm run/best/best.json
    lazylora eval --run run --checkpoints --threads 1 >missing
    holds 'map(.name) == ["best/", "step 1", "step 2"]' missing
}

test_several_adapters_share_a_sweep_and_are_compared_in_pairs() {
    lay_out_protocol
    train --lr 0.01 --steps 4 --eval-data heldout.jsonl
    lazylora eval --run run --checkpoints --threads 1 --precision fp32 >all
    holds 'map(.name) == ["step 2", "step 3", "step 4"] and all(.sweeps == 1 and .rows == 8)
        and (.[0].against["step 4"] | .loss_interval[0] > 0 and .paired_rows == 8)
        and near(.[0].against["step 4"].loss; .[0].adapter.loss - .[2].adapter.loss)
        and near(.[2].against["step 2"].loss_interval[1]; -.[0].against["step 4"].loss_interval[0])' all
    same "$(jq '.files | length' run/evaluations/*.json)" 3
    use_optimised_build
    lazylora eval --adapter run/checkpoints/step-000003 --precision fp32 >>all
    holds 'near(.[1].adapter.loss; .[3].adapter.loss)
        and near(.[1].difference.loss_interval[0]; .[3].difference.loss_interval[0])' all

    # Against an adapter that changes nothing, the interval is the one against the base.
    lazylora train --model "$DEMO/model" --data heldout.jsonl --steps 1 --lr 0 --rank 4 --run idle
    evaluate --adapter run idle --data heldout.jsonl --precision fp32 >two
    holds '.[0] | .share_in_training == 1 and .name == "run"
        and near(.against.idle.loss_interval[1]; .difference.loss_interval[1])' two
    script -qec "lazylora eval --adapter run idle --data heldout.jsonl" /dev/null >shown
    grep ' run, the best' shown
    grep -E 'vs best +loss \+.*95% interval' shown
    refused 2 'given twice' evaluate --adapter run run --data heldout.jsonl
    refused 2 'the run has no held-out data' lazylora eval --run idle
    refused 2 '--model DIR is required' lazylora eval --data heldout.jsonl
}

run_tests
