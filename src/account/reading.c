// Tells inputs from parameters. What comes from outside is an input. So is a blank array that has
// parameters of its own to meet. Whatever then is a factor beside an input is a parameter, and
// where both factors of the first layer are in the files, each is one reading.
#include "src/account/reading.h"

#include "emu/register_ports.h"

enum { SCALAR_BYTES = 8, LEAST_ABSENT_BYTES = 16, MAX_SEEDS = 32, MAX_READINGS = 4 };
// A reading must explain at least this share of the multiplications that the best does.
#define WHOLE_SHARE 0.5

typedef struct {
    const Live *live;
    const Web *web;
    uint8_t *roles;
    bool *is_active; // by vertex: it depends on an input
    bool *is_weight; // it makes the factor opposite to such a vertex
    bool *is_taken;  // it reads an input
    bool has_input;
    Reading reading;
} Reader;

typedef VEC(const LiveRange *) RangeList;

static size_t index_of(const Reader *self, const LiveRange *range) {
    return (size_t)(range - self->live->ranges.items);
}

static bool is_input(const Reader *self, const LiveRange *range) {
    return self->roles[index_of(self, range)] == ROLE_INPUT;
}

static Reader reader_create(const Live *live) {
    const Web *web = live->web;
    return (Reader){live,
                    web,
                    NEW_ARRAY(web->arena, uint8_t, live->ranges.count + 1),
                    web_marks(web),
                    web_marks(web),
                    .is_taken = web_marks(web)};
}

static Reader reader_copy(const Reader *self) {
    Arena *arena = self->web->arena;
    Reader copy = *self;
    copy.roles = arena_copy(arena, self->roles, self->live->ranges.count + 1, 1);
    copy.is_active = arena_copy(arena, self->is_active, self->web->count, sizeof(bool));
    copy.is_weight = arena_copy(arena, self->is_weight, self->web->count, sizeof(bool));
    copy.is_taken = arena_copy(arena, self->is_taken, self->web->count, sizeof(bool));
    return copy;
}

// Parameters may be computed, but not by a contraction over data.
static bool makes_weight(const Web *web, const Arc *arc) {
    return arc->kind == ARC_VALUE && !(web->vertices[arc->to].traits & TRAIT_LEVEL);
}

static void activate(Reader *self, uint32_t vertex) {
    const Web *web = self->web;
    U32Vec reached = {0};
    web_spread(web, self->is_active, vertex, DOWNSTREAM, stays_in_routine, &reached);
    // An input that is an index makes data of the table's rows.
    for (size_t i = 0; self->live->is_pointer[vertex] && i < reached.count; i++) {
        uint32_t index = reached.items[i];
        EACH_ARC (arc, web->outgoing, index)
            if (arc->kind == ARC_ADDRESS && web->vertices[arc->to].phase == PHASE_ROUTINE)
                web_spread(web, self->is_active, arc->to, DOWNSTREAM, stays_in_routine, &reached);
    }
    VEC_EACH (active, reached)
        EACH_ARC (arc, web->outgoing, *active)
            if (arc->other && !self->is_active[arc->other] &&
                !(web->vertices[arc->other].traits & (TRAIT_LEVEL | TRAIT_SUM)))
                web_spread(web, self->is_weight, arc->other, UPSTREAM, makes_weight, NULL);
    arena_release(web->arena, reached.items);
}

static void take(Reader *self, const LiveRange *range) {
    self->roles[index_of(self, range)] = ROLE_INPUT;
    self->is_taken[range->reader] = self->has_input = true;
    activate(self, range->reader);
}

static bool is_scalar(const Vertex *reader) {
    return !reader->count && reader->end - reader->low <= SCALAR_BYTES;
}

// The zeros around a padded copy are read by code that also reads what the routine wrote between.
static bool is_border(const Reader *self, const LiveRange *range) {
    const Vertex *reader = &self->web->vertices[range->reader];
    if (range->provenance != FROM_NOWHERE || (range->flags & BYTE_WRITTEN))
        return false;
    uint64_t before = range->address - 1, after = range_end(range);
    unsigned flags = (before >= reader->low ? lineage_byte(self->live->lineage, before).flags : 0) |
                     (after < reader->end ? lineage_byte(self->live->lineage, after).flags : 0);
    return (flags & (BYTE_CONSUMED | BYTE_LIVE)) == BYTE_CONSUMED;
}

static bool may_be_input(const Reader *self, const LiveRange *range) {
    const Live *live = self->live;
    // A frame that only DMA fills may lie in external RAM.
    bool is_absent = range->is_absent && (range->provenance != FROM_NOWHERE || self->has_input);
    return !is_absent && live->is_stored[range->reader] && !live->is_pointer[range->reader] &&
           !self->is_weight[range->reader] && !is_border(self, range);
}

// A zero point or a gain is a scalar that is combined with an array on its way to a product. Gives
// the length of the longest such array, other than one that the scalar was peeled from.
static uint64_t accompanied_length(const Reader *self, uint32_t scalar) {
    const Web *web = self->web;
    bool *joined = web_marks(web);
    uint64_t length = 0;
    U32Vec reached = {0};
    web_spread(web, joined, scalar, DOWNSTREAM, makes_factor, &reached);
    for (size_t i = 0, count = reached.count; i < count; i++) {
        uint32_t vertex = reached.items[i];
        EACH_ARC (arc, web->incoming, vertex)
            if (makes_factor(web, arc))
                web_spread(web, joined, arc->from, UPSTREAM, makes_factor, &reached);
    }
    VEC_EACH (vertex, reached) {
        const Vertex *array = &web->vertices[*vertex];
        unsigned size = array->type ? element_info(array->type)->bytes : 1;
        if (array->kind == VERTEX_LIVE && !is_scalar(array) &&
            !(self->is_taken[scalar] && self->is_taken[*vertex]))
            length = MAX(length, (array->end - array->low) / size);
    }
    arena_release(web->arena, joined);
    arena_release(web->arena, reached.items);
    return length;
}

// Whether it meets a factor that no input does, and that is not itself computed from one.
static bool has_own_weights(const Reader *self, uint32_t reader) {
    const Web *web = self->web;
    bool *joined = web_marks(web), found = false;
    U32Vec reached = {0};
    web_spread(web, joined, reader, DOWNSTREAM, makes_factor, &reached);
    VEC_EACH (vertex, reached)
        EACH_ARC (arc, web->outgoing, *vertex)
            found |= arc->other && self->live->is_weighted[arc->to] &&
                     !self->is_weight[arc->other] && !self->is_active[arc->other] &&
                     !(web->vertices[arc->other].traits & (TRAIT_LEVEL | TRAIT_SUM));
    arena_release(web->arena, joined);
    arena_release(web->arena, reached.items);
    return found && !(is_scalar(&web->vertices[reader]) && accompanied_length(self, reader));
}

// Peeling and unrolling scatter the reads of one array over many instructions.
static bool continues(const Reader *self, const LiveRange *seed, const LiveRange *input,
                      const LiveRange *next) {
    const Vertex *own = &self->web->vertices[input->reader];
    if (self->is_taken[next->reader] || is_register_port(next->address))
        return self->is_taken[next->reader] && !is_border(self, next);
    uint64_t gap =
        next > input ? next->address - range_end(input) : input->address - range_end(next);
    bool is_within = next->address < own->end && own->low < range_end(next);
    if (!may_be_input(self, next) || (!is_within && gap > MAX(own->end - own->low, IR_MAX_BYTES)))
        return false;
    // Some of an array of features may be constant in the run that was seen.
    if (!gap && next->provenance == FROM_START_UP && self->live->is_factor[next->reader] &&
        (self->web->vertices[next->reader].pc == own->pc || has_own_weights(self, next->reader)))
        return true;
    // A blank neighbour that is neither filled nor used as the input is, is another variable.
    bool is_alike = !((next->flags ^ input->flags) & BYTE_REWRITTEN) ||
                    self->live->is_factor[next->reader] == self->live->is_factor[input->reader];
    if (seed->provenance == FROM_NOWHERE || seed->provenance == FROM_OUTSIDE)
        return next->provenance == FROM_NOWHERE
                   ? (!gap && is_alike) || is_within || next->flags == input->flags
                   : !gap && (next->flags & input->flags & BYTE_REWRITTEN);
    return is_within ||
           ((next->provenance == seed->provenance || next->provenance == FROM_NOWHERE) &&
            (self->live->is_factor[next->reader] && gap <= IR_MAX_BYTES));
}

static void grow(Reader *self, const LiveRange *seed) {
    const LiveRange *first = self->live->ranges.items, *end = first + self->live->ranges.count;
    take(self, seed);
    for (const LiveRange *at = seed + 1; at < end && continues(self, seed, at - 1, at); at++)
        take(self, at);
    for (const LiveRange *at = seed; at > first && continues(self, seed, at, at - 1); at--)
        take(self, at - 1);
}

static int by_first_read(const void *left, const void *right) {
    const LiveRange *a = *(const LiveRange *const *)left, *b = *(const LiveRange *const *)right;
    return a->reader != b->reader ? COMPARE(a->reader, b->reader) : COMPARE(a->address, b->address);
}

static RangeList in_order_of_reading(const Live *live) {
    RangeList list = {0};
    VEC_EACH (range, live->ranges)
        VEC_PUSH(live->web->arena, list, range);
    VEC_SORT(list, by_first_read);
    return list;
}

static bool is_in_sized_argument(const Live *live, uint64_t address) {
    const Buffer *sized = snapshot_routine(live->snapshot)->sized;
    for (size_t i = 0; i < ISA_MAX_ARGUMENTS; i++)
        if (address - sized[i].address < sized[i].bytes)
            return true;
    return false;
}

static bool has_weighted_work(const Live *live) {
    return memchr(live->is_weighted, true, live->web->count) != NULL;
}

// Tokens are read as addresses, and are no pointers.
static bool is_token(const Reader *self, const LiveRange *range) {
    const Live *live = self->live;
    const Vertex *reader = &self->web->vertices[range->reader];
    size_t available;
    const uint8_t *bytes = live_bytes(live, range->address, &available);
    unsigned size = snapshot_isa(live->snapshot)->pointer_bytes;
    if (!live->is_pointer[range->reader] || is_register_port(range->address) ||
        (range->flags & BYTE_WRITTEN) ||
        (reader->width >= size && available >= size && load_bits(bytes, size) >> 20))
        return false;
    bool *indexes = web_marks(self->web), picks_data = false;
    U32Vec reached = {0};
    web_spread(self->web, indexes, range->reader, DOWNSTREAM, makes_factor, &reached);
    VEC_EACH (vertex, reached)
        EACH_ARC (arc, self->web->outgoing, *vertex)
            picks_data |= arc->kind == ARC_ADDRESS && live->is_stored[arc->to] &&
                          self->web->vertices[arc->to].kind == VERTEX_LIVE &&
                          !self->is_active[arc->to] && !self->is_weight[arc->to];
    arena_release(self->web->arena, indexes);
    return picks_data;
}

static void take_tokens(Reader *self, const LiveRange *first) {
    const LiveRange *end = self->live->ranges.items + self->live->ranges.count, *last = first;
    while (last + 1 < end && last[1].address == range_end(last) &&
           last[1].provenance == first->provenance && self->live->is_pointer[last[1].reader])
        last++;
    for (const LiveRange *at = first; at <= last; at++)
        take(self, at);
}

// An argument from outside that only steers is an input too: it may choose between two models.
static void take_outside(Reader *self) {
    const Live *live = self->live;
    const bool *is_used = has_weighted_work(live) ? live->is_data : live->is_stored;
    VEC_EACH (range, live->ranges) {
        bool steers = is_register_port(range->address) &&
                      (self->web->vertices[range->reader].traits & TRAIT_EXTERNAL);
        bool is_array =
            live->is_stored[range->reader] && !is_scalar(&self->web->vertices[range->reader]);
        if (range->provenance == FROM_OUTSIDE && !is_input(self, range) &&
            !live->is_pointer[range->reader] && (is_used[range->reader] || is_array || steers))
            grow(self, range);
    }
    VEC_EACH (range, live->ranges)
        if (range->provenance == FROM_OUTSIDE && !is_input(self, range) &&
            (!is_scalar(&self->web->vertices[range->reader]) ||
             live_is_pointed_to(live, range->address)) &&
            is_token(self, range))
            take_tokens(self, range);
    if (self->has_input)
        self->reading.evidence = "it comes from outside the file, or changes between calls";
}

static void take_blank(Reader *self, RangeList order) {
    const Live *live = self->live;
    bool is_weighted = has_weighted_work(live), had_input = self->has_input;
    VEC_EACH (each, order) {
        const LiveRange *range = *each;
        if (range->provenance != FROM_NOWHERE || is_input(self, range))
            continue;
        bool is_operand = live_is_pointed_to(live, range->address) &&
                          (!(range->flags & BYTE_WRITTEN) || !self->has_input);
        bool is_given =
            is_in_sized_argument(live, range->address) && !(range->flags & BYTE_WRITTEN);
        if (is_given && live->is_stored[range->reader] && !is_border(self, range))
            take(self, range);
        else if (may_be_input(self, range) &&
                 (self->is_taken[range->reader] || is_operand ||
                  (is_weighted
                       ? live->is_factor[range->reader] && has_own_weights(self, range->reader)
                       : !self->has_input)))
            grow(self, range);
        else if (is_operand && !self->has_input && is_token(self, range))
            take_tokens(self, range);
    }
    self->reading.may_overrun = !had_input && self->has_input;
    if (self->reading.may_overrun)
        self->reading.evidence = "it is blank at the entry";
}

static uint64_t explained_work(const Reader *self) {
    uint64_t count = 0;
    for (uint32_t i = 1; i < self->web->count; i++)
        count +=
            self->live->is_weighted[i] && self->is_active[i] ? self->web->vertices[i].count : 0;
    return count;
}

static bool spares_an_input(const Reader *self) {
    VEC_EACH (range, self->live->ranges)
        if (is_input(self, range) && !(range->flags & BYTE_WRITTEN))
            return true;
    return false;
}

static bool is_left_dependent(const Reader *self, const LiveRange *range) {
    for (uint64_t at = range->address; (range->flags & BYTE_WRITTEN) && at < range_end(range); at++)
        if (self->is_active[label_vertex(lineage_byte(self->live->lineage, at).result)])
            return true;
    return false;
}

// Some of an array of features may be constant zeros, which were stored after the data came.
static bool is_set_with_input(const Reader *self, const LiveRange *range) {
    const Vertex *vertices = self->web->vertices;
    const LiveRange *first = self->live->ranges.items, *end = first + self->live->ranges.count;
    for (int step = -1; step <= 1; step += 2) {
        const LiveRange *at = range;
        while (at + step >= first && at + step < end && at->provenance == FROM_NOWHERE &&
               is_input(self, at + step) &&
               range_end(MIN(at, at + step)) == MAX(at, at + step)->address)
            at += step;
        uint64_t written = vertices[range->reader].written, other = vertices[at->reader].written;
        if (at->provenance != FROM_NOWHERE && written &&
            ((at->flags & BYTE_WRITTEN) || written > other))
            return true;
    }
    return false;
}

// State is read, left dependent on an input, and not set again by the caller. A runtime reuses all
// its inputs' memory alike, so only an input that is spared shows that another is state.
static void find_state(Reader *self) {
    bool spares = spares_an_input(self);
    for (bool grows = true; grows;) {
        grows = false;
        VEC_EACH (range, self->live->ranges) {
            uint8_t *role = &self->roles[index_of(self, range)];
            bool is_candidate = *role == ROLE_INPUT ? spares && range->provenance == FROM_NOWHERE &&
                                                          !is_set_with_input(self, range)
                                                    : *role != ROLE_STATE;
            if (!is_candidate || self->live->is_pointer[range->reader] ||
                !is_left_dependent(self, range))
                continue;
            if (range->flags & BYTE_REWRITTEN) {
                *role = ROLE_PARAMETER;
                continue;
            }
            *role = ROLE_STATE;
            activate(self, range->reader);
            grows = true;
        }
    }
}

// A factor that is blank throughout, opposite an input, is a parameter that was never loaded.
static bool *find_unloaded(const Reader *self) {
    const Web *web = self->web;
    bool *is_loaded = web_marks(web), *unloaded = web_marks(web);
    VEC_EACH (range, self->live->ranges)
        if (range->provenance != FROM_NOWHERE && !is_scalar(&web->vertices[range->reader]))
            web_spread(web, is_loaded, range->reader, DOWNSTREAM, makes_factor, NULL);
    VEC_EACH (arc, web->graph->arcs)
        if (arc->other && self->is_active[arc->other] && !self->is_active[arc->from] &&
            self->live->is_weighted[arc->to] && !is_loaded[arc->from] &&
            !(web->vertices[arc->from].traits & TRAITS_COMPUTED))
            web_spread(web, unloaded, arc->from, UPSTREAM, makes_factor, NULL);
    return unloaded;
}

static Reading finish(Reader *self) {
    const Live *live = self->live;
    find_state(self);
    const bool *unloaded = find_unloaded(self);
    const bool *is_used = has_weighted_work(live) ? live->is_data : live->is_stored;
    uint64_t run = 0;
    VEC_EACH (range, live->ranges) {
        uint8_t *role = &self->roles[index_of(self, range)];
        if (*role != ROLE_PARAMETER)
            continue;
        bool is_blank = range->provenance == FROM_NOWHERE && unloaded[range->reader];
        run = !is_blank ? 0
                        : range->bytes + (run && range_end(range - 1) == range->address ? run : 0);
        if (!is_used[range->reader] || live->is_pointer[range->reader])
            *role = ROLE_CONTROL;
        else if (range->is_absent || run >= LEAST_ABSENT_BYTES)
            *role = ROLE_ABSENT;
        for (const LiveRange *at = range;
             run >= LEAST_ABSENT_BYTES && range_end(range) - at->address < run &&
             self->roles[index_of(self, at - 1)] == ROLE_PARAMETER;
             at--)
            self->roles[index_of(self, at - 1)] = ROLE_ABSENT;
    }
    self->reading.roles = self->roles;
    self->reading.inputs = buffers_with_role(live, self->roles, ROLE_INPUT);
    self->reading.state = buffers_with_role(live, self->roles, ROLE_STATE);
    return self->reading;
}

typedef struct {
    const LiveRange *range;
    uint64_t written;
    bool is_pointed_to, is_token, is_late;
    uint64_t work;
    Reader reader;
} Seed;

typedef VEC(Seed) Seeds;

// Parameters are in place before the data that they are for.
static int by_likelihood(const void *left, const void *right) {
    const Seed *a = left, *b = right;
    if (a->is_token != b->is_token)
        return COMPARE(b->is_token, a->is_token);
    if (a->is_late != b->is_late)
        return COMPARE(a->is_late, b->is_late);
    if (a->is_pointed_to != b->is_pointed_to && !a->written == !b->written)
        return COMPARE(b->is_pointed_to, a->is_pointed_to);
    if (!a->written != !b->written || a->is_pointed_to)
        return a->written != b->written ? COMPARE(b->written, a->written)
                                        : COMPARE(a->range->reader, b->range->reader);
    return COMPARE(a->range->reader, b->range->reader);
}

// The factors of products that no input has reached, and the indices that pick such factors.
static Seeds find_seeds(const Reader *self, RangeList order) {
    const Live *live = self->live;
    const Web *web = self->web;
    bool *is_late = web_marks(web), is_weighted = has_weighted_work(live);
    VEC_EACH (arc, web->graph->arcs)
        if (arc->other && live->is_weighted[arc->to] && web->is_deep[arc->other] &&
            !web->is_deep[arc->from])
            web_spread(web, is_late, arc->from, UPSTREAM, makes_weight, NULL);
    Seeds seeds = {0};
    uint32_t last = 0;
    VEC_EACH (each, order) {
        const LiveRange *range = *each;
        const Vertex *reader = &web->vertices[range->reader];
        if (range->reader == last || self->is_taken[range->reader])
            continue;
        last = range->reader;
        Seed seed = {range, range->provenance == FROM_FILE ? 0 : reader->written + 1,
                     live_is_pointed_to(live, range->address), .is_late = is_late[range->reader]};
        seed.is_token = seed.is_pointed_to && seed.written && is_token(self, range);
        if (seed.is_token || (may_be_input(self, range) && (!is_weighted || live->is_factor[last])))
            VEC_PUSH(web->arena, seeds, seed);
    }
    VEC_SORT(seeds, by_likelihood);
    return seeds;
}

static bool is_lone_scalar(const Reader *self, const LiveRange *seed) {
    uint64_t bytes = 0;
    VEC_EACH (range, self->live->ranges)
        bytes += is_input(self, range) && range->provenance == seed->provenance ? range->bytes : 0;
    return bytes <= seed->bytes;
}

static uint64_t input_pieces(const Reader *self) {
    uint64_t count = 0;
    VEC_EACH (range, self->live->ranges)
        count += is_input(self, range);
    return count;
}

// Each seed that no earlier one has grown over is tried as an input.
static Seeds try_seeds(const Reader *self, Seeds seeds) {
    Seeds tried = {0};
    VEC_EACH (seed, seeds) {
        bool is_new = tried.count < MAX_SEEDS;
        VEC_EACH (other, tried)
            is_new &= !is_input(&other->reader, seed->range);
        if (!is_new)
            continue;
        seed->reader = reader_copy(self);
        if (seed->is_token)
            take_tokens(&seed->reader, seed->range);
        else
            grow(&seed->reader, seed->range);
        bool is_companion =
            is_scalar(&self->web->vertices[seed->range->reader]) &&
            (accompanied_length(&seed->reader, seed->range->reader) > input_pieces(&seed->reader) ||
             (seed->range->provenance == FROM_FILE && is_lone_scalar(&seed->reader, seed->range)));
        seed->work = is_companion ? 0 : 1 + explained_work(&seed->reader);
        VEC_PUSH(self->web->arena, tried, *seed);
    }
    return tried;
}

static uint64_t input_bytes(const Reader *self) {
    uint64_t bytes = 0;
    VEC_EACH (range, self->live->ranges)
        bytes += is_input(self, range) ? range->bytes : 0;
    return bytes;
}

// An array that is only added to the input, as a mean is, explains as much as the input does.
static Buffer find_rival(const Seed *chosen, Seeds tried) {
    VEC_EACH (seed, tried)
        if (seed != chosen && seed->work == chosen->work && !seed->written && !chosen->written &&
            seed->is_pointed_to == chosen->is_pointed_to &&
            !chosen->reader.is_weight[seed->range->reader] &&
            input_bytes(&seed->reader) == input_bytes(&chosen->reader))
            return buffers_with_role(seed->reader.live, seed->reader.roles, ROLE_INPUT).items[0];
    return (Buffer){0};
}

static bool is_in_callers_frames(const Web *web, uint64_t address) {
    const Invocation *outermost = web->graph->routine;
    while (outermost->caller)
        outermost = outermost->caller;
    return address >= web->graph->routine->sp && address < outermost->sp;
}

// Where the layers' weights lie elsewhere, the arrays that the caller hands over from its frame are
// all inputs if one is, as a recurrent layer's first state is.
static void take_callers_arrays(Reader *self, const LiveRange *seed) {
    const Web *web = self->web;
    bool *factors = web_marks(web), holds_weights = false;
    for (uint32_t i = 1; i < web->count; i++)
        EACH_ARC (arc, web->incoming, i)
            factors[arc->from] |= web->work[i] == WORK_LEARNED && !self->is_active[arc->from];
    web_close(web, factors, UPSTREAM, makes_factor);
    VEC_EACH (range, self->live->ranges)
        holds_weights |= factors[range->reader] && !is_input(self, range) &&
                         is_in_callers_frames(web, range->address);
    if (holds_weights || !is_in_callers_frames(web, seed->address))
        return;
    VEC_EACH (range, self->live->ranges)
        if (is_in_callers_frames(web, range->address) && self->live->is_data[range->reader] &&
            !self->live->is_pointer[range->reader] && range->bytes > SCALAR_BYTES &&
            live_is_pointed_to(self->live, range->address))
            take(self, range);
}

static Readings structural_readings(const Reader *self, Seeds seeds) {
    Readings readings = {0};
    Seeds tried = try_seeds(self, seeds);
    uint64_t best = 1;
    const Seed *first = NULL;
    VEC_EACH (seed, tried)
        best = MAX(best, seed->work);
    VEC_EACH (seed, tried) {
        if ((double)seed->work < WHOLE_SHARE * (double)best ||
            (first && (seed->is_late || !first->reader.is_weight[seed->range->reader])) ||
            readings.count == MAX_READINGS)
            continue;
        first = first ? first : seed;
        Reading *reading = &seed->reader.reading;
        reading->is_structural = true;
        reading->rival = find_rival(seed, tried);
        reading->evidence = seed->is_token ? "it picks the rows of a table"
                                           : "each of its elements meets every filter";
        take_callers_arrays(&seed->reader, seed->range);
        VEC_PUSH(self->web->arena, readings, finish(&seed->reader));
    }
    return readings;
}

// Beside an input that is known, a sample in the file is one only if the routine is handed it.
static void take_handed(Reader *self, Seeds seeds) {
    VEC_EACH (seed, seeds)
        if (seed->is_pointed_to && !seed->is_token && !seed->is_late &&
            may_be_input(self, seed->range) && has_own_weights(self, seed->range->reader) &&
            !is_scalar(&self->web->vertices[seed->range->reader]))
            grow(self, seed->range);
}

static bool is_value(const Web *web, const Arc *arc) {
    (void)web;
    return arc->kind == ARC_VALUE;
}

// Whether a contraction that no input reaches adds to what one does, and not only to addresses.
static bool leaves_layer_out(const Reader *self) {
    const Web *web = self->web;
    bool *joins = arena_copy(web->arena, self->is_active, web->count, sizeof(bool));
    web_close(web, joins, UPSTREAM, is_value);
    VEC_EACH (arc, web->graph->arcs)
        if (web->work[arc->to] == WORK_LEARNED && self->live->is_weighted[arc->to] &&
            joins[arc->to] && arc->other && !self->is_active[arc->from] &&
            !self->is_active[arc->other] && !self->is_weight[arc->from] &&
            !self->is_weight[arc->other])
            return true;
    return false;
}

Readings readings_find(const Live *live) {
    Reader self = reader_create(live);
    RangeList order = in_order_of_reading(live);
    take_outside(&self);
    bool is_sure = self.has_input;
    take_blank(&self, order);
    Seeds seeds = find_seeds(&self, order);
    if (!self.has_input || (!is_sure && leaves_layer_out(&self)))
        return structural_readings(&self, seeds);
    take_handed(&self, seeds);
    Readings readings = {0};
    VEC_PUSH(live->web->arena, readings, finish(&self));
    return readings;
}

Reading reading_of_given(const Live *live, Buffers inputs) {
    Reader self = reader_create(live);
    VEC_EACH (range, live->ranges)
        VEC_EACH (input, inputs)
            if (buffers_overlap(*input, (Buffer){range->address, .bytes = range->bytes}))
                take(&self, range);
    Reading reading = finish(&self);
    Buffers state = reading.state;
    reading.inputs = inputs;
    reading.state = (Buffers){0};
    VEC_EACH (buffer, state)
        if (!buffers_meet(inputs, *buffer))
            VEC_PUSH(live->web->arena, reading.state, *buffer);
    return reading;
}
