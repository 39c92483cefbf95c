/* Exports the symbols of a CPython whose version is -DVERSION, and never initialises it. */

#include <stdio.h>

const unsigned long Py_Version = VERSION;
unsigned long _PyRuntime[65536];

int main(void) {
    puts("ready");
    fflush(stdout);
    return getchar();
}
