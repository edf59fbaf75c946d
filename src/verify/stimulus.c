#include "src/verify/stimulus.h"

static const struct {
    Spread real, whole; // the latter is cut to its type
} SCALES[SCALE_COUNT] = {
    {{0, 1}, {-128, 255}},        {{-1, 1}, {-128, 255}},       {{-4, 4}, {-64, 128}},
    {{0, 255}, {-32768, 65535}},  {{-16, 16}, {-16, 16}},       {{-0.25, 0.25}, {96, 160}},
    {{-128, 127}, {-2048, 2048}}, {{-0.03, 0.03}, {-128, -64}}, {{0, 1}, {0, 64}},
};

bool buffer_range(const Buffer *buffer, const uint8_t *bytes, Spread *range) {
    *range = (Spread){INFINITY, -INFINITY};
    for (uint64_t at = 0; at < buffer->bytes; at += element_info(buffer->type)->bytes) {
        double value = element_load(buffer->type, bytes + at);
        if (!(fabs(value) < 1e9))
            return false;
        *range = (Spread){MIN(range->low, value), MAX(range->high, value)};
    }
    return range->high - range->low > 1e-9;
}

int embedding_entries(Arena *scratch, const Model *model, size_t input) {
    bool *is_index = NEW_ARRAY(scratch, bool, model->layers.count);
    is_index[model->inputs.items[input]] = true;
    int entries = 0;
    for (size_t i = 0; i < model->layers.count; i++) {
        const Layer *layer = &model->layers.items[i];
        VEC_EACH (source, layer->sources)
            is_index[i] |= is_index[*source];
        if (is_index[i] && layer->kind == LAYER_EMBEDDING) {
            int rows = layer->params[0].shape.dims[0];
            entries = entries ? MIN(entries, rows) : rows;
        }
        // What has been through weights is no longer the input's own value.
        is_index[i] &= !layer->params[0].values;
    }
    arena_release(scratch, is_index);
    return entries;
}

static Spread range_for(ElementType type, int scale) {
    if (element_is_float(type))
        return SCALES[scale].real;
    Spread whole = {(double)element_info(type)->lowest, (double)element_info(type)->highest};
    Spread cut = {MAX(SCALES[scale].whole.low, whole.low),
                  MIN(SCALES[scale].whole.high, whole.high)};
    return cut.low < cut.high ? cut : whole;
}

Stimulus *stimulus_create(Arena *arena, const Layout *layout, const uint8_t *held,
                          const Model *model, uint64_t seed) {
    Stimulus *stimulus = NEW(arena, Stimulus);
    stimulus->layout = layout;
    stimulus->random.state = seed;
    stimulus->ranges = arena_alloc(arena, layout->buffers.count, sizeof *stimulus->ranges);
    for (size_t i = 0; i < layout->buffers.count; i++) {
        const Buffer *buffer = &layout->buffers.items[i];
        int entries = model && i < model->inputs.count ? embedding_entries(arena, model, i) : 0;
        for (int scale = 0; scale < SCALE_COUNT; scale++)
            stimulus->ranges[i][scale] =
                entries ? (Spread){0, entries - 1} : range_for(buffer->type, scale);
        Spread range;
        if (!entries && buffer_range(buffer, held, &range))
            stimulus->ranges[i][0] = range;
        held += buffer->bytes;
    }
    return stimulus;
}

// The part of a sample that one buffer holds.
typedef struct {
    ElementType type;
    uint8_t *bytes;
    size_t count;
    Spread range;
} Part;

static Part part_of(const Stimulus *stimulus, size_t buffer, int scale, uint8_t *sample) {
    const Layout *layout = stimulus->layout;
    for (size_t i = 0; i < buffer; i++)
        sample += layout->buffers.items[i].bytes;
    return (Part){layout->buffers.items[buffer].type, sample, layout->described[buffer].values,
                  stimulus->ranges[buffer][scale]};
}

static void put(const Part *part, size_t index, double value) {
    element_store(part->type, part->bytes + index * element_info(part->type)->bytes, value);
}

static double get(const Part *part, size_t index) {
    return element_load(part->type, part->bytes + index * element_info(part->type)->bytes);
}

static double draw(Stimulus *stimulus, Spread range) {
    return random_between(&stimulus->random, range.low, range.high);
}

static double nearest_zero(Spread range) {
    return MIN(MAX(0, range.low), range.high);
}

void stimulus_noise(Stimulus *stimulus, int scale, unsigned turn, uint8_t *sample) {
    // White noise is mixed with stripes, whose levels repeat with a short period, as channels do.
    static const double NOISE_SHARES[] = {1, 0.5, 0.25, 0.75};
    enum { MAX_PERIOD = 4 };
    double share = NOISE_SHARES[turn % COUNT_OF(NOISE_SHARES)], levels[MAX_PERIOD] = {0};
    for (size_t buffer = 0; buffer < stimulus->layout->buffers.count; buffer++) {
        Part part = part_of(stimulus, buffer, scale, sample);
        size_t period = 1 + random_below(&stimulus->random, MAX_PERIOD), stripe_end = 0;
        size_t longest = 1 + (part.count >> (2 + random_below(&stimulus->random, 5)));
        for (size_t i = 0; i < part.count; i++) {
            if (i == stripe_end) {
                stripe_end += 1 + random_below(&stimulus->random, longest);
                for (size_t level = 0; level < period; level++)
                    levels[level] = draw(stimulus, part.range);
            }
            put(&part, i, share * draw(stimulus, part.range) + (1 - share) * levels[i % period]);
        }
    }
}

void stimulus_boundary(Stimulus *stimulus, int scale, unsigned turn, uint8_t *sample) {
    for (size_t buffer = 0; buffer < stimulus->layout->buffers.count; buffer++) {
        Part part = part_of(stimulus, buffer, scale, sample);
        double ends[] = {nearest_zero(part.range), part.range.high, part.range.low};
        size_t spike = random_below(&stimulus->random, part.count);
        for (size_t i = 0; i < part.count; i++) {
            size_t picks[] = {0, 1, 2, 1 + i % 2, random_below(&stimulus->random, 3), i == spike};
            put(&part, i, ends[picks[turn % COUNT_OF(picks)]]);
        }
    }
}

void stimulus_mutate(Stimulus *stimulus, int scale, uint8_t *sample) {
    Random *random = &stimulus->random;
    Part part =
        part_of(stimulus, random_below(random, stimulus->layout->buffers.count), scale, sample);
    for (uint64_t edits = 1 + random_below(random, 8); edits; edits--) {
        double choices[] = {part.range.low,
                            part.range.high,
                            nearest_zero(part.range),
                            draw(stimulus, part.range),
                            round(draw(stimulus, part.range)),
                            get(&part, random_below(random, part.count))};
        double value = choices[random_below(random, COUNT_OF(choices))];
        size_t start = random_below(random, part.count);
        size_t length = 1 + random_below(random, 2) * random_below(random, 1 + part.count / 16);
        for (size_t i = start; i < MIN(start + length, part.count); i++)
            put(&part, i, value);
    }
}

void stimulus_blend(Stimulus *stimulus, uint8_t *sample, const uint8_t *other) {
    double share = random_between(&stimulus->random, 0.1, 0.6);
    for (size_t buffer = 0; buffer < stimulus->layout->buffers.count; buffer++) {
        Part part = part_of(stimulus, buffer, 0, sample);
        Part goal = part_of(stimulus, buffer, 0, (uint8_t *)other);
        for (size_t i = 0; i < part.count; i++)
            put(&part, i, (1 - share) * get(&part, i) + share * get(&goal, i));
    }
}
