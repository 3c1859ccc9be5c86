/* okl_copy between contexts. */
#include <opkiln/opkiln.h>

#include "support/fake_cuda.h"
#include "support/faults.h"
#include "support/tensors.h"

#include "harness.h"

#include <stdlib.h>
#include <string.h>

static okl_context *opened(const char *name) {
    okl_context *on;
    ASSERT_OK(okl_open(&on, name));
    return on;
}

static okl_tensor on_context(okl_context *on, okl_tensor host) {
    okl_tensor t;
    ASSERT_OK(upload_exactly(on, &host, &t));
    return t;
}

/* The same view of a host copy of all its memory. */
static okl_tensor fetched(okl_tensor t) {
    okl_tensor whole = t, host = blank(OKL_U8, OKL_SHAPE((int64_t)t.bytes));
    whole.dtype = OKL_U8;
    whole = okl_strided(whole, OKL_SHAPE((int64_t)t.bytes), (int64_t[]){1}, 0);
    ASSERT_OK(okl_copy(t.context, &host, whole));
    t.data = host.data, t.context = NULL, t.id = 0;
    return t;
}

/* A view of that shape, in any order and direction and with gaps or none. An input may be
 * broadcast. */
static okl_tensor some_view(uint64_t *seed, okl_dtype dtype, const int64_t *shape, bool is_input) {
    int64_t sizes[3];
    const int64_t step = random_in(seed, 1, 2), margin = random_in(seed, 0, 1);
    const bool swaps = random_in(seed, 0, 2) == 0;
    for (int d = 0; d < 3; d++)
        sizes[swaps ? 2 - d : d] = is_input && random_in(seed, 0, 4) == 0 ? 1 : shape[d];
    okl_tensor t =
        noise(dtype, random_bits(seed), OKL_SHAPE(sizes[0] + margin, sizes[1], sizes[2] * step));
    t = okl_slice(okl_slice(t, 0, margin, OKL_END, 1), 2, 0, OKL_END, step);
    if (swaps) t = okl_transpose(t, 0, 2);
    return random_in(seed, 0, 3) ? t : okl_flip(t, OKL_AXIS(1));
}

static void copy_views(okl_context *from, okl_context *to, okl_context *third) {
    uint64_t seed = 17;
    for (int n = 0; n < 24; n++) {
        doing("case %d, from %s to %s", n, okl_device_name(from), okl_device_name(to));
        const int64_t shape[] = {random_in(&seed, 1, 3), random_in(&seed, 1, 5), n ? 7 : 0};
        const okl_tensor x = some_view(&seed, OKL_I16, shape, true);
        const okl_tensor wanted = some_view(&seed, OKL_I16, shape, false);
        okl_tensor source = on_context(from, x), out = on_context(to, wanted), fresh = OKL_EMPTY;
        const okl_tensor spread = okl_broadcast_in_dim(x, 3, shape, (int64_t[]){0, 1, 2});
        for (int64_t i = 0; i < count_of(&wanted); i++)
            memcpy(element(&wanted, i), element(&spread, i), 2);
        EXPECT_OK(okl_copy(n % 3 == 0 ? from : n % 3 == 1 ? to : third, &out, source));
        EXPECT_OK(okl_copy(to, &fresh, source));
        EXPECT_OK(free_exactly(&source));
        EXPECT(fresh.context == to, "the output is not of the call's context");
        if (n) EXPECT_MEMORY(fetched(out), wanted);
        if (n) EXPECT_SAME(fetched(fresh), x);
        EXPECT_OK(free_exactly(&out));
        EXPECT_OK(okl_free(&fresh));
        release_temps();
    }
    EXPECT(!okl_stat(from, "bytes_in_use") && !okl_stat(to, "bytes_in_use"), "tensors are left");
}

BACKEND_TEST(any_views_go_between_any_contexts) {
    okl_context *first = opened(device), *second = opened(device), *cpu = opened("cpu");
    copy_views(first, second, cpu);
    copy_views(first, cpu, second);
    copy_views(cpu, second, first);
    okl_context *other;
    if (!strncmp(device, "cuda", 4) && okl_open(&other, "opencl") == OKL_OK) {
        copy_views(first, other, cpu);
        copy_views(other, first, cpu);
        okl_close(other);
    }
    okl_close(first), okl_close(second), okl_close(cpu);
}

/* Each round's work is still running when the next is queued, on a device that allows it. */
BACKEND_TEST(it_is_ordered_with_the_work_of_both) {
    enum { ROUNDS = 12 };
    okl_context *from = opened(device), *to = opened(device);
    const int64_t count = strncmp(device, "cuda", 4) ? 1 << 16 : 1 << 26;
    okl_tensor x = unfilled(from, OKL_I32, 1, &count), y = unfilled(to, OKL_I32, 1, &count);
    okl_tensor total = unfilled(to, OKL_I32, 1, &count);
    ASSERT_OK(okl_fill(to, &total, 0));
    for (int round = 1; round <= ROUNDS; round++) {
        for (int i = 0; i < 4; i++) ASSERT_OK(okl_fill(from, &x, i < 3 ? -1000 : round));
        ASSERT_OK(okl_copy(round % 2 ? from : to, &y, x));
        ASSERT_OK(okl_free(&x));
        x = unfilled(from, OKL_I32, 1, &count);
        ASSERT_OK(okl_add(to, &total, total, y));
    }
    okl_tensor host = blank(OKL_I32, 1, &count);
    ASSERT_OK(okl_copy(from, &host, total));
    int64_t wrong = 0;
    for (int64_t i = 0; i < count; i++)
        wrong += ((int32_t *)host.data)[i] != ROUNDS * (ROUNDS + 1) / 2;
    ck_assert_int_eq(wrong, 0);
    release_temps();
    okl_close(from), okl_close(to);
}

/* Through the host that takes several pieces. The second context borrows the first one's memory. */
BACKEND_TEST(a_large_copy_may_overlap_its_source) {
    const int64_t count = (5 << 20) + 3;
    okl_context *first = opened(device), *second = NULL;
    if (!strncmp(device, "opencl", 6))
        ASSERT_OK(okl_open_opencl(&second, okl_native(first)));
    else
        second = opened(device);
    okl_tensor host = noise(OKL_I32, 5, 1, &count), x = OKL_EMPTY;
    ASSERT_OK(okl_copy(first, &x, host));
    okl_tensor later =
        okl_slice(okl_wrap(second, x.data, x.bytes, OKL_I32, 1, &count), 0, 4, OKL_END, 1);
    ASSERT_OK(okl_copy(second, &later, okl_slice(x, 0, 0, -4, 1)));
    okl_tensor got = blank(OKL_I32, OKL_SHAPE(count - 4));
    ASSERT_OK(okl_copy(second, &got, later));
    ck_assert(memcmp(got.data, host.data, got.bytes) == 0);
    release_temps();
    okl_close(second), okl_close(first);
}

BACKEND_TEST(mistakes_are_refused_and_nothing_is_written) {
    okl_context *from = opened(device), *to = opened(device), *closed = opened(device);
    const okl_tensor before = counting(OKL_F32, OKL_SHAPE(4));
    okl_tensor out = on_context(to, before), fresh = OKL_EMPTY, bytes = {.dtype = OKL_I8};
    okl_tensor x = unfilled(from, OKL_F32, OKL_SHAPE(4)), freed = x;
    const okl_tensor stale = unfilled(closed, OKL_F32, OKL_SHAPE(4));
    okl_close(closed);
    EXPECT_ERROR(okl_copy(to, &out, okl_slice(x, 0, 0, 3, 1)), OKL_ERROR_SHAPE, "copy: ", "[3]");
    EXPECT_ERROR(okl_copy(to, &out, okl_view_as(x, OKL_I32)), OKL_ERROR_DTYPE, "copy: ", "i32");
    EXPECT_ERROR(okl_copy(to, &bytes, x), OKL_ERROR_DTYPE, "copy: ", "i8");
    EXPECT_ERROR(okl_copy(from, &out, stale), OKL_ERROR_ARGUMENT, "'x'", "closed");
    EXPECT_ERROR(okl_copy(closed, &out, x), OKL_ERROR_ARGUMENT, "closed");
    EXPECT_ERROR(okl_neg(to, &out, x), OKL_ERROR_ARGUMENT, "another context", "okl_copy");
    okl_op own = *okl_op_copy();
    EXPECT_ERROR(okl_call(to, &own, &out, 1, &x, 1, NULL, 0, 0), OKL_ERROR_ARGUMENT, "another");
    for (int i = 0; i < 2; i++) {
        okl_graph *graph;
        ASSERT_OK(okl_record(i ? from : to));
        EXPECT_ERROR(okl_copy(to, &out, x), OKL_ERROR_UNSUPPORTED, "between contexts", "recording");
        EXPECT_ERROR(okl_copy(from, &fresh, out), OKL_ERROR_UNSUPPORTED, "recording");
        ASSERT_OK(okl_record_end(i ? from : to, &graph));
        EXPECT_OK(okl_replay(graph));
        okl_graph_free(graph);
    }
    ASSERT_OK(okl_free(&freed));
    EXPECT_ERROR(okl_copy(to, &out, x), OKL_ERROR_ARGUMENT, "'x'", "freed");
    EXPECT(!fresh.data && !bytes.data && !okl_stat(from, "bytes_in_use"), "it allocated");
    EXPECT_SAME(fetched(out), before);
    EXPECT_OK(free_exactly(&out));
    release_temps();
    okl_close(from), okl_close(to);
}

static void install_two_gpus(void) {
    install_fake_cuda();
    install_fake_nvrtc();
    add_fake_gpu();
}

TEST(between_gpus_it_goes_by_events_and_not_through_the_host) {
    for (int has_peers = 0; has_peers < 2; has_peers++) {
        install_two_gpus();
        fake.has_peers = has_peers;
        okl_context *from = opened("cuda:1"), *to = opened("cuda:0");
        okl_tensor x = unfilled(from, OKL_F32, OKL_SHAPE(3, 4)), out = OKL_EMPTY;
        for (int i = 0; i < 12; i++) ((float *)x.data)[i] = (float)i;
        for (int i = 0; i < 2; i++) ASSERT_OK(okl_copy(to, &out, okl_slice(x, 0, 1, 3, 1)));
        ck_assert_mem_eq(out.data, (float *)x.data + 4, 8 * sizeof(float));
        ck_assert_str_eq(fake.order, "r1w0c0r0w1r1w0c0r0w1");
        ck_assert(fake.waits == 0 && fake.launches == 0 && fake.peers_enabled == has_peers);
        fake.capturing = true;
        EXPECT_ERROR(okl_copy(to, &out, okl_slice(x, 0, 1, 3, 1)), OKL_ERROR_UNSUPPORTED,
                     "captured");
        fake.capturing = false;
        okl_close(from), okl_close(to);
        ck_assert(fake.resources == 0 && fake.depth == 0);
    }
}

TEST(each_failure_between_gpus_leaves_nothing_behind) {
    install_two_gpus();
    fake.has_peers = true;
    fake.failure = 999;
    int call = 1, errors = 0;
    do {
        okl_context *from = opened("cuda:1"), *to = opened("cuda:0");
        okl_tensor x = unfilled(from, OKL_F32, OKL_SHAPE(8, 8)), out = OKL_EMPTY;
        faults = (struct faults){HOST_MEMORY | DRIVER, call++, .lasting = false};
        const okl_status status = okl_copy(to, &out, okl_transpose(okl_slice(x, 1, 0, 4, 1), 0, 1));
        faults.kinds = 0;
        errors += status != OKL_OK;
        EXPECT((status == OKL_OK) == (out.data != NULL), "call %d: %s", call, okl_last_error());
        okl_free(&out), okl_free(&x);
        EXPECT(!okl_stat(from, "bytes_in_use") && !okl_stat(to, "bytes_in_use"),
               "tensors are left");
        okl_close(from), okl_close(to);
        EXPECT(fake.resources == 0 && fake.depth == 0, "call %d (%s) leaked", call, faults.struck);
    } while (faults.struck);
    ck_assert_int_gt(errors, 10);
}
