/* Printing and .npy files. tests/test_print.py and test_npy.py compare them with NumPy. */
#include <opkiln/opkiln.h>

#include "harness.h"
#include "support/faults.h"
#include "support/tensors.h"

#include <dirent.h>
#include <fenv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEADER_BYTES = 128 };

static const char *in_scratch(const char *name) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s", scratch, name);
    return path;
}

static void put_file(const char *path, const void *data, size_t bytes) {
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0);
}

static size_t get_file(const char *path, void *data, size_t room) {
    FILE *file = fopen(path, "rb");
    ck_assert(file);
    const size_t bytes = fread(data, 1, room, file);
    fclose(file);
    return bytes;
}

static void expect_only_old(const char *path) {
    char content[8] = "";
    EXPECT(get_file(path, content, sizeof content) == 3 && !strcmp(content, "old"), "it changed");
    DIR *listing = opendir(scratch);
    ck_assert(listing);
    for (const struct dirent *item; (item = readdir(listing));)
        EXPECT(!strstr(item->d_name, ".tmp"), "%s is left", item->d_name);
    closedir(listing);
}

/* The caller frees it. */
static char *text_of(okl_tensor t) {
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    EXPECT_OK(okl_print(stream, t));
    fclose(stream);
    return text;
}

static void expect_text(okl_tensor t, const char *wanted) {
    char *text = text_of(t);
    EXPECT(strcmp(text, wanted) == 0, "got\n%swanted\n%s", text, wanted);
    free(text);
}

DEVICE_TEST(views_are_saved_and_loaded) {
    const char *path = in_scratch("views.npy");
    const okl_dtype dtypes[] = {OKL_I8, OKL_F16, OKL_F32, OKL_U64, OKL_C64, OKL_C128};
    for (int i = 0; i < 2 * COUNT(dtypes); i++) {
        const okl_dtype dtype = dtypes[i / 2];
        if (!supported(dtype)) continue;
        const okl_tensor all = placed(counting(dtype, OKL_SHAPE(3, 4, 5)), i % 2);
        const okl_tensor views[] = {
            okl_index(all, 0, 1),
            okl_flip(okl_transpose(all, 0, 2), OKL_AXIS(1)),
            okl_strided(all, OKL_SHAPE(3, 2), (const int64_t[]){0, 7}, 2),
            okl_strided(all, 0, NULL, NULL, 9),
            okl_slice(all, 1, 2, 2, 1),
        };
        for (const okl_tensor *view = views; view < views + COUNT(views); view++) {
            doing("%s, view %d", okl_dtype_name(dtype), (int)(view - views));
            okl_tensor fresh = OKL_EMPTY;
            okl_tensor given = placed(blank(dtype, view->rank, view->shape), i % 2);
            if (view->rank) given = okl_flip(given, OKL_AXIS(0));
            ASSERT_OK(okl_save_npy(path, *view));
            ASSERT_OK(okl_load_npy(ctx, &fresh, path));
            ASSERT_OK(okl_load_npy(ctx, &given, path));
            EXPECT(fresh.context == ctx && fresh.rank == view->rank, "another place or rank");
            EXPECT_SAME(fresh, *view);
            EXPECT_SAME(given, *view);
            EXPECT_OK(okl_free(&fresh));
        }
        release_temps();
    }
}

DEVICE_TEST(fortran_order_and_big_endian_are_converted) {
    static const char file[] =
        "\x93NUMPY\1\0\x37\0{'descr': '>i2', 'fortran_order': True, 'shape': (2,3)}"
        "\0\1\0\4\0\2\0\5\0\3\1\0";
    put_file(in_scratch("f.npy"), file, sizeof file - 1);
    okl_tensor t = OKL_EMPTY;
    ASSERT_OK(okl_load_npy(ctx, &t, in_scratch("f.npy")));
    EXPECT_SHAPE(t, 2, 3);
    EXPECT_VALUES(t, 1, 2, 3, 4, 5, 256);
    EXPECT_OK(okl_free(&t));
}

DEVICE_TEST(a_large_tensor_takes_little_extra_memory) {
    enum { ROWS = 3, COLUMNS = 5 << 20 };
    okl_context *own;
    ASSERT_OK(okl_open(&own, device));
    const okl_tensor host = noise(OKL_U32, 1, OKL_SHAPE(ROWS, COLUMNS));
    okl_tensor t = OKL_EMPTY, back = blank(OKL_U32, OKL_SHAPE(ROWS, COLUMNS));
    const char *path = in_scratch("large.npy");
    ASSERT_OK(okl_save_npy(path, host));
    ASSERT_OK(okl_load_npy(own, &t, path));
    ASSERT_OK(okl_save_npy(path, okl_flip(t, OKL_AXIS(1))));
    okl_tensor flipped = okl_flip(back, OKL_AXIS(1));
    ASSERT_OK(okl_load_npy(own, &flipped, path));
    EXPECT(memcmp(back.data, host.data, host.bytes) == 0, "the elements differ");
    EXPECT(okl_stat(own, "peak_bytes") <= (int64_t)host.bytes + (16 << 20), "too much memory");
    okl_close(own);
    unlink(path);
    release_temps();
}

DEVICE_TEST(a_refused_load_leaves_the_tensor) {
    const char *path = in_scratch("six.npy");
    const okl_tensor six = counting(OKL_F32, OKL_SHAPE(2, 3));
    ASSERT_OK(okl_save_npy(path, six));
    okl_tensor wide = to_device(blank(OKL_F32, OKL_SHAPE(3, 2))), half = {.dtype = OKL_F16};
    okl_tensor whole = to_device(blank(OKL_I32, OKL_SHAPE(2, 3))), fits = okl_transpose(wide, 0, 1);
    okl_tensor repeated = okl_strided(wide, OKL_SHAPE(2, 3), (const int64_t[]){0, 1}, 0);
    EXPECT_ERROR(okl_load_npy(ctx, &wide, path), OKL_ERROR_SHAPE, path, "[2, 3]", "[3, 2]");
    EXPECT_ERROR(okl_load_npy(ctx, &whole, path), OKL_ERROR_DTYPE, "f32", "i32");
    EXPECT_ERROR(okl_load_npy(ctx, &half, path), OKL_ERROR_DTYPE, "f32", "f16");
    EXPECT_ERROR(okl_load_npy(ctx, &repeated, path), OKL_ERROR_ARGUMENT, "overlap itself");
    EXPECT_ERROR(okl_load_npy(ctx, NULL, path), OKL_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(okl_load_npy(NULL, &fits, path), OKL_ERROR_ARGUMENT, "context is NULL");
    EXPECT_ERROR(okl_load_npy(ctx, &fits, NULL), OKL_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(okl_load_npy(ctx, &fits, scratch), OKL_ERROR_ARGUMENT, scratch, "Is a directory");

    ASSERT_OK(okl_record(ctx));
    EXPECT_ERROR(okl_load_npy(ctx, &fits, path), OKL_ERROR_UNSUPPORTED, "cannot be recorded");
    EXPECT_ERROR(okl_save_npy(path, fits), OKL_ERROR_UNSUPPORTED, "cannot be recorded");
    EXPECT_ERROR(okl_print(stdout, fits), OKL_ERROR_UNSUPPORTED, "cannot be recorded");
    EXPECT_OK(okl_save_npy(path, okl_flip(six, OKL_AXIS(0))));
    okl_graph *graph;
    ASSERT_OK(okl_record_end(ctx, &graph));
    okl_graph_free(graph);

    for (off_t length = HEADER_BYTES + (off_t)six.bytes - 1; length > 0; length--) {
        ck_assert(truncate(path, length) == 0);
        EXPECT_ERROR(okl_load_npy(ctx, &fits, path), OKL_ERROR_VALUE, path, "truncated");
    }
    unlink(path);
    EXPECT_ERROR(okl_load_npy(ctx, &fits, path), OKL_ERROR_ARGUMENT, path, "No such file");
    EXPECT_UNTOUCHED(wide);
    EXPECT_UNTOUCHED(whole);
    EXPECT(!half.data && half.dtype == OKL_F16, "it was allocated");
}

TEST(damaged_headers_give_a_status) {
    const char *path = in_scratch("damaged.npy");
    okl_context *cpu = with_threads(1);
    char good[HEADER_BYTES + 6], bad[sizeof good];
    ASSERT_OK(okl_save_npy(path, counting(OKL_U8, OKL_SHAPE(2, 3))));
    ck_assert(get_file(path, good, sizeof good) == sizeof good);
    static const char marks[] = "{}()[]'\",:-019Lu \n\xFF";
    uint64_t seed = 1;
    int refused = 0;
    for (int round = 0; round < 2000; round++) {
        memcpy(bad, good, sizeof bad);
        for (int i = 0; i <= round % 3; i++)
            bad[random_in(&seed, 0, 75)] = marks[random_in(&seed, 0, sizeof marks - 1)];
        unlink(path);
        put_file(path, bad, sizeof bad);
        okl_tensor t = OKL_EMPTY;
        const bool loads = okl_load_npy(cpu, &t, path) == OKL_OK;
        EXPECT(loads ? t.bytes == 6 : !t.data, "round %d", round);
        refused += !loads;
        okl_free(&t);
    }
    EXPECT(refused > 1500 && refused < 2000, "%d were refused", refused);
    okl_close(cpu);
}

TEST(a_refused_save_leaves_the_old_file) {
    const okl_tensor t = counting(OKL_F32, OKL_SHAPE(100));
    EXPECT_ERROR(okl_save_npy(NULL, t), OKL_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(okl_save_npy("", t), OKL_ERROR_ARGUMENT, "No such file");
    EXPECT_ERROR(okl_save_npy(scratch, t), OKL_ERROR_ARGUMENT, scratch, "Is a directory");
    EXPECT_ERROR(okl_save_npy(in_scratch("no/x"), t), OKL_ERROR_ARGUMENT, "folder: No such file");
    ck_assert(symlink("loop", in_scratch("loop")) == 0);
    EXPECT_ERROR(okl_save_npy(in_scratch("loop"), t), OKL_ERROR_ARGUMENT, "symbolic links");

    const char *path = in_scratch("old.npy");
    put_file(path, "old", 3);
    EXPECT_ERROR(okl_save_npy(path, okl_view_as(t, OKL_BF16)), OKL_ERROR_DTYPE, "bf16", "to u16");
    EXPECT_ERROR(okl_save_npy(path, okl_view_as(t, OKL_F8E5M2)), OKL_ERROR_DTYPE, "cast", "to u8");
    EXPECT_ERROR(okl_save_npy(path, okl_index(t, 1, 0)), OKL_ERROR_ARGUMENT, path, "okl_index");
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){HEADER_BYTES + t.bytes - 1, limit.rlim_max});
    const okl_status status = okl_save_npy(path, t);
    setrlimit(RLIMIT_FSIZE, &limit);
    EXPECT_ERROR(status, OKL_ERROR_ARGUMENT, "RLIMIT_FSIZE");
    expect_only_old(path);
}

TEST(what_may_not_be_written_is_not_replaced) {
    enum { NOBODY = 65534 };
    const okl_tensor t = counting(OKL_F32, OKL_SHAPE(3));
    const uid_t user = geteuid();
    ck_assert(chdir(scratch) == 0);
    put_file("old.npy", "old", 3);
    for (int in_folder = 0; in_folder < 2; in_folder++) {
        chmod(".", in_folder ? 0555 : 0777);
        chmod("old.npy", in_folder ? 0666 : 0444);
        if (user == 0 && seteuid(NOBODY) != 0) SKIP("root may write anywhere");
        const okl_status status = okl_save_npy("old.npy", t);
        ck_assert(seteuid(user) == 0 && chmod(".", 0700) == 0);
        EXPECT_ERROR(status, OKL_ERROR_ARGUMENT, in_folder ? "its folder: Perm" : "npy': Perm");
    }
    expect_only_old("old.npy");
}

TEST(a_failure_at_any_step_loses_nothing) {
    const char *path = in_scratch("old.npy");
    const okl_tensor t = okl_transpose(counting(OKL_F32, OKL_SHAPE(4, 5)), 0, 1);
    okl_context *cpu = with_threads(1);
    put_file(path, "old", 3);
    const int files = open_files();
    int step = 0;
    for (okl_status status = OKL_ERROR_MEMORY; status != OKL_OK;) {
        faults = (struct faults){FILES | HOST_MEMORY, ++step, .lasting = true, .counting = true};
        status = okl_save_npy(path, t);
        EXPECT(faults.unfreed == 0, "step %d leaks", step);
        faults = (struct faults){0};
        if (status != OKL_OK) expect_only_old(path);
    }
    EXPECT(step > 6, "only %d steps", step);
    okl_tensor back = OKL_EMPTY;
    for (step = 1; !back.data; step++) {
        EXPECT(okl_stat(cpu, "bytes_in_use") == 0, "step %d leaks", step);
        faults = (struct faults){.kinds = HOST_MEMORY, .countdown = step, .lasting = true};
        const okl_status status = okl_load_npy(cpu, &back, path);
        faults = (struct faults){0};
        ck_assert_int_eq(status, back.data ? OKL_OK : OKL_ERROR_MEMORY);
    }
    EXPECT_SAME(okl_host(back.data, back.dtype, back.rank, back.shape), t);
    EXPECT(open_files() == files, "a file is still open");
    okl_close(cpu);
}

DEVICE_TEST(tensors_print_as_in_numpy) {
    const okl_tensor many = to_device(counting(OKL_I32, OKL_SHAPE(600, 2)));
    expect_text(okl_transpose(many, 0, 1), "[[   0    2    4 ... 1194 1196 1198]\n"
                                           " [   1    3    5 ... 1195 1197 1199]]\n");
    expect_text(okl_flip(okl_slice(many, 0, 1, 3, 1), OKL_ALL_AXES), "[[5 4]\n [3 2]]\n");
    expect_text(okl_slice(many, 0, 0, 0, 1), "[]\n");
    expect_text(to_device(LIST(OKL_BOOL, 1, 0)), "[ True False]\n");
    expect_text(to_device(LIST(OKL_F16, 0.1, -25, NAN)), "[  0.1 -25.    nan]\n");
    expect_text(to_device(LIST(OKL_BF16, 0.1)), "[0.10009766]\n");
    expect_text(to_device(LIST(OKL_F32, 1e-5, -INFINITY)), "[1.e-05   -inf]\n");
    expect_text(to_device(LIST(OKL_C64, 1, -0.5, 2.25, 3)), "[1.  -0.5j 2.25+3.j ]\n");
    expect_text(okl_index(to_device(LIST(OKL_C64, 1, -0.5)), 0, 0), "(1-0.5j)\n");
}

DEVICE_TEST(a_huge_view_prints_a_bounded_text) {
    int64_t shape[OKL_MAX_RANK];
    for (int d = 0; d < OKL_MAX_RANK; d++) shape[d] = 14;
    const okl_tensor seven = okl_index(to_device(LIST(OKL_U8, 7)), 0, 0);
    const int64_t launches = okl_stat(ctx, "launches");
    char *text = text_of(okl_broadcast_in_dim(seven, OKL_MAX_RANK, shape, NULL));
    int sevens = 0;
    for (const char *at = text; *at; at++) sevens += *at == '7';
    EXPECT(sevens == 1 << 16, "%d elements are shown", sevens);
    EXPECT(okl_stat(ctx, "launches") == launches, "a kernel ran");
    free(text);
}

TEST(no_rounding_mode_changes_the_text) {
    const okl_tensor t = LIST(OKL_F64, 1 / 3.0, 2 / 3.0, 0.1);
    const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST};
    for (int i = 0; i < COUNT(modes); i++) {
        fesetround(modes[i]);
        expect_text(t, "[0.33333333 0.66666667 0.1       ]\n");
        EXPECT(fegetround() == modes[i], "the mode has changed");
    }
}

TEST(a_failed_print_is_a_status) {
    const okl_tensor t = counting(OKL_F32, OKL_SHAPE(30));
    char room[16];
    FILE *small = fmemopen(room, sizeof room, "w"), *input = fmemopen(room, sizeof room, "r");
    EXPECT_ERROR(okl_print(small, t), OKL_ERROR_ARGUMENT, "cannot be written");
    EXPECT_ERROR(okl_print(input, t), OKL_ERROR_ARGUMENT, "cannot be written");
    EXPECT_ERROR(okl_print(NULL, t), OKL_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(okl_print(stdout, (okl_tensor)OKL_EMPTY), OKL_ERROR_ARGUMENT, "OKL_EMPTY");
    fclose(small);
    fclose(input);
}
