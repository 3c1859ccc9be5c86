/* What kind of kernel a form of a current op runs. */
#ifndef SUPPORT_FORMS_H
#define SUPPORT_FORMS_H

#include <opkiln/indices.h>

static inline const okl_step *last_step(const okl_form *form) {
    const okl_nest *nest = form->code->nest;
    const okl_code *code = nest ? nest->passes[nest->pass_count - 1].code : form->code;
    return &code->steps[code->step_count - 1];
}

static inline bool names_outputs(const okl_form *form) {
    return form->code->nest && form->code->nest->named_outputs;
}

static inline bool is_product(const okl_form *form) {
    return last_step(form)->family == OKL_FAMILY_PRODUCT && !last_step(form)->factors;
}

#endif
