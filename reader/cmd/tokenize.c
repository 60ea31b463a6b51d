/* lazylora tokenize: the tokens and labels that training would see. */
#include "proto/cli/command.h"
#include "proto/util/output.h"
#include "reader/dataset/command.h"
#include "reader/dataset/dataset.h"
#include "reader/dataset/show.h"
#include "reader/tokenizer/tokenizer.h"

#include <stdio.h>
#include <unistd.h>

// clang-format off
#define TOKENIZE_FLAGS(FLAG) \
    FLAG(INCLUDE, text, text_flags) \
    FLAG(INTEGER, max_length, "N", \
         "cut examples and split plain text as training does (default: uncut)", .least = 2) \
    FLAG(SWITCH, show, "print the text, with what is trained between ⟦ and ⟧") \
    FLAG(SWITCH, raw, "print {\"ids\"} of each row's text, with nothing added") \
    FLAG(SWITCH, json, "accepted for uniformity: rows are JSON lines unless shown") \
    FLAG(INCLUDE, dataset, dataset_settings)
// clang-format on

DECLARE_FLAGS(tokenize_flags, TOKENIZE_FLAGS)

static const struct command_spec COMMAND = {
    .name = "lazylora tokenize",
    .summary = "Print {\"input_ids\", \"labels\"} for each row of a dataset; -100 marks no loss.",
    .example = "lazylora tokenize --model /mnt/kimi-k3 --data chats.jsonl --show | less",
    .flags = tokenize_flags_table,
};

struct printer {
    bool raw, in_colour;
    struct tokenizer *tokenizer; /* only for --show */
    GString *out;
};

static void add_list(GString *out, const char *before, const int32_t *values, size_t count)
{
    g_string_append(out, before);
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            g_string_append(out, ",");
        string_add_integer(out, values[i]);
    }
    g_string_append(out, "]");
}

static void add_tokens(struct printer *printer, const struct example *example)
{
    add_list(printer->out, printer->raw ? "{\"ids\":[" : "{\"input_ids\":[", example->ids,
             example->length);
    if (!printer->raw)
        add_list(printer->out, ",\"labels\":[", example->labels, example->length);
}

/* In a form that training reads again. */
static void add_json(struct printer *printer, const struct example *example)
{
    GString *out = printer->out;
    g_string_append(out, example->rejected ? "{\"chosen\":" : "");
    add_tokens(printer, example);
    if (example->rejected) {
        g_string_append(out, "},\"rejected\":");
        add_tokens(printer, example->rejected);
        g_string_append(out, "}");
    } else if (example->marks.side != SIDE_NONE) {
        g_string_append_printf(out, ",\"label\":%s",
                               example->marks.side == SIDE_GOOD ? "true" : "false");
    }
    if (example->marks.weight != 1)
        g_string_append_printf(out, ",\"weight\":%.9g", (double)example->marks.weight);
    g_string_append(out, "}\n");
}

static void add_marked_text(struct printer *printer, const struct example *example)
{
    size_t trained = 0;
    for (size_t i = 0; i < example->length; i++)
        trained += example_trains(example, i);
    static const char *const SIDES[SIDE_KINDS] = {"", ", chosen", ", rejected", ", label true",
                                                  ", label false"};
    AUTO_FREE char *weight = example->marks.weight != 1
                                 ? text_printf(", weight %g", (double)example->marks.weight)
                                 : NULL;
    AUTO_FREE char *heading =
        text_printf("--- %s, line %zu%s: %zu tokens, %zu trained%s\n", example->file, example->line,
                    SIDES[example->marks.side], example->length, trained, weight ? weight : "");
    string_add_printable(printer->out, span_of(heading));
    show_example(printer->tokenizer, example, printer->in_colour, printer->out);
    g_string_append(printer->out, "\n\n");
}

static int print_example(void *context, const struct example *example)
{
    struct printer *printer = context;
    g_string_truncate(printer->out, 0);
    for (const struct example *side = example; printer->tokenizer && side; side = side->rejected)
        add_marked_text(printer, side);
    if (!printer->tokenizer)
        add_json(printer, example);
    fwrite(printer->out->str, 1, printer->out->len, stdout);
    return ferror(stdout) ? output_flush() : STATUS_OK;
}

static int run(const struct tokenize_flags *flags)
{
    struct data_request request = text_command_request(&flags->text, &flags->dataset);
    request.max_length = flags->max_length;
    const char *no_colour = getenv("NO_COLOR");
    g_autoptr(GString) out = g_string_new(NULL);
    struct printer printer = {.out = out,
                              .raw = flags->raw,
                              .in_colour = isatty(STDOUT_FILENO) && !(no_colour && no_colour[0])};
    if (printer.raw && flags->show)
        return REFUSE("--raw has no labels for --show to mark; give one of the two");
    if (flags->json && flags->show)
        return REFUSE("--show prints text, and --json prints ids; give one of the two");
    if (flags->show)
        TRY(tokenizer_open(request.model_dir, &printer.tokenizer));
    const struct dataset_reader reader = {printer.raw ? DATASET_RAW_TEXT : DATASET_EXAMPLES,
                                          print_example, &printer, .prints = true};
    struct dataset_counts counts;
    const int status = dataset_read(&request, &reader, &counts);
    tokenizer_close(printer.tokenizer);
    return status;
}

COMMAND_MAIN(COMMAND, tokenize_flags, run)
