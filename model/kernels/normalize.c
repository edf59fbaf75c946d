// Softmax and the norms, with their statistics in double precision.
#include "model/kernels/kernels.h"

static void integer_softmax(const Task *task, size_t length) {
    const Formula *formula = task->layer->program.formulas.items;
    uint64_t *row = NEW_ARRAY(task->scratch, uint64_t, length);
    uint64_t *results = NEW_ARRAY(task->scratch, uint64_t, formula->steps.count);
    const uint64_t *levels = results + formula->steps.count - length;
    for (size_t at = 0; at < task->count; at += length) {
        for (size_t i = 0; i < length; i++)
            row[i] = (uint64_t)llrint(task->source[at + i].real / formula->scale);
        formula_apply_row(formula, row, length, results);
        for (size_t i = 0; i < length; i++)
            task->result[at + i].real =
                (float)(((double)(int64_t)levels[i] - formula->offset) / formula->outer);
        task_poll(task);
    }
}

void kernel_softmax(const Task *task) {
    size_t length = (size_t)shape_last(task->source_shape);
    if (layer_is_integer_softmax(task->layer)) {
        integer_softmax(task, length);
        return;
    }
    for (size_t at = 0; at < task->count; at += length) {
        const Word *x = task->source + at;
        double highest = -INFINITY, sum = 0;
        for (size_t i = 0; i < length; i++)
            highest = MAX(x[i].real, highest);
        for (size_t i = 0; i < length; i++)
            sum += exp(x[i].real - highest);
        double log_sum = log(sum);
        for (size_t i = 0; i < length; i++) {
            double logarithm = x[i].real - highest - log_sum;
            task->result[at + i].real =
                (float)(task->layer->kind == LAYER_SOFTMAX ? exp(logarithm) : logarithm);
        }
    }
}

static void standardise(const Task *task, size_t first, size_t count, size_t stride) {
    const Word *x = task->source + first;
    double mean = 0, variance = 0;
    for (size_t i = 0; i < count; i++)
        mean += x[i * stride].real;
    mean /= (double)count;
    for (size_t i = 0; i < count; i++)
        variance += (x[i * stride].real - mean) * (x[i * stride].real - mean);
    double factor = 1 / sqrt(variance / (double)count + task->layer->epsilon);
    for (size_t i = 0; i < count; i++)
        task->result[first + i * stride].real = (float)((x[i * stride].real - mean) * factor);
}

void kernel_norm(const Task *task) {
    size_t channels = (size_t)shape_last(task->source_shape), rows = task->count / channels;
    if (task->layer->kind == LAYER_LAYER_NORM)
        for (size_t row = 0; row < rows; row++)
            standardise(task, row * channels, channels, 1);
    else
        for (size_t channel = 0; channel < channels; channel++)
            standardise(task, channel, rows, channels);
    const Word *scale = task_param(task, PARAM_SCALE), *shift = task_param(task, PARAM_SHIFT);
    for (size_t at = 0; at < task->count; at += channels) {
        if (scale)
            combine_row(BINARY_MUL, false, task->result + at, scale, 1, channels);
        if (shift)
            combine_row(BINARY_ADD, false, task->result + at, shift, 1, channels);
    }
}

static double sum_of_squares(const Word *x, int first, int end) {
    double sum = 0;
    for (int i = first; i < end; i++)
        sum += (double)x[i].real * x[i].real;
    return sum;
}

void kernel_l2_norm(const Task *task) {
    int length = shape_last(task->source_shape);
    for (size_t at = 0; at < task->count; at += (size_t)length) {
        const Word *x = task->source + at;
        double norm = sqrt(fmax(sum_of_squares(x, 0, length), task->layer->epsilon));
        for (int i = 0; i < length; i++)
            task->result[at + (size_t)i].real = (float)(x[i].real / norm);
    }
}

// An even window reaches further up than down, as in ONNX.
void kernel_lrn(const Task *task) {
    const Layer *layer = task->layer;
    int length = shape_last(task->source_shape), size = layer->window.size[1];
    for (size_t at = 0; at < task->count; at++) {
        int channel = (int)at % length, first = channel - (size - 1) / 2;
        double sum =
            sum_of_squares(task->source + at - channel, MAX(first, 0), MIN(first + size, length));
        task->result[at].real =
            (float)(task->source[at].real / pow(layer->epsilon + layer->alpha * sum, layer->beta));
        if (at % 4096 == 4095)
            task_poll(task);
    }
}
