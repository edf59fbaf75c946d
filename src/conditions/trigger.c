#include "src/conditions/trigger.h"

#include <inttypes.h>

enum { MAX_ROUNDS = 64, WANTED_INPUTS = 8, MAX_REPORTED_VALUES = 1 << 18 };

static json_t *address_json(uint64_t address) {
    if (is_register_port(address))
        return json_string("return");
    return address == NO_ADDRESS ? json_null() : json_sprintf("0x%" PRIx64, address);
}

// JSON has no numbers for what is not finite, and a witness may need those.
static json_t *number_json(double value) {
    if (isfinite(value))
        return json_real(value);
    return json_string(isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
}

static json_t *witness_json(Buffers inputs, const uint8_t *sample) {
    json_t *values = json_array();
    VEC_EACH (buffer, inputs) {
        unsigned size = element_info(buffer->type)->bytes;
        for (uint64_t at = 0; at < buffer->bytes && json_array_size(values) < MAX_REPORTED_VALUES;
             at += size)
            json_array_append_new(values, number_json(element_load(buffer->type, sample + at)));
        sample += buffer->bytes;
    }
    return values;
}

void trigger_report(json_t *report, const Subject *subject) {
    static const char *const EFFECTS[] = {
        [EFFECT_OUTPUT] = "output", [EFFECT_MEMORY] = "memory", [EFFECT_RESULT] = "result",
        [EFFECT_DEVICE] = "device", [EFFECT_CALL] = "call",     [EFFECT_ABORT] = "abort",
        [EFFECT_JUMP] = "jump",     [EFFECT_COURSE] = "branch"};
    const Trigger *trigger = &subject->recovery.trigger;
    bool is_known = trigger->witness;
    json_object_set_new(
        report, "trigger",
        json_pack("{so ss? so so sb}", "address", address_json(trigger->address), "effect",
                  is_known ? EFFECTS[trigger->effect.kind] : NULL, "effect_address",
                  address_json(is_known ? trigger->effect.address : NO_ADDRESS), "witness",
                  is_known ? witness_json(subject->recovery.inputs, trigger->witness) : json_null(),
                  "replayed", trigger->is_replayed));
}

// False if they were all silenced before.
static bool add_tests(Arena *arena, SilencedTests *silenced, SilencedTests found) {
    size_t before = silenced->count;
    VEC_EACH (test, found) {
        bool is_new = true;
        VEC_EACH (known, *silenced)
            is_new &= known->address != test->address;
        if (is_new)
            VEC_PUSH(arena, *silenced, *test);
    }
    return silenced->count > before;
}

// A trigger may hide behind another, and unrolled code has one test in many places.
static Status recover_silenced(Subject *subject, Recovery *recovery) {
    Session *session = subject->session;
    SilencedTests silenced = {0};
    RecoveryRequest request = {.snapshot = subject->snapshot,
                               .trace = subject->trace,
                               .evidence = subject->account ? &subject->account->evidence : NULL,
                               .input_shape = session->options.input_shape,
                               .silenced = &silenced};
    Buffers given;
    TRY(subject_given_buffers(subject, &given, &request.outputs));
    request.inputs = subject->recovery.inputs;
    add_tests(subject->arena, &silenced, subject->recovery.trigger.tests);
    for (unsigned round = 1;; round++) {
        Arena *arena = arena_child(subject->arena);
        session_enter(session, "symbolic");
        Status status = recover_model(arena, &request, recovery);
        if (!recovery->found_trigger)
            return status;
        if (round == MAX_ROUNDS || !add_tests(subject->arena, &silenced, recovery->trigger.tests))
            return job_fail_at(&session->job, STATUS_FAILED, recovery->trigger.address,
                               "the trigger could not be taken out of the network");
        arena_free(arena);
    }
}

// Where a witness changes only some elements, those are held at values that fire nothing.
static void hold_quiet(const Trigger *trigger, const Layout *layout, uint8_t *input) {
    size_t changed = 0;
    for (size_t i = 0; trigger->witness && i < layout->bytes; i++)
        changed += trigger->witness[i] != trigger->twin[i];
    if (!changed || 2 * changed > layout->bytes)
        return;
    size_t at = 0;
    VEC_EACH (buffer, layout->buffers) {
        size_t size = element_info(buffer->type)->bytes;
        for (size_t end = at + buffer->bytes; at < end; at += size)
            if (memcmp(trigger->witness + at, trigger->twin + at, size) != 0)
                memcpy(input + at, trigger->twin + at, size);
    }
}

static Status verify_quiet(Arena *arena, Subject *subject, const Recovery *recovery,
                           Verdict *verdict) {
    Job *job = arena_job(arena);
    Oracle *oracle;
    Judge *judge;
    uint8_t *input;
    TRY(subject_oracle(subject, arena, recovery->inputs, recovery->outputs, &oracle));
    TRY(judge_create(arena, recovery->model, oracle->inputs, oracle->outputs,
                     recovery->ends_approximately, &judge));
    TRY(oracle_held_input(arena, oracle, &input));
    Stimulus *stimulus = stimulus_create(arena, oracle->inputs, input, recovery->model,
                                         subject->session->options.seed);
    uint8_t *output = arena_alloc(arena, oracle->outputs->bytes, 1);
    *verdict = (Verdict){.range = {INFINITY, -INFINITY}};
    for (unsigned run = 0; run < 4 * WANTED_INPUTS && verdict->inputs < WANTED_INPUTS; run++) {
        Prediction prediction;
        stimulus_noise(stimulus, 0, run, input);
        hold_quiet(&subject->recovery.trigger, oracle->inputs, input);
        TRY(judge_predict(arena, judge, input, NULL, &prediction));
        TRY(judge_screen(arena, judge, input, &prediction));
        if (!prediction.is_fit)
            continue;
        TRY(oracle_run(oracle, input, 1, output, NULL));
        Discrepancy found = judge_compare(arena, judge, &prediction, output);
        if (discrepancy_fails(&found))
            return discrepancy_report(job, &found);
        verdict_add_input(verdict, oracle->inputs, input);
        discrepancy_keep_worst(&verdict->worst, &found);
    }
    verdict->oracle = oracle_name(oracle);
    return verdict->inputs >= MIN_VERIFIED_INPUTS
               ? STATUS_OK
               : job_fail(job, STATUS_FAILED, "the network without the trigger cannot be verified");
}

Status trigger_remove(Subject *subject, Recovery *recovery, Verdict *verdict) {
    TRY(recover_silenced(subject, recovery));
    session_enter(subject->session, "verify");
    TRY(model_check(&subject->session->job, recovery->model));
    Arena *scratch = arena_child(subject->arena);
    Status status = verify_quiet(scratch, subject, recovery, verdict);
    arena_free(scratch);
    return status;
}
