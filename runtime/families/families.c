#include "families.h"

extern const okl_family okl__map_family, okl__rows_family, okl__product_family;

const okl_family *const okl__families[] = {
    [OKL_FAMILY_MAP] = &okl__map_family,
    [OKL_FAMILY_ROWS] = &okl__rows_family,
    [OKL_FAMILY_PRODUCT] = &okl__product_family,
};
