#include "src/verify/file.h"

#include "model/describe.h"
#include "model/edit.h"
#include "src/verify/judge.h"
#include "src/verify/stimulus.h"

// The multiply-adds that may be spent, and what a layer's value costs beside one.
#define BUDGET 5e8
#define VALUE_COST 30.0
// The step is a rounded float, so two neighbours may be a little more than it apart.
#define MOST_STEPS 1.001

typedef struct {
    const Model *written;
    const char *runtime;
    const Layout *inputs, *outputs;
    Judge *judge;
    bool is_quantized;
    double most_steps;
} Check;

static size_t affordable_inputs(const Check *check) {
    double cost = (double)model_multiply_adds(check->written);
    VEC_EACH (layer, check->written->layers)
        cost += VALUE_COST * (double)shape_count(layer->shape);
    // Rounding goes wrong on few values, and a float layer on all.
    return (size_t)(check->is_quantized ? fmin(fmax(BUDGET / cost, 2), 2 * SCALE_COUNT)
                                        : fmin(fmax(BUDGET / cost, 1), 3));
}

static Status run_written(Arena *arena, const Check *check, const uint8_t *input, double *values) {
    const Layout *inputs = layout_of_inputs(arena, check->written);
    const Layout *outputs = layout_of_outputs(arena, check->written);
    if (inputs->values != check->inputs->values || outputs->values != check->outputs->values)
        return job_fail(arena_job(arena), STATUS_FAILED,
                        "the %s file would have other inputs or outputs than the model",
                        check->runtime);
    double *numbers = NEW_ARRAY(arena, double, inputs->values);
    uint8_t *floats = NEW_ARRAY(arena, uint8_t, inputs->bytes);
    uint8_t *output = NEW_ARRAY(arena, uint8_t, outputs->bytes);
    layout_load(check->inputs, input, numbers);
    layout_store(inputs, floats, numbers);
    TRY(evaluate_sample(arena, check->written, floats, output, NULL));
    layout_load(outputs, output, values);
    return STATUS_OK;
}

// The first value that is too far from the prediction, or SIZE_MAX.
static size_t first_wrong(const Check *check, const Prediction *wanted, const double *values) {
    for (size_t buffer = 0, i = 0; buffer < check->outputs->buffers.count; buffer++) {
        Rule rule = judge_rule(check->judge, i);
        double share = rule == RULE_PROBABILITY ? 1 : wanted->units[buffer];
        double allowed = share * (rule >= RULE_FLOAT ? LOOSEST_TOLERANCE : check->most_steps);
        for (size_t end = i + check->outputs->described[buffer].values; i < end; i++) {
            double resolution = 0x1p-23 * fabs(wanted->values[i]);
            if (!(fabs(values[i] - wanted->values[i]) <= fmax(allowed, resolution)))
                return i;
        }
    }
    return SIZE_MAX;
}

static Status check_input(Arena *arena, const Check *check, const uint8_t *input) {
    Prediction wanted;
    double *values = NEW_ARRAY(arena, double, check->outputs->values);
    TRY(judge_predict(arena, check->judge, input, NULL, &wanted));
    TRY(run_written(arena, check, input, values));
    size_t wrong = first_wrong(check, &wanted, values);
    if (wrong == SIZE_MAX)
        return STATUS_OK;
    // An input on which the model itself is mostly rounding error shows nothing.
    TRY(judge_screen(arena, check->judge, input, &wanted));
    if (!wanted.is_fit)
        return STATUS_OK;
    Job *job = arena_job(arena);
    job_fail(job, STATUS_FAILED,
             "the %s file would not compute the network: output %zu is %.9g there, and %.9g in "
             "the verified model",
             check->runtime, wrong, values[wrong], wanted.values[wrong]);
    return check->is_quantized
               ? job_hint(job, "--dequantize writes the plain float network, which does not round")
               : STATUS_FAILED;
}

Status verify_file(Arena *scratch, const Model *model, const Model *written, const char *runtime,
                   uint64_t seed) {
    Check check = {.written = written,
                   .runtime = runtime,
                   .inputs = layout_of_inputs(scratch, model),
                   .outputs = layout_of_outputs(scratch, model),
                   .is_quantized = model_is_quantized(model),
                   .most_steps = MOST_STEPS};
    // A file has a true softmax in place of the binary's.
    VEC_EACH (layer, model->layers)
        if (layer_is_integer_softmax(layer))
            check.most_steps = fmax(check.most_steps, MOST_STEPS * layer->alpha);
    TRY(judge_create(scratch, model, check.inputs, check.outputs, false, &check.judge));
    uint8_t *input = NEW_ARRAY(scratch, uint8_t, check.inputs->bytes);
    Stimulus *stimulus = stimulus_create(scratch, check.inputs, input, model, seed);
    for (unsigned turn = 0, count = (unsigned)affordable_inputs(&check); turn < count; turn++) {
        Arena *arena = arena_child(scratch);
        stimulus_noise(stimulus, (int)(turn % SCALE_COUNT), turn, input);
        TRY(check_input(arena, &check, input));
        arena_free(arena);
    }
    return STATUS_OK;
}
