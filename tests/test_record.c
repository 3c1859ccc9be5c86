/* okl_record and okl_replay. A recording takes the calls of all threads, so a sweep opens a context
 * of its own. */
#include <opkiln/opkiln.h>

#include "base/error.h"
#include "device/context.h"
#include "spec.h"
#include "support/children.h"
#include "support/fake_cuda.h"
#include "support/faults.h"
#include "support/workloads.h"

#include <pthread.h>
#include <string.h>

static okl_graph *recorded(okl_context *on) {
    okl_graph *graph;
    EXPECT_OK(okl_record_end(on, &graph));
    return graph;
}

static void replay_and_free(okl_graph *graph) {
    EXPECT_OK(okl_replay(graph));
    okl_graph_free(graph);
}

static int64_t in_use(okl_context *on) {
    return okl_stat(on, "bytes_in_use");
}

/* In the pool's memory, which a test's temps need not be. */
static okl_tensor filled(okl_context *on, int64_t count, double value) {
    okl_tensor t = unfilled(on, OKL_F32, OKL_SHAPE(count));
    EXPECT_OK(okl_fill(on, &t, value));
    return t;
}

static void expect_all(okl_tensor t, real value) {
    const okl_tensor got = to_host(t);
    const int64_t count = count_of(&got);
    for (int64_t i = 0; i < count; i += count / 1000 + 1)
        if (!EXPECT(value_at(&got, i) == value, "%Lg, not %Lg", value_at(&got, i), value)) break;
}

DEVICE_TEST(calls_are_kept_and_each_replay_runs_them) {
    okl_tensor x = to_device(LIST(OKL_F32, 1, 2, 3)), y = to_device(LIST(OKL_F32, 0, 0, 0));
    int64_t before = okl_stat(ctx, "launches");
    ASSERT_OK(okl_record(ctx));
    EXPECT_OK(okl_add(ctx, &y, y, x));
    EXPECT_OK(okl_add(ctx, &y, y, y));
    okl_graph *graph = recorded(ctx);
    ck_assert_int_eq(okl_stat(ctx, "launches"), before);
    EXPECT_VALUES(y, 0, 0, 0);
    before = okl_stat(ctx, "launches");
    EXPECT_OK(okl_replay(graph));
    ck_assert_int_eq(okl_stat(ctx, "launches"), before + 2);
    EXPECT_VALUES(y, 2, 4, 6);
    EXPECT_OK(okl_add(ctx, &x, x, x));
    replay_and_free(graph);
    EXPECT_VALUES(y, 8, 16, 24);
    release_temps();
}

static okl_status put(okl_context *on, const okl_tensor *to, const okl_tensor *host) {
    return on->backend->upload(on, to->data, 0, host->data, host->bytes);
}

/* The inputs hold junk while the call is recorded, and its output before each replay. */
static void replay_errand(okl_context *on, const errand *e, okl_tensor *out, okl_tensor *ins) {
    const okl_tensor *start = e->start.data ? &e->start : &e->out;
    const bool overlapped = e->w->flags & OVERLAPPED;
    okl_tensor *result = overlapped ? ins : out, read[MOST_INPUTS];
    for (int i = 0; i < e->count; i++) {
        okl_tensor junk = e->ins[i];
        junk.data = blank(OKL_U8, OKL_SHAPE((int64_t)junk.bytes)).data;
        EXPECT_OK(upload_exactly(on, &junk, &ins[i]));
        read[i] = overlapped ? okl_flip(ins[i], OKL_ALL_AXES) : ins[i];
    }
    if (!(e->w->flags & FRESH)) EXPECT_OK(upload_exactly(on, start, out));
    EXPECT_OK(okl_record(on));
    const okl_status status = call_errand(on, e, result, read);
    okl_graph *graph = recorded(on);
    EXPECT(okl_stat(on, "launches") == 0, "something ran");
    const bool waits = strstr(e->w->op, "embedding");
    if (waits) EXPECT_ERROR(status, OKL_ERROR_UNSUPPORTED, "require");
    for (int round = 0; round < 2 && !waits && EXPECT_OK(status); round++) {
        memset(e->out.data, 0xFF, e->out.bytes);
        EXPECT_OK(put(on, out, start));
        for (int i = 0; i < e->count; i++) EXPECT_OK(put(on, &ins[i], &e->ins[i]));
        EXPECT_OK(okl_replay(graph));
        EXPECT_OK(on->backend->download(on, e->out.data, result->data, 0, e->out.bytes));
        expect_errand_right(e);
    }
    okl_graph_free(graph);
}

SWEEP(every_path_with_no_warm_up, workload_count) {
    if (!supported(workloads[item].dtype)) SKIP("no fp64");
    if (is_simulated() && workloads[item].flags & LARGE) SKIP("too large");
    const errand e = prepare_errand(item);
    okl_context *on;
    okl_tensor out = OKL_EMPTY, ins[MOST_INPUTS] = {OKL_EMPTY};
    if (!EXPECT_OK(okl_open(&on, device))) return;
    replay_errand(on, &e, &out, ins);
    for (int i = 0; i < e.count; i++) EXPECT_OK(free_exactly(&ins[i]));
    EXPECT_OK(free_exactly(&out));
    EXPECT(in_use(on) == 0, "memory is left in use");
    okl_close(on);
    release_temps();
}

KERNEL_TEST(sorts_joins_and_ops_of_several_passes) {
    okl_tensor x = to_device(okl_reshape(LIST(OKL_F32, 0, 0, 0, 0), OKL_SHAPE(2, 2)));
    okl_tensor best = OKL_EMPTY, where = OKL_EMPTY, cube = OKL_EMPTY, both = OKL_EMPTY;
    ASSERT_OK(okl_record(ctx));
    EXPECT_OK(okl_topk(ctx, &best, &where, x, 1, 1, true));
    EXPECT_OK(okl_sort(ctx, &x, NULL, x, 0, false)); /* through a copy, as its rows have gaps */
    EXPECT_OK(spec_chained(ctx, &cube, x, x, x));
    EXPECT_OK(okl_concat(ctx, &both, (okl_tensor[]){x, cube}, 2, 0));
    const okl_tensor swapped[] = {okl_slice(both, 0, 2, 4, 1), okl_slice(both, 0, 0, 2, 1)};
    EXPECT_OK(okl_concat(ctx, &both, swapped, 2, 0));
    okl_graph *graph = recorded(ctx);
    EXPECT_OK(okl_copy(ctx, &x, okl_reshape(LIST(OKL_F32, 3, 2, 1, 4), OKL_SHAPE(2, 2))));
    replay_and_free(graph);
    EXPECT_VALUES(best, 3, 4);
    EXPECT_VALUES(where, 0, 1);
    EXPECT_VALUES(both, 37, 54, 81, 118, 1, 2, 3, 4);
    okl_free(&best), okl_free(&where), okl_free(&cube), okl_free(&both);
    release_temps();
}

/* On a GPU a product may load its weights before the kernel ahead has ended, if that one cannot
 * write them. Here it does, or does through borrowed memory, or the one before it does. */
SWEEP(a_product_sees_weights_that_were_just_written, sampling() ? 1 : 3) {
    enum { ROWS = 2048, DEPTH = 256, ROUNDS = 8 };
    const int64_t rows = strcmp(device, "cuda") ? 8 : ROWS;
    const okl_tensor sums = to_device(blank(OKL_BF16, OKL_SHAPE(ROUNDS, rows)));
    okl_tensor x, w;
    EXPECT_OK(okl_alloc(ctx, &x, OKL_BF16, OKL_SHAPE(1, DEPTH)));
    EXPECT_OK(okl_alloc(ctx, &w, OKL_BF16, OKL_SHAPE(rows, DEPTH)));
    okl_tensor written = item == 1 ? okl_wrap(ctx, w.data, w.bytes, w.dtype, 2, w.shape) : w;
    EXPECT_OK(okl_record(ctx));
    EXPECT_OK(okl_fill(ctx, &x, 1));
    for (int i = 0; i < ROUNDS; i++) {
        okl_tensor row = okl_slice(sums, 0, i, i + 1, 1);
        EXPECT_OK(okl_fill(ctx, &written, i + 1));
        if (item == 2) EXPECT_OK(okl_fill(ctx, &x, 1));
        EXPECT_OK(okl_gated_linear(ctx, &row, x, w, w));
    }
    okl_graph *graph = recorded(ctx);
    EXPECT_OK(okl_replay(graph));
    replay_and_free(graph);
    for (int i = 0; i < ROUNDS; i++) {
        const real sum = DEPTH * (i + 1); /* which silu leaves as it is */
        expect_all(okl_slice(sums, 0, i, i + 1, 1), sum * sum);
    }
    okl_free(&x), okl_free(&w);
    release_temps();
}

DEVICE_TEST(a_call_that_waits_or_fails_adds_nothing) {
    okl_tensor x = to_device(LIST(OKL_F32, 1, 2)), host = LIST(OKL_F32, 7, 8), fresh = OKL_EMPTY;
    const okl_tensor at = to_device(LIST(OKL_I64, 1, 0));
    const okl_status waits = OKL_ERROR_UNSUPPORTED;
    ASSERT_OK(okl_record(ctx));
    okl_graph *empty = recorded(ctx);
    ASSERT_OK(okl_record(ctx));
    EXPECT_OK(okl_add(ctx, &x, x, x));
    EXPECT_ERROR(okl_sync(ctx), waits, "okl_sync", "recorded");
    EXPECT_ERROR(okl_trim(ctx), waits, "okl_trim", "recorded");
    EXPECT_ERROR(okl_copy(ctx, &host, x), waits, "'out'", "host tensor", "recorded");
    EXPECT_ERROR(okl_copy(ctx, &x, host), waits, "'x'", "host tensor");
    EXPECT_ERROR(okl_take(ctx, &x, x, at), waits, "take", "require");
    EXPECT_ERROR(spec_looked_up(ctx, &fresh, x, at), waits, "require");
    EXPECT_ERROR(okl_concat(ctx, &fresh, &host, 1, 0), waits, "concat", "host tensor");
    EXPECT_ERROR(okl_concat(ctx, &host, &x, 1, 0), waits, "host tensor");
    EXPECT_ERROR(okl_sort(ctx, &fresh, NULL, host, 0, false), waits, "sort", "host tensor");
    EXPECT_ERROR(okl_topk(ctx, &host, NULL, x, 2, 0, true), waits, "topk", "host tensor");
    EXPECT_ERROR(okl_replay(empty), waits, "okl_replay", "recording");
    EXPECT_ERROR(okl_record(ctx), OKL_ERROR_ARGUMENT, "already");
    EXPECT_ERROR(okl_record_end(ctx, NULL), OKL_ERROR_ARGUMENT, "NULL");
    okl_tensor misfit = unfilled(ctx, OKL_F32, OKL_SHAPE(3));
    EXPECT_ERROR(okl_add(ctx, &x, x, misfit), OKL_ERROR_SHAPE, "add");
    EXPECT_OK(okl_add(ctx, &x, x, x));
    okl_graph *graph = recorded(ctx);
    EXPECT_OK(okl_free(&misfit));
    replay_and_free(graph);
    replay_and_free(empty);
    EXPECT_VALUES(x, 4, 8);
    EXPECT_VALUES(host, 7, 8);
    ck_assert(!fresh.data);
    release_temps();
}

DEVICE_TEST(bad_arguments) {
    okl_graph *graph = (okl_graph *)&graph;
    EXPECT_ERROR(okl_record(NULL), OKL_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(okl_record_end(NULL, &graph), OKL_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(okl_record_end(ctx, &graph), OKL_ERROR_ARGUMENT, "not recording");
    ck_assert(!graph);
    EXPECT_ERROR(okl_replay(NULL), OKL_ERROR_ARGUMENT, "NULL");
    okl_graph_free(NULL);
}

DEVICE_TEST(a_freed_tensor_ends_the_replays) {
    for (int way = 0; way < 4; way++) {
        doing("way %d", way);
        okl_tensor t[] = {filled(ctx, 3, 1), filled(ctx, 3, 2), OKL_EMPTY};
        ASSERT_OK(okl_record(ctx));
        EXPECT_OK(okl_add(ctx, &t[0], t[0], t[0]));
        EXPECT_OK(okl_concat(ctx, &t[2], &t[1], 1, 0));
        if (way == 3) EXPECT_OK(okl_free(&t[1]));
        okl_graph *graph = recorded(ctx);
        if (way < 3) EXPECT_OK(okl_free(&t[way]));
        okl_tensor heir = filled(ctx, 3, 9);
        EXPECT_ERROR(okl_replay(graph), OKL_ERROR_ARGUMENT, "freed",
                     way ? "call 2 (concat)" : "call 1 (add)");
        expect_all(heir, 9);
        if (way) expect_all(t[0], 1);
        okl_graph_free(graph);
        okl_free(&heir), okl_free(&t[0]), okl_free(&t[1]), okl_free(&t[2]);
    }
    release_temps();
}

KERNEL_TEST(scratch_is_not_reused_under_a_graph) {
    const int64_t count = is_simulated() ? 1 << 16 : 1 << 24;
    okl_tensor ones = filled(ctx, count, 1), total = OKL_EMPTY, others[2][17];
    EXPECT_OK(okl_trim(ctx));
    ASSERT_OK(okl_record(ctx));
    EXPECT_OK(okl_sum(ctx, &total, ones, OKL_ALL_AXES));
    EXPECT_OK(okl_copy(ctx, &ones, okl_flip(ones, OKL_AXIS(0))));
    okl_graph *graph = NULL;
    /* Of every size that scratch may have: allocated in the recording, and after it. */
    for (int after = 0; after < 2; after++) {
        for (int i = 0; i < COUNT(*others); i++)
            others[after][i] = unfilled(ctx, OKL_F32, OKL_SHAPE(i ? 4 << i : count));
        if (!after) graph = recorded(ctx);
    }
    okl_tensor *const first = *others, *const end = first + 2 * COUNT(*others);
    for (okl_tensor *t = first; t < end; t++) EXPECT_OK(okl_fill(ctx, t, 5));
    EXPECT_OK(okl_trim(ctx));
    EXPECT_OK(okl_replay(graph));
    EXPECT_VALUES(total, count);
    for (okl_tensor *t = first; t < end; t++) {
        expect_all(*t, 5);
        EXPECT_OK(okl_free(t));
    }
    replay_and_free(graph); /* it used none of them */
    okl_free(&ones), okl_free(&total);
    release_temps();
}

DEVICE_TEST(calls_share_their_scratch_and_temporaries) {
    enum { LENGTH = 1024, BYTES = 4 * LENGTH, ROUNDS = 100 };
    okl_tensor x = filled(ctx, LENGTH, 0), one = filled(ctx, LENGTH, 1);
    const int64_t before = in_use(ctx);
    ASSERT_OK(okl_record(ctx));
    okl_tensor own = unfilled(ctx, OKL_F32, OKL_SHAPE(LENGTH));
    EXPECT_OK(okl_add(ctx, &own, one, one));
    for (int i = 0; i < ROUNDS; i++) {
        okl_tensor sum = OKL_EMPTY;
        EXPECT_OK(okl_add(ctx, &sum, x, own));
        EXPECT_OK(okl_add(ctx, &x, sum, one));
        const okl_tensor stale = sum;
        EXPECT_OK(okl_free(&sum));
        EXPECT_ERROR(okl_add(ctx, &x, stale, one), OKL_ERROR_ARGUMENT, "freed");
        EXPECT_OK(okl_copy(ctx, &x, okl_flip(x, OKL_AXIS(0))));
    }
    EXPECT_OK(okl_free(&own));
    okl_graph *graph = recorded(ctx);
    ck_assert_int_eq(in_use(ctx), before + 2 * (int64_t)BYTES);
    okl_tensor other = filled(ctx, LENGTH, 7);
    EXPECT_OK(okl_replay(graph));
    replay_and_free(graph);
    expect_all(x, 2 * 3 * ROUNDS);
    expect_all(other, 7);
    okl_free(&other);
    ck_assert_int_eq(in_use(ctx), before);
    okl_free(&x), okl_free(&one);
    release_temps();
}

DEVICE_TEST(calls_of_many_sizes_hold_little_more_than_the_largest) {
    enum { SIZES = 200, STEP = 256, LARGEST = 4 * SIZES * STEP };
    okl_tensor x = unfilled(ctx, OKL_F32, OKL_SHAPE((int64_t)SIZES * STEP));
    for (int growing = 0; growing < 2; growing++) {
        EXPECT_OK(okl_trim(ctx));
        const int64_t before = okl_stat(ctx, "bytes_reserved");
        ASSERT_OK(okl_record(ctx));
        for (int64_t n = 0; n < SIZES; n++) {
            okl_tensor part = okl_slice(x, 0, 0, STEP * (growing ? n + 1 : SIZES - n), 1);
            EXPECT_OK(okl_copy(ctx, &part, okl_flip(part, OKL_AXIS(0))));
        }
        okl_graph *graph = recorded(ctx);
        ck_assert_int_le(okl_stat(ctx, "bytes_reserved") - before, 5 * (int64_t)LARGEST);
        okl_graph_free(graph);
    }
    okl_free(&x);
}

typedef struct {
    okl_tensor x, one;
    okl_graph *graph;
} share;

enum { THREADS = 4, CALLS = 50 };

static void *call_or_replay(void *argument) {
    share *s = argument;
    for (int i = 0; i < CALLS; i++)
        EXPECT_OK(s->graph ? okl_replay(s->graph)
                           : okl_add(ctx, &s->x, okl_flip(s->x, OKL_AXIS(0)), s->one));
    return NULL;
}

/* Threads are in calls as recordings begin and end. Each call must run then, or be kept whole. */
DEVICE_TEST(threads_call_and_replay_together) {
    okl_tensor one = filled(ctx, 64, 1);
    share shares[THREADS];
    pthread_t threads[THREADS];
    okl_graph *graphs[CALLS];
    for (int i = 0; i < THREADS; i++) shares[i] = (share){filled(ctx, 64, 0), one, NULL};
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, call_or_replay, &shares[i]);
    for (int n = 0; n < CALLS; n++) {
        EXPECT_OK(okl_record(ctx));
        usleep(20);
        graphs[n] = recorded(ctx);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int n = 0; n < CALLS; n++) replay_and_free(graphs[n]);
    for (int i = 0; i < THREADS; i++) expect_all(shares[i].x, CALLS);

    ASSERT_OK(okl_record(ctx));
    pthread_create(threads, NULL, call_or_replay, shares);
    pthread_join(*threads, NULL);
    shares->graph = recorded(ctx);
    expect_all(shares->x, CALLS);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, call_or_replay, shares);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    expect_all(shares->x, CALLS + THREADS * CALLS * CALLS);
    okl_graph_free(shares->graph);
    for (int i = 0; i < THREADS; i++) okl_free(&shares[i].x);
    okl_free(&one);
    release_temps();
}

/* A graph with scratch, which doubles `x`. */
static okl_status record_doubling(okl_context *on, okl_tensor *x) {
    OKL_TRY(okl_record(on));
    return okl_add(on, x, *x, okl_flip(*x, OKL_AXIS(0)));
}

static okl_graph *inherited;

static int replay_in_the_child(void) {
    const okl_status status = okl_replay(inherited);
    const bool refused = status == OKL_ERROR_DEVICE && strstr(okl_last_error(), "fork");
    okl_graph_free(inherited);
    return ctx->target.dialect ? !refused : status != OKL_OK;
}

BACKEND_TEST(other_contexts_forks_and_closing) {
    okl_context *second;
    ASSERT_OK(okl_open(&ctx, device));
    void *const native = okl_native(ctx);
    ASSERT_OK(!native                       ? okl_open(&second, device)
              : !strncmp(device, "cuda", 4) ? okl_open_cuda(&second, 0, NULL)
                                            : okl_open_opencl(&second, native));
    okl_tensor x = unfilled(ctx, OKL_I32, OKL_SHAPE(2)),
               y = unfilled(second, OKL_I32, OKL_SHAPE(2));
    int32_t values[] = {3, 4};
    okl_tensor host = okl_host(values, OKL_I32, OKL_SHAPE(2));
    EXPECT_OK(put(second, &y, &host));
    EXPECT_OK(record_doubling(ctx, &x));
    EXPECT_OK(record_doubling(second, &y)); /* it needs the kernels that the first has not run */
    replay_and_free(recorded(second));
    EXPECT_OK(okl_copy(second, &host, y));
    ck_assert(values[0] == 7 && values[1] == 7);
    okl_close(second);

    inherited = recorded(ctx);
    ck_assert_int_eq(result_of(spawn(replay_in_the_child)), 0);
    EXPECT_OK(okl_replay(inherited));
    EXPECT_OK(record_doubling(ctx, &x));
    okl_close(ctx);
    EXPECT_ERROR(okl_replay(inherited), OKL_ERROR_ARGUMENT, "closed");
    okl_graph_free(inherited);
}

DEVICE_TEST(the_app_captures_a_recording_and_its_replay) {
    if (strncmp(device, "cuda", 4) != 0) SKIP("not CUDA");
    enum { GLOBAL_MODE }; /* the one that forbids most */
    okl_tensor x = filled(ctx, 12345, 1);
    okl_cu_graph apps;
    okl_cu_executable executable;
    bool pushed;
    ck_assert(!okl__cuda_enter(ctx, &pushed) && !okl__cu.begin_capture(ctx->native, GLOBAL_MODE));
    EXPECT_OK(record_doubling(ctx, &x));
    replay_and_free(recorded(ctx));
    ck_assert(!okl__cu.end_capture(ctx->native, &apps) &&
              !okl__cu.instantiate(&executable, apps, 0));
    expect_all(x, 1);
    for (int i = 0; i < 3; i++) ck_assert(!okl__cu.launch_graph(executable, ctx->native));
    expect_all(x, 8);
    okl__cu.destroy_executable(executable);
    okl__cu.destroy_graph(apps);
    okl__cuda_leave(pushed);
    okl_free(&x);
    release_temps();
}

static okl_context *open_fake(int version) {
    okl_context *on;
    install_fake_cuda();
    install_fake_nvrtc();
    fake.version = version;
    ASSERT_OK(okl_open_cuda(&on, 0, FAKE_CONTEXT));
    return on;
}

TEST(cuda_gets_one_graph_of_dependent_launches) {
    for (int old = 0; old < 2; old++) {
        okl_context *on = open_fake(old ? 12020 : 13000);
        okl_tensor x = unfilled(on, OKL_F32, OKL_SHAPE(8));
        EXPECT_OK(record_doubling(on, &x));
        okl_graph *graph = recorded(on);
        ck_assert(fake.nodes == 2 && fake.early_nodes == (old ? 0 : 2));
        EXPECT_OK(okl_replay(graph));
        ck_assert(fake.launches == 0 && fake.graph_launches == 1);
        ck_assert(fake.config.stream == okl_native(on));
        if (old) okl_graph_free(graph);
        okl_close(on);
        ck_assert(fake.resources == 0 && fake.depth == 0);
        if (!old) okl_graph_free(graph);
    }
}

TEST(the_apps_capture_takes_a_replay_and_keeps_its_scratch) {
    okl_context *on = open_fake(13000);
    okl_tensor x = unfilled(on, OKL_F32, OKL_SHAPE(8));
    fake.capturing = true;
    EXPECT_OK(record_doubling(on, &x));
    okl_graph *graph = recorded(on);
    ck_assert_int_eq(fake.launches, 0);
    EXPECT_OK(okl_replay(graph));
    ck_assert(fake.launches == 2 && fake.graph_launches == 0);
    fake.capturing = false;
    okl_graph_free(graph);
    const int64_t reserved = okl_stat(on, "bytes_reserved");
    unfilled(on, OKL_F32, OKL_SHAPE(8));
    ck_assert_int_gt(okl_stat(on, "bytes_reserved"), reserved);
    okl_close(on);
    ck_assert_int_eq(fake.resources, 0);
}

/* Records three calls of two launches each, and a sort of one. Says whether anything failed. */
static bool record_with_fault(const char *name, int call) {
    float values[] = {1, 1, 1, 1};
    okl_context *on;
    okl_graph *graph = NULL;
    faults = (struct faults){.countdown = call, .counting = true};
    ASSERT_OK(okl_open(&on, name));
    okl_tensor x = unfilled(on, OKL_F32, OKL_SHAPE(4)), sorted = OKL_EMPTY;
    EXPECT_OK(put(on, &x, (okl_tensor[]){okl_host(values, OKL_F32, OKL_SHAPE(4))}));
    faults.kinds = HOST_MEMORY | DRIVER;
    int doublings = 0;
    okl_status status = okl_record(on);
    for (int i = 0; i < 3 && status == OKL_OK; i++)
        doublings += okl_add(on, &x, x, okl_flip(x, OKL_AXIS(0))) == OKL_OK;
    const bool sorts = status == OKL_OK && okl_sort(on, &sorted, NULL, x, 0, false) == OKL_OK;
    if (status == OKL_OK) status = okl_record_end(on, &graph);
    if (status == OKL_OK) status = okl_replay(graph);
    faults.kinds = 0;

    doing("%s, call %d (%s)", name, call, faults.struck ? faults.struck : "none");
    const bool failed = status != OKL_OK || doublings < 3 || !sorts;
    EXPECT(!failed || faults.struck, "it failed of itself: %s", okl_last_error());
    EXPECT(status != OKL_OK || okl_stat(on, "launches") == 2 * doublings + sorts,
           "a failed call was kept");
    if (status == OKL_OK && !on->target.dialect)
        EXPECT(*(float *)x.data == (float)(1 << doublings), "%g", *(float *)x.data);
    okl_graph_free(graph);
    okl_free(&x), okl_free(&sorted);
    EXPECT(in_use(on) == 0, "memory is left in use");
    EXPECT_OK(okl_sync(on));
    okl_close(on);
    faults.counting = false;
    EXPECT(faults.unfreed == 0 && fake.resources == 0 && fake.depth == 0, "something leaked");
    return failed;
}

TEST(each_allocation_and_driver_call_fails_in_turn) {
    enum { CUDA_UNKNOWN = 999 };
    install_fake_cuda();
    install_fake_nvrtc();
    fake.failure = CUDA_UNKNOWN;
    for (int on_cuda = 0; on_cuda < 2; on_cuda++) {
        const char *name = on_cuda ? "cuda" : "cpu";
        int call = 1, errors = 0;
        record_with_fault(name, 0); /* fills the disk cache */
        do errors += record_with_fault(name, call++);
        while (faults.struck);
        ck_assert_int_gt(errors, on_cuda ? 20 : 8);
    }
}
