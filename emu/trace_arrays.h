// Inside the trace: the arrays that the routine read before it wrote them.
#ifndef EMU_TRACE_ARRAYS_H
#define EMU_TRACE_ARRAYS_H

#include "emu/trace_state.h"

enum {
    ALIGNMENT_BYTES = 64, // the most that lies between neighbouring arrays, or is read past one
    POINTER_DEPTH = 3,
};

// How memory came by what it holds at the entry.
typedef enum {
    FILL_BLANK,  // never written, or cleared
    FILL_LOADED, // with the parameters, or before them
    FILL_RECENT, // after the parameters
} Fill;

// Fresh reads that seem to be of one array.
typedef struct {
    uint64_t low, end, bytes, traffic;
    size_t piece;        // the first to read it
    uint64_t deep_bytes; // first read together with the result of a layer
    uint64_t steering;   // bytes that were used as addresses or bounds
    uint64_t typed[ELEMENT_TYPE_COUNT];
    uint64_t written; // snapshot_last_write
    Fill fill;
    bool moves;
    bool is_border;        // blank, and read together with neighbours that the routine wrote
    bool among_parameters; // it was filled together with what later layers read
    bool is_factor;        // see LoadUse
    bool is_integer;       // likewise
    bool among_variables;  // which the write that filled it filled too
    bool is_alternative;   // to the extent of another array, which it overlaps
} Array;

typedef VEC(Array) ArrayVec;

typedef struct {
    Tracer *tracer;
    Arena *arena; // the tracer's
    const Snapshot *snapshot;
    Map pointers; // from an address to how many loads away from an argument it is, plus 1
    // A later write than this is neither the start-up's nor of the parameters.
    uint64_t setup_time;
    ArrayVec arrays;
} Survey;

// Fills in all but the first three fields.
void survey_arrays(Survey *survey);
// What the snapshot holds there; memory that appeared later is zero.
uint64_t survey_peek(const Survey *survey, uint64_t address, unsigned size);

static inline uint64_t extent(const Array *array) {
    return array->end - array->low;
}

static inline bool is_deep(const Array *array) {
    return 2 * array->deep_bytes > array->bytes;
}

#endif
