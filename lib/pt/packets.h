/*
 * Writes Intel PT packets, as the SDM's volume 3 defines them.
 *
 * The caller keeps VT_PT_SLACK bytes of room at @out before each call. A stream begins with
 * vt_pt_sync(). The common paths are inline, so that a hot loop can hold a copy of the writer in
 * registers.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define VT_PT_SLACK 128

enum vt_pt_ip_packet {
    VT_PT_TIP_PGD = 0x01,
    VT_PT_TIP = 0x0d,
    VT_PT_TIP_PGE = 0x11,
    VT_PT_FUP = 0x1d,
};

struct vt_pt_writer {
    uint8_t *out;
    uint64_t last_ip;
    uint64_t bits; /* a 1, and below it the branch outcomes that are pending, the newest lowest */
};

/* Stores all 8 bytes of @bytes, and keeps the low @size. */
static inline void vt_pt_put(struct vt_pt_writer *writer, uint64_t bytes, unsigned size)
{
    memcpy(writer->out, &bytes, sizeof(bytes));
    writer->out += size;
}

/*
 * Writes the outcomes in @bits, from 1 to 48, as short TNT packets. Any that do not fill a packet
 * go first, where the 1 above them is already that packet's stop bit. Returns the new end.
 */
uint8_t *vt_pt_put_branches(uint8_t *out, uint64_t bits);

/* Adds the @count outcomes in @taken, the newest lowest. At most 32. */
static inline void vt_pt_branches(struct vt_pt_writer *writer, uint8_t count, uint32_t taken)
{
    writer->bits = writer->bits << (count & 63) | taken;
    if (__builtin_expect(writer->bits >> 30 != 0, 0)) {
        unsigned pending = 63 - __builtin_clzll(writer->bits);
        unsigned kept = pending < 48 ? pending % 6 : pending - 48;

        writer->out = vt_pt_put_branches(writer->out, writer->bits >> kept);
        writer->bits = (writer->bits & ((1U << kept) - 1)) | 1U << kept;
    }
}

static inline void vt_pt_flush_branches(struct vt_pt_writer *writer)
{
    uint64_t bits = writer->bits;

    if (bits < 1 << 7)
        vt_pt_put(writer, bits << 1, bits > 1);
    else
        writer->out = vt_pt_put_branches(writer->out, bits);
    writer->bits = 1;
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

    writer->last_ip = 0;
    writer->bits = 1;
    vt_pt_put(writer, half_psb, 8);
    vt_pt_put(writer, half_psb, 8);
    vt_pt_tsc(writer, tsc);
    vt_pt_put(writer, MODE_EXEC_64, 2);
    vt_pt_put(writer, PSBEND, 2);
}
