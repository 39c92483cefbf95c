/* Up to about a millisecond of work, some times over, as a program or as a library. */
#include <stdlib.h>

void burn(int times) {
    for (volatile long i = 0; i < 1000000L * times; i++);
}

int main(int argc, char **argv) { burn(argc > 1 ? atoi(argv[1]) : 1); }
