// Does what a tracer could disturb, and checks the results itself. It exits with 7 if all is well.
//
//   signals   its own SIGTRAP, handled, blocked and ignored, and a thread that blocks everything
//   waits     system calls that signals must interrupt, and must not
//   family    threads, a child that stops itself, vfork, and an exec from a second thread
//   rseq      restartable sequences with a branch inside
//   busy      prints "ready PID", and keeps two threads busy until its input ends
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#if __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#endif

#define WELL 7
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))

static volatile sig_atomic_t handled;
static atomic_int is_over;
static char *program;

// Page faults start samples, so there is stepping around whatever comes next.
static void fault(void) {
    static char pages[256][65536];
    static atomic_int used;
    *(volatile char *)pages[++used % 256] = 1;
}

__attribute__((noinline)) static void churn(int turns) {
    for (volatile int turn = 0; turn < turns; turn++) {}
}

// Each has a loop of its own, by which a test knows that it was followed.
#define WORKER(name) \
    __attribute__((noinline, no_icf)) static void *name(void *unused) { \
        fault(); \
        for (volatile int turn = 0; turn < 50; turn++) {} \
        return unused; \
    }
WORKER(in_thread)
WORKER(in_fork)
WORKER(in_vfork)
WORKER(after_exec)
WORKER(all_blocked)
WORKER(beside_reader)

static void count(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info, (void)context;
#ifdef __aarch64__
    if (signal == SIGTRAP && info->si_code == TRAP_BRKPT) ((ucontext_t *)context)->uc_mcontext.pc += 4;
#endif
    handled++;
}

static void handle(int signal) {
    CHECK(sigaction(signal, &(struct sigaction){.sa_sigaction = count, .sa_flags = SA_SIGINFO}, NULL) == 0);
}

static void signals(void) {
    sigset_t all, set;
    struct sigaction action;
    handle(SIGTRAP), handle(SIGWINCH), handle(SIGCONT);
    fault(), raise(SIGTRAP), fault(), raise(SIGWINCH), fault();
#ifdef __aarch64__
    __asm__ volatile("brk #0");
#else
    __asm__ volatile("int3");
#endif
    CHECK(handled == 3);

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    all_blocked(NULL);
    CHECK(sigpending(&set) == 0 && !sigismember(&set, SIGWINCH) && !sigismember(&set, SIGTRAP));
    raise(SIGTRAP), raise(SIGWINCH), fault(), churn(5);
    CHECK(handled == 3);
    sigprocmask(SIG_UNBLOCK, &all, &set);
    CHECK(handled == 5 && sigismember(&set, SIGTRAP) && sigismember(&set, SIGWINCH));

    signal(SIGTRAP, SIG_IGN);
    fault(), churn(5), raise(SIGTRAP);
    CHECK(sigaction(SIGTRAP, NULL, &action) == 0 && action.sa_handler == SIG_IGN && handled == 5);
}

static void *read_pipe(void *ends) {
    char byte;
    fault();
    CHECK(read(*(int *)ends, &byte, 1) == 1);
    return NULL;
}

// Waits for a child that first sends `signal` five times, unless that interrupts the wait.
static int wait_through(int signal, int is_stepped) {
    int ends[2], poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(pipe(ends) == 0 && epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event) == 0);
    pid_t child = fork();
    if (child == 0) {
        // A signal that is handled goes on until it has met the wait.
        for (int sent = 0; sent < 5 || signal == SIGUSR1; sent++) usleep(4000), kill(getppid(), signal);
        _exit(write(ends[1], "", 1) != 1);
    }
    if (is_stepped) fault();
    else epoll_wait(poller, &event, 1, 0), churn(40);
    int result = epoll_wait(poller, &event, 1, -1) == 1 ? 0 : errno;
    kill(child, SIGKILL);
    while (waitpid(child, NULL, 0) != child) CHECK(errno == EINTR);
    return result;
}

static void waits(void) {
    handle(SIGUSR1);
    signal(SIGUSR2, SIG_IGN);
    for (int is_stepped = 0; is_stepped < 2; is_stepped++) {
        CHECK(wait_through(SIGCHLD, is_stepped) == 0);
        CHECK(wait_through(SIGUSR2, is_stepped) == 0);
        CHECK(wait_through(SIGCONT, is_stepped) == 0);
        CHECK(wait_through(SIGUSR1, is_stepped) == EINTR);
    }
    int ends[2];
    pthread_t reader;
    CHECK(pipe(ends) == 0 && pthread_create(&reader, NULL, read_pipe, ends) == 0);
    usleep(10000), beside_reader(NULL);
    CHECK(write(ends[1], "", 1) == 1 && pthread_join(reader, NULL) == 0);
}

static void *run_again(void *unused) {
    fault(), execl(program, program, "again", NULL);
    return unused;
}

static void family(void) {
    pthread_t thread;
    int status;
    // The kernel gives up on a fault in the vDSO's data for as long as a signal is pending.
    CHECK(clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0}) == 0);
    fault();
    CHECK(pthread_create(&thread, NULL, in_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
    fault();
    if (fork() == 0) in_fork(NULL), raise(SIGSTOP), _exit(3);
    pid_t child = waitpid(-1, &status, WUNTRACED);
    CHECK(child > 0 && WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP && kill(child, SIGCONT) == 0);
    CHECK(wait(&status) == child && status == 3 << 8);
    fault();
    if (vfork() == 0) in_vfork(NULL), kill(getpid(), SIGKILL);
    CHECK(wait(&status) > 0 && status == SIGKILL);
    CHECK(pthread_create(&thread, NULL, run_again, NULL) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(!"exec returned");
}

static void restartable(void) {
#ifdef RSEQ_SIG
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    static long commits;
    for (int turn = 0; turn < 5; turn++) {
        fault();
        __asm__ volatile(".pushsection .data; .balign 32; 0: .quad 0, 2f, 3f - 2f, 4f; .popsection\n"
#ifdef __aarch64__
                         "1: adrp x9, 0b; add x9, x9, :lo12:0b; str x9, [%0]\n"
                         "2: ldr x9, [%1]; tbnz x9, 63, 3f; add x9, x9, 1; str x9, [%1]\n"
                         "3: b 5f; .inst %c2; 4: b 1b; 5:"
                         :: "r"(&area->rseq_cs), "r"(&commits), "i"(RSEQ_SIG_CODE) : "x9", "memory");
#else
                         "1: lea 0b(%%rip), %%rax; mov %%rax, (%0)\n"
                         "2: mov (%1), %%rax; inc %%rax; js 3f; mov %%rax, (%1)\n"
                         "3: jmp 5f; .long %c2; 4: jmp 1b; 5:"
                         :: "r"(&area->rseq_cs), "r"(&commits), "i"(RSEQ_SIG) : "rax", "memory", "cc");
#endif
    }
    CHECK(commits == 5);
    if (__rseq_size == 0)
#endif
        puts("no rseq");
    in_thread(NULL);
}

static void *stay_busy(void *blocks_all) {
    sigset_t all;
    sigfillset(&all);
    if (blocks_all) pthread_sigmask(SIG_SETMASK, &all, NULL);
    for (int turn = 1; !is_over; turn++) {
        churn(100);
        if (turn % 16 == 0) getppid();
    }
    return NULL;
}

static void busy(void) {
    pthread_t threads[2];
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event) == 0);
    for (int n = 0; n < 2; n++) CHECK(pthread_create(&threads[n], NULL, stay_busy, n ? threads : NULL) == 0);
    printf("ready %d\n", getpid()), fflush(stdout);
    // Stopping and continuing a process interrupts this call, with or without a tracer.
    while (epoll_wait(poller, &event, 1, -1) != 1) CHECK(errno == EINTR && getenv("MAY_BE_STOPPED"));
    is_over = 1;
    for (int n = 0; n < 2; n++) CHECK(pthread_join(threads[n], NULL) == 0);
    puts("done");
}

int main(int count, char **words) {
    CHECK(count == 2);
    program = words[0];
    if (!strcmp(words[1], "signals")) signals();
    else if (!strcmp(words[1], "waits")) waits();
    else if (!strcmp(words[1], "family")) family();
    else if (!strcmp(words[1], "again")) after_exec(NULL);
    else if (!strcmp(words[1], "rseq")) restartable();
    else if (!strcmp(words[1], "busy")) busy();
    else return 1;
    return WELL;
}
