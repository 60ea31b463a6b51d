#pragma once

#include "tests/fuzz/harness/harness.h"

/* As --prompt-ids, or else as --prompt-file. */
void read_prompts(struct part content, bool are_ids, bool is_chat);
/* `names` has a file on each line, `words` follow the folder's name after a colon, and `state` is
   what save_to_disk() left in a folder "saved". */
void list_folder(struct part names, struct part words, struct part state, bool is_held_out);
