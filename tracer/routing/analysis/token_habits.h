/* Which experts each token id goes to. The group must have ids. */
#pragma once

#include "tracer/routing/analysis/group.h"
#include "tracer/routing/analysis/ranking.h"

/* The share of their experts that two occurrences have in common, among ids that recur. */
struct token_agreement {
    double same_token, any_tokens;
    double decided; /* how far the first is on the way from the second to 1 */
};
struct token_agreement measure_token_agreement(const struct token_group *group,
                                               const struct routing_record *record);

/* [experts, top]: the ids that each expert takes most often. The score is that count, the item the
   token among them that gave it the most weight, and the detail all of the id's occurrences. The
   caller frees. */
struct ranked *find_favourites(const struct token_group *group, const struct routing_record *record,
                               size_t top);
/* Adds them to the section, as the table of experts' tokens. */
void add_favourites(const struct token_group *group, const struct routing_record *record,
                    size_t top, json_t *section);
