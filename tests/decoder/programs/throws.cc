// An exception that passes frames of a recursive function, and is caught in another of them.
#define KEPT __attribute__((noinline))

static volatile int sink;

KEPT void caught()
{
    sink = sink + 1;
}

KEPT void cleaned()
{
    sink = sink + 1;
}

struct Guard {
    ~Guard()
    {
        cleaned();
    }
};

KEPT void dive(int depth)
{
    if (depth == 5)
        throw 1;
    if (depth == 1) {
        try {
            dive(depth + 1);
        } catch (int) {
            caught();
        }
    } else if (depth == 3) {
        Guard guard;

        dive(depth + 1);
    } else if (depth < 5) {
        dive(depth + 1);
    }
    sink = sink + 1;
}

int main()
try {
    for (int i = 0; i < 10; i++)
        dive(0);
    return 0;
} catch (int) {
    return 1;
}
