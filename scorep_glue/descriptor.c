#include "descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Above those that shells redirect, and those that the helper is given. */
enum { LOWEST_NUMBER = 10 };

struct descriptor descriptor_adopt(int number)
{
    struct stat status;
    if (number >= 0 && number < LOWEST_NUMBER) {
        int moved = fcntl(number, F_DUPFD_CLOEXEC, LOWEST_NUMBER), error = errno;
        close(number);
        number = moved;
        errno = error;
    }
    if (number < 0 || fstat(number, &status) != 0)
        return (struct descriptor){0};
    return (struct descriptor){true, number, status.st_dev, status.st_ino};
}

bool descriptor_is_ours(const struct descriptor *descriptor)
{
    struct stat status;
    return descriptor->open && fstat(descriptor->number, &status) == 0 && status.st_dev == descriptor->device &&
           status.st_ino == descriptor->inode;
}

void descriptor_close(struct descriptor *descriptor)
{
    int error = errno;
    if (descriptor_is_ours(descriptor))
        close(descriptor->number);
    descriptor->open = false;
    errno = error;
}
