// Puts fresh reads together into arrays. Unrolling and peeling scatter the reads of one array over
// many instructions and loops, so its ends are found first by how the memory was filled, and only
// among the parameters by how it was read.
#include "emu/trace_arrays.h"

enum {
    STRUCT_WORDS = 16,
    SAMPLE_BYTES = 4096,
    LOOK_BACK_SPANS = 2048,
    MAX_GAP_RATIO = 4,
    MAX_TABLE_SHARE = 32
};

uint64_t survey_peek(const Survey *survey, uint64_t address, unsigned size) {
    const Region *region = region_holding(survey->snapshot, address);
    if (!region || !region->bytes || region->size - (address - region->base) < size)
        return 0;
    return load_bits(region->bytes + (address - region->base), size);
}

static void follow_pointer(Survey *survey, uint64_t pointer, unsigned depth) {
    uint64_t width = survey->tracer->isa->pointer_bytes;
    if (pointer < GUEST_PAGE_BYTES || !region_holding(survey->snapshot, pointer))
        return;
    uint64_t *known = map_slot(survey->arena, &survey->pointers, pointer);
    if (*known && *known <= depth)
        return;
    *known = depth;
    for (unsigned i = 0; depth < POINTER_DEPTH && pointer % width == 0 && i < STRUCT_WORDS; i++)
        follow_pointer(survey, survey_peek(survey, pointer + i * width, width), depth + 1);
}

static void follow_arguments(Survey *survey) {
    const Isa *isa = survey->tracer->isa;
    for (unsigned i = 0; i < isa->argument_count; i++)
        follow_pointer(survey, cpu_pointer(isa, snapshot_cpu(survey->snapshot), isa->arguments[i]),
                       1);
}

// The latest piece before `reader` that wrote into the range, or -1.
static ptrdiff_t last_writer(const Piece *pieces, size_t reader, uint64_t low, uint64_t end) {
    size_t seen = 0;
    for (size_t i = reader; i-- > 0 && seen < LOOK_BACK_SPANS; seen += pieces[i].spans.count + 1)
        if (piece_writes_into(&pieces[i], low, end))
            return (ptrdiff_t)i;
    return -1;
}

// By piece, whether it reads the result of a layer. Adding to sums in memory does not count.
static bool *find_deep_pieces(const Survey *survey) {
    const Piece *pieces = survey->tracer->pieces.items;
    size_t count = survey->tracer->pieces.count;
    bool *deep = NEW_ARRAY(survey->arena, bool, count + 1);
    bool *gives_result = NEW_ARRAY(survey->arena, bool, count + 1);
    for (size_t i = 0; i < count; i++) {
        gives_result[i] = pieces[i].reduces;
        VEC_EACH (span, pieces[i].spans) {
            if (span->is_write || deep[i])
                continue;
            ptrdiff_t writer = last_writer(pieces, i, span->low, span->end);
            if (writer < 0 || !gives_result[writer])
                continue;
            gives_result[i] = true;
            deep[i] = deep[writer] || !piece_writes_into(&pieces[i], span->low, span->end);
        }
    }
    return deep;
}

static void absorb(Array *array, const Array *other) {
    array->end = MAX(array->end, other->end);
    array->bytes += other->bytes;
    array->traffic += other->traffic;
    array->deep_bytes += other->deep_bytes;
    array->steering += other->steering;
    array->piece = MIN(array->piece, other->piece);
    array->moves |= other->moves;
    for (size_t type = 0; type < ELEMENT_TYPE_COUNT; type++)
        array->typed[type] += other->typed[type];
}

static int compare_runs(const void *left, const void *right) {
    return COMPARE(((const FreshRun *)left)->low, ((const FreshRun *)right)->low);
}

// Runs that interleave are certainly of one array.
static ArrayVec interleaved_runs(Survey *survey) {
    Tracer *tracer = survey->tracer;
    const bool *deep = find_deep_pieces(survey);
    ArrayVec atoms = {0};
    VEC_SORT(tracer->fresh, compare_runs);
    VEC_EACH (run, tracer->fresh) {
        size_t piece = piece_at(tracer, run->time);
        Array atom = {.low = run->low,
                      .end = run->end,
                      .bytes = run->bytes,
                      .traffic = run->traffic,
                      .piece = piece,
                      .deep_bytes = deep[piece] ? run->bytes : 0,
                      .steering = run->use.steers ? run->bytes : 0,
                      .moves = run->moves,
                      .is_factor = run->use.is_factor,
                      .is_integer = run->use.is_integer};
        atom.typed[run->use.type] = run->bytes;
        if (atoms.count && run->low < VEC_LAST(atoms).end)
            absorb(&VEC_LAST(atoms), &atom);
        else
            VEC_PUSH(survey->arena, atoms, atom);
    }
    VEC_EACH (atom, atoms)
        atom->written = snapshot_last_write(survey->snapshot, atom->low + extent(atom) / 2, NULL);
    return atoms;
}

static bool is_zero(const Survey *survey, uint64_t address, uint64_t bytes) {
    for (uint64_t at = 0; at < bytes; at += bytes / SAMPLE_BYTES | 1)
        if (survey_peek(survey, address + at, 1))
            return false;
    return true;
}

// The last fill that was looked at: finding one's extent takes as long as it is.
typedef struct {
    Buffer run;
    bool is_zero;
} FillCache;

static bool was_cleared(const Survey *survey, uint64_t address, FillCache *cache) {
    if (address - cache->run.address >= cache->run.bytes) {
        snapshot_last_write(survey->snapshot, address, &cache->run);
        cache->is_zero = is_zero(survey, cache->run.address, cache->run.bytes);
    }
    return cache->is_zero;
}

// Start-up clears memory once, and the routine's scratch buffers show when that was.
static uint64_t when_cleared(const Survey *survey) {
    enum { MAX_TRIED = 16 };
    uint64_t earliest = UINT64_MAX;
    unsigned tried = 0;
    FillCache cache = {0};
    VEC_EACH (piece, survey->tracer->pieces) {
        VEC_EACH (span, piece->spans) {
            if (!span->is_write || !span->moves || tried == MAX_TRIED)
                continue;
            uint64_t time = snapshot_last_write(survey->snapshot, span->low, NULL);
            if (!time || time >= earliest)
                continue;
            tried++;
            if (was_cleared(survey, span->low, &cache) && cache.run.bytes >= ALIGNMENT_BYTES)
                earliest = time;
        }
    }
    return earliest == UINT64_MAX ? 0 : earliest;
}

// The parameters are the most that later layers read first, or else the most that is read at all.
static uint64_t when_parameters_were_written(const Survey *survey, const ArrayVec *atoms) {
    Map totals[2] = {0};
    uint64_t most[2] = {0}, times[2] = {0};
    VEC_EACH (atom, *atoms) {
        bool deep = is_deep(atom);
        uint64_t *total = map_slot(survey->arena, &totals[deep], atom->written);
        if ((*total += atom->bytes) > most[deep]) {
            most[deep] = *total;
            times[deep] = atom->written;
        }
    }
    // If all layers count as one, only the tables of a library are left to the later ones.
    if ((most[true] && (times[true] || MAX_TABLE_SHARE * most[true] > most[false])) ||
        totals[false].count < 2)
        return times[true];
    // With one layer the input may be the larger, and is then what was written last.
    VEC_EACH (atom, *atoms)
        if (atom->written > times[false] && atom->moves)
            return times[false];
    return times[false] - (times[false] > 0);
}

static bool is_border(const Survey *survey, const Array *atom) {
    const Piece *pieces = survey->tracer->pieces.items;
    VEC_EACH (span, pieces[atom->piece].spans)
        if (!span->is_write && overlap(span->low, span->end, atom->low, atom->end) &&
            last_writer(pieces, atom->piece, span->low, span->end) >= 0)
            return true;
    return false;
}

static void find_fills(Survey *survey, ArrayVec *atoms) {
    enum { MAX_BORDER_TESTS = 4096 };
    survey->setup_time = MAX(when_parameters_were_written(survey, atoms), when_cleared(survey));
    FillCache cache = {0};
    unsigned border_tests = 0;
    VEC_EACH (atom, *atoms) {
        Origin origin;
        bool is_recent = atom->written > survey->setup_time;
        // A blank row of a picture is not a blank array.
        bool is_blank =
            is_zero(survey, atom->low, extent(atom)) &&
            (atom->written ? was_cleared(survey, atom->low + extent(atom) / 2, &cache) &&
                                 (!is_recent || cache.run.bytes > 4 * ALIGNMENT_BYTES)
                           : !snapshot_origin(survey->snapshot, atom->low, &origin));
        atom->fill = is_blank ? FILL_BLANK : is_recent ? FILL_RECENT : FILL_LOADED;
        atom->is_border = is_blank && border_tests++ < MAX_BORDER_TESTS && is_border(survey, atom);
    }
}

static bool is_pointed_to(const Survey *survey, const Array *atom) {
    uint64_t depth = map_get(&survey->pointers, atom->low, 0);
    return depth && depth < POINTER_DEPTH;
}

static bool is_overwritten(const Survey *survey, const Array *atom) {
    const Tracer *tracer = survey->tracer;
    return last_writer(tracer->pieces.items, tracer->pieces.count, atom->low, atom->end) >= 0;
}

static bool is_written(const Survey *survey, uint64_t address) {
    const uint8_t *shadow =
        memory_shadow_page(survey->tracer, address & -(uint64_t)GUEST_PAGE_BYTES);
    return shadow[address % GUEST_PAGE_BYTES] == SHADOW_WRITTEN;
}

// The variables of a heap or a runtime are blank too, and may follow an array.
static bool is_variable(const Survey *survey, const Array *group, const Array *last,
                        const Array *next) {
    if (next->moves || next->typed[ELEMENT_F32])
        return false;
    if (group->typed[ELEMENT_F32]) {
        // A loop's odd last elements are read just before or after it, and seldom written. One that
        // is taken by mistake is dropped again when no output depends on it.
        size_t apart = MAX(next->piece, last->piece) - MIN(next->piece, last->piece);
        if (next->low != group->end || next->steering)
            return next->low != group->end || apart;
        if (next->is_integer ||
            (is_written(survey, next->low) && !is_written(survey, last->end - 1)))
            return true;
        return apart > 1 && is_overwritten(survey, next);
    }
    // An array that is only copied has no type, but the copy's room is allocated before it is read.
    return next->piece < group->piece && next->typed[ELEMENT_UNKNOWN] == next->bytes &&
           extent(next) % 4 == 0;
}

// Whether `next` was filled together with the group that ends in `last`.
static bool shares_fill(const Survey *survey, const Array *group, const Array *last,
                        const Array *next) {
    const Region *region = region_holding(survey->snapshot, next->low);
    uint64_t gap = next->low - group->end;
    // A stride may leave rows unread.
    bool is_near = gap <= MAX_GAP_RATIO * MIN(extent(group), extent(next));
    bool one_write = next->written == last->written;
    if (next->fill != last->fill)
        return false;
    switch (next->fill) {
    case FILL_RECENT:
        // A register that the caller's loop left pointing into an array is no argument.
        return one_write
                   ? !is_pointed_to(survey, next) || next->low - group->low < extent(next) ||
                         extent(next) <= ALIGNMENT_BYTES
                   : is_near && !is_pointed_to(survey, next) && !next->steering == !last->steering;
    case FILL_BLANK:
        if (is_variable(survey, group, last, next) && !(region && region->kind == REGION_ARGUMENT))
            return false;
        if (!gap && !next->steering && is_pointed_to(survey, group) && !is_pointed_to(survey, next))
            return true;
        // A copy through general registers may seem to steer in parts, but is one sweep.
        if (!next->steering != !last->steering &&
            (gap || !next->moves || !last->moves || next->piece != last->piece))
            return false;
        return one_write && !is_pointed_to(survey, next) && next->is_border == last->is_border &&
               is_deep(next) == is_deep(last) &&
               (is_near ||
                (region && region->kind == REGION_ARGUMENT && last->low >= region->base));
    default: return one_write && (is_near || gap <= ALIGNMENT_BYTES);
    }
}

// Whether `next` is read like `last`: as a peeled row, a loop's tail, or a further channel.
static bool reads_alike(const Survey *survey, const Array *part, const Array *last,
                        const Array *next) {
    const Piece *pieces = survey->tracer->pieces.items;
    if (is_pointed_to(survey, next) || is_deep(next) != is_deep(last))
        return false;
    if (extent(next) == extent(last) && next->low - last->end <= MAX_GAP_RATIO * extent(next))
        return true;
    if (next->low != last->end ||
        (next->moves && last->moves && !next->steering != !last->steering))
        return false;
    if (!next->moves || !last->moves)
        return true;
    if (next->piece != last->piece)
        return pieces[next->piece].reduces == pieces[last->piece].reduces;
    // In one nest, an input and its weights are read a different number of times.
    double ratio =
        (double)next->traffic / (double)next->bytes / ((double)last->traffic / (double)last->bytes);
    return !pieces[next->piece].reduces || (ratio > 0.7 && ratio < 1.4) ||
           MIN(extent(part), extent(next)) <= ALIGNMENT_BYTES / 4;
}

static void add_array(Survey *survey, Array array, bool among_parameters, bool is_alternative) {
    array.among_parameters = among_parameters;
    array.is_alternative = is_alternative;
    VEC_PUSH(survey->arena, survey->arrays, array);
}

// Whether one write filled the group and little else.
static bool has_own_write(const Survey *survey, const Array *group) {
    Buffer run;
    return snapshot_last_write(survey->snapshot, group->low, &run) &&
           run.bytes <= extent(group) + extent(group) / 2;
}

// The group is one array if nothing says otherwise, and its parts are the alternatives.
static void add_group(Survey *survey, const Array *group, const Array *atoms, size_t count) {
    bool is_mixed = group->fill == FILL_LOADED ? group->deep_bytes > 0
                                               : is_deep(group) && (group->fill != FILL_BLANK ||
                                                                    !is_pointed_to(survey, group));
    bool is_whole = count == 1 || (!is_mixed && (group->fill != FILL_LOADED ||
                                                 (group->moves && has_own_write(survey, group))));
    if (is_whole)
        add_array(survey, *group, is_mixed, false);
    Array shallow = atoms[0]; // neighbouring parts that no later layer reads
    size_t shallow_parts = 0;
    for (size_t first = 0, next; first < count; first = next) {
        Array part = atoms[first];
        for (next = first + 1;
             next < count && reads_alike(survey, &part, &atoms[next - 1], &atoms[next]); next++)
            absorb(&part, &atoms[next]);
        if (!is_whole || (next - first < count && 8 * extent(&part) > extent(group)))
            add_array(survey, part, is_mixed, is_whole);
        if (!is_deep(&part) && shallow_parts++)
            absorb(&shallow, &part);
        else if (!is_deep(&part))
            shallow = part;
        if (next < count && !is_deep(&atoms[next]) && !is_pointed_to(survey, &atoms[next]))
            continue;
        if (shallow_parts > 1 && !is_whole)
            add_array(survey, shallow, is_mixed, true);
        shallow_parts = 0;
    }
}

// Whether an atom at an end of an array of floats is one of them, which was only moved.
static bool extends_floats(const Array *outer, const Array *inner) {
    bool touches = outer->end == inner->low || inner->end == outer->low;
    // A copy through general registers may seem to steer, but sweeps on into the floats.
    return outer->typed[ELEMENT_F32] ||
           (touches && outer->moves && inner->moves && outer->piece == inner->piece) ||
           (!outer->steering &&
            (outer->moves || (touches && outer->piece + 1 - inner->piece <= 2)));
}

// A sample in the initialised data was written together with the variables around it.
static void add_without_variables(Survey *survey, const Array *group, const Array *atoms,
                                  size_t count) {
    size_t first = 0, end = count;
    if (group->fill == FILL_RECENT && 8 * group->typed[ELEMENT_F32] > 7 * group->bytes) {
        while (!atoms[first].typed[ELEMENT_F32])
            first++;
        while (!atoms[end - 1].typed[ELEMENT_F32])
            end--;
        while (first && extends_floats(&atoms[first - 1], &atoms[first]))
            first--;
        while (end < count && extends_floats(&atoms[end], &atoms[end - 1]))
            end++;
    }
    Array kept = atoms[first];
    for (size_t i = first + 1; i < end; i++)
        absorb(&kept, &atoms[i]);
    kept.among_variables = end - first < count;
    add_group(survey, &kept, atoms + first, end - first);
}

// What lies without a gap between blank floats is floats too, though it was only moved.
static void type_by_neighbours(ArrayVec *atoms) {
    size_t first = 0; // after the last floats, if all since then touch
    for (size_t i = 0; i < atoms->count; i++) {
        const Array *atom = &atoms->items[i];
        if (atom->fill != FILL_BLANK || atom->steering || (i && atom[-1].end != atom->low))
            first = 0;
        if (atom->fill != FILL_BLANK || !atom->typed[ELEMENT_F32])
            continue;
        for (; first && first < i; first++) {
            Array *between = &atoms->items[first];
            between->typed[ELEMENT_F32] = between->typed[ELEMENT_UNKNOWN];
            between->typed[ELEMENT_UNKNOWN] = 0;
        }
        first = i + 1;
    }
}

// Blank floats that are multiplied are no parameters. If they follow an early array and stay blank,
// they are its further channels, though the first layer has made some results by then.
static void find_further_channels(const Survey *survey, ArrayVec *atoms) {
    for (size_t i = 1; i < atoms->count; i++) {
        Array *atom = &atoms->items[i];
        const Array *before = atom - 1;
        if (atom->fill == FILL_BLANK && atom->is_factor && is_deep(atom) && !atom->is_border &&
            before->fill == FILL_BLANK && before->end == atom->low && !is_deep(before) &&
            !before->is_border && !is_overwritten(survey, atom))
            atom->deep_bytes = 0;
    }
}

void survey_arrays(Survey *survey) {
    follow_arguments(survey);
    ArrayVec atoms = interleaved_runs(survey);
    find_fills(survey, &atoms);
    type_by_neighbours(&atoms);
    find_further_channels(survey, &atoms);
    for (size_t first = 0, next; first < atoms.count; first = next) {
        Array group = atoms.items[first];
        for (next = first + 1;
             next < atoms.count &&
             shares_fill(survey, &group, &atoms.items[next - 1], &atoms.items[next]);
             next++)
            absorb(&group, &atoms.items[next]);
        add_without_variables(survey, &group, &atoms.items[first], next - first);
    }
}
