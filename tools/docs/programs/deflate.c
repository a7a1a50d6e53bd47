/* Stands in for the library that the pages name. */
void deflate(void)
{
    for (volatile int turn = 0; turn < 5000; turn++) {}
}
