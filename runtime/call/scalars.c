/* Brings each scalar into its dtype: integers exactly or not at all, floats by one rounding. */
#include "base/text.h"
#include "call.h"

static bool to_integer(okl_scalar given, okl_dtype dtype, okl_scalar *taken) {
    if (given.dtype == OKL_F64) {
        const double value = given.as.f[0];
        if (!(value >= -0x1p63 && value < 0x1p64)) return false;
        given = value < 0 ? okl_scalar_i64((int64_t)value) : okl_scalar_u64((uint64_t)value);
        if ((value < 0 ? (double)given.as.i : (double)given.as.u) != value) return false;
    }
    const bool is_signed = dtype >= OKL_I8 && dtype <= OKL_I64;
    const int bits = dtype == OKL_BOOL ? 1 : 8 * (int)okl_dtype_size(dtype) - is_signed;
    const uint64_t highest = UINT64_MAX >> (64 - bits);
    *taken = given;
    if (given.dtype == OKL_I64 && given.as.i < 0) return is_signed && ~given.as.u <= highest;
    return given.as.u <= highest;
}

static double to_real(okl_scalar given, bool single) {
    if (given.dtype == OKL_I64) return single ? (float)given.as.i : (double)given.as.i;
    if (given.dtype == OKL_U64) return single ? (float)given.as.u : (double)given.as.u;
    return given.as.f[0];
}

static bool convert(okl_scalar given, okl_dtype dtype, okl_scalar *taken) {
    const double im = given.dtype == OKL_C128 ? given.as.f[1] : 0;
    if (given.dtype == OKL_C128) given.dtype = OKL_F64;
    if (im != 0 && dtype < OKL_C64) return false;
    if (dtype < OKL_F8E4M3) return to_integer(given, dtype, taken);
    *taken = okl_scalar_c128(to_real(given, dtype != OKL_F64 && dtype != OKL_C128), im);
    if (dtype < OKL_C64) taken->dtype = OKL_F64;
    return true;
}

okl_status okl__take_scalars(okl_call_state *call, const okl_scalar *scalars) {
    for (int i = 0; i < call->op->scalar_count; i++) {
        const okl_dtype given = scalars[i].dtype;
        const okl_dtype dtype = call->form->dtypes[call->job.tensor_count + i];
        const char *name = call->op->params[call->job.tensor_count + i];
        if (given != OKL_I64 && given != OKL_U64 && given != OKL_F64 && given != OKL_C128)
            return OKL_FAIL(
                OKL_ERROR_DTYPE,
                "scalar '%s' is given as %s, but must be given as i64, u64, f64 or c128", name,
                okl_dtype_name(given));
        if (convert(scalars[i], dtype, &call->job.facts.scalars[i])) continue;
        okl_text text = {0};
        okl__say_scalar(&text, scalars[i], false);
        return OKL_FAIL(OKL_ERROR_VALUE, "scalar '%s' is %s, which %s cannot hold", name, text.text,
                        okl_dtype_name(dtype));
    }
    return OKL_OK;
}
