/* What kind of kernel a form of a current op runs. */
#ifndef SUPPORT_FORMS_H
#define SUPPORT_FORMS_H

#include <opkiln/code.h>

static inline const okl_step *last_step(const okl_form *form) {
    return &form->code->steps[form->code->step_count - 1];
}

static inline bool is_product(const okl_form *form) {
    return last_step(form)->family == OKL_FAMILY_PRODUCT;
}

#endif
