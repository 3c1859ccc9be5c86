#include "families.h"

extern const okl_family okl__map_family, okl__rows_family, okl__product_family, okl__window_family,
    okl__uneven_family, okl__scatter_family, okl__scan_family, okl__attention_family;

const okl_family *const okl__families[] = {
    [OKL_FAMILY_MAP] = &okl__map_family,         [OKL_FAMILY_ROWS] = &okl__rows_family,
    [OKL_FAMILY_PRODUCT] = &okl__product_family, [OKL_FAMILY_WINDOW] = &okl__window_family,
    [OKL_FAMILY_UNEVEN] = &okl__uneven_family,   [OKL_FAMILY_SCATTER] = &okl__scatter_family,
    [OKL_FAMILY_SCAN] = &okl__scan_family,       [OKL_FAMILY_ATTENTION] = &okl__attention_family,
};
