// Operators that only move values.
#include "model/kernels/kernels.h"

Layout layout_of(Shape shape) {
    Layout layout = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] > 1)
            layout.strides[axis] = (ptrdiff_t)shape_span(shape, axis + 1, shape.rank);
    return layout;
}

ptrdiff_t layout_offset(const Layout *layout, Shape shape, size_t index) {
    ptrdiff_t offset = layout->start;
    uint32_t rest = (uint32_t)index;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        offset += layout->strides[axis] * (ptrdiff_t)(rest % (uint32_t)shape.dims[axis]);
        rest /= (uint32_t)shape.dims[axis];
    }
    return offset;
}

static void read_through(const Task *task, const Layout *layout) {
    Shape shape = task->layer->shape;
    ptrdiff_t length = shape_last(shape), stride = layout->strides[shape.rank - 1];
    for (size_t at = 0; at < task->count; at += (size_t)length) {
        const Word *row = task->source + layout_offset(layout, shape, at);
        for (ptrdiff_t i = 0; i < length; i++)
            task->result[at + (size_t)i] = row[i * stride];
    }
}

void kernel_constant(const Task *task) {
    memcpy(task->result, task_param(task, 0), task->count * sizeof(Word));
}

void kernel_reshape(const Task *task) {
    memcpy(task->result, task->source, task->count * sizeof(Word));
}

void kernel_concatenate(const Task *task) {
    const Layer *layer = task->layer;
    size_t outer = shape_span(layer->shape, 0, layer->axis), stride = task->count / outer;
    Word *to = task->result;
    for (size_t which = 0; which < layer->sources.count; which++) {
        size_t length = shape_count(layer_source(task->model, layer, which)->shape) / outer;
        for (size_t i = 0; i < outer; i++)
            memcpy(to + i * stride, task_source(task, which) + i * length, length * sizeof(Word));
        to += length;
    }
}

void kernel_transpose(const Task *task) {
    Layout source = layout_of(task->source_shape), layout = {0};
    for (int axis = 0; axis < task->source_shape.rank; axis++)
        layout.strides[axis] = source.strides[task->layer->permutation[axis]];
    read_through(task, &layout);
}

void kernel_slice(const Task *task) {
    Layout layout = layout_of(task->source_shape);
    for (int axis = 0; axis < task->source_shape.rank; axis++) {
        layout.start += layout.strides[axis] * task->layer->begin[axis];
        layout.strides[axis] *= task->layer->step[axis];
    }
    read_through(task, &layout);
}

void kernel_pad(const Task *task) {
    Word padding = word_from(task->integer, task->layer->pad_value);
    for (size_t i = 0; i < task->count; i++)
        task->result[i] = padding;
    Shape source = task->source_shape;
    Layout layout = layout_of(task->layer->shape);
    for (int axis = 0; axis < source.rank; axis++)
        layout.start += layout.strides[axis] * task->layer->begin[axis];
    size_t length = (size_t)shape_last(source), count = shape_count(source);
    for (size_t at = 0; at < count; at += length)
        memcpy(task->result + layout_offset(&layout, source, at), task->source + at,
               length * sizeof(Word));
}

void kernel_gather(const Task *task) {
    Word padding = word_from(task->integer, task->layer->pad_value);
    const int32_t *indices = task->layer->indices;
    for (size_t i = 0; i < task->count; i++)
        task->result[i] = indices[i] < 0 ? padding : task->source[indices[i]];
}

// An index outside the table gives the nearest entry.
void kernel_embedding(const Task *task) {
    const int *dims = task->layer->params[0].shape.dims;
    size_t width = (size_t)dims[1];
    bool integers = layer_is_integer(layer_source(task->model, task->layer, 0));
    for (size_t i = 0; i < task->count / width; i++) {
        size_t entry = (size_t)saturate(word_value(integers, task->source[i]), 0, dims[0] - 1);
        memcpy(task->result + i * width, task_param(task, 0) + entry * width, width * sizeof(Word));
    }
}
