/* opkiln for C++17: owners, exceptions, and axes as numbers. All of it mixes with the C API. */
#ifndef OPKILN_OPKILN_HPP
#define OPKILN_OPKILN_HPP

#include <opkiln/opkiln.h>

#include <array>
#include <complex>
#include <cstdlib>
#include <iterator>
#include <memory>
#include <optional>
#include <ostream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace okl {

class error : public std::runtime_error {
  public:
    error(okl_status code, const std::string &message) : runtime_error(message), status_(code) {}
    okl_status status() const noexcept { return status_; }

  private:
    okl_status status_;
};

/* For any function of the C API. */
inline void check(okl_status status) {
    if (status != OKL_OK) throw error(status, okl_last_error());
}

namespace detail {

template <class T> constexpr bool is_integer = std::is_integral_v<T> && !std::is_same_v<T, bool>;
template <class... T> using if_integers = std::enable_if_t<(is_integer<T> && ...), int>;
template <class T, class... Any> constexpr bool is_one_of = (std::is_same_v<T, Any> || ...);

template <class T> constexpr okl_dtype dtype_of() {
    if constexpr (is_integer<T> && sizeof(T) <= 8) {
        const int size_log2 = (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4);
        return static_cast<okl_dtype>((std::is_signed_v<T> ? OKL_I8 : OKL_U8) + size_log2);
    } else if constexpr (is_one_of<T, std::complex<float>, okl_c64>) {
        return OKL_C64;
    } else if constexpr (is_one_of<T, std::complex<double>, okl_c128>) {
        return OKL_C128;
    } else {
        static_assert(is_one_of<T, bool, float, double>, "no dtype is this type: see okl_host");
        return std::is_same_v<T, bool> ? OKL_BOOL : std::is_same_v<T, float> ? OKL_F32 : OKL_F64;
    }
}

} // namespace detail

/* A shape, or another list of integers, such as {rows, 3}. */
struct sizes {
    std::vector<int64_t> items;

    template <class... T, detail::if_integers<T...> = 0>
    sizes(T... each) : items{static_cast<int64_t>(each)...} {}
    sizes(std::vector<int64_t> all) : items(std::move(all)) {}
    int count() const { return static_cast<int>(items.size()); }
};

/* A set of axes by their numbers: 1, -1, {0, 2} or axes::all(). */
class axes {
  public:
    template <class... T, detail::if_integers<T...> = 0>
    axes(T... numbers) : mask_((bit(numbers) | ... | 0U)) {}
    axes(const std::vector<int> &numbers) {
        for (const int number : numbers) mask_ |= bit(number);
    }
    static axes all() {
        axes every;
        every.mask_ = OKL_ALL_AXES;
        return every;
    }
    /* For the C API. */
    okl_axes mask() const { return mask_; }

  private:
    template <class T> static okl_axes bit(T number) {
        static_assert(!std::is_same_v<T, okl_axes>, "give an axis as an int, without OKL_AXIS");
        const auto axis = static_cast<int64_t>(number);
        if (axis >= OKL_MAX_RANK || axis < (std::is_signed_v<T> ? -OKL_MAX_RANK : 0))
            throw error(OKL_ERROR_SHAPE, "axis " + std::to_string(number) + " is out of range");
        return OKL_AXIS(axis);
    }

    okl_axes mask_ = 0;
};

/* An okl_tensor that owns nothing. A view that cannot be made throws. */
struct view : okl_tensor {
    view() noexcept : okl_tensor() {}
    view(const okl_tensor &t) : okl_tensor(t) {
        if (fault) throw error(OKL_ERROR_ARGUMENT, fault);
    }

    sizes dims() const { return std::vector<int64_t>(shape, shape + rank); }
    int64_t count() const {
        int64_t product = rank || data ? 1 : 0;
        for (int d = 0; d < rank; d++) product *= shape[d];
        return product;
    }

    view reshape(const sizes &to) const { return okl_reshape(*this, to.count(), to.items.data()); }
    view transpose(int a = -2, int b = -1) const { return okl_transpose(*this, a, b); }
    view permute(const sizes &order) const {
        return okl_permute(*this, order.count(), order.items.data());
    }
    view slice(int axis, int64_t start, int64_t stop = OKL_END, int64_t step = 1) const {
        return okl_slice(*this, axis, start, stop, step);
    }
    view index(int axis, int64_t at) const { return okl_index(*this, axis, at); }
    view unsqueeze(int axis) const { return okl_unsqueeze(*this, axis); }
    view flip(axes which) const { return okl_flip(*this, which.mask()); }
    view view_as(okl_dtype other) const { return okl_view_as(*this, other); }
    view broadcast_in_dim(const sizes &to, const sizes &places) const {
        if (places.count() != rank)
            throw error(OKL_ERROR_SHAPE, "broadcast_in_dim: it needs a dim for each axis");
        return okl_broadcast_in_dim(*this, to.count(), to.items.data(), places.items.data());
    }
    view strided(const sizes &to, const sizes &steps, int64_t start) const {
        if (steps.count() != to.count())
            throw error(OKL_ERROR_SHAPE, "strided: it needs a stride for each axis");
        return okl_strided(*this, to.count(), to.items.data(), steps.items.data(), start);
    }

    void save(const std::string &path) const { check(okl_save_npy(path.c_str(), *this)); }
};

inline std::ostream &operator<<(std::ostream &stream, const view &t) {
    char *text = nullptr;
    size_t length = 0;
    FILE *file = open_memstream(&text, &length);
    if (!file) throw std::bad_alloc();
    const okl_status status = okl_print(file, t);
    fclose(file);
    const std::unique_ptr<char, void (*)(void *)> owner(text, std::free);
    check(status);
    if (!text) throw std::bad_alloc();
    return stream.write(text, static_cast<std::streamsize>(length) - 1); /* less the newline */
}

/* Views of the app's memory: at a pointer, or that of a vector or an array. */
template <class T> view host(const T *data, const sizes &shape) {
    return okl_host(data, detail::dtype_of<T>(), shape.count(), shape.items.data());
}
template <class Container> auto host(Container &items) -> decltype(std::data(items), view()) {
    return host(std::data(items), std::size(items));
}

/* Owns an allocation, or is empty, so that a call will allocate it. */
class tensor : public view {
  public:
    tensor() = default;
    /* For an op, such as cast, whose inputs do not imply the output's dtype. */
    explicit tensor(okl_dtype wanted) noexcept { dtype = wanted; }
    tensor(tensor &&other) noexcept { swap(other); }
    tensor &operator=(tensor &&other) noexcept {
        tensor(std::move(other)).swap(*this);
        return *this;
    }
    ~tensor() {
        if (id) okl_free(this); /* which is refused, harmlessly, once the context has closed */
    }

    static tensor adopt(const okl_tensor &allocated) noexcept {
        tensor owner;
        owner.raw() = allocated;
        return owner;
    }
    okl_tensor release() noexcept { return std::exchange(raw(), okl_tensor()); }

  private:
    okl_tensor &raw() noexcept { return *this; }
    void swap(tensor &other) noexcept { std::swap(raw(), other.raw()); }
};

class graph {
  public:
    explicit graph(okl_graph *adopted = nullptr) noexcept : handle_(adopted, okl_graph_free) {}
    okl_graph *get() const noexcept { return handle_.get(); }
    void replay() const { check(okl_replay(get())); }

  private:
    std::unique_ptr<okl_graph, void (*)(okl_graph *)> handle_;
};

/* An op, as okl_op_add, my_op_f or what okl_find_op gives. A wrapper such as okl_add will not do:
 * its type does not tell axes from a u32 scalar. */
struct op {
    const okl_op *raw;

    op(const okl_op *found) : raw(found) {
        if (!raw) throw error(OKL_ERROR_ARGUMENT, "there is no such op");
    }
    op(const okl_op *(*descriptor)()) : op(descriptor()) {}
    template <class... T> op(okl_status (*)(okl_context *, T...)) : raw() {
        static_assert(sizeof...(T) == 0,
                      "name the op as okl_op_add or my_op_f, not by its wrapper");
    }
};

namespace detail {

/* A tensor, a number or axes. */
struct argument {
    const okl_tensor *operand = nullptr;
    bool is_owner = false, may_be_axis = false;
    okl_scalar number = {};
    std::optional<axes> set;

    template <class Given> static argument of(Given &given) {
        using T = std::remove_cv_t<Given>;
        argument made;
        made.is_owner = std::is_same_v<Given, tensor>;
        made.may_be_axis = is_integer<T> && !std::is_same_v<T, okl_axes>;
        if constexpr (std::is_base_of_v<okl_tensor, T>)
            made.operand = &given;
        else if constexpr (std::is_same_v<T, axes>)
            made.set = given;
        else if constexpr (std::is_unsigned_v<T>)
            made.number = okl_scalar_u64(given);
        else if constexpr (std::is_integral_v<T>)
            made.number = okl_scalar_i64(given);
        else if constexpr (std::is_floating_point_v<T>)
            made.number = okl_scalar_f64(static_cast<double>(given));
        else if constexpr (is_one_of<T, std::complex<float>, std::complex<double>>)
            made.number = okl_scalar_c128(given.real(), given.imag());
        else
            static_assert(sizeof(T) == 0, "an op takes tensors, views, numbers and okl::axes");
        return made;
    }
};

[[noreturn]] inline void refuse(const okl_op &o, const std::string &why) {
    throw error(OKL_ERROR_ARGUMENT, o.name + (": " + why));
}

inline okl_axes mask_of(const okl_op &o, const argument &last) {
    if (last.set) return last.set->mask();
    if (!last.may_be_axis) refuse(o, "the axes must be an int or an okl::axes, without OKL_AXIS");
    return (last.number.dtype == OKL_I64 ? axes(last.number.as.i) : axes(last.number.as.u)).mask();
}

inline void call(okl_context *ctx, const okl_op &o, std::initializer_list<argument> given) {
    const int tensors = o.out_count + o.in_count, named = tensors + o.scalar_count;
    if (static_cast<int>(given.size()) != named + o.takes_axes) {
        std::string wanted;
        for (int i = 0; i < named; i++) wanted.append(i ? ", " : "").append(o.params[i]);
        refuse(o, "it takes (" + wanted + (o.takes_axes ? ", axes" : "") + "), but got " +
                      std::to_string(given.size()) + " arguments, outputs included");
    }
    okl_arg args[OKL_MAX_TENSORS] = {};
    okl_scalar scalars[OKL_MAX_SCALARS];
    const argument *each = given.begin();
    for (int i = 0; i < named; i++, each++) {
        const okl_tensor *t = each->operand;
        const char *needed = nullptr;
        if (i < tensors ? !t : !each->number.dtype) needed = i < tensors ? "a tensor" : "a number";
        if (i < o.out_count && t && !t->data && !t->rank && !each->is_owner)
            needed = "an okl::tensor that is not const, since it is empty and will be allocated";
        if (needed) refuse(o, std::string("'") + o.params[i] + "' must be " + needed);
        if (i < tensors)
            args[i].tensor = t;
        else
            scalars[i - tensors] = each->number;
    }
    check(okl_call_args(ctx, &o, args, o.scalar_count ? scalars : nullptr,
                        o.takes_axes ? mask_of(o, *each) : 0));
}

} // namespace detail

/* Closing it frees its tensors' memory. They and its graphs may outlive it, but are then refused.
 */
class context {
  public:
    /* As okl_open. */
    explicit context(const char *device = nullptr) {
        okl_context *opened = nullptr;
        check(okl_open(&opened, device));
        handle_.reset(opened);
    }
    explicit context(const std::string &device) : context(device.c_str()) {}
    /* From okl_open_cuda, for instance. */
    static context adopt(okl_context *opened) noexcept { return {adopted(), opened}; }

    okl_context *get() const noexcept { return handle_.get(); }
    operator okl_context *() const noexcept { return get(); }
    const char *name() const noexcept { return okl_device_name(get()); }
    void sync() const { check(okl_sync(get())); }

    tensor alloc(okl_dtype dtype, const sizes &shape) const {
        tensor made;
        check(okl_alloc(get(), &made, dtype, shape.count(), shape.items.data()));
        return made;
    }
    tensor load(const std::string &path) const {
        tensor made;
        check(okl_load_npy(get(), &made, path.c_str()));
        return made;
    }
    /* The elements in row-major order. T is the type of the dtype. */
    template <class T> std::vector<T> to_vector(const view &t) const {
        using held = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
        std::vector<held> items(static_cast<size_t>(t.count()));
        call(okl_op_copy, host(items.data(), t.dims()).view_as(detail::dtype_of<T>()), t);
        if constexpr (std::is_same_v<T, bool>)
            return {items.begin(), items.end()};
        else
            return items;
    }

    /* Takes what the op's C wrapper does: outputs, inputs, scalars, and axes if it reduces. */
    template <class... Args> void call(op which, Args &&...args) const {
        detail::call(get(), *which.raw, {detail::argument::of(args)...});
    }
    /* The same without the N outputs, which it returns: a tensor, or an array of them. */
    template <size_t N = 1, class... Args> auto make(op which, Args &&...args) const {
        if (which.raw->out_count != static_cast<int>(N))
            detail::refuse(*which.raw, "it needs make<" + std::to_string(which.raw->out_count) +
                                           ">, for that many outputs");
        std::array<tensor, N> outs;
        std::apply([&](auto &...out) { this->call(which, out..., args...); }, outs);
        if constexpr (N == 1)
            return std::move(outs[0]);
        else
            return outs;
    }

    /* Keeps the calls that `body` makes. If it throws, the recording ends and is dropped. */
    template <class Body> graph record(Body &&body) const {
        check(okl_record(get()));
        std::unique_ptr<okl_context, void (*)(okl_context *)> recording(get(), drop_recording);
        std::forward<Body>(body)();
        okl_graph *made = nullptr;
        check(okl_record_end(recording.release(), &made));
        return graph(made);
    }

  private:
    struct closer {
        void operator()(okl_context *opened) const noexcept { okl_close(opened); }
    };
    struct adopted {};

    context(adopted, okl_context *opened) noexcept : handle_(opened) {}
    static void drop_recording(okl_context *recording) noexcept {
        okl_graph *made = nullptr;
        okl_record_end(recording, &made);
        okl_graph_free(made);
    }

    std::unique_ptr<okl_context, closer> handle_;
};

} // namespace okl

#endif
