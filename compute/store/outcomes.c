#include "compute/store/outcomes.h"

#include "proto/util/alloc.h"

enum { OUTCOME_ROW_FLOATS = 64 };

size_t outcome_rows(size_t bytes)
{
    return divide_up(bytes, OUTCOME_ROW_FLOATS * sizeof(float));
}

int outcome_write(struct scratch *outcomes, struct outcome_place place, const void *data,
                  size_t bytes)
{
    AUTO_FREE float *rows = allocate(outcome_rows(bytes) * OUTCOME_ROW_FLOATS, sizeof *rows);
    memcpy(rows, data, bytes);
    outcomes->salt = place.key + bytes;
    return scratch_write(outcomes, SHEET_OUTCOME, place.file, place.first_row,
                         rows_of(rows, outcome_rows(bytes), OUTCOME_ROW_FLOATS));
}

bool outcome_read(struct scratch *outcomes, struct outcome_place place, void *data, size_t bytes)
{
    AUTO_FREE float *rows = allocate(outcome_rows(bytes) * OUTCOME_ROW_FLOATS, sizeof *rows);
    outcomes->salt = place.key + bytes;
    if (scratch_read(outcomes, SHEET_OUTCOME, place.file, place.first_row,
                     rows_of(rows, outcome_rows(bytes), OUTCOME_ROW_FLOATS)) != STATUS_OK)
        return false;
    memcpy(data, rows, bytes);
    return true;
}
