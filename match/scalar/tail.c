#include "match/scalar/tail.h"

#include <float.h>

enum {
    MAX_SLOTS = 1 << 22,
    BUDGET = 1 << 24, // slots evaluated, beyond the first runs
    FIRST_RUNS = 16,
    FORCED_RUNS = 8,
    FAR_RUNS = 192,
    MASK_DEPTH = 4,
    EITHER_SIDE = SIDE_SET | SIDE_CLEAR,
};

// FLT_MAX, to however few digits a code generator prints it.
#define LARGEST_FLOAT 3.4e38F

static void set_inputs(Ending *ending, size_t run) {
    const double *inputs = ending->inputs.items + run * ending->input_count;
    for (size_t i = 0; i < ending->input_count; i++) {
        unsigned size = ending->tape.slots.items[i].float_size;
        ending->values[i] = size ? real_value(inputs[i], size) : (uint64_t)(int64_t)inputs[i];
    }
    tape_run(&ending->tape, ending->values, 0, (uint32_t)ending->tape.slots.count);
}

static double output_of(const Ending *ending, size_t index) {
    uint32_t slot = ending->outputs[index];
    return slot_number(&ending->tape.slots.items[slot], ending->values[slot]);
}

// A few values near the top and the rest further down, as logits are, and some of them equal.
static void add_row(Ending *ending) {
    Random *random = &ending->random;
    bool floats = ending->tape.slots.items->float_size;
    double width = ending->highest - ending->lowest;
    double octaves = floats ? 7 : log2(width) - 1;
    double spread = width * exp2(-fmax(random_between(random, -2, octaves), 0));
    double near = spread * exp2(-random_between(random, 0, 5));
    double top = random_between(random, ending->lowest + spread, ending->highest);
    double previous = floats ? (float)top : round(top);
    for (size_t i = 0; i < ending->row_length; i++) {
        bool is_near = random_below(random, MAX(ending->row_length, 6)) < 3;
        double x = top - random_between(random, 0, is_near ? near : spread);
        x = random_below(random, 16) == 0 ? previous : floats ? (float)x : round(x);
        VEC_PUSH(ending->arena, ending->inputs, previous = x);
    }
}

void ending_sample(Ending *ending, size_t runs) {
    runs = MIN(runs, FIRST_RUNS + BUDGET / ending->tape.slots.count);
    for (size_t run = ending_runs(ending); run < runs; run++) {
        for (size_t row = 0; row < ending->input_count / ending->row_length; row++)
            add_row(ending);
        set_inputs(ending, run);
        sides_note(&ending->sides, ending->values, (int64_t)run);
        for (size_t i = 0; i < ending->output_count; i++)
            VEC_PUSH(ending->arena, ending->results, output_of(ending, i));
    }
}

const double *ending_run(Ending *ending, const double *inputs) {
    size_t run = ending_runs(ending);
    for (size_t i = 0; i < ending->input_count; i++)
        VEC_PUSH(ending->arena, ending->inputs, inputs[i]);
    set_inputs(ending, run);
    sides_note(&ending->sides, ending->values, (int64_t)run);
    for (size_t i = 0; i < ending->output_count; i++)
        VEC_PUSH(ending->arena, ending->results, output_of(ending, i));
    return ending->results.items + run * ending->output_count;
}

static size_t count_sides_seen(const Ending *ending) {
    size_t count = 0;
    for (size_t at = 0; at < ending->tape.slots.count; at++)
        count += ending->sides.seen[at];
    return count;
}

void ending_sample_far(Ending *ending) {
    size_t seen = count_sides_seen(ending), length = ending->row_length;
    for (size_t k = 0; k < MIN(FAR_RUNS, BUDGET / ending->tape.slots.count); k++) {
        size_t run = ending_runs(ending), first = ending->inputs.count;
        for (size_t i = 0; i < ending->input_count; i++) {
            double depth = random_below(&ending->random, 2) ? 0 : exp2((double)(k % 24) / 2 + 4);
            bool is_top = i % length == k / 24 % length;
            VEC_PUSH(ending->arena, ending->inputs,
                     (float)(random_between(&ending->random, -4, 4) - (is_top ? 0 : depth)));
        }
        set_inputs(ending, run);
        sides_note(&ending->sides, ending->values, (int64_t)run);
        if (count_sides_seen(ending) == seen) {
            ending->inputs.count = first;
            continue;
        }
        seen = count_sides_seen(ending);
        for (size_t i = 0; i < ending->output_count; i++)
            VEC_PUSH(ending->arena, ending->results, output_of(ending, i));
    }
}

// Whether a slot is made from inputs without a maximum, a choice or a sum of powers.
static bool is_shallow(const Tape *tape, uint32_t at, unsigned depth) {
    const Slot *slot = &tape->slots.items[at];
    unsigned op = slot->operation.op;
    bool plain = op <= OP_MUL || (op >= OP_AND && op <= OP_SAR) || op == OP_SEXT || op == OP_ZEXT ||
                 (op >= OP_FADD && op <= OP_FMUL) || op == OP_STOF || op == OP_FABS ||
                 op == OP_FNEG || op == OP_FCVT || op == OP_AS_FLOAT;
    for (unsigned i = 0; i < slot->arity; i++)
        if (!plain || !depth || !is_shallow(tape, slot->operands[i], depth - 1))
            return false;
    return true;
}

// A compiler may test for the least int32 before the shift that would give it.
static bool is_overflow_bound(const Tape *tape, const Slot *test) {
    const Slot *other = &tape->slots.items[test->operands[1]];
    uint32_t magnitude = -(uint32_t)other->constant;
    return slot_is_constant(other) && !(magnitude & (magnitude - 1)) &&
           magnitude >= (is_shallow(tape, test->operands[0], 6) ? 1U << 31 : 1U << 24);
}

// Neither operator cares for an input's own value, but for where a running maximum starts.
static bool is_suspicious(const Tape *tape, uint32_t at) {
    const Slot *test = &tape->slots.items[at], *other = &tape->slots.items[test->operands[1]];
    bool is_direct = is_shallow(tape, test->operands[0], 6);
    if (test->operation.op == OP_CLZ)
        return is_direct;
    if (!slot_is_constant(other))
        return false;
    const Slot *tested = &tape->slots.items[test->operands[0]];
    double bound = slot_number(tested, other->constant);
    if (slot_is_equality(test))
        return fabs(bound) < LARGEST_FLOAT && comparison_is_pointed(tape, at) &&
               (tested->float_size || !is_overflow_bound(tape, test)) &&
               (is_direct || (other->constant && other->constant != UINT64_MAX));
    double lowest = tested->float_size ? -1e4 : (double)tape->graph->ranges[tested->node].low;
    return is_direct && bound != 0 && bound != -1 && bound > lowest;
}

// The sides that a mask can take if no value is the least int32. A saturating multiplication asks
// whether its factors are equal and that, which looks like a test for the constant factor.
static unsigned sides_without_overflow(const Tape *tape, uint32_t at, unsigned depth) {
    const Slot *slot = &tape->slots.items[at];
    unsigned op = slot->operation.op, sides[3] = {EITHER_SIDE, EITHER_SIDE, EITHER_SIDE};
    if (slot_is_constant(slot))
        return !slot->constant ? SIDE_CLEAR : slot->constant == UINT64_MAX ? SIDE_SET : EITHER_SIDE;
    if (op == OP_COMPARE) {
        if (!slot_is_equality(slot) || (slot->operation.extra & COMPARE_FLOATS) ||
            !is_overflow_bound(tape, slot))
            return EITHER_SIDE;
        return slot->operation.extra & EQUAL ? SIDE_CLEAR : SIDE_SET;
    }
    if (!depth || (op != OP_AND && op != OP_OR && op != OP_SELECT))
        return EITHER_SIDE;
    for (unsigned i = 0; i < slot->arity; i++)
        sides[i] = sides_without_overflow(tape, slot->operands[i], depth - 1);
    if (op == OP_SELECT)
        return (sides[2] & SIDE_SET ? sides[0] : 0) | (sides[2] & SIDE_CLEAR ? sides[1] : 0);
    unsigned ruling = op == OP_AND ? SIDE_CLEAR : SIDE_SET;
    return sides[0] == ruling || sides[1] == ruling ? ruling : sides[0] | sides[1];
}

// For each slot, whether it makes a choice that an output can depend on without such an overflow.
static bool *find_open_choices(const Ending *ending) {
    const Tape *tape = &ending->tape;
    bool *matters = arena_copy(ending->arena, ending->sides.is_result, tape->slots.count, 1);
    for (uint32_t at = tape_last(tape) + 1; at-- > 0;) {
        const Slot *slot = &tape->slots.items[at];
        if (!matters[at] || sides_without_overflow(tape, at, MASK_DEPTH) != EITHER_SIDE) {
            matters[at] = false;
            continue;
        }
        unsigned sides = slot->operation.op == OP_SELECT
                             ? sides_without_overflow(tape, slot->operands[2], MASK_DEPTH)
                             : EITHER_SIDE;
        matters[at] = sides == EITHER_SIDE;
        for (unsigned i = 0; i < slot->arity; i++)
            matters[slot->operands[i]] |= sides == EITHER_SIDE || i == (sides == SIDE_CLEAR);
    }
    return matters;
}

bool ending_hides_condition(Ending *ending, double slack) {
    const Tape *tape = &ending->tape;
    size_t runs = ending_runs(ending), spent = 0;
    const bool *is_open = find_open_choices(ending);
    for (uint32_t at = 0; at <= tape_last(tape); at++) {
        if (!is_open[at] || !side_is_missing(&ending->sides, at) ||
            condition_find(tape, at, is_suspicious) == NO_SLOT)
            continue;
        for (size_t k = 0; k < FORCED_RUNS; k++) {
            size_t run = k ? k * runs / FORCED_RUNS : (size_t)ending->sides.example[at];
            if ((spent += tape->slots.count) > 4 * (size_t)BUDGET)
                return true;
            set_inputs(ending, run);
            sides_force(&ending->sides, at, ending->values);
            for (size_t i = 0; i < ending->output_count; i++)
                if (!(fabs(output_of(ending, i) -
                           ending->results.items[run * ending->output_count + i]) <= slack))
                    return true;
        }
    }
    return false;
}

static void choose_inputs(Ending *ending, const Tail *tail) {
    const Layer *source = &ending->scalars->model->layers.items[tail->source];
    if (!layer_is_integer(source)) {
        bool is_positive = source->kind == LAYER_SOFTMAX ||
                           (source->kind == LAYER_ACTIVATION &&
                            (source->activation == ACTIVATION_SIGMOID ||
                             (source->activation == ACTIVATION_CLAMP && source->alpha >= 0)));
        ending->lowest = is_positive ? 1e-6 : -16;
        ending->highest = is_positive ? 1 : 16;
        return;
    }
    const ElementInfo *type = element_info(source->type);
    Range range = {MAX(type->lowest, -(1 << 24)), MIN(type->highest, 1 << 24)};
    for (size_t i = 0; i < ending->input_count; i++) {
        Range own = value_range(ending->tape.graph, symbolic_value(tail->inputs[i]));
        range = (Range){MAX(range.low, own.low), MIN(range.high, own.high)};
    }
    ending->lowest = (double)range.low;
    ending->highest = (double)range.high;
}

static bool build_tape(Ending *ending, const Tail *tail) {
    const Graph *graph = ending->tape.graph;
    Map placed = {0};
    for (size_t i = 0; i < ending->input_count; i++) {
        NodeId id = graph_resolve(graph, tail->inputs[i]);
        const Node *node = &graph->nodes[id];
        if (!id || map_find(&placed, id))
            return false;
        *map_slot(ending->arena, &placed, id) =
            tape_input(&ending->tape, node->flags & NODE_FLOAT ? node->size : 0, id);
    }
    ending->outputs = NEW_ARRAY(ending->arena, uint32_t, ending->output_count);
    for (size_t i = 0; i < ending->output_count; i++) {
        NodeId id = tail->outputs[i].node;
        ending->outputs[i] = id ? tape_add_node(&ending->tape, &placed, id, MAX_SLOTS) : NO_SLOT;
        if (ending->outputs[i] == NO_SLOT)
            return false;
    }
    ending->gives_floats = value_is_float(graph, tail->outputs[0]);
    ending->values = NEW_ARRAY(ending->arena, uint64_t, ending->tape.slots.count);
    ending->sides = sides_create(ending->arena, &ending->tape);
    for (size_t i = 0; i < ending->output_count; i++)
        ending->sides.is_result[ending->outputs[i]] = true;
    choose_inputs(ending, tail);
    return ending->highest > ending->lowest;
}

bool scalars_lower_tail(Scalars *scalars, const Tail *tail, int *result, bool *approximate) {
    Shape shape = scalars->model->layers.items[tail->source].shape;
    size_t count = shape_count(shape), row_length = (size_t)shape_last(shape);
    if (row_length < 2 || tail->output_count % (count / row_length))
        return false;
    Arena *scratch = arena_child(scalars->arena);
    Ending ending = {.scalars = scalars,
                     .arena = scratch,
                     .source = tail->source,
                     .tape = {.arena = scratch, .graph = scalars->graph},
                     .input_count = count,
                     .output_count = tail->output_count,
                     .row_length = row_length};
    bool lowered = build_tape(&ending, tail);
    *approximate = false;
    if (lowered) {
        ending_sample(&ending, FIRST_RUNS);
        lowered = (tail->output_count == count && softmax_lower(&ending, result, approximate)) ||
                  decision_lower(&ending, result);
    }
    arena_free(scratch);
    return lowered;
}
