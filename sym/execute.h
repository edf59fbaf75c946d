// Runs a routine with its inputs symbolic, and gives its outputs as nodes of a graph.
#ifndef SYM_EXECUTE_H
#define SYM_EXECUTE_H

#include "emu/trace.h"
#include "sym/conditions/effects.h"
#include "sym/conditions/silence.h"
#include "sym/probe.h"

// An output at this address is the routine's result register.
#define RESULT_REGISTER (NO_ADDRESS - 0xff)

// A buffer with the value of each element. Nodes are pinned.
typedef struct {
    Buffer buffer;
    Value *values;
    size_t count;
} Port;

typedef VEC(Port) Ports;

typedef struct {
    Graph *graph;
    Ports inputs, outputs;
    Ports state; // as found; those that are also inputs are made outputs, if those were found
    VEC(const Helper *) helpers;
    U64Vec place_pages;
    bool types_are_guessed; // of the inputs

    // For sym/conditions/. The first three are the caller's.
    SilencedTests silenced;
    bool tolerates_triggers; // those on values that are not finite are left out
    const Map *kept_sites;   // see sym/conditions/finite.h
    Effects effects;
    bool has_returned;
} Execution;

// The caller gives the ports' buffers. Unknown types are found, and so are outputs if there are
// none. Must run under arena_guard.
Status execute_routine(Arena *arena, const Snapshot *snapshot, const Trace *trace,
                       Execution *execution);

static inline bool buffers_overlap(Buffer a, Buffer b) {
    return a.address < b.address + b.bytes && b.address < a.address + a.bytes;
}

static inline uint64_t place_address(const Execution *execution, Place place) {
    return execution->place_pages.items[(place - PLACE_FIRST) >> GUEST_PAGE_BITS]
               << GUEST_PAGE_BITS |
           place % GUEST_PAGE_BYTES;
}

#endif
