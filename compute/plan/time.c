/* How long a sweep takes. In each layer, the disk can run ahead of attention only as far as the
   pool has room; after that, the slower of the disk and the experts' arithmetic sets the pace. */
#include "compute/model/attention/block.h"
#include "compute/plan/demand.h"
#include "proto/util/alloc.h"

#include <math.h>

/* Fitted to the profile of `lazylora bench`. */
/* Norms, activations, routing and scratch, as walks over what enters and leaves the products. In a
   narrow model they take a third of the time. */
static const double FORWARD_WALKS = 4, BACKWARD_WALKS = 6, BACKWARD_ADAPTER_WALKS = 3;
static const double WIDENING_OPERATIONS = 24; /* a dense weight costs this much however few rows */
static const double LAYER_SECONDS = 1e-3, UNIT_SECONDS = 4e-5; /* files and messages */
/* Of the pool, what still holds the top layers when the backward comes to them, or the bottom
   ones when the next step does. */
static const double TURNAROUND_SHARE = 0.6;

struct estimate {
    const struct workload *work;
    const struct speeds *speeds;
    double tokens, pool;
    double expert_rate, dense_rate;
    bool dense_is_apart; /* on a disk of its own */
    double unread_share; /* of a layer, what the pool does not already hold */
    struct time_bill bill;
};

static double parameters(const struct shape *shape, size_t layer, uint64_t roles)
{
    double count = 0;
    FOR_EACH_ROLE (role, roles) {
        const struct extent extent = role_extent(shape, layer, role);
        count += role_is_linear(role) ? (double)(extent.rows * extent.columns) : 0;
    }
    return count;
}

/* For one row. */
static double walking_seconds(const struct estimate *self, size_t layer, uint64_t roles,
                              bool backward)
{
    const struct job *job = self->work->job;
    double walked = 0;
    FOR_EACH_ROLE (role, roles) {
        const struct extent extent = role_extent(&self->work->shape, layer, role);
        if (!role_is_linear(role) || !extent.rows || !extent.columns)
            continue;
        double walks = backward ? BACKWARD_WALKS : FORWARD_WALKS;
        for (size_t i = 0; i < job->adapter_count; i++)
            if (adapter_targets(&job->adapters[i].spec, layer, role))
                walks += (backward ? BACKWARD_ADAPTER_WALKS : 1) *
                         (double)job->adapters[i].spec.rank /
                         (double)(PROBED_RANK * job->adapter_count);
        walked += walks * (double)(extent.rows + extent.columns);
    }
    return walked * self->speeds->walk_seconds;
}

static double dense_seconds(const struct estimate *self, double parameter_count,
                            const struct pass_speeds *speeds)
{
    return parameter_count * (2 * self->tokens + WIDENING_OPERATIONS) / speeds->dense_flops;
}

static double mixing_seconds(const struct estimate *self, size_t layer, bool backward)
{
    const struct shape *shape = &self->work->shape;
    const struct workload *work = self->work;
    const double operations =
        attention_block_of(shape, layer)->operations(shape, work->computed.length, backward);
    /* Latent attention expands the keys of a past for each call: going back, twice and transposed.
     */
    const double keys = work->past_length > 0
                            ? fmin(work->past_length, (double)(MLA_FOLDED_KEYS * shape->mla_heads))
                            : (backward ? 3 : 1) * work->computed.past_keys;
    const struct pass_speeds *speeds = backward ? &self->speeds->backward : &self->speeds->forward;
    return self->tokens *
           (operations / self->speeds->processor_flops +
            2 * keys * parameters(shape, layer, ROLE_BIT(ROLE_KV_B)) / speeds->dense_flops);
}

/* `alone` is arithmetic that needs no expert; `beside` can go on while they are read. */
static void add_phase(struct estimate *self, double alone, double beside, double dense_bytes,
                      double expert_bytes)
{
    const double dense = dense_bytes / self->dense_rate, experts = expert_bytes / self->expert_rate;
    const double room = fmax(0, self->pool - dense_bytes) / self->expert_rate;
    const double reading = self->dense_is_apart ? fmax(dense, experts) : dense + experts;
    const double ahead = fmin(alone, room + (self->dense_is_apart ? 0 : dense));
    self->bill.seconds += LAYER_SECONDS + alone + fmax(beside, reading - ahead);
    self->bill.arithmetic += LAYER_SECONDS + alone + beside;
    self->bill.reading += reading;
    self->bill.dense_reading += self->dense_is_apart ? 0 : dense;
    self->bill.bytes_read += dense_bytes + expert_bytes;
}

/* A real router has favourites. The share of a layer's experts that a batch touches, by its picks
   for each expert: from Kimi K3's traces of 1 to 1,024 tokens, and assumed beyond them. */
static const struct {
    double picks, share;
} SKEW[] = {{1 / 56.0, 16 / 896.0},    {16 / 56.0, 116 / 896.0},  {64 / 56.0, 263 / 896.0},
            {128 / 56.0, 379 / 896.0}, {256 / 56.0, 478 / 896.0}, {1024 / 56.0, 0.85},
            {4096 / 56.0, 0.97},       {8192 / 56.0, 1}};

/* In a straight line between logarithms. */
static double skewed_share(double picks)
{
    size_t next = 1;
    while (next + 1 < COUNT_OF(SKEW) && SKEW[next].picks < picks)
        next++;
    const double along =
        log(picks / SKEW[next - 1].picks) / log(SKEW[next].picks / SKEW[next - 1].picks);
    return SKEW[next - 1].share * pow(SKEW[next].share / SKEW[next - 1].share, along);
}

/* No fewer than one token picks, and no more than an even router would touch, in each round. */
static double experts_touched(const struct estimate *self, size_t layer)
{
    const struct shape *shape = &self->work->shape;
    if (!shape_has_experts(shape, layer))
        return 0;
    const double each = (double)shape->top_k / (double)shape->experts;
    const double most = (double)self->work->expert_tokens,
                 rounds = most > 0 ? fmax(1, ceil(self->tokens / most)) : 1,
                 tokens = self->tokens / rounds;
    return rounds * (double)shape->experts *
           fmin(1 - pow(1 - each, tokens), fmax(each, skewed_share(each * tokens)));
}

static double dense_bytes_of(const struct workload *work, size_t layer)
{
    return (double)(workload_attention_bytes(work, layer) + workload_feed_bytes(work, layer));
}

/* The model without the layers below `first`. */
static double bytes_from(const struct workload *work, size_t first)
{
    const double experts = (double)(work->shape.experts * work->job->model.unit_bytes.expert);
    double bytes = (double)work->job->model.bytes;
    for (size_t layer = 0; layer < first; layer++)
        bytes -=
            dense_bytes_of(work, layer) + (shape_has_experts(&work->shape, layer) ? experts : 0);
    return bytes;
}

/* The backward recomputes each product but a branch's last, and takes each transposed. */
static void add_layer(struct estimate *self, size_t layer, bool backward)
{
    const struct shape *shape = &self->work->shape;
    const uint64_t shared_roles = ROLES_FROM(ROLE_SHARED_GATE, ROLE_SHARED_DOWN),
                   serial_roles = (ATTENTION_ROLES | FEED_ROLES) & ~shared_roles,
                   once = ROLE_BIT(ROLE_O) | ROLE_BIT(ROLE_DELTA_OUT) |
                          ROLES_FROM(ROLE_MLP_DOWN, ROLE_ROUTER) | ROLE_BIT(ROLE_LATENT_UP);
    double serial = parameters(shape, layer, serial_roles),
           shared = parameters(shape, layer, shared_roles);
    if (backward) {
        serial = 2 * serial - parameters(shape, layer, once);
        shared *= 5.0 / 3;
    }
    const double touched = experts_touched(self, layer),
                 picks = touched > 0 ? self->tokens * (double)shape->top_k : 0;
    const struct pass_speeds *speeds = backward ? &self->speeds->backward : &self->speeds->forward;
    const double routed = (backward ? 5 : 3) *
                          (touched * speeds->expert_seconds + picks * speeds->expert_row_seconds);
    const double walking_alone =
        self->tokens * walking_seconds(self, layer, serial_roles, backward);
    const double walking_beside =
        self->tokens * walking_seconds(self, layer, shared_roles, backward) +
        picks * walking_seconds(self, layer, EXPERT_ROLES, backward);
    add_phase(
        self,
        dense_seconds(self, serial, speeds) + mixing_seconds(self, layer, backward) + walking_alone,
        dense_seconds(self, shared, speeds) + routed + touched * UNIT_SECONDS + walking_beside,
        self->unread_share * dense_bytes_of(self->work, layer),
        self->unread_share * touched * (double)self->work->job->model.unit_bytes.expert);
}

static struct time_bill sweep_time(struct estimate self, size_t first, size_t end,
                                   double head_bytes)
{
    const struct workload *work = self.work;
    const struct shape *shape = &work->shape;
    const double trained = self.tokens,
                 forward = trained * (1 + work->aid_share) + work->probe_tokens;
    for (size_t layer = first; layer < end; layer++) {
        self.tokens = forward;
        add_layer(&self, layer, false);
        self.tokens = trained;
        if (layer >= work->lowest_layer)
            add_layer(&self, layer, true);
        if (layer >= work->lowest_layer && work->kept_layers && layer + work->kept_layers < end)
            add_layer(&self, layer, false);
    }
    if (work->fills_cache)
        return self.bill;
    self.tokens = forward * work->label_share * work->computed.labels / work->computed.tokens;
    const double weights = (double)(shape->vocabulary * shape->hidden);
    const double head =
        dense_seconds(&self, weights, &self.speeds->forward) +
        (work->lowest_layer < shape->layers ? dense_seconds(&self, weights, &self.speeds->backward)
                                            : 0);
    add_phase(&self, 0, head, head_bytes, 0);
    return self.bill;
}

struct time_bill demand_time(const struct workload *work, const struct speeds *speeds,
                             double tokens, size_t pool_bytes)
{
    const struct job *job = work->job;
    const struct shape *shape = &work->shape;
    struct estimate self = {.work = work,
                            .speeds = speeds,
                            .tokens = tokens * work->computed.tokens,
                            .pool = (double)pool_bytes,
                            .expert_rate = job->model.read_rate,
                            .dense_rate = job->model.dense_read_rate,
                            .dense_is_apart = job->settings.trunk != NULL,
                            .unread_share = 1};
    self.expert_rate = self.expert_rate > 0 ? self.expert_rate : self.dense_rate;
    const size_t first = work->fills_cache ? 0 : work->cached_layers,
                 end = work->fills_cache ? work->cached_layers : shape->layers;
    double dense_bytes = 0, expert_bytes = 0;
    for (size_t layer = first; layer < end; layer++) {
        dense_bytes += dense_bytes_of(work, layer);
        expert_bytes += experts_touched(&self, layer) * (double)work->job->model.unit_bytes.expert;
    }
    const bool resident = !work->fills_cache && self.pool >= bytes_from(work, first);
    const double head_bytes = (double)(divide_up(shape->vocabulary, job->units.head_rows) *
                                       work->job->model.unit_bytes.head);
    if (resident) {
        self.unread_share = 0;
        struct time_bill bill = sweep_time(self, first, end, 0);
        bill.loading =
            (dense_bytes + head_bytes) / self.dense_rate + expert_bytes / self.expert_rate;
        return bill;
    }
    if (work->lowest_layer >= shape->layers)
        return sweep_time(self, first, end, head_bytes);
    const double kept = fmin(1, TURNAROUND_SHARE * self.pool / (dense_bytes + expert_bytes));
    self.unread_share = 1 - kept;
    struct time_bill bill = sweep_time(self, first, end, head_bytes);
    self.unread_share = 1 - kept / 2; /* the first step's forward finds the pool empty */
    bill.loading = sweep_time(self, first, end, head_bytes).seconds - bill.seconds;
    return bill;
}
