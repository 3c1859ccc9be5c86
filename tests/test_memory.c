/* The pool, and what makes a tensor stale. */
#include "device/context.h"
#include "device/tensor.h"
#include "harness.h"

#include <pthread.h>

static okl_status check(okl_context *on, okl_tensor t) {
    okl_extent extent;
    return okl__check_tensor(on, &t, &extent);
}

static okl_context *open_device(const char *name) {
    okl_context *opened;
    ASSERT_OK(okl_open(&opened, name));
    return opened;
}

static okl_tensor bytes_on(okl_context *on, int64_t count) {
    okl_tensor t = OKL_EMPTY;
    EXPECT_OK(okl_alloc(on, &t, OKL_U8, OKL_SHAPE(count)));
    return t;
}

DEVICE_TEST(bytes_go_there_and_back) {
    okl_tensor t = bytes_on(ctx, 16);
    char back[7] = "";
    ASSERT_OK(ctx->backend->upload(ctx, t.data, 0, "0123456789abcdef", 16));
    ASSERT_OK(ctx->backend->upload(ctx, t.data, 5, "XY", 2));
    ASSERT_OK(ctx->backend->upload(ctx, t.data, 16, NULL, 0));
    ASSERT_OK(ctx->backend->download(ctx, back, t.data, 3, 6));
    ck_assert_str_eq(back, "34XY78");
    ck_assert(!ctx->target.flat || (uintptr_t)t.data % 64 == 0);
    ASSERT_OK(okl_free(&t));
    ck_assert(okl__is_empty(&t));
}

DEVICE_TEST(no_elements_and_rank_0) {
    okl_tensor none, one;
    ASSERT_OK(okl_alloc(ctx, &none, OKL_F64, OKL_SHAPE(3, 0)));
    ASSERT_OK(okl_alloc(ctx, &one, OKL_C128, 0, NULL));
    ck_assert(none.bytes == 0 && one.bytes == 16 && !okl__is_empty(&none));
    EXPECT_OK(check(ctx, none));
    EXPECT_OK(check(ctx, one));
    EXPECT_OK(okl_free(&none));
    EXPECT_OK(okl_free(&one));
    EXPECT_OK(okl_free(&one));
}

DEVICE_TEST(refused_allocations_change_nothing) {
    const int64_t before = okl_stat(ctx, "bytes_in_use"), big = INT64_C(1) << 32;
    okl_tensor t = OKL_EMPTY;
    EXPECT_ERROR(okl_alloc(ctx, &t, OKL_U8, OKL_SHAPE(big, big)), OKL_ERROR_SHAPE, "4294967296");
    EXPECT_ERROR(okl_alloc(ctx, &t, OKL_U8, OKL_SHAPE(2, -1)), OKL_ERROR_SHAPE, "[2, -1]");
    EXPECT_ERROR(okl_alloc(ctx, &t, OKL_U8, 17, t.shape), OKL_ERROR_SHAPE, "rank 17");
    EXPECT_ERROR(okl_alloc(ctx, &t, (okl_dtype)99, 0, NULL), OKL_ERROR_DTYPE, "99");
    EXPECT_ERROR(okl_alloc(ctx, NULL, OKL_U8, 0, NULL), OKL_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(okl_alloc(NULL, &t, OKL_U8, 0, NULL), OKL_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(okl_alloc(ctx, &t, OKL_U8, OKL_SHAPE(big << 12)), OKL_ERROR_MEMORY,
                 "17592186044416 bytes");
    ck_assert(okl__is_empty(&t) && okl_stat(ctx, "bytes_in_use") == before);
    t = bytes_on(ctx, 100);
    EXPECT_OK(okl_free(&t));
}

DEVICE_TEST(freed_memory_is_refused_even_once_reused) {
    okl_tensor t = bytes_on(ctx, 1000), view = okl_slice(t, 0, 1, 9, 2);
    ASSERT_OK(okl_free(&t));
    t = bytes_on(ctx, 1000);
    ck_assert(t.data == view.data && t.id != view.id);
    EXPECT_ERROR(check(ctx, view), OKL_ERROR_ARGUMENT, "freed");
    EXPECT_ERROR(okl_free(&view), OKL_ERROR_ARGUMENT, "freed");
    EXPECT_OK(check(ctx, t));
    view = okl_transpose(t, 0, 5);
    EXPECT_OK(okl_free(&view));
    EXPECT_ERROR(check(ctx, t), OKL_ERROR_ARGUMENT, "freed");
}

DEVICE_TEST(forged_and_borrowed_tensors) {
    okl_tensor t = bytes_on(ctx, 1000), forged = t;
    forged.bytes++;
    EXPECT_ERROR(check(ctx, forged), OKL_ERROR_ARGUMENT, "allocation");
    forged = t, forged.data = &forged;
    EXPECT_ERROR(okl_free(&forged), OKL_ERROR_ARGUMENT, "allocation");
    forged = t, forged.id = UINT64_MAX;
    EXPECT_ERROR(check(ctx, forged), OKL_ERROR_ARGUMENT, "freed");

    okl_tensor borrowed = okl_wrap(ctx, t.data, 1000, OKL_F32, OKL_SHAPE(10));
    okl_extent own, lent;
    ASSERT_OK(okl__check_tensor(ctx, &t, &own));
    ASSERT_OK(okl__check_tensor(ctx, &borrowed, &lent));
    ck_assert(own.place.space == lent.place.space && own.place.start == lent.place.start);
    EXPECT_ERROR(okl_free(&borrowed), OKL_ERROR_ARGUMENT, "borrowed");
    EXPECT_ERROR(check(ctx, okl_wrap(ctx, t.data, 39, OKL_F32, OKL_SHAPE(10))), OKL_ERROR_ARGUMENT,
                 "more bytes");
    EXPECT_ERROR(check(ctx, okl_wrap(NULL, t.data, 4, OKL_F32, 0, NULL)), OKL_ERROR_ARGUMENT,
                 "context");
    EXPECT_ERROR(okl_free(NULL), OKL_ERROR_ARGUMENT, "NULL");
    EXPECT_OK(okl_free(&t));
}

DEVICE_TEST(other_and_closed_contexts_are_refused) {
    okl_context *other = open_device(device);
    okl_tensor t = bytes_on(other, 8);
    const okl_tensor borrowed = okl_wrap(other, t.data, 8, OKL_U8, OKL_SHAPE(8));
    EXPECT_ERROR(check(ctx, t), OKL_ERROR_ARGUMENT, "another context");
    okl_close(other);
    other = open_device(device);
    bytes_on(other, 8);
    EXPECT_ERROR(check(other, t), OKL_ERROR_ARGUMENT, "closed");
    EXPECT_ERROR(check(other, borrowed), OKL_ERROR_ARGUMENT, "closed");
    EXPECT_ERROR(okl_free(&t), OKL_ERROR_ARGUMENT, "closed");
    okl_close(other);
}

TEST(a_new_context_at_the_same_address_refuses_old_tensors) {
    okl_context *on = open_device("cpu");
    okl_tensor old = bytes_on(on, 8);
    do {
        okl_close(on);
        EXPECT_OK(okl_open(&on, "cpu"));
    } while (on != old.context);
    bytes_on(on, 8);
    EXPECT_ERROR(check(on, old), OKL_ERROR_ARGUMENT, "closed");
    EXPECT_ERROR(okl_free(&old), OKL_ERROR_ARGUMENT, "closed");
    okl_close(on);
}

TEST(sizes_round_up_little_and_are_reused) {
    for (int64_t size = 1; size < 1 << 26; size += size / 7 + 1) {
        okl_context *on = open_device("cpu");
        okl_tensor t = bytes_on(on, size);
        const int64_t reserved = okl_stat(on, "bytes_reserved");
        ck_assert(reserved >= size && reserved % 256 == 0 && reserved < size + size / 32 + 256);
        ck_assert_int_eq(okl_stat(on, "bytes_in_use"), size);
        okl_free(&t);
        ck_assert(okl_stat(on, "bytes_in_use") == 0 && okl_stat(on, "peak_bytes") == size);
        bytes_on(on, size);
        ck_assert_int_eq(okl_stat(on, "bytes_reserved"), reserved);
        okl_close(on);
    }
}

TEST(the_cache_is_bounded_under_changing_sizes) {
    okl_context *on = open_device("cpu");
    okl_tensor held[8] = {OKL_EMPTY};
    uint64_t seed = 6;
    for (int round = 0; round < 200000; round++) {
        okl_tensor *t = &held[random_in(&seed, 0, COUNT(held) - 1)];
        okl_free(t);
        *t = bytes_on(on, random_in(&seed, 0, INT64_C(1) << random_in(&seed, 0, 22)));
        EXPECT(okl_stat(on, "bytes_reserved") <= 4 * okl_stat(on, "peak_bytes") + (17 << 20),
               "round %d", round);
    }
    okl_close(on);
}

DEVICE_TEST(trimming_gives_back_all_that_is_idle) {
    okl_context *on = open_device(device);
    okl_tensor idle = bytes_on(on, 1 << 20), kept = bytes_on(on, 4096);
    ASSERT_OK(okl_free(&idle));
    ck_assert_int_eq(okl_stat(on, "bytes_reserved"), (1 << 20) + 4096);
    for (int again = 0; again < 2; again++) EXPECT_OK(okl_trim(on));
    ck_assert_int_eq(okl_stat(on, "bytes_reserved"), 4096);
    EXPECT_OK(check(on, kept));
    okl_close(on);
    EXPECT_ERROR(okl_trim(on), OKL_ERROR_ARGUMENT, "closed");
}

static okl_status refuse(okl_context *on, size_t bytes, void **data) {
    (void)on, (void)bytes, (void)data;
    return OKL_ERROR_MEMORY;
}

static void *come_and_go(void *done) {
    for (int i = 0; i < 2000; i++) {
        okl_context *on;
        okl_tensor t;
        if (EXPECT_OK(okl_open(&on, "cpu")) && EXPECT_OK(okl_alloc(on, &t, OKL_U8, OKL_SHAPE(999))))
            EXPECT_OK(okl_free(&t));
        okl_close(on);
    }
    *(atomic_bool *)done = true;
    return NULL;
}

TEST(a_context_may_close_while_it_gives_way) {
    okl_context *on = open_device("cpu");
    okl_backend full_up = *on->backend;
    full_up.alloc = refuse;
    on->backend = &full_up;
    atomic_bool done = false;
    pthread_t thread;
    okl_tensor t;
    ck_assert_int_eq(pthread_create(&thread, NULL, come_and_go, &done), 0);
    while (!done)
        EXPECT_ERROR(okl_alloc(on, &t, OKL_U8, OKL_SHAPE(1)), OKL_ERROR_MEMORY, "1 bytes");
    pthread_join(thread, NULL);
    okl_close(on);
}

TEST(many_tensors_live_at_once) {
    static okl_tensor tensors[10000];
    okl_context *on = open_device("cpu");
    for (int i = 0; i < COUNT(tensors); i++) tensors[i] = bytes_on(on, 1);
    for (int i = 0; i < COUNT(tensors); i++) EXPECT_OK(okl_free(&tensors[i]));
    ck_assert_int_eq(okl_stat(on, "bytes_in_use"), 0);
    okl_close(on);
}

static void *churn(void *unused) {
    for (uint64_t round = 0; round < 200; round++) {
        okl_tensor t = bytes_on(ctx, 8 + 100 * (int64_t)(round % 7));
        uint64_t sent = (uintptr_t)&t + round, got = 0;
        EXPECT_OK(ctx->backend->upload(ctx, t.data, 0, &sent, 8));
        EXPECT_OK(check(ctx, t));
        EXPECT_OK(ctx->backend->download(ctx, &got, t.data, 0, 8));
        EXPECT(got == sent, "two threads were given one block");
        EXPECT_OK(okl_free(&t));
    }
    return unused;
}

DEVICE_TEST(threads_share_the_pool) {
    const int64_t before = okl_stat(ctx, "bytes_in_use");
    pthread_t threads[8];
    for (int i = 0; i < COUNT(threads); i++) pthread_create(&threads[i], NULL, churn, NULL);
    for (int i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
    ck_assert_int_eq(okl_stat(ctx, "bytes_in_use"), before);
}
