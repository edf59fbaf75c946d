// Shape inference and checks. A model may come from a hostile file: whatever passes here can be
// evaluated and exported without reading out of bounds.
#include "model/describe.h"
#include "model/operators.h"

#define REQUIRE(condition, problem)                                                                \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return problem;                                                                        \
    } while (0)

// Both keep the arithmetic on positions within an int.
enum { MAX_ELEMENTS = 1 << 30, MAX_REACH = 1 << 24 };

typedef struct {
    const Model *model;
    const Layer *layer;
    Shape source; // of the first source
    Shape shape;  // the result; starts as the layer's own
} Subject;

static bool shape_is_valid(Shape shape) {
    if (shape.rank < 1 || shape.rank > MAX_RANK)
        return false;
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        count *= shape.dims[axis];
        if (count < 1 || count > MAX_ELEMENTS)
            return false;
    }
    return true;
}

static bool within(int64_t value, int64_t lowest, int64_t highest) {
    return value >= lowest && value <= highest;
}

static int as_length(int64_t length) {
    return within(length, 1, MAX_ELEMENTS) ? (int)length : 0;
}

static bool has_rank(const Param *param, int rank) {
    return param->values && param->shape.rank == rank;
}

static bool absent_or_count(const Param *param, int count) {
    return !param->values || param_count(param) == (size_t)count;
}

static const char *rule_given(Subject *s) {
    (void)s;
    return NULL;
}

static const char *rule_same(Subject *s) {
    s->shape = s->source;
    return NULL;
}

static const char *rule_constant(Subject *s) {
    REQUIRE(param_count(&s->layer->params[0]) == shape_count(s->shape), "its values do not fit");
    return NULL;
}

static const char *slide_window(Subject *s) {
    REQUIRE(within(s->source.rank, 2, 3), "a window needs a source of rank 2 or 3");
    const Window *w = &s->layer->window;
    Shape image = shape_with_rank(s->source, 3);
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = w->size[axis], stride = w->stride[axis], length = image.dims[axis];
        int64_t pads = (int64_t)w->pad_before[axis] + w->pad_after[axis];
        int64_t reach = (size - 1) * w->dilation[axis] + 1;
        REQUIRE(size >= 1 && reach <= MAX_REACH && within(stride, 1, MAX_REACH) &&
                    within(w->dilation[axis], 1, MAX_REACH) &&
                    within(w->pad_before[axis], -MAX_REACH, MAX_REACH) &&
                    within(w->pad_after[axis], -MAX_REACH, MAX_REACH),
                "its window is out of range");
        if (s->layer->kind == LAYER_CONV_TRANSPOSE)
            length = (length - 1) * stride + reach - pads;
        else
            length = length + pads < reach ? 0 : (length + pads - reach) / stride + 1;
        image.dims[axis] = as_length(length);
    }
    REQUIRE((int64_t)w->size[0] * w->size[1] <= MAX_REACH, "its window is out of range");
    REQUIRE(s->source.rank == 3 || (w->size[0] == 1 && !w->pad_before[0] && !w->pad_after[0]),
            "its window has a height, but its source has none");
    s->shape = s->source.rank == 3 ? image : (Shape){2, {image.dims[1], image.dims[2]}};
    return NULL;
}

static const char *rule_pool(Subject *s) {
    return slide_window(s);
}

static const char *with_filters(Subject *s, int filters) {
    REQUIRE(absent_or_count(&s->layer->params[PARAM_BIAS], filters), "its bias does not fit");
    s->shape.dims[s->shape.rank - 1] = filters;
    return NULL;
}

static const char *slide_kernel(Subject *s, int input_axis, int output_axis) {
    const Layer *layer = s->layer;
    const char *problem = slide_window(s);
    REQUIRE(!problem, problem);
    REQUIRE(has_rank(&layer->params[PARAM_KERNEL], 4), "it needs a kernel of rank 4");
    const int *dims = layer->params[PARAM_KERNEL].shape.dims;
    REQUIRE(layer->groups >= 1 && dims[output_axis] % layer->groups == 0,
            "its groups do not divide its filters");
    REQUIRE(dims[0] == layer->window.size[0] && dims[1] == layer->window.size[1] &&
                (int64_t)dims[input_axis] * layer->groups == shape_last(s->source),
            "its kernel does not fit");
    return with_filters(s, dims[output_axis]);
}

static const char *rule_conv(Subject *s) {
    return slide_kernel(s, 2, 3);
}

static const char *rule_conv_transpose(Subject *s) {
    REQUIRE(s->layer->groups == 1, "a transposed convolution has no groups");
    return slide_kernel(s, 3, 2);
}

static const char *rule_dense(Subject *s) {
    const Param *kernel = &s->layer->params[PARAM_KERNEL];
    REQUIRE(has_rank(kernel, 2) && kernel->shape.dims[0] == shape_last(s->source),
            "its kernel does not fit");
    s->shape = s->source;
    return with_filters(s, kernel->shape.dims[1]);
}

static const char *rule_reduce(Subject *s) {
    const Layer *layer = s->layer;
    REQUIRE(within(layer->reduction, 0, REDUCE_ARGMIN), "its reduction is unknown");
    REQUIRE(layer->axes && layer->axes >> s->source.rank == 0, "its axes are out of range");
    if (reduction_gives_index(layer->reduction)) {
        REQUIRE(__builtin_popcount(layer->axes) == 1, "an index is along one axis");
    } else {
        bool integer = layer_is_integer(layer);
        REQUIRE(integer == layer_is_integer(layer_source(s->model, layer, 0)),
                "it mixes floats and integers");
        REQUIRE(!integer || (layer->reduction != REDUCE_MEAN && layer->reduction != REDUCE_PRODUCT),
                "its reduction needs floats");
    }
    s->shape = s->source;
    for (int axis = 0; axis < s->shape.rank; axis++)
        if (layer->axes >> axis & 1)
            s->shape.dims[axis] = 1;
    return NULL;
}

static const char *broadcast_sources(Subject *s, int own_axes) {
    Shape other = layer_source(s->model, s->layer, 1)->shape;
    REQUIRE(other.rank == s->source.rank && other.rank >= own_axes, "its sources' ranks differ");
    s->shape = s->source;
    for (int axis = 0; axis < other.rank - own_axes; axis++) {
        int a = s->source.dims[axis], b = other.dims[axis];
        REQUIRE(a == b || a == 1 || b == 1, "its sources do not broadcast");
        s->shape.dims[axis] = MAX(a, b);
    }
    return NULL;
}

static const char *rule_binary(Subject *s) {
    REQUIRE(within(s->layer->binary, 0, BINARY_MAX), "its operation is unknown");
    REQUIRE(s->layer->binary != BINARY_DIV || !layer_is_integer(s->layer), "division needs floats");
    return broadcast_sources(s, 0);
}

static const char *rule_matmul(Subject *s) {
    const char *problem = broadcast_sources(s, 2);
    REQUIRE(!problem, problem);
    Shape right = layer_source(s->model, s->layer, 1)->shape;
    REQUIRE(right.dims[right.rank - 2] == shape_last(s->source), "its sources do not fit");
    return with_filters(s, shape_last(right));
}

static const char *rule_concatenate(Subject *s) {
    int axis = s->layer->axis;
    REQUIRE(within(axis, 0, s->source.rank - 1), "its axis is out of range");
    int64_t length = 0;
    for (size_t i = 0; i < s->layer->sources.count; i++) {
        Shape part = layer_source(s->model, s->layer, i)->shape;
        length += part.dims[axis];
        part.dims[axis] = s->source.dims[axis];
        REQUIRE(shape_equal(part, s->source), "its sources do not fit");
    }
    s->shape = s->source;
    s->shape.dims[axis] = as_length(length);
    return NULL;
}

static const char *rule_reshape(Subject *s) {
    REQUIRE(shape_count(s->shape) == shape_count(s->source), "it changes the number of elements");
    return NULL;
}

static const char *rule_transpose(Subject *s) {
    unsigned seen = 0;
    s->shape = s->source;
    for (int axis = 0; axis < s->source.rank; axis++) {
        int from = s->layer->permutation[axis];
        REQUIRE(within(from, 0, s->source.rank - 1) && !(seen >> from & 1),
                "its axes are not a permutation");
        seen |= 1u << from;
        s->shape.dims[axis] = s->source.dims[from];
    }
    return NULL;
}

static const char *rule_slice(Subject *s) {
    REQUIRE(s->shape.rank == s->source.rank, "it changes the rank");
    for (int axis = 0; axis < s->shape.rank; axis++) {
        int64_t first = s->layer->begin[axis], step = s->layer->step[axis];
        int64_t last = first + step * (s->shape.dims[axis] - 1), end = s->source.dims[axis];
        REQUIRE(step && within(step, -MAX_ELEMENTS, MAX_ELEMENTS) && within(first, 0, end - 1) &&
                    within(last, 0, end - 1),
                "it leaves its source");
    }
    return NULL;
}

static const char *rule_pad(Subject *s) {
    REQUIRE(s->shape.rank == s->source.rank, "it changes the rank");
    for (int axis = 0; axis < s->shape.rank; axis++)
        REQUIRE(within(s->layer->begin[axis], 0, s->shape.dims[axis] - s->source.dims[axis]),
                "its source does not fit");
    return NULL;
}

static const char *rule_gather(Subject *s) {
    REQUIRE(s->layer->indices, "it has no indices");
    int64_t last = (int64_t)shape_count(s->source) - 1;
    for (size_t i = 0, count = shape_count(s->shape); i < count; i++)
        REQUIRE(within(s->layer->indices[i], -1, last), "an index is out of range");
    return NULL;
}

static const char *rule_resize(Subject *s) {
    REQUIRE(within(s->layer->resize, 0, RESIZE_BILINEAR_ASYMMETRIC), "its method is unknown");
    REQUIRE(s->source.rank == 3 && s->shape.rank == 3 && s->source.dims[2] == s->shape.dims[2],
            "it needs an image, and keeps the channels");
    if (s->layer->resize == RESIZE_NEAREST)
        REQUIRE(!(s->shape.dims[0] % s->source.dims[0]) && !(s->shape.dims[1] % s->source.dims[1]),
                "its factors are not whole");
    else
        REQUIRE(!layer_is_integer(s->layer), "interpolation needs floats");
    return NULL;
}

static const char *rule_broadcast(Subject *s) {
    for (int i = 0; i < MAX_PARAMS; i++) {
        const Param *param = &s->layer->params[i];
        if (!param->values)
            continue;
        REQUIRE(param->shape.rank <= s->source.rank, "a parameter does not broadcast");
        Shape wide = shape_with_rank(param->shape, s->source.rank);
        for (int axis = 0; axis < wide.rank; axis++)
            REQUIRE(wide.dims[axis] == 1 || wide.dims[axis] == s->source.dims[axis],
                    "a parameter does not broadcast");
    }
    return rule_same(s);
}

static const char *rule_prelu(Subject *s) {
    REQUIRE(s->layer->params[0].values, "it has no slopes");
    return rule_broadcast(s);
}

static const char *rule_activation(Subject *s) {
    const Layer *layer = s->layer;
    if (layer->activation == ACTIVATION_CLAMP)
        REQUIRE(layer->alpha <= layer->beta, "its bounds are out of order");
    else
        REQUIRE(!layer_is_integer(layer), "its function needs floats");
    return rule_same(s);
}

static const char *rule_norm(Subject *s) {
    REQUIRE(absent_or_count(&s->layer->params[PARAM_SCALE], shape_last(s->source)) &&
                absent_or_count(&s->layer->params[PARAM_SHIFT], shape_last(s->source)),
            "its scale or shift does not fit");
    return rule_same(s);
}

static const char *rule_lrn(Subject *s) {
    REQUIRE(within(s->layer->window.size[1], 1, MAX_REACH), "its window is out of range");
    return rule_same(s);
}

static const char *rule_embedding(Subject *s) {
    REQUIRE(layer_is_integer(layer_source(s->model, s->layer, 0)), "it needs integer indices");
    REQUIRE(has_rank(&s->layer->params[0], 2), "it needs a table of rank 2");
    REQUIRE(s->source.rank < MAX_RANK, "its rank is too high");
    s->shape = s->source;
    s->shape.dims[s->shape.rank++] = s->layer->params[0].shape.dims[1];
    return NULL;
}

static const char *rule_recurrent(Subject *s) {
    const Layer *layer = s->layer;
    const Param *kernel = &layer->params[PARAM_KERNEL], *own = &layer->params[PARAM_RECURRENT];
    REQUIRE(s->source.rank == 2, "it needs a sequence of vectors");
    REQUIRE(has_rank(kernel, 2) && has_rank(own, 2), "it needs two kernels of rank 2");
    int units = own->shape.dims[0], columns = own->shape.dims[1];
    REQUIRE(columns == (int64_t)units * recurrent_gates(layer->kind) &&
                shape_equal(kernel->shape, (Shape){2, {s->source.dims[1], columns}}),
            "its kernels do not fit");
    bool two_biases = layer->kind == LAYER_GRU && layer->resets_after;
    REQUIRE(absent_or_count(&layer->params[PARAM_BIAS], as_length((int64_t)columns << two_biases)),
            "its bias does not fit");
    REQUIRE(layer->kind != LAYER_LSTM || layer->sources.count != 2, "it has a state but no cell");
    REQUIRE(!layer->returns_cell || (layer->kind == LAYER_LSTM && !layer->returns_sequence),
            "it has no such cell to return");
    for (size_t i = 1; i < layer->sources.count; i++)
        REQUIRE(shape_count(layer_source(s->model, layer, i)->shape) == (size_t)units,
                "its initial state does not fit");
    s->shape =
        layer->returns_sequence ? (Shape){2, {s->source.dims[0], units}} : (Shape){1, {units}};
    return NULL;
}

static bool is_value_size(unsigned size) {
    return size == 1 || size == 2 || size == 4 || size == 8;
}

static bool step_is_valid(const Formula *formula, const Step *step, size_t index) {
    if (step->code == STEP_TABLE)
        return step->a < index && step->constant <= formula->tables.count &&
               step->b <= formula->tables.count - step->constant;
    if (step->code >= SCALAR_OP_COUNT)
        return step->code == STEP_INPUT || step->code == STEP_CONSTANT;
    const ScalarInfo *info = scalar_info(step->code);
    unsigned narrowest = step->code == OP_FCVT ? 2 : 4;
    bool extends = (step->code == OP_SEXT || step->code == OP_ZEXT) && within(step->from, 1, 8);
    return is_value_size(step->size) && (extends || is_value_size(step->from)) &&
           (!info->reads_float || step->from >= narrowest) &&
           (!info->gives_float || step->size >= narrowest) && step->a < index &&
           (info->operands < 2 || step->b < index) && (info->operands < 3 || step->c < index);
}

static const char *rule_program(Subject *s) {
    const Program *program = &s->layer->program;
    size_t count = program->formulas.count;
    REQUIRE(count == 1 || count == (size_t)shape_last(s->source), "its formulas do not fit");
    VEC_EACH (formula, program->formulas) {
        REQUIRE(formula->steps.count, "a formula is empty");
        for (size_t i = 0; i < formula->steps.count; i++)
            REQUIRE(step_is_valid(formula, &formula->steps.items[i], i), "a step is malformed");
    }
    return rule_same(s);
}

static const char *rule_softmax(Subject *s) {
    const Program *program = &s->layer->program;
    if (!layer_is_integer_softmax(s->layer))
        return rule_same(s);
    REQUIRE(program->formulas.count == 1 &&
                program->formulas.items->steps.count >= (size_t)shape_last(s->source),
            "its formula does not fit");
    REQUIRE(s->layer->beta >= 0 && s->layer->beta <= MAX_SOFTMAX_DEPTH, "its window is too wide");
    return rule_program(s);
}

static const struct {
    size_t fewest_sources, most_sources;
    TypeRule types;
    const char *(*rule)(Subject *subject);
} RULES[LAYER_KIND_COUNT] = {
#define X(kind, name, fewest, most, types, rule, ...)                                              \
    [LAYER_##kind] = {fewest, most, TYPES_##types, rule_##rule},
    OPERATORS(X)
#undef X
};

static const char *infer(const Model *model, const Layer *layer, Shape *shape) {
    REQUIRE(within(layer->kind, 0, LAYER_KIND_COUNT - 1), "its operator is unknown");
    REQUIRE(within(layer->type, ELEMENT_F32, ELEMENT_I64), "its type is unknown");
    REQUIRE(within(layer->activation, 0, ACTIVATION_COUNT - 1), "its activation is unknown");
    REQUIRE(shape_is_valid(layer->shape), "its shape is empty or too large");
    REQUIRE(layer->sources.count >= RULES[layer->kind].fewest_sources &&
                layer->sources.count <= RULES[layer->kind].most_sources,
            "it has the wrong number of sources");
    TypeRule types = RULES[layer->kind].types;
    REQUIRE(types != TYPES_FLOAT || !layer_is_integer(layer), "its operator needs floats");
    VEC_EACH (source, layer->sources) {
        REQUIRE(within(*source, 0, layer - model->layers.items - 1), "a source is not earlier");
        REQUIRE(types == TYPES_OWN ||
                    layer_is_integer(&model->layers.items[*source]) == layer_is_integer(layer),
                "it mixes floats and integers");
    }
    for (int i = 0; i < MAX_PARAMS; i++)
        REQUIRE(!layer->params[i].values ||
                    (*layer_param_name(layer, i) && shape_is_valid(layer->params[i].shape)),
                "a parameter is malformed");
    Subject subject = {.model = model, .layer = layer, .shape = layer->shape};
    if (layer->sources.count)
        subject.source = layer_source(model, layer, 0)->shape;
    const char *problem = RULES[layer->kind].rule(&subject);
    REQUIRE(!problem, problem);
    REQUIRE(shape_is_valid(subject.shape), "its result is empty or too large");
    *shape = subject.shape;
    return NULL;
}

const char *layer_infer(const Model *model, Layer *layer) {
    return infer(model, layer, &layer->shape);
}

static const char *check_ends(const Model *model) {
    int64_t last = (int64_t)model->layers.count - 1;
    REQUIRE(model->inputs.count && model->outputs.count, "has no input or no output");
    VEC_EACH (output, model->outputs)
        REQUIRE(within(*output, 0, last), "has an output that is no layer");
    size_t input_layers = 0;
    VEC_EACH (layer, model->layers)
        input_layers += layer->kind == LAYER_INPUT;
    REQUIRE(input_layers == model->inputs.count, "does not list each of its inputs once");
    VEC_EACH (input, model->inputs) {
        REQUIRE(within(*input, 0, last) && model->layers.items[*input].kind == LAYER_INPUT,
                "has an input that is no input layer");
        for (const int *earlier = model->inputs.items; earlier < input; earlier++)
            REQUIRE(*earlier != *input, "does not list each of its inputs once");
    }
    return NULL;
}

Status model_check(Job *job, const Model *model) {
    VEC_EACH (layer, model->layers) {
        Shape shape;
        const char *problem = infer(model, layer, &shape);
        if (!problem && !shape_equal(shape, layer->shape))
            problem = "its shape is not what its operator gives";
        if (problem)
            return job_fail_at(job, STATUS_FAILED,
                               layer->code_start ? layer->code_start : NO_ADDRESS,
                               "layer %d (%s) is malformed: %s", (int)(layer - model->layers.items),
                               layer->name ? layer->name : layer_kind_name(layer->kind), problem);
    }
    const char *problem = check_ends(model);
    return problem ? job_fail(job, STATUS_FAILED, "the model %s", problem) : STATUS_OK;
}
