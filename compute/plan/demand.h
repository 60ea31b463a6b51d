/* What a job asks of the machine, for any choice of batch: memory, scratch and time. */
#pragma once

#include "compute/backend/backend.h"
#include "compute/model/precision.h"
#include "proto/run/job.h"

/* What is left of a batch once its rows share their beginnings. */
struct computed {
    double filling;        /* the share of its size that whole rows take */
    double tokens, labels; /* as shares of those */
    double length;         /* twice the keys that a token sees, in the mean */
    double past_keys;      /* that are fetched for each token */
};

/* Facts of the job, and last what its layout adds to them. */
struct workload {
    const struct job *job;
    struct shape shape;
    size_t lowest_layer;  /* of the backward; the number of layers if there is none */
    size_t cached_layers; /* a sweep starts above them, or if it fills the cache, runs only them */
    bool fills_cache;
    bool measures_steps; /* it takes the orthogonal rule */
    bool bf16_activations;
    bool scratch_in_memory, run_in_memory; /* on a RAM disk */
    struct precision precision;
    size_t device_host_bytes;
    double typical_length; /* of a sequence */
    double past_length;    /* tokens before a generated one */
    double aid_share;      /* tokens that ride along for the loss, for each that is its own */
    double probe_tokens;   /* that ride in the forward alone */
    double label_share;    /* of tokens */
    size_t generated_sequences, generated_tokens; /* answers, and the most in each */
    struct computed computed;
    size_t expert_tokens, kept_layers;
};

struct memory_bill {
    size_t programs, workspace, exchange;
    size_t files; /* on a RAM disk */
    size_t least_pool, comfortable_pool;
};

struct memory_bill demand_memory(const struct workload *work, const struct job_layout *layout);

struct scratch_bill {
    double peak, written; /* bytes, in one sweep */
};

struct scratch_bill demand_scratch(const struct workload *work, const struct job_layout *layout);
/* What a run's checkpoints and adapters take at most. */
double demand_checkpoint_bytes(const struct workload *work);

/* From a short probe of the products at the model's own widths. */
struct pass_speeds {
    double dense_flops;
    double expert_seconds, expert_row_seconds; /* one of an expert's products: fixed, and a row */
};

enum { PROBED_RANK = 16 };

struct speeds {
    struct pass_speeds forward, backward; /* as in struct precision */
    double processor_flops; /* of floats on the processor, whatever runs the products */
    double walk_seconds;    /* for one value to pass through an adapter of PROBED_RANK */
};

struct speeds speeds_probe(const struct workload *work, const struct backend *backend);

/* Of a processor that is not at hand, from its rate of products in fp32. */
struct speeds speeds_described(const struct workload *work, double flops);

struct time_bill {
    double seconds;                   /* of one sweep, with reads and arithmetic overlapped */
    double arithmetic, reading;       /* each alone */
    double dense_reading, bytes_read; /* the dense weights' part of `reading`; all that is read */
    double other_stages;              /* their part of `seconds`, which a plan adds to a step */
    double loading; /* added to the first sweep alone, by weights that then stay in memory */
};

struct time_bill demand_time(const struct workload *work, const struct speeds *speeds,
                             double tokens, size_t pool_bytes);

/* Room in the pool for a layer's two dense units. */
size_t workload_attention_bytes(const struct workload *work, size_t layer);
size_t workload_feed_bytes(const struct workload *work, size_t layer);
