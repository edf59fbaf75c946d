// The operator table. A new operator is a row here, a rule in check.c and a kernel.
#ifndef MODEL_OPERATORS_H
#define MODEL_OPERATORS_H

#include "model/model.h"

typedef enum {
    TYPES_FLOAT, // the layer and its sources are floats
    TYPES_ALIKE, // all are floats, or all are integers
    TYPES_OWN,   // the operator's rule decides
} TypeRule;

enum { MAX_SOURCES = 1 << 16 };

// Kind, name, fewest and most sources, types, rule, kernel, and the names of the parameters.
#define OPERATORS(X)                                                                               \
    X(INPUT, "input", 0, 0, OWN, given, nothing, NULL)                                             \
    X(CONSTANT, "constant", 0, 0, OWN, constant, constant, "values")                               \
    X(CONV, "conv", 1, 1, ALIKE, conv, conv, "kernel", "bias")                                     \
    X(CONV_TRANSPOSE, "conv_transpose", 1, 1, ALIKE, conv_transpose, conv, "kernel", "bias")       \
    X(DENSE, "dense", 1, 1, ALIKE, dense, dense, "kernel", "bias")                                 \
    X(MAX_POOL, "max_pool", 1, 1, ALIKE, pool, pool, NULL)                                         \
    X(AVERAGE_POOL, "average_pool", 1, 1, ALIKE, pool, pool, NULL)                                 \
    X(REDUCE, "reduce", 1, 1, OWN, reduce, reduce, NULL)                                           \
    X(BINARY, "binary", 2, 2, ALIKE, binary, binary, NULL)                                         \
    X(MATMUL, "matmul", 2, 2, ALIKE, matmul, matmul, NULL)                                         \
    X(CONCATENATE, "concatenate", 1, MAX_SOURCES, ALIKE, concatenate, concatenate, NULL)           \
    X(RESHAPE, "reshape", 1, 1, ALIKE, reshape, reshape, NULL)                                     \
    X(TRANSPOSE, "transpose", 1, 1, ALIKE, transpose, transpose, NULL)                             \
    X(SLICE, "slice", 1, 1, ALIKE, slice, slice, NULL)                                             \
    X(PAD, "pad", 1, 1, ALIKE, pad, pad, NULL)                                                     \
    X(GATHER, "gather", 1, 1, ALIKE, gather, gather, NULL)                                         \
    X(RESIZE, "resize", 1, 1, ALIKE, resize, resize, NULL)                                         \
    X(AFFINE, "affine", 1, 1, ALIKE, broadcast, affine, "scale", "shift")                          \
    X(ACTIVATION, "activation", 1, 1, ALIKE, activation, activation, NULL)                         \
    X(PRELU, "prelu", 1, 1, FLOAT, prelu, prelu, "slopes")                                         \
    X(SOFTMAX, "softmax", 1, 1, FLOAT, softmax, softmax, NULL)                                     \
    X(LOG_SOFTMAX, "log_softmax", 1, 1, FLOAT, same, softmax, NULL)                                \
    X(LAYER_NORM, "layer_norm", 1, 1, FLOAT, norm, norm, "scale", "shift")                         \
    X(L2_NORM, "l2_norm", 1, 1, FLOAT, same, l2_norm, NULL)                                        \
    X(LRN, "lrn", 1, 1, FLOAT, lrn, lrn, NULL)                                                     \
    X(INSTANCE_NORM, "instance_norm", 1, 1, FLOAT, norm, norm, "scale", "shift")                   \
    X(EMBEDDING, "embedding", 1, 1, OWN, embedding, embedding, "embeddings")                       \
    X(RNN, "rnn", 1, 2, FLOAT, recurrent, recurrent, "kernel", "bias", "recurrent_kernel")         \
    X(LSTM, "lstm", 1, 3, FLOAT, recurrent, recurrent, "kernel", "bias", "recurrent_kernel")       \
    X(GRU, "gru", 1, 2, FLOAT, recurrent, recurrent, "kernel", "bias", "recurrent_kernel")         \
    X(PROGRAM, "program", 1, 1, OWN, program, program, NULL)

// How many blocks of H columns a recurrent layer's kernels have.
static inline int recurrent_gates(LayerKind kind) {
    return kind == LAYER_LSTM ? 4 : kind == LAYER_GRU ? 3 : 1;
}

static inline bool reduction_gives_index(Reduction reduction) {
    return reduction == REDUCE_ARGMAX || reduction == REDUCE_ARGMIN;
}

#endif
