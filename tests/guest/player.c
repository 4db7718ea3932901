/*
 * The guest's target. It maps known.S, and tells a simulated trace unit that it ran it.
 *
 * Usage: player intel_pt|cs_etm ACTION ARGUMENT [ACTION ARGUMENT]...
 */
#include <elf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "tests/guest/known.h"
#include "tests/guest/module/round.h"

enum {
    PT_TIP = 0x6d,
    PT_PGE = 0x71,
    PT_PGD = 0x61,
    PT_PGD_NO_ADDRESS = 0x01
};
enum {
    ETM_ADDRESS = 0x9d,
    ETM_TAKEN = 0xf7,
    ETM_NOT_TAKEN = 0xf6,
    ETM_EXCEPTION = 0x06
};
#define ETM_SYSTEM_CALL 0x05
#define MIGRATE_EVERY 50
#define PAGE 4096UL

struct player {
    int device;
    bool etm;
    uint64_t drive;
    bool bare; /* leave drive() out, as a filter would */
    struct worker {
        struct player *player;
        pthread_t thread;
        long number;
    } workers[2];
};

static void put(struct simulated_round *round, uint64_t value, size_t size)
{
    memcpy(round->packets + round->size, &value, size);
    round->size += size;
}

static void put_ip(struct simulated_round *round, uint8_t header, uint64_t address)
{
    put(round, address << 8 | header, 7);
}

static void put_address(struct simulated_round *round, uint64_t address)
{
    put(round, ETM_ADDRESS | (address >> 2 & 0x7f) << 8 | (address >> 9 & 0x7f) << 16, 3);
    put(round, address >> 16, 6);
}

static void write_pt(struct simulated_round *round, const struct player *player, int trips)
{
    if (!player->bare)
        put_ip(round, PT_PGE, player->drive + 2);
    put_ip(round, player->bare ? PT_PGE : PT_TIP, round->address);
    while (trips--)
        put(round, 4 | (trips > 0) << 1, 1);
    put_ip(round, player->bare ? PT_PGD : PT_TIP, player->drive + 4);
    put(round, PT_PGD_NO_ADDRESS, !player->bare);
}

static void write_etm(struct simulated_round *round, const struct player *player, int trips)
{
    if (!player->bare) {
        put_address(round, player->drive + 4);
        put(round, ETM_TAKEN, 1);
    }
    put_address(round, round->address);
    while (trips--)
        put(round, trips ? ETM_TAKEN : ETM_NOT_TAKEN, 1);
    put(round, ETM_TAKEN, 1);
    put_address(round, player->drive + 8);
    if (!player->bare) {
        put(round, ETM_TAKEN | ETM_EXCEPTION << 8 | ETM_SYSTEM_CALL << 16, 3);
        put_address(round, player->drive + 4);
    }
}

/* Makes @count calls. A patient one waits until it is traced. Returns how many were. */
static long play(const struct player *player, bool hop, long count, bool patient)
{
    struct simulated_round round = {player->drive + KNOWN_SPACING * (1 + hop), patient};
    long traced = 0;

    (player->etm ? write_etm : write_pt)(&round, player, hop ? KNOWN_HOP_TRIPS : KNOWN_WALK_TRIPS);
    for (int waits = 0; count;) {
        bool written = write(player->device, &round, sizeof round) > 0;

        if (written || errno != EAGAIN || !patient) {
            traced += written;
            count--;
            waits = 0;
        } else if (usleep(1000) || ++waits > 10000) {
            errx(1, "the trace unit stays off");
        }
    }
    return traced;
}

/* The first worker walks 1,000 times and the second hops 2,000, swapping CPUs all the while. */
static void *work(void *data)
{
    const struct worker *worker = data;

    prctl(PR_SET_NAME, worker->number ? "hopper" : "walker");
    for (long i = 0; i < 1000 * (worker->number + 1) / MIGRATE_EVERY; i++) {
        cpu_set_t cpus;

        CPU_ZERO(&cpus);
        CPU_SET((i + worker->number) % 2, &cpus);
        sched_setaffinity(0, sizeof cpus, &cpus);
        play(worker->player, worker->number, MIGRATE_EVERY, true);
    }
    return NULL;
}

/* Takes the whole PMU, as a system-wide tracer does. */
static void hog(const char *type)
{
    struct perf_event_attr attr = {.type = strtol(type, NULL, 10), .size = sizeof attr};

    attr.disabled = 1;
    if (syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0) < 0)
        err(1, "perf_event_open");
}

/* The collector runs in the other child of our parent. */
static void signal_collector(int signal)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/task/%d/children", getppid(), getppid());

    FILE *children = fopen(path, "r");

    for (pid_t child; fscanf(children, "%d", &child) == 1;)
        if (child != getpid())
            kill(child, signal);
    fclose(children);
}

/* Walks @count times while the collector is stopped, and prints how many of them were traced. */
static void overflow(const struct player *player, long count)
{
    /* The collector may be caught with the unit switched off. */
    do {
        signal_collector(SIGCONT);
        usleep(20000);
        signal_collector(SIGSTOP);
        usleep(50000);
    } while (!play(player, false, 1, false));
    printf("%ld\n", 1 + play(player, false, count, false));
    signal_collector(SIGCONT);
}

static void walk_for(const struct player *player, long seconds)
{
    long calls = 0;

    for (time_t end = time(NULL) + seconds + 1; time(NULL) < end; calls += 10)
        play(player, false, 10, false);
    printf("%ld\n", calls);
}

/* Fails unless tracing ends within @seconds. A round with no packets tells whether it is on. */
static void await_end(const struct player *player, long seconds)
{
    struct simulated_round empty = {player->drive};

    for (long waits = 0; write(player->device, &empty, sizeof empty) > 0; usleep(100000))
        if (++waits > 10 * seconds)
            errx(1, "the trace unit stays on");
}

/* For --trigger and --stop-at, whose uprobes are real. */
static __attribute__((noinline)) void mark(long milliseconds)
{
    if (usleep(1000 * milliseconds))
        err(1, "usleep");
}

static void act(struct player *player, const char *action, const char *argument)
{
    long number = strtol(argument, NULL, 10);

    if (!strcmp(action, "walk") || !strcmp(action, "hop")) {
        play(player, *action == 'h', number, true);
    } else if (!strcmp(action, "flood")) {
        printf("%ld\n", play(player, false, number, false));
    } else if (!strcmp(action, "walk-for")) {
        walk_for(player, number);
    } else if (!strcmp(action, "bare")) {
        player->bare = number;
    } else if (!strcmp(action, "start")) {
        player->workers[number] = (struct worker){player, .number = number};
        pthread_create(&player->workers[number].thread, NULL, work, &player->workers[number]);
    } else if (!strcmp(action, "join")) {
        pthread_join(player->workers[number].thread, NULL);
    } else if (!strcmp(action, "hog")) {
        hog(argument);
    } else if (!strcmp(action, "overflow")) {
        overflow(player, number);
    } else if (!strcmp(action, "mark")) {
        mark(number);
    } else if (!strcmp(action, "sleep")) {
        usleep(1000 * number);
    } else if (!strcmp(action, "await-end")) {
        await_end(player, number);
    } else if (!strcmp(action, "touch")) {
        close(creat(argument, 0666));
    } else if (!strcmp(action, "await")) {
        while (access(argument, F_OK))
            usleep(10000);
    } else {
        errx(2, "no action is named %s", action);
    }
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc % 2)
        errx(2, "usage: player intel_pt|cs_etm [ACTION ARGUMENT]...");

    struct player player = {openat(open("/dev", O_PATH), argv[1], O_WRONLY), *argv[1] == 'c'};
    int code = open(player.etm ? "/known-aarch64" : "/known-x86_64", O_RDONLY);
    const Elf64_Ehdr *header = mmap(NULL, 2 * PAGE, PROT_READ, MAP_PRIVATE, code, 0);

    if (player.device < 0 || header == MAP_FAILED)
        err(1, "%s", argv[1]);
    player.drive = (uintptr_t)header + header->e_entry;
    if (mmap((void *)(player.drive & -PAGE), PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
             code, (off_t)(header->e_entry & -PAGE)) == MAP_FAILED)
        err(1, "mmap");
    for (int i = 2; i < argc; i += 2)
        act(&player, argv[i], argv[i + 1]);
    return 0;
}
