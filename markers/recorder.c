#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "clock.h"

enum { PATIENCE_MS = 2000 };

bool no_recorder, in_cycles;
static struct shared *attached;
static struct sockaddr_un address;
static socklen_t address_length;

/* At load, as the program may change its environment later. */
__attribute__((constructor)) static void find_address(void) {
    const char *name = secure_getenv(SOCKET_VARIABLE);
    if (address_length) return;
    if (!name || !name[0] || strlen(name) >= sizeof address.sun_path) {
        __atomic_store_n(&no_recorder, true, __ATOMIC_RELAXED);
        return;
    }
    address.sun_family = AF_UNIX;
    memcpy(address.sun_path + 1, name, strlen(name));
    address_length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
}

__attribute__((destructor)) static void note_exit(void) {
    struct shared *shared = __atomic_load_n(&attached, __ATOMIC_ACQUIRE);
    if (shared) shared->exit_time = in_cycles ? read_cycles() : read_nanoseconds();
}

/* For what the recorder cannot be told. */
static void complain(int error) {
    dprintf(STDERR_FILENO, "uncore-trace: markers of process %d are lost: cannot reach the recorder: %s.\n",
            (int)getpid(), strerror(error));
}

/* -1 if there is no recorder, as after its end or on another node. */
static int connect_to_recorder(void) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (!address_length) find_address(); /* another library's constructor has called a marker */
    if (!address_length) return -1;
    int line = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (line < 0 || connect(line, (struct sockaddr *)&address, address_length)) {
        if (errno != ECONNREFUSED) complain(errno);
    } else if (!getsockopt(line, SOL_SOCKET, SO_PEERCRED, &peer, &size) && (peer.uid == geteuid() || !peer.uid)) {
        return line;
    }
    if (line >= 0) close(line);
    return -1;
}

static bool send_message(int line, enum message_kind kind, int error, int file) {
    struct message message = {LAYOUT_VERSION, kind, error};
    struct iovec piece = {&message, sizeof message};
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof file)];
    } control = {.room = {0}};
    struct msghdr whole = {.msg_iov = &piece, .msg_iovlen = 1};
    if (file >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof file);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &file, sizeof file);
        whole.msg_control = &control;
        whole.msg_controllen = sizeof control;
    }
    return sendmsg(line, &whole, MSG_NOSIGNAL) == sizeof message;
}

/* The kernel keeps its own time by the cycle counter only if that is steady, and the same on all CPUs. */
static bool kernel_trusts_cycles(void) {
    char name[8] = "";
    int file = open("/sys/devices/system/clocksource/clocksource0/current_clocksource", O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    bool trusted = read(file, name, sizeof name - 1) > 0 && !strcmp(name, "tsc\n");
    close(file);
    return trusted;
}

static void describe_process(struct shared *shared) {
    static const char *const ranks[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_PROCID"};
    const char *rank = NULL;
    /* A batch script has SLURM_PROCID too, and is no rank. */
    size_t known = sizeof ranks / sizeof *ranks - !getenv("SLURM_STEP_NUM_TASKS");
    for (size_t each = 0; !rank && each < known; each++) rank = getenv(ranks[each]);
    snprintf(shared->rank, sizeof shared->rank, "%s", rank ? rank : "");
    snprintf(shared->program, sizeof shared->program, "%s", program_invocation_short_name);
    shared->in_cycles = in_cycles;
}

/* The file has no name, and takes memory only where it is written. Its seal lets the recorder map it safely. */
static struct shared *make_shared(int *file) {
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < sizeof(struct shared)) {
        errno = EFBIG; /* trying would raise SIGXFSZ */
        return NULL;
    }
    *file = (int)syscall(SYS_memfd_create, "uncore-trace-markers", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*file < 0 || fchmod(*file, S_IRUSR | S_IWUSR) || ftruncate(*file, sizeof(struct shared)) ||
        fcntl(*file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
        return NULL;
    struct shared *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, *file, 0);
    if (shared == MAP_FAILED) return NULL;
    madvise(shared, sizeof *shared, MADV_DONTDUMP);
    madvise(shared, sizeof *shared, MADV_NOHUGEPAGE);
    describe_process(shared);
    return shared;
}

static bool make_private(void **memory, size_t bytes) {
    void *none = NULL;
    if (__atomic_load_n(memory, __ATOMIC_ACQUIRE)) return true;
    void *made = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (made == MAP_FAILED) return false;
    madvise(made, bytes, MADV_NOHUGEPAGE);
    madvise(made, bytes, MADV_DONTDUMP);
    if (!__atomic_compare_exchange_n(memory, &none, made, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        munmap(made, bytes);
    return true;
}

/* Threads that come here together do not wait for each other. Each makes the memory, and the first one's is kept. */
static void hand_over(int line, void **private_memory, size_t private_bytes) {
    struct shared *made = NULL, *none = NULL;
    int file = -1;
    if (!__atomic_load_n(private_memory, __ATOMIC_ACQUIRE)) in_cycles = HAS_CYCLES && kernel_trusts_cycles();
    if (!make_private(private_memory, private_bytes) || !(made = make_shared(&file))) {
        int error = errno;
        if (!__atomic_load_n(&attached, __ATOMIC_ACQUIRE)) send_message(line, FAILURE_MESSAGE, error, -1);
    } else if (!__atomic_compare_exchange_n(&attached, &none, made, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
        munmap(made, sizeof *made);
    } else if (!send_message(line, MEMORY_MESSAGE, 0, file)) {
        send_message(line, FAILURE_MESSAGE, errno, -1);
        made->abandoned = true;
    }
    if (file >= 0) close(file);
}

struct shared *attach(void **private_memory, size_t private_bytes) {
    struct shared *shared = __atomic_load_n(&attached, __ATOMIC_ACQUIRE);
    if (shared || recorder_is_absent()) return shared;
    int error = errno, cancelling;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    int line = connect_to_recorder();
    if (line >= 0) {
        hand_over(line, private_memory, private_bytes);
        close(line);
    }
    shared = __atomic_load_n(&attached, __ATOMIC_ACQUIRE);
    if (!shared) __atomic_store_n(&no_recorder, true, __ATOMIC_RELAXED);
    pthread_setcancelstate(cancelling, NULL);
    errno = error;
    return shared;
}

void detach(void) {
    if (attached) munmap(attached, sizeof *attached);
    attached = NULL;
}

void ask_recorder(enum message_kind request) {
    int error = errno, cancelling;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    struct pollfd answer = {.fd = connect_to_recorder(), .events = POLLIN};
    if (answer.fd >= 0) {
        uint64_t deadline = read_nanoseconds() / 1000000 + PATIENCE_MS, now;
        if (send_message(answer.fd, request, 0, -1))
            while ((now = read_nanoseconds() / 1000000) < deadline && poll(&answer, 1, (int)(deadline - now)) < 0 &&
                   errno == EINTR) {}
        close(answer.fd);
    }
    pthread_setcancelstate(cancelling, NULL);
    errno = error;
}
