#include "compute/model/batch.h"

#include "proto/util/alloc.h"

void batch_free(struct batch *batch)
{
    free(batch->sequences);
    free(batch->ids);
    free(batch->targets);
    free(batch->in_prompt);
    free(batch->adapters);
    free(batch->losses);
    *batch = (struct batch){0};
}

struct sequence *batch_add(struct batch *batch, const uint32_t *ids, const int32_t *labels,
                           size_t count, int adapter)
{
    const size_t first = batch->tokens;
    batch->tokens += count;
    batch->sequences = reallocate(batch->sequences, batch->count + 1, sizeof *batch->sequences);
    batch->ids = reallocate(batch->ids, batch->tokens, sizeof *batch->ids);
    batch->targets = reallocate(batch->targets, batch->tokens, sizeof *batch->targets);
    batch->in_prompt = reallocate(batch->in_prompt, batch->tokens, sizeof *batch->in_prompt);
    batch->adapters = reallocate(batch->adapters, batch->tokens, sizeof *batch->adapters);
    batch->losses = reallocate(batch->losses, batch->tokens, sizeof *batch->losses);

    struct sequence *sequence = &batch->sequences[batch->count++];
    *sequence = (struct sequence){.first = first,
                                  .count = count,
                                  .adapter = adapter,
                                  .marks = PLAIN_ROW,
                                  .mismatch = NO_SEQUENCE,
                                  .reference = NO_SEQUENCE};
    for (size_t i = 0; i < count; i++) {
        batch->ids[first + i] = ids[i];
        batch->targets[first + i] = labels && i + 1 < count ? labels[i + 1] : LABEL_MASKED;
        batch->adapters[first + i] = (adapter_id)adapter;
        batch->in_prompt[first + i] = false;
        batch->losses[first + i] = 0;
        sequence->label_count += batch->targets[first + i] != LABEL_MASKED;
    }
    return sequence;
}

void batch_train_prompt(struct batch *batch)
{
    for (size_t token = batch->sequences[batch->count - 1].first; token + 1 < batch->tokens;
         token++) {
        batch->in_prompt[token] = batch->targets[token] == LABEL_MASKED;
        if (batch->in_prompt[token])
            batch->targets[token] = (int32_t)batch->ids[token + 1];
    }
}

struct sequence *batch_copy(struct batch *batch, size_t index, int adapter)
{
    struct sequence original = batch->sequences[index];
    const size_t from = original.first, count = original.count;
    AUTO_FREE uint32_t *ids = allocate(count, sizeof *ids);
    memcpy(ids, batch->ids + from, count * sizeof *ids);
    struct sequence *copy = batch_add(batch, ids, NULL, count, adapter);
    memcpy(batch->targets + copy->first, batch->targets + from, count * sizeof *batch->targets);
    memcpy(batch->in_prompt + copy->first, batch->in_prompt + from,
           count * sizeof *batch->in_prompt);
    original.first = copy->first;
    original.adapter = adapter;
    *copy = original;
    return copy;
}

size_t batch_set_end(const struct batch *batch, size_t first)
{
    const struct sequence *own = &batch->sequences[first];
    size_t end = first + 1;
    for (; end < batch->count && end != batch->trained_count; end++) {
        const struct sequence *next = &batch->sequences[end];
        if (next->adapter != own->adapter || next->dataset != own->dataset ||
            next->loss_kind != own->loss_kind ||
            side_is_paired(next->marks.side) != side_is_paired(own->marks.side) ||
            next->is_probe != own->is_probe || next->is_aid != own->is_aid)
            break;
    }
    return end;
}

void loss_size_add(struct loss_size *size, size_t tokens, size_t labels, enum row_side side)
{
    size->tokens += tokens;
    size->labels += labels;
    size->examples += side != SIDE_REJECTED;
    size->chosen_tokens += side == SIDE_CHOSEN ? tokens - 1 : 0;
}

void batch_train_all(struct batch *batch)
{
    batch->trained_count = batch->count;
    batch->trained_tokens = batch->tokens;
}

double batch_mean_loss(const struct batch *batch)
{
    double total = 0;
    size_t labels = 0;
    for (size_t i = 0; i < batch->count; i++) {
        total += batch->sequences[i].loss;
        labels += batch->sequences[i].label_count;
    }
    return total / (double)labels;
}
