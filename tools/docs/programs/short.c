/* Stands in for `./tool`, whose every branch is stepped. The loader's alone would take minutes in the lab. */
void _start(void)
{
    for (volatile int turn = 0; turn < 20; turn++) {}
    __asm__("mov x0, 0; mov x8, 93; svc 0"); /* exit(0) */
}
