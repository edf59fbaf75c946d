// The networks in a run: chains of learned contractions that are linked by their data.
#ifndef SRC_ACCOUNT_NETWORKS_H
#define SRC_ACCOUNT_NETWORKS_H

#include "src/account/web.h"

typedef struct {
    uint64_t start, end;
} CodeRange;

static inline void widen(CodeRange *range, uint64_t pc) {
    *range = (CodeRange){range->end ? MIN(range->start, pc) : pc, MAX(range->end, pc + 1)};
}

typedef struct {
    U32Vec products;              // in the order of their first runs
    const Invocation *invocation; // the innermost call around them all, or NULL
    uint64_t multiplies;
    unsigned depth; // 1, or 2 if a contraction follows another
} Network;

typedef VEC(Network) Networks;

// Whether a product met parameters that were new. Later inferences make vertices too, where state
// has become deep.
static inline bool is_fresh(const Vertex *product) {
    enum { FRESH_INSTRUCTIONS = 256 };
    return product->time - product->fresh_time < FRESH_INSTRUCTIONS ||
           (product->invocation->end && product->fresh_time >= product->invocation->start);
}

// The deepest first, and of those the largest.
Networks networks_find(const Web *web);
// What the factors of a network's first product were computed from.
bool *network_sources(const Web *web, const Network *network);
// The signal processing among those. Empty if there is none.
CodeRange network_front_end(const Web *web, const bool *sources);

// Whether `inner` was made, directly or not, by `outer`, or is the same.
bool invocation_holds(const Invocation *outer, const Invocation *inner);

#endif
