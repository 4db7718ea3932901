/*
 * Every form of access, on one arena. Prints how many of its bytes each function reads and writes,
 * which it knows by construction.
 */
#include <immintrin.h>
#include <stdint.h>
#include <stdio.h>

#define FORM(isa) __attribute__((noipa, target(isa))) static void

uint8_t arena[1 << 16] __attribute__((aligned(64)));

FORM("sse2") scalar(void)
{
    *(volatile uint16_t *)(arena + 7) = *(volatile uint8_t *)arena + 300;
    *(volatile double *)(arena + 64) = *(volatile float *)(arena + 4) + 0.5;
}

FORM("sse2") sse(void)
{
    _mm_storeu_si128((void *)(arena + 131), _mm_load_si128((void *)(arena + 256)));
}

FORM("sse2") atomic(void)
{
    __atomic_fetch_add((uint64_t *)(arena + 320), 5, __ATOMIC_SEQ_CST);
}

FORM("sse2") strings(void)
{
    void *from = arena + 1000, *to = arena + 9000;
    size_t count = 5000;

    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
    count = 100;
    __asm__ volatile("rep stosq" : "+D"(to), "+c"(count) : "a"(0x0102030405060708) : "memory");
}

FORM("avx2") avx2(void)
{
    __m256i indexes = _mm256_setr_epi32(90, 3, 500, 7, 7, 2000, 1, 64);
    __m256i mask = _mm256_setr_epi32(-1, 0, -1, -1, 0, 0, 0, 0);

    _mm256_maskstore_epi32((void *)(arena + 400), mask,
                           _mm256_i32gather_epi32((void *)arena, indexes, 4));
}

FORM("avx512f,avx512bw") avx512(void)
{
    __m512i bytes = _mm512_maskz_loadu_epi8(0xff00f1, arena + 9001);
    __m512i indexes = _mm512_setr_epi64(5, 900, 17, 33, 1200, 2, 77, 3000);

    _mm512_mask_i64scatter_epi64(arena, 0x3d, indexes, bytes, 8);
    _mm512_mask_compressstoreu_epi32(arena + 600, 0x0a0a, bytes);
    _mm512_storeu_si512(arena + 700, bytes);
}

/* So that each byte which the others left is seen to be what was recorded. */
FORM("sse2") read_all(void)
{
    for (size_t i = 0; i < sizeof(arena); i++)
        (void)((volatile uint8_t *)arena)[i];
}

int main(void)
{
    for (size_t i = 0; i < sizeof(arena); i++)
        ((volatile uint8_t *)arena)[i] = i * 7 + i / 251;
    fprintf(stderr, "%p\n", (void *)arena);
    scalar();
    sse();
    atomic();
    strings();
    puts("scalar 5 10\nsse 16 16\natomic 8 8\nstrings 5000 5800");
    if (__builtin_cpu_supports("avx2")) {
        avx2();
        puts("avx2 32 12");
    }
    if (__builtin_cpu_supports("avx512bw")) {
        avx512();
        puts("avx512 13 120");
    }
    read_all();
    puts("read_all 65536 0");
    return 0;
}
