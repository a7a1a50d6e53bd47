#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <perf.h>
#include <pmuon.h>

void work(void)
{
    for (volatile int turn = 0; turn < 100000; turn++) {}
}

int main(void)
{
    __attribute__((unused)) pid_t pid = getpid();
    THE_BLOCK
    if (*pmuon_error_text())
        errx(1, "%s", pmuon_error_text());
}
