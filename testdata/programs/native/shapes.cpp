// Calls from C++ into a function of another library, and back from a signal handler.
#include <csignal>

namespace shapes {
template <typename T> struct Mesh {
    __attribute__((noipa)) static void refine(void (*next)()) { next(); }
};

static void (*pending)();
__attribute__((noipa)) static void handle(int) { Mesh<double>::refine(pending); }
}

extern "C" void enter(void (*next)()) {
    shapes::pending = next;
    std::signal(SIGUSR1, shapes::handle);
    std::raise(SIGUSR1);
}
