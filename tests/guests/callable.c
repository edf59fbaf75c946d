// A library that needs setting up, and entries that take sizes.
#include <stdlib.h>

typedef struct {
    int bias;
    float gain;
} State;

State *create(int bias, const float *gain) {
    State *state = malloc(sizeof *state);
    *state = (State){bias, *gain};
    return state;
}

__attribute__((noipa)) int network(const State *state, const float *samples) {
    return (int)(5 * state->gain) + state->bias;
}

// Silence is not worth the network's time.
int process(const State *state, const float *samples) {
    float energy = 0;
    for (int i = 0; i < 16; i++)
        energy += samples[i] * samples[i];
    return energy > 1000 ? network(state, samples) + 1 : 0;
}

static inline int layer(const float *in, long rows, long *late, const float *gain) {
    volatile float *hidden = malloc((size_t)rows * 16 * sizeof(float));
    for (long i = 0; i < 16 * rows; i++)
        hidden[i] = in[i];
    *late = (long)(hidden[0] * *gain);
    return 100 + (int)rows;
}

int takes_sizes(long *late, long unused, const float *in, long a, long b, long c, long d, long e,
                long f, long rows, const float *gain) {
    return layer(in, rows, late, gain);
}

// Its count is the fourth argument, where a pointer's low half is 0 or negative.
int takes_count(const float *in, volatile float *out, long unused, int rows) {
    int count = 0;
    for (; count < 16 * rows; count++)
        out[count] = in[count];
    return count;
}

typedef struct {
    float *allocated, *aligned;
    long offset, sizes[4];
} Tensor;

int takes_tensor(long *late, const Tensor *in) {
    return layer(in->aligned, in->sizes[3], late, in->allocated);
}

int takes_flag(_Bool is_training) {
    static volatile int steps;
    for (int i = 0; is_training && i < 100; i++)
        steps++;
    return steps;
}
