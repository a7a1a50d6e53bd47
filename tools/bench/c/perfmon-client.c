/* Usage: perfmon-client JOB [THREADS]
 * Times a call of libpfm-3 and perfmon 2.0, or with -DPERFMON=1 one of libpfm-2 and perfmon 1.x. */
#include "timing.h"

#include <fcntl.h>
#include <perfmon/perfmon.h>
#include <perfmon/pfmlib.h>
#include <signal.h>
#include <sys/mman.h>

enum { OVERFLOWS = 2000 };

static __thread int context;
static pfarg_reg_t pmc, pmd;
static volatile int told;

static void command(int number, void *argument) { NEED(perfmonctl(context, number, argument, argument != NULL) == 0); }

#if PERFMON == 1
static pfmlib_param_t request = {.pfp_event_count = 1, .pfp_dfl_plm = PFM_PLM3};

static void dispatch(void)
{
    NEED(pfm_dispatch_events(&request) == PFMLIB_SUCCESS);
    pmc = request.pfp_pc[0], pmd.reg_num = pmc.reg_num;
}

static void on_overflow(int signal)
{
    told += signal == SIGPROF;
    command(PFM_RESTART, NULL);
}

static void create(void)
{
    context = gettid();
    command(PFM_CREATE_CONTEXT, &(pfarg_context_t){.ctx_notify_pid = context});
    command(PFM_ENABLE, NULL);
}

static void load(void) {}
static void destroy(void) { command(PFM_DESTROY_CONTEXT, NULL); }
static void listen(void) { signal(SIGPROF, on_overflow); }
#else
static pfmlib_input_param_t request = {.pfp_event_count = 1, .pfp_dfl_plm = PFM_PLM3};

static void dispatch(void)
{
    static pfmlib_output_param_t answer;
    NEED(pfm_dispatch_events(&request, NULL, &answer, NULL) == PFMLIB_SUCCESS);
    pmc.reg_num = pmd.reg_num = answer.pfp_pmcs[0].reg_num, pmc.reg_value = answer.pfp_pmcs[0].reg_value;
}

static void on_overflow(int signal)
{
    pfm_msg_t message;
    told += signal == SIGIO && read(context, &message, sizeof message) > 0;
    command(PFM_RESTART, NULL);
}

static void create(void)
{
    pfarg_context_t created = {.ctx_flags = 0};
    command(PFM_CREATE_CONTEXT, &created);
    context = created.ctx_fd;
}

static void load(void) { command(PFM_LOAD_CONTEXT, &(pfarg_load_t){.load_pid = gettid()}); }
static void destroy(void) { NEED(close(context) == 0); }

static void listen(void)
{
    signal(SIGIO, on_overflow);
    NEED(fcntl(context, F_SETFL, O_ASYNC) == 0 && fcntl(context, F_SETOWN, getpid()) == 0);
}
#endif

static void initialize(void) { NEED(pfm_initialize() == PFMLIB_SUCCESS); }
static void find(void) { NEED(pfm_find_event("cpu_cycles", &request.pfp_events[0].event) == PFMLIB_SUCCESS); }

static void set_up(void)
{
    pfarg_reg_t own_pmc = pmc, own_pmd = pmd;
    create();
    command(PFM_WRITE_PMCS, &own_pmc);
    command(PFM_WRITE_PMDS, &own_pmd);
    load();
    command(PFM_START, NULL);
}

static void first_dispatch(void) { initialize(), find(), dispatch(); }
static void create_and_destroy(void) { create(), destroy(); }
static void stop_and_start(void) { command(PFM_STOP, NULL), command(PFM_START, NULL); }
static void read_pmd(void) { command(PFM_READ_PMDS, &(pfarg_reg_t){.reg_num = pmd.reg_num}); }
static void measure(void) { set_up(), command(PFM_STOP, NULL), read_pmd(), destroy(); }

static void *counting_thread(void *unused)
{
    set_up();
    pthread_barrier_wait(&all_there);
    read_pmd();
    destroy();
    return unused;
}

/* For each page fault, which is an overflow. */
static double faults(void)
{
    size_t page = getpagesize();
    volatile char *pages = mmap(NULL, OVERFLOWS * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    NEED(pages != MAP_FAILED);
    madvise((void *)pages, OVERFLOWS * page, MADV_NOHUGEPAGE);
    double start = now();
    for (int i = 0; i < OVERFLOWS; i++)
        pages[i * page] = 1;
    double cost = (now() - start) / OVERFLOWS;
    NEED(told >= OVERFLOWS);
    return cost;
}

static double overflows(void)
{
    pmc.reg_flags = PFM_REGFL_OVFL_NOTIFY;
    pmd.reg_value = pmd.reg_long_reset = pmd.reg_short_reset = -1;
    signal(SIGPROF, SIG_IGN);
    set_up();
    command(PFM_STOP, NULL);
    listen();
    perfmonctl(context, PFM_RESTART, NULL, 0);
    command(PFM_START, NULL);
    return faults();
}

static void on_bare_overflow(int signal)
{
    told += signal == SIGIO && ioctl(context, PERF_EVENT_IOC_REFRESH, 1) == 0;
}

static double bare_overflows(void)
{
    context = open_page_faults(-1, 1);
    signal(SIGIO, on_bare_overflow);
    NEED(fcntl(context, F_SETFL, O_ASYNC) == 0 && fcntl(context, F_SETOWN, getpid()) == 0);
    NEED(ioctl(context, PERF_EVENT_IOC_REFRESH, 1) == 0);
    return faults();
}

int main(int argc, char **argv)
{
    JOB("initialize", once(first_dispatch));
    first_dispatch();
    JOB("find", each(find));
    JOB("dispatch", each(dispatch));
    JOB("create", each(create_and_destroy));
    JOB("measure", each(measure));
    JOB("stop", (set_up(), each(stop_and_start)));
    JOB("read", (set_up(), each(read_pmd)));
    JOB("overflow", overflows());
    JOB("bare-overflow", bare_overflows());
    JOB("threads", on_threads(atoi(argv[2]), counting_thread));
    JOB("bare-threads", on_threads(atoi(argv[2]), bare_thread));
    return 2;
}
