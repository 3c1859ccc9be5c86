/* Chooses the loops that sort on a device, and launches them. */
#include "planner.h"

#include "base/error.h"
#include "device/context.h"

/* Lengths of rows: up to which a network beats four digits that warps rank, or any digits; and past
 * which narrowing pays. */
enum { FEWEST_STAGES = 256, FEW_STAGES = 1024, LEAST_NARROWED = 2048 };

const okl_tensor *okl__spare(okl_sorter *s, int which, int64_t bytes) {
    s->bytes[which] = okl__max(s->bytes[which], bytes);
    return &s->spares[which];
}

okl_listing okl__other_listing(okl_sorter *s, int64_t rows, const okl_listing *from,
                               const okl_listing *like) {
    const int values = OKL_SPARE_VALUES + (from->values == &s->spares[OKL_SPARE_VALUES]);
    const int places = OKL_SPARE_PLACES + (from->indices == &s->spares[OKL_SPARE_PLACES]);
    const int64_t count = rows * like->length;
    return (okl_listing){like->values ? like->values : okl__spare(s, values, count * s->size),
                         like->indices ? okl__spare(s, places, count * s->place_size) : NULL,
                         like->length, like->length};
}

static int index_size(const okl_sorter *s, const okl_tensor *indices) {
    return !indices ? 0 : indices->dtype == OKL_I64 ? 8 : s->place_size;
}

void okl__begin_leg(const okl_sorter *s, const okl_leg *leg, const okl_variant *variant,
                    okl_sort_launch *launch) {
    static const okl_tensor none = OKL_EMPTY;
    const okl_tensor *const tensors[] = {leg->to.values, leg->to.indices, leg->from.values,
                                         leg->from.indices};
    const okl_dtype bits = okl__bits_type(variant->loop == &okl__sort_sum ? 1 : (size_t)s->size);
    okl_job *job = &launch->job;
    okl__take_own_op(job, &okl__sort__ends_op, bits);
    okl_layout layout;
    layout.count = job->tensor_count;
    for (int i = 0; i < layout.count; i++) {
        const okl_tensor *t = job->facts.placed[i] = tensors[i] ? tensors[i] : &none;
        job->facts.dtypes[i] = i % 2 ? OKL_U8 : bits;
        layout.starts[i] = t->offset * (i % 2 ? index_size(s, t) : 1);
    }
    okl__begin_plan(s->target, job, &layout, variant, &launch->plan);
    launch->of = (okl_lists){.sign = (int64_t)s->order.sign,
                             .top = (int64_t)s->order.top,
                             .flip = (int64_t)s->order.flip,
                             .rows = leg->rows,
                             .length = leg->from.length,
                             .k = leg->to.length,
                             .pitch = leg->from.pitch,
                             .value_bytes = leg->to.values ? s->size : 0,
                             .index_bytes = index_size(s, leg->to.indices),
                             .place_bytes = index_size(s, leg->from.indices),
                             .one = 1};
}

okl_status okl__launch_leg(okl_sorter *s, okl_sort_launch *launch, int64_t groups,
                           int64_t shared_bytes) {
    if (groups > INT32_MAX)
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED, "x is too large for one call on %s", s->ctx->name);
    launch->plan.launch.groups = (uint32_t)groups;
    launch->plan.launch.shared_bytes = (uint32_t)okl__round_up(shared_bytes, 16);
    okl_kernel *kernel;
    return s->rehearsing ? okl__find_kernel(s->ctx, s->target, &launch->job, &launch->plan, &kernel)
                         : okl__launch(s->ctx, s->target, &launch->job, &launch->plan);
}

/* With some room to spare, the narrowing can mostly stop after two digits. */
static okl_status shorten(okl_sorter *s, const okl_sorting *call, int64_t longest, okl_leg *leg) {
    okl_listing like = leg->to;
    if (call->k < longest) like.length = okl__min(call->k + call->k / 8 + 32, longest);
    if (call->k <= longest || s->size == 1) like.values = NULL; /* see okl__sorts_in_place */
    const okl_leg first = {leg->rows, leg->from,
                           okl__other_listing(s, leg->rows, &leg->from, &like)};
    leg->from = first.to;
    return okl__narrow_rows(s, &first, call);
}

static okl_status go_through(okl_sorter *s, const okl_sorting *call) {
    okl_leg leg = {call->rows,
                   {call->x, NULL, call->length, call->pitch},
                   {call->values, call->indices, call->k, call->k}};
    if (okl__has_few_best(s, &leg)) return okl__take_best(s, leg);
    const int64_t by_network = okl__longest_network(s), whole = okl__longest_whole(s);
    const int64_t longest = okl__max(by_network, whole);
    if (call->length > longest ? call->k < call->length
                               : call->length > LEAST_NARROWED && 4 * call->k <= call->length)
        OKL_TRY(shorten(s, call, longest, &leg));
    const int64_t length = leg.from.length;
    if (length > longest) return okl__sort_by_digits(s, &leg);
    const bool has_few_stages =
        length <= (s->size < 8 && s->target->warp == 32 ? FEWEST_STAGES : FEW_STAGES);
    return length > whole || (length <= by_network && has_few_stages)
               ? okl__sort_by_network(s, &leg)
               : okl__sort_locally(s, &leg);
}

static okl_sorter begin_rehearsal(okl_context *ctx, okl_target *target, const okl_sorting *call) {
    return (okl_sorter){.ctx = ctx,
                        .target = target,
                        .rehearsing = true,
                        .size = (int)okl_dtype_size(call->x->dtype),
                        .place_size = call->length > OKL_MOST_IN_32_BITS ? 8 : 4,
                        .order = okl__order_of(call)};
}

static okl_status attempt(okl_context *ctx, okl_target *target, const okl_sorting *call) {
    okl_sorter s = begin_rehearsal(ctx, target, call);
    okl_status status = go_through(&s, call);
    for (int i = 0; i < OKL_SPARES && status == OKL_OK; i++)
        if (s.bytes[i]) status = okl_alloc(ctx, &s.spares[i], OKL_U8, OKL_SHAPE(s.bytes[i]));
    s.rehearsing = false;
    if (status == OKL_OK) status = go_through(&s, call);
    for (int i = 0; i < OKL_SPARES; i++) okl_free(&s.spares[i]);
    return status;
}

okl_status okl__sort_on_device(okl_context *ctx, const okl_sorting *s) {
    OKL_RETURN_FITTED(ctx, target, attempt(ctx, &target, s));
}

static int64_t next_size(int64_t n) {
    return n + (INT64_C(1) << okl__max(okl__bits_in((uint64_t)n) - 2, 0));
}

/* The planners choose kernels by where the length and k lie among 2, 3, 4, 6, 8, 12... */
okl_status okl__list_sorts(okl_context *dry, okl_dtype dtype) {
    const okl_tensor x = {.dtype = dtype}, indices = {.dtype = OKL_I64};
    okl_sorting call = {.x = &x, .values = &x, .rows = 1};
    for (call.length = 1; call.length <= INT64_C(1) << 33; call.length = next_size(call.length)) {
        for (call.k = 1; call.k <= call.length; call.k = next_size(call.k)) {
            for (int indexed = 0; indexed < 2; indexed++) {
                call.indices = indexed ? &indices : NULL;
                okl_sorter s = begin_rehearsal(dry, &dry->target, &call);
                OKL_TRY(go_through(&s, &call));
            }
        }
    }
    return OKL_OK;
}
