/* Each allocation, file operation and driver call fails in turn, from the opening of a context to
 * the end of a workload. The call gives an error or the right result, nothing leaks, and the
 * context goes on working or says that its device is lost. */
#include <opkiln/sort.h>

#include "backends/opencl/opencl.h"
#include "support/fake_cuda.h"
#include "support/faults.h"
#include "support/watched_opencl.h"
#include "support/workloads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CUDA_UNKNOWN = 999, CUDA_ILLEGAL_ADDRESS = 700 };

typedef struct {
    const char *device;
    unsigned kinds;
    bool lasting;
    bool cold;     /* each context finds an empty disk cache */
    bool opening;  /* the calls that open it count too */
    bool sticky;   /* a failure may cost the device */
    bool computes; /* the fake driver runs no kernel */
} setting;

static void empty_the_cache(void) {
    static int count;
    char folder[4200];
    snprintf(folder, sizeof folder, "%s/%d", scratch, count++);
    setenv("OPKILN_CACHE_DIR", folder, 1);
}

static void judge_failure(const setting *s, const errand *e, okl_status status) {
    EXPECT(faults.struck, "it failed of itself: %s", okl_last_error());
    EXPECT(s->kinds != FILES, "a file cost more than time: %s", okl_last_error());
    EXPECT(status == OKL_ERROR_MEMORY || (status == OKL_ERROR_DEVICE && s->kinds & DRIVER),
           "status %d: %s", status, okl_last_error());
    /* On cpu, a gradient's first product is written before its second one asks for memory. */
    const bool in_turn = !strcmp(s->device, "cpu") && !strcmp(e->w->op, "matmul_grad");
    if (s->kinds == HOST_MEMORY && e->w->flags & ON_HOST && !in_turn)
        for (size_t at = 0; at < e->out.bytes; at++)
            if (!EXPECT(((uint8_t *)e->out.data)[at] == 0xFF, "the output was written")) break;
}

static void expect_recovery(const setting *s, const errand *e, okl_context *on) {
    EXPECT(okl_stat(on, "bytes_in_use") == 0, "tensors are left");
    const okl_status status = run_errand(on, e);
    if (s->sticky && status != OKL_OK)
        EXPECT_ERROR(status, OKL_ERROR_DEVICE, "lost");
    else if (EXPECT_OK(status) && s->computes)
        expect_errand_right(e);
}

/* Returns the status, with faults.struck set unless there were fewer than `call` calls. */
static okl_status fail_once(const setting *s, const errand *e, int call) {
    const int files = open_files();
    okl_context *on;
    if (s->cold) empty_the_cache();
    memset(e->out.data, 0xFF, e->out.bytes);
    faults = (struct faults){s->opening ? s->kinds : 0, call, s->lasting, .counting = true};
    okl_status status = okl_open(&on, s->device);
    faults.kinds = s->kinds;
    if (status == OKL_OK && on->target.dialect) on->target.gpu = true;
    if (status == OKL_OK) on->target.round_bytes = FEW_ROUNDS;
    if (status == OKL_OK) status = run_errand(on, e);
    faults.kinds = 0;

    doing("%s on %s, kinds %u, call %d (%s)", e->w->op, s->device, s->kinds, call,
          faults.struck ? faults.struck : "none");
    if (status != OKL_OK)
        judge_failure(s, e, status);
    else if (s->computes)
        expect_errand_right(e);
    if (on) expect_recovery(s, e, on);
    okl_close(on);
    faults.counting = false;
    EXPECT(faults.unfreed == 0, "%d allocations leaked", faults.unfreed);
    EXPECT(open_files() == files, "a file is still open");
    EXPECT(fake.resources == 0 && fake.depth == 0 && watched.resources == 0,
           "%d of the driver's objects leaked", fake.resources + watched.resources);
    return status;
}

/* The pool asks again for a tensor's memory, so one refusal of that need not be an error. */
static bool was_asked_again(const setting *s) {
    return !s->lasting && faults.struck &&
           (!strcmp(faults.struck, "alloc") || !strcmp(faults.struck, "posix_memalign"));
}

/* Returns the number of errors, and of such refusals. */
static int fail_each_call(setting s, int workloads_taken) {
    int errors = 0;
    for (int n = 0; n < workloads_taken; n++) {
        const errand e = prepare_errand(n);
        s.opening = n == 0;
        if (!s.cold) fail_once(&s, &e, 0);
        int call = 1;
        do errors += fail_once(&s, &e, call++) != OKL_OK || was_asked_again(&s);
        while (faults.struck);
        release_temps();
    }
    return errors;
}

TEST(allocations_on_cpu) {
    setenv("OPKILN_THREADS", "3", 1);
    for (int lasting = 0; lasting < 2; lasting++)
        ck_assert_int_gt(fail_each_call((setting){"cpu", HOST_MEMORY, lasting, .computes = true},
                                        CORE_WORKLOADS),
                         2 * CORE_WORKLOADS);
}

static int fail_on_fake_cuda(setting s, unsigned failure) {
    install_fake_cuda();
    install_fake_nvrtc();
    fake.free_bytes = 1 << 28;
    fake.failure = failure;
    s.device = "cuda";
    /* The last has a dozen kernels, which would be compiled again for each failure. */
    return fail_each_call(s, CORE_WORKLOADS - (s.cold && !full));
}

TEST(allocations_on_cuda) {
    for (int way = 0; way < 4; way++)
        ck_assert_int_gt(fail_on_fake_cuda((setting){0, HOST_MEMORY, way & 1, .cold = way & 2}, 0),
                         3 * CORE_WORKLOADS);
}

TEST(files_on_cuda) {
    for (int lasting = 0; lasting < 2; lasting++)
        fail_on_fake_cuda((setting){0, FILES, lasting, .cold = true}, 0);
}

TEST(calls_of_cuda_and_nvrtc) {
    const setting cold = {.kinds = DRIVER, .cold = true}, warm = {.kinds = DRIVER};
    ck_assert_int_gt(fail_on_fake_cuda(cold, CUDA_UNKNOWN), 20 * CORE_WORKLOADS);
    ck_assert_int_gt(fail_on_fake_cuda(warm, OKL_CUDA_ERROR_OUT_OF_MEMORY), 20 * CORE_WORKLOADS);
    ck_assert_int_gt(
        fail_on_fake_cuda((setting){.kinds = DRIVER, .sticky = true}, CUDA_ILLEGAL_ADDRESS),
        20 * CORE_WORKLOADS);
}

/* In place, on a transposed host tensor, with fresh indices: the call takes all kinds of memory. */
static okl_status sort_with_fault(const char *name, int call) {
    enum { LENGTH = 20000 };
    static float x[LENGTH][2];
    for (int i = 0; i < LENGTH; i++) x[i][0] = x[i][1] = (float)-i;
    okl_tensor values = okl_host(x, OKL_F32, OKL_SHAPE(LENGTH, 2)), indices = OKL_EMPTY;
    okl_context *on;
    faults = (struct faults){.lasting = true, .counting = true};
    ASSERT_OK(okl_open(&on, name));
    faults.kinds = HOST_MEMORY | DRIVER, faults.countdown = call;
    const okl_status status = okl_sort(on, &values, &indices, values, 0, false);
    faults.kinds = 0;
    doing("a sort on %s, call %d (%s)", name, call, faults.struck ? faults.struck : "none");
    EXPECT(status == OKL_OK || (faults.struck && !indices.data), "%s", okl_last_error());
    if (!on->target.dialect)
        EXPECT(x[0][1] == (status == OKL_OK ? 1 - LENGTH : 0), "the first value is %g", x[0][1]);
    okl_free(&indices);
    EXPECT(okl_stat(on, "bytes_in_use") == 0, "tensors are left");
    okl_close(on);
    faults.counting = false;
    EXPECT(faults.unfreed == 0 && fake.resources == 0, "memory leaked");
    return status;
}

TEST(calls_within_a_sort) {
    install_fake_cuda();
    install_fake_nvrtc();
    fake.free_bytes = 1 << 28;
    fake.failure = CUDA_UNKNOWN;
    for (int on_cuda = 0; on_cuda < 2; on_cuda++) {
        int call = 1, errors = 0;
        do errors += sort_with_fault(on_cuda ? "cuda" : "cpu", call++) != OKL_OK;
        while (faults.struck);
        ck_assert_int_gt(errors, on_cuda ? 20 : 2);
    }
}

static void fail_on_opencl(setting s, int workloads_taken) {
    okl_context *first;
    if (strncmp(device, "opencl", 6) != 0) SKIP("not OpenCL");
    ASSERT_OK(okl_open(&first, device));
    okl_close(first);
    watch_opencl();
    watched.failure = OKL_CL_OUT_OF_RESOURCES;
    s.device = device;
    s.computes = true;
    ck_assert_int_gt(fail_each_call(s, workloads_taken), 10 * workloads_taken);
}

BACKEND_TEST(calls_of_opencl_and_its_allocations) {
    fail_on_opencl((setting){.kinds = DRIVER | HOST_MEMORY}, full ? CORE_WORKLOADS : 1);
}

BACKEND_TEST(calls_of_opencls_compiler) {
    if (!full) SKIP("only with --full");
    fail_on_opencl((setting){.kinds = DRIVER | HOST_MEMORY | FILES, .cold = true}, 1);
}
