#include "model/describe.h"

#include "model/operators.h"
#include "model/text.h"
#include "model/window.h"

static const struct {
    const char *name, *params[MAX_PARAMS];
} NAMES[LAYER_KIND_COUNT] = {
#define X(kind, name, fewest, most, types, rule, kernel, ...)                                      \
    [LAYER_##kind] = {name, {__VA_ARGS__}},
    OPERATORS(X)
#undef X
};

static const struct {
    const char *name;
    int settings; // alpha, then beta
} ACTIVATIONS[ACTIVATION_COUNT] = {
    [ACTIVATION_CLAMP] = {"clamp", 2},
    [ACTIVATION_LEAKY_RELU] = {"leaky_relu", 1},
    [ACTIVATION_THRESHOLD] = {"threshold", 1},
    [ACTIVATION_SIGMOID] = {"sigmoid", 0},
    [ACTIVATION_TANH] = {"tanh", 0},
    [ACTIVATION_HARD_SIGMOID] = {"hard_sigmoid", 2},
    [ACTIVATION_HARD_SWISH] = {"hard_swish", 2},
    [ACTIVATION_SILU] = {"silu", 0},
    [ACTIVATION_GELU] = {"gelu", 0},
    [ACTIVATION_GELU_TANH] = {"gelu_tanh", 0},
    [ACTIVATION_ELU] = {"elu", 1},
    [ACTIVATION_SELU] = {"selu", 0},
    [ACTIVATION_SOFTPLUS] = {"softplus", 0},
    [ACTIVATION_SOFTSIGN] = {"softsign", 0},
    [ACTIVATION_MISH] = {"mish", 0},
    [ACTIVATION_ABS] = {"abs", 0},
    [ACTIVATION_EXP] = {"exp", 0},
    [ACTIVATION_LOG] = {"log", 0},
    [ACTIVATION_SQRT] = {"sqrt", 0},
    [ACTIVATION_POWER] = {"power", 1},
    [ACTIVATION_ERF] = {"erf", 0},
    [ACTIVATION_SIN] = {"sin", 0},
    [ACTIVATION_COS] = {"cos", 0},
    [ACTIVATION_FLOOR] = {"floor", 0},
    [ACTIVATION_CEIL] = {"ceil", 0},
    [ACTIVATION_ROUND] = {"round", 0},
    [ACTIVATION_SIGN] = {"sign", 0},
    [ACTIVATION_IS_NAN] = {"is_nan", 0},
    [ACTIVATION_NAN_TO_NUM] = {"nan_to_num", 0},
};

static const char *const BINARIES[] = {"add",    "subtract", "multiply",
                                       "divide", "minimum",  "maximum"};
static const char *const REDUCTIONS[] = {
    "reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_product", "argmax", "argmin"};
static const char *const RESIZES[] = {"nearest", "bilinear", "bilinear, corners aligned",
                                      "bilinear, asymmetric"};

const char *layer_kind_name(LayerKind kind) {
    return (unsigned)kind < LAYER_KIND_COUNT ? NAMES[kind].name : "unknown";
}

const char *activation_name(Activation activation) {
    return ACTIVATIONS[activation].name;
}

const char *layer_param_name(const Layer *layer, int param) {
    const char *name = NAMES[layer->kind].params[param];
    return name ? name : "";
}

// NULL for any other function.
static const char *relu_name(const Layer *layer) {
    if (layer->activation != ACTIVATION_CLAMP || layer->alpha != 0)
        return NULL;
    return layer->beta == INFINITY ? "relu" : layer->beta == 6 ? "relu6" : NULL;
}

static const char *function_name(const Layer *layer) {
    return relu_name(layer) ? relu_name(layer) : activation_name(layer->activation);
}

static const char *program_name(const Layer *layer, const Layer *source) {
    if (layer->program.has_activation)
        return function_name(layer);
    if (layer_is_integer(layer))
        return layer_is_integer(source) ? "requantize" : "quantize";
    return layer_is_integer(source) ? "dequantize" : "program";
}

static const char *reduction_name(const Layer *layer) {
    int rank = layer->shape.rank;
    bool global = (rank == 2 || rank == 3) && layer->axes == (1u << (rank - 1)) - 1;
    if (global && layer->reduction == REDUCE_MEAN)
        return "global_average_pool";
    if (global && layer->reduction == REDUCE_MAX)
        return "global_max_pool";
    return REDUCTIONS[layer->reduction];
}

const char *layer_operator_name(const Model *model, const Layer *layer) {
    switch (layer->kind) {
    case LAYER_CONV: return layer_is_depthwise(layer) ? "depthwise_conv" : "conv";
    case LAYER_AVERAGE_POOL: return layer_is_integer(layer) ? "sum_pool" : "average_pool";
    case LAYER_REDUCE: return reduction_name(layer);
    case LAYER_BINARY: return BINARIES[layer->binary];
    case LAYER_RESHAPE: return layer->shape.rank == 1 ? "flatten" : "reshape";
    case LAYER_ACTIVATION: return function_name(layer);
    case LAYER_PROGRAM: return program_name(layer, layer_source(model, layer, 0));
    default: return layer_kind_name(layer->kind);
    }
}

typedef struct {
    Arena *arena;
    Text text;
} Settings;

#define SAY(settings, ...)                                                                         \
    do {                                                                                           \
        if ((settings)->text.count)                                                                \
            text_append((settings)->arena, &(settings)->text, ", ");                               \
        text_append((settings)->arena, &(settings)->text, __VA_ARGS__);                            \
    } while (0)

static void say_list(Settings *s, const char *label, const int *numbers, int count, char between) {
    SAY(s, "%s%d", label, numbers[0]);
    for (int i = 1; i < count; i++)
        text_append(s->arena, &s->text, "%c%d", between, numbers[i]);
}

// With as few digits as give the same float back.
static void say_real(Settings *s, const char *label, float value) {
    int digits = 6;
    for (bool exact = false; !exact && digits < 9; digits += !exact) {
        char *trial = arena_printf(s->arena, "%.*g", digits, value);
        exact = strtof(trial, NULL) == value;
        arena_release(s->arena, trial);
    }
    SAY(s, "%s %.*g", label, digits, value + 0.0);
}

static void say_window(Settings *s, const Layer *layer) {
    const Window *w = &layer->window;
    int first = layer->shape.rank == 2, axes = 2 - first;
    say_list(s, first ? "size " : "", w->size + first, axes, 'x');
    if (w->stride[first] > 1 || w->stride[1] > 1)
        say_list(s, "stride ", w->stride + first, axes, 'x');
    if (w->dilation[first] > 1 || w->dilation[1] > 1)
        say_list(s, "dilation ", w->dilation + first, axes, 'x');
    if (layer->groups > 1)
        SAY(s, "%d groups", layer->groups);
    if (!window_has_padding(w))
        return;
    int pads[] = {w->pad_before[0], w->pad_after[0], w->pad_before[1], w->pad_after[1]};
    say_list(s, layer->kind == LAYER_CONV_TRANSPOSE ? "crop " : "pad ", pads + 2 * first, 2 * axes,
             ',');
    bool counted = layer->kind == LAYER_AVERAGE_POOL && layer->counts_padding;
    if (counted)
        SAY(s, "padding counted");
    if (layer->pad_value != 0 && (counted || layer->kind == LAYER_CONV))
        say_real(s, "pad value", layer->pad_value);
}

static void say_function(Settings *s, const Layer *layer) {
    if (relu_name(layer))
        return;
    bool bounds = layer->activation == ACTIVATION_CLAMP;
    if (ACTIVATIONS[layer->activation].settings > 0)
        say_real(s, bounds ? "min" : "alpha", layer->alpha);
    if (ACTIVATIONS[layer->activation].settings > 1)
        say_real(s, bounds ? "max" : "beta", layer->beta);
}

static void say_axes(Settings *s, unsigned bits) {
    int axes[MAX_RANK] = {0}, count = 0;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (bits >> axis & 1)
            axes[count++] = axis;
    say_list(s, count > 1 ? "axes " : "axis ", axes, count, ',');
}

static void say_recurrent(Settings *s, const Layer *layer) {
    if (layer->kind == LAYER_RNN) {
        SAY(s, "%s", function_name(layer));
        say_function(s, layer);
    }
    if (layer->kind == LAYER_GRU && layer->resets_after)
        SAY(s, "resets after");
    SAY(s, "%s",
        layer->returns_sequence ? "whole sequence"
        : layer->returns_cell   ? "last cell"
                                : "last state");
}

static void say_program(Settings *s, const Layer *layer) {
    if (layer->program.has_activation)
        say_function(s, layer);
    if (layer->program.style)
        SAY(s, "%s", layer->program.style);
    if (layer->program.formulas.count > 1)
        SAY(s, "per channel");
}

char *layer_settings(Arena *arena, const Layer *layer) {
    Settings settings = {.arena = arena}, *s = &settings;
    int rank = layer->shape.rank;
    SAY(s, "%s", "");
    switch (layer->kind) {
    case LAYER_CONV:
    case LAYER_CONV_TRANSPOSE:
    case LAYER_MAX_POOL:
    case LAYER_AVERAGE_POOL: say_window(s, layer); break;
    case LAYER_REDUCE: say_axes(s, layer->axes); break;
    case LAYER_CONCATENATE: SAY(s, "axis %d", layer->axis); break;
    case LAYER_TRANSPOSE: say_list(s, "axes ", layer->permutation, rank, ','); break;
    case LAYER_SLICE:
        say_list(s, "from ", layer->begin, rank, ',');
        say_list(s, "step ", layer->step, rank, ',');
        break;
    case LAYER_PAD: say_list(s, "before ", layer->begin, rank, ','); // fall through
    case LAYER_GATHER:
        if (layer->pad_value != 0)
            say_real(s, "pad value", layer->pad_value);
        break;
    case LAYER_RESIZE: SAY(s, "%s", RESIZES[layer->resize]); break;
    case LAYER_ACTIVATION: say_function(s, layer); break;
    case LAYER_LRN:
        SAY(s, "size %d", layer->window.size[1]);
        say_real(s, "alpha", layer->alpha);
        say_real(s, "beta", layer->beta); // fall through
    case LAYER_LAYER_NORM:
    case LAYER_L2_NORM:
    case LAYER_INSTANCE_NORM: say_real(s, "epsilon", layer->epsilon); break;
    case LAYER_RNN:
    case LAYER_LSTM:
    case LAYER_GRU: say_recurrent(s, layer); break;
    case LAYER_SOFTMAX:
    case LAYER_PROGRAM: say_program(s, layer); break;
    default: break;
    }
    return settings.text.items;
}

char *shape_text(Arena *arena, Shape shape) {
    Settings settings = {.arena = arena};
    say_list(&settings, "", shape.dims, shape.rank, 'x');
    return settings.text.items;
}

size_t layer_param_count(const Layer *layer) {
    size_t count = 0;
    for (int i = 0; i < MAX_PARAMS; i++)
        count += param_count(&layer->params[i]);
    return count;
}

size_t model_param_count(const Model *model) {
    size_t count = 0;
    VEC_EACH (layer, model->layers)
        count += layer_param_count(layer);
    return count;
}

static uint64_t layer_multiply_adds(const Model *model, const Layer *layer) {
    if (!layer->sources.count)
        return 0;
    Shape source = layer_source(model, layer, 0)->shape;
    uint64_t weights = param_count(&layer->params[PARAM_KERNEL]);
    switch (layer->kind) {
    case LAYER_CONV: return weights * shape_span(layer->shape, 0, layer->shape.rank - 1);
    case LAYER_RNN:
    case LAYER_LSTM:
    case LAYER_GRU: weights += param_count(&layer->params[PARAM_RECURRENT]); // fall through
    case LAYER_CONV_TRANSPOSE:
    case LAYER_DENSE: return weights * shape_span(source, 0, source.rank - 1);
    case LAYER_MATMUL: return shape_count(layer->shape) * (uint64_t)shape_last(source);
    default: return 0;
    }
}

uint64_t model_multiply_adds(const Model *model) {
    uint64_t count = 0;
    VEC_EACH (layer, model->layers)
        count += layer_multiply_adds(model, layer);
    return count;
}

char *model_dump(Arena *arena, const Model *model) {
    Arena *scratch = arena_child(arena);
    Text text = {0};
    text_append(arena, &text, "%s", "");
    VEC_EACH (layer, model->layers) {
        int index = (int)(layer - model->layers.items);
        text_append(arena, &text, "%%%d %s = %s", index, layer->name ? layer->name : "_",
                    layer_operator_name(model, layer));
        VEC_EACH (source, layer->sources)
            text_append(arena, &text, " %%%d", *source);
        text_append(arena, &text, " : %s %s", shape_text(scratch, layer->shape),
                    element_info(layer->type)->short_name);
        const char *settings = layer_settings(scratch, layer);
        if (*settings)
            text_append(arena, &text, " (%s)", settings);
        for (int i = 0; i < MAX_PARAMS; i++)
            if (layer->params[i].values)
                text_append(arena, &text, " %s[%s]", layer_param_name(layer, i),
                            shape_text(scratch, layer->params[i].shape));
        VEC_EACH (output, model->outputs)
            if (*output == index)
                text_append(arena, &text, " output");
        text_append(arena, &text, "%s\n", layer->irregular ? " irregular" : "");
    }
    arena_free(scratch);
    return text.items;
}
