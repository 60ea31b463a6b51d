/* What lazylora makes in places that users name, and how each is known again: by its contents, or
   by a name with a random part. Whatever any release wrote is recognised. */
#pragma once

#include <stdbool.h>

enum artifact {
    ARTIFACT_DUMP,
    ARTIFACT_GENERATION_LOG,
    ARTIFACT_GRADCHECK_TABLE,
    ARTIFACT_REPORT,
    ARTIFACT_TRUNK,
    ARTIFACT_TRACE_FILE, /* trace.json, trace.bin or SHA256SUMS */
    ARTIFACT_JOB_RECORD, /* run.json, or a draft of it */
    ARTIFACT_SOCKETS_NOTE,
    ARTIFACT_DRAFT,     /* RUN/draft */
    ARTIFACT_TOKENS,    /* a folder of token files */
    ARTIFACT_CACHE,     /* a folder of caches */
    ARTIFACT_SCRATCH,   /* lazylora-run.ID... */
    ARTIFACT_TEMPORARY, /* lazylora-job.PID.ID, lazylora-sockets.PID.XXXXXX or lazylora-eval.ID */
};

/* A link is never an artifact. */
bool artifact_is_at(enum artifact artifact, const char *path);
/* "a dump" */
const char *artifact_name(enum artifact artifact);
