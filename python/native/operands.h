/* Python's arrays and numbers as opkiln's. A function that fails sets an exception. */
#pragma once

#define Py_LIMITED_API 0x030A0000
#include <Python.h>

#include "dlpack_abi.h"

#include <opkiln/op.h>

/* The tensors of one call, outputs first. */
typedef struct {
    const okl_op *op;
    okl_context *ctx;
    PyObject *export;                  /* gives an array's capsule, or that and a dtype */
    const DLPackExchangeAPI *exchange; /* takes its place, unless NULL */
    int first, gpu;                    /* the tensor that was taken first, and its GPU or -1 */
    PyObject *capsules[OKL_MAX_TENSORS];
    okl_tensor tensors[OKL_MAX_TENSORS];
} operands;

/* Raises OpkilnError, and gives false. The format is that of PyUnicode_FromFormat. */
bool refuse(okl_status status, const char *format, ...);

/* NULL, with no exception, unless this is a capsule with a table that has all that is needed. */
const DLPackExchangeAPI *find_exchange(PyObject *capsule);

void begin_operands(operands *all, const okl_op *op, okl_context *ctx, PyObject *export);
bool take_array(operands *all, int i, PyObject *array);
void end_operands(operands *all);

/* Of an int, a float or a complex. */
bool take_scalar(const okl_op *op, int i, PyObject *number, okl_scalar *scalar);
