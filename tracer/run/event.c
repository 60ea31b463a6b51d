#include "tracer/run/event.h"

#include "proto/util/alloc.h"

#include <glib.h>
#include <math.h>
#include <stdio.h>

enum { NOTICE_LIMIT_BYTES = 65536 };

static bool is_duration(double seconds)
{
    return isfinite(seconds) && seconds >= 0;
}

static bool sweep_is_valid(const Lazylora__Sweep *sweep, const struct job *job)
{
    const size_t count = sweep->n_lengths;
    if (sweep->n_rows != count || sweep->n_adapters != count || sweep->trained_sequences > count)
        return false;
    if (sweep->n_labelled && sweep->n_labelled != sweep->n_token_ids)
        return false;
    size_t tokens = 0;
    for (size_t i = 0; i < count; i++) {
        const int32_t lowest = i < sweep->trained_sequences ? 0 : -1;
        if (!sweep->lengths[i] || sweep->adapters[i] < lowest ||
            sweep->adapters[i] >= (int32_t)job->adapter_count)
            return false;
        tokens += sweep->lengths[i];
    }
    for (size_t i = 0; i < sweep->n_token_ids; i++)
        if (sweep->token_ids[i] >= job->shape.vocabulary)
            return false;
    return sweep->step > 0 && tokens == sweep->n_token_ids;
}

static bool routing_is_valid(const Lazylora__Routing *routing, const struct shape *shape,
                             const Lazylora__Sweep *sweep)
{
    if (!sweep || routing->step != sweep->step || routing->layer >= shape->layers)
        return false;
    const size_t top_k = shape_has_experts(shape, routing->layer) ? shape->top_k : 0;
    const size_t tokens = routing->n_norms;
    if (routing->top_k != top_k || routing->first_token + tokens > sweep->n_token_ids ||
        routing->n_experts != tokens * top_k || routing->n_weights != tokens * top_k)
        return false;
    for (size_t token = 0; token < tokens; token++)
        for (size_t k = 0, at = token * top_k; k < top_k; k++, at++)
            if (routing->experts[at] >= shape->experts ||
                (k > 0 && routing->experts[at] <= routing->experts[at - 1]))
                return false;
    return true;
}

static bool layer_is_valid(const Lazylora__LayerDone *done, const struct shape *shape)
{
    return phase_name(done->phase) &&
           done->layer < shape->layers + (done->phase == LAZYLORA__PHASE__PHASE_HEAD) &&
           is_duration(done->seconds) && isfinite(done->wait_seconds) &&
           isfinite(done->disk_seconds) && isfinite(done->fraction);
}

static bool loss_is_valid(const Lazylora__SequenceLoss *loss, const Lazylora__Sweep *sweep)
{
    return sweep && loss->sequence < sweep->n_lengths &&
           (!loss->n_token_losses || loss->n_token_losses == sweep->lengths[loss->sequence]);
}

static bool step_is_valid(const Lazylora__StepDone *done, const struct job *job)
{
    return job_trains(job) && done->step > 0 && done->adapter < job->adapter_count &&
           is_duration(done->seconds) && is_duration(done->forward_seconds) &&
           is_duration(done->backward_seconds) && done->label_tokens <= done->tokens &&
           done->n_layer_grad_norms <= job->shape.layers + 1;
}

bool event_is_valid(const event_t *event, const struct job *job, const Lazylora__Sweep *sweep)
{
    switch (event->body_case) {
    case KIND(HELLO):
        return event->hello->pid > 0 && event->hello->stage[0];
    case KIND(STARTED):
        return !event->started->steps || event->started->steps_done <= event->started->steps;
    case KIND(SWEEP):
        return sweep_is_valid(event->sweep, job);
    case KIND(ROUTING):
        return routing_is_valid(event->routing, &job->shape, sweep);
    case KIND(LAYER):
        return layer_is_valid(event->layer, &job->shape);
    case KIND(SEQUENCE_LOSS):
        return loss_is_valid(event->sequence_loss, sweep);
    case KIND(STEP):
        return step_is_valid(event->step, job);
    case KIND(EVALUATION):
        return event->evaluation->adapter < job->adapter_count &&
               event->evaluation->n_file_losses <= job->settings.eval_data.count &&
               event->evaluation->n_file_losses == event->evaluation->n_file_top1;
    case KIND(REVISION):
        return job_trains(job) && event->revision->adapter < job->adapter_count;
    case KIND(NOTICE):
        return notice_kind_name(event->notice->kind) &&
               strlen(event->notice->text) <= NOTICE_LIMIT_BYTES;
    default:
        return event->body_case == KIND(ENDED);
    }
}

const char *event_kind_name(size_t kind)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&lazylora__event__descriptor, (unsigned)kind);
    return field && field->type == PROTOBUF_C_TYPE_MESSAGE ? field->name : NULL;
}

bool event_kind_has_layer(size_t kind)
{
    return kind == KIND(ROUTING) || kind == KIND(LAYER);
}

size_t event_layer(const event_t *event)
{
    if (event->body_case == KIND(ROUTING))
        return event->routing->layer;
    return event->body_case == KIND(LAYER) ? event->layer->layer : 0;
}

struct topic topic_of(size_t kind, size_t layer)
{
    struct topic topic;
    if (event_kind_has_layer(kind))
        snprintf(topic.text, sizeof topic.text, "%s/%zu/", event_kind_name(kind), layer);
    else
        snprintf(topic.text, sizeof topic.text, "%s/", event_kind_name(kind));
    return topic;
}

const char *phase_name(Lazylora__Phase phase)
{
    static const char *const names[] = {NULL, "forward", "head", "backward"};
    return (size_t)phase < COUNT_OF(names) ? names[phase] : NULL;
}

const char *notice_kind_name(Lazylora__NoticeKind kind)
{
    static const char *const names[] = {NULL, "warning", "waiting", "recovered"};
    return (size_t)kind < COUNT_OF(names) ? names[kind] : NULL;
}

const char *held_out_file_name(const struct job *job, size_t index)
{
    const struct text_list paths = job->settings.eval_data;
    const char *path = paths.at[index], *name = path + strlen(path);
    for (bool is_shared = true; is_shared && name > path;) {
        for (name--; name > path && name[-1] != '/';)
            name--;
        is_shared = false;
        for (size_t i = 0; i < paths.count; i++) {
            AUTO_FREE char *ending = text_printf("/%s", name);
            is_shared |= !text_equal(paths.at[i], path) && g_str_has_suffix(paths.at[i], ending);
        }
    }
    return name;
}

char *revision_describe(const Lazylora__Revision *revision, const struct job *job)
{
    const char *name = job->adapters[revision->adapter].name;
    AUTO_FREE char *step =
        text_printf("%s%sstep %u", name ? name : "", name ? ": " : "", revision->step);
    if (!revision->jumped)
        return text_printf(
            "%s is measured: a rate of %.2g takes its probe's loss from %.4f to %.4f", step,
            revision->lr, revision->loss_before, revision->loss);
    AUTO_FREE char *after =
        isfinite(revision->loss) ? text_printf("%.4f", revision->loss) : text_printf("no number");
    return text_printf("%s took its probe's loss from %.4f to %s, so the run goes back to the "
                       "adapter before it, and measures a shorter step",
                       step, revision->loss_before, after);
}

/* A notice may quote a path that is not UTF-8. */
static json_t *lenient_string(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    AUTO_FREE char *ascii = text_printf("%s", text);
    for (char *at = ascii; *at; at++)
        if ((unsigned char)*at > 127)
            *at = '?';
    return json_string(ascii);
}

/* NULL for a number that JSON cannot hold. */
static json_t *value_to_json(const ProtobufCFieldDescriptor *field, const void *values, size_t i)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT32:
        return json_integer(((const uint32_t *)values)[i]);
    case PROTOBUF_C_TYPE_SINT32:
        return json_integer(((const int32_t *)values)[i]);
    case PROTOBUF_C_TYPE_UINT64:
        return json_integer(((const json_int_t *)values)[i]);
    case PROTOBUF_C_TYPE_FLOAT:
        return json_real(((const float *)values)[i]);
    case PROTOBUF_C_TYPE_DOUBLE:
        return json_real(((const double *)values)[i]);
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(((const protobuf_c_boolean *)values)[i]);
    case PROTOBUF_C_TYPE_STRING:
        return lenient_string(((char *const *)values)[i]);
    case PROTOBUF_C_TYPE_ENUM:
        return json_string(field->descriptor == &lazylora__phase__descriptor
                               ? phase_name(((const Lazylora__Phase *)values)[i])
                               : notice_kind_name(((const Lazylora__NoticeKind *)values)[i]));
    default:
        return NULL;
    }
}

static json_t *or_null(json_t *value)
{
    return value ? value : json_null();
}

static json_t *field_to_json(const ProtobufCFieldDescriptor *field, const char *message)
{
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return or_null(value_to_json(field, message + field->offset, 0));
    const void *values = *(void *const *)(message + field->offset);
    const size_t count = *(const size_t *)(message + field->quantifier_offset);
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, or_null(value_to_json(field, values, i)));
    return array;
}

json_t *fields_to_json(const ProtobufCMessage *message)
{
    json_t *object = json_object();
    for (size_t i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (field->type != PROTOBUF_C_TYPE_MESSAGE) {
            json_object_set_new(object, field->name, field_to_json(field, (const char *)message));
            continue;
        }
        const ProtobufCMessage *inner =
            *(ProtobufCMessage *const *)((const char *)message + field->offset);
        for (size_t j = 0; inner && j < inner->descriptor->n_fields; j++)
            json_object_set_new(object, inner->descriptor->fields[j].name,
                                field_to_json(&inner->descriptor->fields[j], (const char *)inner));
    }
    return object;
}

json_t *event_to_json(const event_t *event)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&lazylora__event__descriptor, event->body_case);
    json_t *body =
        fields_to_json(*(ProtobufCMessage *const *)((const char *)event + field->offset));
    /* Two bodies have a field with the name of one of the event's own. */
    json_object_set(body, "level", json_object_get(body, "kind"));
    json_object_set(body, "index", json_object_get(body, "sequence"));
    json_t *line = json_pack("{s:s, s:I, s:f}", "kind", field->name, "sequence",
                             (json_int_t)event->sequence, "time", event->time);
    json_object_update_missing_new(line, body);
    return line;
}
