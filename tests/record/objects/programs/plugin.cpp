// For a program in C, which has no operator new until it opens this.
#include <new>
#include <vector>

extern "C" int catches(unsigned long bytes) {
    try {
        return std::vector<char>(bytes, 1).back() - 1;
    } catch (const std::bad_alloc &) {
        return 1;
    }
}
