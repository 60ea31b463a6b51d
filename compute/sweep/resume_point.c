#include "compute/sweep/resume_point.h"

#include "proto/util/alloc.h"

/* Two rows take turns, so that a torn write leaves the resume point before it. */
enum { POINT_ROWS = 2, POINT_FLOATS = sizeof(struct resume_point) / sizeof(float) };
enum { SHORT_BYTES = offsetof(struct resume_point, trained_preferences) };
/* Each has a file of its own. */
static const size_t WIDTHS[] = {SHORT_BYTES / sizeof(float), POINT_FLOATS};

_Static_assert(SHORT_BYTES == 856, "a resume point is stored as it is: raise SCRATCH_FORMAT");

int resume_point_save(struct resume_point *point, struct scratch *scratch, bool durable)
{
    static const char ZEROS[sizeof *point - SHORT_BYTES];
    float row[POINT_FLOATS];
    point->serial++;
    memcpy(row, point, sizeof row);
    const size_t file = memcmp((const char *)row + SHORT_BYTES, ZEROS, sizeof ZEROS) != 0;
    TRY(scratch_write(scratch, SHEET_RESUME_POINT, file, point->serial % POINT_ROWS,
                      rows_of(row, 1, WIDTHS[file])));
    return scratch_settle(scratch, durable);
}

void resume_point_load(struct resume_point *point, struct scratch *scratch)
{
    *point = (struct resume_point){0};
    for (size_t i = 0; i < COUNT_OF(WIDTHS) * POINT_ROWS; i++) {
        float row[POINT_FLOATS] = {0};
        struct resume_point stored;
        if (scratch_read(scratch, SHEET_RESUME_POINT, i / POINT_ROWS, i % POINT_ROWS,
                         rows_of(row, 1, WIDTHS[i / POINT_ROWS])) != STATUS_OK)
            continue;
        memcpy(&stored, row, sizeof row);
        if (stored.serial > point->serial)
            *point = stored;
    }
}
