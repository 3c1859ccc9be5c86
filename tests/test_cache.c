/* The disk cache: first on its own, then under the back ends. */
#include "backends/cuda/nvrtc.h"
#include "harness.h"
#include "support/children.h"
#include "support/faults.h"
#include "support/probe.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

static const char *path_of(const char *folder, const char *name) {
    static char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/%s", scratch, folder, name);
    return path;
}

static okl_cache_entry entry_for(int number) {
    const okl_cache_target target = okl__cache_target("test", "options");
    okl_cache_entry entry;
    char source[16];
    snprintf(source, sizeof source, "%d", number);
    okl__cache_open(&entry, &target, source);
    return entry;
}

static const char *file_for(int number) {
    okl_cache_entry entry = entry_for(number);
    okl__cache_close(&entry);
    return path_of("cache", entry.name);
}

static bool store_image(okl_cache_entry entry, okl_blob image) {
    okl__cache_claim(&entry);
    const bool written = okl__cache_write(&entry, image);
    okl__cache_close(&entry);
    return written;
}

static bool store_as(okl_cache_entry entry, size_t bytes) {
    static char filler[100000] = "not an image";
    return store_image(entry, (okl_blob){filler, bytes});
}

static bool store(int number, size_t bytes) {
    return store_as(entry_for(number), bytes);
}

static bool holds(int number) {
    okl_cache_entry entry = entry_for(number);
    okl_blob image;
    const bool found = okl__cache_read(&entry, &image);
    if (found) {
        EXPECT(strcmp(image.data, "not an image") == 0, "entry %d has changed", number);
        free(image.data);
    }
    okl__cache_close(&entry);
    return found;
}

/* The bytes in the cache's files whose names match. */
static int64_t bytes_in(const char *pattern) {
    glob_t found;
    int64_t total = 0;
    if (glob(path_of("cache", pattern), 0, NULL, &found) != 0) return -1;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat info;
        if (stat(found.gl_pathv[i], &info) == 0) total += info.st_size;
    }
    globfree(&found);
    return total;
}

static void flip_byte(const char *path, off_t at) {
    const int file = open(path, O_RDWR);
    char byte = 0;
    EXPECT(pread(file, &byte, 1, at) == 1 && pwrite(file, &(char){byte ^ 1}, 1, at) == 1, "%s",
           path);
    close(file);
}

TEST(the_key_covers_source_options_and_target) {
    const okl_cache_target targets[] = {okl__cache_target("test", "a"),
                                        okl__cache_target("test", "b"), okl__nvrtc_cache_target(80),
                                        okl__nvrtc_cache_target(90)};
    okl_cache_entry entries[2 * COUNT(targets)];
    for (int i = 0; i < COUNT(entries); i++) {
        okl__cache_open(&entries[i], &targets[i / 2], i % 2 ? "x + y" : "x - y");
        okl__cache_close(&entries[i]);
        for (int j = 0; j < i; j++) ck_assert_mem_ne(entries[i].key, entries[j].key, 16);
    }
    ck_assert(strncmp(entries[7].name, "sm_90a-", 7) == 0 && !okl__nvrtcs->loaded);
}

TEST(any_damage_is_a_miss) {
    ck_assert(!holds(1) && store(1, 40) && holds(1));
    const int64_t size = bytes_in("*.okl");
    for (int64_t at = 0; at < size; at++) {
        flip_byte(file_for(1), at);
        EXPECT(!holds(1), "byte %d changed", (int)at);
        flip_byte(file_for(1), at);
    }
    for (int64_t length = size + 1; length >= 0; length--)
        EXPECT(truncate(file_for(1), length) == 0 && holds(1) == (length == size), "%d bytes",
               (int)length);
    char first[2 * PATH_MAX];
    strcpy(first, file_for(1));
    ck_assert(store(1, 40) && rename(first, file_for(2)) == 0 && !holds(2));
    ck_assert(mkfifo(first, 0600) == 0 && !holds(1) && store(1, 40) && holds(1));
}

TEST(the_folder_follows_the_settings) {
    struct stat info;
    setenv("OPKILN_CACHE_DIR", "", 1);
    setenv("HOME", path_of("my home", ""), 1);
    setenv("XDG_CACHE_HOME", path_of("xdg", ""), 1);
    ck_assert(!store(1, 40));
    unsetenv("OPKILN_CACHE_DIR");
    ck_assert(store(1, 40) && stat(path_of("xdg", "opkiln"), &info) == 0);
    setenv("XDG_CACHE_HOME", "relative", 1);
    ck_assert(!holds(1) && stat(path_of("my home", ".cache/opkiln"), &info) == 0);
    ck_assert_uint_eq(info.st_mode & 0777, 0700);
    setenv("HOME", path_of("xdg", "opkiln/opkiln.tally"), 1);
    ck_assert(!store(1, 40) && !holds(1));
    unsetenv("HOME");
    ck_assert(!store(1, 40) && !holds(1));
}

TEST(what_anyone_may_write_is_not_trusted) {
    ck_assert(store(1, 40) && chmod(path_of("cache", ""), 01777) == 0);
    ck_assert(!holds(1) && !store(2, 40));
    ck_assert(chmod(path_of("cache", ""), 0500) == 0 && holds(1));
    ck_assert(chmod(path_of("cache", ""), 0700) == 0 && chmod(file_for(1), 0666) == 0 && !holds(1));
}

TEST(the_cap_evicts_by_last_use_and_only_our_files) {
    setenv("OPKILN_CACHE_MAX_MB", "1", 1);
    ck_assert(store(0, 100000));
    const char *const others[] = {"notes.okl", "test-0123.okl",
                                  "test-0123456789abcdef0123456789abcdef.okl.bak"};
    for (int i = 0; i < COUNT(others); i++) close(creat(path_of("cache", others[i]), 0600));
    for (int i = 1; i < 40; i++) {
        ck_assert(store(i, 100000) && holds(0));
        utimensat(AT_FDCWD, file_for(i), (struct timespec[]){{i, 0}, {i, 0}}, 0);
        ck_assert_int_le(bytes_in("*"), 1 << 20);
        if (i == 20) unlink(path_of("cache", "opkiln.tally"));
    }
    ck_assert(!holds(1) && !holds(29) && holds(33) && holds(39));
    for (int i = 0; i < COUNT(others); i++)
        ck_assert(access(path_of("cache", others[i]), F_OK) == 0);
}

static int store_on_a_full_disk(void) {
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, 1000});
    return store(1, 5000);
}

TEST(a_full_disk_leaves_nothing) {
    ck_assert_int_eq(result_of(spawn(store_on_a_full_disk)), 0);
    ck_assert_int_eq(bytes_in("*"), -1);
}

static int die_at_the_planned_call(void) {
    faults.kinds = FILES;
    return store(1, 50000);
}

/* Each also replaces an entry, which a reader must find whole throughout. */
TEST(a_writer_may_be_killed_or_run_out_of_space_at_any_step) {
    int call = 1;
    for (;; call++) {
        doing("call %d", call);
        faults = (struct faults){0, call, .signal = SIGKILL};
        if (result_of(spawn(die_at_the_planned_call)) == 1) break;
        ck_assert((holds(1) || call == 1) && store(1, 40) && holds(1));
        faults = (struct faults){FILES, call, .lasting = true};
        store(1, 50000);
        faults.kinds = 0;
        ck_assert(holds(1) && bytes_in("*.part") == -1);
    }
    ck_assert_int_gt(call, 6);
}

static void scramble(const char *path, uint64_t *seed) {
    static const uint64_t numbers[] = {0, 1, 39, 41, 1 << 28, UINT64_MAX, UINT64_MAX - 55};
    const int file = open(path, O_WRONLY);
    for (int64_t edits = random_in(seed, 1, 3); edits > 0; edits--) {
        const uint64_t bits = random_bits(seed), number = numbers[bits % COUNT(numbers)];
        const int64_t way = random_in(seed, 0, 2), at = random_in(seed, 0, 120);
        EXPECT(way == 0   ? ftruncate(file, at) == 0
               : way == 1 ? pwrite(file, &number, 8, at % 3 * 8) == 8
                          : pwrite(file, &bits, 1 + bits % 8, at) > 0,
               "%s", path);
    }
    close(file);
}

static size_t read_file(const char *path, char *to, size_t room) {
    FILE *file = fopen(path, "rb");
    const size_t length = fread(to, 1, room, file);
    fclose(file);
    return length;
}

TEST(a_scrambled_entry_is_a_miss_unless_it_is_unchanged) {
    char whole[256], found[256];
    ck_assert(store(1, 40));
    const size_t length = read_file(file_for(1), whole, sizeof whole);
    for (uint64_t round = 0, seed = 1; round < (full ? 50000 : 1000); round++) {
        scramble(file_for(1), &seed);
        scramble(path_of("cache", "opkiln.tally"), &seed);
        const bool same =
            read_file(file_for(1), found, sizeof found) == length && !memcmp(found, whole, length);
        EXPECT(holds(1) == same && store(1, 40) && holds(1), "round %d", (int)round);
    }
}

static int stop_while_writing(void) {
    okl_cache_entry entry = entry_for(1);
    okl__cache_claim(&entry);
    if (write(entry.draft, "the first half of a long entry", 30) == 30) raise(SIGSTOP);
    const bool written = okl__cache_write(&entry, (okl_blob){"late", 5});
    okl__cache_close(&entry);
    return written;
}

TEST(a_killed_or_stopped_writer_blocks_nobody) {
    const pid_t killed = spawn(stop_while_writing);
    waitpid(killed, NULL, WUNTRACED);
    kill(killed, SIGKILL);
    ck_assert(result_of(killed) == -1 && !holds(1) && store(1, 13) && holds(1));

    const pid_t stopped = spawn(stop_while_writing);
    waitpid(stopped, NULL, WUNTRACED);
    EXPECT(store(1, 13), "the claim was not taken over");
    kill(stopped, SIGCONT);
    ck_assert(result_of(stopped) == 0 && holds(1) && bytes_in("*.part") == -1);
}

/* Runs `body` on 16 threads, and returns how many gave other than NULL. */
static int on_many_threads(void *(*body)(void *), void *argument) {
    pthread_t threads[16];
    int marked = 0;
    for (int i = 0; i < COUNT(threads); i++)
        if (pthread_create(&threads[i], NULL, body, argument) != 0) abort();
    for (int i = 0; i < COUNT(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        marked += result != NULL;
    }
    return marked;
}

static void *read_or_write(void *wrong) {
    uint64_t seed = (uintptr_t)&seed + (uint64_t)getpid();
    for (int round = 0; round < 4; round++) {
        const int number = (int)random_in(&seed, 1, 60);
        okl_cache_entry entry = entry_for(number);
        okl_blob image;
        if (!okl__cache_read(&entry, &image)) {
            store_as(entry, 1000 * (size_t)number);
            continue;
        }
        okl__cache_close(&entry);
        free(image.data);
        if (image.bytes != 1000 * (size_t)number) return wrong;
    }
    return NULL;
}

static int crowd_the_cache(void) {
    return on_many_threads(read_or_write, "wrong");
}

TEST(a_crowd_reads_writes_and_evicts) {
    pid_t children[32];
    setenv("OPKILN_CACHE_MAX_MB", "1", 1);
    for (int i = 0; i < COUNT(children); i++) children[i] = spawn(crowd_the_cache);
    for (int i = 0; i < COUNT(children); i++) ck_assert_int_eq(result_of(children[i]), 0);
    ck_assert_int_eq(bytes_in("*.part"), -1);
    ck_assert(store(0, 40) && bytes_in("*.okl") > 1 << 18 && bytes_in("*.okl") <= 1 << 20);
}

enum { FAILED, COMPILED, LOADED, LOADED_WITH_NVRTC };
static const probe sample = {7, 1, false};

static void *run_the_sample(void *on) {
    return EXPECT_OK(run_probe(on, sample)) ? NULL : on;
}

static int use_the_cache(void) {
    okl_context *on;
    if (!EXPECT_OK(okl_open(&on, device)) || on_many_threads(run_the_sample, on) ||
        okl_stat(on, "compiled") + okl_stat(on, "cache_hits") != 1)
        return FAILED;
    if (okl_stat(on, "compiled")) return COMPILED;
    return okl__nvrtcs->loaded ? LOADED_WITH_NVRTC : LOADED;
}

#define EXPECT_RUN(outcome) ck_assert_int_eq(result_of(spawn(use_the_cache)), outcome)

BACKEND_TEST(processes_that_miss_together_compile_once) {
    if (strcmp(device, "cpu") == 0) SKIP("cpu has no kernels");
    pid_t children[32];
    int outcomes[4] = {0};
    /* A process waits 5 s for another's kernel. PoCL may take longer on a busy machine, so the
     * driver's own cache is filled first. */
    setenv("OPKILN_CACHE_DIR", path_of("before", ""), 1);
    EXPECT_RUN(COMPILED);
    setenv("OPKILN_CACHE_DIR", path_of("cache", ""), 1);
    for (int i = 0; i < COUNT(children); i++) children[i] = spawn(use_the_cache);
    for (int i = 0; i < COUNT(children); i++) outcomes[result_of(children[i]) & 3]++;
    ck_assert_int_eq(outcomes[COMPILED], 1);
    ck_assert_int_eq(outcomes[LOADED], COUNT(children) - 1);
    ck_assert_int_eq(bytes_in("*.part"), -1);
}

BACKEND_TEST(damaged_entries_are_rebuilt) {
    if (strcmp(device, "cpu") == 0) SKIP("cpu has no kernels");
    EXPECT_RUN(COMPILED);
    glob_t found;
    ck_assert(glob(path_of("cache", "*.okl"), 0, NULL, &found) == 0 && found.gl_pathc == 1);
    ck_assert(truncate(found.gl_pathv[0], bytes_in("*.okl") / 2) == 0);
    EXPECT_RUN(COMPILED);
    ck_assert(truncate(found.gl_pathv[0], 0) == 0);
    EXPECT_RUN(COMPILED);
    flip_byte(found.gl_pathv[0], bytes_in("*.okl") / 2);
    EXPECT_RUN(COMPILED);
    EXPECT_RUN(LOADED);
    setenv("OPKILN_CACHE_DIR", found.gl_pathv[0], 1);
    EXPECT_RUN(COMPILED);
    globfree(&found);
}

static okl_cache_entry entry_of_the_sample(const okl_context *on) {
    okl_cache_entry entry;
    char *source = probe_source(&on->target, sample);
    okl__cache_open(&entry, &on->cache_target, source);
    free(source);
    return entry;
}

static void expect_a_rebuild_and_then_a_hit(okl_context *on) {
    EXPECT_OK(run_probe(on, sample));
    ck_assert_int_eq(okl_stat(on, "compiled"), 1);
    okl_close(on);
    ASSERT_OK(okl_open(&on, device));
    EXPECT_OK(run_probe(on, sample));
    ck_assert_int_eq(okl_stat(on, "cache_hits"), 1);
    okl_close(on);
}

static okl_status refuse_image(okl_context *on, okl_kernel *kernel, okl_blob image) {
    (void)on, (void)kernel, (void)image;
    return OKL_ERROR_DEVICE;
}

/* Drivers may crash on a made-up image, so the refusal is what is made up. */
BACKEND_TEST(an_entry_that_the_driver_refuses_is_rebuilt) {
    if (strcmp(device, "cpu") == 0) SKIP("cpu has no kernels");
    okl_context *on;
    ASSERT_OK(okl_open(&on, device));
    ck_assert(store_as(entry_of_the_sample(on), 40));
    okl_backend picky = *on->backend;
    picky.load = refuse_image;
    on->backend = &picky;
    expect_a_rebuild_and_then_a_hit(on);
}

/* Takes a file out of PoCL's binary: its name and its bytes, each after a 32-bit length. */
static bool cut_file(okl_blob *image, const char *name) {
    char *start = memmem(image->data, image->bytes, name, strlen(name));
    if (!start) return false;
    uint32_t bytes;
    memcpy(&bytes, start + strlen(name), sizeof bytes);
    const char *rest = start + strlen(name) + sizeof bytes + bytes;
    start -= sizeof bytes;
    memmove(start, rest, (size_t)((char *)image->data + image->bytes - rest));
    image->bytes -= (size_t)(rest - start);
    return true;
}

/* PoCL would leave the bitcode out if the test deleted its file, but would now and then crash. */
BACKEND_TEST(an_entry_that_pocl_left_incomplete_is_rebuilt) {
    if (strcmp(device, "cpu") == 0) SKIP("cpu has no kernels");
    okl_context *on;
    ASSERT_OK(okl_open(&on, device));
    EXPECT_OK(run_probe(on, sample));
    okl_cache_entry entry = entry_of_the_sample(on);
    okl_close(on);
    okl_blob image;
    ck_assert(okl__cache_read(&entry, &image));
    const bool is_cut = cut_file(&image, "/program.bc");
    ck_assert(store_image(entry, image));
    free(image.data);
    if (!is_cut) SKIP("only on PoCL");
    ASSERT_OK(okl_open(&on, device));
    expect_a_rebuild_and_then_a_hit(on);
}
