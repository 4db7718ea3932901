#include "collector/budget.h"

#include <stdlib.h>
#include <unistd.h>

#include "collector/process.h"
#include "lib/base/units.h"

#define BURST_MS 2
/* A burst's cost is known once its thread has been let go. */
#define SETTLE_MS 2
/* Some costs cannot be measured, such as the target's colder caches. */
#define SHARE_TO_SPEND 0.5
/* A debt up to this is repaid in one wait, and a larger one over several. */
#define SMALL_DEBT_NS (10 * VT_MS)
#define INSTALMENTS 32
/* The first bursts mostly translate. The share of this long is spent ahead, to get that done. */
#define ADVANCE_NS VT_SECOND
#define LOAD_WINDOW_NS (200 * VT_MS)

struct cpu_ticks {
    uint64_t idle;
    uint64_t time_ns;
};

struct vt_budget {
    const struct vt_sources *sources;
    double share;
    guint timer;
    bool in_burst;
    uint64_t start_ns;
    uint64_t last_burst_ns;

    struct cpu_ticks ticks;
    double contention; /* 0 with a core to spare, and 1 with none */
    uint64_t own_cpu_ns;
    double contended_ns;
    double repaid_ns;
};

static struct cpu_ticks read_ticks(void)
{
    enum {
        IDLE = 3,
        IOWAIT
    };
    struct cpu_ticks ticks = {0, vt_now_ns()};
    g_autofree char *text = NULL;

    if (!g_file_get_contents("/proc/stat", &text, NULL, NULL))
        return ticks;

    char *rest = text + strlen("cpu");

    for (int field = 0; field <= IOWAIT; field++) {
        uint64_t count = strtoull(rest, &rest, 10);

        ticks.idle += field >= IDLE ? count : 0;
    }
    return ticks;
}

static void measure_load(struct vt_budget *budget)
{
    if (vt_now_ns() - budget->ticks.time_ns < LOAD_WINDOW_NS)
        return;

    struct cpu_ticks now = read_ticks();
    double idle_ns =
        (double)(now.idle - budget->ticks.idle) * VT_SECOND / (double)sysconf(_SC_CLK_TCK);

    budget->contention = CLAMP(1 - idle_ns / (double)(now.time_ns - budget->ticks.time_ns), 0, 1);
    budget->ticks = now;
}

static double total_cost_ns(struct vt_budget *budget)
{
    uint64_t own_cpu_ns = vt_process_cpu_ns(getpid());

    measure_load(budget);
    budget->contended_ns += budget->contention * (double)(own_cpu_ns - budget->own_cpu_ns);
    budget->own_cpu_ns = own_cpu_ns;

    return budget->contended_ns + (double)vt_sources_cost_ns(budget->sources);
}

static gboolean begin_burst(void *data);

static gboolean plan_burst(void *data)
{
    struct vt_budget *budget = data;
    double debt_ns = MAX(total_cost_ns(budget) - budget->repaid_ns, 0);
    double repayment_ns = CLAMP(debt_ns / INSTALMENTS, MIN(debt_ns, SMALL_DEBT_NS), debt_ns);
    double period_ms = repayment_ns / budget->share / VT_MS * g_random_double_range(0.5, 1.5);

    budget->repaid_ns += repayment_ns;
    budget->timer =
        g_timeout_add((guint)MAX(period_ms - BURST_MS - SETTLE_MS, 1), begin_burst, budget);
    return G_SOURCE_REMOVE;
}

static gboolean end_burst(void *data)
{
    struct vt_budget *budget = data;

    for (unsigned i = budget->sources->count; i--;)
        budget->sources->running[i].ops->end_burst(budget->sources->running[i].state);
    budget->in_burst = false;
    budget->timer = g_timeout_add(SETTLE_MS, plan_burst, budget);
    return G_SOURCE_REMOVE;
}

static gboolean begin_burst(void *data)
{
    struct vt_budget *budget = data;
    uint64_t now_ns = vt_now_ns();
    double weight = MAX((double)(now_ns - budget->last_burst_ns) / (BURST_MS * VT_MS), 1);

    budget->last_burst_ns = now_ns;
    for (unsigned i = 0; i < budget->sources->count; i++)
        budget->sources->running[i].ops->begin_burst(budget->sources->running[i].state, weight);
    budget->in_burst = true;
    budget->timer = g_timeout_add(BURST_MS, end_burst, budget);
    return G_SOURCE_REMOVE;
}

struct vt_budget *vt_budget_new(const struct vt_sources *sources, double percent)
{
    struct vt_budget *budget = g_new(struct vt_budget, 1);

    *budget = (struct vt_budget){sources, percent / 100 * SHARE_TO_SPEND, .ticks = read_ticks(),
                                 .own_cpu_ns = vt_process_cpu_ns(getpid())};
    budget->repaid_ns = MIN(budget->share * ADVANCE_NS, SMALL_DEBT_NS);
    budget->start_ns = budget->last_burst_ns = vt_now_ns();
    budget->timer = g_timeout_add(1, begin_burst, budget);
    return budget;
}

double vt_budget_free(struct vt_budget *budget)
{
    double percent = 100 * total_cost_ns(budget) / (double)(vt_now_ns() - budget->start_ns);

    g_source_remove(budget->timer);
    if (budget->in_burst) {
        end_burst(budget);
        g_source_remove(budget->timer);
    }
    g_free(budget);
    return percent;
}
