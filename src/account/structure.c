// Where both factors of the first layer are in the files, each is one reading.
#include "src/account/reader.h"

enum { MAX_SEEDS = 32, MAX_READINGS = 4 };
// A reading must explain at least this share of the multiplications that the best does.
#define WHOLE_SHARE 0.5

static uint64_t explained_work(const Reader *self) {
    uint64_t count = 0;
    for (uint32_t i = 1; i < self->web->count; i++)
        count +=
            self->live->is_weighted[i] && self->is_active[i] ? self->web->vertices[i].count : 0;
    return count;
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
    if (a->written != b->written && (!a->written || !b->written || a->is_pointed_to))
        return COMPARE(b->written, a->written);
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
        seed.is_token = seed.is_pointed_to && seed.written && reader_is_token(self, range);
        if (seed.is_token ||
            (reader_may_take(self, range) && (!is_weighted || live->is_factor[last])))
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
            reader_take_tokens(&seed->reader, seed->range);
        else
            reader_grow(&seed->reader, seed->range);
        bool is_companion =
            is_scalar(&self->web->vertices[seed->range->reader]) &&
            (reader_accompanied_length(&seed->reader, seed->range->reader) >
                 input_pieces(&seed->reader) ||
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
            reader_take(self, range);
}

Readings structural_readings(const Reader *self, RangeList order) {
    Readings readings = {0};
    Seeds tried = try_seeds(self, find_seeds(self, order));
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
        VEC_PUSH(self->web->arena, readings, reader_conclude(&seed->reader));
    }
    return readings;
}

void reader_take_handed(Reader *self, RangeList order) {
    Seeds seeds = find_seeds(self, order);
    VEC_EACH (seed, seeds)
        if (seed->is_pointed_to && !seed->is_token && !seed->is_late &&
            reader_may_take(self, seed->range) &&
            reader_has_own_weights(self, seed->range->reader) &&
            !is_scalar(&self->web->vertices[seed->range->reader]))
            reader_grow(self, seed->range);
}
