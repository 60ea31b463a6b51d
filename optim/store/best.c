#include "optim/store/best.h"

#include "optim/store/publish.h"
#include "proto/formats/versions.h"
#include "proto/run/paths.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <xxhash.h>

struct best_score {
    size_t step;
    double loss; /* infinity if there is none */
};

/* Of the digits that survive any tool's rewriting. */
static json_t *checksum_of(struct best_score score)
{
    AUTO_FREE char *text = text_printf("%zu %.15g", score.step, score.loss);
    return json_sprintf("%016" PRIx64, XXH3_64bits(text, strlen(text)));
}

static int write_record(const char *home, struct best_score score)
{
    AUTO_FREE char *path = run_path(home, RUN_BEST_RECORD);
    json_auto_t *record =
        json_pack("{s:i, s:I, s:f, s:o}", "format", BEST_FORMAT, "step", (json_int_t)score.step,
                  "loss", score.loss, "checksum", checksum_of(score));
    return file_publish_json(path, record);
}

static int read_record(const char *home, struct best_score *score)
{
    AUTO_FREE char *path = run_path(home, RUN_BEST_RECORD);
    json_auto_t *record = NULL;
    const bool has_loss = file_load_json(path, &record) == STATUS_OK &&
                          json_is_number(json_object_get(record, "loss"));
    *score = (struct best_score){field_size(record, "step"), field_real(record, "loss")};
    json_auto_t *checksum = checksum_of(*score);
    const json_t *stored = json_object_get(record, "checksum"); /* version 0.1.0 wrote none */
    if (!has_loss || (stored && !json_equal(stored, checksum)))
        score->loss = INFINITY;
    return format_check(path, field_size(record, "format"), BEST_FORMAT);
}

/* What eval.jsonl has for the adapter in best/: for its step, or if it names none, the lowest. */
static struct best_score logged_score(const char *home, const json_t *metadata)
{
    struct best_score score = {0, INFINITY};
    AUTO_FREE char *path = run_path(home, RUN_HELD_OUT);
    FILE *log = fopen(path, "re");
    if (!log)
        return score;
    AUTO_FREE char *text = NULL;
    for (size_t room = 0; getline(&text, &room, log) > 0;) {
        json_auto_t *line = json_loads(text, 0, NULL);
        const struct best_score logged = {field_size(line, "step"), field_real(line, "loss")};
        if (json_is_number(json_object_get(line, "loss")) && logged.loss < score.loss &&
            (!adapter_is_sealed(metadata) || logged.step == adapter_seal_step(metadata)))
            score = logged;
    }
    fclose(log);
    return score;
}

static int find_lowest_loss(struct adapter_checkpoint *newest, const char *home, double *loss)
{
    AUTO_FREE char *folder = run_path(home, RUN_BEST);
    AUTO_FREE char *model = text_printf("%s/" ADAPTER_MODEL_NAME, folder);
    struct best_score score;
    TRY(read_record(home, &score));
    *loss = score.loss;
    if (isfinite(score.loss) || !file_exists(model))
        return STATUS_OK;
    AUTO_ADAPTER struct adapter_file best = {0};
    if (adapter_file_open(&best, folder, newest->values.adapter.shape) == STATUS_OK)
        score = logged_score(home, best.metadata);
    *loss = score.loss;
    if (isfinite(score.loss))
        return write_record(home, score);
    if (checkpoint_matches(newest, folder)) /* it was killed before the record: this comes again */
        return STATUS_OK;
    return REFUSE("%s/best.json is missing or damaged, and eval.jsonl does not give that adapter's "
                  "loss, so a worse one could replace it; move %s elsewhere, and resume",
                  folder, folder);
}

int best_repair(struct adapter_checkpoint *newest, const char *home)
{
    AUTO_FREE char *folder = run_path(home, RUN_BEST);
    TRY(publish_tidy(folder));
    return find_lowest_loss(newest, home, &(double){0});
}

int publish_if_best(struct adapter_checkpoint *checkpoint, const char *home, double loss)
{
    double lowest = INFINITY;
    TRY(find_lowest_loss(checkpoint, home, &lowest));
    if (!isfinite(loss) || loss >= lowest)
        return STATUS_OK;
    /* The record goes last: after a kill before it, the same loss comes again and wins again. */
    AUTO_FREE char *folder = run_path(home, RUN_BEST);
    TRY(publish_copy(checkpoint, folder));
    return write_record(home, (struct best_score){checkpoint->step, loss});
}
