// Enters and leaves functions in every way. The first argument chooses the way.
//
// A unit of work is one write to a fixed address, one fault on a fresh page and one getppid. Work is
// done outside the functions too, so that a count which starts early or stops late shows.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __clang__
#define WHOLE __attribute__((noinline))
#else
#define WHOLE __attribute__((noipa))
#endif
#define NO_TAIL_CALL __asm__ volatile("")
#define WATCHED ((volatile uint64_t *)0x20000000)
#define PAGES 4096

static char *pages;
static long page_size, pages_used;
static jmp_buf outside, within;

WHOLE static void work(int units) {
    for (int unit = 0; unit < units; unit++) {
        *WATCHED = 1;
        ((volatile char *)pages)[__atomic_fetch_add(&pages_used, 1, __ATOMIC_RELAXED) % PAGES * page_size] = 1;
        syscall(SYS_getppid);
    }
}

WHOLE static void warm_stack(void) {
    volatile char stack[1 << 16];
    for (size_t at = 0; at < sizeof stack; at += 256) stack[at] = 0;
}

// Leaves nothing to fault but the fresh pages.
static void warm(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4200], access[5];
    for (unsigned long start, end; fgets(line, sizeof line, maps);) {
        if (sscanf(line, "%lx-%lx %4s", &start, &end, access) != 3 || access[0] != 'r') continue;
        for (; strchr(line, '/') && start < end; start += page_size) (void)*(volatile char *)start;
    }
    fclose(maps);
    warm_stack();
    work(1);
}

WHOLE void simple(void) { work(5); NO_TAIL_CALL; }
WHOLE void empty(void) { NO_TAIL_CALL; }
WHOLE void tail(void) { work(1); simple(); }
WHOLE void napping(void) { work(1); raise(SIGUSR1); work(1); NO_TAIL_CALL; }
WHOLE void leaving(void) { work(4); exit(0); }
static inline __attribute__((always_inline)) void vanished(void) { work(1); NO_TAIL_CALL; }

WHOLE void recursive(int depth) {
    work(1);
    if (depth > 1) recursive(depth - 1);
    work(1);
    NO_TAIL_CALL;
}

WHOLE static void jump(jmp_buf to) { longjmp(to, 1); }

WHOLE void jumping(void) {
    work(1);
    if (!setjmp(within)) jump(within);
    work(2);
    jump(outside);
}

WHOLE pid_t forking(void) {
    work(1);
    pid_t child = fork();
    work(2);
    return child;
}

// As a C++ compiler names `geo::area` for an int and a double, and `many` for 17 types.
WHOLE void area_int(void) __asm__("_ZN3geo4areaEi");
WHOLE void area_double(void) __asm__("_ZN3geo4areaEd");
void area_int(void) { work(1); NO_TAIL_CALL; }
void area_double(void) { work(10); NO_TAIL_CALL; }
#define MANY(type) WHOLE void many_##type(void) __asm__("_Z4many" #type); void many_##type(void) { work(*#type); }
MANY(a) MANY(b) MANY(c) MANY(d) MANY(e) MANY(f) MANY(g) MANY(h) MANY(i) MANY(j) MANY(l) MANY(m) MANY(n)
MANY(o) MANY(s) MANY(t) MANY(x)

// It runs 2 * turns + 1 instructions, and its loop goes back to the first.
void spinning(long turns);
__asm__(".pushsection .text\n.balign 16\n.globl spinning\n.type spinning, %function\nspinning:\n"
#if defined(__x86_64__)
        "dec %rdi\njnz spinning\nret\n"
#elif defined(__aarch64__)
        "subs x0, x0, 1\nb.ne spinning\nret\n"
#endif
        ".popsection");

static void *call_simple(void *times) {
    warm_stack();
    for (long call = 0; call < (long)times; call++) {
        simple();
        work(2);
    }
    return NULL;
}

static pthread_barrier_t everyone;

static void *call_in_crowd(void *unused) {
    for (int call = 0; call < 2; call++) pthread_barrier_wait(&everyone), call_simple((void *)1);
    return unused;
}

static void on_signal(int number) { (void)number, work(3); }

static int use_plugin(const char *path) {
    for (int round = 0; round < 2; round++) {
        void *library = dlopen(path, RTLD_NOW);
        if (!library) return 1;
        for (int call = 0; call < 4; call++) {
            int (*function)(void (*)(int)) = dlsym(library, call % 2 ? "plain" : "indirect");
            function(work);
            work(7);
        }
        dlclose(library);
    }
    return 0;
}

int main(int count, char **words) {
    const char *way = count > 1 ? words[1] : "";
    long number = count > 2 ? atol(words[2]) : 10;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS, access = PROT_READ | PROT_WRITE, status = 0;
    page_size = sysconf(_SC_PAGESIZE);
    pages = mmap(NULL, PAGES * page_size, access, flags, -1, 0);
    madvise(pages, PAGES * page_size, MADV_NOHUGEPAGE);
    if (mmap((void *)WATCHED, page_size, access, flags, -1, 0) != WATCHED) return 1;
    warm();
#define WAY(name) else if (!strcmp(way, name))
    if (!strcmp(way, "simple")) call_simple((void *)number);
    WAY("empty") for (long call = 0; call < number; call++) empty();
    WAY("spinning") for (int call = 0; call < 3; call++) spinning(number);
    WAY("tail") tail();
    WAY("vanished") vanished();
    WAY("leaving") leaving();
    WAY("recursive") recursive(number), work(7), recursive(2);
    WAY("overloads") area_int(), work(7), area_double();
    WAY("plugin") status = use_plugin(words[2]);
    WAY("exec") simple(), execl(words[0], words[0], "simple", "2", NULL);
    WAY("jumping") {
        for (volatile int call = 0; call < 3; call++) {
            if (!setjmp(outside)) jumping();
            work(7);
        }
    }
    WAY("threads") {
        pthread_t threads[4];
        for (int index = 0; index < 4; index++) pthread_create(&threads[index], NULL, call_simple, (void *)number);
        for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
    }
    WAY("crowd") {
        pthread_t threads[number];
        pthread_barrier_init(&everyone, NULL, number);
        for (int index = 0; index < number; index++) pthread_create(&threads[index], NULL, call_in_crowd, NULL);
        for (int index = 0; index < number; index++) pthread_join(threads[index], NULL);
    }
    WAY("forking") {
        pid_t child = forking();
        work(7);
        if (child) waitpid(child, &status, 0);
    }
    WAY("signals") {
        sigset_t all;
        sigfillset(&all);
        sigdelset(&all, SIGUSR1);
        sigprocmask(SIG_SETMASK, &all, NULL);
        signal(SIGUSR1, on_signal);
        napping();
        sigpending(&all);
        status = !sigisemptyset(&all);
    }
    // Makes `number` calls for each byte of input, and echoes it.
    WAY("serving") {
        for (char byte = '>'; write(1, &byte, 1) == 1 && read(0, &byte, 1) == 1;) call_simple((void *)number);
    }
    // The same with an empty function, which a tracer spends all its time stopping at.
    WAY("busy") {
        for (char byte; read(0, &byte, 1) != 0;) {
            for (long call = 0; call < number; call++) empty();
            status |= write(1, &byte, 1) != 1;
        }
    }
    work(7);
    return status != 0;
}
