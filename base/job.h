// A job is one thread's work: its limits, its failure and its channel to the user.
#ifndef BASE_JOB_H
#define BASE_JOB_H

#include <setjmp.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    STATUS_OK,
    STATUS_FAILED,    // the work could not be done; another approach may succeed
    STATUS_BAD_INPUT, // bad usage, or a file that cannot be read or written
    STATUS_LIMIT,     // out of time or memory, or cancelled; do not try another approach
} Status;

// Passes a failure up to the caller.
#define TRY(call)                                                                                  \
    do {                                                                                           \
        Status tried_status = (call);                                                              \
        if (tried_status != STATUS_OK)                                                             \
            return tried_status;                                                                   \
    } while (0)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, format_index + 1)))
#define NO_ADDRESS UINT64_MAX

// Shared by all jobs of one session.
typedef struct {
    uint64_t max_file_bytes;
    uint64_t max_memory_bytes; // arenas and guest memory together
    uint64_t max_instructions; // for one inference
    double deadline;           // on job_clock(); 0 for none
    atomic_bool cancelled;
    atomic_uint_fast64_t memory_bytes;
} Limits;

typedef struct {
    Status status;
    const char *stage;
    uint64_t address; // of the guest code concerned, or NO_ADDRESS
    char message[512];
    char hint[256]; // the option that would help, or empty
} Failure;

typedef struct {
    Limits *limits;
    const char *stage; // "load", "reach", "trace", "symbolic", "match", "verify", "export"
    Failure failure;
    void (*on_note)(void *user, const char *stage, const char *text);
    void (*on_progress)(void *user, const char *stage, double fraction);
    void (*on_guest_file)(void *user, const char *path); // a file is read for the guest
    void *user;
    jmp_buf *on_exhausted; // set by arena_guard
    unsigned ticks;        // since the last poll
    bool must_finish;      // arena_tick lets it run past the deadline, as a report of that must
} Job;

void limits_init(Limits *limits);
void job_init(Job *job, Limits *limits);

// Seconds on a monotonic clock.
double job_clock(void);

// Record a failure, replacing any earlier one and its hint, and return `status`.
Status job_fail(Job *job, Status status, const char *format, ...) PRINTF_LIKE(3);
Status job_fail_at(Job *job, Status status, uint64_t address, const char *format, ...)
    PRINTF_LIKE(4);
// Adds advice to the recorded failure, and returns its status.
Status job_hint(Job *job, const char *format, ...) PRINTF_LIKE(2);

// Tells the user of a guess or a workaround. The text may hold bytes from the file.
void job_note(Job *job, const char *format, ...) PRINTF_LIKE(2);

// Call now and then in long work. `fraction` is negative when unknown. Fails with STATUS_LIMIT
// past the deadline or after cancellation.
Status job_poll(Job *job, double fraction);
// The same, without showing progress.
Status job_check_limits(Job *job);

// Accounts for memory that no arena holds. Fails with STATUS_LIMIT, reserving nothing.
Status job_reserve(Job *job, uint64_t bytes);
void job_release(Job *job, uint64_t bytes);

#endif
