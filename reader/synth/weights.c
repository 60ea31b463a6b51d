#include "reader/synth/weights.h"

#include "proto/util/alloc.h"
#include "proto/util/random.h"

#include <math.h>
#include <xxhash.h>

static const uint64_t EACH_BYTE = 0x0101010101010101U, EACH_HALF = 0x0001000100010001U;
/* Root mean squares: of a bf16 spread over four octaves from 1, and of random MXFP4 codes under
   scales of 1 and 2. */
static const double FOUR_OCTAVES_RMS = 7.04, MXFP4_RMS = 4.63, INT4_RMS = 4.64;

struct value_range {
    double low, high;
};

static const struct value_range RANGES[ROLE_COUNT] = {
    [ROLE_Q_CONV] = {-0.8, 0.8}, [ROLE_K_CONV] = {-0.8, 0.8}, [ROLE_V_CONV] = {-0.8, 0.8},
    [ROLE_A_LOG] = {-0.4, 0.8},  [ROLE_DT_BIAS] = {-6, 0},    [ROLE_ROUTER_BIAS] = {-1e-3, 1e-3},
};
static const struct value_range NORM_RANGE = {0.9, 1.1}, NEAR_ZERO = {-0.02, 0.02};

bool weights_are_large(struct tensor_id id)
{
    return (role_is_linear(id.role) && id.role != ROLE_ROUTER) || id.role == ROLE_HEAD;
}

/* A matrix's output for an input of size 1, or 0 for what is not a matrix. What a branch adds to
   the stream is small: much of it is alike for all tokens, and would herd them to few experts. */
static double gain_of(const struct shape *shape, enum role role, size_t columns)
{
    switch (role) {
    case ROLE_EXPERT_DOWN:
        return shape->latent ? 1 : 0.05;
    case ROLE_O:
    case ROLE_DELTA_OUT:
    case ROLE_MLP_DOWN:
    case ROLE_LATENT_UP:
    case ROLE_SHARED_DOWN:
        return 0.05;
    case ROLE_ATTENTION_RES_PROJ:
    case ROLE_MLP_RES_PROJ:
    case ROLE_OUTPUT_RES_PROJ:
        return 0.3;
    case ROLE_EMBEDDING:
        return sqrt((double)columns);
    default:
        return role_is_linear(role) || role == ROLE_HEAD ? 1 : 0;
    }
}

/* Eight bytes for each random number, which is what makes synth as fast as its disk. */
static void fill_bits(uint64_t state, uint64_t mask, uint64_t base, uint8_t *data, size_t bytes)
{
    size_t done = 0;
    for (; done + sizeof state <= bytes; done += sizeof state) {
        const uint64_t word = (random_next(&state) & mask) + base;
        memcpy(data + done, &word, sizeof word);
    }
    const uint64_t last = (random_next(&state) & mask) + base;
    memcpy(data + done, &last, bytes - done);
}

static struct value_range range_of(const struct shape *shape, struct tensor_id id, double rms)
{
    if (id.part == PART_SCALES) {
        const double scale = rms / (role_packing(shape, id.role) ? INT4_RMS : FOUR_OCTAVES_RMS);
        return (struct value_range){0.9 * scale, 1.1 * scale};
    }
    if (RANGES[id.role].low != 0)
        return RANGES[id.role];
    return id.part == PART_BIAS || (shape->norms_add_one && id.role != ROLE_O_NORM) ? NEAR_ZERO
                                                                                    : NORM_RANGE;
}

static void fill_uniform(const struct shape *shape, struct tensor_id id, struct value_range range,
                         uint64_t state, size_t first, uint8_t *data, size_t bytes)
{
    const enum dtype dtype = tensor_published_dtype(shape, id);
    const size_t size = dtype_bytes(dtype);
    for (size_t done = 0; done < bytes; done += size) {
        const bool is_padding = id.role == ROLE_A_LOG && (first + done) / size >= shape->kda_heads;
        const float value =
            is_padding ? 0 : (float)(range.low + (range.high - range.low) * random_unit(&state));
        const uint16_t half = bf16_from_float(value);
        memcpy(data + done, dtype == DTYPE_F32 ? (const void *)&value : &half, size);
    }
}

void weights_fill(const struct shape *shape, struct tensor_id id, uint64_t seed, size_t first,
                  uint8_t *data, size_t bytes)
{
    const uint64_t where[] = {id.layer, id.expert, id.role, id.part, first};
    const uint64_t state = XXH3_64bits_withSeed(where, sizeof where, seed);
    const size_t columns = role_extent(shape, id.layer, id.role).columns;
    const double rms = gain_of(shape, id.role, columns) / sqrt((double)columns);
    const enum dtype dtype = tensor_published_dtype(shape, id);
    if (rms == 0 || (id.part != PART_VALUES && dtype != DTYPE_U8)) {
        fill_uniform(shape, id, range_of(shape, id, rms), state, first, data, bytes);
    } else if (id.part == PART_SCALES) {
        const uint64_t scale = (uint64_t)lround(127 + log2(rms / MXFP4_RMS));
        fill_bits(state, EACH_BYTE, scale * EACH_BYTE, data, bytes);
    } else if (role_packing(shape, id.role)) {
        fill_bits(state, UINT64_MAX, 0, data, bytes);
    } else if (dtype == DTYPE_F8_E4M3) {
        fill_bits(state, 0x9f * EACH_BYTE, 0x38 * EACH_BYTE, data, bytes); /* four octaves from 1 */
    } else {
        /* A random sign, fraction and two bits of exponent, on top of the least value. */
        const uint64_t least = bf16_from_float((float)(rms / FOUR_OCTAVES_RMS));
        fill_bits(state, 0x81ff * EACH_HALF, least * EACH_HALF, data, bytes);
    }
}
