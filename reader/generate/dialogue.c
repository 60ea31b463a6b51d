#include "reader/generate/dialogue.h"

#include "proto/util/output.h"
#include "reader/generate/asking.h"
#include "reader/generate/transcript.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum { MESSAGE_BYTE_LIMIT = 1 << 22 };

/* What ends the reasoning in an answer's text, in each format. */
static const char *const REPLY_MARKS[] = {"\n[response]\n", "</think>",
                                          "<|channel|>final<|message|>"};

struct dialogue {
    const struct job *job;
    struct dialogue_streams streams;
    struct transcript transcript;
    struct asker asker;
    struct conversation chat;
    GStringChunk *texts; /* the chat's */
    bool follows_return; /* the last byte of the input was a CR */
};

/* EOF also if compute has gone, which otherwise sends nothing between turns. */
static int next_byte(const struct dialogue *self)
{
    struct pollfd waiting[] = {{self->streams.messages, POLLIN, 0},
                               {fileno(self->streams.sweeps), POLLIN, 0}};
    while (poll(waiting, COUNT_OF(waiting), -1) < 0 && errno == EINTR)
        continue;
    unsigned char byte = 0;
    return !waiting[1].revents && read(waiting->fd, &byte, 1) == 1 ? byte : EOF;
}

/* A line that ends in a backslash goes on in the next. Leaves it empty at the end of the input. */
static int read_message(struct dialogue *self, GString *message)
{
    const bool prompts = isatty(self->streams.messages);
    fputs(prompts ? "> " : "", stderr);
    for (int byte = 0; (byte = next_byte(self)) != EOF;) {
        if (message->len > MESSAGE_BYTE_LIMIT)
            return REFUSE("a message has over %d bytes; shorten it", MESSAGE_BYTE_LIMIT);
        const bool ends_same_line = self->follows_return && byte == '\n';
        self->follows_return = byte == '\r';
        if (ends_same_line)
            continue;
        if (byte != '\n' && byte != '\r') {
            g_string_append_c(message, (char)byte);
            continue;
        }
        if (span_ends(string_span(message), "\\"))
            message->str[message->len - 1] = '\n';
        else if (span_is_blank(span_without_mark(string_span(message))))
            fputs(prompts ? "> " : "", stderr);
        else
            return STATUS_OK;
    }
    fputs(prompts ? "\n" : "", stderr);
    return STATUS_OK;
}

static struct text_span kept(struct dialogue *self, struct text_span text)
{
    return (struct text_span){
        g_string_chunk_insert_len(self->texts, text.data ? text.data : "", (gssize)text.length),
        text.length};
}

/* A template gets only the reply, as from a client of a server. Kimi's format keeps the rest. */
static void remember_answer(struct dialogue *self, struct text_span answer)
{
    struct text_span reply = answer, reasoning = {0};
    for (size_t i = 0; i < COUNT_OF(REPLY_MARKS); i++) {
        const size_t at = span_find(answer, REPLY_MARKS[i]);
        if (at == answer.length)
            continue;
        reasoning = span_head(answer, self->asker.template ? 0 : at);
        reply = span_trim_start(span_after(answer, at + strlen(REPLY_MARKS[i])));
    }
    conversation_add_text(&self->chat, ROLE_ASSISTANT, kept(self, reply));
    self->chat.messages[self->chat.count - 1].reasoning = kept(self, reasoning);
}

/* How much of the prompt stays as it is once it has been answered. */
static size_t settled_tokens(const struct dialogue *self, const struct token_list *prompt)
{
    AUTO_CONVERSATION struct conversation later = {0};
    for (size_t i = 0; i < self->chat.count; i++) {
        const struct message *message = &self->chat.messages[i];
        conversation_add_text(&later, message->role, message->parts[0]);
        later.messages[i].reasoning = message->reasoning;
    }
    conversation_add_text(&later, ROLE_ASSISTANT, span_of("Yes"));
    conversation_add_text(&later, ROLE_USER, span_of("Go on"));
    AUTO_TOKEN_LIST struct token_list next = {0};
    size_t count = 0;
    if (asker_prompt(&self->asker, &later, &next) == STATUS_OK)
        while (count < size_min(prompt->length, next.length) &&
               prompt->ids[count] == next.ids[count])
            count++;
    return count;
}

static int send_turn(struct dialogue *self, const char *message)
{
    AUTO_TOKEN_LIST struct token_list prompt = {0};
    TRY(asker_prompt(&self->asker, &self->chat, &prompt));
    const size_t context = job_context_tokens(self->job);
    if (prompt.length >= context)
        return REFUSE(
            "the conversation has reached %zu tokens, and has room for %zu; begin another, "
            "with a larger --context if the model allows",
            prompt.length, context);
    const size_t most = size_min(self->job->settings.max_tokens, context - prompt.length);
    transcript_begin_turn(&self->transcript, message, most);
    json_auto_t *turn = json_pack("{s:I, s:I, s:[]}", "most", (json_int_t)most, "settled",
                                  (json_int_t)settled_tokens(self, &prompt), "ids");
    for (size_t i = 0; i < prompt.length; i++)
        json_array_append_new(json_object_get(turn, "ids"), json_integer(prompt.ids[i]));
    /* If compute has gone it has said why, and its output ends. */
    json_dumpf(turn, self->streams.turns, JSON_COMPACT);
    fputc('\n', self->streams.turns);
    fflush(self->streams.turns);
    return STATUS_OK;
}

static int take_turn(struct dialogue *self, bool *has_ended)
{
    g_autoptr(GString) typed = g_string_new(NULL);
    TRY(read_message(self, typed));
    const struct text_span message = kept(self, span_trim(span_without_mark(string_span(typed))));
    *has_ended = !message.length;
    if (*has_ended)
        return STATUS_OK;
    if (utf8_valid_length(message) < message.length || strlen(message.data) < message.length) {
        error_set("that message is not UTF-8 text");
        if (!isatty(self->streams.messages))
            return STATUS_BAD_INPUT;
        warning("%s, and is left out", error_message());
        return STATUS_OK;
    }
    conversation_add_text(&self->chat, ROLE_USER, message);
    TRY(send_turn(self, message.data));
    const struct answer_text *answer = self->transcript.answers;
    while (!answer->has_ended && !*has_ended)
        TRY(transcript_read_sweep(&self->transcript, self->streams.sweeps, has_ended));
    remember_answer(self, string_span(answer->text));
    transcript_end_turn(&self->transcript);
    return output_flush();
}

int dialogue_hold(const struct job *job, struct dialogue_streams streams)
{
    struct dialogue self = {.job = job, .streams = streams};
    TRY(transcript_open(&self.transcript, job));
    self.asker = asker_open(job, self.transcript.tokenizer);
    self.texts = g_string_chunk_new(PAGE_BYTES);
    asker_begin_chat(&self.asker, &self.chat);
    if (isatty(streams.messages))
        fputs("Enter sends a message, unless its line ends in \\. Ctrl-D ends the conversation.\n",
              stderr);
    int status = STATUS_OK;
    for (bool has_ended = false; status == STATUS_OK && !has_ended;)
        status = take_turn(&self, &has_ended);
    conversation_free(&self.chat);
    g_string_chunk_free(self.texts);
    asker_close(&self.asker);
    transcript_close(&self.transcript);
    return status;
}
