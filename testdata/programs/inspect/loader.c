/* Loads each library after the script, but starts only the interpreter in the one named first.
 * With "-" for a script it starts none. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    void *chosen = NULL;
    for (int i = 2; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW | (chosen ? RTLD_LOCAL : RTLD_GLOBAL));
        if (!library) {
            fprintf(stderr, "%s\n", dlerror());
            return 2;
        }
        chosen = chosen ? chosen : library;
    }
    if (strcmp(argv[1], "-") == 0) {
        puts("ready");
        fflush(stdout);
        return getchar();
    }
    void (*initialize)(void) = dlsym(chosen, "Py_Initialize");
    int (*run)(FILE *, const char *) = dlsym(chosen, "PyRun_SimpleFile");
    initialize();
    return run(fopen(argv[1], "r"), argv[1]);
}
