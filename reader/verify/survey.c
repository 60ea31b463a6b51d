#include "reader/verify/survey.h"

#include "proto/model/unfinished_download.h"
#include "proto/util/alloc.h"
#include "reader/checkpoint/config.h"
#include "reader/checkpoint/foresight.h"
#include "reader/checkpoint/probe.h"
#include "reader/checkpoint/shard.h"
#include "reader/checkpoint/zeros.h"
#include "reader/tokenizer/tokenizer.h"

#include <inttypes.h>

static void measure_units(const struct checkpoint *checkpoint, const struct unit_map *map,
                          struct job_model *model)
{
    size_t attention[LAYER_LIMIT] = {0}, feed[LAYER_LIMIT] = {0}, largest[UNIT_EMBEDDING + 1] = {0};
    for (uint32_t number = 0; number < map->count; number++) {
        const struct unit unit = unit_numbered(map, number);
        struct unit_layout layout;
        unit_lay_out(checkpoint, map, unit, &layout);
        model->bytes += layout.room;
        largest[unit.kind] = size_max(largest[unit.kind], layout.room);
        if (unit.kind < UNIT_EXPERT)
            (unit.kind == UNIT_FEED ? feed : attention)[unit.layer] = layout.room;
    }
    model->unit_bytes = (struct job_unit_bytes){
        .attention = intern_sizes(attention, map->layers),
        .feed = intern_sizes(feed, map->layers),
        .expert = largest[UNIT_EXPERT],
        .final = largest[UNIT_FINAL],
        .head = largest[UNIT_HEAD],
        .embedding = largest[UNIT_EMBEDDING],
    };
}

int checkpoint_survey(const struct settings *settings, bool only_plans, struct job_model *model,
                      struct shape *shape)
{
    AUTO_PROBLEMS struct problems problems = problems_none();
    AUTO_CHECKPOINT struct checkpoint checkpoint;
    const struct checkpoint_source source = checkpoint_source_of(settings);
    const bool is_absent = only_plans && foresight_applies(source);
    (is_absent ? foresight_inspect : checkpoint_inspect)(source, &checkpoint, &problems);
    if (!problems.count && !is_absent)
        zeros_survey(&checkpoint, &problems);
    problems_warn(&problems);
    TRY(problems_status(&problems));

    const struct unit_map map = unit_map_of(&checkpoint.shape, settings->head_rows);
    struct read_rates rates;
    /* A hollow model's holes are read without the disk. */
    const struct disk_probe probe = {
        is_absent || (only_plans && config_is_hollow(checkpoint.config)),
        (double)settings->disk_rate, is_absent ? settings->trunk : NULL};
    TRY(probe_read_rates(&checkpoint, &map, probe, &rates));
    AUTO_FREE char *fingerprint = text_printf("%016" PRIx64, checkpoint.fingerprint);
    const char *tokenizer = NULL;
    for (size_t kind = 0; !tokenizer && kind < TOKENIZER_NONE; kind++)
        tokenizer = checkpoint_folder_with(&checkpoint, TOKENIZER_FILES[kind]);
    const uint64_t stamp = is_absent ? 0 : shards_stamp(&checkpoint);
    AUTO_FREE char *spelled_stamp = stamp ? text_printf("%016" PRIx64, stamp) : NULL;
    *model = (struct job_model){
        .fingerprint = intern_text(fingerprint),
        .stamp = intern_text(spelled_stamp),
        .tokenizer_folder = intern_text(tokenizer ? tokenizer : checkpoint.folders[0].path),
        .context_length = config_context_length(checkpoint.config),
        .download_bytes = is_absent ? foresight_download_bytes(&checkpoint) : 0,
        .read_rate = rates.experts,
        .dense_read_rate = rates.dense,
    };
    json_auto_t *end_tokens = config_eos_token_ids(checkpoint.config, &checkpoint.shape);
    member_from_json(MEMBER_SIZES, end_tokens, &model->eos_token_ids);
    measure_units(&checkpoint, &map, model);
    *shape = checkpoint.shape;
    return STATUS_OK;
}
