#include "proto/wire/bus.h"
#include "tests/fuzz/harness/mutate.h"

#include <math.h>

static const double ODD_REALS[] = {0, -1, 0.5, 1e-320, 1e30, 1e308, -1e308, INFINITY, NAN};

static void change(ProtobufCMessage *message, uint64_t *random);

static size_t value_bytes(ProtobufCType type)
{
    const bool wide = type == PROTOBUF_C_TYPE_UINT64 || type == PROTOBUF_C_TYPE_DOUBLE ||
                      type == PROTOBUF_C_TYPE_MESSAGE;
    return wide ? sizeof(uint64_t) : sizeof(uint32_t);
}

static void change_value(ProtobufCType type, void *value, uint64_t *random)
{
    if (type == PROTOBUF_C_TYPE_MESSAGE) {
        if (*(ProtobufCMessage **)value)
            change(*(ProtobufCMessage **)value, random);
    } else if (type == PROTOBUF_C_TYPE_DOUBLE) {
        *(double *)value = ODD_REALS[pick(random, COUNT_OF(ODD_REALS))];
    } else if (type != PROTOBUF_C_TYPE_STRING) {
        uint64_t number = 0;
        memcpy(&number, value, value_bytes(type));
        number = mutate_number(number, random);
        memcpy(value, &number, value_bytes(type));
    }
}

static void change_list(ProtobufCType type, char **values, size_t *count, uint64_t *random)
{
    const size_t bytes = value_bytes(type),
                 way = type == PROTOBUF_C_TYPE_MESSAGE ? 2 : pick(random, 6);
    if (way == 0) {
        *values = reallocate(*values, *count + 1, bytes);
        memset(*values + (*count)++ * bytes, 0, bytes);
    } else if (way == 1 && *count) {
        --*count;
    } else if (*count) {
        change_value(type, *values + pick(random, *count) * bytes, random);
    }
}

static void change(ProtobufCMessage *message, uint64_t *random)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (!type->n_fields)
        return;
    const ProtobufCFieldDescriptor *field = &type->fields[pick(random, type->n_fields)];
    char *base = (char *)message;
    void *quantifier = base + field->quantifier_offset;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        field = protobuf_c_message_descriptor_get_field(type, *(uint32_t *)quantifier);
    if (field && field->label == PROTOBUF_C_LABEL_REPEATED)
        change_list(field->type, (char **)(base + field->offset), quantifier, random);
    else if (field)
        change_value(field->type, base + field->offset, random);
}

uint8_t *mutate_message(struct part part, uint64_t *random, size_t *size)
{
    AUTO_MESSAGE message_t *message = lazylora__message__unpack(NULL, part.size, part.data);
    if (!message || message->body_case == BODY(_NOT_SET))
        return NULL;
    change(&message->base, random);
    uint8_t *packed = allocate(lazylora__message__get_packed_size(message), 1);
    *size = lazylora__message__pack(message, packed);
    return packed;
}
