// The calls in progress, for each task, followed from block to block.
#include "emu/firmware/boot.h"

// One copy is written by one call, whatever blocks it runs.
static void name_author(Boot *boot) {
    writes_set_author(boot->machine->writes, innermost(boot)->return_address);
}

void frames_push(Boot *boot, Frame frame) {
    Task *task = &boot->attempt.task;
    if (task->depth == MAX_FRAMES)
        return;
    frame.since = boot->attempt.now;
    if (task->depth && !frame.exception) {
        const Frame *caller = innermost(boot);
        frame.is_beneath_goal = caller->is_beneath_goal;
        frame.unseen_level = caller->unseen_level ? caller->unseen_level + 1 : 0;
    }
    task->frames[task->depth++] = frame;
    name_author(boot);
}

static void pop(Boot *boot) {
    Attempt *attempt = &boot->attempt;
    if (--attempt->task.depth < attempt->trial.depth)
        attempt->trial.depth = 0;
    name_author(boot);
}

void frames_unwind(Boot *boot, unsigned depth) {
    while (boot->attempt.task.depth > MAX(depth, 1))
        pop(boot);
}

void frames_return(Boot *boot, uint32_t result) {
    const Frame *call = innermost(boot);
    boot->attempt.returned = (Returned){call->function, call->return_address, result};
    const Remedy *remedy = remedy_find(boot, REMEDY_RESULT, call->return_address);
    if (remedy && remedy->value == result)
        boot->attempt.due = remedy;
    pop(boot);
}

static bool is_in_call(Boot *boot) {
    return boot->attempt.task.depth > 1 && !innermost(boot)->exception;
}

// Helpers for switch statements return past their tables, and longjmp leaves many calls at once.
static void return_elsewhere(Boot *boot) {
    uint32_t sp = live_register(boot->machine, THUMB_SP);
    if (!is_in_call(boot) || innermost(boot)->sp > sp)
        return;
    while (is_in_call(boot) && innermost(boot)->sp < sp)
        pop(boot);
    if (is_in_call(boot) && innermost(boot)->sp == sp)
        pop(boot);
}

static void follow_call(Boot *boot, uint32_t return_address, uint32_t function) {
    uint32_t sp = live_register(boot->machine, THUMB_SP);
    // Armv6-M also uses `bl` as a long jump, which would pile up in a loop.
    if (is_in_call(boot) && innermost(boot)->return_address == return_address &&
        innermost(boot)->sp == sp)
        pop(boot);
    frames_push(boot, (Frame){.function = function, .return_address = return_address, .sp = sp});
    if (!boot->sites[site_slot(return_address)] || !is_in_call(boot))
        return;
    const Remedy *skip = remedy_find(boot, REMEDY_SKIP, return_address);
    boot->attempt.due =
        skip && skip->target == function ? skip : remedy_for_turn(boot, return_address, function);
}

static void follow_fork(Boot *boot, Block *fork, uint32_t address, bool is_new) {
    enum { MAX_TEST_INSTRUCTIONS = 8 };
    Attempt *attempt = &boot->attempt;
    fork->visit.went_to = address;
    fork->visit.tested.function = 0;
    if (attempt->returned.function && fork->ending == END_FORK && !fork->loads_data &&
        fork->instructions <= MAX_TEST_INSTRUCTIONS) {
        fork->visit.tested = attempt->returned;
        innermost(boot)->test = fork;
    }
    if (is_new && fork->ending == END_FORK)
        innermost(boot)->new_fork = fork;
    if (boot->sites[site_slot(fork->end)])
        attempt->due = remedy_for_turn(boot, fork->end, address);
}

void frames_follow(Boot *boot, const Block *block, bool is_new) {
    Block *previous = boot->attempt.previous;
    if (!previous)
        return;
    // What looks like a switch may be a return.
    bool forks =
        previous->ending == END_FORK ||
        (previous->ending == END_SWITCH && block->address != innermost(boot)->return_address);
    if (forks)
        follow_fork(boot, previous, block->address, is_new);
    boot->attempt.returned.function = 0;
    if (forks)
        return;
    if (block->address == previous->end && previous->ending != END_RETURN)
        return;
    if (previous->ending == END_CALL)
        follow_call(boot, previous->end, block->address);
    else if (block->address == innermost(boot)->return_address && is_in_call(boot))
        frames_return(boot, live_register(boot->machine, THUMB_R(0)));
    else if (previous->ending == END_RETURN && block->address != previous->end)
        return_elsewhere(boot);
}

static void switch_task(Boot *boot, uint32_t from, uint32_t to) {
    Task *running = &boot->attempt.task, leaving = *running;
    leaving.saved_at = from;
    running->depth = 1;
    boot->attempt.trial.depth = 0;
    Task *slot = NULL, *end = boot->attempt.waiting_tasks + MAX_TASKS;
    for (Task *task = boot->attempt.waiting_tasks; task < end; task++)
        if (task->saved_at == to || (!slot && !task->saved_at))
            slot = task;
    if (slot && slot->saved_at == to) {
        *running = *slot;
        running->saved_at = 0;
    } else {
        Machine *machine = boot->machine;
        *running = (Task){.number = ++boot->attempt.tasks, .depth = 1};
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
        pop(boot);
    if (boot->attempt.task.depth == 1)
        return;
    uint32_t interrupted = innermost(boot)->sp;
    pace_on_resume(boot, innermost(boot)->since);
    pop(boot);
    if (interrupted == saved_at)
        return;
    switch_task(boot, interrupted, saved_at);
    boot->attempt.interrupts.switches++;
    boot->attempt.pace.polls++;
}
