#include "wire.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include "settings.h"

enum { LARGEST_PAYLOAD = 64 << 20 };

struct head {
    uint32_t kind;
    uint32_t index;
    uint64_t size;
};

union one_descriptor {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

struct held_message {
    struct held_message *next;
    bool failure;
    char *text;
};

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* The deadline is absolute, so that a profiler's timer signal cannot put it off for ever. */
static int wait_for(int channel, short event)
{
    int64_t deadline = now_ms() + (int64_t)settings.timeout_s * 1000;
    for (int64_t left; (left = deadline - now_ms()) > 0;) {
        int ready = poll(&(struct pollfd){.fd = channel, .events = event}, 1, (int)left);
        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return errno;
    }
    return ETIMEDOUT;
}

static int send_bytes(int channel, const void *bytes, size_t size, const struct descriptor *attached)
{
    struct iovec rest = {(void *)bytes, size};
    struct msghdr message = {.msg_iov = &rest, .msg_iovlen = 1};
    union one_descriptor control = {0};
    if (attached) {
        control.header.cmsg_len = CMSG_LEN(sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &attached->number, sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    while (rest.iov_len) {
        ssize_t sent = sendmsg(channel, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0) {
            int error = errno == EAGAIN || errno == EINTR ? wait_for(channel, POLLOUT) : errno;
            if (error)
                return error;
            continue;
        }
        rest = (struct iovec){(char *)rest.iov_base + sent, rest.iov_len - sent};
        message.msg_control = NULL;
        message.msg_controllen = 0;
    }
    return 0;
}

static int receive_bytes(int channel, void *bytes, size_t size, struct descriptor *attached)
{
    for (struct iovec rest = {bytes, size}; rest.iov_len;) {
        union one_descriptor control;
        struct msghdr message = {
            .msg_iov = &rest, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
        ssize_t received = recvmsg(channel, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        if (received == 0)
            return EPIPE;
        if (received < 0) {
            int error = errno == EAGAIN || errno == EINTR ? wait_for(channel, POLLIN) : errno;
            if (error)
                return error;
            continue;
        }
        if (message.msg_flags & MSG_CTRUNC)
            return EMFILE;
        if (CMSG_FIRSTHDR(&message)) {
            int number;
            memcpy(&number, CMSG_DATA(&control.header), sizeof number);
            *attached = descriptor_adopt(number);
            if (!attached->open)
                return EMFILE;
        }
        rest = (struct iovec){(char *)rest.iov_base + received, rest.iov_len - received};
    }
    return 0;
}

static int receive_frame(int channel, struct frame *frame)
{
    struct head head;
    int error = receive_bytes(channel, &head, sizeof head, &frame->descriptor);
    if (error)
        return error;
    if (head.kind > SAMPLES || head.size > LARGEST_PAYLOAD)
        return EPROTO;
    frame->kind = head.kind;
    frame->index = head.index;
    frame->size = head.size;
    if (!(frame->payload = malloc(frame->size + 1)))
        return ENOMEM;
    frame->payload[frame->size] = '\0';
    return receive_bytes(channel, frame->payload, frame->size, &frame->descriptor);
}

static int hold(struct held_message **list, struct frame *frame)
{
    while (*list)
        list = &(*list)->next;
    if (!(*list = malloc(sizeof **list)))
        return ENOMEM;
    **list = (struct held_message){NULL, frame->kind == FAILURE, frame->payload};
    frame->payload = NULL;
    return 0;
}

static int receive_answer(int channel, struct held_message **messages, frame_handler *handle)
{
    for (;;) {
        struct frame frame = {0};
        int error = receive_frame(channel, &frame);
        if (!error && (frame.kind == NOTE || frame.kind == FAILURE))
            error = hold(messages, &frame);
        else if (!error && frame.kind != DONE)
            error = handle ? handle(&frame) : EPROTO;
        free(frame.payload);
        descriptor_close(&frame.descriptor);
        if (error || frame.kind == DONE)
            return error;
    }
}

int wire_ask(struct descriptor *channel, struct request request, enum audience audience, frame_handler *handle)
{
    struct head head = {request.kind, request.index, request.size};
    struct held_message *messages = NULL;
    int error = descriptor_is_ours(channel) ? 0 : EBADF;
    if (!error)
        error = send_bytes(channel->number, &head, sizeof head, request.descriptor);
    if (!error)
        error = send_bytes(channel->number, request.payload, request.size, NULL);
    if (!error)
        error = receive_answer(channel->number, &messages, handle);
    if (error)
        descriptor_close(channel);
    while (messages) {
        struct held_message *message = messages;
        if (!error)
            (message->failure ? complain : tell)(audience, "%s", message->text);
        messages = message->next;
        free(message->text);
        free(message);
    }
    return error;
}

const char *wire_explain(int error)
{
    switch (error) {
    case ETIMEDOUT:
        return "did not answer in time (UNCORE_TIMEOUT_S sets the limit)";
    case EBADF:
        return "was cut off, as the application closed its descriptor";
    case EMFILE:
        return "could not pass its descriptors (raise `ulimit -n`)";
    case ENOMEM:
        return "sent more than fits into memory";
    case EPROTO:
        return "gave an answer that cannot be read";
    default:
        return "ended early";
    }
}
