/* Each kind of handle, perf.h and regions, when things go wrong around them. ATTEMPTS says how often to try. */
#include "outcome.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <perf.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>

/* It is built without the sanitizer, but a child of fork faults on what it touches first. */
enum { PAGES = 100, STRAY = 90 };

static int attempts;
static int page_faults[] = {PERF_COUNT_SW_PAGE_FAULTS, PERF_TYPE_SOFTWARE};
static __thread size_t pages = PAGES;

static void is_right(uint64_t count) { CHECK(count >= pages && count < pages + STRAY); }
static void work(void) { pages ? touch(pages) : (void)0; }
static void ignore(const pmuon_hit *hit, void *data) { (void)hit, (void)data; }

/* Each of these opens, counts and closes. It gives the code of a failure to open. */

static int by_group(void)
{
    pmuon_group *group;
    pmuon_count count;
    int result = pmuon_group_open(&group, "page-faults");
    if (result < 0)
        return result;
    work();
    OK(pmuon_group_counts(group, &count, 1));
    is_right(count.value);
    pmuon_group_close(group);
    return 0;
}

static int by_counters(void)
{
    pmuon_counters *counters;
    pmuon_count count;
    int result = pmuon_counters_open(&counters, "page-faults", NULL);
    if (result < 0)
        return result;
    work();
    OK(pmuon_counters_read(counters, &count, 1));
    is_right(count.value);
    pmuon_counters_close(counters);
    return 0;
}

static int by_overflows(void)
{
    pmuon_overflow *overflow;
    pmuon_totals totals = {.size = sizeof totals};
    int result = pmuon_overflow_spawn(&overflow, "page-faults", PAGES, NULL, ignore, NULL);
    if (result < 0)
        return result;
    work();
    OK(pmuon_overflow_finish(overflow, &totals));
    EQUAL(totals.hits, pages / PAGES);
    OK(pmuon_overflow_close(overflow));
    return 0;
}

static int by_regions(void)
{
    pmuon_report *report;
    pmuon_region_row row = {.size = sizeof row};
    int result = pmuon_regions_start(&(pmuon_region_options){sizeof(pmuon_region_options), "page-faults", NULL, 0, 1});
    if (result < 0)
        return result;
    pmuon_region_begin("work");
    work();
    OK(pmuon_region_end("work"));
    OK(pmuon_regions_finish(&report));
    OK(pmuon_report_total(report, "work", &row));
    is_right(row.inclusive[0].value);
    pmuon_report_close(report);
    return 0;
}

static int by_perf_h(void)
{
    long long counts[2];
    int *fd = start_measuring(1, page_faults);
    work();
    stop_measuring(fd, 1, counts);
    return counts[1] < 0 ? -1 : (is_right(counts[1]), 0);
}

enum { WAYS = 5 };
static int (*const ways[WAYS])(void) = {by_group, by_counters, by_overflows, by_regions, by_perf_h};

static int mappings(void)
{
    int lines = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int letter; (letter = getc(maps)) != EOF;)
        lines += letter == '\n';
    fclose(maps);
    return lines;
}

static void flat(void)
{
    pages = 0;
    for (int way = 0; way < WAYS; way++) {
        /* Closed handles leave a shell, up to a number. */
        for (int turn = 0; turn < (way < 2 ? 260 : 10); turn++)
            OK(ways[way]());
        int descriptors = open_descriptors(), mapped = mappings(), done = 0;
        size_t bytes = mallinfo2().uordblks;
        for (time_t start = time(NULL); done < attempts && time(NULL) < start + 300; done++)
            OK(ways[way]());
        long growth = (long)(mallinfo2().uordblks - bytes);
        printf("way %d: %d times, %ld bytes more\n", way, done, growth);
        EQUAL(open_descriptors(), descriptors);
        EQUAL(mappings(), mapped);
        /* The allocator's caches hold some. */
        CHECK(growth < 32768);
    }
}

static void few_descriptors(void)
{
    const int first_free = 3;
    for (int inherited = first_free; inherited < 64; inherited++)
        close(inherited);
    for (int way = 0; way < WAYS; way++) {
        pid_t child = fork();
        if (child == 0) {
            int failures = 0;
            for (rlim_t limit = first_free + 16; limit >= (rlim_t)first_free; limit--) {
                EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, limit}), 0);
                int result = ways[way]();
                failures += result < 0;
                if (result < 0 && ways[way] != by_perf_h)
                    outcome(result, PMUON_ERR_LIMIT, "file", way);
                for (int number = first_free; number < first_free + 16; number++)
                    CHECK(close(number) != 0);
            }
            _exit(failures == 0 || failures == 17);
        }
        await(child);
    }
}

static void no_locked_memory(void)
{
    pmuon_overflow *held;
    int result;
    /* The allowance is the user's, so this one is nobody else. */
    EQUAL(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, 0}) || setuid(200000 + getpid()), 0);
    prctl(PR_SET_DUMPABLE, 1);
    while ((result = pmuon_overflow_open(&held, "page-faults", 1 << 30, NULL, ignore, NULL)) == 0)
        ;
    FAILS(result, LIMIT, "lock");
    /* What is left is too little for a ring, and may still do for single pages. */
    for (int fd; (fd = perf_h_open(page_faults, -1, 0)) >= 0; close(fd))
        if (mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED)
            break;
    for (int way = 0; way < WAYS; way++)
        outcome(ways[way](), ways[way] == by_overflows ? PMUON_ERR_LIMIT : PMUON_OK, "", way);
}

static void ordinary_user(void)
{
    become_ordinary();
    for (int way = 0; way < WAYS; way++)
        OK(ways[way]());
}

static void filtered(void)
{
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    EQUAL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    EQUAL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}), 0);
    for (int way = 0; ways[way] != by_perf_h; way++)
        FAILS(ways[way](), DENIED, "seccomp");
    EQUAL(by_perf_h(), -1);
}

static void *churn(void *of_handles)
{
    pages = 0;
    for (;;) {
        pmuon_overflow *overflow;
        pmuon_counters *counters;
        pmuon_group *group;
        pmuon_report *report;
        if (of_handles) {
            OK(pmuon_overflow_spawn(&overflow, "page-faults", 1, NULL, ignore, NULL));
            OK(pmuon_counters_open(&counters, "page-faults", NULL) || pmuon_group_open(&group, "task-clock"));
            pmuon_counters_close(counters), pmuon_group_close(group), pmuon_overflow_close(overflow);
        } else {
            PMUON_REGION("churn");
            OK(pmuon_regions_read(&report));
            pmuon_report_close(report);
        }
    }
    return NULL;
}

static void fork_among_threads(void)
{
    pthread_t thread;
    OK(pmuon_regions_start(&(pmuon_region_options){sizeof(pmuon_region_options), "page-faults", NULL, 0, 1}));
    EQUAL(pthread_create(&thread, NULL, churn, NULL) || pthread_create(&thread, NULL, churn, "handles"), 0);
    for (int attempt = 0; attempt < attempts; attempt++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            for (int way = 0; way < WAYS; way++)
                OK(ways[way]());
            exit(0);
        }
        await(child);
    }
}

static pmuon_group *left_group;
static pmuon_counters *left_counters;
static pmuon_overflow *left_overflow;

static void *open_and_leave(void *unused)
{
    OK(pmuon_group_open(&left_group, "page-faults"));
    OK(pmuon_overflow_spawn(&left_overflow, "page-faults", PAGES, NULL, ignore, NULL));
    OK(pmuon_counters_open(&left_counters, "page-faults", NULL));
    work();
    return unused;
}

static void left_by_a_thread(void)
{
    pmuon_count count;
    pmuon_totals totals = {.size = sizeof totals};
    int descriptors = open_descriptors();
    in_thread(open_and_leave, NULL);
    FAILS(pmuon_group_counts(left_group, &count, 1), WRONG_THREAD, "no other thread");
    OK(pmuon_counters_read(left_counters, &count, 1));
    is_right(count.value);
    OK(pmuon_overflow_finish(left_overflow, &totals));
    EQUAL(totals.hits, 1);
    pmuon_group_close(left_group), pmuon_counters_close(left_counters), pmuon_overflow_close(left_overflow);
    EQUAL(open_descriptors(), descriptors);
}

static void closed_handles(void)
{
    pmuon_reading reading;
    pmuon_count count;
    OK(pmuon_group_open(&left_group, "page-faults") || pmuon_counters_open(&left_counters, "page-faults", NULL));
    OK(pmuon_group_read(left_group, &reading));
    for (int twice = 0; twice < 2; twice++) {
        pmuon_group_close(left_group), pmuon_counters_close(left_counters);
        OK(by_group() || by_counters());
        FAILS(pmuon_group_read(left_group, &reading), ARGUMENT, "`group` has been closed");
        FAILS(pmuon_group_since(left_group, &reading, &count, 1), ARGUMENT, "closed");
        FAILS(pmuon_group_between(left_group, &reading, &reading, &count, 1), ARGUMENT, "closed");
        FAILS(pmuon_group_start(left_group), ARGUMENT, "closed");
        FAILS(pmuon_group_size(left_group), ARGUMENT, "closed");
        FAILS(pmuon_counters_read(left_counters, &count, 1), ARGUMENT, "`counters` has been closed");
    }
}

static void *linger(void *unused) { return pause(), unused; }

/* A process with threads that is killed, or calls exec, about when the attach begins. */
static void vanishing_target(void)
{
    int descriptors = open_descriptors(), attached = 0;
    for (int attempt = 0; attempt < attempts; attempt++) {
        pid_t child = fork();
        if (child == 0) {
            pthread_t thread;
            for (int i = 0; i < 4; i++)
                pthread_create(&thread, NULL, linger, NULL);
            usleep((unsigned)attempt * 37 % 500);
            if (attempt & 1)
                execl("/proc/self/exe", "faults", (char *)NULL);
            raise(SIGKILL);
        }
        usleep((unsigned)attempt * 61 % 700);
        pmuon_options *options = OPTIONS(.target = PMUON_PROCESS, .id = child);
        int result = attempt & 2 ? pmuon_overflow_spawn(&left_overflow, "page-faults", 10, options, ignore, NULL)
                                 : pmuon_counters_open(&left_counters, "page-faults", options);
        EQUAL(waitpid(child, NULL, 0), child);
        pmuon_count count;
        if (result < 0)
            FAILS(result, TARGET, "");
        else if (attempt & 2)
            OK(pmuon_overflow_finish(left_overflow, NULL) || pmuon_overflow_close(left_overflow));
        else
            OK(pmuon_counters_read(left_counters, &count, 1)), pmuon_counters_close(left_counters);
        attached += result == 0;
    }
    printf("%d of %d attached\n", attached, attempts);
    EQUAL(open_descriptors(), descriptors);
}

int main(int argc, char **argv)
{
    attempts = atoi(getenv("ATTEMPTS"));
    CASE(flat);
    CASE(few_descriptors);
    CASE(no_locked_memory);
    CASE(ordinary_user);
    CASE(filtered);
    CASE(fork_among_threads);
    CASE(left_by_a_thread);
    CASE(closed_handles);
    CASE(vanishing_target);
    return 2;
}
