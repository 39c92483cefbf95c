/* Shared by the probes that `cargo xtask layouts` turns into tables.
 *
 * A probe is compiled to assembly and never run, so any cross compiler can measure its platform.
 * A row that some build does not emit becomes an `Option`. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <stddef.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))

#if SINCE(9)
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#else
#include <internal/pycore_pystate.h>
#endif
#include <frameobject.h>
#if SINCE(14)
#include <internal/pycore_interpframe.h>
#endif
#if SINCE(11)
#include <internal/pycore_frame.h>
#endif

#define EMIT(kind, name, value) \
    __asm__ volatile("\n.ascii \"@@ " kind " " name " %0 \"" : : "i"((long long)(value)))

/* Any constant. */
#define VALUE(name, value) EMIT("value", #name, value)
#define FIELD(name, type, member) EMIT("value", #name, offsetof(type, member))

/* Says that the target's own _Py_DebugOffsets overrides a row, from 3.13 on. */
#if SINCE(13)
#define PUBLISHED(name, member) EMIT("published", #name, offsetof(_Py_DebugOffsets, member))
#else
#define PUBLISHED(name, member)
#endif
