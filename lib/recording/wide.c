#include "lib/recording/wide.h"

#include "lib/recording/memory.h"

#ifdef __x86_64__

#include <immintrin.h>

#define WORDS 8
#define WIDE __attribute__((target("avx512f,avx512bw,avx512cd,avx512vbmi2,popcnt")))

typedef uint64_t words __attribute__((vector_size(WORDS * sizeof(uint64_t))));

/* A bit for each byte that the @long_ones store, which leave out their top @unused bits. */
WIDE static inline __mmask64 stored_bytes(__mmask8 long_ones, words unused)
{
    return _mm512_movepi8_mask(
        _mm512_maskz_srlv_epi64(long_ones, _mm512_set1_epi8(-1), (__m512i)unused));
}

WIDE static inline __mmask8 long_ones_of(words codes)
{
    return _mm512_cmpge_epu64_mask((__m512i)codes, _mm512_set1_epi64(VT_LONG_CODE));
}

WIDE static size_t pack(const uint64_t *differences, size_t count, uint8_t *codes, uint8_t **bytes)
{
    uint8_t *out = *bytes;
    size_t done = 0;

    for (; done + WORDS <= count; done += WORDS) {
        words difference = (words)_mm512_loadu_si512(differences + done);
        words folded = difference << 1 ^ -(difference >> 63);
        words unused = (words)_mm512_lzcnt_epi64((__m512i)folded) & ~7ULL;
        __mmask8 long_ones = long_ones_of(folded);
        __mmask64 stored = stored_bytes(long_ones, unused);
        __m512i code =
            _mm512_mask_mov_epi64((__m512i)folded, long_ones, (__m512i)(UINT8_MAX - unused / 8));

        _mm_storeu_si64(codes + done, _mm512_cvtepi64_epi8(code));
        _mm512_storeu_si512(out, _mm512_maskz_compress_epi8(stored, (__m512i)folded));
        out += __builtin_popcountll(stored);
    }
    *bytes = out;
    return done;
}

WIDE static size_t expand(const uint8_t *codes, size_t count, const uint8_t **bytes,
                          const uint8_t *end, uint64_t *out)
{
    const uint8_t *in = *bytes;
    size_t done = 0;

    for (; done + WORDS <= count && in <= end; done += WORDS) {
        words code = (words)_mm512_cvtepu8_epi64(_mm_loadu_si64(codes + done));
        __mmask8 long_ones = long_ones_of(code);
        __mmask64 stored = stored_bytes(long_ones, (UINT8_MAX - code) * 8);
        words folded = (words)_mm512_mask_mov_epi64(
            (__m512i)code, long_ones, _mm512_maskz_expand_epi8(stored, _mm512_loadu_si512(in)));

        _mm512_storeu_si512(out + done, (__m512i)(folded >> 1 ^ -(folded & 1)));
        in += __builtin_popcountll(stored);
    }
    *bytes = in;
    return done;
}

/* Every processor that has this has the rest too. */
#define IF_WIDE(call) (__builtin_cpu_supports("avx512vbmi2") ? (call) : 0)

#else

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define IF_WIDE(call) 0

#endif

size_t vt_wide_pack(const uint64_t *differences, size_t count, uint8_t *codes, uint8_t **bytes)
{
    return IF_WIDE(pack(differences, count, codes, bytes));
}

size_t vt_wide_expand(const uint8_t *codes, size_t count, const uint8_t **bytes, const uint8_t *end,
                      uint64_t *out)
{
    return IF_WIDE(expand(codes, count, bytes, end, out));
}
