#include "optim/export/pickle.h"

#include "proto/util/alloc.h"

#include <archive.h>
#include <archive_entry.h>
#include <glib.h>

#define PROTOCOL_2 "\x80\x02"
#define EMPTY_DICT "}"
#define SET_ITEM "s"
#define MARK "("
#define TUPLE "t"
#define EMPTY_TUPLE ")"
#define GLOBAL "c"
#define REDUCE "R"
#define PERSISTENT_ID "Q"
#define NEW_FALSE "\x89"
#define STOP "."

enum numbered_opcode { INTEGER = 'J', TEXT = 'X', REMEMBER = 'r', RECALL = 'j' };

struct pickler {
    struct adapter_file *source;
    enum dtype dtype;
    struct bulk_file file;
    uint64_t written;
    int write_status;
    struct archive *zip;
    GString *program;
    size_t storages;
};

static la_ssize_t take_bytes(struct archive *zip, void *context, const void *data, size_t bytes)
{
    (void)zip;
    struct pickler *self = context;
    if (self->write_status == STATUS_OK)
        self->write_status = bulk_write(&self->file, data, bytes, self->written);
    self->written += bytes;
    return self->write_status == STATUS_OK ? (la_ssize_t)bytes : -1;
}

static int zip_status(const struct pickler *self, bool succeeded)
{
    if (succeeded || self->write_status != STATUS_OK)
        return self->write_status;
    return FAIL("cannot write %s: %s", self->file.path, archive_error_string(self->zip));
}

static int add_member(struct pickler *self, const char *name, const void *data, size_t bytes)
{
    AUTO_FREE char *path = text_printf("adapter_model/%s", name);
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, (la_int64_t)bytes);
    const bool succeeded = archive_write_header(self->zip, entry) == ARCHIVE_OK &&
                           archive_write_data(self->zip, data, bytes) == (la_ssize_t)bytes;
    archive_entry_free(entry);
    return zip_status(self, succeeded);
}

static void put_number(GString *program, enum numbered_opcode opcode, size_t number)
{
    g_string_append_c(program, (char)opcode);
    g_string_append_len(program, (const char *)&(uint32_t){(uint32_t)number}, sizeof(uint32_t));
}

static void put_text(GString *program, const char *text)
{
    put_number(program, TEXT, strlen(text));
    g_string_append(program, text);
}

static void put_pair(GString *program, size_t first, size_t second)
{
    g_string_append(program, MARK);
    put_number(program, INTEGER, first);
    put_number(program, INTEGER, second);
    g_string_append(program, TUPLE);
}

/* _rebuild_tensor_v2(storage, offset, shape, strides, requires_grad, hooks) */
static void put_tensor(GString *program, enum dtype dtype, const char *storage,
                       struct extent extent)
{
    g_string_append(program, GLOBAL "torch._utils\n_rebuild_tensor_v2\n" MARK MARK);
    put_text(program, "storage");
    g_string_append_printf(program, GLOBAL "torch\n%sStorage\n",
                           dtype == DTYPE_F32 ? "Float" : "BFloat16");
    put_text(program, storage);
    put_text(program, "cpu");
    put_number(program, INTEGER, extent.rows * extent.columns);
    g_string_append(program, TUPLE PERSISTENT_ID);
    put_number(program, INTEGER, 0);
    put_pair(program, extent.rows, extent.columns);
    put_pair(program, extent.columns, 1);
    g_string_append(program,
                    NEW_FALSE GLOBAL "collections\nOrderedDict\n" EMPTY_TUPLE REDUCE TUPLE REDUCE);
}

static int add_matrix(struct pickler *self, const struct adapter_key *key)
{
    const struct extent extent =
        factor_extent(&self->source->adapter, key->layer, key->role, key->factor);
    const size_t count = extent.rows * extent.columns, bytes = count * dtype_bytes(self->dtype);
    AUTO_FREE float *values = NULL;
    TRY(adapter_file_read_matrix(self->source, key, &values));
    AUTO_FREE void *stored = allocate(bytes, 1);
    dtype_from_float(stored, values, self->dtype, count);
    AUTO_FREE char *member = text_printf("data/%zu", self->storages++);
    put_tensor(self->program, self->dtype, strchr(member, '/') + 1, extent);
    return add_member(self, member, stored, bytes);
}

/* A group's experts are consecutive, so only the latest tensor need be remembered. */
static int add_copies(struct pickler *self, struct adapter_key key)
{
    const struct adapter *adapter = &self->source->adapter;
    const size_t copies = key.numbered ? adapter->shape->experts : 1;
    for (size_t held = SIZE_MAX; key.expert < copies; key.expert++) {
        const size_t group =
            key.expert ? adapter_group(&adapter->spec, adapter->shape, key.expert) : 0;
        AUTO_FREE char *name = key_text(adapter->shape, &key);
        put_text(self->program, name);
        if (group != held)
            TRY(add_matrix(self, &key));
        put_number(self->program, group != held ? REMEMBER : RECALL, 0);
        g_string_append(self->program, SET_ITEM);
        held = group;
    }
    return STATUS_OK;
}

static int write_members(struct pickler *self, enum naming naming)
{
    const struct adapter *adapter = &self->source->adapter;
    TRY(zip_status(self,
                   archive_write_set_format_zip(self->zip) == ARCHIVE_OK &&
                       archive_write_zip_set_compression_store(self->zip) == ARCHIVE_OK &&
                       archive_write_set_bytes_in_last_block(self->zip, 1) == ARCHIVE_OK &&
                       archive_write_open(self->zip, self, NULL, take_bytes, NULL) == ARCHIVE_OK));
    TRY(add_member(self, "version", "3\n", 2));
    TRY(add_member(self, "byteorder", "little", strlen("little")));
    for (struct adapter_key own = key_first(adapter); key_exists(adapter, &own);
         key_next(adapter, &own)) {
        struct adapter_key key = own;
        key_rename(adapter, naming, &key);
        TRY(add_copies(self, key));
    }
    g_string_append(self->program, STOP);
    TRY(add_member(self, "data.pkl", self->program->str, self->program->len));
    return zip_status(self, archive_write_close(self->zip) == ARCHIVE_OK);
}

int pickle_write(struct adapter_file *source, enum naming naming, enum dtype dtype,
                 const char *folder)
{
    g_autoptr(GString) program = g_string_new(PROTOCOL_2 EMPTY_DICT);
    struct pickler self = {source, dtype, .program = program};
    AUTO_FREE char *path = text_printf("%s/adapter_model.bin", folder);
    TRY(bulk_create(&self.file, path));
    self.zip = archive_write_new();
    const int status = write_members(&self, naming);
    archive_write_free(self.zip);
    return bulk_finish(&self.file, status);
}
