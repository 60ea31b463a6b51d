#include "compute/sweep/half.h"

struct half half_carve(struct workspace *workspace, const struct shape *shape,
                       const struct layout *layout, size_t half, size_t rows)
{
    struct half room = {.residual = residual_carve(workspace, shape, layout, half)};
    room.x = workspace_rows(workspace, rows, shape->hidden);
    room.stream = workspace_rows(workspace, rows, shape->hidden);
    room.dx = workspace_rows(workspace, layout->backward ? rows : 0, shape->hidden);
    for (size_t which = 0; which < 2; which++)
        room.narrow[which] = workspace_rows(workspace, rows, layout->rank);
    return room;
}

int half_read_gradient(const struct half *half, struct chunk chunk)
{
    return scratch_read(&half->residual.engine->scratch, SHEET_GRADIENT, half->residual.half + 1,
                        chunk.first, top(half->stream, chunk.count));
}
