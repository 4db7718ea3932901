/* The stepper as a command. It exits with its target's status. */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>

#include "tests/exact/stepper/record.h"

struct outputs {
    FILE *list;
    struct vt_step_observer recording; /* its data is NULL if there is none */
    struct vt_packets *raw;
    pid_t raw_tid;
    uint64_t raw_ns;
};

static void on_begin(void *data, pid_t pid, pid_t tid)
{
    struct outputs *outputs = data;

    if (outputs->recording.data)
        outputs->recording.begin(outputs->recording.data, pid, tid);
}

static void on_step(void *data, const struct vt_step *step)
{
    struct outputs *outputs = data;

    if (outputs->list)
        fprintf(outputs->list, "%" PRIx64 " %d\n", step->address, step->tid);
    if (outputs->recording.data)
        outputs->recording.step(outputs->recording.data, step);
    if (step->tid == outputs->raw_tid)
        vt_packets_step(outputs->raw, step, ++outputs->raw_ns);
}

static void on_end(void *data, pid_t tid, int signal)
{
    struct outputs *outputs = data;

    if (outputs->recording.data)
        outputs->recording.end(outputs->recording.data, tid, signal);
}

static struct vt_writer *open_writer(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0)
        err(125, "%s", path);
    return vt_writer_new(fd, 0, NULL, NULL);
}

/* A step is two context switches, which cost far less on one CPU. */
static void share_cpu(pid_t child)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    sched_setaffinity(child, sizeof cpus, &cpus);
}

int main(int argc, char **argv)
{
    char *list = NULL, *record = NULL, *raw = NULL;
    int piece_bytes = 16384;
    struct vt_packet_options options = {0};
    const GOptionEntry entries[] = {
        {"list", 0, 0, G_OPTION_ARG_FILENAME, &list, "List each address and its thread", "FILE"},
        {"record", 0, 0, G_OPTION_ARG_FILENAME, &record, "Write a recording", "FILE"},
        {"raw", 0, 0, G_OPTION_ARG_FILENAME, &raw, "Write the first thread's packets", "FILE"},
        {"timing", 0, 0, G_OPTION_ARG_NONE, &options.timing, "MTC and CYC; 1 ns an instruction"},
        {"long-tnt", 0, 0, G_OPTION_ARG_NONE, &options.long_tnt, "Use long TNT packets"},
        {"plain-returns", 0, 0, G_OPTION_ARG_NONE, &options.plain_returns, "Compress no return"},
        {"psb", 0, 0, G_OPTION_ARG_INT, &options.psb_bytes, "Between sync points", "BYTES"},
        {"piece", 0, 0, G_OPTION_ARG_INT, &piece_bytes, "The size of a chunk", "BYTES"},
        {"interrupts", 0, 0, G_OPTION_ARG_INT, &options.interrupt_every, "One in N steps", "N"},
        {NULL}};
    GOptionContext *context = g_option_context_new("-- COMMAND...");
    GError *error = NULL;

    g_option_context_add_main_entries(context, entries, NULL);
    g_option_context_set_strict_posix(context, TRUE);
    if (!g_option_context_parse(context, &argc, &argv, &error) || argc < 2)
        errx(125, "%s", error ? error->message : "no command");

    pid_t child = vt_step_launch(argv + 1 + !strcmp(argv[1], "--"));
    struct outputs outputs = {.raw = vt_packets_new(&options), .raw_tid = raw ? child : 0};
    struct vt_writer *writer = record ? open_writer(record) : NULL;

    if (list && !(outputs.list = fopen(list, "we")))
        err(125, "%s", list);
    if (writer)
        outputs.recording =
            vt_step_recorder_observer(vt_step_recorder_new(writer, child, &options, piece_bytes));
    share_cpu(child);

    int status =
        vt_step_run(child, &(struct vt_step_observer){on_begin, on_step, on_end, &outputs});
    GByteArray *bytes = vt_packets_bytes(outputs.raw);

    vt_packets_interrupt(outputs.raw);
    if (writer)
        vt_step_recorder_close(outputs.recording.data);
    if ((writer && !vt_writer_close(writer, &error)) ||
        (raw && !g_file_set_contents(raw, (char *)bytes->data, bytes->len, &error)))
        errx(125, "%s", error->message);
    return status;
}
