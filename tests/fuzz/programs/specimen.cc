/* What only C++ and shared libraries put into an ELF file: mangling, handlers, a PLT, probes. */
#include <sys/sdt.h>

namespace shop
{
struct Base {
    virtual ~Base() = default;
    int id;
};

template <typename T> struct Box : Base {
    T content;
    static int made;
};

void check(const Base &base);

long open(const Box<float> &box, char mark)
{
    try {
        DTRACE_PROBE2(shop, open, box.id, mark);
        check(box);
    } catch (int code) {
        return code;
    }
    return mark;
}
} // namespace shop
