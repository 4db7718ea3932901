// Logs what it passes, as typed.c does: objects that C++ passes in its own ways, and exceptions.
#include <cstdio>
#include <stdexcept>
#include <string>

struct Base {
    int serial = 0;
};

struct Shelf : Base {
    std::string take(std::string label, const int &limit, long after);
    long weigh(long grams);
};

__attribute__((noinline)) std::string Shelf::take(std::string label, const int &limit, long after)
{
    label.resize(limit + after + serial);
    return label;
}

__attribute__((noinline)) long Shelf::weigh(long grams)
{
    if (grams % 4 == 3)
        throw std::range_error("grams");
    return grams * serial;
}

int main(int argc, char **)
{
    Shelf shelf;

    for (int i = 0; i < 12 * argc; i++) {
        shelf.serial = 3 * i;
        std::printf("Shelf::take\tthis->serial\t%d\n", shelf.serial);
        std::printf("Shelf::take\tlabel\t\"box %d\"\n", i);
        std::printf("Shelf::take\tlimit\t%d\n", i);
        std::printf("Shelf::take\tafter\t%d\n", 20 - i);
        shelf.take("box " + std::to_string(i), i, 20 - i);
        try {
            std::printf("Shelf::weigh\tgrams\t%d\n", i);
            std::printf("Shelf::weigh\treturn\t%ld\n", shelf.weigh(i));
        } catch (const std::range_error &) {
            continue;
        }
    }
    return 0;
}
