/* The okl_cpu_loops for elements and words of type T. */
#define HELPER TARGET static inline __attribute__((always_inline))
#define LOOP TARGET static
#define LANES (OKL_GRID_BYTES / (int)sizeof(T))
#define NAN_KEY (T)((T)-1 >> 1) /* before the flip */

HELPER T OWN(key)(T bits, okl_order order) {
    const T size = bits & (T)~order.sign, turned = bits != size ? (T)-size : size;
    return (size > (T)order.top ? NAN_KEY : turned) ^ (T)order.flip;
}

LOOP void OWN(keys)(void *restrict keys, const void *x, int64_t n, okl_order order) {
    for (int64_t i = 0; i < n; i++) ((T *)keys)[i] = OWN(key)(((const T *)x)[i], order);
}

LOOP void OWN(least)(void *bins, int64_t count, const void *x, int64_t n, okl_order order) {
    T *const least = bins;
    for (const T *from = x; n > 0; from += count, n -= count) {
        const int64_t some = okl__min(count, n);
        INDEPENDENT for (int64_t i = 0; i < some; i++) {
            const T key = OWN(key)(from[i], order);
            least[i] = key < least[i] ? key : least[i];
        }
    }
}

LOOP void OWN(reach)(uint64_t *bits, const void *x, int64_t n, okl_order order, uint64_t limit) {
    uint8_t flags[OKL_FLAGGED + 64];
    for (int64_t i = 0; i < n; i++) flags[i] = OWN(key)(((const T *)x)[i], order) <= (T)limit;
    memset(flags + n, 0, 64);
    for (int64_t i = 0; i < n; i += 64) {
        uint64_t eights[8], any = 0, word = 0;
        memcpy(eights, flags + i, sizeof eights);
        UNROLLED for (int j = 0; j < 8; j++) any |= eights[j];
        if (any) /* the product's top byte has the low bit of each byte */
            UNROLLED for (int j = 0; j < 8; j++) word |=
                eights[j] * 0x0102040810204080 >> 56 << 8 * j;
        bits[i / 64] = word;
    }
}

LOOP void OWN(pack)(uint64_t *restrict words, const void *x, int64_t first, int64_t end,
                    okl_order order, okl_field key, int position_bits) {
    for (int64_t i = first; i < end; i++) {
        const uint64_t rest = OWN(key)(((const T *)x)[i], order) - key.base;
        words[i] = rest >> key.shift << position_bits | (uint64_t)i;
    }
}

LOOP void OWN(gather)(void *to, const void *x, const uint64_t *words, int64_t n, uint64_t mask) {
    for (int64_t i = 0; i < n; i++) ((T *)to)[i] = ((const T *)x)[words[i] & mask];
}

LOOP bool OWN(unkey)(void *keys, int64_t n, okl_order order) {
    const T sign = (T)order.sign;
    T odd = 0;
    for (int64_t i = 0; i < n; i++) {
        const T turned = ((T *)keys)[i] ^ (T)order.flip;
        odd |= (turned == 0) | (turned == NAN_KEY);
        ((T *)keys)[i] = turned & sign ? (T)-turned | sign : turned;
    }
    return !odd || (T)order.top == (T)-1;
}

LOOP void OWN(mend)(void *values, int64_t k, const void *x, int64_t n, okl_order order) {
    T *const sorted = values;
    for (int nan = 0; nan < 2; nan++) {
        const T wanted = OWN(key)(nan ? NAN_KEY : 0, order);
        int64_t at = 0;
        for (int64_t left = k; left; left /= 2)
            if (OWN(key)(sorted[at + left / 2], order) < wanted) at += left / 2 + 1, left--;
        if (at == k || OWN(key)(sorted[at], order) != wanted) continue;
        for (int64_t i = 0; i < n && at < k; i++)
            if (OWN(key)(((const T *)x)[i], order) == wanted) sorted[at++] = ((const T *)x)[i];
    }
}

LOOP void OWN(bound)(const void *words, int64_t n, uint64_t *least, uint64_t *most) {
    T low = (T)-1, high = 0;
    for (int64_t i = 0; i < n; i++) {
        const T word = ((const T *)words)[i];
        low = word < low ? word : low, high = word > high ? word : high;
    }
    *least = low, *most = high;
}

HELPER uint64_t OWN(field)(T word, okl_field field) {
    return (word - field.base) >> field.shift & field.mask;
}

LOOP void OWN(count)(int64_t *restrict counts, const void *words, int64_t n, okl_field digit) {
    UNROLLED for (int64_t i = 0; i < n; i++) counts[OWN(field)(((const T *)words)[i], digit)]++;
}

LOOP void OWN(move)(void *restrict to, int64_t *restrict next, const void *words, int64_t n,
                    okl_field digit) {
    UNROLLED for (int64_t i = 0; i < n; i++) {
        const T word = ((const T *)words)[i];
        ((T *)to)[next[OWN(field)(word, digit)]++] = word;
    }
}

LOOP void OWN(deal)(void *restrict to, int64_t *restrict next, const void *words, int64_t n,
                    okl_field digit, const uint8_t *buckets) {
    UNROLLED for (int64_t i = 0; i < n; i++) {
        const T word = ((const T *)words)[i];
        T *const place = (T *)to + next[buckets[OWN(field)(word, digit)]]++;
        __builtin_prefetch(place + LANES, 1);
        *place = word;
    }
}

/* No branch depends on the words. */
LOOP void OWN(insert)(void *words, int64_t n) {
    T *const w = words;
    for (int64_t i = 1; i < n; i++) {
        T carried = w[i];
        for (int64_t j = 0; j < i; j++) {
            const T word = w[j], low = word < carried ? word : carried;
            w[j] = low, carried ^= word ^ low;
        }
        w[i] = carried;
    }
}

LOOP int64_t OWN(find_run)(const void *words, int64_t *at, int64_t n, okl_field field) {
    const T *const w = words;
    int64_t first = *at;
    while (first + 1 < n && OWN(field)(w[first], field) != OWN(field)(w[first + 1], field)) first++;
    if (first + 1 >= n) return 0;
    int64_t end = first + 2;
    while (end < n && OWN(field)(w[end], field) == OWN(field)(w[first], field)) end++;
    *at = first;
    return end - first;
}

/* Orders the pairs of words whose numbers differ in `bits`. */
HELPER void OWN(order_pairs)(T *w, int bits) {
    UNROLLED for (int u = 0; u < OKL_GRID_STEP; u++) {
        const T low = w[u], high = w[u ^ bits];
        if (u < (u ^ bits)) w[u] = low < high ? low : high, w[u ^ bits] = low < high ? high : low;
    }
}

/* Takes lines `step` apart through the stages that `stages` lists, an octal digit for each. Those
 * of the second half lie `mirror` further on. */
HELPER void OWN(round)(T *line, int64_t step, int64_t mirror, unsigned stages) {
    INDEPENDENT for (int lane = 0; lane < LANES; lane++) {
        T w[OKL_GRID_STEP];
        UNROLLED for (int u = 0; u < OKL_GRID_STEP; u++) w[u] =
            line[(u * step + u / 4 * mirror) * LANES + lane];
        UNROLLED for (int i = 5; i >= 0; i--) OWN(order_pairs)(w, (int)(stages >> 3 * i & 7));
        UNROLLED for (int u = 0; u < OKL_GRID_STEP; u++)
            line[(u * step + u / 4 * mirror) * LANES + lane] = w[u];
    }
}

/* The network of network.j2, depth first. Of `size` lines, those from `n` on are padding. */
LOOP void OWN(merge)(T *lines, int64_t size, int64_t n, bool mirrored) {
    const int64_t step = okl__max(size / OKL_GRID_STEP, 1), some = okl__min(step, n);
    if (mirrored)
        for (int64_t i = 0; i < some; i++)
            OWN(round)(lines + i * LANES, step, step - 1 - 2 * i, 0721);
    else
        for (int64_t i = 0; i < some; i++) OWN(round)(lines + i * LANES, step, 0, 0421);
    const int64_t end = okl__min(size, n);
    if (step > OKL_GRID_STEP)
        for (int64_t i = 0; i < end; i += step) OWN(merge)(lines + i * LANES, step, n - i, false);
    else if (step > 1)
        for (int64_t i = 0; i < end; i += OKL_GRID_STEP) OWN(round)(lines + i * LANES, 1, 0, 0421);
}

LOOP void OWN(sort_lines)(T *lines, int64_t size, int64_t n) {
    const int64_t half = size / 2;
    if (size == OKL_GRID_STEP) {
        OWN(round)(lines, 1, 0, 0131721);
        return;
    }
    OWN(sort_lines)(lines, half, n);
    if (n <= half) return;
    OWN(sort_lines)(lines + half * LANES, half, n - half);
    OWN(merge)(lines, size, n, true);
}

LOOP void OWN(network)(void *restrict rows, void *restrict grid, int64_t n) {
    T *const words = rows, *const lines = grid;
    const int64_t size = okl__grid_lines(n);
    for (int64_t first = 0; first < n; first += LANES)
        for (int lane = 0; lane < LANES; lane++)
            UNROLLED for (int64_t i = first; i < okl__min(first + LANES, n); i++)
                lines[i * LANES + lane] = words[lane * n + i];
    memset(lines + n * LANES, 0xff, (size_t)(size - n) * OKL_GRID_BYTES);
    OWN(sort_lines)(lines, size, n);
    for (int64_t first = 0; first < n; first += LANES)
        for (int lane = 0; lane < LANES; lane++)
            UNROLLED for (int64_t i = first; i < okl__min(first + LANES, n); i++)
                words[lane * n + i] = lines[i * LANES + lane];
}

static const okl_cpu_loops OWN(loops) = {
    sizeof(T),   OWN(keys),  OWN(least),  OWN(reach),    OWN(pack),
    OWN(gather), OWN(unkey), OWN(mend),   OWN(bound),    OWN(count),
    OWN(move),   OWN(deal),  OWN(insert), OWN(find_run), OWN(network),
};

#undef HELPER
#undef LOOP
#undef LANES
#undef NAN_KEY
#undef BITS
#undef T
