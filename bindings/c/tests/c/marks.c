/* Regions. It is C and C++ alike. The cases after `instructions` leave their report to `exit`. */
#include "outcome.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>

static pmuon_report *report;
static pmuon_region_row row;
static pmuon_region_event event;

/* Maps in all code and data, and the stack to a good depth, so that only `touch` faults. */
__attribute__((noinline)) static void warm(void)
{
    volatile char stack[1 << 17];
    for (size_t i = 0; i < sizeof stack; i += 512)
        stack[i] = 1;
    FILE *maps = fopen("/proc/self/maps", "r");
    (void)stack[0];
    char line[4096], access[5];
    for (size_t start, end; fgets(line, sizeof line, maps);)
        if (sscanf(line, "%zx-%zx %4s", &start, &end, access) == 3 && end - start < 1 << 26)
            madvise((void *)start, end - start, access[1] == 'w' ? 23 : 22); /* MADV_POPULATE_WRITE or _READ */
    fclose(maps);
    touch(1);
}

static int start(const char *events)
{
    pmuon_region_options options = {sizeof options, events, NULL, PMUON_FORMAT_DEFAULT, 1};
    return pmuon_regions_start(&options);
}

static void expect(size_t position, const char *name, int depth, int calls, int inclusive, int own)
{
    OK(pmuon_report_row(report, position, &row));
    if (strcmp(row.name, name) != 0 || row.inclusive[0].value != (uint64_t)inclusive)
        fprintf(stderr, "at %s in:\n%s\n", name, pmuon_report_text(report, PMUON_FORMAT_TABLE));
    EQUAL(strcmp(row.name, name), 0);
    EQUAL(row.depth, depth);
    EQUAL(row.calls, calls);
    EQUAL(row.inclusive[0].status, PMUON_EXACT);
    EQUAL(row.inclusive[0].value, inclusive);
    EQUAL(row.exclusive[0].value, own);
}

static int early_return(int pages)
{
    PMUON_REGION("scope");
    if (pages == 0)
        return 0;
    touch(pages);
    return early_return(pages - 1) + 1;
}

static void nested(void)
{
    warm();
    pmuon_region_begin("while off");
    EQUAL(pmuon_regions_may_be_on + pmuon_regions_enabled(), 0);
    OK(start("page-faults"));
    char name[] = "step 0";
    pmuon_region_begin("outer");
    touch(5);
    for (int turn = 0; turn < 4; turn++) {
        name[5] = (char)('0' + turn % 2);
        pmuon_region_begin(name);
        touch(10 + turn);
        OK(pmuon_region_end(name));
    }
    early_return(3);
    OK(pmuon_region_end("outer"));
    (pmuon_region_begin)("scope");
    touch(1);
    OK((pmuon_region_end)("scope"));
    OK(pmuon_regions_finish(&report));

    EQUAL(pmuon_report_rows(report), 10);
    for (size_t first = 0; first < 10; first += 5) {
        expect(first, "outer", 0, 1, 57, 5);
        expect(first + 1, "step 0", 1, 2, 22, 22);
        expect(first + 2, "step 1", 1, 2, 24, 24);
        expect(first + 3, "scope", 1, 4, 6, 6);
        expect(first + 4, "scope", 0, 1, 1, 1);
        EQUAL(row.tid, first ? getpid() : 0);
    }
    OK(pmuon_report_total(report, "scope", &row));
    CHECK(row.calls == 5 && row.inclusive[0].value == 7);
    EQUAL(pmuon_report_events(report), 1);
    OK(pmuon_report_event(report, 0, &event));
    CHECK(strcmp(event.name, "page-faults") == 0 && !event.note && event.overhead_total == 0);
    CHECK(strstr(pmuon_report_text(report, PMUON_FORMAT_JSON), "\"path\":[\"outer\",\"step 1\"]"));
    pmuon_report_close(report);
}

static void misuse(void)
{
    pmuon_region_options options = {0, NULL, NULL, 7, 1};
    FAILS(pmuon_regions_start(&options), ARGUMENT, "`options->size` is 0");
    options.size = sizeof options;
    FAILS(pmuon_regions_start(&options), ARGUMENT, "no format 7");
    FAILS(start("page-fautls"), EVENT, "page-faults");
    OK(start("page-faults"));
    FAILS(start("page-faults"), ARGUMENT, "started already");
    FAILS(pmuon_region_end("stray"), ORDER, "`stray` was ended on a thread where it was not open");
    pmuon_region_begin("\xff");
    pmuon_region_begin(NULL);
    pmuon_region_leave(12345);
    FAILS(pmuon_region_end("\xff"), ORDER, "`(null)` was still open at the end of `\\xff`");
    FAILS(pmuon_regions_read(NULL), ARGUMENT, "`report` is null");
    OK(pmuon_regions_read(&report));
    FAILS(pmuon_report_row(report, 4, &row), ARGUMENT, "the report has 4");
    FAILS(pmuon_report_event(report, 1, &event), ARGUMENT, "the report has 1");
    FAILS(pmuon_report_total(report, "stray", &row), ARGUMENT, "no region called `stray`");
    FAILS(pmuon_report_row(report, 0, NULL), ARGUMENT, "`info` is null");
    FAILS(pmuon_report_rows(NULL), ARGUMENT, "`report` is null");
    CHECK(!pmuon_report_text(report, 7));
    pmuon_report_close(report);
    pmuon_report_close(NULL);
    OK(pmuon_regions_finish(NULL));
}

static void *cancelled(void *is_through)
{
    pthread_cancel(pthread_self());
    errno = EDOM;
    pmuon_region_begin("first");
    OK(pmuon_region_end("first"));
    *(int *)is_through = errno == EDOM;
    return NULL;
}

static void unnoticed(void)
{
    int is_through = 0;
    setenv("PMUON_REGIONS", "page-faults,cycles", 1);
    setenv("PMUON_REGIONS_OUTPUT", "/dev/null", 1);
    in_thread(cancelled, &is_through);
    CHECK(is_through && pmuon_regions_enabled());
}

static void instructions(void)
{
    OK(start("instructions:u"));
    pmuon_region_begin("outer");
    for (int call = 0; call < 1000; call++) {
        pmuon_region_begin("inner");
        spin(1000);
        pmuon_region_end("inner");
    }
    pmuon_region_end("outer");
    OK(pmuon_regions_finish(&report));
    OK(pmuon_report_event(report, 0, &event));
    for (size_t position = 0; position < 2; position++) {
        OK(pmuon_report_row(report, position, &row));
        double stated = (double)row.calls * event.overhead_inside + (double)row.nested_calls * event.overhead_total;
        double excess = (double)row.inclusive[0].value - 2000000;
        fprintf(stderr, "%s: %.0f instructions too many, and %.0f stated\n", row.name, excess, stated);
        CHECK(excess > 0.6 * stated && excess < 1.2 * stated); /* The loop above is no work either. */
    }
}

static void touch_in(const char *name, size_t pages)
{
    PMUON_REGION(name);
    touch(pages);
}

static void farewell(void)
{
    touch_in("at \"exit\"\n", 2);
}

static void whole_run(void)
{
    atexit(farewell);
    warm();
    touch_in("work", 3);
    EQUAL(chdir("/"), 0);
    pmuon_region_begin("unended");
    exit(0);
}

static void configured(void)
{
    OK(start("page-faults"));
    touch_in("work", 3);
}

/* As GNU's tools do on their way out. */
static void closed_streams(void)
{
    warm();
    touch_in("work", 3);
    fclose(stdout);
    fclose(stderr);
}

/* Closes all descriptors but the standard ones, and says how many there were. */
static int close_unknown(int *highest)
{
    int count = 0;
    for (int number = 3; number < 2048; number++)
        if (close(number) == 0)
            count++, *highest = number;
    return count;
}

static void closed_descriptors(void)
{
    int highest = 0;
    touch_in("before", 0);
    CHECK(close_unknown(&highest) >= 2);
    for (int turn = 0; turn < 8; turn++)
        CHECK(open("/proc/self/exe", O_RDONLY) >= 0);
    touch_in("after", 0);
    for (int number = 3; number < 3 + 8; number++)
        EQUAL(lseek(number, 0, SEEK_CUR), 0);
    /* Nor does pmuon close a file that has got the number of one of its own. */
    for (int number = highest - 1; number <= highest; number++)
        EQUAL(dup2(3, number), number);
    OK(pmuon_regions_finish(NULL));
    EQUAL(close_unknown(&highest), 8 + 2);
}

/* A child that closes its standard error has no other descriptor of it. */
static void detached(void)
{
    struct stat stream, other;
    touch_in("work", 0);
    pid_t child = fork();
    if (child == 0) {
        EQUAL(fstat(2, &stream), 0);
        for (int number = 3; number < 2048; number++)
            CHECK(fstat(number, &other) != 0 || other.st_dev != stream.st_dev || other.st_ino != stream.st_ino);
        _exit(0);
    }
    await(child);
}

static pthread_barrier_t barrier;

static void *linger(void *unused)
{
    warm();
    touch_in("job", 4);
    pmuon_region_begin("asleep");
    pthread_barrier_wait(&barrier);
    for (;;)
        pause();
    return unused;
}

static void *hurry(void *unused)
{
    touch_in("busy", 0);
    pthread_barrier_wait(&barrier);
    for (;;)
        touch_in("busy", 0);
    return unused;
}

static void threads_at_exit(void)
{
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    EQUAL(pthread_create(&thread, NULL, linger, NULL), 0);
    pthread_barrier_wait(&barrier);
    EQUAL(pthread_create(&thread, NULL, hurry, NULL), 0);
    pthread_barrier_wait(&barrier);
}

static void in_child(const char *name, size_t pages, const char *inherited)
{
    pid_t child = fork();
    if (child == 0) {
        warm();
        if (name)
            touch_in(name, pages);
        if (inherited)
            OK(pmuon_region_end(inherited));
        exit(0);
    }
    await(child);
}

static void family(void)
{
    in_child("eldest", 5, NULL);
    pmuon_region_begin("parent");
    in_child("second", 6, "parent");
    in_child(NULL, 0, "parent");
    pid_t child = fork();
    if (child == 0)
        execl("/proc/self/exe", "marks", "whole_run", (char *)NULL);
    await(child);
    OK(pmuon_region_end("parent"));
}

static void leave_at_once(int signal)
{
    exit(signal - SIGALRM);
}

/* The signal most likely comes in the middle of a mark. */
static void interrupted(void)
{
    struct itimerval soon = {{0, 0}, {0, 2000}};
    touch_in("busy", 0);
    signal(SIGALRM, leave_at_once);
    setitimer(ITIMER_REAL, &soon, NULL);
    for (;;) {
        PMUON_REGION("busy");
    }
}

static void closed_pipe(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], 1) == 1);
    whole_run();
}

static void small_files(void)
{
    struct rlimit limit = {100, 100};
    EQUAL(setrlimit(RLIMIT_FSIZE, &limit), 0);
    whole_run();
}

static void many_names(void)
{
    char name[16];
    EQUAL(fcntl(1, F_SETFL, O_NONBLOCK), 0);
    for (int number = 0; number < 1000; number++) {
        snprintf(name, sizeof name, "%d", number);
        touch_in(name, 0);
    }
}

static void *gather(void *unused)
{
    PMUON_REGION("gathered");
    pthread_barrier_wait(&barrier);
    return unused;
}

static void crowd(void)
{
    pthread_t threads[100];
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = 64;
    EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
    pthread_barrier_init(&barrier, NULL, 100);
    for (int i = 0; i < 100; i++)
        EQUAL(pthread_create(&threads[i], NULL, gather, NULL), 0);
    for (int i = 0; i < 100; i++)
        pthread_join(threads[i], NULL);
}

#ifdef __cplusplus
#include <string>

static void fail(const std::string &name)
{
    pmuon::region scope(name);
    throw 1;
}

static void scopes(void)
{
    const std::string name = "named";
    warm();
    OK(start("page-faults"));
    try {
        PMUON_REGION("failing");
        fail(name);
    } catch (int) {
        pmuon::region scope("caught");
        touch(2);
        PMUON_REGION(name);
        touch(3);
    }
    OK(pmuon_regions_finish(&report));
    expect(2, "caught", 0, 1, 5, 2);
    expect(3, "named", 1, 1, 3, 3);
    CHECK(!strstr(pmuon_report_text(report, PMUON_FORMAT_TABLE), "note:"));
}
#endif

int main(int argc, char **argv)
{
    row.size = sizeof row;
    event.size = sizeof event;
    CASE(nested);
    CASE(misuse);
    CASE(unnoticed);
    CASE(instructions);
    CASE(whole_run);
    CASE(configured);
    CASE(closed_streams);
    CASE(closed_descriptors);
    CASE(detached);
    CASE(threads_at_exit);
    CASE(family);
    CASE(interrupted);
    CASE(closed_pipe);
    CASE(small_files);
    CASE(many_names);
    CASE(crowd);
#ifdef __cplusplus
    CASE(scopes);
#endif
    return 2;
}
