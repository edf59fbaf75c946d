// One run from reset.
#include "emu/firmware/boot.h"

void attempt_stuck(Boot *boot, uint32_t address, const char *problem) {
    if (boot->attempt.outcome != OUTCOME_RUNNING)
        return;
    boot->attempt.outcome = OUTCOME_STUCK;
    boot->attempt.stuck_at = address;
    boot->attempt.problem = problem;
}

void attempt_note(Boot *boot, const char *text) {
    enum { MAX_NOTES = 24 };
    VEC_EACH (note, boot->attempt.notes) {
        if (strcmp(*note, text) == 0)
            return;
    }
    if (boot->attempt.notes.count < MAX_NOTES)
        VEC_PUSH(boot->arena, boot->attempt.notes, text);
}

static void see_new_code(Boot *boot, Block *block) {
    Attempt *attempt = &boot->attempt;
    attempt->blocks++;
    block->attempt = boot->attempts;
    block->idle_in = 0;
    pace_on_new_code(boot);
    boot->devices->epoch++;
}

// A core that never waits still lets the other run, though not while it has something locked.
static bool is_turn_over(Boot *boot) {
    enum { TURN_INSTRUCTIONS = 50000 };
    const Cpu *cpu = &boot->machine->cpu;
    const Block *latest = boot->attempt.latest;
    return boot->now - boot->attempt.turn_began > TURN_INSTRUCTIONS && cores_other_runs(cpu) &&
           !boot->devices->active && !boot->devices->rp2040.locks[cores_current(cpu)] &&
           latest->address >= RP2040_ROM_BYTES && !is_in_it_block(boot->machine);
}

static void follow_core_switch(Boot *boot) {
    Attempt *attempt = &boot->attempt;
    SystemRegisters leaving = system_registers(boot->machine), *coming = &attempt->other_core;
    uint32_t sp = (uint32_t)guest_register(boot->machine, THUMB_SP);
    set_system_registers(boot->machine, coming);
    guest_set_register(boot->machine, THUMB_SP, sp);
    *coming = leaving;
    boot->devices->active = system_registers(boot->machine).exception;
    attempt->previous = NULL;
    attempt->turn_began = boot->now;
    attempt->has_switched_cores = true;
    frames_switch_core(boot);
}

static Status wait(Boot *boot) {
    enum { SLEEP_INSTRUCTIONS = 256 };
    Machine *machine = boot->machine;
    unsigned core = cores_current(&machine->cpu);
    boot->now += SLEEP_INSTRUCTIONS;
    if (boot->attempt.latest)
        pace_review(boot, boot->attempt.latest, true);
    TRY(machine_handle(machine, HALT_WAIT));
    if (core != cores_current(&machine->cpu))
        follow_core_switch(boot);
    return STATUS_OK;
}

// Declining a block hands control to run_until_settled, which comes back to it.
static bool on_block(void *user, uint64_t address, unsigned bytes) {
    Boot *boot = user;
    Attempt *attempt = &boot->attempt;
    Block **recent = &boot->recent_blocks[address / 2 % BLOCK_SLOTS], *block = *recent;
    if (UNLIKELY(!block || block->address != address || block->end != address + bytes))
        block = *recent = block_at(boot, (uint32_t)address, bytes);
    bool is_new = block->attempt != boot->attempts;
    frames_follow(boot, block, is_new);
    attempt->previous = NULL;
    if (UNLIKELY(attempt->due))
        return false;
    if (UNLIKELY(is_new))
        see_new_code(boot, block);
    if (UNLIKELY(boot->now >= attempt->pace.next_review)) {
        pace_review(boot, block, false);
        if (is_turn_over(boot))
            return false;
    }
    if (UNLIKELY(attempt->outcome != OUTCOME_RUNNING) ||
        (UNLIKELY(boot->devices->may_be_pending) && exception_due(boot)))
        return false;
    attempt->previous = attempt->latest = block;
    block->ran_at = boot->now;
    block->caller = innermost(boot)->return_address;
    boot->now += block->instructions;
    attempt->pace.arithmetic += boot->devices->active ? 0 : block->arithmetic;
    if (boot->watcher && boot->watcher->on_block)
        boot->watcher->on_block(boot->watcher->user, address, bytes);
    return true;
}

// A service is followed like any function, so that what it returns can be remedied too.
static Status perform_service(Boot *boot) {
    enum { SERVICE_COST = 300 };
    static const Block RETURNING = {.ending = END_RETURN};
    Machine *machine = boot->machine;
    if (machine->cpu.pc == guest_exit_address(machine)) {
        attempt_stuck(boot, boot->reset, "returns from reset");
        return STATUS_OK;
    }
    frames_follow(boot, &(Block){.address = (uint32_t)machine->cpu.pc}, false);
    boot->attempt.due = NULL;
    boot->attempt.previous = &RETURNING;
    boot->now++;
    boot->overhead += SERVICE_COST;
    if (boot->now > boot->attempt.pace.next_review + 16 * REVIEW_INTERVAL)
        attempt_stuck(boot, (uint32_t)machine->cpu.pc, "runs where there is no code");
    return machine_handle(machine, HALT_SERVICE);
}

static Status handle(Boot *boot, Halt halt) {
    Attempt *attempt = &boot->attempt;
    switch (halt) {
    case HALT_STOP: attempt->outcome = OUTCOME_REACHED; return STATUS_OK;
    case HALT_WATCHER:
        if (attempt->due) {
            remedy_apply(boot, attempt->due);
            return STATUS_OK;
        }
        if (attempt->outcome == OUTCOME_RUNNING && is_turn_over(boot)) {
            cores_switch(&boot->machine->cpu);
            follow_core_switch(boot);
        }
        unsigned number = attempt->outcome == OUTCOME_RUNNING ? exception_due(boot) : 0;
        return number ? exception_enter(boot, number) : STATUS_OK;
    case HALT_WAIT: return wait(boot);
    case HALT_SYSTEM_CALL:
        if (exception_handler(boot, EXCEPTION_SVC))
            return exception_enter(boot, EXCEPTION_SVC);
        return machine_handle(boot->machine, halt);
    case HALT_SERVICE:
    case HALT_NO_CODE:
        return exception_is_returning(boot) ? exception_return(boot) : perform_service(boot);
    default: return machine_handle(boot->machine, halt);
    }
}

static Status run_until_settled(Boot *boot) {
    Machine *machine = boot->machine;
    while (boot->attempt.outcome == OUTCOME_RUNNING) {
        int64_t budget = INT64_MAX;
        Status status = handle(boot, engine_run(machine, boot->entry, 0, &budget));
        if (status != STATUS_FAILED) {
            TRY(status);
            continue;
        }
        attempt_stuck(boot, (uint32_t)machine->cpu.pc,
                      arena_printf(boot->arena, "fails (%.160s)", boot->job->failure.message));
        boot->attempt.has_failed = true;
    }
    return STATUS_OK;
}

static void keep_note(void *user, const char *text) {
    Boot *boot = user;
    attempt_note(boot, arena_printf(boot->arena, "%s", text));
}

static Status run_once(Boot *boot, const Remedy *remedies, uint64_t max_instructions) {
    enum { RESET_COST = 200000 };
    uint64_t now = boot->now;
    boot->attempts++;
    boot->overhead += RESET_COST;
    boot->attempt = (Attempt){.remedies = remedies,
                              .began = now,
                              .turn_began = now,
                              .deadline = now + max_instructions,
                              .pace.effort_at_review = boot_effort(boot)};
    pace_on_new_code(boot);
    for (size_t i = 0; i < MAX_TASKS; i++)
        boot->waiting_tasks[i].saved_at = 0;
    for (const Remedy *remedy = remedies; remedy; remedy = remedy->next)
        if (remedy->kind == REMEDY_MUTE)
            set_put(&boot->attempt.interrupts.muted, remedy->value, true);
    TRY(board_reset(boot));
    frames_push(boot, (Frame){.function = boot->reset, .sp = boot->initial_sp});
    return run_until_settled(boot);
}

Status attempt_run(Boot *boot, const Remedy *remedies, uint64_t max_instructions) {
    Machine *machine = boot->machine;
    machine->watcher = boot;
    machine->on_block = on_block;
    machine->on_write = pace_on_write;
    machine->on_note = keep_note;
    Status status = run_once(boot, remedies, max_instructions);
    machine->on_block = NULL;
    machine->on_write = NULL;
    machine->on_note = NULL;
    return status;
}
