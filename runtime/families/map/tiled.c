/* Plans tiled.j2. */
#include "tile.h"

enum { NO_SWIZZLE = 31, BANKS = 32, ENOUGH_BYTES = 256, MOST_PASSES = 16 };

/* What the tile loses by the ends of its runs, and by those of its inputs' rows. */
static double write_loss(const okl_placement *t) {
    const int64_t steps = t->splits ? t->tile.run : t->tile.run * t->tile.runs;
    const double weight = t->splits ? 6 : t->tile.halo ? 2 : 1;
    return weight / (double)(steps * t->tile.x_per_a * okl__size(t->job, 0));
}

static double read_loss(const okl_placement *t) {
    double loss = 0;
    for (int i = 0; i < t->job->tensor_count; i++) {
        if (t->inputs[i].rows.count == 1) continue;
        const double own = (t->aligned[i] ? 1 : 2) / (double)t->inputs[i].bytes;
        if (own > loss) loss = own;
    }
    return loss;
}

static bool fits(okl_placement *t, const int64_t wanted[2], int64_t budget) {
    return okl__choose_tile(t->job, t->layout, wanted[0], wanted[1], &t->tile) &&
           t->tile.count <= budget && okl__place_tile(t) && t->shared_bytes <= budget;
}

/* Lengthens the runs or the rows, whichever lose more, for as long as the tile fits. */
static bool choose(okl_placement *t, int64_t budget, int64_t enough) {
    int64_t wanted[2] = {64, 64};
    if (!fits(t, wanted, budget)) return false;
    bool full[2] = {false, false}, placed = true;
    double losses[2] = {write_loss(t), read_loss(t)};
    for (int64_t count = t->tile.count; !(full[0] && full[1]) && count < enough;) {
        /* Past this, larger tiles only leave less to overlap. */
        if (losses[0] <= 1.0 / ENOUGH_BYTES && losses[1] == 1.0 / ENOUGH_BYTES &&
            t->shared_bytes > budget / 3)
            break;
        const int side = full[0] || (!full[1] && losses[1] > losses[0]);
        const int64_t was = wanted[side];
        wanted[side] += was & (was - 1) ? was / 3 : was / 2;
        placed = wanted[side] <= budget && fits(t, wanted, budget);
        if (placed) {
            losses[0] = write_loss(t), losses[1] = read_loss(t), count = t->tile.count;
        } else {
            wanted[side] = was;
            full[side] = true;
        }
    }
    return placed || fits(t, wanted, budget);
}

static int64_t walk(const okl_placement *t, const okl_tile_list *list, int operand, int64_t n) {
    int64_t at = 0;
    for (const okl_axis *axis = t->axes + list->first; axis < t->axes + list->first + list->rank;
         axis++) {
        at += (int64_t)((uint32_t)n % (uint32_t)axis->size) * axis->steps[operand];
        n = (uint32_t)n / (uint32_t)axis->size;
    }
    return at;
}

/* The passes that local memory needs for a warp to read at these places. */
static int count_passes(const uint32_t *places, int swizzle) {
    uint32_t last[BANKS] = {0};
    int loads[BANKS] = {0}, most = 0;
    for (int n = 0; n < BANKS; n++) {
        const uint32_t word = (places[n] ^ (places[n] >> swizzle & 0x70)) / 4 + BANKS;
        const uint32_t bank = word % BANKS;
        if (last[bank] != word && ++loads[bank] > most) most = loads[bank];
        last[bank] = word;
    }
    return most;
}

/* Tries each swizzle on the first warp's first reads. Returns the passes of all the inputs. */
static int choose_swizzles(okl_placement *t) {
    int total = 0;
    for (int i = 0; i < t->layout->count; i++) {
        okl_tile_input *in = &t->inputs[i];
        in->swizzle = NO_SWIZZLE;
        if (!in->chunks || !in->varies) continue;
        uint32_t places[BANKS];
        for (int n = 0; n < BANKS; n++) {
            const int64_t piece = n / t->width;
            const int64_t x = (piece / t->y.count * t->width + n % t->width) * t->vector;
            places[n] = (uint32_t)(in->place + walk(t, &t->x, i, x) + walk(t, &t->y, i, piece));
        }
        int fewest = count_passes(places, NO_SWIZZLE);
        for (int swizzle = 3; swizzle <= 11 && fewest > 1; swizzle++) {
            const int passes = count_passes(places, swizzle);
            if (passes < fewest) fewest = passes, in->swizzle = swizzle;
        }
        total += fewest;
    }
    return total;
}

/* Memory likes a warp to write one long piece, but threads that are a vector apart meet in the
 * banks of local memory. So a run gets as many threads as the banks can bear. */
static void choose_width(okl_placement *t) {
    const int64_t vectors = t->width * t->turns;
    for (int64_t wider = BANKS; wider > t->width && !t->ragged; wider /= 2) {
        if (vectors % wider) continue;
        const int64_t width = t->width;
        t->width = wider, t->turns = vectors / wider;
        if (choose_swizzles(t) * t->vector <=
            MOST_PASSES * (t->job->tensor_count - t->job->out_count))
            return;
        t->width = width, t->turns = vectors / width;
    }
    choose_swizzles(t);
}

/* A thread that takes several vectors of a run finds its place once, but others may then idle. */
static int64_t choose_repeats(const okl_placement *t, int64_t group) {
    int64_t best = 1, least = INT64_MAX;
    for (int64_t repeats = 1; repeats <= t->turns; repeats++) {
        const int64_t threads = t->width * t->y.count * (t->turns / repeats);
        const int64_t time = okl__ceil_div(threads, group) * (8 + repeats * (4 + t->vector));
        if (t->turns % repeats == 0 && time < least) least = time, best = repeats;
    }
    return best;
}

/* An input's offsets count from the chunk that holds its lowest byte. */
static void find_origin(okl_plan *plan, okl_placement *t, int operand) {
    okl_tile_input *in = &t->inputs[operand];
    const int64_t halo = t->tile.halo * t->layout->axes[t->tile.x_rank - 1].strides[operand];
    const int size = okl__size(t->job, operand);
    int64_t low = 0, high = 0, begin = 0, origin = 0;
    if (in->chunks) {
        okl__reach(t->layout, operand, &low, &high);
        begin = ((okl__phase(t->job, t->layout, operand, OKL_CHUNK / size) + low) * size) &
                (OKL_CHUNK - 1);
        origin = begin - low * size;
    }
    const int64_t back = operand < t->job->tensor_count ? origin : halo;
    plan->launch.words[operand] -= (uint64_t)back;
    in->begin = begin;
    in->end = origin + (high + 1) * size;
    in->origin = origin - halo * size;
}

void okl__plan_tiled(const okl_target *target, const okl_job *job, const okl_layout *layout,
                     okl_plan *plan) {
    okl_placement t;
    t.job = job;
    t.layout = layout;
    t.vector = okl__tiled_variant(target, job, 0).vector;
    const int64_t budget =
        okl__min(target->shared_bytes, okl__size(job, 0) >= 8 ? 64 << 10 : 40 << 10);
    const int64_t enough = okl__max(okl__layout_count(layout) / (4 * (int64_t)target->units), 2048);
    if (!okl__outputs_agree(job, layout, t.vector) || !choose(&t, budget, enough)) return;
    choose_width(&t);

    const okl_variant variant = okl__tiled_variant(target, job, t.ragged ? OKL_RAGGED : 0);
    okl__begin_plan(target, job, layout, &variant, plan);
    plan->launch.shared_bytes = (uint32_t)t.shared_bytes;
    plan->launch.groups = (uint32_t)t.tiles.count;
    const okl_tile *tile = &t.tile;
    const int a = tile->x_rank - 1, b = tile->b, sector = OKL_SECTOR / okl__size(job, 0);
    const int64_t repeats = choose_repeats(&t, plan->launch.group_size);
    for (int i = 0; i < layout->count; i++) find_origin(plan, &t, i);
    const okl_tiled_args args = {
        .tiles = t.tiles,
        .x = t.x,
        .y = t.y,
        .width = t.width,
        .runs = t.y.count,
        .repeats = repeats,
        .threads = t.width * t.y.count * (t.turns / repeats),
        .entries = t.entries,
        .length = tile->run * tile->x_per_a,
        .x_per_a = tile->x_per_a,
        .halo = tile->halo,
        .sector = sector - 1,
        .moves = tile->halo ? sector - 1 : 0,
        .sizes = {tile->sizes[a] + tile->halo, b < 0 ? 1 : tile->sizes[b]},
        .ends = {layout->axes[a].size + tile->halo, b < 0 ? 1 : layout->axes[b].size},
        .inputs = t.inputs,
        .inputs_count = layout->count,
        .axes = t.axes,
        .axes_count = t.axis_count,
    };
    okl__pack_tiled(plan, &args);
}
