/* An export's README.md, a model card as the Hugging Face Hub shows it. It is for other people, so
   it holds no path of this machine and no row of the data. */
#pragma once

#include "optim/adapter/file.h"
#include "optim/export/encoding.h"

#define CARD_NAME "README.md"

struct card {
    const struct adapter_file *source;
    enum export_format format;
    const char *fingerprint; /* of the adapter */
    const char *model;       /* the base model's folder */
    const char *base_model;  /* its fingerprint; may be NULL */
    bool is_as_measured;     /* unedited, and on its own model, so that its run's losses hold */
};

int card_write(const struct card *card, const char *folder);
