// All of its page faults happen in memset and memcpy. It prints their number by line.
#include <cstdio>
#include <string>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <vector>

static long faults() {
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}
#define COUNTED(statement) before = faults(); statement; std::printf("%d %ld\n", __LINE__, faults() - before)

static inline std::string joined(const std::string &text) {
    long before;
    COUNTED(std::string both = text + text);
    return both;
}

__attribute__((noinline)) size_t build(size_t megabytes) {
    long before;
    COUNTED(std::vector<char> zeros(megabytes << 22));
    COUNTED(std::vector<char> copy = zeros);
    COUNTED(std::string text(megabytes << 20, 'x'));
    __asm__ volatile("" : : "r"(copy.data()) : "memory");
    return joined(text).size();
}

int main(int count, char **) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    return !build(10 * count);
}
