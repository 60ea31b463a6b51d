#include "compute/backend/opencl/bands.h"

#include "compute/kernels/panel.h"
#include "proto/util/alloc.h"

enum { BAND_GRAIN = 128, QUAD = 4 }; /* rows: whole tiles, or at least what kernels load at once */

static struct device_buffer *streams[2];
static size_t streamed;

void bands_open(void)
{
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        streams[i] = device_take(device_shares()->band, BUFFER_STREAM);
}

static void send(struct device_buffer *buffer, size_t offset, const uint8_t *data, size_t bytes)
{
    device_copy(buffer, (struct copy){(void *)data, 1, bytes, bytes, offset, .to_device = true});
}

static size_t scale_bytes(const struct matrix *weight)
{
    return scale_row_bytes(weight->dtype, weight->columns);
}

static size_t row_bytes(const struct matrix *weight)
{
    return patch_bytes(weight->dtype, weight->columns) + scale_bytes(weight);
}

static bool holds(const struct device_buffer *buffer, const struct matrix *weight)
{
    return buffer->use == BUFFER_RESIDENT && buffer->weight == weight->data;
}

static struct device_buffer *fetch(const struct matrix *weight, size_t first, size_t count,
                                   bool frozen)
{
    for (struct device_buffer *buffer = device_buffers(); frozen && buffer; buffer = buffer->next)
        if (holds(buffer, weight) && buffer->first_row == first)
            return buffer;

    const size_t bytes = count * row_bytes(weight);
    const bool stays =
        frozen && device_bytes_in(BUFFER_RESIDENT) + bytes <= device_shares()->resident;
    struct device_buffer *buffer =
        stays ? device_take(bytes, BUFFER_RESIDENT) : streams[streamed++ % COUNT_OF(streams)];
    buffer->weight = weight->data;
    buffer->first_row = first;
    const size_t codes = patch_bytes(weight->dtype, weight->columns), scales = scale_bytes(weight);
    send(buffer, 0, (const uint8_t *)weight->data + first * codes, count * codes);
    if (scales)
        send(buffer, count * codes, weight->scales + first * scales, count * scales);
    return buffer;
}

static void multiply(struct backend_rows y, struct backend_rows x, const struct matrix *weight,
                     unsigned options, float scale, bool frozen)
{
    size_t most = device_shares()->band / row_bytes(weight);
    const size_t grain = most > BAND_GRAIN ? BAND_GRAIN : QUAD;
    most -= most > grain ? most % grain : 0;
    if (!most) {
        device_note(FAIL("--gpu-memory has no room for a row of a weight"));
        return;
    }
    for (size_t first = 0; first < weight->rows; first += most) {
        const size_t count = size_min(most, weight->rows - first);
        const struct backend_rows band =
            backend_rows_of(fetch(weight, first, count, frozen), count, weight->columns);
        /* A band is some outputs of a plain product, but some terms of a transposed one. */
        if (options & PRODUCT_TRANSPOSED)
            launch_product(y, backend_columns(x, first, count), band, weight->dtype,
                           options | (first ? PRODUCT_ADD : 0),
                           first + count == weight->rows ? scale : 1);
        else
            launch_product(backend_columns(y, first, count), x, band, weight->dtype, options,
                           scale);
    }
}

void bands_frozen_product(struct backend_rows y, struct backend_rows x, const struct matrix *weight,
                          unsigned options)
{
    multiply(y, x, weight, options, 1, true);
}

void bands_passing_product(struct backend_rows y, struct backend_rows x,
                           const struct matrix *weight, unsigned options, float scale)
{
    multiply(y, x, weight, options, scale, false);
}

void bands_forget(const struct matrix *weight)
{
    for (struct device_buffer *buffer = device_buffers(); buffer; buffer = buffer->next)
        if (holds(buffer, weight))
            buffer->use = BUFFER_SPARE;
}
