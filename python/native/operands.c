#include "operands.h"

#include <opkiln/dlpack.h>

bool refuse(okl_status status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *message = PyUnicode_FromFormatV(format, values);
    va_end(values);
    PyObject *errors = message ? PyImport_ImportModule("opkiln.errors") : NULL;
    PyObject *error =
        errors ? PyObject_CallMethod(errors, "OpkilnError", "iO", (int)status, message) : NULL;
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    Py_XDECREF(message);
    return false;
}

static const char *role(const operands *all, int i) {
    return i < all->op->out_count ? "output" : "input";
}

static bool blame(const operands *all, int i, okl_status status, const char *cause) {
    return refuse(status, "%s: %s '%s': %s", all->op->name, role(all, i), all->op->params[i],
                  cause);
}

/* Puts the operand's name before the reason that its library gave. */
static bool blame_export(const operands *all, int i) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return false;
    PyObject *type, *cause, *traceback;
    PyErr_Fetch(&type, &cause, &traceback);
    PyErr_NormalizeException(&type, &cause, &traceback);
    refuse(OKL_ERROR_ARGUMENT, "%s: %s '%s': %S", all->op->name, role(all, i), all->op->params[i],
           cause);
    Py_XDECREF(type);
    Py_XDECREF(cause);
    Py_XDECREF(traceback);
    return false;
}

static void *inside(PyObject *capsule, const char *name) {
    return PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
}

const DLPackExchangeAPI *find_exchange(PyObject *capsule) {
    const DLPackExchangeAPI *table = inside(capsule, "dlpack_exchange_api");
    const bool serves = table && table->header.version.major == DLPACK_MAJOR_VERSION &&
                        table->dltensor_from_py_object_no_sync;
    return serves ? table : NULL;
}

void begin_operands(operands *all, const okl_op *op, okl_context *ctx, PyObject *export) {
    all->op = op;
    all->ctx = ctx;
    all->export = export;
    all->exchange = find_exchange(export);
    all->first = -1;
    memset(all->capsules, 0, sizeof all->capsules);
}

/* A capsule that keeps its name frees what it holds. */
void end_operands(operands *all) {
    for (int i = 0; i < all->op->out_count + all->op->in_count; i++) Py_XDECREF(all->capsules[i]);
}

static bool open_capsule(operands *all, int i, PyObject *array, DLTensor *dl) {
    PyObject *given = all->capsules[i] = PyObject_CallFunctionObjArgs(all->export, array, NULL);
    PyObject *capsule = given;
    int dtype = OKL_NO_DTYPE;
    if (!given || (PyTuple_Check(given) && !PyArg_ParseTuple(given, "Oi", &capsule, &dtype)))
        return blame_export(all, i);
    const DLManagedTensorVersioned *versioned = inside(capsule, "dltensor_versioned");
    const DLManagedTensor *plain = versioned ? NULL : inside(capsule, "dltensor");
    if (!plain && (!versioned || versioned->version.major != DLPACK_MAJOR_VERSION))
        return blame(all, i, OKL_ERROR_ARGUMENT, "it gave no capsule of DLPack 0 or 1");
    if (versioned && versioned->flags & DLPACK_FLAG_BITMASK_READ_ONLY && i < all->op->out_count)
        return blame(all, i, OKL_ERROR_ARGUMENT, "it is read-only");
    *dl = plain ? plain->dl_tensor : versioned->dl_tensor;
    if (dtype >= OKL_BOOL && dtype <= OKL_C128) dl->dtype = okl__dl_type(dtype);
    return true;
}

static bool check_device(operands *all, int i, DLDevice device) {
    const DLDeviceType type = device.device_type;
    const bool on_gpu = type == kDLCUDA || type == kDLCUDAManaged;
    if (!on_gpu && type != kDLCPU && type != kDLCUDAHost)
        return blame(all, i, OKL_ERROR_UNSUPPORTED, "it is neither on the cpu nor on a CUDA GPU");
    const int gpu = on_gpu ? device.device_id : -1;
    if (all->first < 0) all->first = i, all->gpu = gpu;
    if (gpu == all->gpu) return true;
    char places[2][24] = {"the cpu", "the cpu"};
    if (gpu >= 0) snprintf(places[0], sizeof *places, "cuda:%d", gpu);
    if (all->gpu >= 0) snprintf(places[1], sizeof *places, "cuda:%d", all->gpu);
    return refuse(OKL_ERROR_ARGUMENT, "%s: %s '%s' is on %s, but '%s' is on %s", all->op->name,
                  role(all, i), all->op->params[i], places[0], all->op->params[all->first],
                  places[1]);
}

static okl_dtype find_dtype(DLDataType type) {
    static DLDataType latest; /* the GIL is held */
    static okl_dtype found;
    if (memcmp(&type, &latest, sizeof type) != 0) latest = type, found = okl__dl_dtype(type);
    return found;
}

/* As okl_from_dlpack, but the checks are left to the call, and the driver is not asked. That takes
 * time, and it sees an allocator's segments where there is one tensor. */
static bool describe(operands *all, int i, const DLTensor *dl) {
    okl_tensor *t = &all->tensors[i];
    t->dtype = find_dtype(dl->dtype);
    if (!t->dtype) return blame(all, i, OKL_ERROR_DTYPE, "opkiln has no such dtype");
    if (dl->ndim < 0 || dl->ndim > OKL_MAX_RANK)
        return blame(all, i, OKL_ERROR_SHAPE, "it has more than 16 axes");
    const size_t size = dl->dtype.bits / 8U;
    t->context = all->gpu < 0 ? NULL : all->ctx;
    t->id = t->reserved = 0;
    t->fault = NULL;
    t->offset = 0;
    t->rank = dl->ndim;
    uint64_t count = 1;
    for (int d = t->rank - 1; d >= 0; count *= (uint64_t)t->shape[d--]) {
        t->shape[d] = dl->shape[d];
        t->strides[d] = dl->strides ? okl__dl_stride(dl->strides[d], size) : (int64_t)count;
    }
    if (!okl__dl_span(t))
        return blame(all, i, OKL_ERROR_ARGUMENT, "its strides reach beyond any memory");
    t->data = dl->data ? (char *)dl->data + dl->byte_offset - (size_t)t->offset * size : NULL;
    return true;
}

bool take_array(operands *all, int i, PyObject *array) {
    DLTensor dl = {0};
    if (all->exchange && all->exchange->dltensor_from_py_object_no_sync(array, &dl))
        return blame_export(all, i);
    if (!all->exchange && !open_capsule(all, i, array, &dl)) return false;
    if (!check_device(all, i, dl.device)) return false;
    return describe(all, i, &dl);
}

bool take_scalar(const okl_op *op, int i, PyObject *number, okl_scalar *scalar) {
    if (PyFloat_Check(number)) {
        *scalar = okl_scalar_f64(PyFloat_AsDouble(number));
    } else if (PyComplex_Check(number)) {
        *scalar = okl_scalar_c128(PyComplex_RealAsDouble(number), PyComplex_ImagAsDouble(number));
    } else {
        int beyond;
        *scalar = okl_scalar_i64(PyLong_AsLongLongAndOverflow(number, &beyond));
        if (beyond) *scalar = okl_scalar_u64(PyLong_AsUnsignedLongLong(number));
        if (!PyErr_Occurred()) return true;
        PyErr_Clear();
        return refuse(OKL_ERROR_VALUE, "%s: scalar '%s' does not fit in 64 bits; give a float",
                      op->name, op->params[op->out_count + op->in_count + i]);
    }
    return true;
}
