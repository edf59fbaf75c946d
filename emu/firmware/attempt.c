// One run of the firmware under a plan.
#include "emu/firmware/boot.h"
#include "emu/lineage/follow.h"

enum { CONVINCING_ARITHMETIC = 24 };

void attempt_stuck(Boot *boot, uint32_t address, const char *problem) {
    if (boot->attempt.outcome != OUTCOME_RUNNING)
        return;
    boot->attempt.outcome = OUTCOME_STUCK;
    boot->attempt.stuck_at = address;
    boot->attempt.problem = problem;
}

void attempt_note(Boot *boot, const char *text) {
    enum { MAX_NOTES = 64 };
    VEC_EACH (note, boot->notes)
        if (strcmp(*note, text) == 0)
            return;
    if (boot->notes.count < MAX_NOTES)
        VEC_PUSH(boot->arena, boot->notes, text);
}

// Every run pauses at the same moments, whether or not it takes checkpoints.
static bool pauses(Boot *boot) {
    enum { PAUSE_EFFORT = 400000 };
    Attempt *attempt = &boot->attempt;
    uint64_t effort = attempt_moment(attempt).effort;
    bool is_first = attempt->blocks && !attempt->pace.effort_at_pause;
    if ((!is_first && effort - attempt->pace.effort_at_pause < PAUSE_EFFORT) ||
        is_in_it_block(boot->machine))
        return false;
    attempt->pace.effort_at_pause = effort;
    return attempt->is_pausing = true;
}

static void see_new_code(Boot *boot, Block *block) {
    Attempt *attempt = &boot->attempt;
    attempt->blocks++;
    attempt->task.blocks += !boot->devices->active;
    block->visit = (Visit){.has_run = true, .first_at = attempt->now};
    pace_on_new_code(boot);
    boot->devices->epoch++;
    if (boot->devices->is_probed)
        attempt->probed_at = attempt->now;
    boot->devices->is_probed = false;
}

// A core that never waits still lets the other run, though not while it has something locked.
static bool is_turn_over(Boot *boot) {
    enum { POLLING_TURN = 20000, COMPUTING_TURN = 500000 };
    const Cpu *cpu = &boot->machine->cpu;
    const Attempt *attempt = &boot->attempt;
    uint64_t turn = attempt->task.computes ? COMPUTING_TURN : POLLING_TURN;
    return attempt->now - attempt->turn_began > turn && cores_other_runs(cpu) &&
           !boot->devices->active && !boot->devices->rp2040.locks[cores_current(cpu)] &&
           attempt->latest->address >= RP2040_ROM_BYTES && !is_in_it_block(boot->machine);
}

// What firmware reaches unaided is where it means to be. After a remedy it may have got there with
// nothing set up, and then soon fails or returns.
static void follow_trial(Boot *boot, const Block *block) {
    Attempt *attempt = &boot->attempt;
    Trial *trial = &attempt->trial;
    if (!trial->depth) {
        *trial = (Trial){attempt->task.depth, boot->devices->active, 0, attempt->now};
        attempt->first_arrival = MIN(attempt->first_arrival, attempt->now);
    }
    trial->arithmetic += trial->exception == boot->devices->active ? block->arithmetic : 0;
    if (!boot->run.plan.count || trial->arithmetic >= CONVINCING_ARITHMETIC)
        attempt->outcome = OUTCOME_REACHED;
}

// A kernel's arithmetic may be in helpers that the survey has seen long before.
static void look_for_unseen_work(Boot *boot, const Block *block) {
    enum { MAX_LEVEL = 3, WORTH_SHOWING = 2 * CONVINCING_ARITHMETIC };
    Attempt *attempt = &boot->attempt;
    Frame *frame = innermost(boot);
    if (!block->is_seen && block->visit.ran_at >= frame->since && block->visit.ran_at)
        frame->unseen_level = 1;
    if (!block->is_seen || (frame->unseen_level && frame->unseen_level <= MAX_LEVEL))
        attempt->unseen_arithmetic += block->arithmetic;
    if (attempt->unseen_arithmetic >= WORTH_SHOWING && boot->run.mode == RUN_SEARCHING)
        attempt->outcome = OUTCOME_REACHED;
}

static void record_visit(Boot *boot, Block *block) {
    Attempt *attempt = &boot->attempt;
    Visit *visit = &block->visit;
    Frame *frame = innermost(boot);
    visit->in_handler = boot->devices->active;
    if (!visit->in_handler) {
        attempt->pace.loop_blocks += visit->ran_at < attempt->pace.progress.time;
        attempt->pace.loop_loads |= block->loads_variable;
        attempt->pace.old_blocks += visit->ran_at < attempt->pace.new_code.time;
        attempt->pace.arithmetic += block->arithmetic;
    }
    attempt->previous = attempt->latest = block;
    visit->ran_at = frame->block_at = attempt->now;
    visit->caller = frame->return_address;
    visit->depth = (uint8_t)attempt->task.depth;
    visit->task = attempt->task.number;
    frame->block = block;
    frame->is_system |= block->is_system;
    frame->is_beneath_goal |= block->holds_goal;
    attempt->now += block->instructions;
}

// Declining a block hands control to run_until_settled, which comes back to it.
static bool on_block(void *user, uint64_t address, unsigned bytes) {
    Boot *boot = user;
    Attempt *attempt = &boot->attempt;
    Block **recent = &boot->recent_blocks[site_slot(address)], *block = *recent;
    if (UNLIKELY(!block || block->address != address || block->end != address + bytes))
        block = *recent = block_at(boot, (uint32_t)address, bytes);
    bool is_new = !block->visit.has_run;
    frames_follow(boot, block, is_new);
    attempt->previous = NULL;
    if (UNLIKELY(boot->sites[site_slot(address)]) && !attempt->due)
        attempt->due = remedy_for_block(boot, block);
    if (UNLIKELY(attempt->due) || (UNLIKELY(is_new) && pauses(boot)))
        return false;
    if (UNLIKELY(is_new))
        see_new_code(boot, block);
    if (UNLIKELY(attempt->now >= attempt->pace.next_review)) {
        pace_review(boot, block, false);
        if (is_turn_over(boot))
            return false;
    }
    if (UNLIKELY(attempt->outcome != OUTCOME_RUNNING) ||
        (UNLIKELY(boot->devices->may_be_pending) && exception_due(boot)))
        return false;
    if (UNLIKELY(attempt->now >= boot->run.until)) {
        attempt->outcome = OUTCOME_ENDED;
        return false;
    }
    if (UNLIKELY(block->calls_non_secure) && attempt->gate != block->end - 2) {
        attempt->gate = block->end - 2;
        return false;
    }
    if (boot->is_survey)
        look_for_unseen_work(boot, block);
    else if (UNLIKELY(block->holds_goal || attempt->trial.depth) && boot->run.mode == RUN_SEARCHING)
        follow_trial(boot, block);
    record_visit(boot, block);
    if (boot->run.mode == RUN_WATCHED && lineage_is_over(boot->lineage))
        attempt->outcome = OUTCOME_ENDED;
    return true;
}

// A service is followed like any function, so that what it returns can be remedied too.
static Status perform_service(Boot *boot) {
    enum { SERVICE_COST = 300 };
    static const Block RETURNING = {.ending = END_RETURN};
    Machine *machine = boot->machine;
    Attempt *attempt = &boot->attempt;
    if (machine->cpu.pc == guest_exit_address(machine)) {
        if (attempt->caller_depth)
            remedy_end_call(boot);
        else
            attempt_stuck(boot, boot->reset, "returns from reset");
        return STATUS_OK;
    }
    frames_follow(boot, &(Block){.address = (uint32_t)machine->cpu.pc}, false);
    attempt->due = NULL;
    attempt->previous = (Block *)&RETURNING;
    attempt->now++;
    attempt->overhead += SERVICE_COST;
    if (attempt->now > attempt->pace.next_review + 16 * REVIEW_INTERVAL)
        attempt_stuck(boot, (uint32_t)machine->cpu.pc, "runs where there is no code");
    return machine_handle(machine, HALT_SERVICE);
}

static void follow_core_switch(Boot *boot) {
    Attempt *attempt = &boot->attempt;
    SystemRegisters leaving = system_registers(boot->machine), *coming = &attempt->other_core;
    uint32_t sp = (uint32_t)guest_register(boot->machine, THUMB_SP);
    set_system_registers(boot->machine, coming);
    guest_set_register(boot->machine, THUMB_SP, sp);
    boot->devices->active = coming->exception;
    *coming = leaving;
    attempt->previous = NULL;
    attempt->turn_began = attempt->now;
    attempt->has_switched_cores = true;
    frames_switch_core(boot);
}

static Status wait_for_event(Boot *boot) {
    enum { SLEEP_INSTRUCTIONS = 256 };
    Machine *machine = boot->machine;
    unsigned core = cores_current(&machine->cpu);
    boot->attempt.task.sleeps = boot->attempt.interrupts.switches;
    boot->attempt.now += SLEEP_INSTRUCTIONS;
    // A core that waits for the other is not idle.
    bool lends = cores_other_runs(&machine->cpu) &&
                 boot->attempt.now - boot->attempt.turn_began > 4 * SLEEP_INSTRUCTIONS;
    if (boot->attempt.latest)
        pace_review(boot, boot->attempt.latest, !lends && !boot->attempt.has_just_lent);
    boot->attempt.has_just_lent = lends;
    TRY(machine_handle(machine, HALT_WAIT));
    if (core != cores_current(&machine->cpu))
        follow_core_switch(boot);
    return STATUS_OK;
}

// The reset code may load the stack pointer anew, and Unicorn does not ignore its low bits.
static void align_stack(Boot *boot) {
    SystemRegisters system = system_registers(boot->machine);
    if (boot->attempt.blocks != 1)
        return;
    system.main_sp &= ~3U;
    set_system_registers(boot->machine, &system);
    innermost(boot)->sp &= ~3U;
}

static Status handle_declined(Boot *boot) {
    Attempt *attempt = &boot->attempt;
    if (attempt->due) {
        remedy_apply(boot, attempt->due);
        return STATUS_OK;
    }
    if (attempt->outcome != OUTCOME_RUNNING || attempt->gate)
        return STATUS_OK;
    if (attempt->is_pausing) {
        attempt->is_pausing = false;
        align_stack(boot);
        checkpoint_pause(boot);
        return STATUS_OK;
    }
    if (is_turn_over(boot)) {
        cores_switch(&boot->machine->cpu);
        follow_core_switch(boot);
    }
    unsigned number = exception_due(boot);
    return number ? exception_enter(boot, number) : STATUS_OK;
}

static Status handle(Boot *boot, Halt halt) {
    switch (halt) {
    case HALT_STOP:
        if (boot->attempt.gate)
            trustzone_call(boot);
        else
            boot->attempt.outcome = OUTCOME_REACHED;
        boot->attempt.gate = 0;
        return STATUS_OK;
    case HALT_WATCHER: return handle_declined(boot);
    case HALT_WAIT: return wait_for_event(boot);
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

static Status run_until_settled(Boot *boot, uint64_t stop) {
    Machine *machine = boot->machine;
    while (boot->attempt.outcome == OUTCOME_RUNNING) {
        int64_t budget = INT64_MAX;
        Status status = handle(
            boot, engine_run(machine, boot->attempt.gate ? boot->attempt.gate : stop, 0, &budget));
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
    if (boot->run.mode == RUN_FINAL)
        attempt_note(boot, arena_printf(boot->arena, "%s", text));
}

// The survey may have seen it since.
static void forget_unseen(Attempt *attempt) {
    attempt->unseen_arithmetic = 0;
    for (size_t i = 0; i <= MAX_TASKS; i++) {
        Task *task = i ? &attempt->waiting_tasks[i - 1] : &attempt->task;
        for (unsigned k = 0; k < task->depth; k++)
            task->frames[k].unseen_level = 0;
    }
}

static Status begin(Boot *boot) {
    const Run *run = &boot->run;
    boot->attempts++;
    boot->notes.count = 0;
    map_clear(&boot->applied);
    memset(boot->sites, 0, sizeof boot->sites);
    for (size_t i = 0; i < run->plan.count; i++)
        boot->sites[site_slot(run->plan.remedies[i].site)] = true;
    VEC_EACH (block, boot->blocks)
        (*block)->visit = (Visit){0};
    memset(&boot->attempt, 0, sizeof boot->attempt);
    boot->attempt.first_arrival = NEVER;
    TRY(board_reset(boot, run->checkpoint ? checkpoint_core(run->checkpoint) : THUMB_CORTEX_M7));
    if (run->mode != RUN_FINAL)
        writes_ignore(boot->machine->writes);
    if (run->checkpoint) {
        checkpoint_restore(boot, run->checkpoint);
        forget_unseen(&boot->attempt);
        return STATUS_OK;
    }
    pace_on_new_code(boot);
    frames_push(boot, (Frame){.function = boot->reset, .sp = boot->initial_sp});
    return STATUS_OK;
}

static Status run_once(Boot *boot) {
    enum { RESET_COST = 100000 };
    Attempt *attempt = &boot->attempt;
    if (boot->lineage)
        lineage_restart(boot->lineage, boot->run.mode == RUN_SEARCHING ? NULL : boot->machine);
    TRY(begin(boot));
    uint64_t resumed_at = attempt_moment(attempt).effort;
    TRY(run_until_settled(boot, NO_ADDRESS));
    if (attempt->outcome == OUTCOME_ENDED && boot->run.stop != NO_ADDRESS) {
        attempt->outcome = OUTCOME_RUNNING;
        boot->run.until = attempt->now + 1;
        TRY(run_until_settled(boot, boot->run.stop));
    }
    boot->spent += RESET_COST + attempt_moment(attempt).effort - resumed_at;
    boot->watched += boot->run.mode == RUN_WATCHED ? attempt->now : 0;
    return STATUS_OK;
}

// Firmware may program its own flash, or be loaded into RAM. After a remedy, a write near address 0
// is through a null pointer.
static bool needs_writable_image(const Boot *boot) {
    enum { MAX_UNPROTECTIONS = 64 };
    uint64_t address = boot->machine->protected_address;
    return boot->attempt.has_failed && address != NO_ADDRESS &&
           boot->unprotections < MAX_UNPROTECTIONS &&
           (address >= GUEST_PAGE_BYTES || !boot->run.plan.count);
}

static Status run_unprotected(Boot *boot, Run run) {
    for (;;) {
        boot->run = run;
        TRY(run_once(boot));
        if (!needs_writable_image(boot))
            return STATUS_OK;
        TRY(board_unprotect(boot, boot->machine->protected_address));
    }
}

Status attempt_run(Boot *boot, Run run) {
    Machine *machine = boot->machine;
    machine->watcher = boot;
    machine->on_block = on_block;
    machine->on_write = pace_on_write;
    machine->on_note = keep_note;
    Status status = run_unprotected(boot, run);
    machine->on_block = NULL;
    machine->on_write = NULL;
    machine->on_note = NULL;
    return status;
}
