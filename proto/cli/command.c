#include "proto/cli/command.h"

#include "proto/cli/options.h"
#include "proto/model/hub.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"

#include <errno.h>
#include <signal.h>

struct command_parser {
    const struct command_spec *command;
    const struct flag_set *set;
    const struct argp_option *options;
    json_t *values; /* by key; a flag given as auto is null */
    json_t *operands, *repositories;
    json_t *unknown_repositories;
    size_t model_count;
    const struct flag_entry *takes_more; /* the flag before, in --data a b */
    int next_word;
    int status;
};

/* Leaves *snapshot NULL if the text is to be taken as a path. */
static void find_snapshot(struct command_parser *self, const char *text, char **snapshot)
{
    self->model_count++;
    if (!hub_is_repository_name(text) || file_exists(text))
        return;
    const bool is_known = hub_snapshot(text, NULL, snapshot) == STATUS_OK;
    json_array_append_new(is_known ? self->repositories : self->unknown_repositories,
                          json_string(text));
}

/* Among several folders, one that is not there may be a copy whose disk is away. */
static int check_model_is_found(const struct command_parser *self)
{
    if (!self->model_count || json_array_size(self->unknown_repositories) < self->model_count)
        return STATUS_OK;
    AUTO_FREE char *snapshot = NULL;
    return hub_snapshot(json_string_value(json_array_get(self->unknown_repositories, 0)), NULL,
                        &snapshot);
}

static int store(struct command_parser *self, const struct flag_entry *flag, const char *text)
{
    AUTO_FREE char *snapshot = NULL;
    json_auto_t *value = NULL;
    if (flag->spec.syntax == SYNTAX_MODEL)
        find_snapshot(self, text, &snapshot);
    TRY(flag_parse_value(flag, snapshot ? snapshot : text, &value));
    const char *key = flag->spec.key;
    if (!flag_repeats(flag))
        json_object_set(self->values, key, value ? value : json_null());
    else if (json_array_append(json_object_get(self->values, key), value) != 0)
        json_object_set_new(self->values, key, json_pack("[O]", value));
    return STATUS_OK;
}

static bool spells(const char *word, const char *name)
{
    return strncmp(word, "--", 2) == 0 && strcspn(word + 2, "=") == strlen(name) &&
           strncmp(word + 2, name, strlen(name)) == 0;
}

/* Says what is wrong with a word that argp did not take, or took as an abbreviation. */
static int refuse_word(const struct command_parser *self, const char *word)
{
    AUTO_FREE char *typed = text_printf("%.*s", (int)strcspn(word, "="), word);
    for (const struct argp_option *option = self->options; option->name; option++)
        if (spells(word, option->name))
            return option->arg ? REFUSE("%s needs a value: %s %s", typed, typed, option->arg)
                               : REFUSE("%s takes no value", typed);
    return REFUSE("unknown flag %s; did you mean --%s? '%s --help' lists them all", typed,
                  options_nearest(self->options, typed + strspn(typed, "-")), self->command->name);
}

static int take_flag(struct command_parser *self, const struct flag_entry *flag, const char *word,
                     const char *text)
{
    const bool lacks_value = text && !strchr(word, '=') && strncmp(text, "--", 2) == 0;
    if (!spells(word, flag->name) || lacks_value)
        return refuse_word(self, word);
    if (text && !flag_repeats(flag) && json_object_get(self->values, flag->spec.key))
        return REFUSE("--%s is given twice, but takes one value; leave one out", flag->name);
    self->takes_more =
        flag_repeats(flag) && flag_takes_path(flag) && !self->command->operands ? flag : NULL;
    return store(self, flag, text);
}

static int take_operand(struct command_parser *self, const char *text,
                        const struct argp_state *state)
{
    if (self->takes_more && !state->quoted)
        return store(self, self->takes_more, text);
    if (json_array_append_new(self->operands, json_string(text)) != 0)
        return REFUSE("argument %d is not UTF-8; respell it", state->next - 1);
    return STATUS_OK;
}

static int answer(const struct command_parser *self, int key, const char *word)
{
    if (text_equal(word, "--help") || text_equal(word, "-h"))
        options_print_help(self->command, self->set);
    else if (key == KEY_VERSION && text_equal(word, "--version"))
        puts("lazylora " LAZYLORA_VERSION);
    else
        return refuse_word(self, word);
    exit(error_finish(STATUS_OK));
}

static error_t take(int key, char *text, struct argp_state *state)
{
    struct command_parser *self = state->input;
    const char *word = self->next_word < state->argc ? state->argv[self->next_word] : "";
    if (key == ARGP_KEY_ARG)
        self->status = take_operand(self, text, state);
    else if (key == KEY_HELP || key == KEY_VERSION)
        self->status = answer(self, key, word);
    else if (key >= KEY_FIRST_FLAG && key < KEY_FIRST_FLAG + FLAG_LIMIT)
        self->status = take_flag(self, &self->set->at[key - KEY_FIRST_FLAG], word, text);
    else if (key == ARGP_KEY_ERROR && self->status == STATUS_OK)
        self->status = refuse_word(self, word);
    else
        return ARGP_ERR_UNKNOWN;
    self->next_word = state->next;
    return self->status == STATUS_OK ? 0 : EINVAL;
}

static int check_operands(const struct command_parser *self)
{
    const struct command_spec *command = self->command;
    const size_t most = !command->operands ? 0 : strstr(command->operands, "...") ? SIZE_MAX : 1;
    if (json_array_size(self->operands) > most)
        return REFUSE("unexpected argument '%s'; see '%s --help'",
                      json_string_value(json_array_get(self->operands, most)), command->name);
    if (most > 0 && !json_array_size(self->operands))
        return REFUSE("%s is missing; see '%s --help'", command->operands, command->name);
    return STATUS_OK;
}

static int store_for_file(void *self, const struct flag_entry *flag, const char *text)
{
    return store(self, flag, text);
}

static int take_file(struct command_parser *self, const char *path)
{
    json_auto_t *typed = json_copy(self->values);
    return self->command->take_file(
        &(struct flag_sink){self->command->name, self->set, typed, store_for_file, self}, path);
}

static int fill_absent(struct command_parser *self, const struct flag_entry *flag)
{
    const struct flag_spec *spec = &flag->spec;
    const char *text = spec->environment ? getenv(spec->environment) : NULL;
    text = text && text[0] ? text : spec->fallback;
    if (text)
        return store(self, flag, text);
    return spec->required ? REFUSE("--%s %s is required; see '%s --help'", flag->name, spec->value,
                                   self->command->name)
                          : STATUS_OK;
}

int command_parse(const struct command_spec *command, int argc, char **argv, void *flags)
{
    signal(SIGXFSZ, SIG_IGN); /* a file-size limit is then an error like a full disk */
    signal(SIGCHLD, SIG_DFL); /* a launcher that ignores it would hide how our children end */
    AUTO_FREE struct flag_set *set =
        flag_set_of(command->flags ? command->flags() : NULL, command->bit);
    AUTO_FREE struct argp_option *options = options_of(set);
    json_auto_t *values = json_object(), *operands = json_array(), *repositories = json_array(),
                *unknown = json_array();
    struct command_parser self = {command,  set,          options, values,
                                  operands, repositories, unknown, .next_word = 1};
    const error_t error = argp_parse(&(struct argp){options, .parser = take}, argc, argv,
                                     ARGP_SILENT | ARGP_IN_ORDER, NULL, &self);
    TRY(self.status);
    if (error)
        return FAIL("cannot parse the command line: %s", strerror(error));
    TRY(check_operands(&self));
    for (const struct flag_entry *flag = set->at; flag < set->at + set->count; flag++)
        if (flag->spec.holds_flags && field_text(values, flag->spec.key))
            TRY(take_file(&self, field_text(values, flag->spec.key)));

    for (const struct flag_entry *flag = set->at; flag < set->at + set->count; flag++) {
        const bool is_given = json_object_get(values, flag->spec.key);
        if (flag->is_taken && !is_given)
            TRY(fill_absent(&self, flag));
        flag_assign(flag, json_object_get(values, flag->spec.key), is_given, flags);
    }
    member_from_json(MEMBER_TEXTS, operands, (char *)flags + offsetof(struct no_flags, operands));
    member_from_json(MEMBER_TEXTS, repositories,
                     (char *)flags + offsetof(struct no_flags, repositories));
    return check_model_is_found(&self);
}

int command_finish(int status)
{
    if (status != STATUS_OK)
        folders_take_back();
    return error_finish(status);
}
