/* Picks the variant of prefix.j2 for a scan, and cuts its rows into pieces. */
#include "scan.h"

enum {
    MOST_LANES = 32,        /* of a thread */
    MOST_WORDS = 32,        /* of operands that it holds */
    MOST_COST = 2048,       /* lanes times instructions, which bounds the time to compile */
    STAGED_BY = 32,         /* threads */
    THREADS_PER_UNIT = 768, /* keep memory busy */
    LINE_BYTES = 128,       /* the least that a group should take of a line across rows */
    STREAMS_PER_UNIT = 24,  /* with fewer groups than this, the last ones would run alone */
    MOST_PIECES = 1024,     /* of a split row, whose totals each later piece reads */
    GENERAL_RUN = 4,
};

static int power_of_two_from(int64_t least, int most) {
    int n = 1;
    while (n < least && n < most) n *= 2;
    return n;
}

/* Whether a tensor has an element for each of the frame's, and is loaded or stored so. */
static bool streams(const okl_scan *s, int tensor) {
    return okl__has(s->frame.used & ~s->steady, tensor);
}

static int lane_limit(const okl_scan *s) {
    const okl_job *job = s->job;
    int64_t cost = job->step->map.cost + job->step->aim.cost;
    int in = 0, out = okl__scan_puts(job), terms = 0;
    for (int n = 0; n < job->step->stage_count; n++)
        cost += job->step->stages[n].terms.cost + job->step->stages[n].row.cost;
    for (int i = 0; i < job->tensor_count; i++)
        if (streams(s, i)) *(i < job->out_count ? &out : &in) += (okl__size(job, i) + 3) / 4;
    for (int n = 0; n < job->step->row_slot_count; n++) {
        const okl_row_slot *slot = &job->step->row_slots[n];
        if (okl__is_total(slot)) terms += (int)okl_dtype_size(slot->dtype) / 4, cost += 8;
    }
    const int64_t words = okl__max(okl__max(in, terms), out + okl__scan_puts(job) * in);
    int lanes = MOST_LANES;
    while (lanes > 1 && (lanes * words > MOST_WORDS || lanes * cost > MOST_COST)) lanes /= 2;
    return lanes;
}

static int widest_size(const okl_scan *s) {
    int widest = 1;
    for (int i = 0; i < s->job->tensor_count; i++)
        if (streams(s, i)) widest = (int)okl__max(widest, okl__size(s->job, i));
    return widest;
}

/* Whether each of a tensor's runs of `width` elements along an axis is one aligned vector. */
static bool has_vectors(const okl_scan *s, int tensor, int axis, int width) {
    const okl_layout *frame = &s->frame;
    bool aligned =
        frame->axes[axis].strides[tensor] == 1 && width * okl__size(s->job, tensor) <= 16;
    for (int d = 0; d < frame->rank; d++)
        aligned &= d == axis || frame->axes[d].strides[tensor] % width == 0;
    return aligned && width > 1 && okl__phase(s->job, frame, tensor, width) == 0;
}

int64_t okl__scan_bundles(const okl_scan *s, const okl_variant *variant) {
    const int64_t side = s->frame.axes[OKL_BETWEEN_AXIS].size;
    const int64_t width = variant->group / variant->options[OKL_OPTION_TEAM];
    return s->rows / side * okl__ceil_div(side, width * variant->vector);
}

int okl__scan_shared_bytes(const okl_target *target, const okl_variant *variant) {
    const int *options = variant->options;
    const int low = options[OKL_OPTION_ACROSS] ? variant->group / options[OKL_OPTION_TEAM] : 1;
    const int entries = variant->group / (int)okl__max(low, target->warp) * low;
    const bool posts = low * options[OKL_OPTION_TEAM] > okl__max(low, target->warp);
    const int board = posts ? variant->vector * options[OKL_OPTION_WORDS] * entries : 0;
    return variant->group * options[OKL_OPTION_STAGED] + 8 * board + 16;
}

static okl_variant plain_variant(const okl_scan *s, int group, int team, int run) {
    const okl_job *job = s->job;
    return (okl_variant){
        &okl__scan_prefix, .vector = 1, .items = (uint8_t)run, .group = (uint16_t)group,
        .options = {[OKL_OPTION_TEAM] = team,
                    [OKL_OPTION_WORDS] = okl__total_words(job->step),
                    [OKL_OPTION_STAGES] = job->step->stage_count,
                    [OKL_OPTION_PER_ROW] = okl__scans_per_row(job),
                    [OKL_OPTION_RANK] = s->frame.rank > OKL_OUTER_AXES + 1 ? OKL_MAX_RANK : 1}};
}

/* A group takes no more rows than there are side by side, and fits the device. */
static void trim_group(const okl_target *target, const okl_scan *s, okl_variant *variant) {
    int *team = &variant->options[OKL_OPTION_TEAM];
    const int64_t side = okl__ceil_div(s->frame.axes[OKL_BETWEEN_AXIS].size, variant->vector);
    const int least = (int)okl__max(target->warp, STAGED_BY);
    while (variant->group > least && variant->group / *team >= 2 * side) variant->group /= 2;
    while (variant->group > least && *team < variant->group &&
           okl__scan_bundles(s, variant) < target->units)
        variant->group /= 2;
    while (variant->group > target->max_group ||
           (variant->group > target->warp &&
            okl__scan_shared_bytes(target, variant) > target->shared_bytes)) {
        variant->group /= 2;
        *team = (int)okl__max(*team / 2, 1);
    }
    if (variant->group < STAGED_BY) variant->options[OKL_OPTION_STAGED] = 0;
}

/* So many threads to a row that there are enough in all, as far as its length allows. */
static int team_to_fill(const okl_target *target, const okl_scan *s, int64_t threads, int run,
                        int most) {
    if (s->serial) return 1;
    const int64_t wanted = okl__ceil_div((int64_t)target->units * THREADS_PER_UNIT, threads);
    return power_of_two_from(okl__min(wanted, okl__ceil_div(s->length, run)), most);
}

static okl_variant across_rows(const okl_target *target, const okl_scan *s) {
    const okl_job *job = s->job;
    const int64_t side = s->frame.axes[OKL_BETWEEN_AXIS].size;
    const int lanes = lane_limit(s), size = widest_size(s);
    int vector = (int)okl__min(okl__min(16 / size, 4), okl__max(lanes / 4, 1));
    while (vector > 1 && (side % vector || (s->serial && s->rows / vector < target->units * 256)))
        vector /= 2;
    const int run = power_of_two_from(s->length, (int)okl__min(lanes / vector, 16));
    const int width = power_of_two_from(side / vector, LINE_BYTES / (size * vector));
    const int team = team_to_fill(target, s, s->rows / vector, run, 512 / (int)okl__max(width, 2));
    okl_variant variant =
        plain_variant(s, (int)okl__max(team * width, team == 1 ? 256 : 128), team, run);
    variant.vector = (uint8_t)vector;
    variant.options[OKL_OPTION_ACROSS] = true;
    for (int i = 0; i < job->tensor_count; i++)
        if (okl__has(s->frame.used, i) && (i > 0 || !okl__scan_puts(job)))
            variant.options[OKL_OPTION_VECTORS] |= has_vectors(s, i, OKL_BETWEEN_AXIS, vector) << i;
    return variant;
}

static okl_variant along_rows(const okl_target *target, const okl_scan *s) {
    const okl_job *job = s->job;
    const int size =
        (int)okl__max(widest_size(s), okl__scan_puts(job) ? okl__max(8, okl__size(job, 0)) : 1);
    const int run = power_of_two_from(s->length, lane_limit(s));
    const int group = 256;
    /* A row is a few tiles at most, so that groups end soon. */
    const int few = power_of_two_from(
        okl__ceil_div(s->length, (int64_t)run * (s->length > 32 * run ? 2 : 1)), group);
    const int team =
        s->serial ? 1 : (int)okl__max(few, team_to_fill(target, s, s->rows, run, group));
    okl_variant variant = plain_variant(s, group, team, run);
    variant.options[OKL_OPTION_STAGED] =
        target->gpu && run > 1 ? (int)okl__round_up(run * size, 16) : 0;
    for (int i = 0; i < job->tensor_count; i++) {
        const int width = (int)okl__min(16 / okl__size(job, i), run);
        if (!streams(s, i) || !has_vectors(s, i, OKL_ALONG_AXIS, width)) continue;
        variant.options[OKL_OPTION_VECTORS] |= 1 << i;
        variant.flags |= s->length % width ? OKL_RAGGED : 0;
    }
    return variant;
}

static okl_scan_shape cut(const okl_scan *s, okl_variant variant, okl_scan_mode mode,
                          int64_t pieces) {
    const int64_t tile = (int64_t)variant.options[OKL_OPTION_TEAM] * variant.items;
    const int64_t length = okl__max(s->length, 1);
    const int64_t each = okl__round_up(okl__ceil_div(length, pieces), tile);
    variant.options[OKL_OPTION_MODE] = (int)mode;
    variant.options[OKL_OPTION_STOP] = s->job->step->stage_count;
    return (okl_scan_shape){variant, okl__ceil_div(length, each), each};
}

/* How many pieces of a row would fill the device. Splitting reads it once more for each stage. */
static int64_t pieces_to_fill(const okl_target *target, const okl_scan *s,
                              const okl_variant *variant) {
    const int64_t tile = (int64_t)variant->options[OKL_OPTION_TEAM] * variant->items;
    const int64_t threads = okl__scan_bundles(s, variant) * variant->group;
    const int64_t wanted = (int64_t)target->units * THREADS_PER_UNIT;
    if (s->serial || 4 * threads > wanted || s->length <= 4 * tile) return 1;
    return okl__min(okl__ceil_div(4 * wanted, threads), MOST_PIECES);
}

okl_scan_shape okl__shape_scan(const okl_target *target, const okl_scan *s) {
    okl_variant variant = s->across ? across_rows(target, s) : along_rows(target, s);
    const uint32_t inputs = (1U << s->job->tensor_count) - (1U << s->job->out_count);
    variant.options[OKL_OPTION_STEADY] = (int)(s->steady & inputs);
    trim_group(target, s, &variant);
    const int team = variant.options[OKL_OPTION_TEAM];
    const int64_t tiles = okl__ceil_div(s->length, (int64_t)team * variant.items);
    const int64_t bundles = okl__scan_bundles(s, &variant),
                  pieces = pieces_to_fill(target, s, &variant);
    const bool is_uneven =
        s->across ? pieces > 1 : bundles < (int64_t)target->units * STREAMS_PER_UNIT;
    if (target->progress && is_uneven && team >= 32 && tiles > 4 && tiles * bundles < INT32_MAX)
        return cut(s, variant, OKL_LOOKS_BACK, tiles);
    variant.options[OKL_OPTION_AHEAD] = s->serial && target->gpu && tiles > 1;
    return cut(s, variant, pieces > 1 ? OKL_SPLITS : tiles > 1 ? OKL_STREAMS : OKL_HOLDS, pieces);
}

okl_scan_shape okl__general_scan(const okl_target *target, const okl_scan *s, bool by_groups) {
    int group = okl__usual_group(target);
    okl_variant variant;
    do {
        variant = plain_variant(s, group, by_groups ? group : 1, GENERAL_RUN);
        group /= 2;
    } while (group >= target->warp &&
             okl__scan_shared_bytes(target, &variant) > target->shared_bytes);
    variant.flags = OKL_WIDE;
    variant.options[OKL_OPTION_RANK] = OKL_MAX_RANK;
    if (!by_groups) return cut(s, variant, OKL_STREAMS, 1);
    return cut(s, variant, OKL_SPLITS, pieces_to_fill(target, s, &variant));
}
