/* Tells ThreadSanitizer of GLib's locks, which are futexes in code that it does not see. */
#include <glib.h>
#include <sanitizer/tsan_interface.h>

/* @object is a lock that @name takes, gives up, or both. The linker sends its calls here. */
#define WRAP(name, parameters, arguments, object, before, after)                                   \
    void __real_##name parameters;                                                                 \
    void __wrap_##name parameters;                                                                 \
    void __wrap_##name parameters                                                                  \
    {                                                                                              \
        if (before)                                                                                \
            __tsan_release((void *)(object));                                                      \
        __real_##name arguments;                                                                   \
        if (after)                                                                                 \
            __tsan_acquire((void *)(object));                                                      \
    }

/* The same for one that takes its only argument, and has a result. */
#define WRAP_TAKING(Result, name, Object)                                                          \
    Result __real_##name(Object object);                                                           \
    Result __wrap_##name(Object object);                                                           \
    Result __wrap_##name(Object object)                                                            \
    {                                                                                              \
        Result result = __real_##name(object);                                                     \
        __tsan_acquire((void *)object);                                                            \
        return result;                                                                             \
    }

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
WRAP(g_mutex_lock, (GMutex * lock), (lock), lock, 0, 1)
WRAP(g_mutex_unlock, (GMutex * lock), (lock), lock, 1, 0)
WRAP(g_cond_wait, (GCond * cond, GMutex *lock), (cond, lock), lock, 1, 1)
WRAP(g_once_init_leave, (volatile void *place, gsize value), (place, value), place, 1, 0)
WRAP(g_async_queue_push_front, (GAsyncQueue * queue, void *item), (queue, item), queue, 1, 0)

WRAP_TAKING(void *, g_async_queue_try_pop, GAsyncQueue *)
WRAP_TAKING(gboolean, g_once_init_enter, volatile void *)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
