/*
 * Writes Intel PT packets, as the SDM's volume 3 defines them.
 *
 * The caller keeps VT_PT_SLACK bytes of room at @out before each call. Everything is inline, so
 * that a hot loop can hold a copy of the writer in registers.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define VT_PT_SLACK 64
/* The most branches that one call may add. */
#define VT_PT_MAX_BRANCHES 16

enum vt_pt_ip_packet {
    VT_PT_TIP_PGD = 0x01,
    VT_PT_TIP = 0x0d,
    VT_PT_TIP_PGE = 0x11,
    VT_PT_FUP = 0x1d,
};

struct vt_pt_writer {
    uint8_t *out;
    uint64_t last_ip;
    uint64_t bits; /* pending branch outcomes, the newest lowest */
    unsigned bit_count;
};

/* Stores all 8 bytes of @bytes, and keeps the low @size. */
static inline void vt_pt_put(struct vt_pt_writer *writer, uint64_t bytes, unsigned size)
{
    memcpy(writer->out, &bytes, sizeof(bytes));
    writer->out += size;
}

/* 48 outcomes, the oldest highest, as eight short TNT packets of six. */
static inline uint64_t vt_pt_short_tnts(uint64_t bits)
{
    bits = (bits & 0xffffff) | (bits << 8 & 0xffffff00000000);
    bits = (bits & 0xfff00000fff) | (bits << 4 & 0xfff00000fff0000);
    bits = (bits & 0x3f003f003f003f) | (bits << 2 & 0x3f003f003f003f00);
    return __builtin_bswap64(bits << 1 | 0x8080808080808080);
}

/* Adds @count outcomes, all not taken but for the last, which is @last_taken. */
static inline void vt_pt_branches(struct vt_pt_writer *writer, unsigned count, bool last_taken)
{
    writer->bits = writer->bits << count | last_taken;
    writer->bit_count += count;
    if (writer->bit_count >= 48) {
        writer->bit_count -= 48;
        vt_pt_put(writer, vt_pt_short_tnts(writer->bits >> writer->bit_count), 8);
    }
}

static inline void vt_pt_flush_branches(struct vt_pt_writer *writer)
{
    unsigned whole = writer->bit_count * 43 >> 8, rest = writer->bit_count - whole * 6;
    uint64_t stop = 1U << rest;

    vt_pt_put(writer, vt_pt_short_tnts(writer->bits << (48 - writer->bit_count)), whole);
    vt_pt_put(writer, ((writer->bits & (stop - 1)) | stop) << 1, rest != 0);
    writer->bit_count = 0;
}

/* For an @ip below 2^47, which is all that a program can run. */
static inline void vt_pt_user_ip(struct vt_pt_writer *writer, enum vt_pt_ip_packet packet,
                                 uint64_t ip)
{
    uint64_t change = ip ^ writer->last_ip;
    unsigned halves = 1 + (change >> 16 != 0) + (change >> 32 != 0);

    vt_pt_flush_branches(writer);
    vt_pt_put(writer, ip << 8 | halves << 5 | packet, 1 + 2 * halves);
    writer->last_ip = ip;
}

static inline void vt_pt_ip(struct vt_pt_writer *writer, enum vt_pt_ip_packet packet, uint64_t ip)
{
    enum {
        FULL_IP = 6 << 5
    };

    if (!((ip | writer->last_ip) >> 47)) {
        vt_pt_user_ip(writer, packet, ip);
        return;
    }
    vt_pt_flush_branches(writer);
    vt_pt_put(writer, FULL_IP | packet, 1);
    vt_pt_put(writer, ip, 8);
    writer->last_ip = ip;
}

/* A TIP.PGD that gives no address, as on entering the kernel. */
static inline void vt_pt_disable(struct vt_pt_writer *writer)
{
    vt_pt_flush_branches(writer);
    vt_pt_put(writer, VT_PT_TIP_PGD, 1);
}

static inline void vt_pt_tsc(struct vt_pt_writer *writer, uint64_t tsc)
{
    enum {
        TSC = 0x19
    };

    vt_pt_flush_branches(writer);
    vt_pt_put(writer, tsc << 8 | TSC, 8);
}

/* A sync point, with tracing disabled, in 64-bit mode. */
static inline void vt_pt_sync(struct vt_pt_writer *writer, uint64_t tsc)
{
    enum {
        MODE_EXEC_64 = 0x0199,
        PSBEND = 0x2302
    };
    const uint64_t half_psb = 0x8202820282028202;

    vt_pt_put(writer, half_psb, 8);
    vt_pt_put(writer, half_psb, 8);
    vt_pt_tsc(writer, tsc);
    vt_pt_put(writer, MODE_EXEC_64, 2);
    vt_pt_put(writer, PSBEND, 2);
    writer->last_ip = 0;
}
