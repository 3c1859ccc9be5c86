/* Looks in the cache for the sm_80 kernel whose source is on standard input. Then it calls neg on a
 * fake GPU of that kind, and prints what that says. */
#include <opkiln/opkiln.h>

#include "support/fake_cuda.h"

#include <stdio.h>
#include <stdlib.h>

int main(void) {
    static char source[1 << 20];
    if (fread(source, 1, sizeof source - 1, stdin) == 0) return 2;
    const okl_cache_target target = okl__nvrtc_cache_target(80);
    okl_cache_entry entry;
    okl_blob image = {0};
    okl__cache_open(&entry, &target, source);
    printf("%s\n", okl__cache_read(&entry, &image) ? "found" : "not found");
    okl__cache_close(&entry);
    free(image.data);

    okl_context *on;
    okl_tensor x;
    install_fake_cuda();
    fake.arch = 80;
    if (okl_open(&on, NULL) != OKL_OK || okl_alloc(on, &x, OKL_F64, OKL_SHAPE(4)) != OKL_OK)
        return 3;
    printf("%s\n", okl_neg(on, &x, x) == OKL_OK ? "it ran" : okl_last_error());
    okl_close(on);
    return 0;
}
