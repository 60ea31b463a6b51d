# shellcheck shell=bash
# Sourced by the suites that damage checkpoints.

# copy_model NAME [CASE]: a writable copy of the demo model, or of an oracle case's.
copy_model() {
    cp -r --no-preserve=mode "$([[ ${2-} ]] && echo "$CASES/$2" || echo "$DEMO")/model" "$1"
}

# shard FOLDER NUMBER
shard() { echo "$1"/model-0000"$2"-of-*.safetensors; }

# offset_of FILE PATTERN: where the first tensor whose name matches begins.
offset_of() {
    local length
    length=$(($(od -An -N8 -tu8 "$1")))
    head -c $((8 + length)) "$1" | tail -c +9 | jq --arg name "$2" --argjson header $((8 + length)) \
        'first(to_entries[] | select(.key | test($name))).value.data_offsets[0] + $header'
}

# spoil FILE PATTERN: makes that tensor's first two bytes 255.
spoil() { printf '\377\377' | dd of="$1" bs=1 seek="$(offset_of "$1" "$2")" conv=notrunc status=none; }

# edit_json FILE FILTER
edit_json() { jq "$2" "$1" >edited && mv edited "$1"; }
