/* <opkiln/opkiln.hpp> as an app uses it, on $OPKILN_DEVICE. tests/test_cpp.py builds and runs it.
 */
#include "own.h"

#include <iostream>
#include <opkiln/opkiln.hpp>
#include <sstream>

namespace {

using floats = std::vector<float>;
const floats six = {0, 1, 2, 3, 4, 5};
int failures = 0;

/* They are destroyed at exit, the context first, and after the driver's own handlers have run. */
okl::tensor last_tensor;
okl::graph last_graph;
std::optional<okl::context> last_context;

void expect(bool holds, int line) {
    if (holds) return;
    std::cerr << "line " << line << " fails\n";
    failures++;
}

template <class Body> bool throws(okl_status status, const char *text, Body body) {
    try {
        body();
    } catch (const okl::error &e) {
        if (e.status() == status && std::string(e.what()).find(text) != std::string::npos)
            return true;
        std::cerr << e.status() << ": " << e.what() << "\n";
    }
    return false;
}

#define EXPECT(...) expect(__VA_ARGS__, __LINE__)
#define REFUSED(status, text, ...) EXPECT(throws(OKL_ERROR_##status, text, [&] { __VA_ARGS__; }))

std::string text(const okl::view &t) {
    std::ostringstream stream;
    stream << t;
    return stream.str();
}

template <class T>
constexpr bool only_moves =
    std::is_nothrow_move_constructible_v<T> && !std::is_copy_constructible_v<T> &&
    std::is_nothrow_move_assignable_v<T> && !std::is_copy_assignable_v<T>;
static_assert(only_moves<okl::tensor> && only_moves<okl::graph> && only_moves<okl::context>);
static_assert(!std::is_constructible_v<okl::tensor, okl::view>);

void axes_are_numbers(const okl::context &ctx, const okl::view &x) {
    EXPECT(text(ctx.make(okl_op_sum, x, 0)) == "[3. 5. 7.]");
    EXPECT(text(ctx.make(okl_op_sum, x, 1)) == "[ 3. 12.]");
    EXPECT(text(ctx.make(okl_op_sum, x, size_t{1})) == "[ 3. 12.]");
    EXPECT(text(ctx.make(okl_op_sum, x, -1)) == "[ 3. 12.]");
    EXPECT(text(ctx.make(okl_op_sum, x.unsqueeze(0), okl::axes{0, 2})) == "[ 3. 12.]");
    EXPECT(text(ctx.make(okl_op_sum, x, okl::axes(std::vector<int>{0, 1}))) == "15.0");
    EXPECT(text(ctx.make(okl_op_sum, x, okl::axes::all())) == "15.0");
    EXPECT(text(ctx.make(own_op_total, x, 1)) == "[ 3. 12.]");
    EXPECT(text(ctx.make(own_op_plus, x.index(0, 0), 1)) == "[1. 2. 3.]");
    const bool flags[] = {true, false};
    EXPECT(okl::context(std::string("cpu")).to_vector<bool>(okl::host(flags)) ==
           std::vector<bool>{true, false});
    EXPECT(ctx.to_vector<float>(x.flip(1)) == floats{2, 1, 0, 5, 4, 3});
    EXPECT(ctx.to_vector<float>(x.flip({0, -1})) == floats{5, 4, 3, 2, 1, 0});
    REFUSED(SHAPE, "axis 2 is out of range", ctx.make(okl_op_sum, x, 2));
    REFUSED(SHAPE, "axis 31 is out of range", ctx.make(okl_op_sum, x, 31));
    REFUSED(SHAPE, "axis -32 is out of range", x.flip(-32));
    REFUSED(SHAPE, "out of range", ctx.make(okl_op_sum, x, SIZE_MAX));
    REFUSED(ARGUMENT, "without OKL_AXIS", ctx.make(okl_op_sum, x, OKL_AXIS(0)));
    REFUSED(ARGUMENT, "must be an int", ctx.make(okl_op_sum, x, 1.0));
    REFUSED(ARGUMENT, "must be an int", ctx.make(okl_op_sum, x, true));
    REFUSED(ARGUMENT, "'k' must be a number", ctx.make(own_op_plus, x, okl::axes(1)));
}

void calls(const okl::context &ctx, const okl::view &x) {
    okl::tensor small(OKL_I8);
    ctx.call(okl_op_cast, small, x);
    ctx.call(okl_find_op("fill"), small.index(1, -1), -7);
    EXPECT(text(small) == "[[ 0  1 -7]\n [ 3  4 -7]]");
    const auto [sine, cosine] = ctx.make<2>(okl_op_sincos, x.index(0, 0).index(0, 0));
    EXPECT(text(sine) == "0.0" && text(cosine) == "1.0");

    int64_t large[1] = {};
    ctx.call(okl_op_fill, okl::host(large), INT64_MAX - 1);
    EXPECT(large[0] == INT64_MAX - 1);
    std::array<std::complex<float>, 1> z;
    ctx.call(okl_op_fill, okl::host(z), std::complex<double>(1, -2));
    EXPECT(z[0] == std::complex<float>(1, -2));
    okl::tensor sorted;
    okl::check(okl_sort(ctx, &sorted, nullptr, x.index(0, 1), 0, true));
    EXPECT(text(sorted) == "[5. 4. 3.]");

    REFUSED(VALUE, "fill", ctx.call(okl_op_fill, small, 2.5));
    REFUSED(SHAPE, "add", ctx.make(okl_op_add, x, x.transpose()));
    REFUSED(DTYPE, "copy", ctx.to_vector<int>(x));
    REFUSED(ARGUMENT, "it takes (out, x, axes), but got 2", ctx.make(okl_op_sum, x));
    REFUSED(ARGUMENT, "must be a tensor", ctx.make(okl_op_add, x, 1));
    REFUSED(ARGUMENT, "make<2>", ctx.make(okl_op_sincos, x, x));
    REFUSED(ARGUMENT, "must be an okl::tensor", ctx.call(okl_op_copy, okl::view(), x));
    REFUSED(ARGUMENT, "no such op", ctx.make(okl_find_op("nothing"), x));
}

void views_and_files(const okl::context &ctx, const okl::view &x) {
    EXPECT(text(x.permute({1, 0}).slice(0, -2).index(1, 1)) == "[4. 5.]");
    EXPECT(text(x.strided({2}, {-3}, 4)) == "[4. 1.]");
    EXPECT(text(x.index(1, 0).broadcast_in_dim({2, 2}, {0})) == "[[0. 0.]\n [3. 3.]]");
    EXPECT(text(x.reshape(-1).slice(0, 1, 2).view_as(OKL_U32)) == "[1065353216]");
    EXPECT(ctx.alloc(OKL_F32, {}).count() == 1 && ctx.alloc(OKL_U8, x.dims()).count() == 6);
    EXPECT(ctx.to_vector<float>(x.slice(0, 0, 0)).empty());
    x.transpose().save("x.npy");
    EXPECT(ctx.to_vector<float>(ctx.load("x.npy")) == floats{0, 3, 1, 4, 2, 5});
    REFUSED(ARGUMENT, "okl_reshape", x.reshape({six.size(), 2}));
    REFUSED(SHAPE, "a stride for each", x.strided({2, 2}, {1}, 0));
    REFUSED(SHAPE, "a dim for each", x.broadcast_in_dim({2, 3}, {0}));
    REFUSED(ARGUMENT, "none.npy", ctx.load("none.npy"));
    REFUSED(ARGUMENT, "OKL_EMPTY", text(okl::tensor()));
}

void owners(const okl::context &ctx, const okl::view &x) {
    okl::tensor a = ctx.make(okl_op_copy, x);
    const okl::view old = a;
    a = ctx.make(okl_op_add, a, a);
    REFUSED(ARGUMENT, "freed", text(old));
    okl::tensor &same = a;
    a = std::move(same);
    const okl::tensor b = okl::tensor::adopt(a.release());
    EXPECT(a.count() == 0 && ctx.to_vector<float>(b)[5] == 10);

    const okl::graph step =
        ctx.record([&] { ctx.call(okl_op_add, b, b, ctx.make(okl_op_neg, x)); });
    REFUSED(UNSUPPORTED, "cannot be recorded", ctx.record([&] {
        ctx.call(okl_op_add, b, b, ctx.make(okl_op_neg, x));
        text(b);
    }));
    for (int i = 0; i < 3; i++) step.replay();
    EXPECT(ctx.to_vector<float>(b)[5] == -5);
}

void leave_for_last() {
    last_context.emplace();
    last_tensor = last_context->alloc(OKL_F32, 3);
    last_graph = last_context->record([] { last_context->call(okl_op_fill, last_tensor, 1); });
    last_graph.replay();
}

} // namespace

int main() try {
    okl_context *opened = nullptr;
    okl::check(okl_open(&opened, nullptr));
    const okl::context ctx = okl::context::adopt(opened);
    for (const auto test : {axes_are_numbers, calls, views_and_files, owners})
        test(ctx, ctx.make(okl_op_copy, okl::host(six).reshape({2, 3})));
    EXPECT(okl_stat(ctx, "bytes_in_use") == 0);

    leave_for_last();
    last_context.reset();
    REFUSED(ARGUMENT, "closed", text(last_tensor));
    REFUSED(ARGUMENT, "closed", last_graph.replay());
    REFUSED(NO_DEVICE, "nothing", okl::context("nothing"));
    leave_for_last();
    std::cout << failures << " failures on " << ctx.name() << "\n";
    return failures != 0;
} catch (const std::exception &e) {
    std::cerr << e.what() << "\n";
    return 1;
}
