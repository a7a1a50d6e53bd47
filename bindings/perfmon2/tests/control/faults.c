/* Contexts, when things go wrong around them. ATTEMPTS says how often to try. */
#include "context.h"

#include <malloc.h>
#include <sys/resource.h>
#include <time.h>

static int attempts;

/* It overflows if it has a period. */
static int prepared(long period) {
    int fd = create(0);
    WRITE_PMC(fd, .reg_num = 4, .reg_value = CYCLES, .reg_flags = period ? PFM_REGFL_OVFL_NOTIFY : 0);
    WRITE_PMD(fd, .reg_num = 4, PERIOD(period));
    return fd;
}

static int started(long period) {
    int fd = prepared(period);
    OK(load(fd, gettid()) || command(fd, PFM_START));
    return fd;
}

static void count_once(void) {
    int fd = started(0);
    fault(200);
    WITHIN(read_pmd(fd, 4), 200, STRAY);
    close(fd);
}

static void close_from(int first) {
    for (int number = first; number < 256; number++) close(number);
}

static void closing_every_descriptor(void) {
    int files[16];
    for (long period = 0; period <= 100; period += 100) {
        started(period);
        close_from(3);
        for (int i = 0; i < 16; i++) files[i] = open("/proc/self/exe", O_RDONLY);
        fault(300);
        count_once();
        SOON(mappings_named("perf_event") == 0);
        for (int i = 0; i < 16; i++) CHECK(lseek(files[i], 0, SEEK_CUR) == 0 && close(files[i]) == 0);
    }
}

static void closing_all_but_its_own_descriptor(void) {
    int fd = fcntl(started(0), F_DUPFD, 256);
    close_from(3);
    /* Its thread may have noticed first. */
    FAILS(EBADF, command(fd, PFM_STOP));
    count_once();
}

static void flat(void) {
    int before = things_held(), done = 0;
    for (int turn = 0; turn < 10; turn++) close(started(turn % 2 * 1000));
    SOON(things_held() == before);
    size_t bytes = mallinfo2().uordblks;
    for (time_t start = time(NULL); done < attempts && time(NULL) < start + 60; done++) close(started(done % 2 * 1000));
    SOON(things_held() == before);
    long growth = mallinfo2().uordblks - bytes;
    printf("%d contexts, %ld bytes more\n", done, growth);
    CHECK(growth < 65536);
}

static void few_descriptors(void) {
    close_from(3);
    int before = things_held(), first_free = 3, failures = 0;
    struct rlimit usual;
    OK(getrlimit(RLIMIT_NOFILE, &usual));
    for (int turn = 0; turn < 32; turn++) {
        pfarg_context_t context = {.ctx_flags = 0};
        OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){first_free + turn / 2, usual.rlim_max}));
        int result = perfmonctl(0, PFM_CREATE_CONTEXT, &context, 1), fd = result == 0 ? context.ctx_fd : -1;
        if (result == 0) {
            WRITE_PMC(fd, .reg_num = 4, .reg_value = CYCLES, .reg_flags = turn % 2 * PFM_REGFL_OVFL_NOTIFY);
            result = load(fd, gettid());
        }
        if (result != 0) {
            EQUAL(errno, EMFILE);
            failures++;
        } else {
            OK(command(fd, PFM_START));
            fault(100);
            WITHIN(read_pmd(fd, 4), 100, STRAY);
        }
        close(fd);
        OK(setrlimit(RLIMIT_NOFILE, &usual));
        SOON(things_held() == before);
    }
    WITHIN(failures, 1, 29);
}

static void no_locked_memory(void) {
    /* The allowance is the user's, so this one is nobody else. */
    OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, 0}) || setuid(200000 + getpid()));
    prctl(PR_SET_DUMPABLE, 1);
    while (load(prepared(1000), stopped_child(NULL)) == 0) continue;
    EQUAL(errno, ENOMEM);
    count_once();
}

static void *churn(void *unused) {
    for (int turn = 0;; turn++) close(started(turn % 2 * 1000000));
    return unused;
}

static void fork_among_threads(void) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, churn, NULL));
    for (int attempt = 0; attempt < attempts; attempt++) {
        pid_t child = fork();
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            int fd = started(100);
            fault(150);
            CHECK(next_message(fd).type == PFM_MSG_OVFL);
            exit(0);
        }
        await_exit(child);
    }
    _exit(0);
}

static void run_another_program(void) { execl("/proc/self/exe", "faults", (char *)NULL); }

/* The task is killed, or goes on to exec and exit, just after the load or about when it begins. */
static void vanishing_task(void) {
    int before = things_held(), loaded = 0;
    for (int attempt = 0; attempt < attempts; attempt++) {
        pid_t child = stopped_child(run_another_program);
        int fd = prepared(attempt & 2 ? 1000000 : 0);
        if (attempt & 4) OK(load(fd, child) || command(fd, PFM_START));
        kill(child, attempt & 1 ? SIGKILL : SIGCONT);
        usleep(attempt * 37 % 300);
        int result = attempt & 4 ? 0 : load(fd, child);
        CHECK(result == 0 || errno == ESRCH || errno == EBUSY);
        CHECK(waitpid(child, NULL, 0) == child);
        if (result == 0) CHECK(next_message(fd).type == PFM_MSG_END);
        loaded += result == 0;
        close(fd);
    }
    printf("%d of %d loaded\n", loaded, attempts);
    SOON(things_held() == before);
}

int main(int argc, char **argv) {
    attempts = atoi(getenv("ATTEMPTS"));
    CASE(closing_every_descriptor);
    CASE(closing_all_but_its_own_descriptor);
    CASE(flat);
    CASE(few_descriptors);
    CASE(no_locked_memory);
    CASE(fork_among_threads);
    CASE(vanishing_task);
    return 2;
}
