/* The planner: from a job and a description of the device to a kernel and its launch. It touches
 * no device and no memory of the job. */
#ifndef OKL_PLAN_H
#define OKL_PLAN_H

#include "../backend.h"
#include "layout.h"

enum {
    OKL_RAGGED = 1, /* vectors may be unaligned, or hang over the end of a row */
    OKL_WIDE = 2,   /* indices and subscripts take 64 bits */
    OKL_CHECK = 4,  /* runs the check in place of the map */
};

/* With a job's code and dtypes, this fixes a kernel's source. */
typedef struct {
    const char *loop;   /* a literal: the name of a template in templates/loops */
    const char *shares; /* NULL, or a template that goes before it */
    uint8_t flags;
    uint8_t vector, items; /* elements in a vector, and vectors that a thread holds */
    uint8_t resident;      /* groups that must fit on a multiprocessor at once; 0 for any */
    uint16_t group;        /* threads; 0 for the usual number */
    bool by_value;         /* see okl__words_by_value */
    uint8_t macro_count;
    struct {
        const char *name; /* without its OKL_ */
        int value;
    } macros[12]; /* the loop's own; always the same names for one loop */
} okl_variant;

typedef struct {
    okl_variant variant;
    okl_launch launch;
    int starts;    /* how many of launch.words are the offsets of buffers */
    size_t filled; /* bytes of launch.words */
} okl_plan;

/* Whether the dense loop, which alone takes a layout of any size, can take this one. */
bool okl__is_dense(const okl_job *job, const okl_layout *layout);

/* Plans a part, over a layout that is dense or needs no splitting. */
void okl__plan(const okl_target *target, const okl_job *job, const okl_part *part,
               const okl_layout *layout, okl_plan *plan);

/* Lists every variant that okl__plan can choose for a job's code and dtypes, on a device that takes
 * its arguments always by value or never, and returns their number. */
enum { OKL_MAX_VARIANTS = 16 };
int okl__list_variants(const okl_target *target, const okl_job *job, okl_variant *list);

/* For the loop shapes. */

enum { OKL_SECTOR = 32 }; /* the bytes that a GPU's memory writes as one */

void okl__plan_dense(const okl_target *target, const okl_job *job, const okl_layout *layout,
                     okl_plan *plan);
void okl__plan_strided(const okl_target *target, const okl_job *job, const okl_part *part,
                       const okl_layout *layout, okl_plan *plan);
/* False if no tile suits the layout. */
bool okl__plan_tiled(const okl_target *target, const okl_job *job, const okl_layout *layout,
                     okl_plan *plan);

/* The elements in a vector of the widest of these operands, or fewer for a costly part. */
int okl__vector(const okl_job *job, const okl_part *part, uint32_t operands);
uint16_t okl__usual_group(const okl_target *target);
/* The variants of the loop shapes. The strided one takes vectors of 1 if `flags` has OKL_CHECK. */
okl_variant okl__dense_variant(const okl_target *target, const okl_job *job);
okl_variant okl__strided_variant(const okl_target *target, const okl_job *job, bool vectors,
                                 int flags);
okl_variant okl__tiled_variant(const okl_target *target, const okl_job *job, int flags);
/* How many elements an operand's start lies past a multiple of `vector` elements. */
int64_t okl__phase(const okl_job *job, const okl_layout *layout, int operand, int vector);
/* Whether every output has the first one's strides and phase. */
bool okl__outputs_agree(const okl_job *job, const okl_layout *layout, int vector);

/* Starts the launch with the buffers, and `words`: each operand's start, in bytes or for an index
 * in ones, then the uniforms, then the origins of okl__rebased. */
void okl__begin_plan(const okl_target *target, const okl_job *job, const okl_layout *layout,
                     okl_variant variant, okl_plan *plan);
/* Ends the arguments. */
void okl__end_plan(const okl_target *target, okl_plan *plan);
/* These append to the kernel's arguments, in the order of its okl_args. */
void okl__put(okl_plan *plan, int64_t value);      /* its low 32 bits */
void okl__put_long(okl_plan *plan, int64_t value); /* all 64 */
void okl__put_divisor(okl_plan *plan, int64_t size);

/* An okl_axis of templates/loops/lanes.j2. */
typedef struct {
    int64_t size;
    int64_t steps[OKL_MAX_OPERANDS], bounds[2];
} okl_walk_axis;
/* Appends an array of `room` axes, of which `count` are used. */
void okl__put_axes(okl_plan *plan, const okl_walk_axis *axes, int count, int room, int operands);

#endif
