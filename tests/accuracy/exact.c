/* MPFR over arrays, for exact.py. */
#include <stddef.h>
#include <stdint.h>

#include <mpfr.h>

_Static_assert(GMP_NUMB_BITS == 64, "a number is kept in one 64-bit limb");
#define EXPORT __attribute__((visibility("default")))

/* An mpfr_t without its pointer, so that NumPy can move it. */
typedef struct {
    mp_limb_t digits;
    int32_t exponent, kind; /* as in MPFR's custom interface */
} number;

typedef int unary(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
typedef int binary(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);
typedef int ternary(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);

static void unpack(mpfr_ptr x, number *from) {
    mpfr_custom_init_set(x, from->kind, from->exponent, GMP_NUMB_BITS, &from->digits);
}

static number pack(mpfr_srcptr x) {
    const int kind = mpfr_custom_get_kind(x);
    if (!mpfr_regular_p(x)) return (number){.kind = kind};
    const mp_limb_t *digits = mpfr_custom_get_significand(x);
    return (number){*digits, (int32_t)mpfr_custom_get_exp(x), kind};
}

EXPORT void exact_from_doubles(number *out, const double *in, size_t count) {
    MPFR_DECL_INIT(x, GMP_NUMB_BITS);
    for (size_t i = 0; i < count; i++) {
        mpfr_set_d(x, in[i], MPFR_RNDN);
        out[i] = pack(x);
    }
}

/* out[i] = function(ins[0][i * steps[0]], ...), for 1 to 3 arguments. */
EXPORT void exact_apply(number *out, void (*function)(void), mpfr_rnd_t rounding, int arity,
                        number *const *ins, const size_t *steps, size_t count) {
    MPFR_DECL_INIT(y, GMP_NUMB_BITS);
    mpfr_t x[3];
    for (size_t i = 0; i < count; i++) {
        for (int k = 0; k < arity; k++) unpack(x[k], &ins[k][i * steps[k]]);
        if (arity == 1) ((unary *)function)(y, x[0], rounding);
        if (arity == 2) ((binary *)function)(y, x[0], x[1], rounding);
        if (arity == 3) ((ternary *)function)(y, x[0], x[1], x[2], rounding);
        out[i] = pack(y);
    }
}
