#include "compute/jobs/preferences.h"

#include "proto/util/fields.h"

#include <math.h>

Lazylora__Preferences preferences_of(const struct tally *tally, enum loss_kind kind)
{
    Lazylora__Preferences means = LAZYLORA__PREFERENCES__INIT;
    means.reward_chosen = tally->rewards[WANTED] / tally->rows[WANTED];
    means.reward_rejected = tally->rewards[UNWANTED] / tally->rows[UNWANTED];
    means.reward_margin = means.reward_chosen - means.reward_rejected;
    means.reward_accuracy = tally->ranked / tally->examples;
    means.logp_chosen = tally->scores[WANTED] / tally->rows[WANTED];
    means.logp_rejected = tally->scores[UNWANTED] / tally->rows[UNWANTED];
    means.kl =
        loss_has_mismatches(kind) ? tally->kl / (tally->rows[WANTED] + tally->rows[UNWANTED]) : NAN;
    return means;
}

json_t *preferences_to_json(const struct tally *tally, enum loss_kind kind)
{
    const Lazylora__Preferences means = preferences_of(tally, kind);
    const ProtobufCMessageDescriptor *table = means.base.descriptor;
    json_t *object = json_pack("{s:s}", "kind", loss_name(kind));
    field_set_real(object, "loss", tally_loss(tally));
    for (size_t i = 0; i < table->n_fields; i++)
        field_set_real(object, table->fields[i].name,
                       *(const double *)((const char *)&means + table->fields[i].offset));
    return object;
}
