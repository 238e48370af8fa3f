#include <map>
#include <string>
#include <vector>
#define KEEP __attribute__((noinline, used))

volatile int sink;

namespace solver {
struct Grid {
    KEEP Grid() { sink = 1; }
    KEEP int operator()(int n) const { return sink + n; }
    KEEP bool operator<(const Grid &) const { return sink; }
    KEEP operator unsigned long() const { return sink + 2; }
    template <class T> KEEP bool operator>>(T) { return sink > 3; }
};
KEEP void scale(int n) { sink = n; }
KEEP void scale(double x) { sink = x; }
KEEP void scale(std::map<int, std::vector<double>> &m) { sink = m.size(); }
KEEP std::string label() { return "x"; }
template <class T> KEEP std::pair<T, unsigned long> twice(T x) { return {x + x, sink}; }
namespace {
inline __attribute__((always_inline)) void touch(int n) { sink = n * 5; }
}
KEEP void sweep(int n) {
#pragma omp parallel for
    for (int i = 0; i < n; i++)
        touch(i);
}
}

int main(int count, char **) {
    solver::Grid grid;
    [](int n) { sink = n * 11; }(count);
    return solver::twice(count).first + (grid >> count);
}
