// Brings a guest to the entry of a routine, with its arguments and initialised memory.
#ifndef EMU_REACH_H
#define EMU_REACH_H

#include "emu/image.h"
#include "emu/machine.h"

// The ways by which firmware has been got to run its code. A search for one may take seconds.
typedef struct Routes Routes;

Routes *routes_create(Arena *arena);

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
    // Or NULL. reach and reach_watch add to it, and reach goes to an entry the way that they did.
    // It is for one image with one set of skips, and for one thread.
    Routes *routes;
} ReachOptions;

// The snapshot lasts as long as the arena, and the image must too. Guesses go to job_note.
Status reach(Arena *arena, const Image *image, const ReachOptions *options, Snapshot **snapshot);

// Watches firmware run with no entry. It is shown one run after another, each from reset, whenever
// the search for a start-up gets further arithmetic to run. Any function may be NULL.
typedef struct {
    void *user;
    // `instructions` is a rough count over all runs. Returning false ends the boot.
    bool (*on_call)(void *user, uint64_t function, uint64_t return_address, uint64_t instructions);
    // Calls nest: each is ended once, the innermost first. `returned` is false for one that was
    // abandoned, or was still running at the end.
    void (*on_return)(void *user, uint64_t function, bool returned, uint64_t instructions);
    // Straight-line code that is about to run.
    void (*on_block)(void *user, uint64_t address, unsigned bytes);
    uint64_t max_instructions;
    // Where the network may be, the likeliest first. Start-up is steered towards them.
    const uint64_t *targets;
    size_t target_count;
    // Asked after each run. Unless it says so, the search goes on while it has effort to spend.
    bool (*has_enough)(void *user);
} BootWatcher;

// Boots as reach does, silently, until the firmware is stuck for good or the watcher has had
// enough. Neither is a failure. Of `options`, only the skips and the routes are used.
Status reach_watch(Arena *arena, const Image *image, const ReachOptions *options,
                   const BootWatcher *watcher);

#endif
