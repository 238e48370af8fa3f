// Prints each array's name and pages.
#include <sys/prctl.h>

#include <cstdio>
#include <memory>
#include <vector>

constexpr size_t PAGE = 4096;
struct alignas(256) Line {
    char bytes[256];
};
namespace mesh {
char cells[1200 * PAGE];
}

static void use(void *start, int line, int pages) {
    for (int page = 0; page < pages; page++) static_cast<volatile char *>(start)[page * PAGE] = 1;
    line ? printf("vectors.cpp:%d %d\n", line, pages) : printf("mesh::cells %d\n", pages);
}

int main() {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    std::vector<char> first(9000 * PAGE); use(first.data(), __LINE__, 9000);
    std::vector<Line> second(5000 * PAGE / sizeof(Line)); use(second.data(), __LINE__, 5000);
    std::unique_ptr<char[]> third(new char[9000 * PAGE]); use(third.get(), __LINE__, 2000);
    use(mesh::cells, 0, 1200);
}
