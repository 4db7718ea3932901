#include "cli/doctor/known_path.h"

#include <sched.h>
#include <unistd.h>

#define LAPS 40
#define STEPS_PER_LAP 500

/* These are exported, so that a stripped vtrace still has their names. */
#define KNOWN(name, index)                                                                         \
    void name(struct vt_known_calls *counts);                                                      \
    __attribute__((noinline)) void name(struct vt_known_calls *counts)                             \
    {                                                                                              \
        counts[index].function = #name;                                                            \
        counts[index].calls++;                                                                     \
    }

KNOWN(vt_known_taken, 0)
KNOWN(vt_known_not_taken, 1)
KNOWN(vt_known_first_target, 2)
KNOWN(vt_known_second_target, 3)
KNOWN(vt_known_deepest, 4)
KNOWN(vt_known_on_return, 5)

/* Goes deeper than the 64 returns that Intel PT remembers. */
static void descend(struct vt_known_calls *counts, unsigned depth)
{
    if (depth)
        descend(counts, depth - 1);
    else
        vt_known_deepest(counts);
    vt_known_on_return(counts);
}

static void move_to_next_cpu(const cpu_set_t *allowed)
{
    int cpu = sched_getcpu();
    cpu_set_t next;

    do
        cpu = (cpu + 1) % CPU_SETSIZE;
    while (!CPU_ISSET(cpu, allowed));
    CPU_ZERO(&next);
    CPU_SET(cpu, &next);
    sched_setaffinity(0, sizeof next, &next);
}

void vt_known_path(struct vt_known_calls counts[VT_KNOWN_FUNCTIONS])
{
    void (*const volatile targets[])(struct vt_known_calls *) = {vt_known_first_target,
                                                                 vt_known_second_target};
    uint64_t random = 1;
    cpu_set_t allowed;
    int may_move = !sched_getaffinity(0, sizeof allowed, &allowed);

    for (int lap = 0; lap < LAPS; lap++) {
        for (int step = 0; step < STEPS_PER_LAP; step++) {
            random = random * 6364136223846793005 + 1442695040888963407;
            if (random >> 62)
                vt_known_taken(counts);
            else
                vt_known_not_taken(counts);
            targets[random >> 50 & 1](counts);
        }
        descend(counts, 70 + lap);
        /* A sink that has no interrupt delivers while the thread is off its CPU. */
        usleep(500);
        if (may_move)
            move_to_next_cpu(&allowed);
    }
    if (may_move)
        sched_setaffinity(0, sizeof allowed, &allowed);
}
