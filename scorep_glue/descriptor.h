/* A descriptor that lives among the application's, which may close it and use its number for something else. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct descriptor {
    bool open;
    int number;
    dev_t device;
    ino_t inode;
};

/* Takes `number` over and moves it clear of the standard streams. A negative number gives a closed descriptor. */
struct descriptor descriptor_adopt(int number);
bool descriptor_is_ours(const struct descriptor *descriptor);
void descriptor_close(struct descriptor *descriptor);
