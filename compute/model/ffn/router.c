#include "compute/model/ffn/router.h"

#include "compute/kernels/rowwise.h"
#include "compute/kernels/team.h"
#include "compute/profile.h"

#include <math.h>

static const float SUM_EPSILON = 1e-20F;

static bool renormalizes(const struct shape *shape)
{
    return shape->renormalize && (shape->top_k > 1 || shape->softmax_router);
}

static float sum_of(const float *values, size_t count)
{
    float sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

float route_weight(const struct shape *shape, const float *route, size_t pick)
{
    const float *scores = route + shape->top_k;
    const float total = renormalizes(shape) ? sum_of(scores, shape->top_k) + SUM_EPSILON : 1;
    return scores[pick] / total * (float)shape->routed_scale;
}

void routes_unpack(const struct shape *shape, struct rows routes, uint32_t *experts, float *weights)
{
    for (size_t row = 0; row < routes.count; row++)
        for (size_t pick = 0; pick < shape->top_k; pick++) {
            *experts++ = route_expert(row_at(routes, row), pick);
            *weights++ = route_weight(shape, row_at(routes, row), pick);
        }
}

struct picking {
    const struct block_context *block;
    struct rows routes, logits;
};

/* A score that is not a number counts as the best, so that it reaches the stream and is noticed. */
static bool outranks(float a, float b)
{
    return isnan(a) ? !isnan(b) : a > b;
}

static void score(const struct shape *shape, float *logits)
{
    if (shape->softmax_router) {
        const float total =
            vector_exp_sum(logits, vector_max(logits, shape->experts), shape->experts);
        vector_scale(logits, 1 / total, logits, shape->experts);
        return;
    }
    for (size_t expert = 0; expert < shape->experts; expert++)
        logits[expert] = 1 / (1 + expf(-logits[expert]));
}

/* What the choice of one token's experts goes by. */
struct ballot {
    const float *scores, *bias; /* the second may be NULL */
    const bool *absent;         /* likewise */
};

static bool is_absent(struct ballot ballot, size_t expert)
{
    return ballot.absent && ballot.absent[expert];
}

static float standing_of(struct ballot ballot, size_t expert)
{
    return is_absent(ballot, expert)
               ? -INFINITY
               : ballot.scores[expert] + (ballot.bias ? ballot.bias[expert] : 0);
}

/* A bit for each group whose best two experts, together, are among the best. */
static uint64_t choose_groups(const struct shape *shape, struct ballot ballot)
{
    const size_t groups = shape->router_groups, size = shape->experts / groups;
    float merits[ROUTER_GROUP_LIMIT];
    for (size_t group = 0; group < groups; group++) {
        float best = -INFINITY, second = -INFINITY;
        for (size_t expert = group * size; expert < (group + 1) * size; expert++) {
            const float candidate = standing_of(ballot, expert);
            const bool leads = outranks(candidate, best);
            second = leads ? best : outranks(candidate, second) ? candidate : second;
            best = leads ? candidate : best;
        }
        merits[group] = best + second;
    }
    uint64_t chosen = 0;
    for (size_t group = 0; group < groups; group++) {
        size_t ahead = 0;
        for (size_t other = 0; other < groups; other++)
            ahead += other < group ? !outranks(merits[group], merits[other])
                                   : outranks(merits[other], merits[group]);
        chosen |= (uint64_t)(ahead < shape->chosen_groups) << group;
    }
    return chosen;
}

static bool is_eligible(const struct shape *shape, struct ballot ballot, uint64_t groups,
                        size_t expert)
{
    return !is_absent(ballot, expert) &&
           (groups == UINT64_MAX || groups >> (expert * shape->router_groups / shape->experts) & 1);
}

/* All of them, if there are none, or if too few experts are left in the best. */
static uint64_t eligible_groups(const struct shape *shape, struct ballot ballot)
{
    if (!shape->router_groups)
        return UINT64_MAX;
    const uint64_t chosen = choose_groups(shape, ballot);
    size_t left = 0;
    for (size_t expert = 0; ballot.absent && expert < shape->experts; expert++)
        left += is_eligible(shape, ballot, chosen, expert);
    return !ballot.absent || left >= shape->top_k ? chosen : UINT64_MAX;
}

static const bool *absent_for(const struct block_context *block, size_t row)
{
    const size_t set = block->absent_experts ? block->row_prunings[row] : 0;
    return set ? block->absent_experts +
                     ((set - 1) * block->shape->layers + block->layer) * block->shape->experts
               : NULL;
}

static void pick_experts(void *context, size_t row, size_t worker)
{
    (void)worker;
    const struct picking *picking = context;
    const struct shape *shape = picking->block->shape;
    const size_t top_k = shape->top_k;
    float *scores = row_at(picking->logits, row), *route = row_at(picking->routes, row);
    float *biased = route + top_k;
    const struct ballot ballot = {scores, picking->block->weights->vectors[ROLE_ROUTER_BIAS],
                                  absent_for(picking->block, row)};
    for (size_t expert = 0; ballot.absent && expert < shape->experts; expert++)
        scores[expert] = ballot.absent[expert] ? -INFINITY : scores[expert];
    score(shape, scores);
    const uint64_t groups = eligible_groups(shape, ballot);

    /* Candidates come in ascending order, so dropping the weakest keeps the picks sorted. */
    size_t count = 0, weakest = 0;
    for (size_t expert = 0; expert < picking->logits.width; expert++) {
        if (!is_eligible(shape, ballot, groups, expert))
            continue;
        const float candidate = standing_of(ballot, expert);
        if (count == top_k) {
            if (!outranks(candidate, biased[weakest]))
                continue;
            count--;
            memmove(route + weakest, route + weakest + 1, (count - weakest) * sizeof *route);
            memmove(biased + weakest, biased + weakest + 1, (count - weakest) * sizeof *route);
        }
        route[count] = (float)expert;
        biased[count++] = candidate;
        weakest = 0;
        for (size_t pick = 1; pick < count; pick++)
            weakest = outranks(biased[pick], biased[weakest]) ? weakest : pick;
    }
    for (size_t pick = 0; pick < top_k; pick++)
        biased[pick] = isfinite(biased[pick]) ? scores[route_expert(route, pick)] : NAN;
}

void router_forward(const struct block_context *block, struct rows routes, struct rows logits,
                    struct rows x)
{
    struct picking picking = {block, routes, top(logits, x.count)};
    linear_forward(block, ROLE_ROUTER, picking.logits, x, 0);
    team_run(x.count, pick_experts, &picking);
    profile_charge(ACTIVITY_ROUTING);
}

void router_backward(const struct block_context *block, struct rows dx, struct rows logits,
                     struct rows routes, struct rows agreements, struct rows x)
{
    /* With g = w dw and p the scores: dlogit = (g - p sum(g) / sum(p)), times 1 - p for a
       sigmoid. A softmax that is not renormalised sums p over all experts, and each of them has a
       gradient. */
    const size_t top_k = block->shape->top_k;
    const struct rows gradient = top(logits, routes.count);
    const bool weighs_all = router_weighs_all(block->shape);
    if (weighs_all)
        linear_forward(block, ROLE_ROUTER, gradient, x, 0);
    else
        rows_clear(gradient);
    for (size_t row = 0; row < routes.count; row++) {
        const float *route = row_at(routes, row), *scores = route + top_k,
                    *g = row_at(agreements, row);
        const float shared = renormalizes(block->shape)
                                 ? sum_of(g, top_k) / (sum_of(scores, top_k) + SUM_EPSILON)
                             : weighs_all ? sum_of(g, top_k)
                                          : 0;
        if (weighs_all) {
            score(block->shape, row_at(gradient, row));
            vector_scale(row_at(gradient, row), -shared, row_at(gradient, row), gradient.width);
        }
        for (size_t pick = 0; pick < top_k; pick++)
            row_at(gradient, row)[route_expert(route, pick)] =
                (block->shape->softmax_router ? 1 : 1 - scores[pick]) *
                (g[pick] - scores[pick] * shared);
    }
    profile_charge(ACTIVITY_ROUTING);
    linear_backward(block, ROLE_ROUTER, dx, gradient, x, PRODUCT_ADD);
}
