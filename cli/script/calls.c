/* The listing of calls, nested like the source: a call that calls nothing takes one line. */
#include "cli/script/listing.h"
#include "decoder/views/waits.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* Deeper lines start again from the left. */
#define MAX_INDENT 40

static const char *name_of(struct vt_listing *listing, const struct vt_routine *routine)
{
    char *name = g_hash_table_lookup(listing->known, routine);

    if (!name) {
        name = vt_text_printable(vt_routine_name(routine));
        g_hash_table_insert(listing->known, (void *)routine, name);
    }
    return name;
}

static void start_line(struct vt_listing *listing, const struct vt_strand *strand, unsigned depth)
{
    static const char spaces[2 * MAX_INDENT] = {[0 ... 2 * MAX_INDENT - 1] = ' '};

    vt_listing_start_line(listing, strand);
    vt_listing_add(listing, spaces, 2 * (depth % MAX_INDENT));
}

static bool holds_result(const struct vt_listing *listing)
{
    const GArray *values = listing->values;

    return values->len &&
           g_array_index(values, struct vt_named_value, values->len - 1).kind == VT_SITE_RETURN;
}

/* Ends the open line, if there is one, as that of a call with more inside. */
static void release(struct vt_listing *listing)
{
    if (!listing->open)
        return;
    vt_listing_add_text(listing, ") {");
    vt_listing_end_line(listing);
    listing->open = NULL;
}

static bool on_watch(struct vt_profile *profile, const struct vt_routine *routine)
{
    return vt_reading_selects(((struct vt_listing *)profile)->reading, routine);
}

static void on_enter(struct vt_profile *profile, struct vt_strand *strand, enum vt_enter how)
{
    static const char *const marks[] = {[VT_ENTER_CALL] = "",
                                        [VT_ENTER_FOUND] = "(already in) ",
                                        [VT_ENTER_RESUMED] = "(resumed) "};
    struct vt_listing *listing = (struct vt_listing *)profile;
    const struct vt_context *context = strand->frame->context;

    release(listing);
    start_line(listing, strand, context->depth - 1);
    vt_listing_add_text(listing, how == VT_ENTER_CALL && context->link == VT_LINK_SIGNAL
                                     ? "(signal) "
                                     : marks[how]);
    vt_listing_add_text(listing, name_of(listing, context->routine));
    vt_listing_add_text(listing, "(");
    listing->open = strand;
    listing->open_depth = context->depth;
    listing->open_has_values = false;
}

static void on_leave(struct vt_profile *profile, struct vt_strand *strand, enum vt_leave how)
{
    static const char *const marks[] = {[VT_LEAVE_RETURN] = "",
                                        [VT_LEAVE_UNWOUND] = ", unwound",
                                        [VT_LEAVE_SUSPENDED] = ", suspended",
                                        [VT_LEAVE_CUT] = ", cut"};
    struct vt_listing *listing = (struct vt_listing *)profile;
    const struct vt_frame *frame = strand->frame;
    GArray *result = frame->data[profile->slot];

    if (listing->open == strand && listing->open_depth == frame->context->depth) {
        vt_listing_add_text(listing, ")");
        listing->open = NULL;
    } else {
        release(listing);
        start_line(listing, strand, frame->context->depth - 1);
        vt_listing_add_text(listing, "} ");
        vt_listing_add_text(listing, name_of(listing, frame->context->routine));
    }
    if (result) {
        g_array_unref(listing->values);

        listing->values = result;
        strand->frame->data[profile->slot] = NULL;
        vt_listing_add_text(listing, " ");
        vt_listing_add_values(listing);
    }
    vt_listing_add_text(listing, "  [");
    vt_listing_add_decimal(listing, strand->cost.instructions - frame->start.instructions);
    vt_listing_add_text(listing, " instructions");
    vt_listing_add_text(listing, marks[how]);
    vt_listing_add_text(listing, "]");
    vt_listing_end_line(listing);
}

static void list_wait(struct vt_listing *listing, const struct vt_strand *strand, uint64_t syscall,
                      uint64_t duration_ns)
{
    g_autofree char *name = vt_wait_name(syscall);
    g_autofree char *duration = vt_format_time(duration_ns);

    release(listing);
    start_line(listing, strand, strand->context->depth);
    g_string_append_printf(listing->text, "%s%s  [%s]", syscall < VT_WAIT_OFF_CPU ? "syscall " : "",
                           name, duration);
    vt_listing_end_line(listing);
}

static void on_event(struct vt_profile *profile, struct vt_strand *strand,
                     const struct vt_flow_event *event)
{
    struct vt_listing *listing = (struct vt_listing *)profile;
    uint64_t syscall;

    vt_listing_take_values(listing, strand, event);
    if (vt_wait_of_event(event, &syscall) && strand->context->routine &&
        on_watch(profile, strand->context->routine))
        list_wait(listing, strand, syscall, event->duration_ns);
    if (!listing->values->len)
        return;
    if (holds_result(listing) && !strand->frame->data[profile->slot]) {
        /* The frame keeps it, since another thread's piece may come before the return. */
        strand->frame->data[profile->slot] = listing->values;
        listing->values = vt_named_values_new();
    } else if (listing->open == strand &&
               g_array_index(listing->values, struct vt_named_value, 0).kind == VT_SITE_ENTRY) {
        vt_listing_add_text(listing, listing->open_has_values ? ", " : "");
        vt_listing_add_values(listing);
        listing->open_has_values = true;
    } else {
        release(listing);
        start_line(listing, strand, strand->context->depth);
        vt_listing_add_values(listing);
        vt_listing_end_line(listing);
    }
}

static void on_cut(struct vt_profile *profile, struct vt_strand *strand, const struct vt_gap *gap)
{
    release((struct vt_listing *)profile);
    vt_listing_cut(profile, strand, gap);
}

void vt_list_calls(struct vt_listing *listing)
{
    listing->profile = (struct vt_profile){
        .watch = on_watch, .enter = on_enter, .leave = on_leave, .event = on_event, .cut = on_cut};
}
