/* What the files of this family share. */
#pragma once

#include "kernel/family.h"
#include "kernel/sites.h"
#include "loops/rows.h"

typedef struct {
    okl_layout kept, reduced; /* the lead's fastest axis is first in each; `kept` has the starts */
    int64_t count, length;
    int64_t elements[OKL_MAX_OPERANDS]; /* how many different ones each tensor has in the frame */
    int lead;      /* the tensor with the most bytes there, or the index that runs along it */
    int lead_size; /* of an element of that tensor */
    bool across;   /* the lead's fastest axis of all is a kept one */
    bool tiled;    /* all pairs: neighbouring rows share much of their input */
    uint32_t steady, common; /* the operands that stay put along a row; along kept.axes[0] */
} okl_rows;

void okl__find_rows(const okl_job *job, okl_rows *rows);

/* The outputs that have an element for each row. */
static inline uint32_t okl__once(const okl_job *job) {
    return job->code->flags & OKL_CODE_PER_ROW ? (1U << job->out_count) - 1 : job->step->once;
}

/* No fewer than the bytes of all of a row's totals, in a struct. */
int okl__total_bytes(const okl_step *step);

/* The most pieces that a row can be cut into with their totals under 1% of the lead's bytes, given
 * that room is made for `count` rows. */
int64_t okl__most_pieces(const okl_job *job, const okl_rows *rows, int64_t count);

typedef enum { OKL_HELD, OKL_CLUSTER, OKL_STREAMED, OKL_SPLIT, OKL_STREAMED_CLUSTER } okl_row_mode;

/* The names are those of reduce.j2. */
typedef struct {
    okl_row_mode mode;
    int vector, depth, bunch, team, width, resident, rounds;
    uint32_t loose, steady, common, stashed;
    bool ragged, general, merges;
    bool early;             /* the last stage's pass writes the outputs for each element */
    bool wide;              /* offsets take 64 bits even if they need not */
    int64_t places, length; /* rows, and positions along one; whichever has vectors counts those */
    int64_t tiles, chunks, pieces;
    int64_t shared_bytes, stash_bytes, scratch_bytes; /* the first includes the second */
} okl_row_shape;

static inline bool okl__in_cluster(const okl_row_shape *s) {
    return s->mode == OKL_CLUSTER || s->mode == OKL_STREAMED_CLUSTER;
}

okl_row_shape okl__shape_rows(const okl_target *target, const okl_job *job, const okl_rows *rows);
/* For a step with OKL_STEP_MOVES. Replaces `shape`, which is that of its stages run apart, if it
 * would do better. */
bool okl__shape_joined_rows(const okl_target *target, const okl_job *job, const okl_rows *rows,
                            okl_row_shape *shape);

/* Runs a job on a device, with the kernel of this shape. */
okl_status okl__run_rows(okl_context *ctx, okl_target *target, const okl_job *job,
                         const okl_rows *rows, okl_row_shape s);
/* And with a general one. */
okl_status okl__run_general_rows(okl_context *ctx, okl_target *target, const okl_job *job,
                                 const okl_rows *rows);

/* The most terms that a plain running sum takes, which keeps it within the bound of any sum. */
enum { OKL_MOST_PLAIN_TERMS = 64 };

/* Partial sums of the outputs that are summed across rows: `lines` rows of them for each, whose
 * positions follow rows->reduced. Steps count elements, and starts count bytes of `memory`. */
typedef struct {
    int64_t lines, line_step, position_step;
    int64_t starts[OKL_MAX_TENSORS];
    okl_tensor memory;
} okl_partials;

/* Allocates `memory`, with `before` bytes at its start for other uses. */
okl_status okl__make_partials(okl_context *ctx, const okl_job *job, const okl_rows *rows,
                              int64_t before, okl_partials *partials);
/* Adds up the lines, and writes those outputs. */
okl_status okl__sum_partials(okl_context *ctx, const okl_job *job, const okl_rows *rows,
                             const okl_partials *partials);
/* Whether this is a job that adds them up. */
bool okl__adds_partials(const okl_job *job);
/* Asks a dry context for the kernels that may take. */
okl_status okl__list_partial_sums(okl_context *ctx, const okl_job *job);

/* For the table. */
okl_status okl__device_rows(okl_context *ctx, const okl_job *job);
okl_status okl__list_general_rows(okl_context *ctx, const okl_job *job);
bool okl__has_row_role(const okl_job *job, int role, int n);
bool okl__spell_for_rows(FILE *out, const okl_job *job, char letter, int n);
okl_status okl__cpu_rows(okl_context *ctx, const okl_job *job);

/* `depth` lines of `width` values. Unless `step` is 0 they are terms, whose positions along the row
 * start at `first` and are not stored. */
typedef struct {
    int depth, width;
    int64_t first, step;
} okl_lines;

/* Folds the lines into the first, as a tree; with none, it writes the fold's start there. `paired`
 * is the next slot, for the folds that have one. */
typedef void okl_fold_fn(void *values, int64_t *paired, const okl_lines *lines);
okl_fold_fn *okl__find_fold(okl_row_slot slot);
