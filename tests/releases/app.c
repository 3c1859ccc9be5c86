/* An app as it was written for release 0.1.0; leave it as it is. It runs its own ops and some of
 * the catalogue's on the device that it is given, and checks their results. With "sm_80" or the
 * like it precompiles them instead. */
#include "app.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { M = 40, K = 24, N = 72 };

static okl_context *ctx;
static int failures;
static float x[M * N], y[M * N];

#define CHECK(condition)                                                                           \
    (void)((condition) || (printf("line %d: %s\n", __LINE__, okl_last_error()), failures++))
#define RUN(call) CHECK((call) == OKL_OK)
#define F32(data, ...) okl_host(data, OKL_F32, OKL_SHAPE(__VA_ARGS__))

static bool near(double got, double wanted) {
    return fabs(got - wanted) <= 1e-5 * (1 + fabs(wanted));
}

static void per_element(void) {
    okl_tensor out = F32(y, N, M);
    RUN(app_soft_clip(ctx, &out, okl_transpose(F32(x, M, N), 0, 1), 2));
    for (int i = 0; i < M * N; i++) CHECK(near(y[i], 2 * tanh(x[i % M * N + i / M] / 2.0)));

    const int32_t a[] = {5, -7};
    const int8_t b[] = {3, 3};
    int32_t low[2];
    bool flags[2];
    okl_tensor lows = okl_host(low, OKL_I32, OKL_SHAPE(2));
    okl_tensor marks = okl_host(flags, OKL_BOOL, OKL_SHAPE(2));
    RUN(app_mixed(ctx, &lows, &marks, okl_host(a, OKL_I32, OKL_SHAPE(2)),
                  okl_host(b, OKL_I8, OKL_SHAPE(2))));
    CHECK(low[0] == 3 && low[1] == -7 && flags[0] && !flags[1]);

    okl_c64 z = {1, 2};
    okl_tensor zs = okl_host(&z, OKL_C64, OKL_SHAPE(1));
    const okl_scalar by = okl_scalar_c128(0, 1);
    RUN(okl_call(ctx, okl_find_op("turned"), &zs, 1, &zs, 1, &by, 1, 0));
    CHECK(z.re == -1 && z.im == -1);
}

static void subscripts_and_recurrences(void) {
    okl_tensor out = F32(y, M, N);
    RUN(app_laplace(ctx, &out, F32(x, M, N)));
    CHECK(near(y[0], x[1] + x[N] - 4 * x[0]));
    CHECK(near(y[N + 1], x[1] + x[N] + x[N + 2] + x[2 * N + 1] - 4 * x[N + 1]));
    RUN(app_horner(ctx, &out, F32(x, M, N), F32(((float[]){2, 0, -1}), 3)));
    for (int i = 0; i < M * N; i++) CHECK(near(y[i], 2.0 * x[i] * x[i] - 1));
    RUN(app_hermite(ctx, &out, F32(x, M, N), 3));
    for (int i = 0; i < M * N; i++) CHECK(near(y[i], (x[i] * x[i] - 3.0) * x[i]));
    CHECK(app_hermite(ctx, &out, F32(x, M, N), 1000001) == OKL_ERROR_VALUE);
}

static void requirements(void) {
    okl_tensor out = F32(y, 2);
    RUN(app_checked_log(ctx, &out, F32(((float[]){8, 0.5F}), 2), 2));
    CHECK(near(y[0], 3) && near(y[1], -1));
    CHECK(app_checked_log(ctx, &out, F32(((float[]){8, -1}), 2), 2) == OKL_ERROR_VALUE);
    CHECK(strstr(okl_last_error(), "index 1") && near(y[0], 3));
    CHECK(app_checked_log(ctx, &out, out, 1) == OKL_ERROR_VALUE);

    const okl_tensor square = F32(((float[]){1, 2, 3, 4}), 2, 2);
    const okl_tensor shut = F32(((float[]){1, 1, 0, 1}), 2, 2);
    RUN(app_checked_sum(ctx, &out, square, square, OKL_AXIS(1)));
    CHECK(app_checked_sum(ctx, &out, shut, shut, OKL_AXIS(1)) == OKL_ERROR_VALUE);
    CHECK(strstr(okl_last_error(), "index 2") && y[0] == 3 && y[1] == 7);
    out = F32(y, 2, 2);
    RUN(app_checked_product(ctx, &out, square, square, square));
    CHECK(app_checked_product(ctx, &out, shut, shut, shut) == OKL_ERROR_VALUE);
    CHECK(strstr(okl_last_error(), "index 2") && y[0] == 7 && y[3] == 22);
}

static void reducers(void) {
    const bool keep[] = {true, false, true};
    okl_tensor out = F32(y, 3);
    RUN(app_attend(ctx, &out, F32(((float[]){1, 9, 1}), 3), okl_host(keep, OKL_BOOL, OKL_SHAPE(3)),
                   OKL_AXIS(0)));
    CHECK(near(y[0], 0.5) && y[1] == 0 && near(y[2], 0.5));

    int64_t where[2] = {0};
    okl_tensor spread = F32(y, 2), product = F32(y + 2, 2);
    okl_tensor most = okl_host(where, OKL_I64, OKL_SHAPE(2));
    RUN(app_summary(ctx, &spread, &most, &product, F32(((float[]){1, -4, 3, -2}), 2, 2),
                    OKL_AXIS(0)));
    CHECK(near(y[0], 1) && near(y[1], 1) && where[0] == 1 && where[1] == 1 && y[2] == 3 &&
          y[3] == 8);
}

static void products(void) {
    okl_tensor on_device = OKL_EMPTY, out = F32(y, M, N);
    RUN(app_dense_relu(ctx, &on_device, F32(x, M, K), F32(x, K, N), F32(x, N)));
    RUN(okl_copy(ctx, &out, on_device));
    RUN(okl_free(&on_device));
    for (int i = 0; i < M * N; i++) {
        double sum = x[i % N];
        for (int k = 0; k < K; k++) sum += x[i / N * K + k] * x[k * N + i % N];
        CHECK(near(y[i], fmax(sum, 0)));
    }
    okl_tensor_f32 typed = okl_host_f32(y, OKL_SHAPE(1));
    RUN(okl_neg_f32(ctx, &typed, okl_host_f32((float[]){3}, OKL_SHAPE(1))));
    CHECK(y[0] == -3);
}

static void precompile(const char *architecture) {
    const okl_op *const ops[] = {app_op_checked_log(), app_op_hermite(), app_op_summary(),
                                 app_op_dense_relu()};
    const okl_precompile_options options = {.dtypes = 1 << OKL_F32, .minimal = true};
    const okl_status status = okl_precompile(architecture, ops, 4, &options);
    if (status == OKL_ERROR_NO_DEVICE) exit(77);
    RUN(status);
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    for (int i = 0; i < M * N; i++) x[i] = (float)(i * 7 % 17 - 8) / 4;
    RUN(app_register());
    if (!strncmp(argv[1], "sm_", 3)) {
        precompile(argv[1]);
    } else {
        if (okl_open(&ctx, argv[1]) == OKL_ERROR_NO_DEVICE) return 77;
        per_element();
        subscripts_and_recurrences();
        requirements();
        reducers();
        products();
    }
    printf("built for %d, run on %s, compiled %d\n", OKL_VERSION, okl_version(),
           (int)okl_stat(ctx, "compiled"));
    okl_close(ctx);
    return failures != 0;
}
