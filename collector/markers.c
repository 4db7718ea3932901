#include "collector/markers.h"

#include <inttypes.h>

#include "lib/base/lock.h"

static const char *const option_names[VT_ROLES] = {"--start-at", "--stop-at", "--during",
                                                   "--trigger"};

struct vt_markers {
    struct vt_session *session;
    GMutex lock;
    unsigned found; /* roles, as bits */
    unsigned reached;
    uint64_t start_calls;
};

struct vt_markers *vt_markers_new(struct vt_session *session)
{
    struct vt_markers *markers = g_new0(struct vt_markers, 1);

    markers->session = session;
    return markers;
}

bool vt_markers_are_given(const struct vt_record_options *options)
{
    for (int role = 0; role < VT_ROLES; role++)
        if (options->markers[role])
            return true;
    return false;
}

static char *describe_miss(const struct vt_markers *markers, enum vt_role role)
{
    g_autofree char *calls =
        g_strdup_printf("it was called only %" PRIu64 " times", markers->start_calls);

    return g_strdup_printf(
        "%s %s was never reached: %s", option_names[role], markers->session->options->markers[role],
        !(markers->found & 1U << role)
            ? "the program has no such function, or it was inlined; see `vtrace list`"
        : role == VT_ROLE_START && markers->start_calls ? calls
                                                        : "it was not called");
}

bool vt_markers_finish(struct vt_markers *markers, GError **error)
{
    g_autofree struct vt_markers *owned = markers;

    for (int role = 0; role < VT_ROLES; role++) {
        if (!owned->session->options->markers[role] || markers->reached & 1U << role)
            continue;

        g_autofree char *message = describe_miss(markers, role);

        if (role == VT_ROLE_START || role == VT_ROLE_DURING)
            return vt_fail(error, VT_ERROR_FAILED, "%s", message);
        vt_session_notice(markers->session, "%s", message);
    }
    return true;
}

static void add_role(GArray *found, uint64_t file_offset, unsigned role)
{
    guint i = 0;

    while (i < found->len && g_array_index(found, struct vt_marker, i).file_offset != file_offset)
        i++;
    g_array_set_size(found, MAX(found->len, i + 1));
    g_array_index(found, struct vt_marker, i).file_offset = file_offset;
    g_array_index(found, struct vt_marker, i).roles |= role;
}

GArray *vt_markers_find(struct vt_markers *markers, struct vt_image *image)
{
    GArray *found = g_array_new(FALSE, TRUE, sizeof(struct vt_marker));

    for (int role = 0; role < VT_ROLES; role++) {
        const char *glob = markers->session->options->markers[role];
        g_autoptr(GPtrArray) functions = glob ? vt_image_find_functions(image, glob) : NULL;
        VT_LOCKED(&markers->lock);

        for (guint i = 0; functions && i < functions->len; i++) {
            add_role(found, ((const struct vt_function *)functions->pdata[i])->entry, 1U << role);
            markers->found |= 1U << role;
        }
    }
    return found;
}

static bool has_started(const struct vt_markers *markers)
{
    return !markers->session->options->markers[VT_ROLE_START] || markers->reached & VT_ROLE(START);
}

bool vt_markers_have_started(struct vt_markers *markers)
{
    VT_LOCKED(&markers->lock);

    return has_started(markers);
}

bool vt_markers_have_stopped(struct vt_markers *markers)
{
    VT_LOCKED(&markers->lock);

    return markers->reached & VT_ROLE(STOP);
}

/* The call that starts the trace does not also stop it, so one function can bound one of its own
 * periods. */
static unsigned take_effect(struct vt_markers *markers, unsigned roles)
{
    VT_LOCKED(&markers->lock);

    if (has_started(markers))
        roles &= ~VT_ROLE(START);
    else if (roles & VT_ROLE(START) &&
             ++markers->start_calls >= markers->session->options->start_call)
        roles &= ~VT_ROLE(STOP);
    else
        roles = 0;
    markers->reached |= roles;
    return roles;
}

unsigned vt_markers_enter(struct vt_markers *markers, unsigned roles, uint64_t time_ns)
{
    roles = take_effect(markers, roles);
    if (roles & VT_ROLE(TRIGGER) && !markers->session->options->slower_than_ns)
        vt_session_save(markers->session, time_ns, "the trigger was called");
    if (roles & VT_ROLE(STOP))
        vt_session_end(markers->session, "--stop-at was reached");
    return roles;
}

bool vt_markers_trigger_returned(struct vt_markers *markers, uint64_t start_ns, uint64_t end_ns)
{
    bool slow = end_ns - start_ns >= markers->session->options->slower_than_ns;

    if (slow)
        vt_session_save(markers->session, end_ns, "a call of the trigger was slow");
    return slow;
}
