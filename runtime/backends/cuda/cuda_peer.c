/* Copies from another CUDA context, on this GPU or not, in the order of both streams. */
#include "cuda_device.h"

/* Without access, which the hardware may not allow, the driver takes its own way through the host.
 * So nothing here is an error. */
static void enable_access(okl_context *ctx, const okl_cuda_state *peer) {
    okl_cuda_state *state = ctx->state;
    const uint64_t bit = UINT64_C(1) << peer->ordinal;
    if (peer->context == state->context || atomic_fetch_or(&state->peers, bit) & bit) return;
    okl_cuda_errand e;
    int can = 0;
    if (okl__cuda_begin_errand(ctx, &e) == 0 &&
        okl__cu.can_access_peer(&can, state->device, peer->device) == 0 && can)
        okl__cu.enable_peer(peer->context, 0);
    okl__cuda_end_errand(&e);
}

/* Has what `later` is given from now on wait for what `earlier` has been given. */
static unsigned order(okl_context *earlier, okl_context *later) {
    okl_cu_event event = NULL;
    bool pushed, pushed_later = false;
    unsigned result = okl__cuda_enter(earlier, &pushed);
    if (!result) result = okl__cu.create_event(&event, OKL_CU_EVENT_DISABLE_TIMING);
    if (!result) result = okl__cu.record_event(event, earlier->native);
    if (!result) result = okl__cuda_enter(later, &pushed_later);
    if (!result) result = okl__cu.wait_for_event(later->native, event, 0);
    okl__cuda_leave(pushed_later);
    if (event) okl__cu.destroy_event(event); /* the driver keeps it while it is waited for */
    okl__cuda_leave(pushed);
    return result;
}

okl_status okl__cuda_fetch(okl_context *ctx, void *to, okl_context *other, const void *from,
                           size_t bytes, okl_cu_pointer stamp) {
    const okl_cuda_state *state = ctx->state, *peer = other->state;
    enable_access(ctx, peer);
    bool pushed;
    unsigned result = okl__cuda_enter(ctx, &pushed);
    if (!result) result = order(other, ctx);
    if (!result && stamp) result = okl__cuda_stamp(ctx, ctx->native, stamp);
    if (!result)
        result = okl__cu.copy_peer((uintptr_t)to, state->context, (uintptr_t)from, peer->context,
                                   bytes, ctx->native);
    /* The source must be safe to overwrite, by an event or else by a wait. */
    if (!result && order(ctx, other) != 0) result = okl__cu.sync_stream(ctx->native);
    okl__cuda_leave(pushed);
    return okl__cuda_status(ctx, result, "copying from another context");
}
