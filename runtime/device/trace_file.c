#include "trace_file.h"

#include "base/clock.h"
#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static const char ENDING[] = "\n]\n";

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int process;
static struct {
    char pattern[PATH_MAX];
    int descriptor, holders;
    off_t end; /* of the last event */
    bool forked, ended;
} file = {.descriptor = -1};

void okl__begin_event(okl_buffer *to, const char *phase, const char *name, int track) {
    okl__put_text(to, ",\n{\"name\":\"");
    okl__put_text(to, name);
    okl__put_text(to, "\",\"ph\":\"");
    okl__put_text(to, phase);
    okl__put_text(to, "\",\"pid\":");
    okl__put_number(to, process);
    okl__put_text(to, ",\"tid\":");
    okl__put_number(to, track);
}

static void end_with(okl_buffer *to, const char *key, const char *text) {
    okl__put_text(to, ",\"args\":{\"");
    okl__put_text(to, key);
    okl__put_text(to, "\":\"");
    okl__put_escaped(to, text);
    okl__put_text(to, "\"}}");
}

void okl__name_track(okl_buffer *to, int track, const char *name) {
    okl__begin_event(to, "M", "thread_name", track);
    end_with(to, "name", name);
}

void okl__put_notice(okl_buffer *to, const char *text) {
    okl__begin_event(to, "i", "notice", process);
    okl__put_text(to, ",\"cat\":\"notice\",\"s\":\"p\",\"ts\":");
    okl__put_number(to, okl__now() / 1000);
    end_with(to, "text", text);
}

/* Each write covers the last one's ending. It returns 0 or an errno, and empties the buffer. */
static int append(okl_buffer *events) {
    okl__put_text(events, ENDING);
    int cause = events->failed ? ENOMEM : 0;
    for (size_t done = 0; !cause && done < events->size;) {
        const ssize_t more = pwrite(file.descriptor, events->data + done, events->size - done,
                                    file.end + (off_t)done);
        if (more < 0 && errno != EINTR) cause = errno;
        if (more > 0) done += (size_t)more;
    }
    if (!cause) file.end += (off_t)(events->size - strlen(ENDING));
    events->size = 0;
    events->failed = false;
    return cause;
}

static void close_file(void) {
    if (file.descriptor >= 0) close(file.descriptor);
    file.descriptor = -1;
}

static bool is_taken(void) {
    return flock(file.descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

/* These return NULL, or why they failed. */
static const char *open_file(const okl_buffer *path) {
    close_file();
    if (path->failed) return strerror(ENOMEM);
    struct stat about;
    file.descriptor = open(path->data, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    if (file.descriptor < 0 || fstat(file.descriptor, &about) != 0) return strerror(errno);
    return S_ISREG(about.st_mode) ? NULL : "it is not a regular file";
}

static const char *open_own_file(okl_buffer *path) {
    for (const char *at = file.pattern; *at; at++) {
        if (at[0] == '%' && at[1] == 'p')
            okl__put_number(path, process), at++;
        else
            okl__put_bytes(path, at, 1);
    }
    okl__put_bytes(path, "", 1);
    if (!file.forked || strstr(file.pattern, "%p")) {
        const char *fault = open_file(path);
        if (fault || !is_taken()) return fault;
    }
    path->size--;
    okl__put_text(path, ".");
    okl__put_number(path, process);
    okl__put_bytes(path, "", 1);
    const char *fault = open_file(path);
    return !fault && is_taken() ? "another process is writing it" : fault;
}

static const char *start_file(okl_buffer *text) {
    if (ftruncate(file.descriptor, 0) != 0) return strerror(errno);
    file.end = 0;
    okl__begin_event(text, "M", "process_name", process);
    end_with(text, "name", program_invocation_short_name);
    if (!text->failed) text->data[0] = '[';
    const int cause = append(text);
    return cause ? strerror(cause) : NULL;
}

static okl_status begin(void) {
    okl_buffer path = {0}, text = {0};
    process = getpid();
    const char *fault = open_own_file(&path);
    if (!fault) fault = start_file(&text);
    file.ended = fault != NULL;
    if (fault) {
        close_file();
        okl__set_error("cannot write the trace to '%.1000s' (from OPKILN_TRACE): %s",
                       path.failed ? file.pattern : path.data, fault);
    }
    free(path.data);
    free(text.data);
    return fault ? OKL_ERROR_ARGUMENT : OKL_OK;
}

okl_status okl__hold_trace_file(const char *pattern) {
    if (strlen(pattern) >= sizeof file.pattern)
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "cannot write the trace: OPKILN_TRACE is too long");
    pthread_mutex_lock(&lock);
    const bool is_other = !file.holders && strcmp(pattern, file.pattern) != 0;
    if (is_other) {
        memcpy(file.pattern, pattern, strlen(pattern) + 1);
        file.forked = false;
    }
    const okl_status status = is_other || file.descriptor < 0 ? begin() : OKL_OK;
    file.holders += status == OKL_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

/* It stays open and locked, for the contexts that the process may yet open. */
void okl__release_trace_file(void) {
    pthread_mutex_lock(&lock);
    file.holders--;
    pthread_mutex_unlock(&lock);
}

/* Takes back what the failed write left, which may make room to say why. */
static void give_up(okl_buffer *events, int cause) {
    char text[200];
    snprintf(text, sizeof text, "the trace ends early: %s", strerror(cause));
    okl__log("%s", text);
    file.ended = true;
    okl__put_notice(events, text);
    if (append(events) != 0) append(events);
    if (ftruncate(file.descriptor, file.end + (off_t)strlen(ENDING)) != 0) close_file();
}

void okl__write_events(okl_buffer *events) {
    if (!events->size && !events->failed) return;
    pthread_mutex_lock(&lock);
    if (!file.ended && file.descriptor < 0 && begin() != OKL_OK) okl__log("%s", okl_last_error());
    const int cause = file.ended ? 0 : append(events);
    if (cause) give_up(events, cause);
    pthread_mutex_unlock(&lock);
    events->size = 0;
}

void okl__leave_trace_file_to_parent(void) {
    pthread_mutex_init(&lock, NULL);
    file.forked |= file.descriptor >= 0;
    close_file();
    process = getpid();
}
