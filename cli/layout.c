/* How a call's tensors lie in memory. */
#include "cli.h"

#include "base/settings.h"
#include "device/context.h"
#include "device/tensor.h"
#include "precompile/sample.h"

#include <opkiln/opkiln.h>

#include <string.h>

typedef struct {
    uint32_t transposed, channels_last, strided;
    const char *strides[OKL_MAX_TENSORS];
} layouts;

static layouts read_layouts(const cli_args *args, const okl_op *op) {
    layouts all = {named_tensors(args, op, "--transpose"),
                   .channels_last = named_tensors(args, op, "--channels-last")};
    if (all.transposed & all.channels_last)
        quit(EXIT_USAGE, "a tensor cannot be in both --transpose and --channels-last");
    const char *list = flag(args, "--strides", NULL);
    for (const char *const *item = list ? split(list, ",") : NULL; item && *item; item++) {
        const char *equals = strchr(*item, '=');
        if (!equals)
            quit(EXIT_USAGE, "--strides: '%.100s' is not a tensor and its strides, as in %s=1x4096",
                 *item, op->params[tensor_count(op) - 1]);
        const int i = find_tensor(op, *split(*item, "="));
        if (all.strides[i]) quit(EXIT_USAGE, "--strides lists '%s' twice", op->params[i]);
        if (okl__has(all.transposed | all.channels_last, i))
            quit(EXIT_USAGE, "'%s' cannot be in both --strides and %s", op->params[i],
                 okl__has(all.transposed, i) ? "--transpose" : "--channels-last");
        all.strided |= 1U << i;
        all.strides[i] = equals + 1;
    }
    return all;
}

uint32_t laid_out(const cli_args *args, const okl_op *op) {
    const layouts all = read_layouts(args, op);
    return all.transposed | all.channels_last | all.strided;
}

static void parse_strides(const char *name, const char *text, okl_tensor *t) {
    int count = 0;
    for (const char *const *each = split(text, "x"); *text && *each; each++, count++) {
        const bool back = **each == '-';
        const int64_t size = okl__parse_number(*each + back);
        if (size < 0)
            quit(EXIT_USAGE, "--strides: '%.100s' is not a whole number of up to 18 digits", *each);
        if (count < t->rank) t->strides[count] = back ? -size : size;
    }
    if (count != t->rank)
        quit(EXIT_USAGE, "--strides gives '%s' %d, but its shape is %s", name, count,
             okl__list_text(t->rank, t->shape).text);
}

/* Sets the offset that puts the lowest element first. Returns the elements from that to the
 * highest, or -1 if no memory could hold them. */
static int64_t find_span(okl_tensor *t) {
    int64_t span = 1, reach, count;
    t->offset = 0;
    if (!okl__has_elements(t)) return 0;
    for (int d = 0; d < t->rank; d++) {
        if (__builtin_mul_overflow(t->shape[d] - 1, okl__abs(t->strides[d]), &reach) ||
            __builtin_add_overflow(span, reach, &span))
            return -1;
        if (t->strides[d] < 0) t->offset += reach;
    }
    return okl__shape_fault(t->dtype, 1, &span, &count) ? -1 : span;
}

void lay_out(const cli_args *args, okl_context *ctx, cli_call *call, int i) {
    const layouts all = read_layouts(args, call->op);
    const char *name = call->op->params[i];
    okl_tensor *t = &call->tensors[i], memory;
    if (!all.strides[i]) {
        must(okl__alloc_described(ctx, t,
                                  okl__has(all.transposed, i)      ? OKL_TRANSPOSED
                                  : okl__has(all.channels_last, i) ? OKL_CHANNELS_LAST
                                                                   : OKL_ROW_MAJOR_ORDER));
        return;
    }
    int64_t count;
    must(okl__count(t->dtype, t->rank, t->shape, &count));
    parse_strides(name, all.strides[i], t);
    const char *said =
        text_of("--strides: '%s', of shape %s and strides %s,", name,
                okl__list_text(t->rank, t->shape).text, okl__list_text(t->rank, t->strides).text);
    const int64_t span = find_span(t);
    if (span < 0) quit(EXIT_USAGE, "%s would span more than 2^62 bytes", said);
    if (i < call->op->out_count && okl__overlaps_itself(t))
        quit(EXIT_USAGE, "%s may overlap itself, which an output must not", said);
    if (okl_alloc(ctx, &memory, t->dtype, 1, &span) != OKL_OK)
        quit(EXIT_FAILED, "%s does not fit: %s", said, okl_last_error());
    *t = okl_strided(memory, t->rank, t->shape, t->strides, t->offset);
}

/* Where the element of that row-major position lies. */
static int64_t place_of(const okl_tensor *t, int64_t position) {
    int64_t place = t->offset;
    for (int d = t->rank - 1; d >= 0; position /= t->shape[d--])
        place += position % t->shape[d] * t->strides[d];
    return place;
}

void set_values(okl_context *ctx, const cli_call *call, int i, okl_tensor values) {
    okl_tensor t = call->tensors[i];
    if (!okl__overlaps_itself(&t)) {
        must(okl_copy(ctx, &t, values));
        return;
    }
    /* No call writes such a view. */
    const size_t size = okl_dtype_size(t.dtype);
    const int64_t count = element_count(&t);
    const char *from = values.data;
    char *image = must_allocate(t.bytes, 1);
    for (int64_t n = 0; n < count; n++)
        memcpy(image + place_of(&t, n) * size, from + n * size, size);
    for (int64_t n = 0; n < count; n++)
        if (memcmp(image + place_of(&t, n) * size, from + n * size, size))
            quit(EXIT_USAGE,
                 "--strides: %s puts elements of '%s' in one place, but their values differ",
                 okl__list_text(t.rank, t.strides).text, call->op->params[i]);
    must(ctx->backend->upload(ctx, t.data, 0, image, t.bytes));
}

int64_t bytes_reached(okl_tensor t) {
    for (int d = 0; d < t.rank; d++)
        if (!t.strides[d] && t.shape[d]) t.shape[d] = 1;
    const int64_t size = (int64_t)okl_dtype_size(t.dtype), count = element_count(&t);
    if (!okl__overlaps_itself(&t)) return count * size;
    bool *seen = must_allocate(t.bytes / (size_t)size, sizeof *seen);
    int64_t places = 0;
    for (int64_t n = 0; n < count; n++) {
        bool *its = &seen[place_of(&t, n)];
        places += !*its;
        *its = true;
    }
    return places * size;
}
