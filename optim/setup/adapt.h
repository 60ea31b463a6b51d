/* From a job's flags to the "adapters" of its run.json. Each has the fields of
   adapter_spec_to_json(), and:

     name                          a variant's; absent otherwise
     source, fingerprint           of the folder that it starts from, if any
     alpha, lr, weight_decay, clip, seed
     warmup                        only where a variant has its own
     dataset, data                 an index into "datasets"; a variant's own files, if any
     matches                       each target, to the number of modules that it matched
     exports                       as encoding_outlook() gives them
     parameters, checkpoint_bytes, gradient_bytes */
#pragma once

#include "proto/run/job.h"

int adapt_job(struct job *job);
