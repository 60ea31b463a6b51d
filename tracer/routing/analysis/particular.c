#include "tracer/routing/analysis/particular.h"

#include "proto/util/alloc.h"
#include "tracer/routing/analysis/table.h"
#include "tracer/routing/analysis/token_habits.h"

enum { TOKENS_SHOWN = 3 };
static const double LEAST_LEAD = 1e-9; /* below which it is rounding */

static int spell_favourites(const struct token_group *group, size_t layer, size_t expert,
                            GString *list)
{
    if (!group->tokens.spellings)
        return STATUS_OK;
    AUTO_RECORD struct routing_record record = {0};
    TRY(trace_read(&group->trace, layer, &record));
    AUTO_FREE struct ranked *favourites = find_favourites(group, &record, TOKENS_SHOWN);
    const struct ranked *own = favourites + expert * TOKENS_SHOWN;
    for (size_t i = 0; i < TOKENS_SHOWN && own[i].score > 0; i++) {
        AUTO_FREE char *text = traced_text(&group->tokens, trace_place(&group->trace, own[i].item));
        g_string_append_printf(list, "%s⟦%s⟧", i ? " " : "", text);
    }
    return STATUS_OK;
}

static int add_expert(const struct trace_profile *profile, const struct ranked *expert,
                      json_t *study)
{
    const double top_k = (double)profile->group.trace.top_k;
    const double share = profile_share(profile, expert->item, expert->detail);
    g_autoptr(GString) tokens = g_string_new(NULL);
    TRY(spell_favourites(&profile->group, expert->item, expert->detail, tokens));
    table_add(study, TABLE_PARTICULAR, TEXTS(profile_name(profile), tokens->str),
              NUMBERS((double)expert->item, (double)expert->detail, top_k * share,
                      top_k * fmax(share - expert->score, 0)));
    return STATUS_OK;
}

int find_particular_experts(const struct trace_profile *profiles, size_t count, size_t top,
                            json_t *study)
{
    AUTO_FREE struct ranked *best = allocate(count * top, sizeof *best);
    const struct layer_list layers = profiles_common_layers(profiles, count);
    for (const size_t *layer = layers.at; layer < layers.at + layers.count; layer++) {
        AUTO_FREE double *totals = profiles_total_shares(profiles, count, *layer);
        for (size_t i = 0; i < count; i++)
            for (size_t expert = 0; expert < profiles->group.trace.experts; expert++) {
                const double own = profile_share(&profiles[i], *layer, expert);
                const double lead = own - (totals[expert] - own) / (double)(count - 1);
                if (lead > LEAST_LEAD)
                    ranking_offer(best + i * top, top, (struct ranked){lead, *layer, expert});
            }
    }
    json_object_set_new(study, TABLES[TABLE_PARTICULAR].name, json_array());
    for (size_t i = 0; i < count * top; i++)
        if (best[i].score > 0)
            TRY(add_expert(&profiles[i / top], &best[i], study));
    return STATUS_OK;
}
