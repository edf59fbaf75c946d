// The calls in progress, for each task, followed from block to block.
#include "emu/firmware/boot.h"

static void announce(Boot *boot, const Frame *frame) {
    const BootWatcher *watcher = boot->watcher;
    if (watcher && watcher->on_call &&
        !watcher->on_call(watcher->user, frame->function, frame->return_address, boot->now))
        boot->attempt.outcome = OUTCOME_ENDED;
}

// One copy is written by one call, whatever blocks it runs.
static void name_author(Boot *boot) {
    writes_set_author(boot->machine->writes, innermost(boot)->return_address);
}

void frames_push(Boot *boot, Frame frame) {
    Task *task = &boot->attempt.task;
    if (task->depth == MAX_FRAMES)
        return;
    frame.since = boot->now;
    task->frames[task->depth++] = frame;
    name_author(boot);
    // A task's first frame stands for whatever started it.
    if (task->depth > 1)
        announce(boot, &frame);
}

static void pop(Boot *boot, bool returned) {
    const BootWatcher *watcher = boot->watcher;
    uint32_t function = innermost(boot)->function;
    boot->attempt.task.depth--;
    name_author(boot);
    if (watcher && watcher->on_return)
        watcher->on_return(watcher->user, function, returned, boot->now);
}

void frames_abandon(Boot *boot) {
    while (boot->attempt.task.depth > 1)
        pop(boot, false);
}

void frames_return(Boot *boot, uint32_t result) {
    const Frame *call = innermost(boot);
    Remedy other = {REMEDY_RESULT, call->return_address, call->function, result, 0, NULL};
    pop(boot, true);
    boot->attempt.returned = other;
    const Remedy *remedy = remedy_find(boot, REMEDY_RESULT, other.site);
    if (remedy && remedy->value == result)
        boot->attempt.due = remedy;
}

static bool is_in_call(Boot *boot) {
    return boot->attempt.task.depth > 1 && !innermost(boot)->exception;
}

// Helpers for switch statements return past their tables, and longjmp leaves many calls at once.
static void return_elsewhere(Boot *boot, uint32_t address) {
    uint32_t sp = live_register(boot->machine, THUMB_SP);
    if (!is_in_call(boot) || innermost(boot)->sp > sp)
        return;
    while (is_in_call(boot) && innermost(boot)->sp < sp)
        pop(boot, false);
    if (is_in_call(boot) && innermost(boot)->sp == sp)
        pop(boot, innermost(boot)->return_address == address);
}

static void follow_call(Boot *boot, uint32_t return_address, uint32_t function) {
    uint32_t sp = live_register(boot->machine, THUMB_SP);
    // Armv6-M also uses `bl` as a long jump, which would pile up in a loop.
    if (is_in_call(boot) && innermost(boot)->return_address == return_address &&
        innermost(boot)->sp == sp)
        pop(boot, false);
    frames_push(boot, (Frame){.function = function, .return_address = return_address, .sp = sp});
    const Remedy *remedy = remedy_find(boot, REMEDY_SKIP, return_address);
    if (remedy && remedy->target == function && is_in_call(boot))
        boot->attempt.due = remedy;
}

static void follow_fork(Boot *boot, const Block *fork, uint32_t address, bool is_new) {
    // Leaves a loop to itself for this long, since it may be a short one this time.
    enum { LOOP_INSTRUCTIONS = 20000 };
    Attempt *attempt = &boot->attempt;
    Frame *frame = innermost(boot);
    if (attempt->returned.kind)
        frame->other_result = attempt->returned;
    if (is_new) {
        uint32_t other = address == fork->end ? fork->target : fork->end;
        frame->other_turn = (Remedy){.kind = REMEDY_TURN, .site = fork->end, .target = other};
    }
    for (const Remedy *remedy = attempt->remedies; remedy; remedy = remedy->next)
        if (remedy->site == fork->end && remedy->target != address &&
            (remedy->kind == REMEDY_TURN ||
             (remedy->kind == REMEDY_LEAVE &&
              (!remedy->caller || remedy->caller == frame->return_address) &&
              boot->now - attempt->pace.new_code > LOOP_INSTRUCTIONS)))
            attempt->due = remedy;
}

void frames_follow(Boot *boot, const Block *block, bool is_new) {
    const Block *previous = boot->attempt.previous;
    if (!previous)
        return;
    if (previous->ending == END_FORK) {
        follow_fork(boot, previous, block->address, is_new);
        boot->attempt.returned.kind = REMEDY_NONE;
        return;
    }
    boot->attempt.returned.kind = REMEDY_NONE;
    if (block->address == previous->end && previous->ending != END_RETURN)
        return;
    if (previous->ending == END_CALL)
        follow_call(boot, previous->end, block->address);
    else if (block->address == innermost(boot)->return_address && is_in_call(boot))
        frames_return(boot, live_register(boot->machine, THUMB_R(0)));
    else if (previous->ending == END_RETURN && block->address != previous->end)
        return_elsewhere(boot, block->address);
}

static void switch_task(Boot *boot, uint32_t from, uint32_t to) {
    Task *running = &boot->attempt.task, leaving = *running;
    leaving.saved_at = from;
    frames_abandon(boot);
    Task *slot = NULL, *end = boot->waiting_tasks + MAX_TASKS;
    for (Task *task = boot->waiting_tasks; task < end; task++)
        if (task->saved_at == to || (!slot && !task->saved_at))
            slot = task;
    if (slot && slot->saved_at == to) {
        *running = *slot;
        for (unsigned i = 1; i < running->depth; i++)
            announce(boot, &running->frames[i]);
    } else {
        Machine *machine = boot->machine;
        running->frames[0] = (Frame){0};
        frames_push(boot, (Frame){.function = (uint32_t)machine->cpu.pc,
                                  .return_address = (uint32_t)guest_return_address(machine, NULL),
                                  .sp = (uint32_t)guest_register(machine, THUMB_SP)});
    }
    if (slot)
        *slot = leaving;
    name_author(boot);
}

// A core's task is kept under a number that is no frame's address.
void frames_switch_core(Boot *boot) {
    unsigned core = cores_current(&boot->machine->cpu);
    switch_task(boot, 1 + !core, 1 + core);
}

void frames_leave_handler(Boot *boot, uint32_t saved_at) {
    while (is_in_call(boot))
        pop(boot, true);
    if (boot->attempt.task.depth == 1)
        return;
    uint32_t interrupted = innermost(boot)->sp;
    pace_on_resume(boot, innermost(boot)->since);
    pop(boot, true);
    if (interrupted == saved_at)
        return;
    switch_task(boot, interrupted, saved_at);
    boot->attempt.interrupts.switches++;
}
