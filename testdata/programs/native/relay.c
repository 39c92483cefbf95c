/* An extension with known C stacks. Build it without frame pointers or tail calls. */
#include <Python.h>
#include <pthread.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define COUNT(n) for (volatile long i = 0; i < (n); i++)

KEEP static PyObject *relay_inner(PyObject *callback) { return PyObject_CallObject(callback, NULL); }
KEEP static PyObject *relay_call(PyObject *self, PyObject *callback) { return relay_inner(callback); }

KEEP static void relay_count(long n) { COUNT(n); }

KEEP static PyObject *relay_spin(PyObject *self, PyObject *n) {
    relay_count(PyLong_AsLong(n));
    Py_RETURN_NONE;
}

KEEP static PyObject *relay_left(PyObject *self, PyObject *n) {
    COUNT(PyLong_AsLong(n));
    Py_RETURN_NONE;
}

KEEP static PyObject *relay_right(PyObject *self, PyObject *n) {
    COUNT(PyLong_AsLong(n));
    Py_RETURN_NONE;
}

KEEP static PyObject *relay_wait(PyObject *self, PyObject *unused) {
    Py_BEGIN_ALLOW_THREADS
    pause();
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

KEEP static void *relay_worker(void *busy) {
    for (;;) {
        if (busy) relay_count(1000000);
        else pause();
    }
}

KEEP static PyObject *relay_start(PyObject *self, PyObject *busy) {
    pthread_t thread;
    pthread_create(&thread, NULL, relay_worker, busy == Py_True ? busy : NULL);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"call", relay_call, METH_O},   {"spin", relay_spin, METH_O},
    {"left", relay_left, METH_O},   {"right", relay_right, METH_O},
    {"start", relay_start, METH_O}, {"wait", relay_wait, METH_NOARGS},
    {NULL},
};

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "relay", NULL, -1, methods};

PyMODINIT_FUNC PyInit_relay(void) { return PyModule_Create(&module); }
