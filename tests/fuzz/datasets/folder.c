#include "reader/dataset/files/folder.h"
#include "proto/util/folders.h"
#include "tests/fuzz/datasets/others.h"

#include <glib.h>

enum { MOST_NAMES = 24 };

/* Without "..", so that nothing lies outside the fuzzer's folder. */
static char *harmless(struct part part)
{
    char *text = text_of(part);
    for (char *dots = text; (dots = strstr(dots, ".."));)
        *dots = '_';
    return text;
}

static void create_files(struct part names)
{
    AUTO_FREE char *text = harmless(names);
    char *rest = text;
    for (size_t count = 0; rest && count < MOST_NAMES; count++) {
        AUTO_FREE char *path = text_printf("data/%s", strsep(&rest, "\n"));
        g_autofree char *parent = g_path_get_dirname(path);
        if (g_mkdir_with_parents(parent, 0700) == 0)
            g_file_set_contents_full(path, "", 0, G_FILE_SET_CONTENTS_NONE, 0600, NULL);
    }
}

void list_folder(struct part names, struct part words, struct part state, bool is_held_out)
{
    MUST(folder_create("data/saved"));
    put_file("data/saved/state.json", state);
    create_files(names);
    AUTO_FREE char *part = harmless(words), *path = text_printf("./data:%s", part);
    json_auto_t *files = NULL;
    if (!accepted(dataset_files(path, is_held_out, &files)))
        return;
    REQUIRE(json_array_size(files) > 0);
    for (size_t i = 0; i < json_array_size(files); i++)
        REQUIRE(g_str_has_prefix(json_string_value(json_array_get(files, i)), "./data/"));
}
