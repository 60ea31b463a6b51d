#include "pipelines/configure/trust.h"

#include "proto/run/ownership.h"
#include "proto/run/paths.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"

#include <fcntl.h>
#include <fts.h>
#include <math.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { KEY_BYTES = 32, CLOCK_SLACK_SECONDS = 5 };

static bool load_key(bool may_create, unsigned char *key)
{
    static const unsigned char ZEROS[KEY_BYTES];
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    const bool has_state = state && state[0] == '/';
    if (!has_state && !(home && file_exists(home)))
        return false;
    AUTO_FREE char *folder = has_state ? text_printf("%s/lazylora", state)
                                       : text_printf("%s/.local/state/lazylora", home);
    AUTO_FREE char *path = text_printf("%s/key", folder);
    if (may_create && folder_create(folder) != STATUS_OK)
        return false;
    AUTO_CLOSE int fd = open(path, O_CLOEXEC | (may_create ? O_RDWR | O_CREAT : O_RDONLY), 0600);
    flock(fd, may_create ? LOCK_EX : LOCK_SH);
    const ssize_t found = pread(fd, key, KEY_BYTES, 0);
    /* A power cut can leave zeros, with which anyone could sign. */
    const bool is_blank = found == 0 || (found == KEY_BYTES && !memcmp(key, ZEROS, KEY_BYTES));
    const bool has_key = is_blank ? may_create && getrandom(key, KEY_BYTES, 0) == KEY_BYTES &&
                                        pwrite(fd, key, KEY_BYTES, 0) == KEY_BYTES
                                  : found == KEY_BYTES;
    flock(fd, LOCK_UN); /* so that no other job waits for a slow disk's sync */
    return has_key && (!may_create || (fsync(fd) == 0 && folder_sync(folder) == STATUS_OK));
}

/* NULL without a key. */
static const char *signature_of(const struct job *record, bool may_create_key)
{
    unsigned char key[KEY_BYTES], mac[EVP_MAX_MD_SIZE];
    if (!load_key(may_create_key, key))
        return NULL;
    const struct settings *settings = &record->settings;
    json_auto_t *facts =
        json_pack("[s?, s?, s?, s?, s?, s?, s?]", record->id, settings->run, settings->notify,
                  settings->reader, settings->on_disk_away, settings->scratch, settings->cache);
    AUTO_FREE char *text = json_dumps(facts, JSON_COMPACT);
    unsigned length = 0;
    if (!text ||
        !HMAC(EVP_sha256(), key, KEY_BYTES, (unsigned char *)text, strlen(text), mac, &length))
        return NULL;
    AUTO_FREE char *base64 = allocate(2, EVP_MAX_MD_SIZE);
    EVP_EncodeBlock((unsigned char *)base64, mac, (int)length);
    return intern_text(base64);
}

const char *trust_signature(const struct job *record)
{
    return signature_of(record, true);
}

static double changed_at(const struct stat *facts)
{
    return (double)facts->st_ctim.tv_sec + (double)facts->st_ctim.tv_nsec / 1e9;
}

/* The proof for a run with no signature, as those of 0.1.0 are. No archive and no copy can set the
   time of a file's last change, and status.json states the moment at which it was written. */
static bool last_ran_here(const char *run)
{
    AUTO_FREE char *record_path = run_path(run, RUN_RECORD),
                   *status_path = run_path(run, RUN_STATUS);
    struct stat record_facts, status_facts;
    json_auto_t *status = NULL;
    return lstat(record_path, &record_facts) == 0 && lstat(status_path, &status_facts) == 0 &&
           record_facts.st_uid == geteuid() && status_facts.st_uid == geteuid() &&
           file_load_json(status_path, &status) == STATUS_OK &&
           changed_at(&record_facts) <= changed_at(&status_facts) &&
           fabs(changed_at(&status_facts) - field_real(status, "heartbeat")) < CLOCK_SLACK_SECONDS;
}

static int check_links_below(const char *path)
{
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    int status = STATUS_OK;
    for (const FTSENT *entry; status == STATUS_OK && walk && (entry = fts_read(walk));)
        if (entry->fts_info == FTS_SL || entry->fts_info == FTS_SLNONE)
            status = REFUSE("%s is a link, in a run that you did not make here, and training would "
                            "write through it; put a copy in its place, or if the link is yours "
                            "add --trust",
                            entry->fts_path);
    if (walk)
        fts_close(walk);
    return status;
}

static int check_links(const char *run)
{
    for (enum run_part part = 0; part < RUN_TOP_PART_COUNT; part++) {
        AUTO_FREE char *path = run_path(run, part), *partial = text_printf("%s.partial", path);
        TRY(check_links_below(path));
        TRY(check_links_below(partial));
    }
    AUTO_FREE char *ranks = run_path(run, RUN_RANKS);
    return check_links_below(ranks);
}

static void drop_command(const char **command, const char *flag, bool is_missed, const char *run)
{
    json_auto_t *text = json_string(*command);
    AUTO_FREE char *quoted = json_dumps(text, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    if (quoted && is_missed)
        warning("%s is not known to be your own run, so it goes on without its --%s %s; give "
                "that flag again if you want it",
                run, flag, quoted);
    *command = NULL;
}

static void disarm(struct settings *settings, const char *run, const struct settings *typed)
{
    const bool resumes = typed->operands.count; /* train takes no stored command anyway */
    drop_command(&settings->notify, "notify", resumes && !typed->given.notify, run);
    drop_command(&settings->reader, "reader", resumes && !typed->given.reader, run);
    drop_command(&settings->on_disk_away, "on-disk-away", resumes && !typed->given.on_disk_away,
                 run);
    if (settings->scratch && !file_exists(settings->scratch))
        settings->scratch = NULL;
    if (settings->cache && !file_exists(settings->cache))
        settings->cache = NULL;
}

int trust_admit(struct job *record, const char *run, const struct settings *typed)
{
    if (typed->trust)
        return STATUS_OK;
    const char *home = record->settings.run;
    const bool has_moved = !home || !paths_are_same(home, run);
    const bool is_own = text_equal(signature_of(record, false), record->signature) ||
                        (!has_moved && last_ran_here(run));
    if (!is_own || has_moved)
        TRY(check_links(run));
    if (!is_own)
        disarm(&record->settings, run, typed);
    return STATUS_OK;
}
