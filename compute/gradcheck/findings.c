#include "compute/gradcheck/findings.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/folders.h"
#include "proto/util/output.h"

#include <math.h>
#include <sys/stat.h>

int findings_put(struct findings *self, char *text, json_t *json)
{
    AUTO_FREE char *owned = text,
                   *spelled = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(9));
    json_decref(json);
    const char *line = self->settings->json ? spelled : owned;
    if (!line)
        return STATUS_OK;
    progress_clear(&self->progress);
    puts(line);
    TRY(output_flush());
    if (!self->file)
        return STATUS_OK;
    const bool is_written = fprintf(self->file, "%s\n", line) > 0 && fflush(self->file) == 0;
    return is_written ? STATUS_OK : file_cannot_write(self->settings->out);
}

int findings_open(struct findings *self, const struct settings *settings)
{
    const char *path = settings->out;
    *self = (struct findings){settings, .progress = progress_start("gradcheck")};
    if (!path)
        return STATUS_OK;
    struct stat facts;
    AUTO_FREE char *real = path_resolved(path);
    const bool is_stream = stat(path, &facts) == 0 && !S_ISREG(facts.st_mode);
    if (is_stream || staged_open(&self->table, real) == STATUS_OK)
        self->file = fopen(is_stream ? path : self->table.partial_path, "we");
    return self->file ? STATUS_OK : REFUSE("cannot write %s: %m; choose another --out", path);
}

int findings_begin(struct findings *self)
{
    return findings_put(self,
                        text_printf("%-5s  %-50s  %13s  %13s  %7s  %7s  %5s", "layer", "variable",
                                    "backward", "differences", "error", "step", "flips"),
                        NULL);
}

int findings_add(struct findings *self, int layer, const char *variable,
                 const struct derivatives *comparison)
{
    const bool agrees = comparison->error <= self->settings->tolerance;
    self->count++;
    self->failed += !agrees;
    self->flipped += comparison->flips > 0;
    self->worst = fmax(self->worst, comparison->error);

    json_t *row =
        json_pack("{s:o, s:s, s:b}", "layer", layer < 0 ? json_null() : json_integer(layer),
                  "variable", variable, "agrees", agrees);
    field_set_real(row, "analytic", comparison->analytic);
    field_set_real(row, "numeric", comparison->numeric);
    field_set_real(row, "error", comparison->error);
    field_set_real(row, "step", comparison->step);
    field_set_size(row, "flips", comparison->flips);
    AUTO_FREE char *place = layer < 0 ? text_printf("all") : text_printf("%d", layer);
    return findings_put(self,
                        text_printf("%-5s  %-50s  %13.6e  %13.6e  %7.1e  %7.1e  %5zu%s", place,
                                    variable, comparison->analytic, comparison->numeric,
                                    comparison->error, comparison->step, comparison->flips,
                                    agrees ? "" : "  WRONG"),
                        row);
}

int findings_summarise(struct findings *self)
{
    const double tolerance = self->settings->tolerance;
    json_t *summary = json_pack("{s:b, s:f}", "passed", !self->failed, "tolerance", tolerance);
    field_set_size(summary, "checks", self->count);
    field_set_size(summary, "failed", self->failed);
    field_set_size(summary, "checks_with_flips", self->flipped);
    field_set_real(summary, "worst_error", self->worst);
    return findings_put(
        self,
        text_printf("%s: %zu of %zu checks agree to %g; the worst error is %.1e. In %zu, "
                    "routing was held against a flip.",
                    self->failed ? "FAILED" : "Passed", self->count - self->failed, self->count,
                    tolerance, self->worst, self->flipped),
        summary);
}

int findings_close(struct findings *self, int status)
{
    progress_clear(&self->progress);
    if (self->file)
        fclose(self->file);
    return staged_finish(&self->table, status);
}
