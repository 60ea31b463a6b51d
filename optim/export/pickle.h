/* adapter_model.bin, as torch.save() writes it: a zip of each tensor's bytes and a pickle that
   names them. Unlike safetensors, it lets many names stand for one tensor, so each group's factors
   are stored once. It calls only what torch.load(weights_only=True) allows. */
#pragma once

#include "optim/adapter/file.h"

/* Under that naming, every key must be a plain module's or a numbered expert's. */
int pickle_write(struct adapter_file *source, enum naming naming, enum dtype dtype,
                 const char *folder);
