// Leaves functions in every way but by returning: exceptions, longjmp and fibres.
#include <csetjmp>
#include <stdexcept>
#include <ucontext.h>

#include "pace.h"

namespace
{

int destroyed;
std::jmp_buf escape;
ucontext_t scheduler, fibres[2];
char stacks[2][1 << 16];
int turns[2];

struct Guard {
    ~Guard()
    {
        destroyed++;
    }
};

[[gnu::noinline]] void thrower(int depth)
{
    Guard guard;

    if (depth < 0)
        return;
    if (!depth)
        throw std::runtime_error("bottom");
    thrower(depth - 1);
}

[[gnu::noinline]] void rethrower()
{
    try {
        thrower(3);
    } catch (...) {
        destroyed++;
        throw;
    }
}

[[gnu::noinline]] void jumper(int depth)
{
    if (!depth)
        std::longjmp(escape, 1);
    if (depth > 0)
        jumper(depth - 1);
    destroyed = -1;
}

[[gnu::noinline]] void yield(int self)
{
    swapcontext(&fibres[self], &scheduler);
    turns[self]++;
}

void fibre(int self)
{
    for (;;)
        yield(self);
}

[[gnu::noinline]] void one_of_each()
{
    destroyed = 0;
    try {
        rethrower();
    } catch (const std::runtime_error &) {
        destroyed++;
    }
    if (!setjmp(escape))
        jumper(4);
    CHECK(destroyed == 6);
    for (ucontext_t &next : fibres)
        swapcontext(&scheduler, &next);
    CHECK(turns[0] == turns[1]);
}

void one_round()
{
    for (int i = 0; i < 300; i++)
        one_of_each();
}

} // namespace

int main()
{
    for (int i = 0; i < 2; i++) {
        getcontext(&fibres[i]);
        fibres[i].uc_stack = {stacks[i], 0, sizeof(stacks[i])};
        makecontext(&fibres[i], reinterpret_cast<void (*)()>(fibre), 1, i);
    }
    return run_rounds(one_round);
}
