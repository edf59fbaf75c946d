// An input on which some suspects make a difference.
#ifndef SYM_CONDITIONS_WITNESS_H
#define SYM_CONDITIONS_WITNESS_H

#include "sym/conditions/suspects.h"

typedef enum {
    WITNESS_UNKNOWN,
    WITNESS_FOUND,
    WITNESS_NONE, // they cannot fire, or firing changes nothing, or only bends a result
} WitnessOutcome;

typedef struct {
    WitnessOutcome outcome;
    Assignment input;
    const Suspect *suspect; // one that fires
    Effect effect;
    uint64_t fired, quiet; // the effect's value on that input, with and without the suspects
} Witness;

// `suspects` are some of the case's.
Witness witness_find(Case *self, const Suspect *suspects, size_t count);

// Whether two values of a node differ in their low `bytes`, or as floats by more than a share.
bool values_differ(const Node *node, unsigned bytes, uint64_t a, uint64_t b, double margin);

// solve.c: asks Z3 for changes to the case's usual input, and gives false if it found none.
typedef enum {
    GOAL_ALL,     // every suspect fires
    GOAL_PASSAGE, // they get past the selects and the logic that they feed
    GOAL_ANY,
} Goal;

// Only the elements in `free` change. Sets `*is_impossible` if no change would do.
bool witness_solve(Case *self, const Suspect *suspects, size_t count, Goal goal, U32Vec free,
                   Assignment *input, bool *is_impossible);

// A value that fires a function of a float.
bool witness_solve_operand(Case *self, const Suspect *suspect, double *operand);

// replay.c: runs the binary on the trigger's two samples, and tells whether it showed the effect.
Status witness_replay(const Inquiry *inquiry, const Execution *execution, Witness *witness,
                      bool *is_shown);
// Runs it on the trigger's witness, and finds an output that is not what `clean` has, an execution
// without the trigger. Gives the binary's value as the fired one.
Status witness_replay_against(const Inquiry *inquiry, const Execution *clean, Witness *witness,
                              bool *is_shown);

#endif
