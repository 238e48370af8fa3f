// Allocates wherever that is awkward. It prints a checksum, which must not depend on who watches.
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <thread>
#include <vector>

static std::atomic<long> sum;
static volatile size_t too_much = size_t(1) << 62;

static void churn(int rounds) {
    char *kept = nullptr;
    for (int round = 0; round < rounds; round++) {
        size_t bytes = 1 + size_t(round) * 7919 % 200000;
        kept = static_cast<char *>(realloc(kept, bytes));
        sum += round ? kept[0] : 0;
        kept[0] = char(round % 100);
        errno = EDOM;
        std::vector<char> other(bytes, 1);
        sum += other.back();
    }
    free(kept);
}

static struct AtBothEnds {
    AtBothEnds() { churn(20); }
    ~AtBothEnds() { churn(20); }
} at_start_and_exit;
static thread_local AtBothEnds at_thread_start_and_exit;

// Its stack is small, and ends at a page that cannot be read.
static void in_coroutine() {
    enum { BYTES = 1 << 16 };
    char *stack = static_cast<char *>(mmap(nullptr, 2 * BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(stack, BYTES, PROT_READ | PROT_WRITE);
    ucontext_t outside, inside;
    getcontext(&inside);
    inside.uc_stack = {stack, 0, BYTES}, inside.uc_link = &outside;
    makecontext(&inside, [] { churn(20); }, 0);
    swapcontext(&outside, &inside);
}

static void fail_to_allocate() {
    std::set_new_handler([] { sum += 1000, std::set_new_handler(nullptr); });
    try {
        sum += long(::operator new(too_much));
    } catch (const std::bad_alloc &) {
        sum += 10000;
    }
    void *volatile kept = malloc(1 << 20), *volatile none = realloc(kept, too_much);
    sum += !none + (errno == ENOMEM) + !::operator new[](too_much, std::nothrow);
    free(kept);
}

int main(int count, char **words) {
    if (count > 1 && !strcmp(words[1], "child")) return churn(50), 7;
    std::vector<std::thread> threads;
    for (int each = 0; each < 4; each++) threads.emplace_back([] { (void)&at_thread_start_and_exit, churn(2000); });
    if (count > 1) // a sanitizer's allocator does not fail, and does not go with a fork among threads
        for (auto &each : threads) each.join();
    for (int round = 0, status; round < 10; round++) {
        if (!fork()) round % 2 ? execl("/proc/self/exe", words[0], "child", nullptr) : (churn(50), _exit(3), 0);
        wait(&status);
        sum += status;
    }
    if (count == 1) {
        for (auto &each : threads) each.join();
        in_coroutine(), fail_to_allocate();
    }
    printf("%ld\n", long(sum));
}
