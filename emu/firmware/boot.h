// The state of a start-up, shared by the files of this folder.
//
// A start-up is a series of attempts, each from reset. One that gets stuck proposes remedies, such
// as to leave out a call, and the next goes back and applies one. Attempts are deterministic.
#ifndef EMU_FIRMWARE_BOOT_H
#define EMU_FIRMWARE_BOOT_H

#include "emu/firmware/devices.h"
#include "emu/firmware/firmware.h"

enum { MAX_FRAMES = 96, MAX_TASKS = 16, MAX_FEEDS = 8, BLOCK_SLOTS = 4096, STAMP_SLOTS = 1 << 16 };
enum { REVIEW_INTERVAL = 256 }; // instructions

typedef enum { END_OTHER, END_FORK, END_CALL, END_RETURN } Ending;

// A block as Unicorn runs it.
typedef struct {
    uint32_t address, end;
    uint32_t target;                   // of a fork: a conditional branch
    uint16_t instructions, arithmetic; // of those, products and floats
    Ending ending;
    bool is_dead_end; // it only jumps to itself
    uint32_t idle_in; // the Pace.chapter in which the firmware has waited in it for long
    unsigned attempt; // the last in which it ran; then the next two are current
    uint64_t ran_at;
    uint32_t caller; // the return address of the call that it ran in
} Block;

typedef enum {
    REMEDY_NONE,
    REMEDY_SKIP,   // the call to `target` that would return to `site` returns 0 at once
    REMEDY_RESULT, // when it returns `value`, it returns the opposite
    REMEDY_LEAVE,  // the fork that ends at `site` goes to `target`, once nothing else happens
    REMEDY_TURN,   // it always does
    REMEDY_MUTE,   // the interrupt `value` is never raised
} RemedyKind;

typedef struct Remedy {
    RemedyKind kind;
    uint32_t site, target, value;
    uint32_t caller;           // of REMEDY_LEAVE: as in Block, or 0 for any
    const struct Remedy *next; // that is applied with it
} Remedy;
typedef VEC(Remedy) RemedyVec;

// A call, or the handling of an exception.
typedef struct {
    uint32_t function, return_address, sp;
    unsigned exception; // or 0
    uint64_t since;
    Remedy other_result; // for the last call of its own whose result it tested
    Remedy other_turn;   // for its last fork into new code
} Frame;

typedef struct {
    uint32_t saved_at; // of a task that is switched out: its exception frame; else 0
    unsigned depth;
    Frame frames[MAX_FRAMES];
} Task;

// Times, in instructions since the first attempt began.
typedef struct {
    uint64_t next_review;
    uint64_t new_code, fresh_write, progress; // the last of each; progress includes both
    uint64_t effort_at_new_code, effort_at_review;
    uint64_t busy; // the effort since then that was not arithmetic, less some that was
    uint64_t tick; // when it was last raised
    uint64_t next_interrupt;
    bool may_be_working;                              // as of the last interrupt
    uint32_t arithmetic, device_reads, charged_reads; // as of the last review
    uint32_t chapter; // rises whenever new code runs outside handlers
    uint32_t fresh_words;
    uint16_t stamps[STAMP_SLOTS]; // of words, by when they were last fresh
} Pace;

typedef struct {
    uint8_t guess[EXCEPTION_COUNT]; // at the flag that each handler looks for
    unsigned last;                  // raised
    uint64_t last_time, turn_began;
    unsigned misses_left; // before it is another's turn
    ExceptionSet muted, taken;
    unsigned ticks, switches;
} Interrupts;

// Values on their way from a peripheral into a buffer.
typedef struct {
    uint32_t source, start, end;
    uint32_t reads; // Devices.reads at the last one
} Feed;

typedef enum { OUTCOME_RUNNING, OUTCOME_REACHED, OUTCOME_STUCK, OUTCOME_ENDED } Outcome;
typedef VEC(const char *) TextVec;

// All that starts afresh at reset.
typedef struct {
    const Remedy *remedies;
    Outcome outcome;
    const char *problem; // what the firmware does where it is stuck: "waits for ever"
    uint32_t stuck_at;
    bool has_failed; // it is stuck at a fault, not in a loop
    uint64_t began, deadline;
    unsigned blocks;       // that ran
    const Block *previous; // NULL if control has not come straight from it
    Block *latest;
    const Remedy *due; // is to be applied before going on
    Remedy returned;   // for the call that the previous block follows
    Task task;
    SystemRegisters other_core; // of the one that waits
    uint64_t turn_began;        // of the core that runs
    bool has_switched_cores;
    Pace pace;
    Interrupts interrupts;
    Feed feeds[MAX_FEEDS], longest_feed;
    uint32_t next_feed, feed_reads; // Devices.reads when one last grew
    TextVec notes;
    Map applied; // remedies
} Attempt;

typedef struct {
    Arena *arena; // freed when the start-up is over
    Job *job;
    Machine *machine;
    Devices *devices;
    const Image *image;
    const BootWatcher *watcher; // or NULL
    uint64_t entry;             // or NO_ADDRESS
    uint64_t table;             // the vector table to start from, or NO_ADDRESS
    uint32_t initial_sp, reset;
    bool is_rp2040;
    uint64_t patience; // the effort to spend with no new code

    uint64_t now;
    uint64_t overhead; // of what is slower than an instruction, in instructions
    unsigned attempts;
    unsigned unprotections; // how often some of the image had to be made writable
    Attempt attempt;
    Task *waiting_tasks; // MAX_TASKS
    Arena *log_arena;
    Map blocks;
    Block *recent_blocks[BLOCK_SLOTS];
} Boot;

static inline uint64_t boot_effort(const Boot *boot) {
    return boot->now + boot->overhead;
}

// board.c
Status board_build(Boot *boot, const ReachOptions *options);
// Memory, peripherals and registers, as at power-on.
Status board_reset(Boot *boot);
// The code at an address in the file, or where start-up will copy it. Empty if there is none.
Bytes board_code_at(const Image *image, uint64_t address);

// flash.c
bool flash_holds(const Image *image, const Segment *segment);
// The initial stack pointer, or 0.
uint32_t flash_stack_top(const Image *image);
// Call before the segments are mapped.
void flash_map_erased(Machine *machine, const Image *image);
// For snapshot_is_absent, once start-up is over.
void flash_record_contents(Boot *boot);

// blocks.c
Block *block_at(Boot *boot, uint32_t address, unsigned bytes);
// Whether it has run in this attempt, at or after that time.
bool block_ran_since(const Boot *boot, uint32_t address, uint64_t time);
bool is_dead_end(const Machine *machine, uint32_t address);
// Whether the code here starts by saving its return address, as only functions do.
bool is_function_start(const Machine *machine, uint32_t address);

// attempt.c
// Runs from reset until Attempt.outcome is settled, or for `max_instructions`.
Status attempt_run(Boot *boot, const Remedy *remedies, uint64_t max_instructions);
void attempt_note(Boot *boot, const char *text);
void attempt_stuck(Boot *boot, uint32_t address, const char *problem);

// frames.c
// Follows calls and returns, as control enters `block` from Attempt.previous.
void frames_follow(Boot *boot, const Block *block, bool is_new);
void frames_push(Boot *boot, Frame frame);
// The innermost call has returned `result`.
void frames_return(Boot *boot, uint32_t result);
// The handler is done, and the core goes on from the exception frame at `saved_at`.
void frames_leave_handler(Boot *boot, uint32_t saved_at);
// The other core has taken over.
void frames_switch_core(Boot *boot);
void frames_abandon(Boot *boot);

static inline Frame *innermost(Boot *boot) {
    return &boot->attempt.task.frames[boot->attempt.task.depth - 1];
}

// pace.c
// Judges what the firmware has done of late: it may be due an interrupt, or be stuck.
void pace_review(Boot *boot, Block *block, bool is_asleep);
void pace_on_new_code(Boot *boot);
void pace_on_resume(Boot *boot, uint64_t interrupted_at);
void pace_on_write(void *user, uint64_t address, unsigned bytes, uint64_t value);

// exceptions.c
// 0 if it has none that does anything.
uint32_t exception_handler(Boot *boot, unsigned number);
// The pending exception that may be taken now, or 0.
unsigned exception_due(Boot *boot);
Status exception_enter(Boot *boot, unsigned number);
bool exception_is_returning(Boot *boot);
Status exception_return(Boot *boot);
// Makes an enabled interrupt pending, if there is one.
void exception_raise_interrupt(Boot *boot);

// remedies.c
// For the attempt that has just got stuck; the least drastic first.
RemedyVec remedies_propose(Boot *boot);
// The remedy of this kind and site that the attempt is to apply, or NULL.
const Remedy *remedy_find(const Boot *boot, RemedyKind kind, uint32_t site);
void remedy_apply(Boot *boot, const Remedy *remedy);
// The innermost call that has been running for as long as the attempt has been stuck.
unsigned stuck_frame(const Boot *boot);

// origins.c
// Records which memory holds bytes of the files, in place or copied.
void origins_record(Boot *boot);

// services.c
void services_install(Machine *machine);

#endif
