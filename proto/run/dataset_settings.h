/* How a dataset is read: the flags that the jobs share with tokenize and split. */
#pragma once

#include "proto/cli/declaration.h"
#include "proto/run/job_kind.h"

// clang-format off
#define DATASET_SETTINGS(FLAG) \
    FLAG(GROUP, reading, "Reading datasets") \
    FLAG(CHOICE, loss, "auto|sft|dpo|kto|orpo", \
         "auto takes dpo for rows with chosen and rejected, kto for rows with a true or false " \
         "label, and otherwise sft", .fallback = "auto") \
    FLAG(CHOICE, thinking, "auto|on|off", \
         "render the thinking channel; auto does for rows that have reasoning", .fallback = "auto") \
    FLAG(CHOICE, effort, "low|high|max", "the effort that a row with thinking declares", \
         .fallback = "max") \
    FLAG(TEXT, columns, "FIELD=NAME,...", \
         "take fields from columns or keys of other names: prompt=dialogue,completion=note") \
    FLAG(TEXT, ignore_fields, "NAME,...", "leave out these columns, or these fields of messages") \
    FLAG(SWITCH, skip_bad_rows, "skip and count the rows that cannot be read") \
    FLAG(SWITCH, drop_long_rows, \
         "leave out and count the examples that are longer than --max-length") \
    FLAG(TEXT, encoding, "NAME", \
         "the encoding of files with no byte-order mark, such as windows-1254 (default: UTF-8)") \
    FLAG(CHOICE, data_format, "auto|json|csv|tsv|text", \
         "what the files hold; json is JSON Lines or an array", .fallback = "auto") \
    FLAG(CHOICE, quoting, "csv|none", "whether quotes in a table enclose its cells, or are text") \
    FLAG(CHOICE, repeated_header, "skip|keep", \
         "what to do with a table's row that equals its header") \
    FLAG(CHOICE, newlines, "keep|lf", \
         "lf turns the CR LF and CR in a text or a table's cells into LF (default: keep)") \
    FLAG(CHOICE, markup, "read|text", \
         "text takes <think>, <tool_call> and a chat template's spelling as plain text") \
    FLAG(INTEGER, max_expansion, "N", \
         "how many times its size a compressed file may expand to (default: 200)", .least = 1, \
         .may_change = true) \
    FLAG(GROUP, thinking, "Thinking", .only = FOR_GENERATE) \
    FLAG(AGAIN, thinking, "auto|on|off", \
         "on opens the thinking channel before the answer; auto does as the adapter was trained", \
         .fallback = "auto") \
    FLAG(AGAIN, effort, "low|high|max", "of that thinking", .fallback = "max")
// clang-format on

DECLARE_FLAGS(dataset_settings, DATASET_SETTINGS)
