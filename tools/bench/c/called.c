// Usage: called CALLS TURNS [THREADS]
//
// Calls a loop of TURNS turns, and prints the wall and CPU time of all the calls in microseconds.
// The other threads sleep meanwhile.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

void called(long turns) {
    while (turns--) __asm__ volatile("");
}

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static void *rest(void *unused) {
    pause();
    return unused;
}

int main(int count, char **words) {
    if (count < 3) return 2;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    for (long more = count > 3 ? atol(words[3]) - 1 : 0; more > 0; more--) {
        if (pthread_create(&(pthread_t){0}, &small, rest, NULL)) return 1;
    }
    void (*volatile function)(long) = called;
    long calls = atol(words[1]), turns = atol(words[2]);
    double wall = now(CLOCK_MONOTONIC), cpu = now(CLOCK_THREAD_CPUTIME_ID);
    while (calls--) function(turns);
    printf("%f,wall\n%f,cpu\n", now(CLOCK_MONOTONIC) - wall, now(CLOCK_THREAD_CPUTIME_ID) - cpu);
    return 0;
}
