/* Finds the rows of a job. */
#include "scan.h"

#include <string.h>

/* The strides of an empty tensor may be anything. */
static uint32_t find_used(const okl_job *job) {
    uint32_t used = job->step->walked;
    for (int i = 0; i < job->tensor_count; i++) {
        const okl_tensor *t = job->facts.placed[i];
        for (int d = 0; d < t->rank; d++) used &= ~((uint32_t)!t->shape[d] << i);
    }
    return used;
}

/* The kept axis on which most of the bytes that move lie nearer than along a row, or -1. */
static int nearer_axis(const okl_job *job, const okl_layout *kept, const okl_layout_axis *along) {
    int votes[OKL_MAX_RANK] = {0}, against = 0, best = 0;
    for (int i = 0; i < job->tensor_count; i++) {
        const int d = okl__fastest_axis(kept, i);
        if (d < 0 || !along->strides[i]) continue;
        const bool nearer = okl__abs(kept->axes[d].strides[i]) < okl__abs(along->strides[i]);
        *(nearer ? &votes[d] : &against) += okl__size(job, i);
        if (votes[d] > votes[best]) best = d;
    }
    return votes[best] > against ? best : -1;
}

static int longest_axis(const okl_layout *kept) {
    int longest = 0;
    for (int d = 1; d < kept->rank && kept->axes[longest].size < OKL_USUAL_GROUP; d++)
        if (kept->axes[d].size > kept->axes[longest].size) longest = d;
    return longest;
}

void okl__find_scan(const okl_job *job, okl_scan *s) {
    okl_layout *frame = &s->frame, kept;
    const uint32_t used = find_used(job);
    s->job = job;
    s->length = job->facts.row_length;
    okl__take_axes(job, used, ~job->facts.reduced, &kept);
    okl__face_forward(&kept, 0);
    okl__merge_axes(&kept);
    s->rows = okl__layout_count(&kept);

    okl__take_axes(job, used, s->length ? job->facts.reduced : 0, frame);
    okl_layout_axis *along = &frame->axes[OKL_ALONG_AXIS];
    if (!frame->rank) *along = (okl_layout_axis){.size = 1};
    memcpy(frame->starts, kept.starts, sizeof kept.starts);
    s->steady = used;
    for (int i = 0; i < frame->count; i++) s->steady &= ~((uint32_t)(along->strides[i] != 0) << i);

    int between = nearer_axis(job, &kept, along);
    s->across = between >= 0 || s->length <= 1;
    if (between < 0) between = longest_axis(&kept);
    frame->axes[OKL_BETWEEN_AXIS] = kept.axes[between];
    frame->rank = OKL_OUTER_AXES;
    for (int d = 0; d < kept.rank; d++)
        if (d != between) frame->axes[frame->rank++] = kept.axes[d];

    s->serial = false;
    for (int n = 0; n < job->step->row_slot_count; n++)
        s->serial |= job->step->row_slots[n].role == OKL_ROW_CARRIED;
}
