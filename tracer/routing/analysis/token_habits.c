#include "tracer/routing/analysis/token_habits.h"

#include "proto/util/alloc.h"
#include "tracer/routing/analysis/table.h"

/* The requests of one id after another. */
struct habit {
    const struct token_group *group;
    const struct routing_record *record;
    size_t next; /* in by_id */
    size_t occurrences, used_count;
    uint16_t used[EXPERT_LIMIT];
    /* For each expert in use. */
    uint32_t counts[EXPERT_LIMIT], heaviest[EXPERT_LIMIT]; /* an index of the record */
};

static struct habit *habit_start(const struct token_group *group,
                                 const struct routing_record *record)
{
    struct habit *habit = allocate(1, sizeof *habit);
    habit->group = group;
    habit->record = record;
    return habit;
}

static void add_occurrence(struct habit *habit, size_t token)
{
    const struct routing_record *record = habit->record;
    habit->occurrences++;
    for (size_t at = token * record->top_k; at < (token + 1) * record->top_k; at++) {
        const uint16_t expert = record->ids[at];
        const bool is_new = habit->counts[expert]++ == 0;
        if (is_new)
            habit->used[habit->used_count++] = expert;
        /* Halves that are not negative rise with their bits. */
        if (is_new ||
            (int16_t)record->weights[at] > (int16_t)record->weights[habit->heaviest[expert]])
            habit->heaviest[expert] = (uint32_t)at;
    }
}

static bool habit_next(struct habit *habit)
{
    while (habit->used_count > 0)
        habit->counts[habit->used[--habit->used_count]] = 0;
    habit->occurrences = 0;
    if (habit->next == habit->group->trace.tokens)
        return false;
    for (const size_t end = group_id_end(habit->group, habit->next); habit->next < end;
         habit->next++)
        if (habit->group->by_id[habit->next] < habit->record->tokens)
            add_occurrence(habit, habit->group->by_id[habit->next]);
    return true;
}

struct token_agreement measure_token_agreement(const struct token_group *group,
                                               const struct routing_record *record)
{
    AUTO_FREE struct habit *habit = habit_start(group, record);
    AUTO_FREE double *totals = allocate(group->trace.experts, sizeof *totals);
    double tokens = 0, same = 0, any = 0;
    while (habit_next(habit)) {
        if (habit->occurrences < 2)
            continue;
        double pairs = 0;
        for (size_t i = 0; i < habit->used_count; i++) {
            const double count = habit->counts[habit->used[i]];
            pairs += count * (count - 1);
            totals[habit->used[i]] += count;
        }
        same += pairs / (double)(habit->occurrences - 1);
        tokens += (double)habit->occurrences;
    }
    for (size_t expert = 0; expert < group->trace.experts; expert++)
        any += totals[expert] * (totals[expert] - 1);
    const double requests = tokens * (double)record->top_k;
    same /= requests;
    any /= requests * (tokens - 1);
    return (struct token_agreement){same, any, any < 1 ? (same - any) / (1 - any) : NAN};
}

struct ranked *find_favourites(const struct token_group *group, const struct routing_record *record,
                               size_t top)
{
    AUTO_FREE struct habit *habit = habit_start(group, record);
    struct ranked *favourites = allocate(group->trace.experts * top, sizeof *favourites);
    while (habit_next(habit))
        for (const uint16_t *expert = habit->used; expert < habit->used + habit->used_count;
             expert++)
            ranking_offer(favourites + *expert * top, top,
                          (struct ranked){habit->counts[*expert],
                                          habit->heaviest[*expert] / record->top_k,
                                          habit->occurrences});
    return favourites;
}

void add_favourites(const struct token_group *group, const struct routing_record *record,
                    size_t top, json_t *section)
{
    AUTO_FREE struct ranked *favourites = find_favourites(group, record, top);
    for (size_t expert = 0; expert < group->trace.experts; expert++)
        for (const struct ranked *one = favourites + expert * top;
             one < favourites + (expert + 1) * top && one->score > 0; one++) {
            const size_t place = trace_place(&group->trace, one->item);
            AUTO_FREE char *text = traced_text(&group->tokens, place);
            AUTO_FREE char *context =
                group->tokens.spellings ? traced_context(&group->tokens, place) : NULL;
            table_add(section, TABLE_EXPERT_TOKENS,
                      TEXTS(group->trace.name, text, context ? context : ""),
                      NUMBERS((double)record->layer, (double)expert, group->tokens.ids[place],
                              one->score, one->score / (double)one->detail));
        }
}
