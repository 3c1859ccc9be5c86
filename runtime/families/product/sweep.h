/* A product on the cpu. Each thread takes tiles of sums, and one of two ways works them out. */
#pragma once

#include "kernel/block.h"
#include "panels.h"

typedef struct okl_sweep okl_sweep;

/* A thread, and the tile that it has in hand. */
typedef struct {
    const okl_sweep *sweep;
    int64_t at[OKL_MAX_RANK];
    int columns, rows;
    okl_source sources[3];
    char *sums, *packed_rows, *packed_columns, *spare;
    char *kept;                  /* through the call; its first line is 0 at the start */
    int64_t batch, packed_batch; /* the latter if `packed_rows` can serve another tile; else -1 */
    bool has_tiny_rows, has_tiny_columns; /* among those packed for a kernel that minds them */
    okl_block block;
} okl_tile;

struct okl_sweep {
    const okl_problem *p;
    okl_dtype sum;
    int size, reals; /* of a sum */
    int planes;      /* of sums, which lie `room.sums` apart */
    okl_source sources[3];
    void (*run)(okl_tile *tile);
    okl_strip_kernel kernel;
    int64_t stretch; /* of the depth, which with the problem alone fixes the order of a sum */
    int64_t block;   /* columns that are packed at a time */
    int64_t tile[2], tiles[2];
    int64_t sums_pitch;
    struct {
        int64_t sums, rows, columns, spare, kept;
    } room; /* of a thread, in sums; it has `sums`, `columns` and `kept` for each plane */
};

/* These fill in a sweep from `run` on. */
void okl__plan_many_rows(okl_sweep *s, int64_t threads);
void okl__plan_few_rows(okl_sweep *s, int64_t threads);

/* Sets `tile` and `tiles`. Sizes are even, at most about `most`, and multiples of `grains`. */
void okl__choose_tiles(okl_sweep *s, const int64_t *most, const int64_t *grains, int64_t threads);

static inline int64_t okl__padded(const okl_sweep *s, int64_t count) {
    return okl__padded_pitch(count, s->size);
}

static inline int64_t okl__plane_bytes(const okl_sweep *s) {
    return s->room.sums * s->size;
}

/* A stretch of about that depth, which cuts none of the factors' blocks if it can help it. */
int64_t okl__whole_blocks(const okl_sweep *s, int64_t depth);

/* Runs the epilogue on the sums of a patch of the tile. */
void okl__finish(okl_tile *t, const char *sums, int64_t left, int64_t top, int columns, int rows);
