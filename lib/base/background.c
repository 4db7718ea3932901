#include "lib/base/background.h"

#include <unistd.h>

/* On a busy machine this still gets a tenth of a fair share, so a recording ends soon. */
#define NICER_BY 10

struct request {
    GFunc work;
    void *data;
    int threads;
};

/* Each thread has a nice value of its own, which those that it starts inherit. */
static void *start_pool(void *data)
{
    const struct request *request = data;

    if (nice(NICER_BY) < 0)
        g_debug("cannot lower a thread's priority");
    return g_thread_pool_new(request->work, request->data, request->threads, TRUE, NULL);
}

GThreadPool *vt_background_pool_new(GFunc work, void *data, int threads)
{
    return g_thread_join(g_thread_new("pool", start_pool, &(struct request){work, data, threads}));
}
