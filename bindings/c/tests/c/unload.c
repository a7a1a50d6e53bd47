/* Unloads the library while a thread is in a region. The report still comes, at exit. */
#include "check.h"

#include <dlfcn.h>

static void *library;

static void *unload_within(void *unused)
{
    ((void (*)(const char *))dlsym(library, "pmuon_region_begin"))("unloaded");
    EQUAL(dlclose(library), 0);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2 && (library = dlopen(argv[1], RTLD_NOW)));
    in_thread(unload_within, NULL);
}
