/* The frame of a scan is rows along its one reduced axis. */
#pragma once

#include "kernel/family.h"
#include "kernel/launch.h"
#include "loops/scan.h"

enum { OKL_ALONG_AXIS, OKL_BETWEEN_AXIS, OKL_OUTER_AXES };

/* The most elements of a row that a thread takes on a device with few rounds. */
enum { OKL_FEW_STEPS = 4096 };

typedef struct {
    const okl_job *job;
    /* Its axes are the row, the kept axis along which rows are taken side by side, and the rest. */
    okl_layout frame;
    int64_t length, rows; /* the second of all kept axes */
    uint32_t steady;      /* the operands that have elements, and do not step along a row */
    bool across;          /* neighbouring rows are nearer in memory than neighbours in a row */
    bool serial;          /* a recurrence must take each row in order */
} okl_scan;

void okl__find_scan(const okl_job *job, okl_scan *s);

static inline bool okl__scans_per_row(const okl_job *job) {
    return job->code->flags & OKL_CODE_PER_ROW;
}
/* Whether it writes at computed places. */
static inline bool okl__scan_puts(const okl_job *job) {
    return job->step->aim.run[0];
}
static inline bool okl__is_total(const okl_row_slot *slot) {
    return slot->role != OKL_ROW_DERIVED && slot->role != OKL_ROW_CARRIED;
}

/* The most words that the totals of one stage take on a device; at least 1. */
int okl__total_words(const okl_step *step);
bool okl__has_scan_role(const okl_job *job, int role, int slot);
bool okl__spell_for_scan(FILE *out, const okl_job *job, char letter, int slot);

/* As in prefix.j2. */
typedef enum { OKL_STREAMS, OKL_SPLITS, OKL_LOOKS_BACK, OKL_HOLDS } okl_scan_mode;

typedef struct {
    okl_variant variant;
    int64_t pieces, piece_length; /* of a row */
    int64_t lead;                 /* see okl_prefix_args */
} okl_scan_shape;

okl_scan_shape okl__shape_scan(const okl_target *target, const okl_scan *s);
/* One of the kernels that are precompiled: a row goes to a group, or else to a thread. */
okl_scan_shape okl__general_scan(const okl_target *target, const okl_scan *s, bool by_groups);

int64_t okl__scan_bundles(const okl_scan *s, const okl_variant *variant);
int okl__scan_shared_bytes(const okl_target *target, const okl_variant *variant);

okl_status okl__cpu_scan(okl_context *ctx, const okl_job *job);
