/* Picks the variant of prefix.j2 for a scan, and cuts its rows into pieces. */
#include "scan.h"

enum {
    MOST_LANES = 32,      /* of a thread */
    MOST_WORDS = 32,      /* of operands that it holds */
    MOST_COST = 2048,     /* lanes times instructions, which bounds the time to compile */
    STAGED_BY = 32,       /* threads */
    FEW_LANES = 8,        /* without warps: some of those devices' compilers are slow at more */
    ACROSS_THREADS = 192, /* of a unit, which keep memory busy if they ask ahead */
    FEW_TILES = 4,        /* take less time than a second launch */
    PIECES_PER_UNIT = 8,
    PLAIN_COST = 24,
    SECTOR_BYTES = 32,
    LEAST_WAITING_TILE = 4096, /* elements; a smaller one is not worth a wait */
    LEAD_KIB_PER_UNIT = 20,    /* of tiles that are fetched before they start */
    LINE_BYTES = 128,          /* the least that a group should take of a line across rows */
    STREAMS_PER_UNIT = 12,     /* with fewer groups than this, the last ones would run alone */
    MOST_PIECES = 1024,        /* of a split row, whose totals each later piece reads */
    GENERAL_RUN = 4,
    LEVELS = 7, /* as in prefix.j2 */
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

/* Roughly, in instructions an element. */
static int64_t cost_of(const okl_step *step) {
    int64_t cost = step->map.cost + step->aim.cost;
    for (int n = 0; n < step->stage_count; n++)
        cost += step->stages[n].terms.cost + step->stages[n].row.cost;
    for (int n = 0; n < step->row_slot_count; n++)
        cost += okl__is_total(&step->row_slots[n]) ? 8 : 0;
    return cost;
}

/* The registers that an element takes: as inputs, terms or outputs. Terms are often the inputs. */
static int words_of(const okl_scan *s) {
    const okl_job *job = s->job;
    int in = 0, out = okl__scan_puts(job) * (1 + (okl__size(job, 0) + 3) / 4), terms = 0;
    for (int i = 0; i < job->tensor_count; i++)
        if (streams(s, i)) *(i < job->out_count ? &out : &in) += (okl__size(job, i) + 3) / 4;
    for (int n = 0; n < job->step->row_slot_count; n++) {
        const okl_row_slot *slot = &job->step->row_slots[n];
        if (okl__is_total(slot)) terms += (int)okl_dtype_size(slot->dtype) / 4;
    }
    return (int)okl__max(okl__max(in, okl__min(terms, (terms + 3) / 2)), out);
}

/* With so many `shares` of the registers that a thread usually gets. */
static int lane_limit(const okl_target *target, const okl_scan *s, int shares) {
    /* PoCL 3.1 may never finish compiling several copies of a nest of loops. */
    if (!target->gpu && s->job->step->traits & OKL_STEP_NESTS) return 1;
    const int64_t cost = cost_of(s->job->step), words = words_of(s);
    int lanes = target->warp > 1 ? MOST_LANES * (shares > 2 ? 2 : 1) : FEW_LANES;
    while (lanes > 1 && (lanes * words > (int64_t)MOST_WORDS * shares || lanes * cost > MOST_COST))
        lanes /= 2;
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
    const int totals =
        (posts ? 2 * variant->vector * entries : 2) + LEVELS * options[OKL_OPTION_STAGES];
    return variant->group * options[OKL_OPTION_STAGED] + 4 * totals * options[OKL_OPTION_WORDS];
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
    while (variant->group > least && *team < variant->group && (!s->across || *team == 1) &&
           2 * okl__scan_bundles(s, variant) < target->units)
        variant->group /= 2;
    while (variant->group > target->max_group ||
           (variant->group > target->warp &&
            okl__scan_shared_bytes(target, variant) > target->shared_bytes)) {
        variant->group /= 2;
        *team = (int)okl__max(*team / 2, 1);
    }
    if (variant->group < STAGED_BY) variant->options[OKL_OPTION_STAGED] = 0;
}

static bool places_are_wide(const okl_job *job) {
    const okl_tensor *t = job->facts.placed[1];
    uint64_t span = 0;
    for (int d = 0; d < t->rank; d++)
        if (t->shape[d] > 1)
            span += (uint64_t)(t->shape[d] - 1) * (uint64_t)okl__abs(t->strides[d]);
    return span > OKL_MOST_IN_32_BITS;
}

/* So many threads to a row that there are enough in all, as far as its length allows. */
static int team_to_fill(const okl_scan *s, int64_t wanted, int64_t threads, int run, int most) {
    const int64_t team = okl__min(okl__ceil_div(wanted, threads), okl__ceil_div(s->length, run));
    return s->serial ? 1 : power_of_two_from(team, most);
}

/* With few rows, one group to a unit holds much, and asks for its next tile early. */
static okl_variant across_rows(const okl_target *target, const okl_scan *s) {
    const okl_job *job = s->job;
    const int64_t side = s->frame.axes[OKL_BETWEEN_AXIS].size;
    const int64_t wanted = (int64_t)target->units * ACROSS_THREADS;
    const int size = widest_size(s);
    int vector = (int)okl__min(16 / size, 8);
    while (vector > 1 && (side % vector || (s->serial && s->rows / vector < wanted))) vector /= 2;
    const bool few = target->gpu && s->rows / vector < 2 * wanted;
    const int lanes = lane_limit(target, s, few ? (size > 2 ? 2 : 4) : 1);
    vector = (int)okl__min(vector, okl__max(lanes / 4, 1));
    const int width =
        power_of_two_from(side / vector, (int)okl__min(LINE_BYTES / (size * vector), 32));
    /* Where a few rows fill less than a sector, neighbouring threads should stay near each other.
     */
    const int longest = side * size < SECTOR_BYTES ? 4 : vector > 2 ? 8 : 16;
    const int run = power_of_two_from(s->length, (int)okl__min(lanes / vector, longest));
    const int group = OKL_USUAL_GROUP;
    const int team = team_to_fill(s, wanted, s->rows / vector, run, group / width);
    okl_variant variant = plain_variant(s, group, team, run);
    variant.vector = (uint8_t)vector;
    variant.options[OKL_OPTION_ACROSS] = true;
    variant.options[OKL_OPTION_AHEAD] = few;
    for (int i = okl__scan_puts(job); i < job->tensor_count; i++)
        if (okl__has(s->frame.used, i))
            variant.options[OKL_OPTION_VECTORS] |= has_vectors(s, i, OKL_BETWEEN_AXIS, vector) << i;
    return variant;
}

/* A team holds its row if it can. Where joins are costly it is smaller, and so makes fewer. A tile
 * that `waits` for others is as large as it can be. */
static okl_variant along_rows(const okl_target *target, const okl_scan *s, bool waits) {
    const okl_job *job = s->job;
    int size = widest_size(s);
    if (okl__scan_puts(job))
        size = (int)okl__max(okl__max(size, okl__size(job, 0)), places_are_wide(job) ? 8 : 4);
    const int run = power_of_two_from(s->length, lane_limit(target, s, 1 + waits));
    const int group = OKL_USUAL_GROUP / (okl__total_words(job->step) > 2 && !waits ? 2 : 1);
    const int team = team_to_fill(s, group, 1, run, group);
    okl_variant variant = plain_variant(s, group, team, run);
    variant.options[OKL_OPTION_STAGED] =
        target->gpu && run > 1 ? (int)okl__round_up((int64_t)run * size, 16) : 0;
    variant.options[OKL_OPTION_AHEAD] = s->serial && target->gpu;
    for (int i = 0; i < job->tensor_count; i++) {
        const int width = (int)okl__min(16 / okl__size(job, i), run);
        if (!streams(s, i) || !has_vectors(s, i, OKL_ALONG_AXIS, width)) continue;
        variant.options[OKL_OPTION_VECTORS] |= 1 << i;
        variant.flags |= s->length % width ? OKL_RAGGED : 0;
    }
    return variant;
}

static int64_t tile_of(const okl_variant *variant) {
    return (int64_t)variant->options[OKL_OPTION_TEAM] * variant->items;
}

static okl_scan_shape cut(const okl_scan *s, okl_variant variant, okl_scan_mode mode,
                          int64_t pieces) {
    const int64_t length = okl__max(s->length, 1);
    const int64_t each = okl__round_up(okl__ceil_div(length, pieces), tile_of(&variant));
    variant.options[OKL_OPTION_MODE] = (int)mode;
    variant.options[OKL_OPTION_STOP] = s->job->step->stage_count;
    return (okl_scan_shape){variant, okl__ceil_div(length, each), each, 0};
}

/* How many pieces of a row would fill the device. Splitting reads it once more for each stage. */
static int64_t pieces_to_fill(const okl_target *target, const okl_scan *s,
                              const okl_variant *variant) {
    const int64_t groups = okl__scan_bundles(s, variant);
    const int64_t enough =
        (int64_t)target->units * (s->across ? ACROSS_THREADS / 2 : ACROSS_THREADS);
    const int64_t reach = (int64_t)OKL_FEW_STEPS * variant->options[OKL_OPTION_TEAM];
    if (target->few_rounds && !s->serial && s->length > reach)
        return okl__min(okl__ceil_div(s->length, reach), MOST_PIECES);
    if (s->serial || groups * variant->group >= enough || s->length <= FEW_TILES * tile_of(variant))
        return 1;
    return okl__min(okl__ceil_div((int64_t)PIECES_PER_UNIT * target->units, groups), MOST_PIECES);
}

static bool may_wait(const okl_target *target, const okl_scan *s) {
    return target->progress && target->warp == STAGED_BY && !s->across && !s->serial &&
           s->length > (int64_t)FEW_TILES * LEAST_WAITING_TILE &&
           s->rows < (int64_t)target->units * STREAMS_PER_UNIT &&
           s->rows * s->length / LEAST_WAITING_TILE < OKL_MOST_IN_32_BITS;
}

/* Each wait leaves a tile idle, so as many should fit as a plain scan's registers allow. */
static int resident_tiles(const okl_scan *s) {
    if (s->job->step->stage_count > 1 || cost_of(s->job->step) > PLAIN_COST) return 0;
    const int words = words_of(s);
    return words == 1 ? 5 : words == 2 && okl__scan_puts(s->job) ? 3 : 0;
}

static okl_scan_shape looking_back(const okl_target *target, const okl_scan *s,
                                   const okl_variant *variant) {
    okl_scan_shape shape =
        cut(s, *variant, OKL_LOOKS_BACK, okl__ceil_div(s->length, tile_of(variant)));
    int64_t bytes = 1;
    for (int i = s->job->out_count; i < s->job->tensor_count; i++)
        bytes += streams(s, i) ? tile_of(variant) * okl__size(s->job, i) : 0;
    shape.variant.resident = (uint8_t)resident_tiles(s);
    shape.lead = (int64_t)target->units * LEAD_KIB_PER_UNIT * 1024 / bytes;
    return shape;
}

static okl_variant tuned_variant(const okl_target *target, const okl_scan *s, bool waits) {
    const okl_job *job = s->job;
    okl_variant variant = s->across ? across_rows(target, s) : along_rows(target, s, waits);
    const uint32_t inputs = (1U << job->tensor_count) - (1U << job->out_count);
    variant.options[OKL_OPTION_STEADY] = (int)(s->steady & inputs);
    variant.options[OKL_OPTION_FAR] = okl__scan_puts(job) && places_are_wide(job);
    variant.flags |= variant.options[OKL_OPTION_FAR] ? OKL_WIDE : 0;
    trim_group(target, s, &variant);
    return variant;
}

okl_scan_shape okl__shape_scan(const okl_target *target, const okl_scan *s) {
    if (may_wait(target, s)) {
        const okl_variant large = tuned_variant(target, s, true);
        if (tile_of(&large) >= LEAST_WAITING_TILE && s->length > FEW_TILES * tile_of(&large))
            return looking_back(target, s, &large);
    }
    okl_variant variant = tuned_variant(target, s, false);
    const int64_t pieces = pieces_to_fill(target, s, &variant);
    const bool holds = s->length <= tile_of(&variant);
    variant.options[OKL_OPTION_AHEAD] = variant.options[OKL_OPTION_AHEAD] && !holds;
    return cut(s, variant, pieces > 1 ? OKL_SPLITS : holds ? OKL_HOLDS : OKL_STREAMS, pieces);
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
    variant.options[OKL_OPTION_FAR] = okl__scan_puts(s->job);
    variant.options[OKL_OPTION_RANK] = OKL_MAX_RANK;
    if (!by_groups) return cut(s, variant, OKL_STREAMS, 1);
    return cut(s, variant, OKL_SPLITS, pieces_to_fill(target, s, &variant));
}
