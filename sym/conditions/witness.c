// Z3 proposes inputs, and so do a few plain searches where it cannot: through a table, a library
// function or a large layer. Each is tried on the whole graph, with and without the suspects.
#include "sym/conditions/witness.h"

#include <float.h>

enum {
    FEW_ELEMENTS = 4,
    STIRRED_LEAST = 2,
    MAX_FREE = 512,
    BISECTIONS = 32,
    GUESSED_SEEDS = 64,
    MAX_DOMAIN = 1 << 16
};
enum { MAX_WORK = 1 << 28 };

typedef struct {
    Case *self;
    Graph *graph;
    const Suspect *suspects;
    size_t count;
    Map stand_ins;
    Valuation quiet;
    U32Vec elements; // of the inputs, that the suspects are computed from
    bool is_extreme, needs_jump, has_fired;
    uint64_t work_limit;
    Witness found;
} Search;

static int by_node(const void *a, const void *b) {
    return COMPARE(*(const NodeId *)a, *(const NodeId *)b);
}

static void find_elements(Search *search) {
    Arena *arena = search->self->arena;
    bool *seen = NEW_ARRAY(arena, bool, search->graph->capacity);
    Map lists = {0};
    U32Vec stack = {0};
    U64Vec operands = {0};
    for (size_t i = search->count; i-- > 0;)
        VEC_PUSH(arena, stack, search->suspects[i].node);
    while (stack.count) {
        NodeId id = stack.items[--stack.count];
        const Node *node = &search->graph->nodes[id];
        if (seen[id])
            continue;
        seen[id] = true;
        if (node->kind == NODE_INPUT)
            VEC_PUSH(arena, search->elements, id);
        if (node->kind == NODE_SUM && !node->carry && (*map_slot(arena, &lists, node->sources))++)
            continue;
        node_read_operands(search->graph, id, arena, &operands);
        VEC_EACH (operand, operands)
            VEC_PUSH(arena, stack, (NodeId)*operand);
    }
    arena_release(arena, seen);
    VEC_SORT(search->elements, by_node);
}

static bool has_budget(const Search *search) {
    return search->self->valuation.work + search->quiet.work < search->work_limit &&
           job_poll(arena_job(search->self->arena), -1) == STATUS_OK;
}

bool values_differ(const Node *node, unsigned bytes, uint64_t a, uint64_t b, double margin) {
    if (!(node->flags & NODE_FLOAT))
        return (a ^ b) & size_mask(bytes);
    double x = node_number(node, a), y = node_number(node, b);
    if (!isfinite(x) || !isfinite(y))
        return x != y && !(isnan(x) && isnan(y));
    return fabs(x - y) > margin * (fabs(x) + fabs(y) + 0.01);
}

static const Suspect *first_fired(Search *search, const Assignment *input) {
    Valuation *valuation = &search->self->valuation;
    valuation_begin(valuation, input, NULL);
    for (const Suspect *suspect = search->suspects; suspect < search->suspects + search->count;
         suspect++)
        if (values_differ(&search->graph->nodes[suspect->node], 8,
                          valuation_of(valuation, suspect->node),
                          valuation_of(valuation, suspect->quiet), 0))
            return suspect;
    return NULL;
}

// A test that hands a NaN on changes nothing that a model would not.
static bool shows_effect(Search *search, const Assignment *input, double margin, Witness *witness) {
    *witness = (Witness){WITNESS_FOUND, *input, .suspect = first_fired(search, input)};
    if (!witness->suspect)
        return false;
    search->has_fired = true;
    valuation_begin(&search->quiet, input, &search->stand_ins);
    VEC_EACH (effect, search->self->effects) {
        const Node *node = &search->graph->nodes[graph_resolve(search->graph, effect->node)];
        witness->effect = *effect;
        witness->fired = valuation_of(&search->self->valuation, effect->node);
        witness->quiet = valuation_of(&search->quiet, effect->node);
        if (values_differ(node, effect->bytes, witness->fired, witness->quiet, margin) &&
            !(search->is_extreme && isnan(node_number(node, witness->fired))))
            return true;
    }
    return false;
}

static Assignment part_way(const Search *search, const Assignment *to, double share) {
    const Assignment usual = {.seed = search->self->seed};
    Assignment between = usual;
    VEC_EACH (id, search->elements) {
        const Node *node = &search->graph->nodes[*id];
        double x = node_number(node, assignment_of(&usual, search->graph, *id));
        x += share * (node_number(node, assignment_of(to, search->graph, *id)) - x);
        *map_slot(search->self->arena, &between.changes, *id) =
            node->flags & NODE_FLOAT ? real_value(x, node->size) : (uint64_t)llround(x);
    }
    return between;
}

// A clamp or a maximum only bends a result. A trigger makes it jump where it begins to fire.
static bool jumps(Search *search, const Assignment *input) {
    Witness at_border;
    double outside = 0, inside = 1;
    Assignment nearest = *input;
    for (int i = 0; i < BISECTIONS && has_budget(search); i++) {
        Assignment middle = part_way(search, input, (outside + inside) / 2);
        bool shows = shows_effect(search, &middle, 0, &at_border);
        *(shows ? &inside : &outside) = (outside + inside) / 2;
        nearest = shows ? middle : nearest;
    }
    return shows_effect(search, &nearest, 1e-3, &at_border);
}

static bool is_finite(const Search *search, const Assignment *input) {
    VEC_EACH (id, search->elements)
        if (!isfinite(
                node_number(&search->graph->nodes[*id], assignment_of(input, search->graph, *id))))
            return false;
    return true;
}

// True once the search is over.
static bool try_input(Search *search, const Assignment *input) {
    Witness witness;
    if (!shows_effect(search, input, 1e-4, &witness))
        return !has_budget(search);
    search->found = witness;
    if (search->needs_jump && is_finite(search, input) && !jumps(search, input))
        search->found.outcome = WITNESS_NONE;
    return true;
}

// An input from Z3 lies on the border, where the binary's rounding may decide otherwise.
static bool try_solution(Search *search, const Assignment *input) {
    if (search->suspects->is_hidden && search->needs_jump) {
        Assignment beyond = part_way(search, input, 1.05);
        if (search->graph->nodes[search->elements.items[0]].flags & NODE_FLOAT &&
            try_input(search, &beyond))
            return true;
    }
    return try_input(search, input);
}

// A checksum has stirred its last elements least.
static bool ask_solver(Search *search) {
    U32Vec all = search->elements, last = all;
    last.count = MIN(last.count, STIRRED_LEAST);
    last.items += all.count - last.count;
    for (Goal goal = search->count > 1 ? GOAL_ALL : GOAL_ANY; goal <= GOAL_ANY; goal++) {
        for (unsigned is_all = all.count <= FEW_ELEMENTS; is_all < 2; is_all++) {
            Assignment input;
            bool is_impossible = false;
            if (is_all && all.count > MAX_FREE)
                continue;
            if (witness_solve(search->self, search->suspects, search->count, goal,
                              is_all ? all : last, &input, &is_impossible) &&
                try_solution(search, &input))
                return true;
            if (is_impossible && is_all && goal == GOAL_ANY) {
                search->found.outcome = WITNESS_NONE;
                return true;
            }
        }
    }
    return false;
}

static bool try_element(Search *search, NodeId element, double number) {
    const Node *node = &search->graph->nodes[element];
    Assignment input = {.seed = search->self->seed};
    *map_slot(search->self->arena, &input.changes, element) =
        node->flags & NODE_FLOAT ? real_value(number, node->size) : (uint64_t)(int64_t)number;
    return try_input(search, &input);
}

static bool guess_element(Search *search, NodeId element) {
    static const double FAR[] = {1e37, -1e37, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};
    if (search->graph->nodes[element].flags & NODE_FLOAT) {
        for (size_t i = 0; search->is_extreme && i < COUNT_OF(FAR); i++)
            if (try_element(search, element, FAR[i]))
                return true;
        return false;
    }
    Range range = search->graph->ranges[element];
    for (int64_t x = range.low;
         range_within(range, (Range){-MAX_DOMAIN, MAX_DOMAIN}) && x <= range.high; x++)
        if (try_element(search, element, (double)x))
            return true;
    return false;
}

static bool try_blank(Search *search) {
    Assignment input = {.seed = search->self->seed};
    VEC_EACH (id, search->elements)
        map_slot(search->self->arena, &input.changes, *id);
    return try_input(search, &input);
}

static bool guess(Search *search) {
    for (size_t i = 0; i < MIN(search->elements.count, FEW_ELEMENTS); i++)
        if (guess_element(search, search->elements.items[i]))
            return true;
    const Node *first = &search->graph->nodes[search->elements.items[0]];
    for (unsigned seed = 0; seed < GUESSED_SEEDS; seed++) {
        Assignment input = {.seed = seed};
        if (first->flags & NODE_FLOAT)
            input = part_way(search, &input, exp2(seed / 8.0));
        if (try_input(search, &input))
            return true;
    }
    return false;
}

static double operand_on(Search *search, const Assignment *input) {
    NodeId base = graph_resolve(search->graph, search->graph->nodes[search->suspects->node].base);
    valuation_begin(&search->self->valuation, input, NULL);
    return node_number(&search->graph->nodes[base], valuation_of(&search->self->valuation, base));
}

// Along a line, every element moves at once, and steps over a single value. One element need not.
static bool nudge(Search *search, Assignment *input, double wanted) {
    for (size_t i = 0; i < MIN(search->elements.count, FEW_ELEMENTS); i++) {
        const Node *node = &search->graph->nodes[search->elements.items[i]];
        uint64_t *value = map_find(&input->changes, search->elements.items[i]);
        double x = node_number(node, *value), y = operand_on(search, input);
        *value = real_value(x + 0x1p-8, node->size);
        double slope = (operand_on(search, input) - y) * 0x1p8;
        *value = real_value(slope == 0 ? x : x + (wanted - y) / slope, node->size);
        if (try_input(search, input))
            return true;
    }
    return false;
}

// A hidden value is continuous in the input, so it takes any value on a line that passes that.
static bool aim(Search *search) {
    const Graph *graph = search->graph;
    const OddPoint *odd = search->self->odd;
    NodeId base = graph_resolve(graph, graph->nodes[search->suspects->node].base);
    double wanted = odd ? node_number(&graph->nodes[base], odd->operand) : 0;
    if (!odd && !witness_solve_operand(search->self, search->suspects, &wanted))
        return false;
    if (graph->nodes[base].kind == NODE_INPUT)
        return try_element(search, base, wanted);
    bool starts_below = operand_on(search, &(Assignment){.seed = search->self->seed}) < wanted;
    for (unsigned seed = 0; seed < GUESSED_SEEDS && has_budget(search); seed++) {
        const Assignment toward = {.seed = seed};
        double near = 0, far = exp2(seed / 8.0);
        Assignment input = part_way(search, &toward, far);
        if ((operand_on(search, &input) < wanted) == starts_below)
            continue;
        for (int i = 0; i < BISECTIONS; i++) {
            input = part_way(search, &toward, (near + far) / 2);
            *((operand_on(search, &input) < wanted) == starts_below ? &near : &far) =
                (near + far) / 2;
            if (try_input(search, &input) || (i == BISECTIONS - 1 && nudge(search, &input, wanted)))
                return true;
        }
    }
    return false;
}

Witness witness_find(Case *self, const Suspect *suspects, size_t count) {
    Graph *graph = self->tests.graph;
    Search search = {self,
                     graph,
                     suspects,
                     count,
                     .quiet = {.arena = self->arena, .graph = graph},
                     .needs_jump = true,
                     .work_limit = self->valuation.work + MAX_WORK};
    for (const Suspect *suspect = suspects; suspect < suspects + count; suspect++) {
        *map_slot(self->arena, &search.stand_ins, suspect->node) = suspect->quiet;
        search.is_extreme |= suspect->is_extreme;
        search.needs_jump &= !suspect->is_pointed || suspect->is_extreme;
    }
    find_elements(&search);
    if (!search.elements.count)
        return (Witness){.outcome = WITNESS_NONE};
    // Z3 takes long to carry values through a layer.
    bool is_of_floats = graph->nodes[search.elements.items[0]].flags & NODE_FLOAT;
    if (suspects->is_hidden || self->odd)
        (void)((is_of_floats && suspects->is_pointed && aim(&search)) || guess(&search) ||
               ask_solver(&search));
    else if (!(count == 1 && search.elements.count > FEW_ELEMENTS && try_blank(&search)) &&
             !ask_solver(&search))
        guess(&search);
    if (search.found.outcome == WITNESS_UNKNOWN && search.has_fired && count == 1 &&
        self->suspects.count == 1 && !suspects->is_certain)
        search.found.outcome = WITNESS_NONE;
    arena_release(self->arena, search.quiet.values);
    arena_release(self->arena, search.quiet.stamps);
    return search.found;
}
