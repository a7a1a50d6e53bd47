// Usage: shapes threads|maps|deep|junk N [wait]
//
// A process of an extreme shape. It then works for 100 ms, or says that it is ready and waits for its input to end.
// `maps` maps the files 0 to N - 1 of the current directory.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int has_worked_enough(void) {
    struct timespec used;
    for (volatile int turn = 0; turn < 50000; turn++) {}
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    static double began;
    double now = used.tv_sec + used.tv_nsec / 1e9;
    began = began ? began : now;
    return now - began > 0.1;
}

static void *sleep_for_ever(void *nothing) {
    for (;;) pause();
    return nothing;
}

__attribute__((noinline)) static void descend(long depth) {
    volatile long kept = depth;
    if (depth > 0) descend(depth - 1);
    while (kept == 0 && !has_worked_enough()) {}
}

// Keeps writing addresses in the C library over its callers' frames, so it can never return.
__attribute__((noinline)) static void scribble(long words) {
    volatile uintptr_t *stack = __builtin_frame_address(0);
    while (!has_worked_enough()) {
        for (long word = 0; word < words; word++) stack[word] = (uintptr_t)strtol + random() % 400000;
    }
    _exit(0);
}

int main(int count, char **words) {
    if (count < 3) return 2;
    long size = atol(words[2]);
    if (!strcmp(words[1], "threads")) {
        pthread_attr_t small;
        pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, 128 << 10);
        for (pthread_t thread; size > 1; size--) {
            if (pthread_create(&thread, &small, sleep_for_ever, NULL)) return 1;
        }
    } else if (!strcmp(words[1], "maps")) {
        for (char name[24]; size-- > 0;) {
            snprintf(name, sizeof name, "%ld", size);
            int file = open(name, O_RDONLY);
            if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) == MAP_FAILED) return 1;
            close(file);
        }
    } else if (!strcmp(words[1], "junk")) {
        volatile uintptr_t room[size + 64];
        room[0] = size;
        scribble(room[0]);
    }
    if (count == 3) {
        descend(size > 0 ? size : 0);
        return 0;
    }
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
