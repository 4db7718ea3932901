#include "lib/probe/site.h"

/* Followed by its scope, name and reason for being unavailable, and then its enumerators. */
struct field_header {
    uint8_t type;
    uint8_t operand;
    uint16_t bit_offset;
    uint16_t bit_size;
    uint16_t enumerator_count;
};

struct vt_site *vt_site_new(enum vt_site_kind kind, uint64_t file_offset)
{
    struct vt_site *site = g_new0(struct vt_site, 1);

    site->kind = kind;
    site->file_offset = file_offset;
    site->fields = g_array_new(FALSE, FALSE, sizeof(struct vt_field));
    g_array_set_clear_func(site->fields, (GDestroyNotify)vt_field_clear);
    return site;
}

void vt_site_free(struct vt_site *site)
{
    if (!site)
        return;
    g_array_unref(site->fields);
    g_clear_pointer(&site->uses, g_array_unref);
    g_free(site->name);
    g_free(site);
}

const struct vt_field *vt_site_find_field(const struct vt_site *site, const char *scope,
                                          const char *name)
{
    for (guint i = 0; i < site->fields->len; i++) {
        const struct vt_field *field = vt_site_field(site, i);

        if ((!name || !strcmp(field->name, name)) && !strcmp(field->scope, scope))
            return field;
    }
    return NULL;
}

static void put_text(GByteArray *out, const char *text)
{
    g_byte_array_append(out, (const guint8 *)text, strlen(text) + 1);
}

static void put_field(GByteArray *out, const struct vt_field *field)
{
    struct field_header header = {field->type, field->operand, field->bit_offset, field->bit_size,
                                  field->enumerators ? MIN(field->enumerators->len, UINT16_MAX)
                                                     : 0};

    g_byte_array_append(out, (const guint8 *)&header, sizeof(header));
    put_text(out, field->scope);
    put_text(out, field->name);
    put_text(out, field->unavailable ? field->unavailable : "");
    for (unsigned i = 0; i < header.enumerator_count; i++) {
        const struct vt_enumerator *known =
            &g_array_index(field->enumerators, struct vt_enumerator, i);

        g_byte_array_append(out, (const guint8 *)&known->value, sizeof(known->value));
        put_text(out, known->name);
    }
}

uint32_t vt_site_write(const struct vt_site *site, uint32_t file, struct vt_writer *writer)
{
    g_autoptr(GByteArray) tail = g_byte_array_new();
    struct vt_site_record record = {vt_writer_new_id(writer), file, site->file_offset, site->kind,
                                    site->requested ? VT_SITE_REQUESTED : 0};

    for (guint i = 0; i < site->fields->len; i++)
        put_field(tail, vt_site_field(site, i));
    vt_writer_record(writer, site->uses ? VT_RECORD_METRIC_SITE : VT_RECORD_SITE, &record,
                     sizeof(record), tail->data, tail->len);
    if (site->uses) {
        struct vt_site_uses_record uses = {record.id, site->cost_ns};

        put_text(g_byte_array_set_size(tail, 0), site->name);
        g_byte_array_append(tail, (const guint8 *)site->uses->data,
                            site->uses->len * sizeof(struct vt_site_use));
        vt_writer_record(writer, VT_RECORD_SITE_USES, &uses, sizeof(uses), tail->data, tail->len);
    }
    return record.id;
}

static struct vt_field read_field(struct vt_cursor *tail)
{
    struct field_header header;

    vt_cursor_read(tail, &header, sizeof(header));

    struct vt_field field = {
        .type = header.type,
        .operand = header.operand % 32,
        .bit_offset = header.bit_offset,
        .bit_size = header.bit_size,
    };

    field.scope = g_strdup(vt_cursor_string(tail));
    field.name = g_strdup(vt_cursor_string(tail));

    const char *reason = vt_cursor_string(tail);

    if (header.type < VT_FIELD_SIGNED || header.type > VT_FIELD_COUNTED)
        reason = "of a type that only a newer vtrace knows";
    field.unavailable = *reason ? g_strdup(reason) : NULL;
    for (unsigned i = 0; i < header.enumerator_count && !tail->overrun; i++) {
        uint64_t value = vt_cursor_uint(tail, sizeof(value));

        vt_field_name_value(&field, value, vt_cursor_string(tail));
    }
    return field;
}

struct vt_site *vt_site_read(const struct vt_record *record, struct vt_site_record *fixed)
{
    struct vt_cursor tail = record->tail;

    vt_record_fixed(record, fixed, sizeof(*fixed));

    g_autoptr(vt_site) site = vt_site_new(fixed->kind, fixed->file_offset);

    site->requested = fixed->flags & VT_SITE_REQUESTED;
    while (vt_cursor_left(&tail)) {
        struct vt_field field = read_field(&tail);

        g_array_append_val(site->fields, field);
    }
    return tail.overrun ? NULL : g_steal_pointer(&site);
}

void vt_site_read_uses(struct vt_site *site, const struct vt_record *record)
{
    struct vt_cursor tail = record->tail;
    struct vt_site_uses_record fixed;

    vt_record_fixed(record, &fixed, sizeof(fixed));
    site->cost_ns = fixed.cost_ns;
    site->name = g_strdup(vt_cursor_string(&tail));
    site->uses = g_array_new(FALSE, FALSE, sizeof(struct vt_site_use));
    for (struct vt_site_use use; vt_cursor_read(&tail, &use, sizeof(use));)
        g_array_append_val(site->uses, use);
}
