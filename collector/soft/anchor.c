#include "collector/soft/anchor.h"

#include <sys/uio.h>

#include "collector/soft/recover.h"
#include "lib/base/lock.h"
#include "lib/image/unwind.h"

#define STACK_PAGES 32
#define RED_ZONE 128

struct vt_anchor {
    pid_t tid;
    struct vt_space *space;
    struct user_regs_struct regs;
    uint64_t start;
    size_t size;
    uint8_t stack[STACK_PAGES * PAGE_SIZE];
};

struct vt_anchor *vt_anchor_new(pid_t tid, const struct user_regs_struct *regs)
{
    struct vt_anchor *anchor = g_new(struct vt_anchor, 1);
    struct iovec local = {anchor->stack, sizeof(anchor->stack)}, pages[STACK_PAGES];

    anchor->tid = tid;
    anchor->regs = *regs;
    anchor->start = (regs->rsp - RED_ZONE) & PAGE_MASK;
    /* Page by page, so that the read ends where the stack does. */
    for (size_t i = 0; i < STACK_PAGES; i++)
        pages[i] = (struct iovec){(void *)(anchor->start + i * PAGE_SIZE), PAGE_SIZE};

    ssize_t size = process_vm_readv(tid, &local, 1, pages, STACK_PAGES, 0);

    anchor->size = MAX(size, 0);
    return anchor;
}

static bool read_stack(void *data, uint64_t address, uint64_t *value)
{
    const struct vt_anchor *anchor = data;
    struct vt_cursor stack = vt_cursor(anchor->stack, anchor->size);

    return vt_cursor_take(&stack, address - anchor->start) &&
           vt_cursor_read(&stack, value, sizeof(*value));
}

static struct vt_image *locate(void *data, uint64_t address, uint64_t *file_offset)
{
    const struct vt_anchor *anchor = data;
    VT_LOCKED(&anchor->space->lock);

    return vt_regions_locate(anchor->space->regions, anchor->tid, address, file_offset);
}

size_t vt_anchor_unwind(struct vt_anchor *anchor, struct vt_space *space,
                        uint64_t returns[VT_ANCHOR_MAX_FRAMES])
{
    struct vt_unwind_target target = {anchor->regs.rip, .data = anchor, .read = read_stack,
                                      .locate = locate};

    anchor->space = space;
    for (unsigned i = 0; i < VT_GENERAL_REGISTERS; i++)
        target.registers[i] = *vt_register(&anchor->regs, i);
    return vt_unwind(&target, returns, VT_ANCHOR_MAX_FRAMES);
}
