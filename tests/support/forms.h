/* What kind of kernel a form of a current op runs. */
#ifndef SUPPORT_FORMS_H
#define SUPPORT_FORMS_H

#include "call/steps.h"

/* It lasts until the thread asks for that of another form. */
static inline const okl_step *last_step(const okl_form *form) {
    static _Thread_local okl_steps steps;
    okl__find_steps(&(okl_op){.version = OKL_OP_VERSION}, form, &steps);
    return okl__last_step(&steps);
}

static inline bool names_outputs(const okl_form *form) {
    return form->code->nest && form->code->nest->named_outputs;
}

static inline bool is_product(const okl_form *form) {
    return last_step(form)->family == OKL_FAMILY_PRODUCT && !last_step(form)->factors;
}

#endif
