#include "collector/soft/resident.h"

#include <link.h>

#define MAX_LIBRARIES 4096

static uint64_t auxiliary_value(pid_t tid, uint64_t type)
{
    gsize size = 0;
    g_autofree Elf64_auxv_t *vector = (Elf64_auxv_t *)vt_process_file(tid, "auxv", &size);

    for (size_t i = 0; i < size / sizeof(*vector); i++)
        if (vector[i].a_type == type)
            return vector[i].a_un.a_val;
    return 0;
}

/* The dynamic linker's list of what it has loaded, or 0. */
static uint64_t find_link_map(pid_t tid, uint64_t headers)
{
    uint64_t count = auxiliary_value(tid, AT_PHNUM), bias = 0, dynamic = 0;
    Elf64_Phdr header;
    Elf64_Dyn entry;
    struct r_debug debug;

    for (uint64_t i = 0;
         i < count && vt_process_read(tid, headers + i * sizeof(header), &header, sizeof(header));
         i++) {
        if (header.p_type == PT_PHDR)
            bias = headers - header.p_vaddr;
        if (header.p_type == PT_DYNAMIC)
            dynamic = bias + header.p_vaddr;
    }
    for (; dynamic && vt_process_read(tid, dynamic, &entry, sizeof(entry)) && entry.d_tag;
         dynamic += sizeof(entry))
        if (entry.d_tag == DT_DEBUG &&
            vt_process_read(tid, entry.d_un.d_ptr, &debug, sizeof(debug)))
            return (uint64_t)debug.r_map;
    return 0;
}

static bool in_same_file(const GArray *mappings, uint64_t address, const struct vt_vma *mapping)
{
    for (guint i = 0; i < mappings->len; i++) {
        const struct vt_vma *other = &g_array_index(mappings, struct vt_vma, i);

        if (other->start <= address && address < other->end)
            return other->inode == mapping->inode && other->device == mapping->device;
    }
    return false;
}

/* dlopen() appends to the list, so whatever comes before the dynamic linker itself came at the
 * start. */
bool vt_mapping_is_resident(pid_t tid, const struct vt_vma *mapping)
{
    g_autoptr(GArray) mappings = vt_process_mappings(tid, NULL);
    uint64_t headers = auxiliary_value(tid, AT_PHDR), linker = auxiliary_value(tid, AT_BASE);
    bool listed = false;
    struct link_map library;

    if (!mappings)
        return false;
    if (!strcmp(mapping->path, "[vdso]") || in_same_file(mappings, headers, mapping) ||
        in_same_file(mappings, linker, mapping))
        return true;

    uint64_t next = find_link_map(tid, headers);

    for (int i = 0; i < MAX_LIBRARIES && vt_process_read(tid, next, &library, sizeof(library));
         i++) {
        if (linker && library.l_addr == linker)
            return listed;
        listed |= in_same_file(mappings, (uint64_t)library.l_ld, mapping);
        next = (uint64_t)library.l_next;
    }
    return false;
}
