#include "cli/script/listing.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/base/units.h"

#define FLUSH_SIZE (60 << 10)

void vt_listing_add_hex(struct vt_listing *listing, uint64_t number)
{
    unsigned count = (g_bit_storage(number) + 3) / 4;
    char *digits = vt_listing_extend(listing, count);

    for (unsigned i = 0; i < count; i++)
        digits[count - 1 - i] = "0123456789abcdef"[number >> 4 * i & 0xf];
}

void vt_listing_add_decimal(struct vt_listing *listing, uint64_t number)
{
    char digits[20], *at = digits + sizeof(digits);

    do
        *--at = (char)('0' + number % 10);
    while (number /= 10);
    vt_listing_add(listing, at, digits + sizeof(digits) - at);
}

void vt_listing_add_raw(struct vt_listing *listing, const char *text)
{
    g_autofree char *printable = vt_text_printable(text);

    vt_listing_add_text(listing, printable);
}

static void format_start(struct vt_listing *listing, const struct vt_strand *strand,
                         uint64_t time_us)
{
    struct vt_line_start *start = &listing->start;

    *start = (struct vt_line_start){strand, strand->quality, time_us};
    if (listing->timed)
        start->size = g_snprintf(start->text, sizeof(start->text), "%3" PRIu64 ".%06" PRIu64 "000 ",
                                 time_us / 1000000, time_us % 1000000);
    start->nanoseconds = start->size - 4;
    start->size +=
        g_snprintf(start->text + start->size, sizeof(start->text) - start->size, "%7u %c",
                   strand->tid, strand->quality == VT_QUALITY_INFERRED ? '?' : ' ');
}

void vt_listing_start_line(struct vt_listing *listing, const struct vt_strand *strand)
{
    struct vt_line_start *start = &listing->start;
    uint64_t time_ns = listing->timed ? vt_model_elapsed(listing->flow->model, strand->now_ns) : 0;
    unsigned rest = time_ns % VT_US;

    if (start->strand != strand || start->quality != strand->quality ||
        start->time_us != time_ns / VT_US)
        format_start(listing, strand, time_ns / VT_US);

    char *text =
        memcpy(vt_listing_extend(listing, sizeof(start->text)), start->text, sizeof(start->text));

    listing->text->len -= sizeof(start->text) - start->size;
    if (!listing->timed)
        return;
    text[start->nanoseconds] = (char)('0' + rest / 100);
    text[start->nanoseconds + 1] = (char)('0' + rest / 10 % 10);
    text[start->nanoseconds + 2] = (char)('0' + rest % 10);
}

void vt_listing_end_line(struct vt_listing *listing)
{
    vt_listing_add_text(listing, "\n");
    if (listing->lines_left > 1 && listing->text->len < FLUSH_SIZE) {
        listing->lines_left--;
        return;
    }
    if (listing->lines_left) {
        fwrite(listing->text->str, 1, listing->text->len, listing->file);
        listing->lines_left--;
    }
    g_string_truncate(listing->text, 0);
    if (!listing->lines_left || ferror(listing->file))
        vt_flow_stop(listing->flow);
}

void vt_listing_take_values(struct vt_listing *listing, const struct vt_strand *strand,
                            const struct vt_flow_event *event)
{
    struct vt_sample samples[VT_MAX_SAMPLES_AT_EVENT];
    size_t count = vt_samples_take(listing->samples, strand, event, samples);

    if (!count || !strand->context->routine ||
        !vt_reading_selects(listing->reading, strand->context->routine))
        return;
    for (size_t i = 0; i < count; i++)
        vt_named_values_add(listing->values, &samples[i]);
}

void vt_listing_add_values(struct vt_listing *listing)
{
    for (guint i = 0; i < listing->values->len; i++) {
        const struct vt_named_value *value =
            &g_array_index(listing->values, struct vt_named_value, i);

        vt_listing_add_text(listing, i ? ", " : "");
        vt_listing_add_raw(listing, value->name);
        vt_listing_add_text(listing, " = ");
        vt_listing_add_raw(listing, value->text);
    }
    g_array_set_size(listing->values, 0);
}

void vt_listing_cut(struct vt_profile *profile, struct vt_strand *strand, const struct vt_gap *gap)
{
    struct vt_listing *listing = (struct vt_listing *)profile;

    if (listing->samples)
        vt_samples_cut(listing->samples, strand);
    if (!gap)
        return;
    vt_listing_start_line(listing, strand);
    vt_listing_add_text(listing, "# gap: ");
    vt_listing_add_raw(listing, gap->cause);
    vt_listing_end_line(listing);
}
