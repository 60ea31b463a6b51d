/* y[rows, outputs] = x[rows, depth] w[depth, outputs], decoding w on its way into local memory.

   A work-group computes one tile of y, DEPTH terms at a time, and each of its items keeps
   ITEM_ROWS by ITEM_OUTPUTS sums in registers. Every sum is one chain of fused multiply-adds in
   the order of its terms, so its bits depend neither on the tile's shape nor on where it is cut.
   programs.c defines the shape, the types and the flags. Unless W_TYPE is ANY_TYPE, the kernel is
   for that type, one LAYOUT and regular operands alone. */

#define ITEMS (GROUP_ROWS * GROUP_OUTPUTS)
#define TILE_ROWS (GROUP_ROWS * ITEM_ROWS)
#define TILE_OUTPUTS (GROUP_OUTPUTS * ITEM_OUTPUTS)
/* Values move in quads, four that are neighbours in memory. These are an item's share of them. */
#define X_QUADS (TILE_ROWS * DEPTH / 4 / ITEMS)
#define W_QUADS (TILE_OUTPUTS * DEPTH / 4 / ITEMS)
/* A staged term of a tile, in quads. The spare one spreads a column over the banks. */
#define PITCH(span) ((span) / 4 + 1)

typedef struct {
    global const uchar *data;
    uint type, offset, stride; /* in values */
    uint scales;               /* where they begin, in bytes */
    uint span, depth;          /* its rows of x or outputs of w, and the terms of each */
    uint depth_first;          /* neighbours in memory are terms of one sum */
} operand;

float4 decode_mxfp4(uint packed, uint scale)
{
    const uint4 code = (uint4)(packed) >> (uint4)(0, 4, 8, 12), size = code & 7U;
    /* From 2 up, the three low bits are an exponent and one bit of a mantissa. */
    const uint4 bits = select((size + 252U) << 22, size * as_uint(0.5f), size < 2U);
    return as_float4(bits | (code & 8U) << 28) * as_float(max(scale << 23, 1U << 22));
}

float4 decode_int4(uint packed, uint scale)
{
    const uint4 code = (uint4)(packed) >> (uint4)(0, 4, 8, 12) & 15U;
    return (convert_float4(code) - 8.0f) * as_float(scale << 16);
}

float4 decode_fp8(uchar4 bytes, float scale)
{
    const uint4 code = convert_uint4(bytes), size = code & 127U;
    const uint4 bits =
        select((size << 20) + (120U << 23), as_uint4(convert_float4(size) / 512.0f), size < 8U);
    return as_float4(bits | (code & 128U) << 24 | as_uint4(size == 127U)) * scale;
}

float4 round_to_bf16(float4 x)
{
    const uint4 bits = as_uint4(x);
    return select(as_float4((bits + 0x7fffU + (bits >> 16 & 1U)) & 0xffff0000U), x, isnan(x));
}

float load_one(operand from, uint at)
{
    if (from.type == TYPE_BF16)
        return as_float((uint)((global const ushort *)from.data)[at] << 16);
    if (from.type == TYPE_F16)
        return vload_half(at, (global const half *)from.data);
    return ((global const float *)from.data)[at];
}

/* A quad as it is stored, and its scale. `at` is a multiple of 4. Nothing here may look at what it
   has loaded, or the item would wait for memory. */
uint4 fetch_aligned(operand from, uint at)
{
    global const uchar *scales = from.data + from.scales;
    uint4 stored = 0;
    if (from.type == TYPE_MXFP4) {
        stored.x = ((global const ushort *)from.data)[at / 4];
        stored.y = scales[at / 32];
    } else if (from.type == TYPE_INT4) {
        stored.x = ((global const ushort *)from.data)[at / 4];
        stored.y = ((global const ushort *)scales)[at / 32];
    } else if (from.type == TYPE_FP8) {
        const uint group = at / from.stride * ((from.stride + 127) / 128) + at % from.stride / 128;
        stored.x = ((global const uint *)from.data)[at / 4];
        stored.y = ((global const uint *)scales)[group];
    } else if (from.type == TYPE_F32) {
        stored = ((global const uint4 *)from.data)[at / 4];
    } else {
        stored.xy = ((global const uint2 *)from.data)[at / 4];
    }
    return stored;
}

float4 decode(uint type, uint4 stored)
{
    const uint2 halves = stored.xy;
    if (type == TYPE_MXFP4)
        return decode_mxfp4(stored.x, stored.y);
    if (type == TYPE_INT4)
        return decode_int4(stored.x, stored.y);
    if (type == TYPE_FP8)
        return decode_fp8(as_uchar4(stored.x), as_float(stored.y));
    if (type == TYPE_BF16)
        return as_float4(convert_uint4(as_ushort4(halves)) << 16);
    if (type == TYPE_F16)
        return vload_half4(0, (const half *)&halves);
    return as_float4(stored);
}

/* Where a tile's quad begins: across the tile, and in depth. */
uint2 place_of(operand from, uint index, uint tile_span)
{
    return from.depth_first ? (uint2)(index / (DEPTH / 4), index % (DEPTH / 4) * 4)
                            : (uint2)(index % (tile_span / 4) * 4, index / (tile_span / 4));
}

/* Whether every quad is whole and aligned. With scales, it is. */
bool is_regular(operand from)
{
    const uint run = from.depth_first ? from.depth : from.span;
    return W_TYPE != ANY_TYPE || (from.offset | from.stride | run) % 4 == 0;
}

bool is_within(operand from, uint2 place)
{
    return place.x < from.span && place.y < from.depth;
}

uint first_of(operand from, uint2 place)
{
    const uint2 at = from.depth_first ? place : place.yx;
    return from.offset + at.x * from.stride + at.y;
}

uint4 fetch_quad(operand from, uint2 place)
{
    if (is_regular(from) && is_within(from, place))
        return fetch_aligned(from, first_of(from, place));
    return 0;
}

/* Zero beyond the operand's edges. What could not be fetched ahead is loaded now. */
float4 values_of(operand from, uint2 place, uint4 fetched)
{
    if (is_regular(from))
        return decode(from.type, fetched);
    if (!is_within(from, place))
        return 0.0f;
    const uint first = first_of(from, place);
    const uint left = from.depth_first ? from.depth - place.y : from.span - place.x;
    return (float4)(load_one(from, first), left > 1 ? load_one(from, first + 1) : 0.0f,
                    left > 2 ? load_one(from, first + 2) : 0.0f,
                    left > 3 ? load_one(from, first + 3) : 0.0f);
}

void stage_quad(local float4 *tile, uint tile_span, operand from, uint2 place, float4 values)
{
    const uint pitch = PITCH(tile_span);
    if (!from.depth_first) {
        tile[place.y * pitch + place.x / 4] = values;
        return;
    }
    local float *column = (local float *)(tile + place.y * pitch) + place.x;
    column[0] = values.x;
    column[4 * pitch] = values.y;
    column[8 * pitch] = values.z;
    column[12 * pitch] = values.w;
}

/* `left` is how many of the four lie within y. */
float4 load_sums(global const float *y, int left)
{
    return (float4)(left > 0 ? y[0] : 0.0f, left > 1 ? y[1] : 0.0f, left > 2 ? y[2] : 0.0f,
                    left > 3 ? y[3] : 0.0f);
}

void store_sums(global float *y, int left, float4 sums)
{
    if (left >= 4) {
        vstore4(sums, 0, y);
        return;
    }
    if (left > 0)
        y[0] = sums.x;
    if (left > 1)
        y[1] = sums.y;
    if (left > 2)
        y[2] = sums.z;
}

/* Where an item's sums lie in y. Neighbouring items take neighbouring quads, so that they read
   local memory without conflicts. */
uint row_of(uint index)
{
    const uint run = index / 4 * GROUP_ROWS + get_local_id(1);
    return get_group_id(1) * TILE_ROWS + run * min(ITEM_ROWS, 4) + index % 4;
}

uint output_of(uint index)
{
    return get_group_id(0) * TILE_OUTPUTS + (index * GROUP_OUTPUTS + get_local_id(0)) * 4;
}

#define UNROLLED_FOR(index, count) _Pragma("unroll") for (uint index = 0; index < (count); index++)
#define FOR_EACH_SUM(i, j) UNROLLED_FOR(i, ITEM_ROWS) UNROLLED_FOR(j, ITEM_OUTPUTS / 4)

void add_term(float4 sums[ITEM_ROWS][ITEM_OUTPUTS / 4], local const float4 *x,
              local const float4 *w)
{
    const uint row = get_local_id(1);
    w += get_local_id(0);
#if ITEM_ROWS < 4
    FOR_EACH_SUM(i, j)
        sums[i][j] = fma((float4)(((local const float *)x)[row * ITEM_ROWS + i]),
                         w[j * GROUP_OUTPUTS], sums[i][j]);
#else
    UNROLLED_FOR(i, ITEM_ROWS / 4) UNROLLED_FOR(j, ITEM_OUTPUTS / 4) {
        const float4 inputs = x[i * GROUP_ROWS + row], weights = w[j * GROUP_OUTPUTS];
        sums[4 * i][j] = fma(inputs.xxxx, weights, sums[4 * i][j]);
        sums[4 * i + 1][j] = fma(inputs.yyyy, weights, sums[4 * i + 1][j]);
        sums[4 * i + 2][j] = fma(inputs.zzzz, weights, sums[4 * i + 2][j]);
        sums[4 * i + 3][j] = fma(inputs.wwww, weights, sums[4 * i + 3][j]);
    }
#endif
}

kernel __attribute__((reqd_work_group_size(GROUP_OUTPUTS, GROUP_ROWS, 1)))
void product(global float *y, global const uchar *x_data, global const uchar *w_data,
             uint y_offset, uint y_stride, uint x_offset, uint x_stride, uint w_offset,
             uint w_stride, uint w_type, uint w_scales, uint rows, uint outputs, uint depth,
             uint flags, float scale)
{
    local float4 x_tile[DEPTH * PITCH(TILE_ROWS)], w_tile[DEPTH * PITCH(TILE_OUTPUTS)];
    if (W_TYPE != ANY_TYPE) {
        w_type = W_TYPE;
        flags = (flags & ~(TRANSPOSED | X_TURNED)) | LAYOUT;
    }
    const operand x = {x_data, TYPE_F32, x_offset, x_stride, 0, rows, depth, !(flags & X_TURNED)};
    const operand w = {w_data,   w_type,  w_offset, w_stride,
                       w_scales, outputs, depth,    !(flags & TRANSPOSED)};
    const uint item = get_local_id(1) * GROUP_OUTPUTS + get_local_id(0);
    y += y_offset;

    float4 sums[ITEM_ROWS][ITEM_OUTPUTS / 4];
    FOR_EACH_SUM(i, j)
        sums[i][j] = load_sums(y + row_of(i) * y_stride + output_of(j),
                               flags & ADD && row_of(i) < rows ? (int)(outputs - output_of(j)) : 0);

    /* Each round asks for the next terms before it adds the staged ones, to hide the wait. */
    for (uint next = 0; next < depth + DEPTH; next += DEPTH) {
        const uint2 x_corner = (uint2)((uint)get_group_id(1) * TILE_ROWS, next);
        const uint2 w_corner = (uint2)((uint)get_group_id(0) * TILE_OUTPUTS, next);
        uint4 x_quads[X_QUADS], w_quads[W_QUADS];
        UNROLLED_FOR(i, X_QUADS)
            x_quads[i] = fetch_quad(x, x_corner + place_of(x, i * ITEMS + item, TILE_ROWS));
        UNROLLED_FOR(i, W_QUADS)
            w_quads[i] = fetch_quad(w, w_corner + place_of(w, i * ITEMS + item, TILE_OUTPUTS));
        if (next > 0)
            UNROLLED_FOR(term, DEPTH)
                add_term(sums, x_tile + term * PITCH(TILE_ROWS),
                         w_tile + term * PITCH(TILE_OUTPUTS));
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED_FOR(i, X_QUADS) {
            const uint2 place = place_of(x, i * ITEMS + item, TILE_ROWS);
            const float4 values = values_of(x, x_corner + place, x_quads[i]);
            stage_quad(x_tile, TILE_ROWS, x, place,
                       flags & ROUNDED ? round_to_bf16(values) : values);
        }
        UNROLLED_FOR(i, W_QUADS) {
            const uint2 place = place_of(w, i * ITEMS + item, TILE_OUTPUTS);
            stage_quad(w_tile, TILE_OUTPUTS, w, place, values_of(w, w_corner + place, w_quads[i]));
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    FOR_EACH_SUM(i, j)
        store_sums(y + row_of(i) * y_stride + output_of(j),
                   row_of(i) < rows ? (int)(outputs - output_of(j)) : 0, scale * sums[i][j]);
}
