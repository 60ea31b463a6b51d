#include "reader/encode/prompts.h"
#include "proto/formats/tokens.h"
#include "tests/fuzz/datasets/others.h"

enum { VOCABULARY = 2080 };

void read_prompts(struct part content, bool are_ids, bool is_chat)
{
    AUTO_FREE char *ids = text_of(content);
    put_file("prompts", content);
    const struct job job = {.settings = {.prompt_ids = {are_ids, (const char *[]){ids}},
                                         .prompt_file = are_ids ? NULL : "prompts",
                                         .chat = is_chat},
                            .model.tokenizer_folder = "k3",
                            .shape.vocabulary = VOCABULARY};
    struct job_dataset facts;
    if (accepted(prompts_prepare(&job, "tokens", &facts)))
        REQUIRE(facts.rows > 0 && facts.rows == json_array_size(facts.prompts));
}
