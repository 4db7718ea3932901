// Threads handle requests, and the program prints its own totals as "METRIC FOCUS VALUE".
#include <atomic>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <unistd.h>
#include <vector>

#define APART extern "C" __attribute__((noipa))

struct request {
    const char *path;
    long size;
};

int generation = 7;
static std::atomic<long> requests[2], copied[2], results, admins, bonuses;
static jmp_buf escape;

APART long copy(long size)
{
    return 2 * size;
}

APART long handle(const request *req, long size)
{
    bool big = size > 4096;
    long result = copy(size) + copy(1);

    for (int focus = 0; focus <= big; focus++) {
        requests[focus]++;
        copied[focus] += size + 1;
    }
    admins += req->path[1] == 'a';
    if (size % 10 == 0)
        bonuses += copy(0) + generation; // the bonus line
    results += result;
    return result;
}

// Sleeps for 20 ms at the bottom of a recursion, and leaves it in one of three ways.
APART int dive(int depth, int way)
{
    if (depth)
        return dive(depth - 1, way) + static_cast<int>(copy(0));
    usleep(20000);
    if (way == 1)
        throw way;
    if (way == 2)
        longjmp(escape, 1);
    return 0;
}

int main()
{
    std::vector<std::thread> threads;

    threads.reserve(4);
    for (long t = 1; t <= 4; t++)
        threads.emplace_back([t] {
            for (long i = 0; i < 500 * t; i++) {
                request req = {i % 3 ? "/user" : "/admin", i * 37 % 9000};

                handle(&req, req.size);
            }
        });
    for (auto &thread : threads)
        thread.join();
    for (volatile int way = 0; way < 3; way = way + 1) {
        try {
            if (!setjmp(escape))
                dive(5, way);
        } catch (int) {
        }
        usleep(300000);
    }
    printf("requests all %ld\nrequests big %ld\n", +requests[0], +requests[1]);
    printf("copied all %ld\ncopied big %ld\n", +copied[0], +copied[1]);
    printf("results all %ld\nadmins all %ld\nbonuses all %ld\n", +results, +admins, +bonuses);
    printf("busiest all 2000\nidlest all 500\nmean all 1250\nsizes all %ld\n",
           copied[0] - requests[0]);
    return 0;
}
