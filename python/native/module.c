/* opkiln._native, which _native.pyi describes. */
#include "operands.h"

#include <dlfcn.h>
#include <opkiln/indices.h>

enum { OP, CONTEXT, ARGUMENTS, OUTS, AXES, EXPORT, EMPTY, EMPTY_LIKE, PARAMETERS };

typedef struct {
    operands all;
    okl_arg args[OKL_MAX_TENSORS];
    okl_scalar scalars[OKL_MAX_SCALARS];
    okl_axes axes;
    uint32_t fresh;    /* the outputs that are to be made */
    PyObject *like;    /* the first array, borrowed */
    PyObject *results; /* a tuple of the outputs */
} call_state;

static bool check(okl_status status) {
    return status == OKL_OK || refuse(status, "%s", okl_last_error());
}

static bool take_arguments(call_state *call, PyObject *arguments) {
    const okl_op *op = call->all.op;
    for (int i = 0; i < op->in_count + op->scalar_count; i++) {
        PyObject *item = PyTuple_GetItem(arguments, i);
        const int n = i - op->in_count;
        if (!item || !(n < 0 ? take_array(&call->all, op->out_count + i, item)
                             : take_scalar(op, n, item, &call->scalars[n])))
            return false;
        if (n < 0 && !call->like) call->like = item;
    }
    return true;
}

static bool take_outs(call_state *call, PyObject *outs) {
    for (int i = 0; i < call->all.op->out_count; i++) {
        PyObject *item = outs == Py_None ? NULL : PyTuple_GetItem(outs, i);
        if (!item && outs != Py_None) return false;
        if (!item || PyLong_Check(item)) {
            call->fresh |= 1U << i;
            call->all.tensors[i] = (okl_tensor){.dtype = item ? PyLong_AsLong(item) : 0};
            continue;
        }
        if (!take_array(&call->all, i, item)) return false;
        PyTuple_SetItem(call->results, i, Py_NewRef(item));
        if (!call->like) call->like = item;
    }
    return true;
}

static PyObject *shape_of(const okl_tensor *t) {
    PyObject *shape = PyTuple_New(t->rank);
    for (int d = 0; shape && d < t->rank; d++) {
        PyObject *size = PyLong_FromLongLong(t->shape[d]);
        if (!size || PyTuple_SetItem(shape, d, size)) Py_CLEAR(shape);
    }
    return shape;
}

static bool are_alike(const okl_tensor *a, const okl_tensor *b) {
    bool alike = a->dtype == b->dtype && a->rank == b->rank;
    for (int d = 0; alike && d < a->rank; d++)
        alike = a->shape[d] == b->shape[d] && a->strides[d] == b->strides[d];
    return alike;
}

static PyObject *allocate(const call_state *call, const okl_tensor *t, PyObject *const *given) {
    if (given[EMPTY_LIKE] != Py_None && call->like &&
        are_alike(t, &call->all.tensors[call->all.first]))
        return PyObject_CallFunctionObjArgs(given[EMPTY_LIKE], call->like, NULL);
    PyObject *like = call->like ? call->like : Py_None, *made = NULL;
    PyObject *shape = shape_of(t), *dtype = shape ? PyLong_FromLong(t->dtype) : NULL;
    if (dtype && given[EMPTY] == Py_None)
        made = PyTuple_Pack(2, shape, dtype);
    else if (dtype)
        made = PyObject_CallFunctionObjArgs(given[EMPTY], like, shape, dtype, NULL);
    Py_XDECREF(shape);
    Py_XDECREF(dtype);
    return made;
}

static bool make_output(call_state *call, int i, PyObject *const *given) {
    PyObject *made = allocate(call, &call->all.tensors[i], given);
    if (!made || PyTuple_SetItem(call->results, i, made)) return false;
    return given[EMPTY] == Py_None || take_array(&call->all, i, made);
}

static bool run(call_state *call, PyObject *const *given) {
    const okl_op *op = call->all.op;
    okl_context *ctx = call->all.ctx;
    if (!take_arguments(call, given[ARGUMENTS]) || !take_outs(call, given[OUTS])) return false;
    for (int i = 0; i < op->out_count + op->in_count; i++)
        call->args[i] = (okl_arg){&call->all.tensors[i], OKL_NO_DTYPE};
    const bool runs = given[EMPTY] != Py_None;
    if ((call->fresh || !runs) &&
        !check(okl_describe(ctx, op, call->args, call->scalars, call->axes)))
        return false;
    for (int i = 0; call->fresh >> i; i++)
        if (call->fresh >> i & 1 && !make_output(call, i, given)) return false;
    if (!runs) return true;
    PyThreadState *thread = PyEval_SaveThread();
    const okl_status status = okl_call_args(ctx, op, call->args, call->scalars, call->axes);
    PyEval_RestoreThread(thread);
    return check(status);
}

static PyObject *call(PyObject *module, PyObject *const *given, Py_ssize_t count) {
    (void)module;
    if (count != PARAMETERS) return PyErr_Format(PyExc_TypeError, "call takes 8 arguments");
    const okl_op *op = PyLong_AsVoidPtr(given[OP]);
    okl_context *ctx = PyLong_AsVoidPtr(given[CONTEXT]);
    call_state state; /* too large to clear */
    state.axes = (okl_axes)PyLong_AsUnsignedLongMask(given[AXES]);
    state.fresh = 0;
    state.like = NULL;
    if (PyErr_Occurred() || !(state.results = PyTuple_New(op->out_count))) return NULL;
    begin_operands(&state.all, op, ctx, given[EXPORT]);
    PyObject *result = NULL;
    if (run(&state, given))
        result = Py_NewRef(op->out_count > 1 ? state.results : PyTuple_GetItem(state.results, 0));
    end_operands(&state.all);
    Py_DECREF(state.results);
    return result;
}

static PyObject *needed(PyObject *module, PyObject *address) {
    (void)module;
    const okl_op *op = PyLong_AsVoidPtr(address);
    if (!op) return NULL;
    const okl_nest *nest = op->forms->code->nest;
    const uint32_t some = nest && nest->named_outputs ? nest->needed : 0;
    return PyLong_FromUnsignedLong(some ? some : (1U << op->out_count) - 1);
}

static PyObject *can_exchange(PyObject *module, PyObject *table) {
    (void)module;
    return PyBool_FromLong(find_exchange(table) != NULL);
}

static PyObject *current_stream(PyObject *module, PyObject *given) {
    (void)module;
    PyObject *table;
    int gpu;
    void *stream;
    if (!PyArg_ParseTuple(given, "Oi", &table, &gpu)) return NULL;
    const DLPackExchangeAPI *exchange = find_exchange(table);
    if (!exchange) return PyErr_Format(PyExc_TypeError, "that is no table of DLPack's");
    return exchange->current_work_stream(kDLCUDA, gpu, &stream) ? NULL : PyLong_FromVoidPtr(stream);
}

static PyObject *library_path(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    Dl_info found;
    if (!dladdr(okl_version(), &found)) return PyErr_Format(PyExc_OSError, "dladdr failed");
    return PyUnicode_DecodeFSDefault(found.dli_fname);
}

static PyMethodDef functions[] = {
    {"call", (PyCFunction)(void (*)(void))call, METH_FASTCALL, NULL},
    {"needed", needed, METH_O, NULL},
    {"can_exchange", can_exchange, METH_O, NULL},
    {"current_stream", current_stream, METH_VARARGS, NULL},
    {"library_path", library_path, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "opkiln._native",
                                 .m_methods = functions};
    return PyModule_Create(&module);
}
