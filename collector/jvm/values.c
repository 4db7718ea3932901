#include "collector/jvm/values.h"

#include "lib/base/lock.h"
#include "lib/java/class.h"
#include "lib/probe/spec.h"

/* The period grows by one with this many hits. */
#define SAMPLES_PER_STEP 4096
#define MAX_PERIOD 1024

struct vt_jvm_values {
    struct vt_session *session;
    GMutex lock;
    GHashTable *by_id;
    GHashTable *by_address;
};

static void site_free(void *site)
{
    vt_site_free(((struct vt_jvm_site *)site)->java.site);
    g_free(site);
}

struct vt_jvm_values *vt_jvm_values_new(struct vt_session *session)
{
    struct vt_jvm_values *values = g_new0(struct vt_jvm_values, 1);

    values->session = session;
    values->by_id = g_hash_table_new_full(NULL, NULL, NULL, site_free);
    values->by_address = g_hash_table_new(NULL, NULL);
    return values;
}

void vt_jvm_values_free(struct vt_jvm_values *values)
{
    g_hash_table_unref(values->by_address);
    g_hash_table_unref(values->by_id);
    g_free(values);
}

static void add_method(struct vt_jvm_values *values, const struct vt_class_reader *class,
                       const struct vt_class_method *method)
{
    g_autofree char *name = vt_class_method_name(class, method);
    struct vt_java_signature signature = {name, method->descriptor,
                                          method->entry.flags & VT_JAVA_STATIC};
    struct vt_jvm_site site = {{vt_site_new(VT_SITE_ENTRY, method->entry.id)},
                               .address = method->entry.address};

    /* It may lie where a method of an unloaded class did. */
    g_hash_table_remove(values->by_address, (void *)site.address);
    vt_specs_resolve_java(values->session->options->values, &signature, &site.java);
    if (!site.java.site->fields->len) {
        vt_site_free(site.java.site);
        return;
    }
    site.java.site->requested = true;
    site.id = vt_site_write(site.java.site, 0, values->session->writer);

    void *kept = g_memdup2(&site, sizeof(site));

    g_hash_table_insert(values->by_id, (void *)method->entry.id, kept);
    g_hash_table_insert(values->by_address, (void *)site.address, kept);
}

void vt_jvm_values_add_class(struct vt_jvm_values *values, const struct vt_record *record)
{
    VT_LOCKED(&values->lock);
    struct vt_class_reader class = vt_class_open(record);

    for (struct vt_class_method method; vt_class_next(&class, &method);)
        if (method.entry.size && !g_hash_table_contains(values->by_id, (void *)method.entry.id))
            add_method(values, &class, &method);
}

const struct vt_jvm_site *vt_jvm_values_of(struct vt_jvm_values *values, uint64_t id)
{
    VT_LOCKED(&values->lock);

    return g_hash_table_lookup(values->by_id, (void *)id);
}

const struct vt_jvm_site *vt_jvm_values_hit(struct vt_jvm_values *values, uint64_t address,
                                            uint64_t *weight)
{
    VT_LOCKED(&values->lock);
    struct vt_jvm_site *site = g_hash_table_lookup(values->by_address, (void *)address);

    if (!site)
        return NULL;
    *weight = values->session->options->value_period
                  ?: MIN(1 + site->hits / SAMPLES_PER_STEP, MAX_PERIOD);
    site->hits++;
    return g_random_double() * (double)*weight < 1 ? site : NULL;
}
