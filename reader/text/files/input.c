#include "reader/text/files/input.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { READ_BYTES = 1 << 18, SLACK_BYTES = 8000000, UTF8_PER_BYTE = 4 };
static const char UNDECODABLE[] = "\xFF";

struct input {
    const char *name;
    gzFile file; /* zlib passes other files through */
    uint64_t file_bytes;
    bool converts, ended, after_return;
    iconv_t converter;
    struct buffer raw;  /* read but not yet decoded */
    struct buffer text; /* decoded; what lies before `next` is spent */
    size_t next, line;
    uint64_t skipped;
};

#define SIGNATURE(bytes)         \
    {                            \
        bytes, sizeof(bytes) - 1 \
    }

static const struct {
    struct span signature;
    const char *what;
    const char *before, *after; /* a remedy, with the file's name between them */
} FOREIGN_FILES[] = {
    {SIGNATURE("PAR1\x15"), "a Parquet file",
     "convert it: python3 -c \"import pandas, sys; pandas.read_parquet(sys.argv[1]).to_json("
     "'data.jsonl', orient='records', lines=True, force_ascii=False)\" '",
     "'"},
    {SIGNATURE("ARROW1\0"), "an Arrow file", "export ", " with the datasets library's to_json()"},
    {SIGNATURE("\xFF\xFF\xFF\xFF"), "an Arrow stream", "export ",
     " with the datasets library's to_json()"},
    {SIGNATURE("PK\3\4"), "a ZIP archive, workbook or document", "unpack ",
     ", or save it as CSV or text"},
    {SIGNATURE("\xD0\xCF\x11\xE0"), "an Office file", "save ", " as CSV or text"},
    {SIGNATURE("{\\rtf"), "a rich text document", "save ", " as plain text"},
    {SIGNATURE("%PDF-"), "a PDF document", "extract its text: pdftotext '", "'"},
    {SIGNATURE("\x28\xB5\x2F\xFD"), "compressed with zstd", "unpack it: unzstd '", "'"},
    {SIGNATURE("\xFD"
               "7zXZ"),
     "compressed with xz", "unpack it: unxz '", "'"},
    {SIGNATURE("BZh91AY"), "compressed with bzip2", "unpack it: bunzip2 '", "'"},
    {SIGNATURE("version https://git-lfs"), "only a Git LFS pointer", "run 'git lfs pull' to get ",
     ""},
};

/* UTF-32's little-endian mark starts with UTF-16's, so it comes first. */
static const struct {
    struct span mark;
    const char *encoding;
} MARKS[] = {
    {SIGNATURE(BYTE_ORDER_MARK), "UTF-8"},   {SIGNATURE("\xFF\xFE\0\0"), "UTF-32LE"},
    {SIGNATURE("\0\0\xFE\xFF"), "UTF-32BE"}, {SIGNATURE("\xFF\xFE"), "UTF-16LE"},
    {SIGNATURE("\xFE\xFF"), "UTF-16BE"},
};

static bool has_signature(struct span head, struct span signature)
{
    return span_equal(span_head(head, signature.length), signature);
}

static int read_raw(struct input *input)
{
    const int got = gzread(input->file, buffer_reserve(&input->raw, READ_BYTES), READ_BYTES);
    int problem = Z_OK;
    gzerror(input->file, &problem);
    if (problem == Z_ERRNO)
        return FAIL("cannot read %s: %m", input->name);
    if (got < 0 || problem != Z_OK)
        return REFUSE("%s is a gzip file that is cut short or damaged; fetch it again",
                      input->name);
    input->raw.length += (size_t)got;
    input->ended = got < READ_BYTES;
    return STATUS_OK;
}

/* Without a mark, UTF-16 shows in the zero bytes of its ASCII, all on one side. */
static const char *unmarked_utf16(struct span head)
{
    size_t zeros[2] = {0};
    for (size_t i = 0; i < head.length; i++)
        zeros[i % 2] += head.data[i] == '\0';
    if (head.length % 2 != 0 || zeros[0] + zeros[1] < size_max(head.length / 16, 2))
        return NULL;
    return zeros[1] > 8 * zeros[0] ? "UTF-16LE" : zeros[0] > 8 * zeros[1] ? "UTF-16BE" : NULL;
}

/* Legacy text is almost never valid UTF-8 once it has a few letters beyond ASCII. */
static bool is_clearly_utf8(struct span head, bool is_whole)
{
    head.length = is_whole ? head.length : span_head_length(head, head.length - 1);
    size_t continuations = 0;
    for (size_t i = 0; i < head.length; i++)
        continuations += utf8_continues(head.data[i]);
    return continuations > 0 && utf8_valid_length(head) == head.length;
}

static const char *choose_encoding(const struct input *input, const char *stated)
{
    const struct span head = buffer_span(&input->raw);
    for (size_t i = 0; i < COUNT_OF(MARKS); i++)
        if (has_signature(head, MARKS[i].mark))
            return MARKS[i].encoding;
    if (!stated)
        return unmarked_utf16(head);
    if (strncasecmp(stated, "utf", 3) == 0 || !is_clearly_utf8(head, input->ended))
        return stated;
    warning("%s is UTF-8, so it is not read as --encoding %s", input->name, stated);
    return NULL;
}

static int inspect_head(struct input *input, const char *stated)
{
    TRY(read_raw(input));
    for (size_t i = 0; i < COUNT_OF(FOREIGN_FILES); i++)
        if (has_signature(buffer_span(&input->raw), FOREIGN_FILES[i].signature))
            return REFUSE("%s is %s; %s%s%s", input->name, FOREIGN_FILES[i].what,
                          FOREIGN_FILES[i].before, input->name, FOREIGN_FILES[i].after);
    const char *encoding = choose_encoding(input, stated);
    if (!encoding || text_equal(encoding, "UTF-8"))
        return STATUS_OK;
    input->converter = iconv_open("UTF-8", encoding);
    input->converts = (intptr_t)input->converter != -1;
    if (!input->converts)
        return REFUSE("--encoding %s is not known; 'iconv -l' lists the names", encoding);
    return STATUS_OK;
}

/* Decodes all of `raw` but for a last character that is not yet whole. */
static void decode(struct input *input)
{
    char *from = input->raw.data;
    size_t left = input->raw.length;
    if (!input->converts) {
        buffer_add(&input->text, buffer_span(&input->raw));
        left = 0;
    }
    while (left > 0) {
        size_t room = UTF8_PER_BYTE * left + UTF8_PER_BYTE;
        char *to = buffer_reserve(&input->text, room);
        const bool stopped = iconv(input->converter, &from, &left, &to, &room) == SIZE_MAX;
        input->text.length = (size_t)(to - input->text.data);
        if (!stopped || errno == E2BIG)
            continue;
        if (errno == EINVAL && !input->ended)
            break;
        /* Two bytes keep UTF-16 in step; a line feed is kept so that only this row is lost. */
        const size_t bad = left >= 2 && from[1] != '\n' ? 2 : 1;
        buffer_add_text(&input->text, UNDECODABLE);
        from += bad;
        left -= bad;
    }
    memmove(input->raw.data, from, left);
    input->raw.length = left;
}

/* Turns CR LF and a lone CR into LF, from `first` on. */
static void unify_line_ends(struct input *input, size_t first)
{
    char *text = input->text.data;
    if (!input->after_return && !memchr(text + first, '\r', input->text.length - first))
        return;
    size_t kept = first;
    for (size_t at = first; at < input->text.length; at++) {
        const char letter = text[at];
        if (letter != '\n' || !input->after_return)
            text[kept++] = (char)(letter == '\r' ? '\n' : letter);
        input->after_return = letter == '\r';
    }
    input->text.length = kept;
}

static int refill(struct input *input)
{
    struct buffer *text = &input->text;
    buffer_reserve(text, 0);
    text->length -= input->next;
    memmove(text->data, text->data + input->next, text->length);
    input->next = 0;
    while (true) {
        const size_t first = text->length;
        decode(input);
        unify_line_ends(input, first);
        if (input->ended || text->length > MAX_ROW_BYTES + SLACK_BYTES)
            return STATUS_OK;
        TRY(read_raw(input));
    }
}

static int open_file(struct input *input, const char *path)
{
    const int fd = text_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat facts;
    if (fd < 0 || fstat(fd, &facts) != 0)
        return REFUSE("cannot open %s: %m; check the path", input->name);
    input->file = gzdopen(fd, "rb");
    if (!input->file)
        return FAIL("cannot read %s: out of memory", input->name);
    if (S_ISDIR(facts.st_mode))
        return REFUSE("%s is a folder; name the files in it, as in %s/*.jsonl", path, path);
    input->file_bytes = S_ISREG(facts.st_mode) ? (uint64_t)facts.st_size : 0;
    gzbuffer(input->file, READ_BYTES / 2);
    return STATUS_OK;
}

static int start(struct input *input, const char *path, const char *encoding)
{
    TRY(open_file(input, path));
    TRY(inspect_head(input, encoding));
    TRY(refill(input));
    while (span_starts(span_after(buffer_span(&input->text), input->next), BYTE_ORDER_MARK))
        input_skip(input, strlen(BYTE_ORDER_MARK));
    return STATUS_OK;
}

int input_open(const char *path, const char *encoding, struct input **input)
{
    struct input *made = allocate(1, sizeof *made);
    made->name = text_equal(path, "-") ? "standard input" : path;
    made->line = 1;
    const int status = start(made, path, encoding);
    if (status == STATUS_OK)
        *input = made;
    else
        input_close(made);
    return status;
}

void input_close(struct input *input)
{
    if (!input)
        return;
    if (input->file)
        gzclose(input->file);
    if (input->converts)
        iconv_close(input->converter);
    buffer_free(&input->raw);
    buffer_free(&input->text);
    free(input);
}

int input_peek(struct input *input, struct span *text)
{
    if (!input->ended && input->text.length - input->next <= MAX_ROW_BYTES)
        TRY(refill(input));
    *text = span_after(buffer_span(&input->text), input->next);
    return STATUS_OK;
}

void input_skip(struct input *input, size_t bytes)
{
    input->line += span_count_lines((struct span){input->text.data + input->next, bytes});
    input->next += bytes;
    input->skipped += bytes;
}

const char *input_name(const struct input *input)
{
    return input->name;
}

size_t input_line(const struct input *input)
{
    return input->line;
}

double input_fraction(const struct input *input)
{
    const uint64_t decoded = input->skipped + input->text.length - input->next;
    if (input->file_bytes == 0 || decoded == 0)
        return 0;
    const double read = (double)gzoffset(input->file) / (double)input->file_bytes;
    return read * (double)input->skipped / (double)decoded;
}

int input_check_utf8(struct span text, size_t *line)
{
    const size_t valid = utf8_valid_length(text);
    if (valid == text.length)
        return STATUS_OK;
    *line += span_count_lines(span_head(text, valid));
    return REFUSE("the text is not valid UTF-8; if the file has a legacy encoding, name it, as in "
                  "--encoding windows-1252 (Western), windows-1254 (Turkish) or gb18030 (Chinese)");
}

int input_refuse_long_row(const struct input *input)
{
    return REFUSE("%s, line %zu: the row is over the limit of %d MB, or a quote or bracket never "
                  "closes; mend or divide it",
                  input->name, input->line, MAX_ROW_BYTES / 1000000);
}
