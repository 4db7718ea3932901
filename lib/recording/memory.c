#include "lib/recording/memory.h"

#include "lib/recording/wide.h"

#define WORDS_PER_CHECK (VT_OPERANDS_PADDING / 16)

#define FOUR(n) (n), (n) + 1, (n) + 2, (n) + 3
#define EIGHT(n) FOUR(n), FOUR((n) + 4)
#define FORTY(n) EIGHT(n), EIGHT((n) + 8), EIGHT((n) + 16), EIGHT((n) + 24), EIGHT((n) + 32)
#define BYTES(n) (UINT64_MAX >> (64 - 8 * (n)))

/* By table: a branch on a code's kind could not be predicted. */
static const struct {
    uint8_t sizes[256];
    uint8_t own_bits[256];
    uint64_t masks[256];
} table = {
    {[VT_LONG_CODE] = EIGHT(1)},
    {FORTY(0), FORTY(40), FORTY(80), FORTY(120), FORTY(160), FORTY(200), EIGHT(240)},
    {[VT_LONG_CODE] = BYTES(1),
     BYTES(2),
     BYTES(3),
     BYTES(4),
     BYTES(5),
     BYTES(6),
     BYTES(7),
     BYTES(8)},
};

uint8_t *vt_operands_pack(const uint64_t *differences, size_t count, uint8_t *codes, uint8_t *bytes)
{
#pragma GCC unroll 4
    for (size_t i = vt_wide_pack(differences, count, codes, &bytes); i < count; i++) {
        uint64_t folded = differences[i] << 1 ^ -(differences[i] >> 63);
        uint64_t long_code = VT_LONG_CODE + (unsigned)(63 ^ __builtin_clzll(folded | 1)) / 8;
        uint8_t code = codes[i] = MIN(folded, long_code);

        memcpy(bytes, &folded, sizeof(folded));
        bytes += table.sizes[code];
    }
    return bytes;
}

static bool expand(const uint8_t *codes, size_t count, const uint8_t *end, uint64_t *out)
{
    const uint8_t *bytes = codes + count;

    for (size_t done = vt_wide_expand(codes, count, &bytes, end, out);
         done < count && bytes <= end;) {
        size_t next = MIN(done + WORDS_PER_CHECK, count);

#pragma GCC unroll 4
        for (; done < next; done++) {
            uint8_t code = codes[done];
            uint64_t folded;

            memcpy(&folded, bytes, sizeof(folded));
            folded = (folded & table.masks[code]) | table.own_bits[code];
            out[done] = folded >> 1 ^ -(folded & 1);
            bytes += table.sizes[code];
        }
    }
    return bytes <= end;
}

void vt_operands_expand(const GByteArray *packed, GByteArray *out)
{
    struct vt_cursor in = vt_cursor(packed->data, packed->len);
    struct vt_operands_header header;

    g_byte_array_set_size(out, 0);
    if (!vt_cursor_read(&in, &header, sizeof(header)))
        return;
    if (header.words > MIN(vt_cursor_left(&in), VT_MAX_PIECE_WORDS))
        header.words = 0;
    g_byte_array_set_size(out,
                          sizeof(header) + header.words * sizeof(uint64_t) + VT_OPERANDS_PADDING);
    if (!expand(in.at, header.words, in.end, (uint64_t *)(out->data + sizeof(header))))
        header.words = 0;
    memcpy(out->data, &header, sizeof(header));
    g_byte_array_set_size(out, sizeof(header) + header.words * sizeof(uint64_t));
}
