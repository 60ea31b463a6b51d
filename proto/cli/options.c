#include "proto/cli/options.h"

#include "proto/util/alloc.h"
#include "proto/util/edit_distance.h"

#include <stdio.h>

enum { HELP_MARGIN = 26, HELP_WIDTH = 100 };

static const char *help_of(const struct flag_spec *spec)
{
    AUTO_FREE char *preset = spec->environment ? text_printf(" (default: $%s)", spec->environment)
                             : spec->fallback  ? text_printf(" (default: %s)", spec->fallback)
                             : spec->required  ? text_printf(" (required)")
                                               : NULL;
    AUTO_FREE char *text =
        text_printf("%s%s%s", spec->help, spec->member >= MEMBER_TEXTS ? "; may repeat" : "",
                    preset ? preset : "");
    return intern_text(text);
}

struct argp_option *options_of(const struct flag_set *set)
{
    struct argp_option *options = allocate(set->count + 3, sizeof *options), *next = options;
    for (int i = 0; i < (int)set->count; i++)
        if (set->at[i].is_taken)
            *next++ = (struct argp_option){set->at[i].name, KEY_FIRST_FLAG + i,
                                           .arg = set->at[i].spec.value};
    *next++ = (struct argp_option){"help", .key = KEY_HELP};
    *next = (struct argp_option){"version", .key = KEY_VERSION};
    return options;
}

const char *options_nearest(const struct argp_option *options, const char *name)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (const struct argp_option *option = options; option->name; option++) {
        const size_t distance = edit_distance(name, option->name);
        if (distance < least) {
            least = distance;
            nearest = option->name;
        }
    }
    return nearest;
}

/* Not argp_help(), which garbles the line of a long flag that falls on the end of its buffer. */
static void print_wrapped(const char *text, int margin)
{
    for (int column = margin; *text; text += strspn(text, " \n")) {
        const int length = (int)strcspn(text, " \n");
        if (column > margin && column + 1 + length > HELP_WIDTH)
            column = printf("\n%*s", margin, "") - 1;
        column += printf("%s%.*s", column > margin ? " " : "", length, text);
        text += length;
    }
    putchar('\n');
}

static void print_flag(const char *name, const char *value, const char *help)
{
    const int used = printf("  --%s%s%s", name, value ? " " : "", value ? value : "");
    const bool fits = used + 2 <= HELP_MARGIN;
    printf("%s%*s", fits ? "" : "\n", HELP_MARGIN - (fits ? used : 0), "");
    print_wrapped(help, HELP_MARGIN);
}

static void print_flags(const struct flag_set *set, bool on_top)
{
    const char *heading = NULL;
    for (const struct flag_entry *flag = set->at; flag < set->at + set->count; flag++) {
        if (!flag->is_taken || on_top != (flag->spec.common || !flag->group))
            continue;
        if (!on_top && !text_equal(flag->group, heading))
            printf("\n %s:\n", heading = flag->group);
        print_flag(flag->name, flag->spec.value, help_of(&flag->spec));
    }
}

void options_print_help(const struct command_spec *command, const struct flag_set *set)
{
    printf("Usage: %s [FLAG...]%s%s\n", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "");
    print_wrapped(command->summary, 0);
    puts("\nOptions:");
    print_flags(set, true);
    print_flag("help", NULL, "print this text");
    print_flag("version", NULL, "print the version");
    print_flags(set, false);
    printf("\nExamples:\n  %s\n", command->example); /* unwrapped, to be pasted */
}
