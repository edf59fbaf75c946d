// The functions of one element: activations and formulas.
#include "model/model.h"

#include <float.h>

static double clamp(double x, double lowest, double highest) {
    return x < lowest ? lowest : x > highest ? highest : x;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

double activation_apply(Activation activation, double alpha, double beta, double x) {
    switch (activation) {
    case ACTIVATION_CLAMP: return clamp(x, alpha, beta);
    case ACTIVATION_LEAKY_RELU: return x > 0 ? x : alpha * x;
    case ACTIVATION_THRESHOLD: return x > alpha ? x : 0;
    case ACTIVATION_SIGMOID: return sigmoid(x);
    case ACTIVATION_TANH: return tanh(x);
    case ACTIVATION_HARD_SIGMOID: return clamp(alpha * x + beta, 0, 1);
    case ACTIVATION_HARD_SWISH: return x * clamp(alpha * x + beta, 0, 1);
    case ACTIVATION_SILU: return x * sigmoid(x);
    case ACTIVATION_GELU: return 0.5 * x * erfc(-x * M_SQRT1_2);
    case ACTIVATION_GELU_TANH: return x * sigmoid(sqrt(8 / M_PI) * (x + 0.044715 * x * x * x));
    case ACTIVATION_ELU: return x > 0 ? x : alpha * expm1(x);
    case ACTIVATION_SELU: return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * expm1(x));
    case ACTIVATION_SOFTPLUS: return softplus(x);
    case ACTIVATION_SOFTSIGN: return x / (1 + fabs(x));
    case ACTIVATION_MISH: return x * tanh(softplus(x));
    case ACTIVATION_ABS: return fabs(x);
    case ACTIVATION_EXP: return exp(x);
    case ACTIVATION_LOG: return log(x);
    case ACTIVATION_SQRT: return sqrt(x);
    case ACTIVATION_POWER: return pow(x, alpha);
    case ACTIVATION_ERF: return erf(x);
    case ACTIVATION_SIN: return sin(x);
    case ACTIVATION_COS: return cos(x);
    case ACTIVATION_FLOOR: return floor(x);
    case ACTIVATION_CEIL: return ceil(x);
    case ACTIVATION_ROUND: return nearbyint(x);
    case ACTIVATION_SIGN: return (x > 0) - (x < 0);
    case ACTIVATION_IS_NAN: return isnan(x) ? 1 : 0;
    case ACTIVATION_NAN_TO_NUM: return isnan(x) ? 0 : clamp(x, -FLT_MAX, FLT_MAX);
    default: return NAN;
    }
}

static uint64_t apply_operation(const Step *step, const uint64_t *results) {
    unsigned operands = scalar_info(step->code)->operands;
    uint64_t mask = size_mask(step->code == OP_SELECT ? step->size : step->from);
    uint64_t b = operands > 1 ? results[step->b] & mask : 0;
    uint64_t c = operands > 2 ? results[step->c] & size_mask(step->from) : 0;
    return scalar_apply(step->code, step->size, step->from, results[step->a] & mask, b, c);
}

void formula_apply_row(const Formula *formula, const uint64_t *row, size_t length,
                       uint64_t *results) {
    uint64_t result;
    for (size_t i = 0; i < formula->steps.count; i++) {
        const Step *step = &formula->steps.items[i];
        switch (step->code) {
        case STEP_INPUT: result = row[MIN(step->constant, length - 1)]; break;
        case STEP_CONSTANT: result = step->constant; break;
        case STEP_TABLE: {
            uint64_t index = results[step->a];
            result = index < step->b ? formula->tables.items[step->constant + index] : 0;
            break;
        }
        default: result = apply_operation(step, results);
        }
        results[i] = result;
    }
}

uint64_t formula_apply(const Formula *formula, uint64_t input, uint64_t *scratch_per_step) {
    formula_apply_row(formula, &input, 1, scratch_per_step);
    return formula->steps.count ? scratch_per_step[formula->steps.count - 1] : input;
}
