#include "collector/bpf/price.h"

#include <fcntl.h>
#include <unistd.h>

#include "collector/process.h"
#include "lib/base/io.h"
#include "lib/base/units.h"

#define ROUNDS 8
#define CALLS 16

void vt_price_emulated(void);
void vt_price_stepped(void);

__asm__(".pushsection .text\n"
#ifdef __x86_64__
        "vt_price_emulated: push %rbx; pop %rbx; ret\n"
        "vt_price_stepped: lea 1(%rdi), %rax; ret\n"
#else
        ".balign 4\n"
        "vt_price_emulated: add x0, x0, 1; ret\n"
        "vt_price_stepped: add x0, x0, 1; ret\n"
#endif
        ".popsection\n");

static uint64_t file_offset_of(void (*function)(void))
{
    g_autoptr(GArray) mappings = vt_process_mappings(getpid(), NULL);

    for (guint i = 0; mappings && i < mappings->len; i++) {
        const struct vt_vma *mapping = &g_array_index(mappings, struct vt_vma, i);

        if ((uintptr_t)function - mapping->start < mapping->end - mapping->start)
            return (uintptr_t)function - mapping->start + mapping->file_offset;
    }
    return 0;
}

static uint32_t quickest_ns(void (*function)(void))
{
    uint64_t quickest = UINT32_MAX;

    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start_ns = vt_now_ns();

        for (int call = 0; call < CALLS; call++)
            function();
        quickest = MIN(quickest, (vt_now_ns() - start_ns) / CALLS);
    }
    return MAX(quickest, 1);
}

static void *close_all(void *data)
{
    g_autoptr(GArray) attachments = data;

    for (guint i = 0; i < attachments->len; i++)
        vt_attachment_close(&g_array_index(attachments, struct vt_attachment, i));
    return NULL;
}

void vt_prices_measure(struct vt_prices *prices, struct vt_bpf *bpf, struct vt_writer *writer)
{
    vt_autofd int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    uint32_t site = vt_writer_new_id(writer), window = vt_bpf_new_window(bpf);
    struct vt_uprobe probes[] = {{file_offset_of(vt_price_emulated), .site = site},
                                 {file_offset_of(vt_price_stepped), .site = site}};
    GArray *attachments = g_array_new(FALSE, FALSE, sizeof(struct vt_attachment));

    vt_bpf_set_window(bpf, window, &(struct vt_bpf_window){.weight = 1});
    if (self >= 0 && probes[0].file_offset &&
        vt_bpf_add_site(bpf, site, &(struct vt_bpf_site){.period = 1}))
        vt_bpf_attach(bpf, getpid(), self, probes, G_N_ELEMENTS(probes), window, attachments);
    if (attachments->len && !probes[0].refused && !probes[1].refused)
        *prices = (struct vt_prices){quickest_ns(vt_price_emulated), quickest_ns(vt_price_stepped)};
    /* Closing blocks for tens of milliseconds. */
    g_thread_unref(g_thread_new("close", close_all, attachments));
}
