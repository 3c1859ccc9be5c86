/* From a batch of spans to events: where each lies on the device's track, and its line of JSON. */
#include "tracer.h"

#include "base/integers.h"

/* Eighths of a microsecond are exact as floats, so no reader finds that neighbours overlap. */
enum { GRAIN = 125 };

static const char *text_at(const okl_batch *batch, uint32_t at) {
    return batch->text.data + at;
}

static void put_key(okl_buffer *to, const char *key) {
    okl__put_text(to, to->failed || to->data[to->size - 1] == '{' ? "\"" : ",\"");
    okl__put_text(to, key);
    okl__put_text(to, "\":");
}

static void put_string(okl_buffer *to, const char *key, const char *escaped) {
    put_key(to, key);
    okl__put_text(to, "\"");
    okl__put_text(to, escaped);
    okl__put_text(to, "\"");
}

static void put_decimal(okl_buffer *to, const char *key, int64_t thousandths) {
    put_key(to, key);
    okl__put_thousandths(to, thousandths);
}

static void put_flag(okl_buffer *to, const char *key) {
    put_key(to, key);
    okl__put_text(to, "true");
}

/* Leaves the event open, inside its `args`. */
static void begin_slice(okl_buffer *to, const okl_batch *batch, const okl_span *span,
                        const char *category, int track, int64_t start, int64_t end) {
    okl__begin_event(to, "X", text_at(batch, span->name), track);
    put_string(to, "cat", category);
    put_decimal(to, "ts", start / GRAIN * GRAIN);
    put_decimal(to, "dur", (end / GRAIN - start / GRAIN) * GRAIN);
    okl__put_text(to, ",\"args\":{");
    if (span->details)
        put_string(to, span->kind == OKL_SPAN_CALL ? "tensors" : "entry",
                   text_at(batch, span->details));
    if (span->bytes) put_key(to, "bytes"), okl__put_number(to, span->bytes);
    if (span->partial) put_flag(to, "partial");
    if (span->kind == OKL_SPAN_KERNEL) return;
    const okl_span *call = span;
    while (call->kind != OKL_SPAN_CALL && call->parent >= 0)
        call = &okl__spans(batch)[call->parent];
    if (call != span && call->kind == OKL_SPAN_CALL)
        put_string(to, "op", text_at(batch, call->name));
}

static const char *host_category(const okl_span *span) {
    if (span->kind == OKL_SPAN_CALL)
        return span->failed ? "failed" : span->recorded ? "record" : "call";
    if (span->kind == OKL_SPAN_TRANSFER) return "host_transfer";
    if (span->kind == OKL_SPAN_COPY) return "host_copy";
    if (span->kind == OKL_SPAN_REPLAY) return "replay";
    return span->kind == OKL_SPAN_WAIT ? "wait" : "compile";
}

void okl__put_host_events(okl_tracer *tracer, const okl_batch *batch) {
    const okl_span *spans = okl__spans(batch);
    if (batch->lacks_room && !tracer->has_noticed) {
        tracer->has_noticed = true;
        okl__put_notice(&tracer->events,
                        "some kernels are not timed: too many were queued at once");
    }
    for (int i = 0; i < okl__span_count(batch) && !batch->text.failed; i++) {
        const okl_span *span = &spans[i];
        if (span->kind == OKL_SPAN_KERNEL || (span->kind == OKL_SPAN_COPY && spans->recorded))
            continue;
        begin_slice(&tracer->events, batch, span, host_category(span), batch->thread, span->began,
                    span->ended);
        okl__put_text(&tracer->events, "}}");
        if (span->kind == OKL_SPAN_REPLAY) break; /* the host makes none of its calls */
    }
}

/* No clock is asked for the other's time. Work starts after it was launched and ends before a wait
 * does, and the offset between the clocks follows those two bounds as they drift. */
static void to_hosts_clock(okl_tracer *tracer, okl_span *span) {
    okl_times *t = &span->times;
    if (!tracer->knows_offset || t->ready + tracer->offset < span->began)
        tracer->offset = span->began - t->ready;
    tracer->knows_offset = true;
    /* Work that was ready has the time that the device took to turn to it. */
    if (t->ready <= tracer->last_end && tracer->last_end < t->start) t->start = tracer->last_end;
    tracer->last_end = t->end;
    t->start += tracer->offset;
    t->end += tracer->offset;
}

/* Says whether the span itself takes time on the device, and if so sets its times. */
static bool place(okl_tracer *tracer, okl_lane *lane, okl_span *span) {
    okl_times *t = &span->times;
    const bool waited = span->kind == OKL_SPAN_TRANSFER || span->kind == OKL_SPAN_WAIT;
    if (span->is_timed) {
        to_hosts_clock(tracer, span);
        const int64_t late = okl__max(lane->end - t->start, 0);
        t->end = okl__max(t->start, t->end) + late;
        t->start += late;
    } else if (waited || (span->kind == OKL_SPAN_KERNEL && !tracer->timer)) {
        const int64_t ended = tracer->last_end + tracer->offset;
        if (tracer->knows_offset && ended > span->ended) tracer->offset -= ended - span->ended;
        if (span->kind == OKL_SPAN_WAIT) return false;
        t->start = okl__max(span->began, lane->end);
        t->end = okl__max(span->ended, t->start);
    } else {
        return false;
    }
    lane->end = t->end;
    return true;
}

static void place_all(okl_tracer *tracer, okl_batch *batch) {
    okl_span *spans = okl__spans(batch);
    for (okl_span *span = spans; span < spans + okl__span_count(batch); span++) {
        if (!place(tracer, batch->lane, span)) continue;
        span->is_placed = true;
        for (int i = span->parent; i >= 0; i = spans[i].parent) {
            if (!spans[i].is_placed) spans[i].times.start = span->times.start;
            spans[i].is_placed = true;
            spans[i].times.end = span->times.end;
            if (span->kind == OKL_SPAN_KERNEL) spans[i].busy += span->times.end - span->times.start;
        }
    }
}

static const char *device_category(const okl_span *span) {
    if (span->kind == OKL_SPAN_CALL) return "op";
    if (span->kind == OKL_SPAN_KERNEL) return "kernel";
    return span->kind == OKL_SPAN_COPY ? "copy" : "transfer";
}

static void put_rate(okl_buffer *to, const okl_span *span) {
    const int64_t time =
        span->kind == OKL_SPAN_TRANSFER ? span->times.end - span->times.start : span->busy;
    put_decimal(to, "device_us", time);
    if (time && span->bytes && span->bytes < INT64_MAX / 1000)
        put_decimal(to, span->partial ? "GB/s at most" : "GB/s", span->bytes * 1000 / time);
}

void okl__put_device_events(okl_tracer *tracer, okl_batch *batch) {
    if (batch->text.failed) return;
    place_all(tracer, batch);
    okl_buffer *to = &tracer->events;
    okl_lane *lane = batch->lane;
    const okl_span *spans = okl__spans(batch);
    for (const okl_span *span = spans; span < spans + okl__span_count(batch); span++) {
        if (!span->is_placed || span->kind == OKL_SPAN_REPLAY) continue;
        if (!lane->is_named) okl__name_track(to, lane->track, tracer->context->name);
        lane->is_named = true;
        begin_slice(to, batch, span, device_category(span), lane->track, span->times.start,
                    span->times.end);
        if (span->kind != OKL_SPAN_KERNEL) put_rate(to, span);
        if (span->kind != OKL_SPAN_KERNEL && spans->kind == OKL_SPAN_REPLAY)
            put_flag(to, "replayed");
        okl__put_text(to, "}}");
    }
}
