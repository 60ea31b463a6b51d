/* Forward sweeps over every file's rows, once for each contender: the base, each adapter, and
   then the last of those without each set of experts. Files share sweeps. Leaves a line of measures
   for each file in the job's RUN_MEASURES. */
#include "compute/jobs/jobs.h"
#include "compute/jobs/paired.h"
#include "compute/jobs/preferences.h"
#include "compute/peers/announce.h"
#include "compute/peers/intake.h"
#include "compute/sweep/aids.h"
#include "compute/sweep/series.h"
#include "proto/formats/tokens.h"
#include "proto/model/expert_set.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"

#include <math.h>

/* With fewer rows than ENOUGH_ROWS, the interval is over passages of PASSAGE_LABELS instead. */
enum { ENOUGH_ROWS = 8, PASSAGE_LABELS = 64 };
enum { BASE };

/* A model that every row goes through. */
struct contender {
    int adapter;
    uint8_t pruning; /* as in struct sequence */
};

struct loss_tally {
    double loss, text_loss; /* of all labels, and of those in rows that have text */
    size_t correct;
    struct tally preferences;
};

struct contest {
    struct paired by_row, by_passage;
};

struct file_result {
    size_t rows_sent, rows_scored, labels, bytes;
    enum loss_kind loss_kind;
    struct loss_tally *models; /* for each contender */
    struct contest *contests;  /* for each two: see contest_of() */
};

struct evaluation {
    struct engine *engine;
    const struct contender *contenders;
    size_t copies, file_count; /* a copy of each row for each contender */
    struct file_result *files;
    size_t sending, scoring; /* the first file with rows that have not been */
};

static size_t rows_in(const struct evaluation *self, size_t file)
{
    return self->engine->job->datasets[file].rows;
}

/* Fills the batch with the base's copies. */
static int add_rows(struct evaluation *self)
{
    struct engine *engine = self->engine;
    const size_t room = engine->layout.batch_tokens;
    for (; self->sending < self->file_count; self->sending++) {
        size_t *row = &self->files[self->sending].rows_sent;
        const struct row_request request = {
            .dataset = self->sending, .first_row = *row, .max_tokens = room};
        AUTO_MESSAGE message_t *rows = NULL;
        TRY(intake_request(&engine->reader, &engine->shape, request, &rows));
        const Lazylora__Batch *sent = rows->batch;
        if (!sent->n_rows)
            return bus_reject(&engine->reader, rows);
        *row += intake_add_fitting(&engine->batch, rows, room - engine->batch.tokens, false,
                                   NO_ADAPTER);
        if (*row < rows_in(self, self->sending))
            break;
    }
    return STATUS_OK;
}

static void add_copies(const struct evaluation *self, size_t rows)
{
    for (size_t model = BASE + 1; model < self->copies; model++)
        for (size_t row = 0; row < rows; row++)
            batch_copy(&self->engine->batch, row, self->contenders[model].adapter)->pruning =
                self->contenders[model].pruning;
}

/* An interval is as wide either way round. */
static struct contest *contest_of(const struct file_result *file, size_t one, size_t other)
{
    const size_t later = size_max(one, other);
    return &file->contests[later * (later - 1) / 2 + size_min(one, other)];
}

static void add_differences(struct contest *contest, const struct batch *batch,
                            const struct sequence *base, const struct sequence *adapted)
{
    paired_add(&contest->by_row, adapted->loss - base->loss, base->label_count);
    double difference = 0;
    size_t labels = 0;
    for (size_t i = 0; i < base->count; i++) {
        difference += (double)batch->losses[adapted->first + i] - batch->losses[base->first + i];
        labels += batch_has_label(batch, base->first + i);
        if (labels == PASSAGE_LABELS || i + 1 == base->count) {
            paired_add(&contest->by_passage, difference, labels);
            difference = 0;
            labels = 0;
        }
    }
}

static void score_rows(struct evaluation *self, size_t rows)
{
    const struct batch *batch = &self->engine->batch;
    for (const struct sequence *base = batch->sequences; base < batch->sequences + rows; base++) {
        struct file_result *file = &self->files[self->scoring];
        file->loss_kind = base->loss_kind;
        file->labels += base->label_count;
        file->bytes += base->label_bytes;
        for (size_t model = 0; model < self->copies; model++) {
            const struct sequence *copy = base + model * rows;
            file->models[model].loss += copy->loss;
            file->models[model].text_loss += base->label_bytes ? copy->loss : 0;
            file->models[model].correct += copy->correct;
            tally_add(&file->models[model].preferences, copy);
            for (size_t other = 0; other < model; other++)
                add_differences(contest_of(file, model, other), batch, base + other * rows, copy);
        }
        self->scoring += ++file->rows_scored == rows_in(self, self->scoring);
    }
}

static double bits_per_byte(const struct file_result *file, double nats)
{
    return file->bytes ? nats / M_LN2 / (double)file->bytes : NAN;
}

static json_t *describe_model(const struct file_result *file, const struct loss_tally *tally)
{
    json_t *measures = json_object();
    field_set_real(measures, "loss", tally->loss / (double)file->labels);
    field_set_real(measures, "perplexity", exp(tally->loss / (double)file->labels));
    field_set_real(measures, "bits_per_byte", bits_per_byte(file, tally->text_loss));
    field_set_real(measures, "top1", (double)tally->correct / (double)file->labels);
    if (file->loss_kind != LOSS_SFT)
        json_object_set_new(measures, "preferences",
                            preferences_to_json(&tally->preferences, file->loss_kind));
    return measures;
}

static void set_with_interval(json_t *object, const char *key, double value, double margin)
{
    AUTO_FREE char *interval_key = text_printf("%s_interval", key);
    json_t *interval = json_pack("[f, f]", value - margin, value + margin);
    field_set_real(object, key, value);
    json_object_set_new(object, interval_key, interval ? interval : json_null());
}

/* One contender's measures less the other's. */
static json_t *describe_difference(const struct file_result *file, size_t one, size_t other)
{
    const struct contest *contest = contest_of(file, one, other);
    const bool by_row = contest->by_row.clusters >= ENOUGH_ROWS;
    const struct paired *paired = by_row ? &contest->by_row : &contest->by_passage;
    const struct loss_tally *base = &file->models[other], *adapted = &file->models[one];
    const double labels = (double)file->labels, margin = paired_margin(paired);
    json_t *difference = json_object();
    set_with_interval(difference, "loss", (adapted->loss - base->loss) / labels, margin);
    set_with_interval(difference, "bits_per_byte",
                      bits_per_byte(file, adapted->text_loss - base->text_loss),
                      bits_per_byte(file, margin * labels));
    field_set_size(difference, by_row ? "paired_rows" : "paired_passages", paired->clusters);
    return difference;
}

/* For each contender, its "measures", and its "differences" from each of the others. */
static json_t *describe_file(const struct evaluation *self, const struct file_result *file)
{
    json_t *contenders = json_array();
    for (size_t one = 0; one < self->copies; one++) {
        json_t *differences = json_array();
        for (size_t other = 0; other < self->copies; other++)
            json_array_append_new(
                differences, other == one ? json_null() : describe_difference(file, one, other));
        json_array_append_new(contenders, json_pack("{s:o, s:o}", "measures",
                                                    describe_model(file, &file->models[one]),
                                                    "differences", differences));
    }
    return json_pack("{s:I, s:I, s:I, s:o}", "rows", (json_int_t)file->rows_scored, "label_tokens",
                     (json_int_t)file->labels, "text_bytes", (json_int_t)file->bytes, "contenders",
                     contenders);
}

static int save(const struct evaluation *self, const struct series *series)
{
    json_auto_t *result = json_pack("{s:[]}", "files");
    for (size_t i = 0; i < self->file_count; i++)
        json_array_append_new(json_object_get(result, "files"),
                              describe_file(self, &self->files[i]));
    field_set_size(result, "sweeps", series->sweeps);
    field_set_size(result, "bytes_read", series->bytes_read);
    AUTO_FREE char *path = run_path(self->engine->job->folder, RUN_MEASURES);
    return file_publish_json(path, result);
}

/* The caller frees. */
static struct contender *list_contenders(const struct job *job)
{
    struct contender *contenders = allocate(job_compared_models(job), sizeof *contenders);
    contenders[BASE].adapter = NO_ADAPTER;
    for (size_t i = 0; i < job->adapter_count; i++)
        contenders[BASE + 1 + i].adapter = (int)i;
    for (size_t set = 1; set <= job->settings.without_experts.count; set++)
        contenders[job->adapter_count + set] =
            (struct contender){contenders[job->adapter_count].adapter, (uint8_t)set};
    return contenders;
}

/* The caller frees, even after a failure. */
static int read_sets(const struct job *job, bool **absent)
{
    const struct text_list sets = job->settings.without_experts;
    const size_t each = job->shape.layers * job->shape.experts;
    *absent = allocate(sets.count * each, sizeof **absent);
    for (size_t i = 0; i < sets.count; i++)
        TRY(expert_set_read(sets.at[i], &job->shape, *absent + i * each));
    return STATUS_OK;
}

int eval_job(struct engine *engine)
{
    const size_t file_count = engine->job->dataset_count, copies = job_compared_models(engine->job),
                 pairs = copies * (copies - 1) / 2;
    AUTO_FREE struct contender *contenders = list_contenders(engine->job);
    AUTO_FREE struct file_result *files = allocate(file_count, sizeof *files);
    AUTO_FREE struct loss_tally *models = allocate(file_count * copies, sizeof *models);
    AUTO_FREE struct contest *contests = allocate(file_count * pairs, sizeof *contests);
    for (size_t i = 0; i < file_count; i++)
        files[i] =
            (struct file_result){.models = models + i * copies, .contests = contests + i * pairs};
    struct evaluation self = {engine, contenders, copies, file_count, .files = files};
    struct series series = {.engine = engine};
    AUTO_FREE bool *absent = NULL;
    TRY(read_sets(engine->job, &absent));
    engine->absent_experts = absent;
    TRY(announce_start(engine->stage, 0, engine->job->layout.steps));
    while (self.sending < file_count) {
        batch_free(&engine->batch);
        TRY(add_rows(&self));
        const size_t rows = engine->batch.count;
        add_copies(&self, rows);
        aids_add(engine, false);
        engine->another_follows = self.sending < file_count;
        TRY(series_score(&series));
        score_rows(&self, rows);
    }
    return save(&self, &series);
}
