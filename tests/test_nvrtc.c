/* Compiles the CUDA kernels, which needs NVRTC but no GPU. */
#include <opkiln/opkiln.h>

#include "backends/cuda/cuda_device.h"
#include "families/map/planner.h"
#include "harness.h"
#include "kernel/launch.h"
#include "precompile/dry.h"
#include "precompile/sample.h"
#include "support/fake_cuda.h"
#include "support/forms.h"
#include "support/workloads.h"

#include <stdlib.h>
#include <string.h>

static const int architectures[] = {90, 75, 80, 89, 100};

static okl_job job_of(const okl_op *op, const okl_form *form, int step) {
    okl_job job = {form->code, &form->code->steps[step % form->code->step_count], op->out_count,
                   .tensor_count = op->out_count + op->in_count};
    okl__set_dtypes(&job, form->dtypes);
    return job;
}

/* False if there is no NVRTC. */
static bool compiles(const okl_target *target, const okl_job *job, okl_variant variant) {
    doing("%s, %s loop, flags %d, sm_%d", job->code->name, variant.loop->name, variant.flags,
          target->ptx);
    const okl_nvrtc *nvrtc = real_nvrtc(target->ptx);
    if (!nvrtc) return false;
    char *source = okl__source(&(okl_request){target, job, &variant});
    okl_blob image = {0};
    if (EXPECT_OK(okl__nvrtc_compile(nvrtc, target->ptx, source, &image)))
        EXPECT(image.bytes > 0, "no image");
    free(image.data);
    free(source);
    return true;
}

static bool is_per_element(const okl_op *op) {
    return !op->forms->code->nest && last_step(op->forms)->family == OKL_FAMILY_MAP;
}

/* One form and one variant of each op, all different; with --full, one variant of every form. */
TEST(every_op_compiles) {
    unsigned turn = 0;
    for (int n = 0; okl_nth_op(n); n++) {
        const okl_op *op = okl_nth_op(n);
        for (int f = 0; is_per_element(op) && f < op->form_count; f++) {
            if (!full && (f != n * 7 % op->form_count || !in_sample(n))) continue;
            const okl_target target = okl__cuda_target(architectures[turn % COUNT(architectures)]);
            const okl_job job = job_of(op, &op->forms[f], n + f);
            okl_variant variants[OKL_MAX_VARIANTS];
            const int count = okl__list_variants(&target, &job, variants);
            if (!compiles(&target, &job, variants[turn++ % count])) SKIP("NVRTC is not installed");
        }
    }
}

/* Notes the kernels of a large call, and then those that okl_precompile lists. */
static void note_named(okl_context *dry, const okl_op *op) {
    okl_sample_call sample = {.rank = okl__leading_rank(op, op->forms)};
    for (int d = 0; d < sample.rank; d++) sample.shape[d] = 1 << 24 / sample.rank;
    okl_tensor tensors[OKL_MAX_TENSORS];
    okl_scalar scalars[OKL_MAX_SCALARS];
    ASSERT_OK(okl__make_sample(dry, op, op->forms, &sample, tensors));
    ASSERT_OK(okl__call_with_guesses(dry, op, tensors, scalars, 0));
    ASSERT_OK(okl__note_ops(dry, &op, 1, &(okl_precompile_options){.minimal = true}));
}

static void compile_noted(const okl_target *target, const okl_noted *k) {
    okl_job job = {k->code, &k->step, k->out_count, .tensor_count = k->tensor_count};
    memcpy(job.facts.dtypes, k->dtypes, sizeof k->dtypes);
    compiles(target, &job, k->variant);
}

/* Compiles every `step`-th kernel of the op's passes. */
static void compile_passes(const okl_op *op, int arch, int step) {
    const okl_target target = okl__cuda_target(arch);
    const okl_nest *nest = op->forms->code->nest;
    okl_context *dry;
    ASSERT_OK(okl__open_dry(&dry, &target));
    note_named(dry, op);
    int64_t count, own = 0;
    const okl_noted *kernels = okl__noted(dry, &count);
    for (const okl_noted *k = kernels; k < kernels + count; k++) {
        for (int i = 0; i < nest->pass_count; i++) {
            if (nest->passes[i].code == k->code && own++ % step == 0) compile_noted(&target, k);
        }
    }
    EXPECT(own > 0, "%s has no kernel", op->name);
    okl_close(dry);
}

/* One form of each; with --full, every kernel of every form. */
TEST(every_op_with_named_indices_compiles) {
    for (int n = 0, turn = 0; okl_nth_op(n); n++) {
        const okl_op *op = okl_nth_op(n);
        if (!op->forms->code->nest || op->forms->code->gradient) continue;
        for (int f = 0; f < op->form_count; f++) {
            if (!full && (f != n * 7 % op->form_count || !in_sample(turn++))) continue;
            const int arch = architectures[(n + f) % COUNT(architectures)];
            if (!real_nvrtc(arch)) SKIP("NVRTC is not installed");
            okl_op alone = *op;
            alone.forms += f, alone.form_count = 1;
            compile_passes(&alone, arch, full ? 1 : 5);
        }
    }
}

/* The kernels of a large call in which all inputs but the first are broadcast. */
static void compile_gradient(const okl_op *op, okl_dtype dtype, int arch) {
    const okl_target target = okl__cuda_target(arch);
    const okl_axes axes = op->takes_axes ? OKL_AXIS(-1) : 0;
    const blank_call call = {op->name, dtype, {3, .shape = {512, 512, 768}, axes, .lean = true}};
    okl_context *dry;
    int64_t count;
    doing("%s %s", op->name, okl_dtype_name(dtype));
    ASSERT_OK(okl__open_dry(&dry, &target));
    if (op == okl_op_embedding_grad()) { /* no sample meets its `require` */
        okl_tensor d_table = OKL_EMPTY;
        const okl_tensor x = unfilled(dry, dtype, OKL_SHAPE(8192, 768));
        ASSERT_OK(
            okl_embedding_grad(dry, &d_table, x, unfilled(dry, OKL_I64, OKL_SHAPE(8192, 1)), x));
    } else {
        ASSERT_OK(make_blank_call(dry, &call));
    }
    const okl_noted *kernels = okl__noted(dry, &count);
    EXPECT(count > 0, "it has no kernel");
    for (int64_t i = 0; i < count; i++) compile_noted(&target, &kernels[i]);
    okl_close(dry);
}

/* Those with a frame, less what is left to every_op_compiles. With --full, in every dtype. */
TEST(every_gradient_compiles) {
    for (int n = 0, turn = 0; okl_nth_op(n); n++) {
        const okl_op *op = okl_nth_op(n);
        if (!op->forms->code->gradient || (is_per_element(op) && op->out_count == 1)) continue;
        for (int f = 0; f < op->form_count; f++) {
            if (!full && (f != n % op->form_count || !in_sample(turn++))) continue;
            const int arch = architectures[(n + f) % COUNT(architectures)];
            if (!real_nvrtc(arch)) SKIP("NVRTC is not installed");
            compile_gradient(op, op->forms[f].dtypes[0], arch);
        }
    }
}

TEST(every_variant_compiles) {
    const okl_op *op = okl_op_cast_checked();
    const okl_target target = okl__cuda_target(90);
    okl_variant variants[OKL_MAX_VARIANTS];
    for (int step = 0; step < op->forms->code->step_count; step++) {
        const okl_job job = job_of(op, op->forms, step);
        for (int i = 0, count = okl__list_variants(&target, &job, variants); i < count; i++)
            if (!compiles(&target, &job, variants[i])) SKIP("NVRTC is not installed");
    }
    const okl_job job = job_of(&okl__map__lookup_op, okl__map__lookup_op.forms, 0);
    okl_variant variant = okl__direct_variant(&target, &job, &okl__map_dense, true, 0);
    compiles(&target, &job, variant);
    variant.loop = &okl__map_join;
    variant.vector = 8;
    compiles(&target, &job, variant);
}

TEST(a_source_holds_only_what_it_uses) {
    const okl_op *op = okl_op_add();
    const okl_target target = okl__cuda_target(90);
    const okl_job job = job_of(op, op->forms, 0);
    const okl_variant variant = okl__direct_variant(&target, &job, &okl__map_dense, true, 0);
    char *source = okl__source(&(okl_request){&target, &job, &variant});
    ck_assert_ptr_nonnull(strstr(source, "i32_add(i32"));
    ck_assert_ptr_null(strstr(source, "f32_exp"));
    ck_assert_ptr_null(strstr(source, "#include"));
    ck_assert_uint_lt(strlen(source), 10000);
    free(source);
}
