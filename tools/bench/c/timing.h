/* Shared by the programs that time one job, which their first argument names, and print its nanoseconds. */
#define _GNU_SOURCE
#include <err.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NEED(condition) ((condition) ? (void)0 : err(1, "%s", #condition))
#define JOB(name, nanoseconds) \
    if (argc > 1 && strcmp(argv[1], name) == 0) \
        return printf("%f\n", (double)(nanoseconds)) < 0

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static double once(void (*job)(void))
{
    double start = now();
    job();
    return now() - start;
}

/* The mean over the first batch that lasts 5 ms. The shorter ones warm the caches. */
static double each(void (*job)(void))
{
    for (int times = 2;; times *= 2) {
        double start = now();
        for (int turn = 0; turn < times; turn++)
            job();
        if (now() - start > 5e6)
            return (now() - start) / times;
    }
}

static pthread_barrier_t all_there;

/* From the first thread's start to the last one's end, for each. `body` waits at `all_there` once. */
static double on_threads(int count, void *(*body)(void *))
{
    struct rlimit files;
    pthread_attr_t small;
    pthread_t *threads = calloc(count, sizeof *threads);
    NEED(threads && getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = files.rlim_max;
    NEED(setrlimit(RLIMIT_NOFILE, &files) == 0);
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_barrier_init(&all_there, NULL, count);
    double start = now();
    for (int i = 0; i < count; i++)
        NEED(pthread_create(&threads[i], &small, body, NULL) == 0);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return (now() - start) / count;
}

/* Stopped, if it leads. Minor faults count once they are over, so a signal cannot make one repeat. */
static int open_page_faults(int leader, unsigned long period)
{
    struct perf_event_attr attr = {.size = sizeof attr, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
                                   .sample_period = period, .disabled = leader < 0, .exclude_kernel = 1};
    int fd = syscall(SYS_perf_event_open, &attr, 0, -1, leader, 0);
    NEED(fd >= 0);
    return fd;
}

static void *bare_thread(void *unused)
{
    long count;
    int fd = open_page_faults(-1, 0);
    NEED(ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0);
    pthread_barrier_wait(&all_there);
    NEED(read(fd, &count, sizeof count) > 0 && close(fd) == 0);
    return unused;
}
