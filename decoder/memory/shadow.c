#include "decoder/memory/shadow.h"

void *vt_shadow_add(struct vt_shadow *shadow, uint64_t owner, uint64_t number)
{
    return vt_dict_put(&shadow->pages, owner, number,
                       vt_arena_alloc(&shadow->arena, shadow->page_size));
}

void vt_shadow_clear(struct vt_shadow *shadow)
{
    vt_dict_clear(&shadow->pages);
    vt_arena_clear(&shadow->arena);
}
