/* What perfmon 1.x does differently. PMD4 overflows, and PMD5 counts beside it. */
#include "../../../perfmon2/tests/control/harness.h"

#include <perfmon/perfmon.h>

static pid_t task;
static pfarg_context_t context;
static volatile int signals;

static int command(int number) { return perfmonctl(task, number, NULL, 0); }
static int create(void) { return perfmonctl(task, PFM_CREATE_CONTEXT, &context, 1); }

static unsigned long read_pmd(unsigned number) {
    pfarg_reg_t pmd = {.reg_num = number};
    OK(perfmonctl(task, PFM_READ_PMDS, &pmd, 1));
    return pmd.reg_value;
}

static void start(unsigned flags, unsigned long period) {
    unsigned long pm = context.ctx_flags & PFM_FL_SYSTEM_WIDE ? SYSTEM_WIDE : 0;
    pfarg_reg_t pmcs[] = {{.reg_num = 4, .reg_flags = flags, .reg_value = CYCLES | pm},
                          {.reg_num = 5, .reg_value = INSTRUCTIONS | pm}};
    pfarg_reg_t pmd = {.reg_num = 4, .reg_value = -period, .reg_long_reset = -period, .reg_short_reset = -period};
    OK(create() || command(PFM_ENABLE));
    OK(perfmonctl(task, PFM_WRITE_PMCS, pmcs, 2) || perfmonctl(task, PFM_WRITE_PMDS, &pmd, 1));
    OK(task == getpid() ? pfm_start() : command(PFM_START));
}

static void restart(int signal, siginfo_t *info, void *interrupted) {
    struct pfm_siginfo *overflow = (struct pfm_siginfo *)info;
    CHECK(signal == SIGPROF && interrupted && overflow->sy_code == PROF_OVFL && overflow->sy_pid == task);
    CHECK(overflow->sy_pfm_ovfl[0] == 1 << 4 && overflow->sy_pfm_ovfl[3] == 0);
    signals++;
    OK(command(PFM_RESTART));
}

static void listen_for_overflows(void) {
    OK(sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = restart, .sa_flags = SA_SIGINFO}, NULL));
    context.ctx_notify_pid = getpid();
}

static void counting_and_destroying(void) {
    int before = things_held();
    context.ctx_smpl_entries = 10;
    for (int round = 0; round < 3; round++) {
        start(0, 0);
        fault(1000);
        OK(pfm_stop());
        fault(500);
        WITHIN(read_pmd(5), 1000, STRAY);
        OK(command(PFM_DESTROY_CONTEXT));
    }
    SOON(things_held() == before);
}

static void a_signal_for_each_period(void) {
    listen_for_overflows();
    start(PFM_REGFL_OVFL_NOTIFY, 100);
    fault(5050);
    EQUAL(signals, 50);
}

static void a_buffer_that_notifies(void) {
    listen_for_overflows();
    context.ctx_smpl_entries = 8, context.ctx_smpl_regs[0] = 1 << 5;
    start(PFM_REGFL_OVFL_NOTIFY, 100);
    fault(2050);
    perfmon_smpl_hdr_t *buffer = context.ctx_smpl_vaddr;
    CHECK(signals == 2 && buffer->hdr_count == 4 && buffer->hdr_version == PFM_SMPL_VERSION);
    CHECK(buffer->hdr_entry_size == sizeof(perfmon_smpl_entry_t) + 8 && buffer->hdr_pmds[0] == 1 << 5);
    perfmon_smpl_entry_t *last = (void *)((char *)(buffer + 1) + 3 * buffer->hdr_entry_size);
    CHECK(last->pid == task && last->regs == 1 << 4 && last->last_reset_val == -100UL && last->stamp > 0);
    WITHIN(last->ip, (size_t)touch, 256);
    WITHIN(*(unsigned long *)(last + 1), 1997, 10);
}

static void a_buffer_that_empties_itself(void) {
    context.ctx_smpl_entries = 8;
    start(0, 100);
    fault(2050);
    EQUAL(((perfmon_smpl_hdr_t *)context.ctx_smpl_vaddr)->hdr_count, 4);
    WITHIN(read_pmd(5), 2050, STRAY);
}

static void fault_2050(void) { fault(2050); }

static void another_task_with_blocking(void) {
    listen_for_overflows();
    task = stopped_child(fault_2050), context.ctx_flags = PFM_FL_NOTIFY_BLOCK;
    start(PFM_REGFL_OVFL_NOTIFY, 100);
    kill(task, SIGCONT);
    await_exit(task);
    EQUAL(signals, 20);
    WITHIN(read_pmd(5), 2050, STRAY);
    OK(command(PFM_DESTROY_CONTEXT));
}

static void contexts_of_reaped_tasks_are_freed(void) {
    int before = things_held();
    for (int round = 0; round < 5; round++) {
        task = stopped_child(fault_2050);
        start(0, 0);
        kill(task, SIGCONT);
        OK(waitid(P_PID, task, &(siginfo_t){0}, WEXITED | WNOWAIT));
        OK(perfmonctl(getpid(), PFM_CREATE_CONTEXT, &context, 1) || perfmonctl(getpid(), PFM_DESTROY_CONTEXT, NULL, 0));
        WITHIN(read_pmd(5), 2050, STRAY);
        await_exit(task);
    }
    task = getpid();
    OK(create() || command(PFM_DESTROY_CONTEXT));
    SOON(things_held() == before);
}

static void closing_every_descriptor(void) {
    start(0, 0);
    for (int number = 3; number < 256; number++) close(number);
    for (int number = 3; number < 16; number++) EQUAL(open("/proc/self/exe", O_RDONLY), number);
    CHECK(perfmonctl(task, PFM_READ_PMDS, &(pfarg_reg_t){.reg_num = 5}, 1) == -1);
    start(0, 0);
    fault(1000);
    WITHIN(read_pmd(5), 1000, STRAY);
    for (int number = 3; number < 16; number++) EQUAL(lseek(number, 0, SEEK_CUR), 0);
}

static void one_cpu(void) {
    int cpu = sched_getcpu() % 64;
    unsigned long mask = 1UL << cpu;
    OK(sched_setaffinity(0, sizeof mask, (cpu_set_t *)&mask));
    pid_t child = stopped_child(fault_2050);
    context.ctx_flags = PFM_FL_SYSTEM_WIDE, context.ctx_cpu_mask = 3;
    FAILS(EINVAL, create());
    context.ctx_cpu_mask = mask;
    start(0, 0);
    kill(child, SIGCONT);
    await_exit(child);
    CHECK(read_pmd(5) >= 2050);
}

static void bad_calls(void) {
    pfarg_reg_t pmc = {.reg_num = 4, .reg_value = CYCLES, .reg_flags = PFM_REGFL_OVFL_NOTIFY};
    FAILS(EINVAL, command(PFM_ENABLE));
    FAILS(EINVAL, pfm_start());
    FAILS(EFAULT, perfmonctl(task, PFM_CREATE_CONTEXT, (void *)8, 1));
    FAILS(EINVAL, perfmonctl(task, PFM_CREATE_CONTEXT, &context, 2));
    FAILS(ESRCH, perfmonctl(-1, PFM_CREATE_CONTEXT, &context, 1));
    FAILS(ESRCH, perfmonctl(0x7fffffff, PFM_CREATE_CONTEXT, &context, 1));
    pfarg_context_t bad[] = {{.ctx_flags = PFM_FL_INHERIT_ALL},
                             {.ctx_smpl_entries = -1},
                             {.ctx_smpl_entries = 1, .ctx_smpl_regs = {1 << 18}},
                             {.ctx_notify_pid = -1},
                             {.ctx_flags = PFM_FL_NOTIFY_BLOCK, .ctx_notify_pid = task}};
    for (int i = 0; i < 5; i++)
        FAILS(i == 0 ? EOPNOTSUPP : i == 1 ? ENOMEM : EINVAL, perfmonctl(task, PFM_CREATE_CONTEXT, &bad[i], 1));
    OK(create());
    FAILS(EBUSY, create());
    FAILS(EINVAL, command(PFM_START));
    OK(command(PFM_ENABLE));
    FAILS(EINVAL, command(16));
    FAILS(EBUSY, command(PFM_RESTART));
    FAILS(EFAULT, perfmonctl(task, PFM_READ_PMDS, NULL, 1));
    FAILS(E2BIG, perfmonctl(task, PFM_READ_PMDS, &pmc, 257));
    /* There is nobody to notify. */
    FAILS(EINVAL, perfmonctl(task, PFM_WRITE_PMCS, &pmc, 1));
    CHECK(PFM_REG_HAS_ERROR(pmc.reg_flags));
    OK(command(PFM_DISABLE));
    FAILS(EINVAL, pfm_start());
    OK(command(PFM_DESTROY_CONTEXT));
    FAILS(EINVAL, command(PFM_DESTROY_CONTEXT));
}

int main(int argc, char **argv) {
    task = getpid();
    CASE(counting_and_destroying);
    CASE(a_signal_for_each_period);
    CASE(a_buffer_that_notifies);
    CASE(a_buffer_that_empties_itself);
    CASE(another_task_with_blocking);
    CASE(contexts_of_reaped_tasks_are_freed);
    CASE(closing_every_descriptor);
    CASE(one_cpu);
    CASE(bad_calls);
    return 2;
}
