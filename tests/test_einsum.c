/* Products by indices: einsums, convolutions and packed weights, at seeded sizes and in seeded
 * layouts. The specs are those of specs/einsum/, and support/einsums.h has the reference. */
#include <opkiln/opkiln.h>

#include "backends/cuda/cuda_device.h"
#include "base/integers.h"
#include "device/context.h"
#include "ein.h"
#include "support/einsums.h"
#include "support/fake_cuda.h"

#include <stdlib.h>
#include <string.h>

#define AT(letter) c->at[(int)(letter)]
#define SIZE(letter) c->size[(int)(letter)]
#define READ(input, ...) INPUT_AT(c, input, __VA_ARGS__).re
#define FACTOR(name) static estimate name(einsum_call *c, __attribute__((unused)) int product)
#define MEASURE(name) static void name(einsum_call *c, __attribute__((unused)) uint64_t *seed)
#define FINISH(name)                                                                               \
    static real name(__attribute__((unused)) const einsum_call *c,                                 \
                     __attribute__((unused)) int output, const real *sums)

/* As a spec's T(x), of a value that was worked out in the compute type. */
static estimate as_dtype(const einsum_call *c, real x) {
    return (estimate){.re = round_to(c->dtype, round_to(compute_of(c->dtype), x))};
}

/* The same, of one that may be `error` away. */
static estimate roughly(const einsum_call *c, real x, real error) {
    return (estimate){as_dtype(c, x).re, 0, as_dtype(c, x + error).re - as_dtype(c, x - error).re};
}

/* Einsums */

FACTOR(shared_head) {
    return INPUT_AT(c, 1, AT('b') / 2, AT('k'), AT('n'));
}
MEASURE(half_the_heads) {
    SIZE('H') = (SIZE('b') + 1) / 2;
}

FACTOR(other_column) {
    return INPUT_AT(c, 0, AT('k'), AT('n'));
}
MEASURE(square) {
    SIZE('m') = SIZE('n') = okl__min(SIZE('m'), SIZE('n'));
}

FACTOR(left_in_range) {
    return INPUT_AT(c, 0, AT('m'), SIZE('L') + AT('k'));
}
FACTOR(right_in_range) {
    return INPUT_AT(c, 1, AT('n'), SIZE('L') + AT('k'));
}
/* A range that touches an end of its axis reaches past it. */
MEASURE(a_range) {
    const int unit = c->tidy ? 8 : 1;
    const int64_t before = unit * random_in(seed, 0, 9), after = unit * random_in(seed, 0, 2);
    SIZE('L') = before;
    SIZE('D') = before + SIZE('k') + after;
    SIZE('l') = before ? before : -3;
    SIZE('r') = before + SIZE('k') + (after ? 0 : 100);
}

/* Convolutions: results, taps and the image's sizes, along each of up to three axes */

static const char results[] = "hij", taps[] = "tuv", images[] = "HIJ";

FACTOR(patch) {
    const int axes = c->tensors[1].rank - 2;
    int64_t at[OKL_MAX_RANK] = {AT('m'), AT('b') * SIZE('k') + AT('k')};
    for (int axis = 3 - axes; axis < 3; axis++)
        at[axis + axes - 1] =
            SIZE('s') * AT(results[axis]) + SIZE('d') * AT(taps[axis]) - SIZE('p');
    return input_at(c, 0, at);
}

MEASURE(an_image) {
    const char *scalars = c->e->scalars;
    SIZE('s') = scalars && random_in(seed, 0, 1) ? random_in(seed, 1, 3) : 1;
    SIZE('p') = scalars ? random_in(seed, 0, 2) : 1;
    SIZE('d') = scalars && strchr(scalars, 'd') && !random_in(seed, 0, 2) ? 2 : 1;
    if (!random_in(seed, 0, 4)) SIZE('k') = random_in(seed, 1, 4);
    SIZE('C') = SIZE('b') * SIZE('k');
    for (int axis = 0; axis < 3; axis++) {
        const int64_t reach =
            SIZE('s') * (SIZE(results[axis]) - 1) + SIZE('d') * (SIZE(taps[axis]) - 1);
        SIZE(images[axis]) = okl__max(reach - 2 * SIZE('p') + random_in(seed, 1, SIZE('s')), 1);
    }
}

/* Expressions */

FACTOR(weighted) {
    const real x = current(c, 0).re * current(c, 2).re;
    return (estimate){x, 0, fabsl(x) * epsilon_of(c)};
}
FACTOR(gathered_row) {
    return INPUT_AT(c, 0, current(c, 2).re, AT('k'));
}
FACTOR(chosen_expert) {
    return INPUT_AT(c, 1, current(c, 2).re, AT('n'), AT('k'));
}
MEASURE(some_rows) {
    SIZE('R') = random_in(seed, 1, SIZE('m') + 9);
}
MEASURE(some_experts) {
    SIZE('R') = random_in(seed, 1, 3);
}
FACTOR(pattern) {
    return (estimate){.re = (AT('n') * AT('k') + AT('n')) % 7 - 3};
}
/* These two are not 0 where their inputs are. A division may be 3 ULP off. */
FACTOR(raised) {
    return as_dtype(c, fmaxl(current(c, 0).re, 0) + 1);
}
FACTOR(inverted) {
    const real x = 1 / current(c, 1).re;
    return roughly(c, x, 3 * epsilon_of(c) * fabsl(x));
}

/* Weights */

FACTOR(row_scaled) {
    return as_dtype(c, current(c, 1).re * current(c, 2).re);
}
FACTOR(group_scaled) {
    return as_dtype(c, current(c, 1).re * READ(2, AT('n'), AT('k') / SIZE('g')));
}
MEASURE(groups) {
    static const int sizes[] = {1, 7, 16, 32, 48, 128};
    SIZE('g') = c->e->block ? c->e->block : sizes[random_in(seed, 0, COUNT(sizes) - 1)];
    SIZE('G') = SIZE('k') / SIZE('g') + 1;
}

/* Bits of a byte or a word. */
static int field(real holder, int64_t first, int width) {
    return (int)((uint64_t)(int64_t)holder >> first & ((1U << width) - 1));
}

FACTOR(nibble) {
    return (estimate){.re = field(READ(1, AT('n'), AT('k') / 2), AT('k') % 2 * 4, 4) - 8};
}
FACTOR(in_words) {
    const int q = field(READ(1, AT('k') / 8, AT('n')), AT('k') % 8 * 4, 4);
    return as_dtype(c, (q - 8) * READ(2, AT('k') / 128, AT('n')));
}
MEASURE(words) {
    SIZE('W') = (SIZE('k') + 7) / 8;
}

/* Bits of the current block, counted from its start. */
static int bits(const einsum_call *c, int product, int64_t first, int width) {
    const int64_t block = AT('k') / c->e->block;
    real pair = READ(1 + product, AT('n'), block, first / 8);
    if (first % 8 + width > 8) pair += 256 * READ(1 + product, AT('n'), block, first / 8 + 1);
    return field(pair, first % 8, width);
}

/* That many times the block's scale. */
static real steps(const einsum_call *c, int product, real count) {
    return count * load(OKL_F16, &(uint16_t){bits(c, product, 0, 16)}).re;
}

static int low_then_high(const einsum_call *c, int product, int first_byte) {
    return bits(c, product, 8 * (first_byte + AT('k') % 16) + (AT('k') % 32 < 16 ? 0 : 4), 4);
}

FACTOR(three_bits) {
    return as_dtype(c, steps(c, 0, bits(c, 0, 16 + AT('k') % 32 * 3, 3) - 4));
}
FACTOR(unrounded) {
    return (estimate){.re = steps(c, product, low_then_high(c, product, 2) - 8)};
}
FACTOR(four_bits) {
    return as_dtype(c, unrounded(c, product).re);
}
FACTOR(looked_up) {
    return as_dtype(c, steps(c, 0, READ(2, low_then_high(c, 0, 2))));
}
MEASURE(a_table) {
    SIZE('T') = random_in(seed, 0, 3) ? 16 : 13;
}
FACTOR(odd_block) {
    return as_dtype(c, steps(c, 0, low_then_high(c, 0, 3) - bits(c, 0, 16, 4)));
}
FACTOR(short_block) {
    return as_dtype(c, steps(c, 0, bits(c, 0, 16 + AT('k') % 16 * 2, 2) - 2));
}
FACTOR(long_block) {
    const int64_t part = AT('k') % 256 / 32, header = 8 * (8 + part);
    const int q = bits(c, 0, 8 * (16 + part / 2 * 32 + AT('k') % 32) + part % 2 * 4, 4);
    return as_dtype(c, steps(c, 0, bits(c, 0, header, 3) * q - bits(c, 0, header + 3, 5)));
}
FACTOR(sliding_bits) {
    return (estimate){.re = bits(c, 0, AT('k') % 32 * 16 + AT('n') % 8, 3)};
}

/* Several products */

FACTOR(either_half) {
    return INPUT_AT(c, 1, AT('n') + product * SIZE('n'), AT('k'));
}
MEASURE(two_halves) {
    SIZE('N') = 2 * SIZE('n');
}
FACTOR(own_left) {
    return current(c, 2 * product);
}
FACTOR(own_right) {
    return current(c, 2 * product + 1);
}
FINISH(gate) {
    return sums[0] / (1 + expl(-sums[0])) * sums[1];
}
FINISH(difference) {
    return sums[0] - 2 * sums[1];
}

/* Before and after a product */

/* A layer norm if the op has a fifth input, its bias; else an RMS norm. */
FACTOR(normed) {
    const bool centred = c->op->in_count == 5;
    real *mean = &c->kept[0], *scale = &c->kept[1];
    if (!AT('k')) {
        real sum = 0, squares = 0;
        for (; AT('k') < SIZE('k'); AT('k')++) {
            sum += current(c, 0).re;
            squares += current(c, 0).re * current(c, 0).re;
        }
        AT('k') = 0;
        *mean = centred ? sum / SIZE('k') : 0;
        *scale = 1 / sqrtl(squares / SIZE('k') - *mean * *mean + 0.125L);
    }
    const real x = current(c, 0).re, gain = current(c, 2).re * *scale;
    const real bias = centred ? current(c, 4).re : 0;
    const real size = (fabsl(x) + fabsl(*mean) + centred / *scale) * fabsl(gain) + fabsl(bias);
    return roughly(c, (x - *mean) * gain + bias, (log2(SIZE('k')) + 32) * epsilon_of(c) * size);
}

FINISH(rescaled) {
    return sums[0] * current(c, 2).re * current(c, 3).re;
}
FINISH(residual) {
    return sums[0] + current(c, 3).re;
}
FINISH(biased) {
    return output ? fmaxl(sums[0], 0) : sums[0] + current(c, 2).re;
}
FINISH(added) {
    return sums[0] + load(c->dtype, current_element(c, c->tensors, 0)).re;
}

static estimate log_sum_exp(const estimate *sums, int64_t count) {
    real top = -INFINITY, total = 0, slack = 0;
    if (!count) return (estimate){.re = top};
    for (int64_t n = 0; n < count; n++) top = fmaxl(top, sums[n].re);
    for (int64_t n = 0; n < count; n++) {
        total += expl(sums[n].re - top);
        slack = fmaxl(slack, sums[n].slack);
    }
    slack += (log2(count) + 32) * FLT_EPSILON * (fabsl(top) + logl(total) + 1);
    return (estimate){top + logl(total), 0, slack};
}

static estimate first_least(const estimate *sums, int64_t count) {
    int64_t best = count ? 0 : -1;
    for (int64_t n = 1; n < count; n++) best = sums[n].re < sums[best].re ? n : best;
    return (estimate){.re = best};
}

#define MATRICES ",m,n,k"
#define CONVOLUTION .left = patch, .measure = an_image, .flags = CONVOLVES
#define BLOCKS(weights, length) .block = (weights), .bytes = (length)

static const einsum einsums[] = {
    {ein_op_plain, MATRICES, .axes = "mn mk nk"},
    {ein_op_narrow, MATRICES, .axes = "mn mk nk"},
    {ein_op_wide, MATRICES, .axes = "mn mk nk"},
    {ein_op_two_signs, MATRICES, .axes = "mn mk nk"},
    {ein_op_two_fp8s, MATRICES, .axes = "mn mk nk"},
    {ein_op_scaled, MATRICES, "mn mk nk *m *n", .finish = rescaled},
    {ein_op_turned, MATRICES, .axes = "nm km kn"},
    {ein_op_nested, ",im,jn,tk", .axes = "imjn imtk jntk"},
    {ein_op_mingled, ",im,jn,tk", .axes = "ijmn itmk kjtn"},
    {ein_op_batched, "ab,m,n,k", .axes = "abmn ambk anbk"},
    {ein_op_grouped_heads, "b,m,n,k", "bmn bmk Hkn", .right = shared_head,
     .measure = half_the_heads},
    {ein_op_gram, MATRICES, "mn km", .right = other_column, .measure = square},
    {ein_op_ranged, MATRICES, "mn mD nD", left_in_range, right_in_range, .measure = a_range,
     .scalars = "lr"},

    {ein_op_conv1, ",mj,n,vk", "mnj mkJ nkv", CONVOLUTION, .scalars = "spd"},
    {ein_op_conv2, ",mij,n,uvk", "mnij mkIJ nkuv", CONVOLUTION, .scalars = "spd"},
    {ein_op_conv2_narrow, ",mij,n,uvk", "mnij mkIJ nkuv", CONVOLUTION, .scalars = "sp"},
    {ein_op_conv2_same, ",ijm,n,uvk", "mnij mkIJ nkuv n", CONVOLUTION, .finish = biased},
    {ein_op_conv3, ",mhij,n,tuvk", "mnhij mkHIJ nktuv", CONVOLUTION, .scalars = "spd"},
    {ein_op_conv_groups, "b,mij,n,uvk", "mbnij mCIJ bnkuv", CONVOLUTION, .scalars = "sp"},

    {ein_op_three_factors, MATRICES, "mn mk nk k", .left = weighted},
    {ein_op_gathered, MATRICES, "mn Rk nk @m", gathered_row, .measure = some_rows},
    {ein_op_experts, "b,m,n,k", "bmn bmk Rnk @b", .right = chosen_expert, .measure = some_experts},
    {ein_op_no_reads, MATRICES, "mn mk", .right = pattern},
    {ein_op_left_only, MATRICES, "mn mk nk", .left = raised},
    {ein_op_both_sides, MATRICES, "mn mk *nk", raised, .right = inverted},
    {ein_op_widened, MATRICES, .axes = "mn mk nk"},

    {ein_op_row_scales, MATRICES, "mn mk nk *n", .right = row_scaled},
    {ein_op_group_scales, MATRICES, "mn mk nk *nK", .right = group_scaled, .measure = groups,
     .block = 64},
    {ein_op_any_groups, MATRICES, "mn mk nk *nG", .right = group_scaled, .measure = groups,
     .scalars = "g"},
    {ein_op_nibbles, MATRICES, "mn mk nK", .right = nibble, .block = 2},
    {ein_op_nibbles_i8, MATRICES, "mn mk nK", .right = nibble, .block = 2},
    {ein_op_words, MATRICES, "mn mk Wn *Kn", .right = in_words, .measure = words, .block = 128},
    {ein_op_three_bits, MATRICES, "mn mk %nKB", .right = three_bits, BLOCKS(32, 14)},
    {ein_op_four_bits, MATRICES, "mn mk %nKB", .right = four_bits, BLOCKS(32, 18)},
    {ein_op_by_vector, ",,n,k", "n k %nKB", .right = unrounded, BLOCKS(32, 18)},
    {ein_op_looked_up, MATRICES, "mn mk %nKB T", .right = looked_up, .measure = a_table,
     BLOCKS(32, 18)},
    {ein_op_odd_blocks, MATRICES, "mn mk %nKB", .right = odd_block, BLOCKS(32, 19)},
    {ein_op_short_blocks, MATRICES, "mn mk %nKB", .right = short_block, BLOCKS(16, 6)},
    {ein_op_long_blocks, MATRICES, "mn mk %nKB", .right = long_block, BLOCKS(256, 144)},
    {ein_op_sliding_bits, MATRICES, "mn mk %nKB", .right = sliding_bits, BLOCKS(32, 64)},

    {ein_op_gated, MATRICES, "mn mk nk nk", .finish = gate, .more_products = 1},
    {ein_op_gated_packed, MATRICES, "mn mk %nKB %nKB", .right = four_bits, gate, .more_products = 1,
     BLOCKS(32, 18)},
    {ein_op_halves, MATRICES, "mn mk Nk", .right = either_half, difference, two_halves,
     .more_products = 1},
    {ein_op_three_products, MATRICES, "mn mn mn mk nk nk nk", .more_products = 2},
    {ein_op_unrelated, MATRICES, "mn mk nk mk nk", own_left, own_right, difference,
     .more_products = 1},

    {ein_op_rms_residual, MATRICES, "mn mk nk k mn", normed, .finish = residual,
     .flags = ROUNDED | MAY_OVERLAP},
    {ein_op_rms_packed, ",,n,k", "n k %nKB k n", normed, four_bits, residual, BLOCKS(32, 18),
     .flags = ROUNDED | MAY_OVERLAP},
    {ein_op_layer_residual, MATRICES, "mn mk nk k mn k", normed, .finish = residual,
     .flags = ROUNDED | MAY_OVERLAP},
    {ein_op_two_outputs, MATRICES, "mn nm mk nk n", .finish = biased},
    {ein_op_added, MATRICES, "mn mk nk", .finish = added, .flags = KEEPS},
    {ein_op_soft_best, MATRICES, "m mk nk", .fold = log_sum_exp},
    {ein_op_best, MATRICES, "m mk nk", .fold = first_least, .flags = WHOLE_ONLY},

    /* Those with the most kernels come twice. */
    {ein_op_plain, MATRICES, .axes = "mn mk nk"},
    {ein_op_narrow, MATRICES, .axes = "mn mk nk"},
    {ein_op_four_bits, MATRICES, "mn mk %nKB", .right = four_bits, BLOCKS(32, 18)},
};

static int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

/* Seeds go through the table, and each pass gives an op the next class of sizes. */
static bool draw(einsum_call *c, int seed, int64_t most_terms) {
    const int row = seed % COUNT(einsums), pass = seed / COUNT(einsums);
    const char *chosen = getenv("OPKILN_TEST_OPS");
    if (chosen && !strstr(chosen, einsums[row].op()->name)) return false;
    draw_einsum(c, &einsums[row], (row + pass) % SIZE_CLASSES, most_terms, (uint64_t)seed);
    return true;
}

static int rounds(void) {
    const bool on_gpu = device && !strncmp(device, "cuda", 4);
    const int passes = full ? 2 * SIZE_CLASSES : on_gpu ? SIZE_CLASSES : sampling() ? 1 : 4;
    return setting("OPKILN_TEST_ROUNDS", passes * COUNT(einsums));
}

static void check(einsum_call *c) {
    okl_tensor first[MOST_PRODUCTS], second[MOST_PRODUCTS];
    if (!supported(c->dtype)) {
        skip_because("no fp64");
    } else if (run_einsum(in_guise(c->as), c, first)) {
        if (!is_simulated() && run_einsum(in_guise(c->as), c, second))
            for (int n = 0; n < c->op->out_count; n++)
                EXPECT(!memcmp(first[n].data, second[n].data, first[n].bytes), "two runs differ");
        expect_einsum_right(c, first);
    }
    release_temps();
}

SWEEP(seeded, rounds()) {
    const int power = is_simulated() ? 19 : ctx->target.gpu ? 28 : full ? 26 : 24;
    einsum_call c;
    if (draw(&c, setting("OPKILN_TEST_FIRST", 0) + item, INT64_C(1) << power))
        check(&c);
    else
        skip_because("not in OPKILN_TEST_OPS");
}

static void resize(einsum_call *c, int64_t rows, int64_t columns, int64_t depth) {
    c->as = SMALL_GPU, c->tidy = true;
    SIZE('m') = rows, SIZE('n') = columns;
    SIZE('K') = okl__ceil_div(depth, c->e->block);
    SIZE('k') = SIZE('K') * c->e->block;
}
/* Two groups share the making of each panel, over several tiles. */
MEASURE(paired_tiles) {
    resize(c, random_in(seed, 449, 512), random_in(seed, 330, 384), 32 * random_in(seed, 9, 14));
}
/* The rows take turns in local memory. */
MEASURE(deep_rows) {
    const int64_t depth = 9216 + 32 * okl__max(random_in(seed, -30, 30), 0);
    resize(c, random_in(seed, 9, 32), random_in(seed, 33, 200), depth);
}

static const okl_op *(*const packed[])(void) = {
    ein_op_four_bits,  ein_op_gated_packed, ein_op_long_blocks, ein_op_short_blocks,
    ein_op_nibbles_i8, ein_op_odd_blocks,   ein_op_sliding_bits};

/* Few seeds reach these paths. */
SWEEP(packed_weights_at_chosen_sizes, 4 * COUNT(packed)) {
    if (!ctx->target.matrix_units) {
        skip_because("no matrix units");
        return;
    }
    const einsum *row = einsums;
    while (row->op != packed[item % COUNT(packed)]) row++;
    einsum e = *row;
    einsum_call c;
    e.measure = item / COUNT(packed) % 2 ? deep_rows : paired_tiles;
    draw_einsum(&c, &e, 0, 1 << 24, (uint64_t)(setting("OPKILN_TEST_FIRST", 0) + item));
    check(&c);
}

/* The sum is 2^31 and more, which the matrix units' own do not hold. */
KERNEL_TEST(a_sum_of_bytes_has_64_bits) {
    enum { DEEP = 140000, ROWS = 24 };
    if (is_simulated()) SKIP("too large for a simulator");
    const okl_tensor x = blank(OKL_I8, OKL_SHAPE(ROWS, DEEP));
    const okl_tensor y = blank(OKL_I64, OKL_SHAPE(ROWS, ROWS));
    memset(x.data, 0x80, x.bytes);
    if (call_as(SMALL_GPU, ein_op_wide(), (okl_tensor[]){y, x, x}, NULL))
        for (int n = 0; n < ROWS * ROWS; n++)
            EXPECT(value_at(&y, n) == 16384.0L * DEEP, "got %.0Lf", value_at(&y, n));
    release_temps();
}

/* Over the fake driver kernels are compiled and launched, but not run. */
TEST(kernels_compile_for_nvidia) {
    static const int generations[] = {90, 90, 80, 90, 89, 90, 75};
    if (!real_nvrtc(90)) SKIP("NVRTC is not installed");
    const int count = setting("OPKILN_TEST_ROUNDS", (full ? 4 : 1) * COUNT(einsums));
    for (int n = 0; n < count; n++) {
        einsum_call c;
        okl_context *on;
        okl_tensor outs[MOST_PRODUCTS];
        if (!in_sample(n) || !draw(&c, setting("OPKILN_TEST_FIRST", 0) + n, 1 << 24)) continue;
        install_fake_cuda();
        fake.arch = generations[n % COUNT(generations)];
        fake.free_bytes = 1 << 28;
        ASSERT_OK(okl_open(&on, "cuda"));
        if (c.as != AS_IT_IS) on->target.units = 4;
        run_einsum(on, &c, outs);
        okl_close(on);
        release_temps();
    }
}
