#include "rows.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

const char *const table_names[TABLES] = {"element", "layout",       "axes",    "matmul", "small",
                                         "first",   "permutations", "lengths", "shapes"};

/* clang-format off */
#define OF(DTYPE, ...) .dtype = OKL_##DTYPE, .shape = {__VA_ARGS__}
#define IN(...) {OF(__VA_ARGS__)}
#define RANGE(from, to) .low = (from), .high = (to)
#define BY(...) .permute = {__VA_ARGS__}
#define SCALARS(...) .scalars = {__VA_ARGS__}, .scalar_count = sizeof((double[]){__VA_ARGS__}) / sizeof(double)
#define LAST .axes = OKL_AXIS(-1)
/* clang-format on */

/* One of `power` axes that together shrink by `scale`. */
static int64_t side(int64_t size, int power, int scale) {
    return (int64_t)fmax(1, round((double)size / pow(scale, 1.0 / power)));
}

static row *add_tables(row *next, int scale) {
    const int64_t N = side(1 << 27, 1, scale), S = side(8192, 2, scale), P = side(20, 6, scale),
                  B = side(32, 1, scale), K = side(1024, 3, scale), R = side(2048, 1, scale);
    /* clang-format off */
    const row rows[] = {
        {ELEMENT, "add f32, N", "add", .in = {IN(F32, N), IN(F32, N)}},
        {ELEMENT, "add bf16, N", "add", .in = {IN(BF16, N), IN(BF16, N)}},
        {ELEMENT, "add u8, 2N", "add", .in = {IN(U8, 2 * N), IN(U8, 2 * N)}},
        {ELEMENT, "relu f16, N", "relu", .in = {IN(F16, N)}},
        {ELEMENT, "gelu bf16, N", "gelu", .in = {IN(BF16, N)}, .over_floor = 1.05},
        {ELEMENT, "mish f16, N", "mish", .in = {IN(F16, N)}, .over_floor = 1.06},
        {ELEMENT, "softplus f32, N", "softplus", .in = {IN(F32, N)}},
        {ELEMENT, "sin f32, N", "sin", .in = {IN(F32, N)}},
        {ELEMENT, "pow_scalar f32, N, 2.5", "pow_scalar", .in = {{OF(F32, N), RANGE(0, 3)}}, SCALARS(2.5)},
        {ELEMENT, "tanh f64, N/2", "tanh", .in = {IN(F64, N / 2)}},
        {ELEMENT, "gt_scalar f32, N", "gt_scalar", .in = {IN(F32, N)}, SCALARS(0.5)},
        {ELEMENT, "cast f32 to f16, N", "cast", .in = {IN(F32, N)}, .out = OKL_F16},
        {ELEMENT, "cast u8 to f32, N", "cast", .in = {IN(U8, N)}, .out = OKL_F32, .over_floor = 1.03},
        {ELEMENT, "chebyshev_t f32, N, n = 16", "chebyshev_t", .in = {{OF(F32, N), RANGE(-1, 1)}}, SCALARS(16)},
        {ELEMENT, "legendre_p f32, N, n = 32", "legendre_p", .in = {{OF(F32, N), RANGE(-1, 1)}}, SCALARS(32), .over_floor = 1.6},
        {ELEMENT, "laguerre_l f32, N, n = 32", "laguerre_l", .in = {{OF(F32, N), RANGE(0, 3)}}, SCALARS(32), .over_floor = 1.6},
        {ELEMENT, "add bf16, [2S, S] + [S]", "add", .in = {IN(BF16, 2 * S, S), IN(BF16, S)}},
        {ELEMENT, "mul f32, [2S, S] * [2S, 1]", "mul", .in = {IN(F32, 2 * S, S), IN(F32, 2 * S, 1)}},
        {ELEMENT, "swiglu bf16, N", "swiglu", .in = {IN(BF16, N), IN(BF16, N)}},
        {ELEMENT, "Adam step f32, N/2", "adam", .in = {IN(F32, N / 2), IN(F32, N / 2), IN(F32, N / 2), {OF(F32, N / 2), RANGE(0, 3)}},
         SCALARS(1e-3F, 0.9F, 0.999F, 1e-8F)},

        {LAYOUT, "a + transposed b, f32 [S, S]", "add", .in = {IN(F32, S, S), {OF(F32, S, S), BY(1, 0)}}},
        {LAYOUT, "transpose f32 [2S, S]", "copy", .in = {{OF(F32, 2 * S, S), BY(1, 0)}}, .over_floor = 1.05},
        {LAYOUT, "transpose f16 [12289, 8191]", "copy", .in = {{OF(F16, S * 3 / 2 + 1, S - 1), BY(1, 0)}}, .over_floor = 1.3},
        {LAYOUT, "permute u8 [32, 1080, 1920, 3]", "copy", .in = {{OF(U8, B, 1080, 1920, 3), BY(0, 3, 1, 2)}}, .over_floor = 1.2},
        {LAYOUT, "permute f64 [20]^6", "copy", .in = {{OF(F64, P, P, P, P, P, P), BY(5, 2, 0, 4, 1, 3)}}},
        {LAYOUT, "reverse f16 [2S, S]", "copy", .in = {{OF(F16, 2 * S, S), .reverse = true}}, .over_floor = 1.04},
        {LAYOUT, "concat f32 [8S, 1001], [8S, 1003]", "concat", .in = {IN(F32, 32 * R, 1001), IN(F32, 32 * R, 1003)}},
        {LAYOUT, "permute and normalize u8 to f16", "normalize", .in = {{OF(U8, B, 1080, 1920, 3), BY(0, 3, 1, 2)},
         {OF(F32, 3, 1, 1), RANGE(100, 130)}, {OF(F32, 3, 1, 1), RANGE(0.01, 0.02)}}, .out = OKL_F16, .over_floor = 1.08},
        {LAYOUT, "5-point stencil f32 [2S, S]", "stencil", .in = {IN(F32, 2 * S, S)}},

        {AXES, "sum f32, N", "sum", .in = {IN(F32, N)}, LAST},
        {AXES, "sum f32 [2S, S], axis 0", "sum", .in = {IN(F32, 2 * S, S)}, .axes = OKL_AXIS(0)},
        {AXES, "sum f32 [N/16, 16]", "sum", .in = {IN(F32, N / 16, 16)}, LAST},
        {AXES, "dot bf16, N", "dot", .in = {IN(BF16, N), IN(BF16, N)}, LAST, .over_floor = 1.03},
        {AXES, "var f32 [2S, S]", "var", .in = {IN(F32, 2 * S, S)}, SCALARS(1), LAST},
        {AXES, "argmax f32 [2048, 50257]", "argmax", .in = {IN(F32, R, 50257)}, LAST, .over_floor = 1.05},
        {AXES, "softmax bf16 [32768, 4096]", "softmax", .in = {IN(BF16, 16 * R, 4096)}, LAST, .over_floor = 1.15},
        {AXES, "softmax f32 [2048, 50257]", "softmax", .in = {IN(F32, R, 50257)}, LAST, .over_floor = 1.35},
        {AXES, "softmax f32 [2^20, 100]", "softmax", .in = {IN(F32, 512 * R, 100)}, LAST},
        {AXES, "layer_norm bf16 [131072, 768]", "layer_norm", .in = {IN(BF16, 64 * R, 768), IN(BF16, 768), IN(BF16, 768)}, SCALARS(1e-5F), LAST},
        {AXES, "rms_norm bf16 [32768, 4096]", "rms_norm", .in = {IN(BF16, 16 * R, 4096), IN(BF16, 4096)}, SCALARS(1e-5F), LAST},

        {MATMUL, "f32 4096^3", "matmul", .in = {IN(F32, 4 * K, 4 * K), IN(F32, 4 * K, 4 * K)}, .of_cublas = 0.85},
        {MATMUL, "f64 4096^3", "matmul", .in = {IN(F64, 4 * K, 4 * K), IN(F64, 4 * K, 4 * K)}, .of_cublas = 0.7},
        {MATMUL, "bf16 4096^3", "matmul", .in = {IN(BF16, 4 * K, 4 * K), IN(BF16, 4 * K, 4 * K)}, .of_cublas = 0.9},
        {MATMUL, "bf16 4096^3, transposed b", "matmul", .in = {IN(BF16, 4 * K, 4 * K), {OF(BF16, 4 * K, 4 * K), BY(1, 0)}}, .of_cublas = 0.9},
        {MATMUL, "bf16 1024^3", "matmul", .in = {IN(BF16, K, K), IN(BF16, K, K)}, .of_cublas = 0.9},
        {MATMUL, "bf16 1 x 4096 x 14336", "matmul", .in = {IN(BF16, 1, 4096), IN(BF16, 4096, 7 * R)}, .of_cublas = 0.95},
        {MATMUL, "bf16 1 x 4096 x 14336, transposed b", "matmul", .in = {IN(BF16, 1, 4096), {OF(BF16, 7 * R, 4096), BY(1, 0)}}, .of_cublas = 0.95},
        {MATMUL, "matmul_bias_gelu bf16 16384 x 768 x 3072", "matmul_bias_gelu", .in = {IN(BF16, 8 * R, 768), IN(BF16, 768, 3072), IN(BF16, 3072)},
         .of_cublas = 0.85},
        {MATMUL, "f32 1024^3", "matmul", .in = {IN(F32, K, K), IN(F32, K, K)}},

        {SMALL, "add f32, 1024, back to back", "add", .in = {IN(F32, 1024), IN(F32, 1024)}, .over_floor = 1.15},

        {FIRST, "first add f32", "add", .in = {IN(F32, 1024), IN(F32, 1024)}},
        {FIRST, "first relu f16", "relu", .in = {IN(F16, 1024)}},
        {FIRST, "first sin f32", "sin", .in = {IN(F32, 1024)}},
        {FIRST, "first tanh f64", "tanh", .in = {IN(F64, 1024)}},
        {FIRST, "first cast f32 to f16", "cast", .in = {IN(F32, 1024)}, .out = OKL_F16},
    };
    /* clang-format on */
    memcpy(next, rows, sizeof rows);
    return next + sizeof rows / sizeof *rows;
}

double uniform(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return ldexp((double)(*state >> 11), -53);
}

static void shuffle(int64_t *items, int count, uint64_t *state) {
    for (int i = count - 1; i > 0; i--) {
        int j = (int)(uniform(state) * (i + 1));
        int64_t item = items[i];
        items[i] = items[j];
        items[j] = item;
    }
}

/* Splits log(elements) at random, so that axes of 2 and of millions both occur. The longest axis
 * takes up what the others lost to rounding. */
static void draw_shape(int64_t *shape, int rank, double elements, uint64_t *state) {
    double shares[MAX_RANK], total = 0, spare = elements / pow(2, rank), product = 1;
    int longest = 0;
    for (int i = 0; i < rank; i++) total += shares[i] = -log(1 - uniform(state));
    for (int i = 0; i < rank; i++) {
        shape[i] = llround(2 * pow(spare, shares[i] / total));
        product *= (double)shape[i];
        if (shape[i] > shape[longest]) longest = i;
    }
    shape[longest] = llround((double)shape[longest] * elements / product);
}

static bool is_sorted(const int64_t *items, int count) {
    for (int i = 1; i < count; i++)
        if (items[i - 1] > items[i]) return false;
    return true;
}

__attribute__((format(printf, 2, 3))) static void extend_name(row *r, const char *format, ...) {
    size_t used = strlen(r->name);
    va_list args;
    va_start(args, format);
    vsnprintf(r->name + used, sizeof r->name - used, format, args);
    va_end(args);
}

static row *add_permutations(row *next, int scale) {
    const okl_dtype dtypes[] = {OKL_U8, OKL_F16, OKL_F32, OKL_F64};
    uint64_t state = 1;
    for (int n = 0; n < 200; n++, next++) {
        *next = (row){.table = PERMUTATIONS, .op = "copy", .in = {{.dtype = dtypes[n % 4]}}};
        operand *x = next->in;
        int rank = 2 + n % 7;
        draw_shape(x->shape, rank, 0x1p28 / scale / (double)okl_dtype_size(x->dtype), &state);
        for (int i = 0; i < rank; i++) x->permute[i] = i;
        while (is_sorted(x->permute, rank)) shuffle(x->permute, rank, &state);
        extend_name(next, "#%03d %s ", n, okl_dtype_name(x->dtype));
        for (int i = 0; i < rank; i++) extend_name(next, "%s%" PRId64, i ? "x" : "", x->shape[i]);
        extend_name(next, " by ");
        for (int i = 0; i < rank; i++) extend_name(next, "%" PRId64, x->permute[i]);
    }
    return next;
}

/* Each power of two, and an odd length after it: by turns the next one, and one about midway. */
static row *add_lengths(row *next, int scale, const char *op, okl_dtype dtype) {
    const int64_t total = side(1 << 26, 1, scale);
    for (int step = 2; step <= 48; step++) {
        int64_t length = INT64_C(1) << step / 2;
        if (step % 2) length += step % 4 == 3 ? 1 : length / 2 - 1;
        if (length > total) break;
        *next = (row){.table = LENGTHS, .op = op, LAST};
        next->in[0] = (operand){.dtype = dtype, .shape = {total / length, length}};
        extend_name(next++, "%s %s, rows of %" PRId64, op, okl_dtype_name(dtype), length);
    }
    return next;
}

/* The tables' ops where they are hardest to make fast. */
static row *add_shapes(row *next, int scale) {
    const int64_t N = side(1 << 26, 1, scale), K = side(4096, 1, scale);
    /* clang-format off */
    const row rows[] = {
        {SHAPES, "pow_scalar f32, N/2, half below 0", "pow_scalar", .in = {IN(F32, N)}, SCALARS(3)},
        {SHAPES, "gelu f16, N", "gelu", .in = {IN(F16, 2 * N)}},
        {SHAPES, "concat u8 [N, 1], [N, 2]", "concat", .in = {IN(U8, 2 * N, 1), IN(U8, 2 * N, 2)}},
        {SHAPES, "var f32, N/2", "var", .in = {IN(F32, N)}, SCALARS(1), LAST},
        {SHAPES, "var f32 [S, S], axis 0", "var", .in = {IN(F32, 2 * K, 8192)}, SCALARS(1), .axes = OKL_AXIS(0)},
        {SHAPES, "softmax f32 [64, 2^20]", "softmax", .in = {IN(F32, 64, N / 64)}, LAST},
        {SHAPES, "softmax f64 [256, 128256]", "softmax", .in = {IN(F64, side(256, 1, scale), 128256)}, LAST},
        {SHAPES, "bf16 4 x 4096 x 11008", "matmul", .in = {IN(BF16, 4, K), IN(BF16, K, 11008)}},
        {SHAPES, "bf16 64 x 4096 x 4096", "matmul", .in = {IN(BF16, 64, K), IN(BF16, K, 4096)}},
        {SHAPES, "bf16 256 x 65536 x 256", "matmul", .in = {IN(BF16, 256, 16 * K), IN(BF16, 16 * K, 256)}},
        {SHAPES, "bf16 64 x 2^20 x 64", "matmul", .in = {IN(BF16, 64, N / 64), IN(BF16, N / 64, 64)}},
        {SHAPES, "bf16 4097^3", "matmul", .in = {IN(BF16, K + 1, 4097), IN(BF16, 4097, 4097)}},
        {SHAPES, "f32 128 x 4096 x 4096", "matmul", .in = {IN(F32, 128, K), IN(F32, K, 4096)}},
        {SHAPES, "f64 128 x 4096 x 4096", "matmul", .in = {IN(F64, 128, K), IN(F64, K, 4096)}},
    };
    /* clang-format on */
    memcpy(next, rows, sizeof rows);
    return next + sizeof rows / sizeof *rows;
}

int make_rows(row rows[MAX_ROWS], int scale) {
    row *next = add_permutations(add_tables(rows, scale), scale);
    for (int i = 0; i < 4; i++)
        next = add_lengths(next, scale, i < 2 ? "softmax" : "sum", i % 2 ? OKL_BF16 : OKL_F32);
    next = add_shapes(next, scale);
    for (row *r = rows; r < next; r++)
        for (operand *o = r->in; o < r->in + input_count(r); o++)
            if (o->low == o->high) {
                o->low = o->dtype == OKL_U8 ? 0 : -3;
                o->high = o->dtype == OKL_U8 ? 256 : 3;
            }
    return (int)(next - rows);
}

int input_count(const row *r) {
    int count = 0;
    while (count < MAX_INPUTS && r->in[count].dtype) count++;
    return count;
}

int operand_rank(const operand *o) {
    int rank = 0;
    while (o->shape[rank]) rank++;
    return rank;
}

bool is_permuted(const operand *o) {
    return o->permute[0] != o->permute[1];
}

static void print_list(FILE *file, const char *key, const int64_t *items, int count) {
    fprintf(file, ", \"%s\": [", key);
    for (int i = 0; i < count; i++) fprintf(file, "%s%" PRId64, i ? ", " : "", items[i]);
    fputc(']', file);
}

void print_row_json(FILE *file, const row *r) {
    fprintf(file, "{\"table\": \"%s\", \"name\": \"%s\", \"op\": \"%s\", \"inputs\": [",
            table_names[r->table], r->name, r->op);
    for (const operand *o = r->in; o < r->in + input_count(r); o++) {
        fprintf(file, "%s{\"dtype\": \"%s\"", o > r->in ? ", " : "", okl_dtype_name(o->dtype));
        print_list(file, "shape", o->shape, operand_rank(o));
        print_list(file, "permute", o->permute, is_permuted(o) ? operand_rank(o) : 0);
        fprintf(file, ", \"reverse\": %s, \"low\": %g, \"high\": %g}",
                o->reverse ? "true" : "false", o->low, o->high);
    }
    fprintf(file, "], \"out\": \"%s\", \"scalars\": [", r->out ? okl_dtype_name(r->out) : "");
    for (int i = 0; i < r->scalar_count; i++)
        fprintf(file, "%s%.17g", i ? ", " : "", r->scalars[i]);
    const char *axis = !r->axes ? "null" : r->axes == OKL_AXIS(0) ? "0" : "-1";
    fprintf(file, "], \"axis\": %s, \"over_floor\": %g, \"of_cublas\": %g}\n", axis, r->over_floor,
            r->of_cublas);
}
