// Methods, inlining, cold parts and exceptions. One call in five of `check` throws.
#include <cstdio>
#include <stdexcept>

namespace shop
{
static inline int tax(int price)
{
    return price * price / 7 + 3;
}

struct Till {
    int total = 0;
    int check(int price);
};

__attribute__((noinline)) int Till::check(int price)
{
    if (price % 5 == 4)
        throw std::range_error("price");
    total += tax(price);
    return price * 2;
}
} // namespace shop

int main()
{
    shop::Till till;
    int caught = 0;

    for (int i = 0; i < 100; i++) {
        try {
            till.check(i);
        } catch (const std::exception &) {
            caught++;
        }
    }
    std::printf("%d %d\n", caught, till.total);
    return 0;
}
