// Brings a guest to the entry of a routine, with its arguments and initialised memory.
#ifndef EMU_REACH_H
#define EMU_REACH_H

#include "emu/image.h"
#include "emu/machine.h"

// As typed by the user; NULL where not given.
typedef struct {
    const char *entry;            // a symbol or an address; a TVM module needs none
    const char *until;            // --until
    const char *const *arguments; // --arg VALUE|buf:BYTES|file:PATH, in order
    size_t argument_count;
    const char *const *skips; // --skip: functions that return 0 at once
    size_t skip_count;
    const char *graph, *params; // paths, for a TVM module
    // For a hosted binary.
    const char *const *words; // of its command line, after its name
    size_t word_count;
    const char *const *calls; // --call 'FUNCTION ARGUMENT...', in order
    size_t call_count;
    const char *files, *sysroot;        // folders
    const char *replaced, *replacement; // the guest is given the second file for the first
} ReachOptions;

// The snapshot lasts as long as the arena, and the image must too. Guesses go to job_note.
Status reach(Arena *arena, const Image *image, const ReachOptions *options, Snapshot **snapshot);

// Watches firmware run from reset with no entry. Any function may be NULL.
typedef struct {
    void *user;
    // `instructions` is a rough count since reset. Returning false ends the boot.
    bool (*on_call)(void *user, uint64_t function, uint64_t return_address, uint64_t instructions);
    // Calls nest: each is ended once, the innermost first. `returned` is false for one that was
    // abandoned, or was still running at the end.
    void (*on_return)(void *user, uint64_t function, bool returned, uint64_t instructions);
    // Straight-line code that is about to run.
    void (*on_block)(void *user, uint64_t address, unsigned bytes);
    uint64_t max_instructions;
} BootWatcher;

// Boots as reach does, silently, until the firmware is stuck for good or the watcher has had
// enough. Neither is a failure. Of `options`, only the skips are used.
Status reach_watch(Arena *arena, const Image *image, const ReachOptions *options,
                   const BootWatcher *watcher);

#endif
