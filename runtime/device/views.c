/* Views. One that fails keeps its memory's identity, so that it can still be freed. */
#include "tensor.h"

static okl_tensor faulty(okl_tensor t, const char *fault) {
    t.fault = fault;
    return t;
}

/* Records what is wrong with `t`, if anything is. */
static bool is_sound(okl_tensor *t) {
    okl_extent extent;
    t->fault = okl__layout_fault(t, &extent);
    return !t->fault;
}

static bool resolve_axis(int64_t axis, int rank, int *resolved) {
    if (axis < -rank || axis >= rank) return false;
    *resolved = (int)(axis < 0 ? axis + rank : axis);
    return true;
}

/* Resolves `count` axes, which must all differ. */
static bool resolve_distinct(int count, const int64_t *axes, int rank, int *resolved) {
    uint32_t seen = 0;
    for (int i = 0; i < count; i++) {
        if (!axes || !resolve_axis(axes[i], rank, &resolved[i]) || seen >> resolved[i] & 1)
            return false;
        seen |= UINT32_C(1) << resolved[i];
    }
    return true;
}

/* a + b * c. It can wrap only for an offset or a stride that reaches no element. */
static int64_t add_product(int64_t a, int64_t b, int64_t c) {
    return (int64_t)((uint64_t)a + (uint64_t)b * (uint64_t)c);
}

okl_tensor okl_strided(okl_tensor t, int rank, const int64_t *shape, const int64_t *strides,
                       int64_t offset) {
    if (!is_sound(&t)) return t;
    int64_t count;
    t.fault = okl__shape_fault(t.dtype, rank, shape, &count);
    if (t.fault) return t;
    if (rank && !strides) return faulty(t, "okl_strided: the strides are NULL");
    t.rank = rank;
    t.offset = offset;
    for (int i = 0; i < rank; i++) {
        t.shape[i] = shape[i];
        t.strides[i] = strides[i];
    }
    return is_sound(&t) ? t : faulty(t, "okl_strided: the view reaches outside its memory");
}

/* Copies `shape` to `sizes`, with the size in place of a -1 that makes `count` elements. */
static const char *complete_shape(okl_dtype dtype, int64_t count, int rank, const int64_t *shape,
                                  int64_t *sizes) {
    int unknown = -1;
    for (int i = 0; shape && i < rank && rank <= OKL_MAX_RANK; i++) {
        sizes[i] = shape[i];
        if (shape[i] != -1) continue;
        if (unknown >= 0) return "okl_reshape: more than one size is -1";
        unknown = i;
        sizes[i] = 1;
    }
    int64_t known;
    const char *fault = okl__shape_fault(dtype, rank, shape ? sizes : NULL, &known);
    if (fault) return fault;
    if (unknown >= 0) {
        if (known == 0) return "okl_reshape: beside a size of 0, -1 could be any size";
        sizes[unknown] = count / known;
        known *= sizes[unknown];
    }
    return known == count ? NULL : "okl_reshape: the new shape has another number of elements";
}

/* From the last axis on, cuts each new axis from a run of old ones that step as one. */
static bool restride(const okl_tensor *old, okl_tensor *view) {
    int next = old->rank - 1;
    int64_t run = 1, stride = 1;
    for (int i = view->rank - 1; i >= 0; i--) {
        for (; run % view->shape[i]; next--) {
            if (old->shape[next] == 1) continue;
            if (run == 1) stride = old->strides[next];
            if (old->strides[next] != stride * run) return false;
            run *= old->shape[next];
        }
        view->strides[i] = stride;
        stride *= view->shape[i];
        run /= view->shape[i];
    }
    return true;
}

okl_tensor okl_reshape(okl_tensor t, int rank, const int64_t *shape) {
    okl_extent extent;
    int64_t sizes[OKL_MAX_RANK];
    t.fault = okl__layout_fault(&t, &extent);
    if (!t.fault) t.fault = complete_shape(t.dtype, extent.count, rank, shape, sizes);
    if (t.fault) return t;
    okl_tensor view = t;
    okl__set_row_major(&view, rank, sizes);
    if (extent.count == 0 || restride(&t, &view)) return view;
    return faulty(t, "okl_reshape: these strides cannot take the new shape without a copy");
}

okl_tensor okl_transpose(okl_tensor t, int axis_a, int axis_b) {
    if (!is_sound(&t)) return t;
    int a, b;
    if (!resolve_axis(axis_a, t.rank, &a) || !resolve_axis(axis_b, t.rank, &b))
        return faulty(t, "okl_transpose: an axis is out of range");
    const int64_t size = t.shape[a], stride = t.strides[a];
    t.shape[a] = t.shape[b];
    t.strides[a] = t.strides[b];
    t.shape[b] = size;
    t.strides[b] = stride;
    return t;
}

okl_tensor okl_permute(okl_tensor t, int rank, const int64_t *axes) {
    if (!is_sound(&t)) return t;
    if (rank != t.rank) return faulty(t, "okl_permute: the number of axes is not the rank");
    int from[OKL_MAX_RANK];
    if (!resolve_distinct(rank, axes, rank, from))
        return faulty(t, "okl_permute: an axis is missing, repeated or out of range");
    okl_tensor view = t;
    for (int i = 0; i < rank; i++) {
        view.shape[i] = t.shape[from[i]];
        view.strides[i] = t.strides[from[i]];
    }
    return view;
}

okl_tensor okl_slice(okl_tensor t, int axis, int64_t start, int64_t stop, int64_t step) {
    if (!is_sound(&t)) return t;
    if (!resolve_axis(axis, t.rank, &axis)) return faulty(t, "okl_slice: the axis is out of range");
    if (step < 1) return faulty(t, "okl_slice: the step must be positive; okl_flip reverses");
    if (stop == OKL_END) stop = t.shape[axis];
    if (start < 0) start += t.shape[axis];
    if (stop < 0) stop += t.shape[axis];
    if (start < 0 || start > stop || stop > t.shape[axis])
        return faulty(t, "okl_slice: out of range; it needs 0 <= start <= stop <= the axis's size, "
                         "once that is added to a negative bound");
    t.shape[axis] = start == stop ? 0 : (stop - start - 1) / step + 1;
    if (t.shape[axis] > 0) t.offset = add_product(t.offset, start, t.strides[axis]);
    t.strides[axis] = add_product(0, step, t.strides[axis]);
    return t;
}

okl_tensor okl_index(okl_tensor t, int axis, int64_t at) {
    if (!is_sound(&t)) return t;
    if (!resolve_axis(axis, t.rank, &axis)) return faulty(t, "okl_index: the axis is out of range");
    if (at < -t.shape[axis] || at >= t.shape[axis])
        return faulty(t, "okl_index: the place is out of range for the axis's size");
    t.offset = add_product(t.offset, at < 0 ? at + t.shape[axis] : at, t.strides[axis]);
    t.rank--;
    for (int i = axis; i < t.rank; i++) {
        t.shape[i] = t.shape[i + 1];
        t.strides[i] = t.strides[i + 1];
    }
    return t;
}

okl_tensor okl_unsqueeze(okl_tensor t, int axis) {
    if (!is_sound(&t)) return t;
    if (t.rank == OKL_MAX_RANK) return faulty(t, "okl_unsqueeze: the tensor has 16 axes already");
    if (!resolve_axis(axis, t.rank + 1, &axis))
        return faulty(t, "okl_unsqueeze: the axis is out of range");
    /* This stride keeps a row-major tensor row-major. */
    const int64_t stride = axis == t.rank ? 1 : add_product(0, t.shape[axis], t.strides[axis]);
    for (int i = t.rank++; i > axis; i--) {
        t.shape[i] = t.shape[i - 1];
        t.strides[i] = t.strides[i - 1];
    }
    t.shape[axis] = 1;
    t.strides[axis] = stride;
    return t;
}

okl_tensor okl_flip(okl_tensor t, okl_axes axes) {
    if (!is_sound(&t)) return t;
    uint32_t mask;
    if (!okl__axes_mask(axes, t.rank, &mask)) return faulty(t, "okl_flip: an axis is out of range");
    for (int i = 0; i < t.rank; i++) {
        if (!(mask >> i & 1) || t.shape[i] == 0) continue;
        t.offset = add_product(t.offset, t.shape[i] - 1, t.strides[i]);
        t.strides[i] = add_product(0, -1, t.strides[i]);
    }
    return t;
}

/* Recounts `value` from elements of one size in those of another; false if some are left over. */
static bool rescale(int64_t *value, int64_t from, int64_t to) {
    const bool whole = from > to || *value % (to / from) == 0;
    *value = from > to ? add_product(0, *value, from / to) : *value / (to / from);
    return whole;
}

okl_tensor okl_view_as(okl_tensor t, okl_dtype dtype) {
    if (!is_sound(&t)) return t;
    const int64_t from = (int64_t)okl_dtype_size(t.dtype), to = (int64_t)okl_dtype_size(dtype);
    if (!to) return faulty(t, "okl_view_as: the dtype is not an okl_dtype");
    okl_tensor view = t;
    view.dtype = dtype;
    if (from == to) return view;

    const int last = t.rank - 1;
    if (last < 0 || (t.shape[last] > 1 && t.strides[last] != 1))
        return faulty(t, "okl_view_as: a dtype of another size needs a last axis of stride 1");
    view.strides[last] = 1;
    bool whole = rescale(&view.shape[last], from, to) && rescale(&view.offset, from, to);
    for (int i = 0; i < last && whole; i++)
        whole = rescale(&view.strides[i], from, to) || t.shape[i] <= 1;
    if (whole) return view;
    return faulty(t, "okl_view_as: the last axis, the offset and the other strides must be "
                     "multiples of the new dtype's size");
}

okl_tensor okl_broadcast_in_dim(okl_tensor t, int rank, const int64_t *shape, const int64_t *dims) {
    if (!is_sound(&t)) return t;
    int64_t count, strides[OKL_MAX_RANK] = {0};
    t.fault = okl__shape_fault(t.dtype, rank, shape, &count);
    if (t.fault) return t;
    int to[OKL_MAX_RANK];
    if (!resolve_distinct(t.rank, dims, rank, to))
        return faulty(t, "okl_broadcast_in_dim: a dim is missing, repeated or out of range");
    for (int i = 0; i < t.rank; i++) {
        if (t.shape[i] == shape[to[i]])
            strides[to[i]] = t.strides[i];
        else if (t.shape[i] != 1)
            return faulty(t, "okl_broadcast_in_dim: a size is neither 1 nor that of its new axis");
    }
    return okl_strided(t, rank, shape, strides, t.offset);
}
