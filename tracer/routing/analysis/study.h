/* The whole analysis of some traces. */
#pragma once

#include "proto/cli/command.h"
#include "tracer/routing/analysis/profile.h"

// clang-format off
#define ANALYSIS_FLAGS(FLAG) \
    FLAG(CHOICE, part, "all|prompt|answer|each", \
         "the tokens to use; each makes a group of a trace's prompts and one of its answers", \
         .fallback = "all") \
    FLAG(INTEGER, prefix, "N", "use only each group's first N tokens", .least = 1) \
    FLAG(INTEGER, top, "N", "entries in each list of particular experts, pairs or tokens", \
         .fallback = "5", .least = 1, .most = 100) \
    FLAG(REAL, massive, "X", "a norm is massive above X times its layer's median", \
         .fallback = "10", .least = 1) \
    FLAG(REAL, overload, "X", \
         "an expert is overloaded above X times an even share of the requests", .fallback = "3", \
         .least = 1) \
    FLAG(SWITCH, paired, \
         "take traces of equal length to be of one text, as when their ids were removed")
// clang-format on

DECLARE_FLAGS(analysis_flags, ANALYSIS_FLAGS)

struct analysis_options analysis_options_from(const struct analysis_flags *flags);

/* The groups of some traces, each under a name of its own. */
struct study {
    struct trace_profile *profiles;
    size_t count;
};

enum study_depth {
    STUDY_OPENED,   /* only `group` is set */
    STUDY_COUNTED,  /* and `counts` */
    STUDY_MEASURED, /* and all the rest */
};

#define AUTO_STUDY __attribute__((cleanup(study_close)))
/* Close the study even after a failure. */
int study_open(const json_t *folders, const struct analysis_options *options,
               enum study_depth depth, struct study *study);
void study_close(struct study *study);

/* Of a measured study: {"traces": [a section for each group], and the tables that compare them},
   which the caller releases even after a failure. */
int study_tables(const struct study *study, const struct analysis_options *options,
                 json_t **tables);
/* The same, from the folders. */
int study_traces(const json_t *folders, const struct analysis_options *options, json_t **tables);
