#include "base/job.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

void limits_init(Limits *limits) {
    limits->max_file_bytes = UINT64_C(2) << 30;
    limits->max_memory_bytes = UINT64_C(16) << 30;
    limits->max_instructions = UINT64_C(500000000000);
    limits->deadline = 0;
    atomic_init(&limits->cancelled, false);
    atomic_init(&limits->memory_bytes, 0);
}

void job_init(Job *job, Limits *limits) {
    *job = (Job){.limits = limits, .stage = "load", .failure.address = NO_ADDRESS};
}

double job_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void record(Job *job, Status status, uint64_t address, const char *format, va_list values) {
    // Built apart, since the values may quote the failure that this one replaces.
    Failure failure = {.status = status, .stage = job->stage, .address = address};
    vsnprintf(failure.message, sizeof failure.message, format, values);
    job->failure = failure;
}

Status job_fail(Job *job, Status status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    record(job, status, NO_ADDRESS, format, values);
    va_end(values);
    return status;
}

Status job_fail_at(Job *job, Status status, uint64_t address, const char *format, ...) {
    va_list values;
    va_start(values, format);
    record(job, status, address, format, values);
    va_end(values);
    return status;
}

Status job_hint(Job *job, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(job->failure.hint, sizeof job->failure.hint, format, values);
    va_end(values);
    return job->failure.status;
}

void job_note(Job *job, const char *format, ...) {
    if (!job->on_note)
        return;
    char text[512];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    job->on_note(job->user, job->stage, text);
}

Status job_check_limits(Job *job) {
    job->ticks = 0;
    if (atomic_load(&job->limits->cancelled))
        return job_fail(job, STATUS_LIMIT, "cancelled");
    if (job->limits->deadline > 0 && job_clock() > job->limits->deadline) {
        job_fail(job, STATUS_LIMIT, "the time limit was reached");
        return job_hint(job, "raise it with --timeout");
    }
    return STATUS_OK;
}

Status job_poll(Job *job, double fraction) {
    TRY(job_check_limits(job));
    if (job->on_progress)
        job->on_progress(job->user, job->stage, fraction);
    return STATUS_OK;
}

Status job_reserve(Job *job, uint64_t bytes) {
    Limits *limits = job->limits;
    if (bytes <= limits->max_memory_bytes) {
        if (atomic_fetch_add(&limits->memory_bytes, bytes) <= limits->max_memory_bytes - bytes)
            return STATUS_OK;
        job_release(job, bytes);
    }
    job_fail(job, STATUS_LIMIT, "the memory limit of %" PRIu64 " MiB was reached",
             limits->max_memory_bytes >> 20);
    return job_hint(job, "raise it with --max-memory");
}

void job_release(Job *job, uint64_t bytes) {
    atomic_fetch_sub(&job->limits->memory_bytes, bytes);
}
