#include "reader/dataset/rows/spellings.h"

#include "reader/text/span.h"

#include <ctype.h>
#include <stdio.h>

/* Names are compared by their letters and digits alone. A name that is not here takes the meaning
   of the first entry that has one of its words, or else a long word that it starts or ends with, as
   "reasoningTrace" does. */
static const struct {
    enum meaning meaning;
    const char *names, *words;
} SPELLINGS[] = {
    {MEANS_METADATA, "",
     " replaced id ids idx uid uuid hash len length count num n tokens type source model name "
     "category lang language url score rating "},
    {MEANS_TRAINED,
     " weight weights loss lossmask lossmasks lossweight lossscale steplossmask sampleweight train "
     "training trainable trainon trainmask trainloss trainonturn dotrain shouldtrain computeloss "
     "calculateloss hasloss useloss learn ",
     ""},
    {MEANS_MASKED, " masked ignoreloss noloss skiploss ", ""},
    {MEANS_GOOD, " label ktotag desirable isdesirable correct iscorrect isgood thumbsup ", ""},
    {MEANS_REASONING,
     " reasoningcontent reasoning thinking thinkingcontent think thought thoughts cot "
     "chainofthought ",
     ""},
    {MEANS_SYSTEM, " system systemprompt systemmessage systeminstruction sysprompt ", ""},
    {MEANS_TOOLS, " tools functions ", ""},
    {MEANS_PREFERENCE, " responsej responsek responsea responseb negative ",
     " chosen rejected preferred dispreferred preference winner loser "},
    {MEANS_LOSS,
     " labels positionids seqlengths reward rewards advantage advantages skip ignore "
     "bad isbad incorrect iswrong undesirable ",
     " loss mask masks masked weight weights trainable train training label exclude excluded "},
    {MEANS_THOUGHT, " rationale explanation scratchpad ",
     " reasoning thinking think thought thoughts cot "},
    {MEANS_PROMPT,
     " inputids messages conversations conversation instruction prompt question query problem ",
     ""},
    {MEANS_PROMPT_PART,
     " input inputs passage passages paragraph document documents docs choices options background "
     "schema evidence hint instructions preamble availabletools text article story table knowledge "
     "facts "
     "premise persona scenario ctxs developer ",
     " context contexts history system option choice "},
    {MEANS_ANSWER, " completion output response answer answers solution target ", ""},
    {MEANS_UNRENDERED,
     " image images imageurl audio audios video videos functioncall toolcalls toolchoice "
     "responseformat refusal chattemplatekwargs ",
     ""},
};

static bool lists(const char *list, const char *spaced_word)
{
    return strlen(spaced_word) > 2 && strstr(list, spaced_word);
}

static bool lists_a_word_of(const char *list, const char *key)
{
    for (size_t length = 0; list[0] && *key; key += size_max(length, 1)) {
        length = strspn(key, "abcdefghijklmnopqrstuvwxyz");
        char word[32];
        snprintf(word, sizeof word, " %.*s ", (int)size_min(length, sizeof word - 3), key);
        if (lists(list, word))
            return true;
    }
    return false;
}

static bool lists_an_end_of(const char *list, struct text_span name)
{
    enum { LONG_WORD = 6 };
    for (size_t length = 0; *(list += strspn(list, " ")); list += length) {
        length = strcspn(list, " ");
        const struct text_span word = {list, length};
        if (length >= LONG_WORD && length < name.length &&
            (span_equal(span_head(name, length), word) ||
             span_equal(span_after(name, name.length - length), word)))
            return true;
    }
    return false;
}

enum meaning meaning_of(const char *key)
{
    char name[64] = " ";
    size_t length = 1;
    for (const char *at = key; *at && length < sizeof name - 2; at++)
        if (isalnum((unsigned char)*at) || (unsigned char)*at >= 0x80)
            name[length++] = *at;
    name[length] = ' ';
    for (size_t i = 0; i < COUNT_OF(SPELLINGS); i++)
        if (lists(SPELLINGS[i].names, name))
            return SPELLINGS[i].meaning;
    for (size_t i = 0; i < COUNT_OF(SPELLINGS); i++)
        if (lists_a_word_of(SPELLINGS[i].words, key))
            return SPELLINGS[i].meaning;
    for (size_t i = 0; i < COUNT_OF(SPELLINGS); i++)
        if (lists_an_end_of(SPELLINGS[i].words, (struct text_span){name + 1, length - 1}))
            return SPELLINGS[i].meaning;
    return MEANS_METADATA;
}

bool meaning_is_wording(enum meaning meaning)
{
    return meaning == MEANS_REASONING || meaning == MEANS_SYSTEM || meaning == MEANS_TOOLS ||
           (meaning >= MEANS_THOUGHT && meaning <= MEANS_ANSWER);
}

int meaning_refuse(const char *key)
{
    const char *what = "may say what is trained", *field = NULL;
    const char *remedy = "give each assistant's message a 'weight' of 0 or 1";
    switch (meaning_of(key)) {
    case MEANS_PREFERENCE:
        return REFUSE("field '%s' makes the row a preference pair; train on pairs alone, with "
                      "--loss dpo and if need be --columns chosen=NAME,rejected=NAME; or on the "
                      "better answer, with --columns "
                      "completion=chosen, or messages=chosen if it is the whole chat",
                      key);
    case MEANS_GOOD:
        what = "is a label, but not true or false beside an answer";
        remedy = "write true or false if it judges the answer, or if it is the answer, add";
        field = "completion";
        break;
    case MEANS_REASONING:
    case MEANS_THOUGHT:
        what = "may be reasoning", remedy = "if it leads to the answer, add";
        field = "reasoning_content";
        break;
    case MEANS_ANSWER:
        what = "may be the answer", remedy = "if it is, add", field = "completion";
        break;
    case MEANS_SYSTEM:
    case MEANS_PROMPT:
    case MEANS_PROMPT_PART:
        what = "may be a part of the prompt";
        remedy = "write it into the prompt, or if the row is a prompt and its answer, add";
        field = "context";
        break;
    case MEANS_TOOLS:
    case MEANS_UNRENDERED:
        what = "cannot be rendered here";
        remedy = "write the row as 'messages' of text and tool calls";
        break;
    default:
        break;
    }
    AUTO_FREE char *flag = field ? text_printf(" --columns '%s=%s'", field, key) : NULL;
    return REFUSE("field '%s' %s; %s%s. To train without it, add --ignore-fields '%s'", key, what,
                  remedy, flag ? flag : "", key);
}
