#include "reader/dataset/files/folder.h"

#include "proto/model/hub.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "reader/text/span.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_DEPTH = 8, MAX_FILES = 1000000 };

static const char DATA_FILE[] = "*.@(json|jsonl|ndjson|csv|tsv|tab|psv|txt|md|parquet|pq|arrow|"
                                "feather|zip|tar|tgz|txz|tbz|tbz2|tzst|gz|zst|xz|bz2)";
static const char PROSE_FILE[] = "*.@(txt|md)?(.gz|.zst|.xz|.bz2)";
static const char ABOUT_THE_DATA[] =
    "@(.*|_success|_metadata|_common_metadata|__macosx|__pycache__|*.py|*.lock|"
    "@(readme|license|licence|notice|citation|changelog)?(?([-_.]*).@(md|txt|rst|cff|bib))|"
    "@(dataset_info|dataset_infos|dataset_dict|manifest).json)";
static const char *const SPLITS[] = {"train",   "training", "validation", "valid",
                                     "val",     "dev",      "test",       "testing",
                                     "heldout", "eval",     "evaluation", "unsupervised"};

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

struct folder_listing {
    const char *root;
    json_t *names; /* below the root */
    size_t others;
    char *first_other;
};

/* save_to_disk() lists its files, and map() later leaves other rows beside them. */
static int list_saved(struct folder_listing *listing, const char *below, bool *is_saved)
{
    AUTO_FREE char *path = text_printf("%s/%sstate.json", listing->root, below);
    AUTO_FREE char *info = text_printf("%s/%sdataset_info.json", listing->root, below);
    json_auto_t *state = NULL;
    const int status = file_exists(path) ? file_load_json(path, &state) : STATUS_OK;
    if (status != STATUS_OK && file_exists(info)) /* without that, it may be anybody's file */
        return status;
    const json_t *files = json_object_get(state, "_data_files");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *name = field_text(json_array_get(files, i), "filename");
        if (name)
            json_array_append_new(listing->names, json_sprintf("%s%s", below, basename(name)));
    }
    *is_saved = files != NULL;
    return STATUS_OK;
}

/* Names are only counted, so that the wrong folder is refused at once. Listing reports what does
   not open. */
static int check_size(const char *root, const char *path, size_t depth, size_t *entries)
{
    DIR *folder = opendir(path);
    if (!folder)
        return STATUS_OK;
    int status =
        depth > MAX_DEPTH
            ? REFUSE("%s is over the limit of %d folders deep; name the files", path, MAX_DEPTH)
            : STATUS_OK;
    for (const struct dirent *entry = NULL; status == STATUS_OK && (entry = readdir(folder));) {
        if (entry->d_name[0] != '.' && ++*entries > MAX_FILES) {
            status = REFUSE("%s is over the limit of %d files; join them, or name a smaller folder",
                            root, MAX_FILES);
        } else if (entry->d_type != DT_REG && !matches(ABOUT_THE_DATA, entry->d_name)) {
            AUTO_FREE char *inner = text_printf("%s/%s", path, entry->d_name);
            status = check_size(root, inner, depth + 1, entries);
        }
    }
    closedir(folder);
    return status;
}

static int list_folder(struct folder_listing *listing, const char *below);

static int list_entry(struct folder_listing *listing, const char *below, const char *name)
{
    AUTO_FREE char *inner = text_printf("%s%s", below, name), *folder = text_printf("%s/", inner);
    AUTO_FREE char *path = text_printf("%s/%s", listing->root, inner);
    struct stat facts;
    if (matches(ABOUT_THE_DATA, name))
        return STATUS_OK;
    if (stat(path, &facts) != 0)
        return REFUSE("cannot open %s: %m; fetch it again, or remove it", path);
    if (S_ISDIR(facts.st_mode))
        return list_folder(listing, folder);
    if (!S_ISREG(facts.st_mode) || !matches(DATA_FILE, name)) {
        if (listing->others++ == 0)
            listing->first_other = text_printf("%s", inner);
    } else if (json_array_append_new(listing->names, json_string(inner)) != 0) {
        return REFUSE("the name of %s is not UTF-8; rename it", path);
    }
    return STATUS_OK;
}

static int list_folder(struct folder_listing *listing, const char *below)
{
    AUTO_FREE char *path = text_printf("%s/%s", listing->root, below);
    bool is_saved = false;
    TRY(list_saved(listing, below, &is_saved));
    if (is_saved)
        return STATUS_OK;
    struct dirent **entries = NULL;
    const int count = scandir(path, &entries, NULL, versionsort);
    int status = count < 0 ? REFUSE("cannot open %s: %m; check the path", path) : STATUS_OK;
    for (int i = 0; i < count; i++) {
        if (status == STATUS_OK)
            status = list_entry(listing, below, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return status;
}

static bool has_word(const char *name, const char *word)
{
    for (const char *at = name; word[0] && (at = strcasestr(at, word)); at++)
        if ((at == name || !isalpha((unsigned char)at[-1])) &&
            !isalpha((unsigned char)at[strlen(word)]))
            return true;
    return false;
}

/* The name's split, with the rest of its word, as in "train_sft"; or "". The caller frees. */
static char *split_of(const char *name)
{
    const char *found = "";
    size_t words = 0;
    for (size_t i = 0; i < COUNT_OF(SPLITS); i++)
        if (has_word(name, SPLITS[i]) && (words++ == 0 || matches("train*", found)))
            found = SPLITS[i];
    const char *start = strcasestr(name, found);
    size_t length = strlen(found);
    while (length > 0 && (isalpha((unsigned char)start[length]) ||
                          (start[length] == '_' && isalpha((unsigned char)start[length + 1]))))
        length++;
    return text_printf("%.*s", (int)length, start);
}

/* An object from "FOLDER:SPLIT" to its files. Files of no split are under "". */
static json_t *group_by_part(const json_t *names)
{
    json_t *parts = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        AUTO_FREE char *split = split_of(name);
        AUTO_FREE char *top = text_printf("%.*s", (int)strcspn(name, "/"), name);
        const bool is_subset = split[0] && strchr(name, '/') && !has_word(top, split);
        AUTO_FREE char *part =
            text_printf("%s%s%s", is_subset ? top : "", is_subset ? ":" : "", split);
        if (!json_object_get(parts, part))
            json_object_set_new(parts, part, json_array());
        json_array_append(json_object_get(parts, part), json_array_get(names, i));
    }
    return parts;
}

static int choose_part(const char *path, const json_t *names, bool is_held_out, json_t **chosen)
{
    json_auto_t *parts = group_by_part(names);
    g_autoptr(GString) all = g_string_new(NULL);
    const char *part = NULL, *fitting = NULL;
    json_t *files = NULL;
    size_t fits = 0;
    json_object_foreach (parts, part, files) {
        const bool trains = has_word(part, "train") || has_word(part, "training");
        g_string_append(all, all->len > 0 ? ", " : "");
        g_string_append(all, part[0] ? part : json_string_value(json_array_get(files, 0)));
        if (!part[0] || trains != is_held_out || json_object_size(parts) == 1) {
            fitting = part;
            fits++;
        }
    }
    if (fits != 1 || (!fitting[0] && json_object_size(parts) > 1))
        return REFUSE("%s has several parts (%.300s); name the files, or choose as in %s:%s", path,
                      all->str, path, json_object_iter_key(json_object_iter(parts)));
    if (json_object_size(parts) > 1)
        warning("%s: of its parts (%.300s), only %s is read", path, all->str, fitting);
    *chosen = json_incref(json_object_get(parts, fitting));
    return STATUS_OK;
}

static json_t *names_with_words(const json_t *names, const char *words)
{
    json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(names); i++) {
        AUTO_FREE char *copy = text_printf("%s", words);
        bool has_all = true;
        for (char *rest = copy, *word = NULL; (word = strsep(&rest, ":"));)
            has_all &= !word[0] || has_word(json_string_value(json_array_get(names, i)), word);
        if (has_all)
            json_array_append(kept, json_array_get(names, i));
    }
    return kept;
}

/* Publishers often give the same rows in two formats. */
static int check_no_copies(const char *path, const json_t *names)
{
    json_auto_t *by_stem = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        AUTO_FREE char *stem = text_printf("%s", name);
        for (char *dot = NULL; matches(DATA_FILE, stem) && (dot = strrchr(stem, '.'));)
            *dot = '\0';
        if (field_text(by_stem, stem))
            return REFUSE("%s has both %s and %s, which may be the same rows; name the files", path,
                          field_text(by_stem, stem), name);
        json_object_set(by_stem, stem, json_array_get(names, i));
    }
    return STATUS_OK;
}

/* A text among files of rows is more likely about them. */
static int check_one_kind(const char *path, const json_t *names)
{
    const char *text = NULL, *rows = NULL;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        *(matches(PROSE_FILE, name) ? &text : &rows) = name;
    }
    if (text && rows)
        return REFUSE("%s has rows, such as %s, and also the text %s; name the files", path, rows,
                      text);
    return STATUS_OK;
}

static int files_in(const char *path, const char *root, const char *words, bool is_held_out,
                    json_t **files)
{
    TRY(check_size(root, root, 0, &(size_t){0}));
    json_auto_t *names = json_array(), *chosen = NULL;
    struct folder_listing listing = {root, names, 0, NULL};
    const int status = list_folder(&listing, "");
    AUTO_FREE char *other = listing.first_other;
    TRY(status);
    json_auto_t *wanted = names_with_words(names, words);
    if (json_array_size(wanted) == 0)
        return REFUSE("%s has no data file%s; name the files", root,
                      words[0] ? " of the part that was named" : ", such as .jsonl or .parquet");
    TRY(choose_part(path, wanted, is_held_out, &chosen));
    TRY(check_no_copies(path, chosen));
    TRY(check_one_kind(path, chosen));
    if (other)
        warning("%s: files that are not named as data are not read: %s (%zu in all)", path, other,
                listing.others);
    *files = json_array();
    for (size_t i = 0; i < json_array_size(chosen); i++)
        json_array_append_new(
            *files, json_sprintf("%s/%s", root, json_string_value(json_array_get(chosen, i))));
    return STATUS_OK;
}

/* An "org/name" that the cache lacks has been taken for a path under the working folder. */
static const char *as_typed(const char *path)
{
    AUTO_FREE char *here = path_absolute(".");
    const size_t length = text_equal(here, "/") ? 0 : strlen(here);
    return strncmp(path, here, length) == 0 && path[length] == '/' ? path + length + 1 : path;
}

int dataset_files(const char *path, bool is_held_out, json_t **files)
{
    const char *colon = file_exists(path) ? NULL : strchr(basename(path), ':');
    AUTO_FREE char *root = text_printf("%.*s", (int)(colon ? colon - path : INT32_MAX), path);
    const char *words = colon ? colon + 1 : "";
    struct stat facts;
    if (!text_equal(path, "-") && stat(root, &facts) == 0 && S_ISDIR(facts.st_mode))
        return files_in(path, root, words, is_held_out, files);
    if (text_equal(path, "-") || access(path, R_OK) == 0) {
        *files = json_pack("[s]", path);
        return STATUS_OK;
    }
    const char *why = strerror(errno), *name = as_typed(root);
    const bool may_be_cached = hub_is_repository_name(name) && !file_exists(root);
    AUTO_FREE char *snapshot = may_be_cached ? hub_dataset_snapshot(name) : NULL;
    if (snapshot)
        return files_in(path, snapshot, words, is_held_out, files);
    return !may_be_cached || matches(DATA_FILE, name)
               ? REFUSE("cannot open %s: %s; check the path", path, why)
               : REFUSE("cannot open %s, and %s is not in the Hugging Face cache; check the path, "
                        "or download it: hf download %s --repo-type dataset",
                        path, name, name);
}
