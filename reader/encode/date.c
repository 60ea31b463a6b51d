#include "reader/encode/date.h"

#include "reader/chat/date.h"
#include "reader/tokenizer/tokenizer.h"

enum { ADAPTER_DEPTH = 3 /* RUN/variants/NAME/adapter */ };

/* The date of the run that a folder is, or lies in; or NULL. */
static const char *date_around(const char *inner)
{
    AUTO_FREE char *folder = inner ? realpath(inner, NULL) : NULL;
    for (int depth = 0; folder && depth <= ADAPTER_DEPTH && strchr(folder, '/'); depth++) {
        AUTO_JOB struct job run = {0};
        if (job_open(folder, &run) == STATUS_OK)
            return run.chat_date;
        *strrchr(folder, '/') = '\0';
    }
    return NULL;
}

int date_settle(struct job *job)
{
    const char *stored = job->previous ? job->previous->chat_date : NULL;
    if (!tokenizer_may_take_template(job->model.tokenizer_folder) && !stored)
        return STATUS_OK;
    const char *run = job->settings.adapter_run;
    const char *kept =
        job_would_train(job) ? stored : date_around(run ? run : job->settings.adapter);
    kept = kept ? kept : job->chat_date; /* of work that a stop has left */
    struct chat_date today;
    TRY(chat_date_today(&today));
    job->chat_date = kept ? kept : intern_text(today.text);
    return STATUS_OK;
}
