#include "tracer/routing/analysis/group.h"

#include "proto/util/alloc.h"

static int read_trained(const struct trace *trace, float **trained)
{
    TRY(trace_read_values(trace, "trained", trained));
    if (!*trained)
        return REFUSE("%s does not say which tokens are answers; record it again, or leave out "
                      "--part",
                      trace->folder);
    return STATUS_OK;
}

static int choose_part(struct trace *trace, enum token_part part)
{
    AUTO_FREE float *trained = NULL;
    TRY(read_trained(trace, &trained));
    size_t count = 0;
    trace->chosen = allocate(trace->stored_tokens, sizeof *trace->chosen);
    for (size_t place = 0; place < trace->stored_tokens && count < trace->prefix; place++)
        if ((trained[place] > 0) == (part == PART_ANSWER))
            trace->chosen[count++] = (uint32_t)place;
    trace->prefix = trace->tokens = count;
    if (!count)
        return REFUSE("%s has no %s; leave out that trace, or --part", trace->folder,
                      part == PART_ANSWER ? "answer" : "prompt");
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++)
        if (trace->places[layer].tokens && trace->places[layer].tokens < trace->stored_tokens)
            return REFUSE("%s lacks some tokens at layer %zu; leave out --part", trace->folder,
                          layer);
    return STATUS_OK;
}

static void find_blocks(struct token_group *group, const size_t *row_ends)
{
    const size_t tokens = group->trace.tokens;
    const bool by_rows = group->rows >= LEAST_BLOCKS;
    group->blocks = by_rows ? size_min(group->rows, BLOCK_LIMIT) : size_min(tokens, LEAST_BLOCKS);
    for (size_t block = 1; block <= group->blocks; block++)
        group->block_ends[block - 1] = by_rows ? row_ends[block * group->rows / group->blocks - 1]
                                               : block * tokens / group->blocks;
}

static void find_rows(struct token_group *group)
{
    const struct trace *trace = &group->trace;
    AUTO_FREE size_t *row_ends = allocate(group->tokens.rows, sizeof *row_ends);
    size_t runs = 0;
    group->run_ends = allocate(trace->tokens, sizeof *group->run_ends);
    for (size_t end = 1, row = 0; end <= trace->tokens; end++) {
        const size_t place = trace_place(trace, end - 1);
        const size_t next = end < trace->tokens ? trace_place(trace, end) : SIZE_MAX;
        while (group->tokens.row_starts[row + 1] <= place)
            row++;
        const bool ends_row = next >= group->tokens.row_starts[row + 1];
        if (ends_row)
            row_ends[group->rows++] = end;
        if (ends_row || next > place + 1)
            group->run_ends[runs++] = end;
    }
    group->run_ends = reallocate(group->run_ends, runs, sizeof *group->run_ends);
    find_blocks(group, row_ends);
}

static void sort_by_id(struct token_group *group)
{
    const size_t tokens = group->trace.tokens;
    size_t largest = 0;
    for (size_t token = 0; token < tokens; token++)
        largest = size_max(largest, group_id(group, token));
    AUTO_FREE uint32_t *starts = allocate(largest + 2, sizeof *starts);
    for (size_t token = 0; token < tokens; token++)
        starts[group_id(group, token) + 1]++;
    for (size_t id = 0; id < largest; id++)
        starts[id + 1] += starts[id];
    group->by_id = allocate(tokens, sizeof *group->by_id);
    for (size_t token = 0; token < tokens; token++)
        group->by_id[starts[group_id(group, token)]++] = (uint32_t)token;
}

int group_open(const char *folder, size_t prefix, enum token_part part, struct token_group *group)
{
    *group = (struct token_group){.part = part};
    TRY(trace_open(folder, prefix, &group->trace));
    group->tokens = traced_tokens_take(&group->trace);
    if (part != PART_ALL)
        TRY(choose_part(&group->trace, part));
    find_rows(group);
    if (group->tokens.ids)
        sort_by_id(group);
    return STATUS_OK;
}

void group_close(struct token_group *group)
{
    free(group->run_ends);
    free(group->by_id);
    traced_tokens_free(&group->tokens);
    trace_close(&group->trace);
}

int group_has_both_parts(const char *folder, bool *has_both)
{
    __attribute__((cleanup(group_close))) struct token_group group = {0};
    TRY(group_open(folder, 0, PART_ALL, &group));
    AUTO_FREE float *trained = NULL;
    TRY(read_trained(&group.trace, &trained));
    size_t answers = 0;
    for (size_t place = 0; place < group.trace.tokens; place++)
        answers += trained[place] > 0;
    *has_both = answers > 0 && answers + group.rows < group.trace.tokens;
    return STATUS_OK;
}

size_t group_id_end(const struct token_group *group, size_t first)
{
    const uint32_t id = group_id(group, group->by_id[first]);
    size_t last = first;
    for (size_t end = group->trace.tokens; end - last > 1;) {
        const size_t middle = (last + end) / 2;
        *(group_id(group, group->by_id[middle]) == id ? &last : &end) = middle;
    }
    return last + 1;
}
