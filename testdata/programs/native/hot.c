/* Burns the CPU time that its first argument gives: in user code, or with a second, in the kernel. */
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

__attribute__((noipa)) static void hot_in_c(void) {
    for (volatile long i = 0; i < 500000; i++);
}

__attribute__((noipa)) static void read_zeros(int zeros) {
    static char buffer[1 << 22];
    if (read(zeros, buffer, sizeof buffer) < 0) exit(1);
}

int main(int count, char **arguments) {
    int zeros = open("/dev/zero", O_RDONLY);
    while (clock() < atof(arguments[1]) * CLOCKS_PER_SEC) {
        if (count > 2) read_zeros(zeros);
        else hot_in_c();
    }
    return 0;
}
