// Ranks the arrays that were read before they were written by how likely each is to be the input.
#include "emu/trace_arrays.h"

enum { MAX_CANDIDATES = 24, MAX_JUDGED = 2048, DECLARED_SCORE = 100, SAMPLE_BYTES = 2048 };

typedef struct {
    const Survey *survey;
    const Array *array;
    const Region *region; // may be NULL
    unsigned layer;       // how many ran before its first read
} Subject;

static bool is_early(const Subject *subject) {
    return subject->layer == 0;
}

static bool is_constant(const Subject *subject) {
    return subject->region && !subject->region->writable;
}

static bool is_unfilled(const Subject *subject) {
    return subject->array->fill == FILL_BLANK && !is_constant(subject);
}

static bool is_recent(const Subject *subject) {
    return subject->array->fill == FILL_RECENT;
}

static bool is_argument(const Subject *subject) {
    return map_get(&subject->survey->pointers, subject->array->low, 0) == 1;
}

static bool is_in_struct(const Subject *subject) {
    return map_get(&subject->survey->pointers, subject->array->low, 0) > 1;
}

static bool has_company(const Subject *subject) {
    return subject->array->among_parameters;
}

// Code that aligns its stack makes a copy of it.
static bool is_return_address(const Subject *subject) {
    const Isa *isa = subject->survey->tracer->isa;
    return isa->link == ISA_NO_REG && extent(subject->array) == isa->pointer_bytes &&
           subject->array->low ==
               cpu_pointer(isa, snapshot_cpu(subject->survey->snapshot), isa->sp);
}

static bool is_dead_stack(const Subject *subject) {
    return is_return_address(subject) ||
           is_own_stack(subject->survey->tracer, subject->array->low, subject->array->end);
}

// Whether most of its words that are not zero are small numbers, or else addresses.
static bool holds_mostly(const Subject *subject, unsigned width, bool addresses) {
    const Array *array = subject->array;
    unsigned words = 0, found = 0;
    uint64_t end = MIN(array->end, array->low + SAMPLE_BYTES);
    for (uint64_t at = (array->low + width - 1) & -(uint64_t)width; at + width <= end;
         at += width) {
        uint64_t word = survey_peek(subject->survey, at, width);
        const Region *region = addresses ? region_holding(subject->survey->snapshot, word) : NULL;
        words += word != 0;
        found += word && (word < 1 << 16 || (region && region->bytes));
    }
    return found && 5 * found >= 3 * words;
}

static bool is_bookkeeping(const Subject *subject) {
    const Array *array = subject->array;
    if (array->typed[ELEMENT_UNKNOWN] < array->bytes / 2 && array->bytes >= 8)
        return false;
    if (2 * array->steering > array->bytes && extent(array) <= ALIGNMENT_BYTES)
        return true;
    // A dark picture is small numbers too.
    if (array->fill == FILL_RECENT && extent(array) > 2 * ALIGNMENT_BYTES && !array->steering)
        return false;
    return holds_mostly(subject, 4, false) ||
           holds_mostly(subject, subject->survey->tracer->isa->pointer_bytes, true);
}

static bool may_be_tokens(const Subject *subject) {
    const Array *array = subject->array;
    return is_argument(subject) && (is_unfilled(subject) || is_recent(subject)) &&
           is_early(subject) && is_bookkeeping(subject) && array->bytes == extent(array) &&
           (is_unfilled(subject) || holds_mostly(subject, 4, false));
}

static bool is_scalar(const Subject *subject) {
    return subject->array->bytes <= 4 || (!subject->array->moves && subject->array->bytes <= 8 &&
                                          !subject->array->typed[ELEMENT_F32]);
}

static bool is_sparse(const Subject *subject) {
    return subject->array->bytes < extent(subject->array) / 20;
}

static bool is_border(const Subject *subject) {
    return subject->array->is_border;
}

static bool is_accumulator(const Subject *subject) {
    const Array *array = subject->array;
    const Piece *piece = &subject->survey->tracer->pieces.items[array->piece];
    VEC_EACH (span, piece->spans)
        if (span->is_write && piece->reduces &&
            2 * overlap(span->low, span->end, array->low, array->end) > extent(array))
            return true;
    return false;
}

// Whether its piece first read an array that is this one's size times another's, or over it.
static bool has_factor(const Subject *subject, bool is_product) {
    const Array *self = subject->array;
    uint64_t outputs = 0;
    VEC_EACH (span, subject->survey->tracer->pieces.items[self->piece].spans)
        if (span->is_write &&
            (span->moves || !is_own_stack(subject->survey->tracer, span->low, span->end)))
            outputs = MAX(outputs, span->end - span->low);
    VEC_EACH (other, subject->survey->arrays) {
        if (other->piece != self->piece || (other->is_alternative && !self->is_alternative) ||
            other->steering || !outputs)
            continue;
        // What came with the program is not the input that a later array is the weights for.
        if (is_product && other->fill == FILL_LOADED && self->fill != FILL_LOADED)
            continue;
        uint64_t large = extent(is_product ? self : other),
                 small = extent(is_product ? other : self);
        uint64_t rows = large / small;
        if (large % small == 0 && rows > 1 && (rows == outputs || 4 * rows == outputs))
            return true;
    }
    return false;
}

static bool is_matrix(const Subject *subject) {
    return is_early(subject) && has_factor(subject, true);
}

static bool is_vector(const Subject *subject) {
    return is_early(subject) && has_factor(subject, false);
}

// A bias is read about once for each result, and an input once for each few multiplications.
static bool is_seldom_read(const Subject *subject) {
    const Piece *piece = &subject->survey->tracer->pieces.items[subject->array->piece];
    if (!piece->reduces || !is_early(subject))
        return false;
    VEC_EACH (other, subject->survey->arrays)
        if (other->piece == subject->array->piece && !other->is_alternative &&
            extent(other) > extent(subject->array) && other->traffic > 3 * subject->array->traffic)
            return true;
    return false;
}

static bool is_from_file(const Subject *subject) {
    Origin origin;
    return snapshot_origin(subject->survey->snapshot, subject->array->low, &origin) && origin.path;
}

static bool is_alternative(const Subject *subject) {
    return subject->array->is_alternative;
}

static const struct {
    bool (*holds)(const Subject *subject);
    double weight;
    const char *evidence;
} FEATURES[] = {
    {is_early, 4, "read before or by the first layer"},
    {is_unfilled, 4, "still blank at the entry"},
    {is_recent, 3, "written after the parameters"},
    {is_argument, 3, "an argument points to it"},
    {is_in_struct, 2, "an argument leads to it"},
    {is_vector, 1.5, "multiplied by a matrix"},
    {is_matrix, -3, "the size of a weight matrix"},
    {is_seldom_read, -1, "read as seldom as a bias"},
    {has_company, -3, "next to what later layers read"},
    {is_from_file, -3, "from a file of its own"},
    {is_constant, -7, "read-only"},
    {is_accumulator, -4, "overwritten by the layer that reads it"},
    {is_border, -10, "the border of a padded buffer"},
    {is_bookkeeping, -12, "holds pointers or bounds"},
    {may_be_tokens, 7, "may be tokens"},
    {is_scalar, -8, "a single value"},
    {is_sparse, -5, "mostly unread"},
    {is_dead_stack, -14, "uninitialised stack"},
    {is_alternative, -2.5, "another reading of the array's extent"},
};

static ElementType likeliest_type(const Array *array) {
    ElementType best = ELEMENT_UNKNOWN;
    for (ElementType type = ELEMENT_F32; type < ELEMENT_TYPE_COUNT; type++)
        if (array->typed[type] > (best ? array->typed[best] : array->bytes / 8))
            best = type;
    return best && extent(array) % element_info(best)->bytes == 0 ? best : ELEMENT_UNKNOWN;
}

static bool is_sample_byte(const Survey *survey, const Array *array, uint64_t address) {
    uint64_t time = snapshot_last_write(survey->snapshot, address, NULL);
    return time == array->written || (array->fill == FILL_RECENT && time > survey->setup_time);
}

// The writes that filled it show ends that are never read, and a vector's reads past an end.
static void fit_to_writer(const Survey *survey, const Array *array, InputCandidate *candidate) {
    if (!array->written || array->fill == FILL_BLANK || array->among_parameters ||
        array->among_variables || array->is_alternative)
        return;
    uint64_t low = array->low, end = array->end, slack = MIN(ALIGNMENT_BYTES, extent(array) / 3);
    while (array->end - end < slack && !is_sample_byte(survey, array, end - 1))
        end--;
    while (low - array->low < slack && !is_sample_byte(survey, array, low))
        low++;
    if (!is_sample_byte(survey, array, low) || !is_sample_byte(survey, array, end - 1))
        return;
    Buffer head, tail;
    snapshot_last_write(survey->snapshot, low, &head);
    snapshot_last_write(survey->snapshot, end - 1, &tail);
    uint64_t whole_end = tail.address + tail.bytes;
    if (low - head.address > (end - low) / 2 || whole_end - end > (end - low) / 2)
        whole_end = end;
    else if (!map_find(&survey->pointers, low))
        low = head.address;
    unsigned size = candidate->buffer.type ? element_info(candidate->buffer.type)->bytes : 1;
    if ((end - low) % size || (whole_end - low) % size)
        return;
    candidate->buffer.address = low;
    candidate->buffer.bytes = end - low;
    candidate->whole_bytes = whole_end - low;
}

// A buffer of a given size that is only read is all input.
static void fit_to_argument(const Survey *survey, InputCandidate *candidate) {
    const Buffer *sized = snapshot_routine(survey->snapshot)->sized,
                 *end = sized + ISA_MAX_ARGUMENTS;
    while (sized < end && candidate->buffer.address - sized->address >= sized->bytes)
        sized++;
    if (sized == end)
        return;
    VEC_EACH (piece, survey->tracer->pieces)
        VEC_EACH (span, piece->spans)
            if (span->is_write &&
                overlap(span->low, span->end, sized->address, sized->address + sized->bytes))
                return;
    candidate->buffer.address = sized->address;
    candidate->buffer.bytes = candidate->whole_bytes = sized->bytes;
    candidate->is_data = candidate->is_operand = true;
    candidate->may_overrun = false;
}

static InputCandidate judge(const Survey *survey, const Array *array, unsigned layer) {
    Subject subject = {survey, array, region_holding(survey->snapshot, array->low), layer};
    InputCandidate candidate = {.buffer = {array->low, extent(array), likeliest_type(array)},
                                .whole_bytes = extent(array),
                                .score = 0.25 * log2((double)MIN(array->bytes, 4096)) -
                                         0.5 * log2(1.0 + layer),
                                .evidence = "read before it is written",
                                .is_data = is_unfilled(&subject) || is_recent(&subject)};
    for (size_t i = 0; i < COUNT_OF(FEATURES); i++) {
        if (!FEATURES[i].holds(&subject))
            continue;
        candidate.score += FEATURES[i].weight;
        candidate.evidence =
            arena_printf(survey->arena, "%s; %s%s", candidate.evidence,
                         FEATURES[i].weight < 0 ? "but " : "", FEATURES[i].evidence);
    }
    fit_to_writer(survey, array, &candidate);
    candidate.may_overrun = is_unfilled(&subject);
    candidate.may_be_state = !is_dead_stack(&subject) && !is_constant(&subject) &&
                             !array->steering && !array->is_alternative;
    candidate.is_operand =
        candidate.is_data &&
        (is_argument(&subject) ||
         (is_in_struct(&subject) && array->moves && !is_scalar(&subject))) &&
        !array->is_alternative && !array->is_border && !array->steering &&
        !is_dead_stack(&subject) &&
        (is_unfilled(&subject) ? !is_accumulator(&subject)
                               : !is_bookkeeping(&subject) && !array->among_parameters);
    fit_to_argument(survey, &candidate);
    return candidate;
}

static int compare_candidates(const void *left, const void *right) {
    const InputCandidate *a = left, *b = right;
    return a->score != b->score ? COMPARE(b->score, a->score)
                                : COMPARE(a->buffer.address, b->buffer.address);
}

static int compare_sizes(const void *left, const void *right) {
    const Array *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->low, b->low);
}

// By piece, how many layers ran before it.
static const unsigned *count_layers(const Tracer *tracer) {
    unsigned *layers = NEW_ARRAY(tracer->arena, unsigned, tracer->pieces.count + 1);
    for (size_t i = 0; i < tracer->pieces.count; i++) {
        const Piece *piece = &tracer->pieces.items[i];
        bool is_layer = piece->multiplies >= MAX(8, tracer->multiplies / 2000) &&
                        (piece->reduces || !piece->loops.count);
        layers[i + 1] = layers[i] + is_layer;
    }
    return layers;
}

static bool is_listed(const Trace *trace, Buffer buffer, size_t declared) {
    VEC_EACH (listed, trace->inputs) {
        Buffer other = listed->buffer;
        if ((size_t)(listed - trace->inputs.items) < declared
                ? overlap(buffer.address, buffer.address + buffer.bytes, other.address,
                          other.address + other.bytes) > 0
                : other.address == buffer.address && other.bytes == buffer.bytes)
            return true;
    }
    return false;
}

void inputs_rank(Tracer *tracer, Arena *arena, Trace *trace) {
    Survey survey = {.tracer = tracer, .arena = tracer->arena, .snapshot = tracer->snapshot};
    survey_arrays(&survey);
    VEC_SORT(survey.arrays, compare_sizes);
    survey.arrays.count = MIN(survey.arrays.count, MAX_JUDGED);

    const unsigned *layers = count_layers(tracer);
    VEC(InputCandidate) judged = {0};
    VEC_EACH (array, survey.arrays)
        VEC_PUSH(survey.arena, judged, judge(&survey, array, layers[array->piece]));
    VEC_SORT(judged, compare_candidates);
    VEC_EACH (input, snapshot_routine(tracer->snapshot)->inputs)
        VEC_PUSH(arena, trace->inputs,
                 {*input, input->bytes, DECLARED_SCORE, "declared by the file", true, true, false,
                  false});
    size_t declared = trace->inputs.count;
    VEC_EACH (candidate, judged) {
        if (trace->inputs.count >= declared + MAX_CANDIDATES ||
            is_listed(trace, candidate->buffer, declared))
            continue;
        candidate->evidence = arena_printf(arena, "%s", candidate->evidence);
        VEC_PUSH(arena, trace->inputs, *candidate);
    }
}
