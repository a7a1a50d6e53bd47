/* Stands in for every program that the pages name, and has the functions that they name. */
#include <string.h>
#include <unistd.h>

#include <pmuon.h>

#define FUNCTION(name, symbol)                               \
    void name(void) __asm__(symbol);                         \
    __attribute__((noipa)) void name(void)                   \
    {                                                        \
        for (volatile int turn = 0; turn < 5000; turn++) {}  \
    }

FUNCTION(parse, "parse")
FUNCTION(parse_header, "parse_header")
FUNCTION(lookup, "_ZN5Index6lookupEi")
void deflate(void);

static void work(void)
{
    PMUON_REGION("solve");
    parse();
    parse_header();
    lookup();
    deflate();
}

int main(int count, char **words)
{
    work();
    /* The lab skips idle time, so a sleep brings a time limit nearer at no cost. */
    usleep(200000);
    if (count == 1 && (strstr(words[0], "nginx") || strstr(words[0], "server")))
        pause();
}
