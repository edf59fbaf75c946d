// A monotone formula with an integer result, as the inputs at which that result rises. They are
// found by running the formula, so they are right for any way of rounding.
#ifndef MODEL_INTEGER_FORM_STAIRCASE_H
#define MODEL_INTEGER_FORM_STAIRCASE_H

#include "model/model.h"

typedef struct {
    double lowest, highest;
} Interval;

// Two neighbouring inputs, of which only `first` reaches a level. If every input reaches it,
// `before` is -infinity; if none does, `first` is infinity.
typedef struct {
    double before, first;
} Riser;

typedef struct {
    double sign;   // -1 if the formula falls; the risers then hold negated inputs
    double lowest; // riser i leads to the level lowest + i + 1
    size_t count;
    Riser *risers;
} Staircase;

// Which way a program's formula goes: 1 or -1, or 0 if it is not monotone.
double formula_direction(const Layer *program, const Formula *formula);

// `inputs` is NULL for a formula of floats. The formula must have a direction.
Staircase staircase_find(Arena *arena, const Layer *program, const Formula *formula,
                         const Interval *inputs, Interval levels);

// For round(slope * (input - origin) + shift), as a count of risers.
typedef struct {
    double never_below; // a greater shift gives no input too low a level
    double never_above; // a smaller shift gives no input too high a level
    double magnitude;   // of the largest number on the way
} Shifts;

Shifts staircase_shifts(const Staircase *staircase, double slope, double origin);

#endif
