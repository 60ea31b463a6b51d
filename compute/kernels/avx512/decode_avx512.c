/* MXFP4 panels, where one permutation looks up 16 codes, and panels of bf16 pairs. Other panels
   of floats are bound by memory, and AVX2's decoders serve. */
#include "compute/kernels/avx512/decode_avx512.h"

#ifdef __x86_64__
#include "compute/kernels/avx2/decode_avx2.h"
#include "compute/kernels/panel.h"

#include <immintrin.h>

enum { WORD_CODES = 8, GROUP_WORDS = MXFP4_GROUP / WORD_CODES };

/* Stores the values of the depths 2 `pair` and 2 `pair` + 1, which are exact in bf16. */
ALWAYS_INLINE void store_two(float *panel, size_t pair, __m512 even, __m512 odd, bool paired)
{
    if (paired) {
        const __m512i low = _mm512_srli_epi32(_mm512_castps_si512(even), 16);
        _mm512_store_si512(panel + pair * PANEL_WIDTH,
                           _mm512_or_si512(low, _mm512_castps_si512(odd)));
    } else {
        _mm512_store_ps(panel + 2 * pair * PANEL_WIDTH, even);
        _mm512_store_ps(panel + (2 * pair + 1) * PANEL_WIDTH, odd);
    }
}

/* Under a scale from 2 to 127, where real weights lie, a code's bf16 value is its unscaled one less
   a step for each halving. The subtraction saturates, so that zero stays zero. */
enum { LEAST_USUAL_SCALE = 2, UNIT_SCALE = 127, BF16_EXPONENT_SHIFT = 7 };

/* Each word's low four bits are a code. */
ALWAYS_INLINE __m512i usual_values(__m512i codes, __m512i halvings)
{
    static const uint16_t unscaled[16] = {0,      0x3f00, 0x3f80, 0x3fc0, 0x4000, 0x4040,
                                          0x4080, 0x40c0, 0,      0xbf00, 0xbf80, 0xbfc0,
                                          0xc000, 0xc040, 0xc080, 0xc0c0};
    const __m512i table = _mm512_broadcast_i64x4(_mm256_loadu_si256((const __m256i_u *)unscaled));
    return _mm512_subs_epu16(_mm512_permutexvar_epi16(codes, table), halvings);
}

ALWAYS_INLINE __m128i load_group(const uint8_t *bytes)
{
    return _mm_loadu_si128((const __m128i_u *)bytes);
}

/* One group of 16 rows: words[i] gets the i-th word of every row. */
ALWAYS_INLINE void load_words(__m512i words[GROUP_WORDS], const uint8_t *data, size_t stride)
{
    __m512i rows[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++, data += stride) {
        rows[i] = _mm512_broadcast_i32x4(load_group(data));
        rows[i] = _mm512_inserti32x4(rows[i], load_group(data + 4 * stride), 1);
        rows[i] = _mm512_inserti32x4(rows[i], load_group(data + 8 * stride), 2);
        rows[i] = _mm512_inserti32x4(rows[i], load_group(data + 12 * stride), 3);
    }
    const __m512i front[2] = {_mm512_unpacklo_epi32(rows[0], rows[1]),
                              _mm512_unpackhi_epi32(rows[0], rows[1])};
    const __m512i back[2] = {_mm512_unpacklo_epi32(rows[2], rows[3]),
                             _mm512_unpackhi_epi32(rows[2], rows[3])};
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        words[2 * i] = _mm512_unpacklo_epi64(front[i], back[i]);
        words[2 * i + 1] = _mm512_unpackhi_epi64(front[i], back[i]);
    }
}

/* decode_group() in pairs, or false if a scale is unusual. */
ALWAYS_INLINE bool pair_usual_group(float *panel, const uint8_t *data, size_t stride,
                                    __m512i scale_words)
{
    const __m512i steps = _mm512_sub_epi32(_mm512_set1_epi32(UNIT_SCALE),
                                           _mm512_and_si512(scale_words, _mm512_set1_epi32(0xff)));
    if (_mm512_cmpge_epu32_mask(steps, _mm512_set1_epi32(UNIT_SCALE - LEAST_USUAL_SCALE + 1)))
        return false;
    const __m512i halvings = _mm512_or_si512(_mm512_slli_epi32(steps, BF16_EXPONENT_SHIFT),
                                             _mm512_slli_epi32(steps, 16 + BF16_EXPONENT_SHIFT));
    const __mmask32 odd = 0xaaaaaaaa;
    __m512i words[GROUP_WORDS];
    load_words(words, data, stride);
    UNROLLED
    for (size_t word = 0; word < GROUP_WORDS; word++) {
        const __m512i all = words[word];
        const __m512i halves[2] = {
            _mm512_mask_blend_epi16(odd, all, _mm512_slli_epi32(all, 12)),
            _mm512_mask_blend_epi16(odd, _mm512_srli_epi32(all, 16), _mm512_srli_epi32(all, 4))};
        UNROLLED
        for (size_t half = 0; half < 2; half++, panel += 2 * PANEL_WIDTH) {
            _mm512_store_si512(panel, usual_values(halves[half], halvings));
            _mm512_store_si512(panel + PANEL_WIDTH,
                               usual_values(_mm512_srli_epi16(halves[half], 8), halvings));
        }
    }
    return true;
}

/* The scales are the low bytes of `scale_words`. */
ALWAYS_INLINE void decode_group(float *panel, size_t pair, const uint8_t *data, size_t stride,
                                __m512i scale_words, bool paired)
{
    if (paired && pair_usual_group(panel + pair * PANEL_WIDTH, data, stride, scale_words))
        return;
    const __m512 values = _mm512_loadu_ps(MXFP4_VALUES);
    const __m512i bits = _mm512_srli_epi32(_mm512_slli_epi32(scale_words, 24), 1);
    const __m512 scales =
        _mm512_castsi512_ps(_mm512_max_epi32(bits, _mm512_set1_epi32(MXFP4_LEAST_SCALE_BITS)));
    __m512i words[GROUP_WORDS];
    load_words(words, data, stride);
    UNROLLED
    for (size_t word = 0; word < GROUP_WORDS; word++) {
        __m512i codes = words[word];
        UNROLLED
        for (size_t byte = 0; byte < 4; byte++, pair++, codes = _mm512_srli_epi32(codes, 8)) {
            const __m512 even = _mm512_permutexvar_ps(codes, values);
            const __m512 odd = _mm512_permutexvar_ps(_mm512_srli_epi32(codes, 4), values);
            store_two(panel, pair, _mm512_mul_ps(even, scales), _mm512_mul_ps(odd, scales), paired);
        }
    }
}

ALWAYS_INLINE void decode_mxfp4(float *panel, struct patch patch, bool paired)
{
    for (size_t row = 0; row < patch.rows; row += PATCH_GRAIN) {
        __m512i scale_words = _mm512_setzero_si512();
        for (size_t column = 0; column < patch.columns; column += MXFP4_GROUP) {
            if (column / MXFP4_GROUP % sizeof(uint32_t) == 0) {
                uint32_t words[PATCH_GRAIN];
                patch_scale_words(words, &patch, row, column);
                scale_words = _mm512_loadu_si512(words);
            }
            decode_group(panel + row, column / 2, patch.data + row * patch.stride + column / 2,
                         patch.stride, scale_words, paired);
            scale_words = _mm512_srli_epi32(scale_words, 8);
        }
    }
}

/* The 32 values of one row. */
ALWAYS_INLINE void decode_row(__m512 halves[2], const struct patch *patch, size_t row)
{
    const __m512 scale = _mm512_set1_ps(mxfp4_scale(patch->scales[row * patch->scale_stride]));
    const __m512 values = _mm512_mul_ps(_mm512_loadu_ps(MXFP4_VALUES), scale);
    const __m512i bytes = _mm512_broadcast_i32x4(load_group(patch->data + row * patch->stride));
    const __m512i shifts = _mm512_set1_epi64((int64_t)4 << 32);
    const __m512i order = _mm512_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7);
    UNROLLED
    for (int half = 0; half < 2; half++) {
        const __m512i spread =
            _mm512_shuffle_epi8(bytes, _mm512_add_epi32(order, _mm512_set1_epi32(8 * half)));
        halves[half] = _mm512_permutexvar_ps(_mm512_srlv_epi32(spread, shifts), values);
    }
}

/* One step of a paired panel from `row` and the next, or false if a scale is unusual. */
ALWAYS_INLINE bool pair_usual_rows(float *step, const struct patch *patch, size_t row)
{
    const unsigned even = UNIT_SCALE - (unsigned)patch->scales[row * patch->scale_stride],
                   odd = UNIT_SCALE - (unsigned)patch->scales[(row + 1) * patch->scale_stride];
    if (even > UNIT_SCALE - LEAST_USUAL_SCALE || odd > UNIT_SCALE - LEAST_USUAL_SCALE)
        return false;
    const __m512i halvings = _mm512_set1_epi32((int)((even | odd << 16) << BF16_EXPONENT_SHIFT));
    const uint8_t *data = patch->data + row * patch->stride;
    const __m512i first = _mm512_broadcast_i32x4(load_group(data)),
                  second = _mm512_broadcast_i32x4(load_group(data + patch->stride));
    const __m512i halves[2] = {_mm512_unpacklo_epi64(first, second),
                               _mm512_unpackhi_epi64(first, second)};
    /* Output i takes the byte i / 2 of each row, and of that its own nibble. */
    const __m512i order = _mm512_add_epi16(
        _mm512_set1_epi32(8 << 16),
        _mm512_mullo_epi32(_mm512_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7),
                           _mm512_set1_epi32(0x10001)));
    const __m512i shifts = _mm512_set1_epi64((int64_t)0x40004 << 32);
    UNROLLED
    for (size_t half = 0; half < 2; half++) {
        const __m512i codes = _mm512_srlv_epi16(_mm512_shuffle_epi8(halves[half], order), shifts);
        _mm512_store_si512(step + half * PANEL_HALF, usual_values(codes, halvings));
    }
    return true;
}

ALWAYS_INLINE void decode_mxfp4_transposed(float *panel, struct patch patch, bool paired)
{
    for (size_t pair = 0; pair < patch.rows / 2; pair++) {
        if (paired && pair_usual_rows(panel + pair * PANEL_WIDTH, &patch, 2 * pair))
            continue;
        __m512 even[2], odd[2];
        decode_row(even, &patch, 2 * pair);
        decode_row(odd, &patch, 2 * pair + 1);
        store_two(panel, pair, even[0], odd[0], paired);
        store_two(panel + PANEL_HALF, pair, even[1], odd[1], paired);
    }
}

void decode_mxfp4_avx512(float *panel, const struct patch *patch)
{
    decode_mxfp4(panel, *patch, false);
}

void decode_mxfp4_transposed_avx512(float *panel, const struct patch *patch)
{
    decode_mxfp4_transposed(panel, *patch, false);
}

void pair_mxfp4_avx512(float *panel, const struct patch *patch)
{
    decode_mxfp4(panel, *patch, true);
}

void pair_mxfp4_transposed_avx512(float *panel, const struct patch *patch)
{
    decode_mxfp4_transposed(panel, *patch, true);
}

/* A row's neighbours are pairs already, and move as floats would. */
void pair_bf16_avx512(float *panel, const struct patch *patch)
{
    struct patch words = *patch;
    words.dtype = DTYPE_F32;
    words.columns /= 2;
    decode_dense_avx2(panel, &words);
}

ALWAYS_INLINE __m512 load_bf16(const uint8_t *data)
{
    const __m256i halves = _mm256_loadu_si256((const __m256i_u *)data);
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(halves), 16));
}

void pair_bf16_transposed_avx512(float *panel, const struct patch *patch)
{
    const struct patch source = *patch;
    for (size_t pair = 0; pair < source.rows / 2; pair++) {
        for (size_t column = 0; column < source.columns; column += PANEL_HALF) {
            const uint8_t *even = source.data + 2 * pair * source.stride + 2 * column;
            store_two(panel + column, pair, load_bf16(even), load_bf16(even + source.stride), true);
        }
    }
}
#endif
