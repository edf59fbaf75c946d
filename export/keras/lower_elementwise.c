// Scaling, activations and rounding, from layers that mean the same in Keras 2 and 3 where any do.
#include "export/keras/builder.h"

// Adding this leaves a float of up to 2^22 no bits for its fraction.
#define ROUNDER 0x1.8p23
// A batch norm's variance is 1 minus this, so that it scales by exactly its gamma.
#define NORM_EPSILON 0x1p-10

Tensor keras_rescale(Builder *b, Tensor x, double scale, double offset) {
    if (scale == 1 && offset == 0)
        return x;
    return keras_add(b, "Rescaling", x, x.shape, "{sf sf}", "scale", keras_real(b, scale), "offset",
                     keras_real(b, offset));
}

Tensor keras_rescale_by(Builder *b, Tensor x, const Param *scale, const Param *offset) {
    return keras_add(b, "Rescaling", x, x.shape, "{so so}", "scale",
                     scale->values ? keras_array(b, scale->values, scale->shape) : json_real(1),
                     "offset",
                     offset->values ? keras_array(b, offset->values, offset->shape) : json_real(0));
}

static bool absent_or_per_channel(const Param *param, int channels) {
    return !param->values ||
           (shape_last(param->shape) == channels && param_count(param) == (size_t)channels);
}

Tensor keras_affine(Builder *b, Tensor x) {
    const Param *scale = &b->layer->params[PARAM_SCALE], *shift = &b->layer->params[PARAM_SHIFT];
    int channels = shape_last(x.shape);
    if (channels == 1 || !absent_or_per_channel(scale, channels) ||
        !absent_or_per_channel(shift, channels)) {
        x = keras_rescale_by(b, x, scale, shift);
        keras_hold(b);
        return x;
    }
    // Frozen, or training would switch it to each batch's own statistics.
    x = keras_add(b, "BatchNormalization", x, x.shape, "{si sf sb sb sb}", "axis", -1, "epsilon",
                  NORM_EPSILON, "scale", !!scale->values, "center", !!shift->values, "trainable",
                  false);
    Shape shape = {1, {channels}};
    float *variance = param_create(b->arena, shape).values;
    for (int i = 0; i < channels; i++)
        variance[i] = (float)(1 - NORM_EPSILON);
    keras_weight(b, "gamma", shape, scale->values);
    keras_weight(b, "beta", shape, shift->values);
    keras_weight(b, "moving_mean", shape, param_create(b->arena, shape).values);
    keras_weight(b, "moving_variance", shape, variance);
    keras_hold(b);
    return x;
}

static Tensor named(Builder *b, Tensor x, const char *name) {
    return keras_add(b, "Activation", x, x.shape, "{ss}", "activation", name);
}

static Tensor version_3_function(Builder *b, Tensor x, const char *name) {
    keras_needs_version_3(b);
    return keras_add(b, "Activation", x, x.shape, "{s{ss ss ss ss}}", "activation", "module",
                     "keras.ops", "class_name", "function", "config", name, "registered_name",
                     name);
}

Tensor keras_binary(Builder *b, Binary op, Tensor x, Tensor y) {
    static const char *const CLASSES[] = {
        [BINARY_ADD] = "Add",      [BINARY_SUB] = "Subtract", [BINARY_MUL] = "Multiply",
        [BINARY_DIV] = "Multiply", [BINARY_MIN] = "Minimum",  [BINARY_MAX] = "Maximum"};
    y = op == BINARY_DIV ? version_3_function(b, y, "reciprocal") : keras_settle(b, y);
    Shape shape = x.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = MAX(shape.dims[axis], y.shape.dims[axis]);
    x = keras_add(b, CLASSES[op], x, shape, "{}");
    keras_connect(b, y);
    return x;
}

static Tensor relu(Builder *b, Tensor x, double highest) {
    if (highest == INFINITY)
        return keras_add(b, "ReLU", x, x.shape, "{}");
    return keras_add(b, "ReLU", x, x.shape, "{sf}", "max_value", keras_real(b, highest));
}

static Tensor negate(Builder *b, Tensor x) {
    return keras_rescale(b, x, -1, 0);
}

static Tensor clamp(Builder *b, Tensor x, double lowest, double highest) {
    if (lowest == -INFINITY && highest == INFINITY)
        return x;
    // Shifting by a distant bound would cost the values near zero their precision.
    if (lowest < -16 && highest >= 0) {
        Tensor above = relu(b, x, highest);
        return keras_binary(b, BINARY_SUB, above, relu(b, negate(b, x), -lowest));
    }
    if (lowest < -16)
        return keras_rescale(b, relu(b, keras_rescale(b, x, -1, highest), highest - lowest), -1,
                             highest);
    return keras_rescale(b, relu(b, keras_rescale(b, x, 1, -lowest), highest - lowest), 1, lowest);
}

Tensor keras_prelu(Builder *b, Tensor x, const Param *slopes) {
    Shape shape = shape_with_rank(slopes->shape, x.shape.rank);
    int shared[MAX_RANK];
    size_t count = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == 1)
            shared[count++] = axis + 1;
    x = keras_add(b, "PReLU", x, x.shape, "{so}", "shared_axes",
                  count ? keras_integers(b, shared, count) : json_null());
    keras_weight(b, "alpha", shape, slopes->values);
    return x;
}

static Tensor leaky_relu(Builder *b, Tensor x, double slope) {
    if (slope >= 0 && slope <= 1)
        return keras_add(b, "LeakyReLU", x, x.shape, "{sf}", "alpha", slope);
    Param slopes = param_create(b->arena, (Shape){1, {1}});
    *slopes.values = (float)slope;
    x = keras_prelu(b, x, &slopes);
    keras_freeze(b);
    return x;
}

Tensor keras_step(Builder *b, Tensor x) {
    return relu(b, keras_rescale(b, relu(b, x, 1), 0x1p126, 0), 1);
}

// To even, with a gradient of 1. TensorFlow's optimiser merges neighbouring additions of constants,
// so there is a ReLU between these two, and the caller puts some such layer on either side.
static Tensor round_between_barriers(Builder *b, Tensor x) {
    return keras_rescale(b, relu(b, keras_rescale(b, x, 1, ROUNDER), INFINITY), 1, -ROUNDER);
}

// XLA sees through a leaky ReLU of slope 1, but does not move an addition across a product.
static Tensor round_to_even(Builder *b, Tensor x) {
    if (b->form->has_grids)
        return leaky_relu(b, round_between_barriers(b, leaky_relu(b, x, 1)), 1);
    x = relu(b, keras_rescale(b, x, 2, 2 * ROUNDER), INFINITY);
    return keras_rescale(b, keras_rescale(b, x, 1, -2 * ROUNDER), 0.5, 0);
}

// `side` is -1 for the floor and 1 for the ceiling.
static Tensor round_toward(Builder *b, Tensor x, double side) {
    Tensor nearest = round_to_even(b, x);
    Tensor short_by = keras_binary(b, BINARY_SUB, side < 0 ? nearest : x, side < 0 ? x : nearest);
    return keras_binary(b, side < 0 ? BINARY_SUB : BINARY_ADD, nearest, keras_step(b, short_by));
}

Tensor keras_round_to_grid(Builder *b, Tensor x, const Grid *grid) {
    // Rounded probabilities are mostly exactly 0 or 1, where a cross-entropy has no gradient.
    if (grid->after_softmax)
        return x;
    double span = grid->highest - grid->lowest, gain = 1 / grid->scale;
    if (!(span <= UINT16_MAX)) {
        x = round_to_even(b, keras_rescale(b, x, gain, grid->zero + grid->nudge));
        x = clamp(b, x, grid->lowest, grid->highest);
        return keras_rescale(b, x, grid->scale, -grid->scale * grid->zero);
    }
    // A ReLU has no gradient at its ends, where inputs such as black pixels often lie. So there the
    // clamp is wider by just under what rounding undoes, and the steps are counted from 1.
    double margin = grid->at_input ? 0.4375 : 0, first = grid->at_input ? 1 : 0;
    x = keras_rescale(b, x, gain, grid->zero - grid->lowest + grid->nudge + margin);
    x = relu(b, x, span + 2 * margin);
    if (grid->at_input)
        x = relu(b, keras_rescale(b, x, 1, first - margin), INFINITY);
    x = relu(b, round_between_barriers(b, x), INFINITY);
    return keras_rescale(b, x, grid->scale, grid->scale * (grid->lowest - grid->zero - first));
}

static Tensor power(Builder *b, Tensor x, double exponent) {
    if (exponent == 0)
        return keras_rescale(b, x, 0, 1);
    if (fabs(exponent) == 0.5)
        return version_3_function(b, x, exponent > 0 ? "sqrt" : "rsqrt");
    if (exponent != floor(exponent) || fabs(exponent) > 1 << 24)
        return named(b, keras_rescale(b, version_3_function(b, x, "log"), exponent, 0),
                     "exponential");
    if (exponent < 0)
        return version_3_function(b, power(b, x, -exponent), "reciprocal");
    if (exponent == 1)
        return x;
    Tensor root = power(b, x, floor(exponent / 2)),
           square = keras_binary(b, BINARY_MUL, root, root);
    return fmod(exponent, 2) == 0 ? square : keras_binary(b, BINARY_MUL, square, x);
}

const char *keras_activation_name(Activation activation, double alpha, double beta) {
    static const char *const NAMES[ACTIVATION_COUNT] = {
        [ACTIVATION_SIGMOID] = "sigmoid",   [ACTIVATION_TANH] = "tanh",
        [ACTIVATION_SILU] = "swish",        [ACTIVATION_GELU] = "gelu",
        [ACTIVATION_SELU] = "selu",         [ACTIVATION_SOFTPLUS] = "softplus",
        [ACTIVATION_SOFTSIGN] = "softsign", [ACTIVATION_MISH] = "mish",
        [ACTIVATION_EXP] = "exponential"};
    if (activation == ACTIVATION_CLAMP && beta == INFINITY)
        return alpha == 0 ? "relu" : alpha == -INFINITY ? "linear" : NULL;
    if (activation == ACTIVATION_CLAMP && alpha == 0 && beta == 6)
        return "relu6";
    return activation == ACTIVATION_ELU && alpha == 1 ? "elu" : NAMES[activation];
}

Tensor keras_activation(Builder *b, Tensor x, Activation activation, double alpha, double beta) {
    x = keras_settle(b, x);
    switch (activation) {
    case ACTIVATION_CLAMP: return clamp(b, x, alpha, beta);
    case ACTIVATION_LEAKY_RELU: return leaky_relu(b, x, alpha);
    case ACTIVATION_THRESHOLD:
        if (alpha >= 0)
            return keras_add(b, "ReLU", x, x.shape, "{sf}", "threshold", keras_real(b, alpha));
        return keras_binary(b, BINARY_MUL, x, keras_step(b, keras_rescale(b, x, 1, -alpha)));
    // Keras 2 and 3 give the names of these two to different functions.
    case ACTIVATION_HARD_SIGMOID: return relu(b, keras_rescale(b, x, alpha, beta), 1);
    case ACTIVATION_HARD_SWISH:
        return keras_binary(b, BINARY_MUL, x, relu(b, keras_rescale(b, x, alpha, beta), 1));
    case ACTIVATION_GELU_TANH: {
        double gain = sqrt(8 / M_PI);
        Tensor factor = keras_rescale(b, power(b, x, 2), gain * 0.044715, gain);
        return keras_binary(b, BINARY_MUL, x,
                            named(b, keras_binary(b, BINARY_MUL, x, factor), "sigmoid"));
    }
    case ACTIVATION_ELU:
        return keras_add(b, "ELU", x, x.shape, "{sf}", "alpha", keras_real(b, alpha));
    case ACTIVATION_ABS: return keras_binary(b, BINARY_MAX, x, negate(b, x));
    case ACTIVATION_LOG: return version_3_function(b, x, "log");
    case ACTIVATION_SQRT: return power(b, x, 0.5);
    case ACTIVATION_POWER: return power(b, x, alpha);
    case ACTIVATION_ERF: return version_3_function(b, x, "erf");
    case ACTIVATION_SIN: return version_3_function(b, x, "sin");
    case ACTIVATION_COS: return version_3_function(b, x, "cos");
    // The test gives Booleans, which a rescaling makes floats of.
    case ACTIVATION_IS_NAN:
        x = version_3_function(b, x, "isnan");
        return keras_add(b, "Rescaling", x, x.shape, "{sf sf}", "scale", 1.0, "offset", 0.0);
    case ACTIVATION_NAN_TO_NUM: return version_3_function(b, x, "nan_to_num");
    case ACTIVATION_FLOOR: return round_toward(b, x, -1);
    case ACTIVATION_CEIL: return round_toward(b, x, 1);
    case ACTIVATION_ROUND: return round_to_even(b, x);
    case ACTIVATION_SIGN: {
        Tensor positive = keras_step(b, x);
        return keras_binary(b, BINARY_SUB, positive, keras_step(b, negate(b, x)));
    }
    default: {
        const char *name = keras_activation_name(activation, alpha, beta);
        if (!name)
            keras_refuse(b, "is an activation that has no form in Keras");
        return name ? named(b, x, name) : x;
    }
    }
}
