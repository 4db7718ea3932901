#include "lib/perf/frames.h"

#include <stdbool.h>
#include <string.h>

#define FULL_SYNC 0x7fffffff
#define LAST_SOURCE_ID 0x6f
#define RUN_SIZE 4096

/* Bytes of the current source, gathered so that its output grows in large steps. */
struct run {
    struct vt_deframer *deframer;
    size_t size;
    uint8_t bytes[RUN_SIZE + VT_FRAME_SIZE];
};

static void end_run(struct run *run)
{
    struct vt_deframer *deframer = run->deframer;
    bool is_source = deframer->id && deframer->id <= LAST_SOURCE_ID;
    GByteArray *out =
        run->size && is_source ? deframer->output(deframer->id, deframer->data) : NULL;

    if (out)
        g_byte_array_append(out, run->bytes, run->size);
    run->size = 0;
}

static bool is_barrier(const uint8_t *frame)
{
    static const uint32_t barrier[] = {FULL_SYNC, FULL_SYNC, FULL_SYNC, FULL_SYNC};

    return !memcmp(frame, barrier, sizeof(barrier));
}

static void read_frame(struct run *run, const uint8_t *frame)
{
    struct vt_deframer *deframer = run->deframer;
    unsigned flags = frame[VT_FRAME_SIZE - 1];

    if (is_barrier(frame)) {
        end_run(run);
        deframer->id = 0;
        deframer->barrier(deframer->data);
        return;
    }
    for (unsigned i = 0; i < VT_FRAME_SIZE; i += 2, flags >>= 1) {
        bool has_odd_byte = i + 2 < VT_FRAME_SIZE;

        if (!(frame[i] & 1)) {
            run->bytes[run->size++] = frame[i] | (flags & 1);
        } else if (frame[i] >> 1 != deframer->id) {
            /* Here the flag means that the odd byte is still the old source's. */
            if (has_odd_byte && flags & 1) {
                run->bytes[run->size++] = frame[i + 1];
                has_odd_byte = false;
            }
            end_run(run);
            deframer->id = frame[i] >> 1;
        }
        if (has_odd_byte)
            run->bytes[run->size++] = frame[i + 1];
    }
    if (run->size >= RUN_SIZE)
        end_run(run);
}

void vt_deframe(struct vt_deframer *deframer, const uint8_t *bytes, size_t size)
{
    struct run run;

    run.deframer = deframer;
    run.size = 0;
    while (size) {
        size_t taken = MIN(size, (size_t)VT_FRAME_SIZE - deframer->held);

        if (taken == VT_FRAME_SIZE) {
            read_frame(&run, bytes);
        } else {
            memcpy(deframer->frame + deframer->held, bytes, taken);
            deframer->held = (deframer->held + taken) % VT_FRAME_SIZE;
            if (!deframer->held)
                read_frame(&run, deframer->frame);
        }
        bytes += taken;
        size -= taken;
    }
    end_run(&run);
}

void vt_deframer_reset(struct vt_deframer *deframer)
{
    deframer->id = 0;
    deframer->held = 0;
}
