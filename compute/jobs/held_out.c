#include "compute/jobs/held_out.h"

#include "compute/jobs/preferences.h"
#include "compute/store/outcomes.h"
#include "proto/formats/tokens.h"

#include <math.h>

/* Of one adapter on one file. */
struct file_score {
    struct loss_total total;
    struct tally preferences;
};

/* Where the rank's stretch begins, which is never within a pair. */
static int first_row_of(const struct token_file *data, const struct shares *shares, size_t rank,
                        size_t *first)
{
    struct token_row row = {0};
    *first = shares_first_row(shares, rank, data->totals.rows);
    if (*first < data->totals.rows)
        TRY(token_file_row(data, *first, &row));
    *first += row.marks.side == SIDE_REJECTED;
    return STATUS_OK;
}

int held_out_find(const struct job *job, const struct shares *shares, struct held_out *held_out)
{
    *held_out = (struct held_out){0};
    for (size_t i = 0; i < job->dataset_count; i++) {
        if (job->datasets[i].purpose != PURPOSE_HELD_OUT || !job->datasets[i].rows)
            continue;
        AUTO_FREE char *path = job_dataset_path(job, i);
        struct token_file data;
        TRY(token_file_open(path, &data));
        size_t first = 0, end = 0;
        int status = first_row_of(&data, shares, ranks_own(), &first);
        if (status == STATUS_OK)
            status = first_row_of(&data, shares, ranks_own() + 1, &end);
        token_file_close(&data);
        *held_out = (struct held_out){i, first, end - first, true};
        return status;
    }
    return STATUS_OK;
}

/* 0 if there is only one. */
static size_t files_of(const struct job *job)
{
    return job->settings.eval_data.count > 1 ? job->settings.eval_data.count : 0;
}

static size_t score_bytes(const struct job *job)
{
    return job->adapter_count * files_of(job) * sizeof(struct file_score);
}

/* Of the sums over the stretch's first `rows`. */
static struct outcome_place place_of(size_t step, size_t revision, size_t rows)
{
    return (struct outcome_place){.file = rows, .key = step << 32 ^ revision};
}

static int add_riders(const struct held_out *held_out, const struct engine *engine,
                      const struct token_file *data, struct file_score *scores)
{
    const struct batch *batch = &engine->batch;
    for (size_t i = batch->trained_count; i < batch->count; i++) {
        const struct sequence *sequence = &batch->sequences[i];
        if (sequence->is_probe || sequence->is_aid || sequence->dataset != held_out->dataset)
            continue;
        struct token_row row;
        TRY(token_file_row(data, sequence->row, &row));
        if (row.source >= files_of(engine->job))
            return FAIL("%s has a row of a file that the run lacks", data->path);
        struct file_score *score =
            &scores[(size_t)sequence->adapter * files_of(engine->job) + row.source];
        loss_total_add(&score->total, (struct loss_total){sequence->loss, sequence->label_count,
                                                          sequence->correct});
        if (sequence->loss_kind != LOSS_SFT)
            tally_add(&score->preferences, sequence);
    }
    return STATUS_OK;
}

int held_out_note_sweep(const struct held_out *held_out, struct engine *engine, size_t next_row)
{
    const struct job *job = engine->job;
    const struct resume_point *point = &engine->resume_point;
    const size_t bytes = score_bytes(job), before = point->held_out_row;
    if (!bytes || next_row == before)
        return STATUS_OK;
    AUTO_FREE struct file_score *scores = allocate(1, bytes);
    if (before && !outcome_read(&engine->outcomes, place_of(point->step, point->revision, before),
                                scores, bytes))
        return STATUS_OK; /* the report will miss them */
    AUTO_FREE char *path = job_dataset_path(job, held_out->dataset);
    struct token_file data;
    TRY(token_file_open(path, &data));
    const int status = add_riders(held_out, engine, &data, scores);
    token_file_close(&data);
    TRY(status);
    TRY(outcome_write(&engine->outcomes, place_of(point->step, point->revision, next_row), scores,
                      bytes));
    return scratch_settle(&engine->outcomes, true);
}

/* What a rank has lost is no number. */
static int pool_files(const struct held_out *held_out, struct engine *engine, size_t revision,
                      struct file_score *scores)
{
    const size_t bytes = score_bytes(engine->job), step = engine->resume_point.step;
    if (held_out->rows &&
        !outcome_read(&engine->outcomes, place_of(step, revision, held_out->rows), scores, bytes))
        scores->total.loss = NAN;
    TRY(scratch_settle(&engine->outcomes, false));
    if (ranks_count() == 1)
        return STATUS_OK;
    AUTO_GATHERED struct gathered all = {0};
    TRY(ranks_gather_equal((struct subject){"files", step}, scores, bytes, &all));
    memset(scores, 0, bytes);
    for (size_t rank = 0; rank < ranks_count(); rank++) {
        const struct file_score *part = all.parts[rank];
        for (size_t i = 0; i < bytes / sizeof *scores; i++) {
            loss_total_add(&scores[i].total, part[i].total);
            tally_merge(&scores[i].preferences, &part[i].preferences);
        }
    }
    return STATUS_OK;
}

static double mean_loss(const struct file_score *score)
{
    return score->preferences.examples > 0 ? tally_loss(&score->preferences)
                                           : score->total.loss / (double)score->total.labels;
}

static double top1(const struct file_score *score)
{
    return (double)score->total.correct / (double)score->total.labels;
}

static int report_adapter(const struct held_out *held_out, struct engine *engine, size_t adapter,
                          const struct file_score *files, size_t count)
{
    const struct resume_point *point = &engine->resume_point;
    const struct file_score all = {point->riding[adapter], point->riding_preferences[adapter]};
    Lazylora__Evaluation evaluation = LAZYLORA__EVALUATION__INIT;
    evaluation.step = (uint32_t)point->step - 1;
    evaluation.adapter = (uint32_t)adapter;
    evaluation.loss = mean_loss(&all);
    evaluation.top1 = top1(&all);
    evaluation.label_tokens = all.total.labels;
    Lazylora__Preferences means =
        preferences_of(&all.preferences, loss_named(engine->job->datasets[held_out->dataset].loss));
    evaluation.preferences = all.preferences.examples > 0 ? &means : NULL;

    AUTO_FREE double *figures = allocate(2 * count, sizeof *figures);
    evaluation.n_file_losses = evaluation.n_file_top1 = count;
    evaluation.file_losses = figures;
    evaluation.file_top1 = figures + count;
    for (size_t i = 0; i < count; i++) {
        evaluation.file_losses[i] = mean_loss(&files[i]);
        evaluation.file_top1[i] = top1(&files[i]);
    }
    TRY(bus_send(&engine->stage->tracer, EVENT(EVALUATION, .evaluation = &evaluation)));
    return bus_ask(&engine->exchange.optim, MESSAGE(EVALUATED, .evaluated = &evaluation),
                   BODY(DONE), NULL);
}

int held_out_report(const struct held_out *held_out, struct engine *engine, size_t revision)
{
    size_t files = files_of(engine->job);
    AUTO_FREE struct file_score *scores = allocate(1, score_bytes(engine->job));
    if (files)
        TRY(pool_files(held_out, engine, revision, scores));
    if (files && isnan(scores->total.loss)) {
        TRY(NOTIFY(engine->stage, WARNING,
                   "scratch has lost each file's part of the held-out loss at step %ju",
                   (uintmax_t)engine->resume_point.step - 1));
        files = 0;
    }
    for (size_t adapter = 0; adapter < engine->job->adapter_count; adapter++)
        TRY(report_adapter(held_out, engine, adapter, scores + adapter * files, files));
    return STATUS_OK;
}
