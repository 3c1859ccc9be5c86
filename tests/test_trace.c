/* What OPKILN_TRACE writes, and that it disturbs nothing. */
#include <opkiln/opkiln.h>

#include "backends/opencl/opencl.h"
#include "device/tracer.h"
#include "precompile/dry.h"
#include "support/children.h"
#include "support/fake_cuda.h"
#include "support/faults.h"
#include "support/tensors.h"
#include "support/traces.h"

#include "harness.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#define OP(name) ("{'name':'" name "'"), "'cat':'op'"

static okl_context *traced;

static okl_tensor filled(int rank, const int64_t *shape) {
    okl_tensor t = unfilled(traced, OKL_F32, rank, shape);
    ASSERT_OK(okl_fill(traced, &t, 2));
    return t;
}

static okl_status negate(int times) {
    okl_tensor x = OKL_EMPTY;
    okl_status status = okl_alloc(traced, &x, OKL_F32, OKL_SHAPE(64));
    while (status == OKL_OK && times--) status = okl_neg(traced, &x, x);
    okl_free(&x);
    return status;
}

BACKEND_TEST(ops_have_their_tensors_kernels_and_bytes) {
    traced = open_traced("t.json", device);
    const int on_device = traced->target.dialect != NULL;
    okl_tensor x = filled(OKL_SHAPE(4, 8)), sum = OKL_EMPTY, best = OKL_EMPTY, joined = OKL_EMPTY;
    const okl_tensor row = okl_strided(x, OKL_SHAPE(4, 8), (int64_t[]){0, 1}, 0);
    ASSERT_OK(okl_add(traced, &sum, x, row));
    ASSERT_OK(okl_topk(traced, &best, NULL, sum, 2, 1, true));
    ASSERT_OK(okl_concat(traced, &joined, (okl_tensor[]){best, best}, 2, 0));
    ASSERT_OK(okl_copy(traced, &x, okl_flip(x, OKL_AXIS(0))));
    okl_tensor host = okl_slice(blank(OKL_F32, OKL_SHAPE(8, 4)), 1, 0, 4, 2);
    ASSERT_OK(okl_copy(traced, &host, joined));
    for (int i = 0; i < 16; i++) ck_assert(value_at(&host, i) == 4);
    okl_tensor picked = OKL_EMPTY;
    ASSERT_OK(okl_take(traced, &picked, okl_reshape(x, OKL_SHAPE(32)), LIST(OKL_I64, 3, 1)));
    EXPECT_ERROR(okl_add(traced, &x, x, best), OKL_ERROR_SHAPE, "add");
    const int built = (int)(okl_stat(traced, "compiled") + okl_stat(traced, "cache_hits"));
    okl_close(traced);
    release_temps();

    read_trace("t.json");
    EXPECT_EVENTS(1, OP("add"), "'out: f32[4, 8], a: f32[4, 8], b: f32[4, 8]'", "'bytes':288,");
    EXPECT_EVENTS(1, OP("topk"), "'values: f32[4, 2], x: f32[4, 8]'", "'device_us':");
    EXPECT_EVENTS(1, OP("concat"), "'out: f32[8, 2], input: f32[4, 2], input: f32[4, 2]'");
    EXPECT_EVENTS(1, OP("take"), "'bytes':64,'partial':true");
    EXPECT_EVENTS(2, "'partial':true");
    EXPECT_EVENTS(7, "'cat':'call'");
    EXPECT_EVENTS(7, "'cat':'op'");
    EXPECT_EVENTS(1, "'add'", "'cat':'failed'");
    EXPECT(EVENTS(on_device ? "'map/dense'" : "'map/cpu'", "'cat':'kernel'"), "it has no map");
    EXPECT_EVENTS(1, "'an input overlaps an output'", "'cat':'copy'", "'bytes':128,'op':'copy'");
    EXPECT_EVENTS(on_device, "'unpacking to a host tensor'", "'bytes':64,");
    EXPECT_EVENTS(on_device, "'download'", "'cat':'transfer'", "'bytes':64,'op':'copy'");
    EXPECT_EVENTS(on_device, "'upload'", "'cat':'transfer'", "'bytes':16,'op':'take'");
    EXPECT_EVENTS(on_device, "'cat':'wait'");
    EXPECT_EVENTS(built, "'cat':'compile'", ".okl'");
    EXPECT_EVENTS(0, "'notice'");
}

BACKEND_TEST(a_replay_shows_each_op) {
    traced = open_traced("t.json", device);
    okl_tensor x = filled(OKL_SHAPE(64)), host = blank(OKL_F32, OKL_SHAPE(64));
    okl_graph *graph;
    ASSERT_OK(okl_record(traced));
    ASSERT_OK(okl_add(traced, &x, x, okl_flip(x, OKL_AXIS(0))));
    EXPECT_ERROR(okl_neg(traced, &host, x), OKL_ERROR_UNSUPPORTED, "recorded");
    ASSERT_OK(okl_sort(traced, &x, NULL, x, 0, false));
    ASSERT_OK(okl_neg(traced, &x, x));
    ASSERT_OK(okl_record_end(traced, &graph));
    for (int i = 0; i < 3; i++) ASSERT_OK(okl_replay(graph));
    okl_graph_free(graph);
    ASSERT_OK(okl_copy(traced, &host, x));
    ck_assert(value_at(&host, 0) == -16 && value_at(&host, 63) == -16);
    const int launches = (int)okl_stat(traced, "launches");
    okl_close(traced);
    release_temps();

    read_trace("t.json");
    EXPECT_EVENTS(3, "'cat':'record'");
    EXPECT_EVENTS(3, "'cat':'replay'");
    EXPECT_EVENTS(3, OP("add"), "'replayed':true", "b: f32[64]");
    EXPECT_EVENTS(3, OP("sort"), "'replayed':true");
    EXPECT_EVENTS(3, OP("neg"), "'replayed':true");
    EXPECT_EVENTS(3, "'an input overlaps an output'", "'op':'add'");
    EXPECT_EVENTS(launches, "'cat':'kernel'");
}

static void *negate_often(void *unused) {
    EXPECT_OK(negate(300));
    return unused;
}

BACKEND_TEST(threads_and_contexts_share_the_file) {
    okl_context *second = open_traced("t.json", device);
    traced = open_traced("t.json", device);
    pthread_t threads[3];
    for (int i = 0; i < COUNT(threads); i++) pthread_create(&threads[i], NULL, negate_often, NULL);
    okl_tensor x = filled(OKL_SHAPE(64)), y = OKL_EMPTY;
    for (int i = 0; i < 50; i++) ASSERT_OK(okl_copy(second, &y, x));
    for (int i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
    okl_close(second), okl_close(traced);
    traced = open_traced("t.json", device);
    ASSERT_OK(negate(1));
    okl_close(traced);
    read_trace("t.json");
    EXPECT_EVENTS(901, OP("neg"));
    EXPECT_EVENTS(901, "'neg'", "'cat':'call'");
    EXPECT_EVENTS(50, "'copy'", "'cat':'call'");
    EXPECT_EVENTS(50, OP("copy"));
}

static int leave_without_closing(void) {
    traced = open_traced("t-%p.json", device);
    exit(negate(5) || okl_sync(traced));
}

static int be_killed(void) {
    traced = open_traced("t-%p.json", device);
    if (negate(5) != OKL_OK || okl_sync(traced) != OKL_OK) return 1;
    char path[4200], text[8192] = "";
    snprintf(path, sizeof path, "%s/t-%d.json", scratch, getpid());
    for (FILE *file; !strstr(text, "\"cat\":\"op\"") && (file = fopen(path, "r")); fclose(file)) {
        usleep(1000);
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
    }
    return raise(SIGKILL);
}

BACKEND_TEST(an_app_need_not_close_or_even_exit) {
    pid_t child = spawn(leave_without_closing);
    ck_assert_int_eq(result_of(child), 0);
    read_trace("t-%d.json", child);
    EXPECT_EVENTS(5, OP("neg"));
    child = spawn(be_killed);
    ck_assert_int_eq(result_of(child), -1);
    read_trace("t-%d.json", child);
    ck_assert_int_gt(EVENTS(OP("neg")), 0);
}

static int negate_twice(void) {
    return negate(2);
}

TEST(a_child_of_fork_has_a_file_of_its_own) {
    traced = open_traced("t.json", "cpu");
    ASSERT_OK(negate(3));
    const pid_t child = spawn(negate_twice);
    ck_assert_int_eq(result_of(child), 0);
    ASSERT_OK(negate(4));
    okl_close(traced);
    read_trace("t.json");
    EXPECT_EVENTS(7, OP("neg"));
    read_trace("t.json.%d", child);
    EXPECT_EVENTS(2, OP("neg"));
    EXPECT_EVENTS(1, "'thread_name'", "'cpu (");
}

TEST(a_file_that_cannot_be_written_fails_the_open) {
    const char *const paths[][2] = {{"/no/such/folder/t.json", "No such file"},
                                    {scratch, "directory"},
                                    {"/dev/null", "regular"}};
    for (int i = 0; i < COUNT(paths); i++) {
        setenv("OPKILN_TRACE", paths[i][0], 1);
        EXPECT_ERROR(okl_open(&traced, "cpu"), OKL_ERROR_ARGUMENT, "OPKILN_TRACE", paths[i][0],
                     paths[i][1]);
    }
    const okl_target target = okl__cuda_target(90);
    ASSERT_OK(okl__open_dry(&traced, &target));
    ASSERT_OK(negate(1));
    okl_close(traced);
    setenv("OPKILN_TRACE", "", 1);
    ASSERT_OK(okl_open(&traced, "cpu"));
    ck_assert(!traced->tracer && !traced->watched);
    okl_close(traced);
}

static int fill_the_disk(void) {
    traced = open_traced("t.json", "cpu");
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){2000, 2000});
    const okl_status status = negate(100);
    okl_close(traced);
    return status;
}

TEST(a_full_disk_ends_the_trace_and_not_the_app) {
    ck_assert_int_eq(result_of(spawn(fill_the_disk)), 0);
    read_trace("t.json");
    ck_assert_int_lt(EVENTS(OP("neg")), 100);
}

TEST(names_stay_text) {
    traced = open_traced("t.json", "cpu");
    okl_op op = *okl_op_neg();
    op.name = "a\"\\\n\033 größe \xff\xed\xa0\x80 %s";
    okl_tensor x = filled(OKL_SHAPE(4));
    ASSERT_OK(okl_call(traced, &op, &x, 1, &x, 1, NULL, 0, 0));
    okl_close(traced);
    read_trace("t.json");
    EXPECT_EVENTS(1, OP("a\\u0022\\u005c\\u000a\\u001b größe \\ufffd\\ufffd\\ufffd\\ufffd %s"));
}

BACKEND_TEST(an_apps_queue_is_timed_if_it_has_profiling) {
    if (strncmp(device, "opencl", 6) != 0) SKIP("not OpenCL");
    okl_context *first = open_traced("t.json", device);
    const okl_opencl_state *state = first->state;
    for (int profiles = 0; profiles < 2; profiles++) {
        okl_cl_queue queue = okl__cl.create_queue(
            state->context, state->device, profiles ? OKL_CL_QUEUE_PROFILING_ENABLE : 0, NULL);
        ASSERT_OK(okl_open_opencl(&traced, queue));
        ASSERT_OK(negate(2 + profiles));
        okl_close(traced);
        okl__cl.release_queue(queue);
    }
    okl_close(first);
    read_trace("t.json");
    EXPECT_EVENTS(5, "'cat':'call'");
    EXPECT_EVENTS(3, "'cat':'op'");
    EXPECT_EVENTS(1, "'notice'", "lacks CL_QUEUE_PROFILING_ENABLE");
}

/* The fake runs markers but no other kernel, so those cannot make their own stamps. */
static okl_context *open_fake(const char *name) {
    okl_context *on = open_traced("t.json", name);
    on->target.stamps = false;
    return on;
}

static void install_fakes(void) {
    install_fake_cuda();
    install_fake_nvrtc();
    fake.free_bytes = 1 << 28;
    fake.failure = 999;
}

TEST(cuda_is_timed_without_a_wait_and_not_in_the_apps_capture) {
    install_fakes();
    add_fake_gpu();
    okl_context *second = open_fake("cuda:1");
    traced = open_fake("cuda");
    okl_tensor x = filled(OKL_SHAPE(64)), y = OKL_EMPTY;
    okl_graph *graph;
    ASSERT_OK(okl_record(traced));
    for (int i = 0; i < 3; i++) ASSERT_OK(okl_neg(traced, &x, x));
    ASSERT_OK(okl_record_end(traced, &graph));
    for (int i = 0; i < 2; i++) ASSERT_OK(okl_replay(graph));
    ASSERT_OK(okl_copy(second, &y, x));
    fake.capturing = true;
    ASSERT_OK(okl_abs(traced, &x, x));
    ASSERT_OK(okl_replay(graph));
    fake.capturing = false;
    ck_assert(fake.waits == 0 && fake.early_nodes == 3);
    okl_graph_free(graph);
    okl_close(traced), okl_close(second);
    ck_assert_int_eq(fake.resources, 0);

    read_trace("t.json");
    EXPECT_EVENTS(1, OP("fill"), "'device_us':5.000,'GB/s':0.051");
    EXPECT_EVENTS(6, OP("neg"), "'dur':5.000", "'device_us':5.000,'GB/s':0.102");
    EXPECT_EVENTS(1, "'between contexts'", "'cat':'transfer'", "'bytes':256", "'device_us':5.000");
    EXPECT_EVENTS(1, "'abs'", "'cat':'call'");
    EXPECT_EVENTS(0, OP("abs"));
}

TEST(kernels_that_make_their_own_stamps_compile) {
    if (!real_nvrtc(90)) SKIP("NVRTC is not installed");
    install_fake_cuda();
    fake.free_bytes = 1 << 28;
    traced = open_traced("t.json", "cuda");
    okl_tensor x = filled(OKL_SHAPE(4, 4)), joined = OKL_EMPTY;
    ASSERT_OK(okl_concat(traced, &joined, (okl_tensor[]){x, x, x}, 3, 0));
    ck_assert(traced->target.stamps && fake.launches == 2 && fake.markers == 2);
    okl_close(traced);
}

TEST(a_device_that_falls_behind_takes_bounded_memory) {
    enum { KERNELS = 2000, REPLAYS = 3 * OKL_MOST_TIMED / KERNELS };
    install_fakes();
    traced = open_fake("cuda");
    okl_graph *graph;
    ASSERT_OK(okl_record(traced));
    ASSERT_OK(negate(KERNELS));
    ASSERT_OK(okl_record_end(traced, &graph));
    fake.stalls = true;
    for (int i = 0; i < REPLAYS; i++) ASSERT_OK(okl_replay(graph));
    ck_assert(fake.graph_launches == REPLAYS && fake.waits == 0);
    ck_assert_int_lt(traced->tracer->backlog, OKL_MOST_BACKLOG + (4 << 20));
    okl_graph_free(graph);
    okl_close(traced);
    read_trace("t.json");
    EXPECT_EVENTS(REPLAYS, "'cat':'replay'");
    EXPECT_EVENTS(1, "'notice'", "not timed");
}

static okl_status call_and_replay(okl_graph **graph) {
    okl_status status = negate(1);
    if (status == OKL_OK && (status = okl_record(traced)) == OKL_OK) status = negate(2);
    if (status == OKL_OK) status = okl_record_end(traced, graph);
    return status == OKL_OK ? okl_replay(*graph) : status;
}

TEST(each_failure_costs_at_most_the_call) {
    install_fakes();
    okl_close(open_fake("cuda"));
    int call = 1, survived = 0;
    do {
        okl_graph *graph = NULL;
        faults = (struct faults){HOST_MEMORY | DRIVER, call++, .lasting = false};
        okl_status status = okl_open(&traced, "cuda");
        if (status == OKL_OK) traced->target.stamps = false, status = call_and_replay(&graph);
        faults.kinds = 0;
        doing("call %d (%s)", call, faults.struck ? faults.struck : "none");
        survived += faults.struck && status == OKL_OK;
        okl_graph_free(graph);
        okl_close(traced);
        EXPECT(fake.resources == 0 && fake.depth == 0, "it leaked");
    } while (faults.struck);
    ck_assert_int_gt(survived, 20);
    read_trace("t.json");
}
