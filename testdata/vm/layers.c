/* Native frames of known order, through all that has no unwind data on aarch64: a signal's frame,
   the stubs by which exported functions are called, and the vDSO. */

int clock_gettime(int clock, long time[2]);
void *signal(int number, void (*handler)(int));
int raise(int number);

#define KEEP __attribute__((noinline))

enum { CLOCK_MONOTONIC = 1, SIGUSR1 = 10 };

volatile long total;

KEEP long leaf(long value) { return value * 31 + 7; }

/* Under emulation, interrupts gather at reads of the clock. In one loop with those reads, `leaf`
   would often get no sample. */
KEEP long middle(long calls, long reads) {
    long sum = 0, time[2];
    while (calls--) sum = leaf(sum);
    while (reads--) sum += clock_gettime(CLOCK_MONOTONIC, time);
    return sum;
}

KEEP void handler(int number) { total = middle(400000, 25000); }

KEEP long outer(void) {
    signal(SIGUSR1, handler);
    return raise(SIGUSR1) + 1;
}
