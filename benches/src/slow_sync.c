// Preloaded into a program, this makes each of its fsync and fdatasync calls take DELAY_MS longer.
// It appends the nanoseconds that each delay really took to the file RECORD, one a line.
// Both are macros, which slow_sync.rs defines.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long long nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void delay(void) {
    long long began = nanoseconds();
    struct timespec left = {.tv_nsec = DELAY_MS * 1000000L};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
    long long took = nanoseconds() - began;

    int record = open(RECORD, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (record < 0 || dprintf(record, "%lld\n", took) < 0) abort();
    close(record);
}

int fsync(int file) {
    delay();
    return syscall(SYS_fsync, file);
}

int fdatasync(int file) {
    delay();
    return syscall(SYS_fdatasync, file);
}
