#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "clock.h"
#include "launchers.h"
#include "memory.h"

enum { PATIENCE_MS = 2000 };

bool no_recorder, in_cycles;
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
    struct shared *shared = shared_or_null();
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
    const char *rank = rank_in_job();
    snprintf(shared->rank, sizeof shared->rank, "%s", rank ? rank : "");
    snprintf(shared->program, sizeof shared->program, "%s", program_invocation_short_name);
    shared->in_cycles = in_cycles;
}

/* Threads that come here together do not wait for each other. Each makes the memory, and the first one's is kept. */
static void hand_over(int line) {
    static bool has_clock; /* a forked child keeps its parent's, in which its open regions have their times */
    int file = -1;
    if (!__atomic_load_n(&has_clock, __ATOMIC_ACQUIRE)) in_cycles = HAS_CYCLES && kernel_trusts_cycles();
    __atomic_store_n(&has_clock, true, __ATOMIC_RELEASE);
    struct shared *made = make_shared(&file);
    if (!made) {
        int error = errno;
        if (!shared_or_null()) send_message(line, FAILURE_MESSAGE, error, -1);
    } else {
        describe_process(made);
        if (adopt_shared(made) && !send_message(line, MEMORY_MESSAGE, 0, file)) {
            send_message(line, FAILURE_MESSAGE, errno, -1);
            made->abandoned = true;
        }
    }
    if (file >= 0) close(file);
}

struct shared *attach(void) {
    struct shared *shared = shared_or_null();
    if (shared || recorder_is_absent()) return shared;
    int error = errno, cancelling;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    int line = connect_to_recorder();
    if (line >= 0) {
        hand_over(line);
        close(line);
    }
    shared = shared_or_null();
    if (!shared) __atomic_store_n(&no_recorder, true, __ATOMIC_RELAXED);
    pthread_setcancelstate(cancelling, NULL);
    errno = error;
    return shared;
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
