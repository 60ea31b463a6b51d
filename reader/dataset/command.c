#include "reader/dataset/command.h"

#include "proto/util/alloc.h"
#include "proto/util/resources.h"

struct data_request text_command_request(const struct text_flags *flags,
                                         const struct dataset_settings *settings)
{
    const size_t threads = flags->threads;
    return (struct data_request){.paths = flags->data,
                                 .settings = settings,
                                 .model_dir = flags->model,
                                 .purpose = DATA_TRAIN,
                                 .loss = settings->loss,
                                 .threads = threads > 0 ? threads : usable_cores()};
}
