#include "collector/jvm/jvm.h"

#include <errno.h>
#include <fcntl.h>
#include <java_format.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "collector/jvm/copies.h"
#include "collector/jvm/hotspot.h"
#include "collector/process.h"
#include "lib/base/io.h"
#include "lib/base/lock.h"
#include "lib/base/units.h"
#include "lib/recording/records.h"

#define READ_SIZE (256 << 10)
#define MAX_READS 64
#define COPY_POLL_MS 20
#define MAX_CHANGES (1 << 20)
#define STRAY_CHECK_MS 300
#define STRAY_CHECKS 20

struct vt_jvm {
    struct vt_session *session;
    GThread *reader;
    int stop_fd;
    int listener;
    struct vt_jvm_values *values;

    GMutex lock; /* for these */
    int connection;
    bool copying;
    bool over; /* the agent has hung up, or made no sense */
    GByteArray *pending;
    GHashTable *sizes;        /* of compiled methods, by address */
    GArray *changes;          /* or NULL */
    struct vt_copies *copies; /* NULL once the soft source is known to record the code itself */
};

static enum vt_anchoring anchoring_of(const char *codelet)
{
    static const char *const always[] = {"*return entry points", "deoptimization*",
                                         "exception handling", "*switch", "ret"};

    if (g_str_has_prefix(codelet, "method entry point (kind = zerolocals"))
        return VT_ANCHOR_ENTRY;
    for (size_t i = 0; i < G_N_ELEMENTS(always); i++)
        if (g_pattern_match_simple(always[i], codelet))
            return VT_ANCHOR_ALWAYS;
    return strcmp(codelet, "goto") ? VT_ANCHOR_NEVER : VT_ANCHOR_SOMETIMES;
}

static void add_change(struct vt_jvm *jvm, struct vt_jvm_change change)
{
    if (!jvm->changes)
        jvm->changes = g_array_new(FALSE, FALSE, sizeof(change));
    if (change.size && jvm->changes->len < MAX_CHANGES)
        g_array_append_val(jvm->changes, change);
}

static void note_code(struct vt_jvm *jvm, const struct vt_record *record)
{
    struct vt_java_code_record code;

    vt_record_fixed(record, &code, sizeof(code));
    if (jvm->copies)
        vt_copies_note(jvm->copies, &code);
    if (code.kind == VT_JAVA_CODELET) {
        g_autofree char *name = vt_record_text(record);

        add_change(jvm, (struct vt_jvm_change){VT_JVM_CODELET, anchoring_of(name), code.address,
                                               code.size});
    } else if (code.kind == VT_JAVA_UNLOADED) {
        add_change(jvm, (struct vt_jvm_change){VT_JVM_UNLOADED, .address = code.address,
                                               .size = (uint64_t)g_hash_table_lookup(
                                                   jvm->sizes, (void *)code.address)});
        g_hash_table_remove(jvm->sizes, (void *)code.address);
    } else if (code.kind == VT_JAVA_COMPILED) {
        const struct vt_jvm_site *site =
            jvm->values ? vt_jvm_values_of(jvm->values, code.method) : NULL;

        g_hash_table_insert(jvm->sizes, (void *)code.address, GUINT_TO_POINTER(code.size));
        if (site && code.entry)
            add_change(jvm, (struct vt_jvm_change){VT_JVM_SAMPLED, .address = code.entry, .size = 1,
                                                   .site = site});
    }
}

/* The target chooses these bytes, so they may be nothing but the agent's kinds of record. */
static void take_record(struct vt_jvm *jvm, const struct vt_record *record)
{
    struct vt_java_stamp stamp = {vt_now_ns(), jvm->session->pid};
    size_t fixed_size = vt_cursor_left(&record->fixed);

    if (record->kind == VT_RECORD_JAVA_NOTICE) {
        g_autofree char *cause = vt_record_text(record);

        vt_agent_say_native(jvm->session->options, cause);
    }
    if (record->kind < VT_RECORD_JAVA_CLASS || record->kind >= VT_RECORD_JAVA_NOTICE ||
        fixed_size < sizeof(stamp))
        return;
    if (record->kind == VT_RECORD_JAVA_CLASS && jvm->values)
        vt_jvm_values_add_class(jvm->values, record);
    if (record->kind == VT_RECORD_JAVA_CODE)
        note_code(jvm, record);
    memcpy((void *)record->fixed.at, &stamp, sizeof(stamp));
    vt_writer_record(jvm->session->writer, record->kind, record->fixed.at, fixed_size,
                     record->tail.at, vt_cursor_left(&record->tail));
}

static void take_records(struct vt_jvm *jvm)
{
    struct vt_cursor rest = vt_cursor(jvm->pending->data, jvm->pending->len);
    const uint8_t *taken = rest.at;

    for (struct vt_record record; vt_record_next(&rest, &record); taken = rest.at)
        take_record(jvm, &record);
    g_byte_array_remove_range(jvm->pending, 0, taken - jvm->pending->data);
    jvm->over |= jvm->pending->len > VT_JAVA_MAX_RECORD;
}

static void admit(struct vt_jvm *jvm)
{
    vt_autofd int fd = accept4(jvm->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ucred peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
        peer.pid == jvm->session->pid)
        jvm->connection = g_steal_fd(&fd);
}

/* With the lock held. Takes what the agent has sent so far. */
static void drain(struct vt_jvm *jvm)
{
    for (int i = 0; jvm->connection >= 0 && !jvm->over && i < MAX_READS; i++) {
        guint size = jvm->pending->len;
        ssize_t got =
            read(jvm->connection,
                 g_byte_array_set_size(jvm->pending, size + READ_SIZE)->data + size, READ_SIZE);

        g_byte_array_set_size(jvm->pending, size + MAX(got, 0));
        if (got <= 0) {
            jvm->over = !got || (errno != EAGAIN && errno != EINTR);
            return;
        }
        take_records(jvm);
    }
}

/* Returns the descriptor to wait on next, or -1. */
static int serve(struct vt_jvm *jvm)
{
    VT_LOCKED(&jvm->lock);

    if (jvm->connection < 0)
        admit(jvm);
    drain(jvm);
    if (jvm->copies && jvm->copying)
        vt_copies_update(jvm->copies);
    if (jvm->over)
        shutdown(jvm->connection, SHUT_RDWR);
    return jvm->over ? -1 : jvm->connection >= 0 ? jvm->connection : jvm->listener;
}

static void *read_records(void *data)
{
    struct vt_jvm *jvm = data;
    struct pollfd ready[] = {{jvm->stop_fd, POLLIN}, {jvm->listener, POLLIN}};

    while (!ready[0].revents &&
           TEMP_FAILURE_RETRY(poll(ready, G_N_ELEMENTS(ready), COPY_POLL_MS)) >= 0)
        ready[1].fd = serve(jvm);
    return NULL;
}

GArray *vt_jvm_take_changes(struct vt_jvm *jvm)
{
    VT_LOCKED(&jvm->lock);

    /* The agent describes the interpreter before any of it runs, but the reader may lag. */
    drain(jvm);
    return g_steal_pointer(&jvm->changes);
}

void vt_jvm_set_source(struct vt_jvm *jvm, enum vt_source source)
{
    VT_LOCKED(&jvm->lock);

    jvm->copying = true;
    if (source == VT_SOURCE_SOFT)
        g_clear_pointer(&jvm->copies, vt_copies_free);
}

struct vt_jvm_values *vt_jvm_values(const struct vt_jvm *jvm)
{
    return jvm->values;
}

/* The JVM may be another user's. admit() lets nobody else in. */
static int listen_for(const struct vt_agent *agent)
{
    vt_autofd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address = {AF_UNIX};

    g_snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" VT_AGENT_SOCKET,
               agent->folder_fd);
    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        fchmodat(agent->folder_fd, VT_AGENT_SOCKET, 0666, 0) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return g_steal_fd(&fd);
}

static bool load(struct vt_jvm *jvm, const struct vt_agent *agent, GError **error)
{
    /* The dynamic linker knows a library by its path even once the file is gone. */
    g_autofree char *loaded = vt_hotspot_mapped(jvm->session->pid, "/" VT_AGENT_LIBRARY);

    if (!vt_hotspot_load(jvm->session->pid, loaded ?: agent->library, agent->options, error))
        return false;
    return serve(jvm) != jvm->listener ||
           vt_fail(error, VT_ERROR_FAILED, "its agent is busy with another recording");
}

struct vt_jvm *vt_jvm_start(struct vt_session *session, const struct vt_agent *agent)
{
    struct vt_jvm *jvm = g_new(struct vt_jvm, 1);
    g_autoptr(GError) error = NULL;

    *jvm = (struct vt_jvm){session,
                           .stop_fd = eventfd(0, EFD_CLOEXEC),
                           .listener = listen_for(agent),
                           .connection = -1,
                           .pending = g_byte_array_new(),
                           .values = session->options->values ? vt_jvm_values_new(session) : NULL,
                           .sizes = g_hash_table_new(NULL, NULL),
                           .copies = vt_copies_new(session)};
    if (jvm->stop_fd < 0 || jvm->listener < 0)
        vt_fail_errno(&error, "cannot listen for the agent");
    else
        jvm->reader = g_thread_new("vtrace-jvm", read_records, jvm);
    if (!error && (agent->command || load(jvm, agent, &error)))
        return jvm;
    vt_agent_say_native(session->options, error->message);
    vt_jvm_stop(jvm);
    return NULL;
}

void vt_jvm_stop(struct vt_jvm *jvm)
{
    if (jvm->reader) {
        eventfd_write(jvm->stop_fd, 1);
        g_thread_join(jvm->reader);
    }
    vt_close(&jvm->connection);
    vt_close(&jvm->listener);
    vt_close(&jvm->stop_fd);
    g_byte_array_unref(jvm->pending);
    g_hash_table_unref(jvm->sizes);
    g_clear_pointer(&jvm->changes, g_array_unref);
    g_clear_pointer(&jvm->copies, vt_copies_free);
    g_clear_pointer(&jvm->values, vt_jvm_values_free);
    g_free(jvm);
}

struct strays {
    struct vt_session *session;
    unsigned checks;
};

static gboolean on_stray_check(void *data)
{
    struct strays *strays = data;
    g_autoptr(GArray) pids = vt_process_children(strays->session->pid);

    g_array_append_val(pids, strays->session->pid);
    for (guint i = 0; i < pids->len; i++) {
        g_autofree char *name = vt_process_thread_name(g_array_index(pids, pid_t, i));

        if (!strcmp(name, "java")) {
            vt_agent_say_native(strays->session->options,
                                "another program started it; record `java` itself, or use -p");
            return G_SOURCE_REMOVE;
        }
    }
    return ++strays->checks < STRAY_CHECKS;
}

void vt_jvm_watch_for_strays(struct vt_session *session)
{
    g_timeout_add_full(G_PRIORITY_LOW, STRAY_CHECK_MS, on_stray_check,
                       g_memdup2(&(struct strays){session}, sizeof(struct strays)), g_free);
}
