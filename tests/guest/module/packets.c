#include <asm/msr.h>
#include <linux/pid_namespace.h>

#include "simulator.h"

#define ETM_CONTEXT_ID BIT(14)
#define ETM_TIMESTAMP BIT(28)

static u8 *put(u8 *out, const void *bytes, size_t size)
{
    return (u8 *)memcpy(out, bytes, size) + size;
}

#define PUT(out, ...) put(out, (const u8[]){__VA_ARGS__}, sizeof((const u8[]){__VA_ARGS__}))

u8 *pt_packets(u8 *out, const struct simulated_round *round, bool sync)
{
    u64 tsc = rdtsc();

    for (int i = 0; sync && i < 8; i++)
        out = PUT(out, 0x02, 0x82);     /* PSB */
    out = put(PUT(out, 0x19), &tsc, 7); /* TSC */
    if (sync)
        out = PUT(out, 0x99, 0x01, 0x02, 0x23); /* MODE.Exec for 64 bits, PSBEND */
    return put(out, round->packets, round->size);
}

u8 *etm_packets(u8 *out, const struct simulated_round *round, bool sync, u64 config)
{
    bool with_id = config & ETM_CONTEXT_ID && task_active_pid_ns(current) == &init_pid_ns;
    u32 tid = current->pid;
    u64 time = rdtsc();

    if (sync)
        out = PUT(out, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0x01, 0x00); /* A-sync, Trace Info */
    /* Trace On, and the context: EL0, AArch64, not secure. */
    out = PUT(out, 0x04, 0x81, 0x30 | with_id << 7);
    out = put(put(out, &tid, with_id ? sizeof(tid) : 0), round->packets, round->size);
    if (!(config & ETM_TIMESTAMP))
        return out;
    *out++ = 0x02;
    for (int i = 0; i < 8; i++, time >>= 7)
        *out++ = time | 0x80;
    return PUT(out, time);
}

u8 *etm_frames(u8 *out, const u8 *bytes, size_t size, u8 id)
{
    for (const u8 *end = bytes + size; bytes < end; out += ETM_FRAME_SIZE) {
        memset(out, 0, ETM_FRAME_SIZE);
        out[0] = id << 1 | 1;
        out[1] = *bytes++;
        for (int i = 2; i < ETM_FRAME_SIZE; i += 2) {
            bool has_odd_byte = i + 2 < ETM_FRAME_SIZE;

            /* The null ID pads the frame. Its flag leaves one more byte to the old ID. */
            if (end - bytes < 1 + has_odd_byte) {
                out[i] = 1;
                if (bytes < end) {
                    out[ETM_FRAME_SIZE - 1] |= 1 << i / 2;
                    out[i + 1] = *bytes++;
                }
                break;
            }
            out[ETM_FRAME_SIZE - 1] |= (*bytes & 1) << i / 2;
            out[i] = *bytes++ & ~1;
            if (has_odd_byte)
                out[i + 1] = *bytes++;
        }
    }
    return out;
}
