/* Usage: wide JOB SIZE
 * Times perf.h, pmuon.h and regions with SIZE events, threads or names. Each event is minor-faults.
 * A job of regions uses PAPI's marks if PAPI_EVENTS is set. */
#include "timing.h"

#include <dlfcn.h>
#include <perf.h>
#include <pmuon.h>

enum { MOST_EVENTS = 200 };

static int size, pairs[2 * MOST_EVENTS];
static char list[13 * MOST_EVENTS + 1];
static pmuon_counters *counters;
static pmuon_count counts[MOST_EVENTS];

static void check(int result)
{
    if (result < 0)
        errx(1, "%s", pmuon_error_text());
}

static void by_perf_h(void)
{
    long long values[MOST_EVENTS + 1];
    stop_measuring(start_measuring(size, pairs), size, values);
    NEED(values[size] >= 0);
}

static void open_counters(void) { check(pmuon_counters_open(&counters, list, NULL)); }
static void read_counters(void) { check(pmuon_counters_read(counters, counts, size)); }

static void by_pmuon_h(void)
{
    open_counters();
    check(pmuon_counters_stop(counters));
    read_counters();
    pmuon_counters_close(counters);
}

static void by_system_calls(void)
{
    int fd[MOST_EVENTS] = {-1};
    long value;
    for (int i = 0; i < size; i++)
        fd[i] = open_page_faults(fd[0], 0);
    NEED(ioctl(fd[0], PERF_EVENT_IOC_ENABLE, 0) == 0 && ioctl(fd[0], PERF_EVENT_IOC_DISABLE, 0) == 0);
    for (int i = size - 1; i >= 0; i--)
        NEED(read(fd[i], &value, sizeof value) > 0 && close(fd[i]) == 0);
}

static void *group_thread(void *unused)
{
    pmuon_group *group;
    pmuon_count count;
    check(pmuon_group_open(&group, "minor-faults"));
    pthread_barrier_wait(&all_there);
    check(pmuon_group_counts(group, &count, 1));
    pmuon_group_close(group);
    return unused;
}

static void (*begin)(const char *) = pmuon_region_begin;
static int (*end)(const char *) = pmuon_region_end;

static void *region_thread(void *unused)
{
    begin("solve");
    pthread_barrier_wait(&all_there);
    NEED(end("solve") == 0);
    return unused;
}

static void one_region(void) { begin("solve"), NEED(end("solve") == 0); }

static void every_name(void)
{
    for (int i = 0; i < size; i++) {
        char name[32];
        sprintf(name, "function %d", i);
        begin(name), NEED(end(name) == 0);
    }
}

int main(int argc, char **argv)
{
    NEED(argc == 3 && (size = atoi(argv[2])) > 0);
    for (int i = 0; i < size && i < MOST_EVENTS; i++) {
        pairs[2 * i] = PERF_COUNT_SW_PAGE_FAULTS_MIN, pairs[2 * i + 1] = PERF_TYPE_SOFTWARE;
        strcat(list, "minor-faults,");
    }
    if (getenv("PAPI_EVENTS")) {
        void *papi = dlopen(getenv("PMUON_PAPI"), RTLD_NOW);
        NEED(papi && (begin = dlsym(papi, "PAPI_hl_region_begin")) && (end = dlsym(papi, "PAPI_hl_region_end")));
    }
    JOB("perf.h", each(by_perf_h));
    JOB("measure", each(by_pmuon_h));
    JOB("bare", each(by_system_calls));
    JOB("read", (open_counters(), each(read_counters)));
    JOB("threads", on_threads(size, group_thread));
    JOB("bare-threads", on_threads(size, bare_thread));
    JOB("region-threads", on_threads(size, region_thread));
    JOB("region-names", (every_name(), once(every_name) / size));
    JOB("region-events", (setenv("PMUON_REGIONS", list, 1), one_region(), each(one_region)));
    return 2;
}
