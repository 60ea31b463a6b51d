#!/usr/bin/env bash
# lazylora generate: compute prints each sweep's new ids, and detokenize turns them into text.
# In a conversation converse does that, and sends compute each turn.
source "$(dirname "$0")/../lib/job.sh"

configure generate "$@"
prepare_resumable
make_parent_of "$SETTING_LOG"

if [[ $SETTING_CONVERSES ]]; then
    stages_input=$folder/turns
    mkfifo "$stages_input"
    exec 3<&0
    exec > >(exec lazylora-converse "$folder" 4>"$stages_input" 6<&- 8<&-)
else
    exec > >(exec lazylora-detokenize "$folder" 6<&- 7<&- 8<&-)
fi
detokenizer=$!
end_answers() {
    : <>"$stages_input" # converse waits for a reader, and the stages may not have started
    exec >/dev/null && wait "$detokenizer"
}
trap 'stop_child; end_answers || true; finish' EXIT
run_stages "$folder"
trap finish EXIT
end_answers
drop_kept_work
