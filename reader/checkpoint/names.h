/* The tensors that a checkpoint stores, by name and by number. */
#pragma once

#include "proto/formats/safetensors.h"
#include "proto/model/family.h"

/* A role may be several tensors. */
enum tensor_part { PART_VALUES, PART_SCALES, PART_BIAS, PART_COUNT };

struct tensor_id {
    size_t layer, expert; /* 0 where they do not apply */
    enum role role;
    enum tensor_part part;
};

/* Numbers are below tensor_number_limit(), the dense ones first, and leave gaps. */
size_t tensor_number_limit(const struct shape *shape);
size_t tensor_dense_limit(const struct shape *shape);
size_t tensor_number(const struct shape *shape, struct tensor_id id);
/* False for a gap. Where FP8 is allowed every linear map counts as having scales: only the shards
   tell which do. */
bool tensor_numbered(const struct shape *shape, size_t number, struct tensor_id *id);

/* As stored: packed codes count in bytes or words. No rows: the model has no such tensor. */
struct extent tensor_extent(const struct shape *shape, struct tensor_id id);
/* The axes that a release gives it. Returns how many. */
size_t tensor_axes(const struct shape *shape, struct tensor_id id, size_t axes[TENSOR_AXES_LIMIT]);
/* Those of the tensor that holds it and what follows it. `spelling` may be NULL. */
size_t tensor_stored_axes(const struct shape *shape, struct tensor_id id,
                          const struct tensor_spelling *spelling, size_t axes[TENSOR_AXES_LIMIT]);

/* DTYPE_MXFP4 or DTYPE_INT4 where the role has codes of four bits, and otherwise DTYPE_OTHER. */
static inline enum dtype role_packing(const struct shape *shape, enum role role)
{
    return !role_is_expert(role) ? DTYPE_OTHER
           : shape->mxfp4        ? DTYPE_MXFP4
           : shape->int4         ? DTYPE_INT4
                                 : DTYPE_OTHER;
}

static inline bool role_may_be_fp8(const struct shape *shape, enum role role)
{
    return shape_allows_fp8(shape) && role_is_linear(role);
}

/* The type that a release stores it in. DTYPE_OTHER for scales that the matrix does not need. */
enum dtype tensor_published_dtype(const struct shape *shape, struct tensor_id id);

/* The caller frees. */
char *tensor_id_name(const struct shape *shape, struct tensor_id id);

enum name_kind {
    NAME_NEEDED,
    NAME_FOREIGN,    /* the vision tower's, say */
    NAME_UNEXPECTED, /* inside the language model, but the config has no place for it */
};

/* If the tensor holds several, *id is the first. */
enum name_kind tensor_id_parse(const struct shape *shape, const char *name, struct tensor_id *id);
/* NULL for a role's own name. */
const struct tensor_spelling *tensor_spelling_of(const struct shape *shape, const char *name);
