/*
 * The floor for `record`: samples go straight from the rings to a file, with no header and no mappings.
 *
 * Usage: floor-record -e TYPE:CONFIG [-F HZ] [-g | -u] -o FILE -- COMMAND...
 *
 * -g adds the kernel's call chain. -u adds what an unwinder needs, and then does the least that one
 * could: it reads the start of each sample and the top of its stack copy, and writes nothing else.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "event.h"

enum { MAX_CPUS = 1024, RING = 8 << 20, SMALL_RING = 512 << 10, STACK_COPY = 8192, KEPT = 64, WRITE_SIZE = 256 << 10 };

static struct perf_event_mmap_page *rings[MAX_CPUS];
static struct pollfd waits[MAX_CPUS + 1];
static char kept[RING / STACK_COPY * KEPT];

/* Writes of several MiB cost a virtual machine more for each byte. */
static void put(int file, const char *bytes, size_t size)
{
    for (ssize_t written; size; bytes += written, size -= written)
        if ((written = write(file, bytes, size < WRITE_SIZE ? size : WRITE_SIZE)) <= 0)
            err(1, "write");
}

static void drain(struct perf_event_mmap_page *ring, int file, int has_copies)
{
    uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE), at = ring->data_tail;
    const char *data = (char *)ring + ring->data_offset;
    size_t size = ring->data_size, start = at % size, count = 0;
    if (has_copies) {
        for (; at < head && count < sizeof kept; count += KEPT) {
            memcpy(kept + count, data + (at % size & -KEPT), KEPT / 2);
            at += ((struct perf_event_header *)(data + at % size))->size;
            memcpy(kept + count + KEPT / 2, data + ((at - STACK_COPY) % size & -KEPT), KEPT / 2);
        }
        put(file, kept, count);
    } else {
        count = head - at < size - start ? head - at : size - start;
        put(file, data + start, count);
        put(file, data, head - at - count);
    }
    __atomic_store_n(&ring->data_tail, head, __ATOMIC_RELEASE);
}

int main(int argc, char **argv)
{
    struct perf_event_attr attr = { .sample_period = 1, .disabled = 1, .enable_on_exec = 1, .inherit = 1 };
    int cpus = sysconf(_SC_NPROCESSORS_ONLN), file = -1, status;

    attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    for (int option; (option = getopt(argc, argv, "+e:F:guo:")) != -1;) {
        if (option == 'e')
            sscanf(optarg, "%u:%llu", &attr.type, &attr.config);
        else if (option == 'F')
            attr.freq = 1, attr.sample_freq = atoll(optarg);
        else if (option == 'g')
            attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
        else if (option == 'u')
            attr.sample_type |= PERF_SAMPLE_STACK_USER, attr.sample_stack_user = STACK_COPY;
        else if (option == 'o')
            file = open(optarg, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    }
    if (file < 0 || cpus > MAX_CPUS)
        errx(2, "no file, or too many CPUs");
    if (attr.type == PERF_TYPE_TRACEPOINT)
        attr.sample_type |= PERF_SAMPLE_RAW;

    size_t size = attr.type == PERF_TYPE_TRACEPOINT || attr.sample_stack_user ? RING : SMALL_RING;
    for (int cpu = 0; cpu < cpus; cpu++) {
        waits[cpu] = (struct pollfd){ open_event(attr, 0, cpu, -1), POLLIN, 0 };
        rings[cpu] = mmap(NULL, size + getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, waits[cpu].fd, 0);
        if (rings[cpu] == MAP_FAILED)
            err(1, "cannot open or map the event");
    }
    pid_t child = launch(argv + optind);
    waits[cpus] = (struct pollfd){ syscall(SYS_pidfd_open, child, 0), POLLIN, 0 };
    while (!waits[cpus].revents && poll(waits, cpus + 1, -1) > 0)
        for (int cpu = 0; cpu < cpus; cpu++)
            drain(rings[cpu], file, attr.sample_stack_user);
    waitpid(child, &status, 0);
    puts("recorded");
    return status != 0;
}
