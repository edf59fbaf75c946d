// Checks a model against calls that follow each other, with memory left as each call leaves it.
#ifndef SRC_VERIFY_SEQUENCE_H
#define SRC_VERIFY_SEQUENCE_H

#include "src/verify/verify.h"

// Memory that one call changes and the next reads, and that is no port of the model.
typedef struct {
    Buffer buffer;
    bool decides; // a branch or a weight depends on it
} Carried;

typedef struct {
    VEC(Carried) carried;
    Buffers reset; // by the caller, to what the first call found
    // Looks into a later call, which may take other paths. The machine stands at its entry.
    Status (*examine)(void *user, Machine *machine);
    void *user;
} Memory;

// Calls go on until what is carried comes round to a value that it had before. If it never does,
// and decides anything, no number of calls would show the model to be right.
Status verify_sequence(Arena *arena, const VerifyRequest *request, const Memory *memory);

#endif
