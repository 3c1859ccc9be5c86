/* Calls while the app records a CUDA graph, over the fake driver, which fails the test on anything
 * that would spoil a capture. tests/interop.py replays real graphs. */
#include <opkiln/opkiln.h>

#include "backends/cuda/nvrtc.h"
#include "support/fake_cuda.h"
#include "support/tensors.h"

#include "harness.h"

static okl_context *open_fake(void) {
    okl_context *on;
    install_fake_cuda();
    fake.free_bytes = 1 << 28;
    ASSERT_OK(okl_open(&on, "cuda"));
    return on;
}

TEST(a_call_that_waits_is_refused_before_it_records_anything) {
    okl_context *on = open_fake();
    float memory[8] = {0};
    okl_tensor host = okl_host(memory, OKL_F32, OKL_SHAPE(8)), fresh = OKL_EMPTY;
    okl_tensor x = unfilled(on, OKL_F32, OKL_SHAPE(8));
    const okl_tensor halves[] = {okl_slice(x, 0, 0, 4, 1), okl_slice(x, 0, 4, 8, 1)};
    const okl_tensor indices = unfilled(on, OKL_I64, OKL_SHAPE(8));
    const int64_t reserved = okl_stat(on, "bytes_reserved");
    fake.capturing = true;
    EXPECT_ERROR(okl_neg(on, &host, x), OKL_ERROR_UNSUPPORTED, "'out'", "host tensor", "graph");
    EXPECT_ERROR(okl_add(on, &x, okl_flip(x, OKL_AXIS(0)), host), OKL_ERROR_UNSUPPORTED, "'b'");
    EXPECT_ERROR(okl_take(on, &x, x, indices), OKL_ERROR_UNSUPPORTED, "require", "graph");
    EXPECT_ERROR(okl_concat(on, &host, halves, 2, 0), OKL_ERROR_UNSUPPORTED, "graph");
    EXPECT_ERROR(okl_concat(on, &fresh, &host, 1, 0), OKL_ERROR_UNSUPPORTED, "graph");
    ck_assert(okl_stat(on, "launches") == 0 && okl_stat(on, "bytes_reserved") == reserved);
    fake.capturing = false;
    okl_close(on);
}

TEST(scratch_stays_the_graphs_own) {
    if (!real_nvrtc(90)) SKIP("NVRTC is not installed");
    okl_context *on = open_fake();
    okl_tensor x = unfilled(on, OKL_F32, OKL_SHAPE(1 << 22)),
               total = unfilled(on, OKL_F32, 0, NULL);
    okl_tensor corner = okl_reshape(total, OKL_SHAPE(1, 1));
    const okl_tensor row = okl_reshape(x, OKL_SHAPE(1, -1));
    const int64_t in_use = okl_stat(on, "bytes_in_use");
    for (int call = 0; call < 3; call++) {
        /* Warm, in a graph, and outside it again: only the last needs new memory. */
        int64_t reserved[3];
        for (int round = 0; round < 3; round++) {
            fake.capturing = round == 1;
            EXPECT_OK(call == 0   ? okl_sum(on, &total, x, OKL_ALL_AXES)
                      : call == 1 ? okl_matmul(on, &corner, row, okl_transpose(row, 0, 1))
                                  : okl_copy(on, &x, okl_flip(x, OKL_AXIS(0))));
            reserved[round] = okl_stat(on, "bytes_reserved");
        }
        EXPECT(reserved[0] == reserved[1] && reserved[1] < reserved[2], "call %d", call);
    }
    ck_assert(okl_stat(on, "bytes_in_use") == in_use);
    okl_close(on);
    ck_assert_int_eq(fake.resources, 0);
}

TEST(a_first_call_can_be_captured_even_if_it_would_use_a_table) {
    if (!real_nvrtc(90)) SKIP("NVRTC is not installed");
    okl_context *on = open_fake();
    okl_tensor x = unfilled(on, OKL_F8E4M3, OKL_SHAPE(1 << 20));
    fake.capturing = true;
    EXPECT_OK(okl_gelu(on, &x, x));
    ck_assert(okl_stat(on, "launches") == 1 && fake.attributes[0].value[0] == 1);
    fake.capturing = false;
    EXPECT_OK(okl_gelu(on, &x, x));
    ck_assert_int_eq(okl_stat(on, "launches"), 3); /* the table is filled, then read */
    okl_close(on);

    fake.version = 12020;
    ASSERT_OK(okl_open(&on, "cuda"));
    x = unfilled(on, OKL_F8E4M3, OKL_SHAPE(1 << 20));
    fake.capturing = true;
    EXPECT_OK(okl_gelu(on, &x, x));
    EXPECT(fake.attributes[0].value[0] == 0, "an old driver's graph got a dependent launch");
    fake.capturing = false;
    okl_close(on);
}
