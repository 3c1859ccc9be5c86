#include "steps.h"

/* How okl_code goes on after `ranks` in the ops of release 0.1. */
typedef struct {
    okl_part map, check;
    int32_t check_slot;
    const char *condition;
    uint8_t a, b, sum_dtype; /* of a matmul, if the last is set */
    int32_t stage_count, row_slot_count;
    const okl_stage *stages;
    const okl_row_slot *row_slots;
    int32_t position;
} version_1;

static void upgrade(const okl_code *code, okl_steps *steps) {
    const char *const rest = (const char *)code;
    const version_1 *old =
        (const void *)(rest + okl__round_up(offsetof(okl_code, step_count), _Alignof(version_1)));
    okl_step *step = steps->upgraded;
    if (old->condition)
        *step++ = (okl_step){OKL_FAMILY_MAP, old->check.slots, old->check, old->condition,
                             .check_slot = old->check_slot};
    *step = (okl_step){
        .family = old->sum_dtype     ? OKL_FAMILY_PRODUCT
                  : old->stage_count ? OKL_FAMILY_ROWS
                                     : OKL_FAMILY_MAP,
        .walked = old->map.slots | (old->position ? 1U << old->position : 0),
        .map = old->map,
        .stage_count = old->stage_count,
        .row_slot_count = old->row_slot_count,
        .position = old->position,
        .stages = old->stages,
        .row_slots = old->row_slots,
        .product = {old->a, old->b, old->sum_dtype},
    };
    for (int i = 0; i < old->stage_count; i++) step->walked |= old->stages[i].terms.slots;
    steps->items = steps->upgraded;
    steps->count = (int)(step + 1 - steps->items);
}

void okl__find_steps(const okl_op *op, const okl_form *form, okl_steps *steps) {
    steps->nest = op->version == 1 ? NULL : form->code->nest;
    steps->gradient = op->version == 1 ? NULL : form->code->gradient;
    if (op->version == 1) {
        upgrade(form->code, steps);
        return;
    }
    const okl_nest *nest = steps->nest;
    const okl_gradient *gradient = steps->gradient;
    int last = nest ? nest->pass_count - 1 : -1;
    while (gradient && last >= 0 && nest->passes[last].frame.rank >= 0) last--;
    if (gradient && nest && (gradient->product.dtype || last < 0)) {
        steps->upgraded[0] = (okl_step){
            gradient->product.dtype ? OKL_FAMILY_PRODUCT : OKL_FAMILY_MAP,
            .walked = gradient->product.seed ? 1U << gradient->product.seed : 0,
            .product = {gradient->product.a, gradient->product.b, gradient->product.dtype}};
        steps->items = steps->upgraded;
        steps->count = 1;
        return;
    }
    const okl_code *code = nest ? nest->passes[last].code : form->code;
    steps->items = code->steps;
    steps->count = code->step_count;
}

uint32_t okl__takes_i32(const okl_op *op) {
    uint32_t inputs = 0;
    for (int i = 0; i < op->form_count && op->version > 1; i++)
        inputs |= op->forms[i].code->takes_i32;
    return inputs;
}
