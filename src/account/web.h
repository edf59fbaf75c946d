// A lineage's graph, indexed for walking, and with its weighted work told apart.
#ifndef SRC_ACCOUNT_WEB_H
#define SRC_ACCOUNT_WEB_H

#include "emu/lineage/lineage.h"

// What a product is.
typedef enum {
    WORK_NONE,
    WORK_LEARNED, // a contraction over parameters
    WORK_SIGNAL,  // one over coefficients that follow a formula
} Work;

// The arcs at each vertex: those of vertex v are arcs[starts[v]] up to arcs[starts[v + 1]].
typedef struct {
    uint32_t *starts;
    const Arc **arcs;
} Adjacency;

typedef struct {
    Arena *arena;
    const Dependences *graph;
    const Vertex *vertices;
    uint32_t count;
    Adjacency outgoing, incoming;
    uint8_t *work; // a Work for each vertex
    bool *is_deep; // at or after a learned contraction
} Web;

#define EACH_ARC(arc, adjacency, vertex)                                                           \
    for (const Arc *const *arc##_at = (adjacency).arcs + (adjacency).starts[vertex], *arc;         \
         arc##_at < (adjacency).arcs + (adjacency).starts[(vertex) + 1] && (arc = *arc##_at);      \
         arc##_at++)

// Whether a walk may take an arc, in either direction.
typedef bool ArcFilter(const Web *web, const Arc *arc);
typedef enum { DOWNSTREAM, UPSTREAM } Direction;

Web *web_create(Arena *arena, const Dependences *graph);

static inline bool *web_marks(const Web *web) {
    return NEW_ARRAY(web->arena, bool, web->count);
}

// Marks a vertex and all that it leads to, short of what is marked already. `reached`, which may be
// NULL, is given the newly marked.
void web_spread(const Web *web, bool *marks, uint32_t vertex, Direction direction,
                ArcFilter *filter, U32Vec *reached);
// The same from every vertex that is marked.
void web_close(const Web *web, bool *marks, Direction direction, ArcFilter *filter);

// Values, and the index of a table that an activation looks itself up in.
bool carries_data(const Web *web, const Arc *arc);
// The same, but not across the routine's entry.
bool stays_in_routine(const Web *web, const Arc *arc);
// From a load to a factor, with no multiplication on the way.
bool makes_factor(const Web *web, const Arc *arc);

// work.c: sets `work` and `is_deep`.
void work_classify(Web *web);

#endif
