#include "src/account/web.h"

static Adjacency index_arcs(const Web *web, Direction direction) {
    const Dependences *graph = web->graph;
    Adjacency index = {NEW_ARRAY(web->arena, uint32_t, web->count + 2),
                       NEW_ARRAY(web->arena, const Arc *, graph->arcs.count + 1)};
    VEC_EACH (arc, graph->arcs)
        index.starts[(direction == DOWNSTREAM ? arc->from : arc->to) + 2]++;
    for (uint32_t i = 2; i < web->count + 2; i++)
        index.starts[i] += index.starts[i - 1];
    VEC_EACH (arc, graph->arcs)
        index.arcs[index.starts[(direction == DOWNSTREAM ? arc->from : arc->to) + 1]++] = arc;
    return index;
}

Web *web_create(Arena *arena, const Dependences *graph) {
    Web *web = NEW(arena, Web);
    *web = (Web){arena, graph, graph->vertices.items, .count = (uint32_t)graph->vertices.count};
    web->outgoing = index_arcs(web, DOWNSTREAM);
    web->incoming = index_arcs(web, UPSTREAM);
    work_classify(web);
    return web;
}

static void walk(const Web *web, bool *marks, U32Vec *queue, size_t first, Direction direction,
                 ArcFilter *filter) {
    Adjacency adjacency = direction == DOWNSTREAM ? web->outgoing : web->incoming;
    for (size_t i = first; i < queue->count; i++) {
        uint32_t vertex = queue->items[i];
        EACH_ARC (arc, adjacency, vertex) {
            uint32_t next = direction == DOWNSTREAM ? arc->to : arc->from;
            if (marks[next] || !filter(web, arc))
                continue;
            marks[next] = true;
            VEC_PUSH(web->arena, *queue, next);
        }
    }
}

void web_spread(const Web *web, bool *marks, uint32_t vertex, Direction direction,
                ArcFilter *filter, U32Vec *reached) {
    if (!vertex || marks[vertex])
        return;
    U32Vec own = {0}, *queue = reached ? reached : &own;
    marks[vertex] = true;
    VEC_PUSH(web->arena, *queue, vertex);
    walk(web, marks, queue, queue->count - 1, direction, filter);
    arena_release(web->arena, own.items);
}

void web_close(const Web *web, bool *marks, Direction direction, ArcFilter *filter) {
    U32Vec queue = {0};
    for (uint32_t vertex = 1; vertex < web->count; vertex++)
        if (marks[vertex])
            VEC_PUSH(web->arena, queue, vertex);
    walk(web, marks, &queue, 0, direction, filter);
    arena_release(web->arena, queue.items);
}

bool carries_data(const Web *web, const Arc *arc) {
    return arc->kind != ARC_ADDRESS || web->is_deep[arc->from];
}

bool stays_in_routine(const Web *web, const Arc *arc) {
    return arc->kind != ARC_ENTRY && web->vertices[arc->to].phase == PHASE_ROUTINE &&
           carries_data(web, arc);
}

bool makes_factor(const Web *web, const Arc *arc) {
    const Vertex *to = &web->vertices[arc->to];
    return arc->kind == ARC_VALUE && !(to->traits & TRAITS_COMPUTED) && to->kind != VERTEX_LOAD;
}
