/* The frame of a job, broadcast, sorted and merged. An operand is a tensor or an index: an index
 * is like a tensor with no memory, whose offset is its value. */
#pragma once

#include "job.h"

typedef struct {
    int64_t size;
    int64_t strides[OKL_MAX_OPERANDS];
} okl_layout_axis;

typedef struct {
    uint32_t used;                      /* the operands that the step walks; others have stride 0 */
    int count, rank;                    /* of operands, and of axes: at least 1 */
    int64_t starts[OKL_MAX_OPERANDS];   /* offsets at coordinate 0, in elements */
    okl_layout_axis axes[OKL_MAX_RANK]; /* fastest first; none of size 1, unless it is alone */
} okl_layout;

/* Lays out a frame that is not empty. Axes follow the first operand's order and direction. */
void okl__lay_out(const okl_job *job, okl_layout *layout);

/* Layout building, for families that keep groups of axes apart. The first fills in
 * the starts and the given axes of the frame; the second turns those on which an operand steps
 * backwards; the third sorts and merges them. */
void okl__take_axes(const okl_job *job, uint32_t used, uint32_t frame_axes, okl_layout *layout);
void okl__face_forward(okl_layout *layout, int operand);
void okl__merge_axes(okl_layout *layout);

int64_t okl__layout_count(const okl_layout *layout);

/* The lowest and highest offsets of an operand, from its start. */
void okl__reach(const okl_layout *layout, int operand, int64_t *low, int64_t *high);

/* How far apart those are. */
int64_t okl__span(const okl_layout *layout, int operand);

/* The axis on which an operand has its smallest stride but 0; -1 if it has none. */
int okl__fastest_axis(const okl_layout *layout, int operand);

/* How many elements an operand's start lies past a multiple of `vector` elements. */
int64_t okl__phase(const okl_job *job, const okl_layout *layout, int operand, int vector);
/* Whether each of its runs along axis 0 starts at such a multiple. */
bool okl__is_aligned(const okl_job *job, const okl_layout *layout, int operand, int vector);
