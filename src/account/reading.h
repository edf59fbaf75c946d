// A reading gives each live byte its role.
#ifndef SRC_ACCOUNT_READING_H
#define SRC_ACCOUNT_READING_H

#include "match/recover.h"
#include "src/account/live.h"

typedef enum {
    ROLE_PARAMETER,
    ROLE_CONTROL, // it only steers: a pointer, a bound or a flag
    ROLE_INPUT,
    ROLE_STATE,
    ROLE_ABSENT,
} Role;

typedef struct {
    uint8_t *roles; // a Role for each of the live ranges
    Buffers inputs, state;
    const char *evidence; // for the user
    // Provenance did not tell the input from the first layer's parameters, so the model must.
    bool is_structural;
    bool may_overrun; // nothing but the reads shows where an input ends
    // An array that could be the input just as well; no bytes if there is none.
    Buffer rival;
} Reading;

typedef VEC(Reading) Readings;

// More than one only if they are structural, the likeliest first. None if the routine reads no
// data.
Readings readings_find(const Live *live);
// The one for inputs that the user or the file gave.
Reading reading_of_given(const Live *live, Buffers inputs);

// buffers.c: the ranges with one role, as whole arrays.
Buffers buffers_with_role(const Live *live, const uint8_t *roles, Role role);
// Whether start-up filled the first half of it, but not with that its last byte.
bool input_outruns_fill(const Live *live, Buffer buffer);

#endif
