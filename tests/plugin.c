/* A plugin that leaves a cpu context open, with its threads; and with -DHOST, a program that loads
 * and unloads it. */
#ifdef HOST
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    int rounds = 0;
    for (; argc == 2 && rounds < 20; rounds++) {
        void *plugin = dlopen(argv[1], RTLD_NOW), *symbol = plugin ? dlsym(plugin, "work") : NULL;
        int (*work)(void);
        memcpy(&work, &symbol, sizeof work);
        if (!symbol || work() != 0 || dlclose(plugin) != 0) return 1;
        /* The threads' code must still be there. */
        Dl_info info;
        if (!dladdr(symbol, &info) && !dlopen("libopkiln.so.0", RTLD_NOW | RTLD_NOLOAD)) return 2;
    }
    printf("%d rounds\n", rounds);
    return 0;
}
#else
#include <opkiln/opkiln.h>

int work(void);
int work(void) {
    okl_context *ctx;
    okl_tensor x;
    return okl_open(&ctx, "cpu") || okl_alloc(ctx, &x, OKL_F32, OKL_SHAPE(1 << 20)) ||
           okl_fill(ctx, &x, 1);
}
#endif
