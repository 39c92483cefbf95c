/* The least that looks like libpython. The fuzz seeds of discovery are made from it. */
#ifdef _WIN32
#define EXPORT __declspec(dllexport)
int _DllMainCRTStartup(void) { return 1; }
#else
#define EXPORT __attribute__((visibility("default")))
#endif

EXPORT char _PyRuntime[128] = "\0\0\0\0\1\0\0\0\1\0\0\0\1\0\0\0";
EXPORT char banner[] = "3.9.2 (default) [GCC]";
EXPORT const unsigned Py_Version = 0x030b02f0;
EXPORT const char *Py_GetVersion(void) { return "Fatal Python error: "; }
