/* How much work a call is. */
#include "cli.h"

#include "call/call.h"

#include <string.h>

/* What a cpu gets through in a fraction of a second: instructions for each lane, and the terms of a
 * product. A pass with no more terms than a usual tensor has elements always counts as light. */
static const double MOST_STEPS = 0x1p31, MOST_PRODUCT_TERMS = 0x1p34, FEW_TERMS = 0x1p24;

/* Of an op with a frame, that is the frame. */
static const okl_tensor *largest(const cli_call *call) {
    const okl_tensor *found = call->tensors;
    for (int i = 1; i < tensor_count(call->op); i++)
        if (!okl__has(call->op->whole, i) &&
            element_count(&call->tensors[i]) > element_count(found))
            found = &call->tensors[i];
    return found;
}

okl_measures measure_indices(const cli_call *call) {
    okl_call_state state = {.op = call->op, .form = call->form, .job.code = call->form->code};
    okl_facts *facts = &state.job.facts;
    state.job.tensor_count = tensor_count(call->op);
    okl__set_dtypes(&state.job, call->form->dtypes);
    must(okl__take_scalars(&state, call->scalars));
    for (int i = 0; i < tensor_count(call->op); i++)
        facts->given[i] = facts->placed[i] = &call->tensors[i];
    facts->frame = *largest(call);
    facts->call_frame = &facts->frame;
    facts->round_bytes = INT64_C(1) << 40; /* so that one round does it all */
    call->nest->measure(facts, &state.measures);
    return state.measures;
}

static const okl_step *step_of(const okl_pass *pass) {
    return &pass->code->steps[pass->code->step_count - 1];
}

static bool is_chosen(const okl_pass *pass, uint64_t choices) {
    return (choices & (pass->when | pass->unless)) == pass->when;
}

/* The elements of its frame. It leaves 0 for the extents of that frame's indices. */
static double take_frame(const cli_call *call, const okl_pass *pass, okl_measures *measures) {
    double count = pass->frame.rank < 0 ? (double)element_count(largest(call)) : 1;
    for (int d = 0; d < pass->frame.rank; d++)
        count *= (double)measures->extents[pass->frame.indices[d]];
    for (int d = 0; d < pass->frame.rank; d++) measures->extents[pass->frame.indices[d]] = 0;
    return count;
}

/* Its loops are taken to be nested, and to run along the longest indices outside its frame. */
static double most_terms(const cli_call *call, const okl_pass *pass, okl_measures measures) {
    const okl_step *step = step_of(pass);
    double terms = take_frame(call, pass, &measures);
    /* Where an input may give the lengths of uneven rows, a sample's are short. */
    int loops = step->attention || (step->family == OKL_FAMILY_UNEVEN && !okl__takes_i32(call->op));
    for (loops += step->window ? step->window->counter_count : 0; loops; loops--) {
        int64_t *longest = measures.extents;
        for (int n = 1; n < call->nest->named_count; n++)
            if (measures.extents[n] > *longest) longest = &measures.extents[n];
        terms *= (double)okl__max(*longest, 1);
        *longest = 0;
    }
    return terms;
}

static double cost_of_a_term(const okl_step *step) {
    int64_t cost = step->stage_count ? step->stages->terms.cost : step->map.cost;
    for (int i = 0; step->window && i < step->window->counter_count; i++)
        cost = okl__max(i ? cost : 1, step->window->counters[i].cost);
    return (double)cost;
}

bool is_laborious(const cli_call *call) {
    const okl_nest *nest = call->nest;
    okl_measures measures = measure_indices(call);
    /* An index may be listed twice: with its longest range, and with the axis that cuts that. */
    for (int n = 1; n < nest->named_count; n++)
        if (nest->named[n].rule == OKL_AXES_CUT_IT &&
            !strcmp(nest->named[n].name, nest->named[n - 1].name))
            measures.extents[n] = 0;
    for (const okl_pass *pass = nest->passes; pass < nest->passes + nest->pass_count; pass++) {
        if (!is_chosen(pass, measures.cpu_choices)) continue;
        const okl_step *step = step_of(pass);
        const double terms = most_terms(call, pass, measures);
        if (step->factors || step->attention
                ? terms > MOST_PRODUCT_TERMS
                : terms > FEW_TERMS && terms * cost_of_a_term(step) > MOST_STEPS)
            return true;
    }
    return false;
}

/* The elements of a matmul. A gradient multiplies as many for each factor, and may make it again.
 */
static double count_products(const cli_call *call) {
    const okl_gradient *gradient = call->op->version > 1 ? call->form->code->gradient : NULL;
    if (!gradient) return (double)element_count(call->tensors);
    int count = 0;
    for (int i = 0; i < call->op->out_count; i++)
        count +=
            (gradient->of[i] == call->step.product.a) + (gradient->of[i] == call->step.product.b);
    for (int i = 0; call->nest && i < call->nest->pass_count; i++)
        count += okl__is_matmul(step_of(&call->nest->passes[i]));
    return count * (double)element_count(&call->tensors[__builtin_ctz(gradient->seeds)]);
}

double count_terms(const cli_call *call, bool on_cpu) {
    if (okl__is_matmul(&call->step)) {
        const okl_tensor *a = &call->tensors[call->step.product.a];
        return count_products(call) * (double)a->shape[a->rank - 1];
    }
    if (!call->nest) return 0;
    const okl_measures measures = measure_indices(call);
    double terms = 0;
    for (int p = 0; p < call->nest->pass_count; p++) {
        const okl_pass *pass = &call->nest->passes[p];
        const okl_step *step = step_of(pass);
        okl_measures spent = measures;
        if (step->attention || pass->rounds) return 0;
        if (step->factors && is_chosen(pass, on_cpu ? measures.cpu_choices : measures.choices))
            terms += (step->factors->count - 1) * take_frame(call, pass, &spent);
    }
    return terms;
}
