// Searches for a start-up that reaches the entry, and falls back on calling it.
#include "emu/entry.h"
#include "emu/firmware/boot.h"
#include "emu/formats/formats.h"

#include <inttypes.h>

// In instructions, but for the first.
enum {
    MAX_ATTEMPTS = 96,
    ATTEMPT_INSTRUCTIONS = 600000000,
    SEARCH_EFFORT = 200000000,
    PATIENCE = 250000000,
    UNREFERENCED_PATIENCE = 5000000,

};

// An attempt that got stuck somewhere new.
typedef struct {
    RemedyVec remedies;
    size_t tried;
} Impasse;

// The attempt that ran the most code.
typedef struct {
    const Remedy *remedies;
    uint64_t table, instructions;
    unsigned blocks;
    const char *account;
} Furthest;

static const char *describe_impasse(Boot *boot) {
    const Attempt *attempt = &boot->attempt;
    unsigned stuck = stuck_frame(boot);
    const char *account =
        arena_printf(boot->arena, "start-up %s at %s", attempt->problem,
                     image_describe_address(boot->arena, boot->image, attempt->stuck_at));
    if (!stuck)
        return account;
    const Frame *frame = &attempt->task.frames[stuck];
    return arena_printf(boot->arena, "%s, in a call to %s; try --skip 0x%" PRIx32, account,
                        image_describe_address(boot->arena, boot->image, frame->function),
                        frame->function);
}

static uint64_t signature(const Boot *boot) {
    uint64_t hash = boot->attempt.blocks;
    for (unsigned i = 0; i <= stuck_frame(boot); i++)
        hash = hash_mix(hash, boot->attempt.task.frames[i].return_address);
    return hash >> 1;
}

// Firmware may program its own flash, or be loaded into RAM.
static Status run_unprotected(Boot *boot, const Remedy *remedies, uint64_t max_instructions) {
    for (;;) {
        TRY(attempt_run(boot, remedies, max_instructions));
        uint64_t address = boot->machine->protected_address;
        if (!boot->attempt.has_failed || address == NO_ADDRESS)
            return STATUS_OK;
        frames_abandon(boot);
        const Region *region = guest_region(boot->machine, address);
        // Each time takes twice as much, so that a long run of writes needs few attempts.
        uint64_t size = (uint64_t)GUEST_PAGE_BYTES << MIN(boot->unprotections, 20U);
        boot->unprotections++;
        uint64_t base = address & -(uint64_t)GUEST_PAGE_BYTES;
        TRY(guest_map(boot->machine, base, MIN(size, region->base + region->size - base),
                      REGION_IMAGE, true, region->name));
        if (boot->unprotections > MAX_ATTEMPTS)
            return STATUS_OK;
    }
}

// Depth first: a remedy is kept if the firmware then runs code that it never ran before.
static Status search(Boot *boot, uint64_t max_effort, Furthest *furthest) {
    const Attempt *attempt = &boot->attempt;
    VEC(Impasse) path = {0};
    Map signatures = {0};
    const Remedy *remedies = NULL;
    uint64_t limit = boot_effort(boot) + max_effort, last_attempt = boot->attempts + MAX_ATTEMPTS;
    for (;;) {
        uint64_t allowed = boot->watcher ? boot->watcher->max_instructions : UINT64_MAX;
        allowed = MIN(allowed - MIN(allowed, boot->now), ATTEMPT_INSTRUCTIONS);
        unsigned known = (unsigned)boot->blocks.count;
        TRY(run_unprotected(boot, remedies, allowed));
        if (attempt->outcome != OUTCOME_STUCK || !allowed)
            return STATUS_OK;
        if (attempt->blocks > furthest->blocks || !furthest->account)
            *furthest = (Furthest){remedies, boot->table, attempt->pace.new_code - attempt->began,
                                   attempt->blocks, describe_impasse(boot)};
        bool is_further = !remedies || boot->blocks.count > known || remedies->kind == REMEDY_MUTE;
        if (is_further && !(*map_slot(boot->arena, &signatures, signature(boot)))++)
            VEC_PUSH(boot->arena, path, (Impasse){remedies_propose(boot), 0});
        frames_abandon(boot);
        while (path.count && VEC_LAST(path).tried == VEC_LAST(path).remedies.count)
            path.count--;
        if (!path.count || boot_effort(boot) > limit || boot->attempts >= last_attempt)
            return STATUS_OK;
        remedies = &VEC_LAST(path).remedies.items[VEC_LAST(path).tried++];
    }
}

static void report_interrupts(Boot *boot, const ExceptionSet *set, const char *what) {
    const char *list = "";
    for (unsigned number = FIRST_IRQ; number < EXCEPTION_COUNT; number++)
        if (set_has(set, number))
            list = arena_printf(boot->arena, "%s%s%u", list, *list ? ", " : "", number - FIRST_IRQ);
    if (*list)
        job_note(boot->job, "interrupts %s: %s", what, list);
}

static void report(Boot *boot) {
    const Attempt *attempt = &boot->attempt;
    const Interrupts *interrupts = &attempt->interrupts;
    Job *job = boot->job;
    if (boot->table != boot->image->vector_table)
        job_note(job, "started from the later vector table at 0x%" PRIx64, boot->table);
    if (boot->devices->polls)
        job_note(job, "peripheral registers that start-up polls are given the values it waits for");
    if (boot->unprotections)
        job_note(job, "start-up writes to its own image, which is allowed");
    if (interrupts->ticks)
        job_note(job, "SysTick is raised %u times while start-up waits", interrupts->ticks);
    report_interrupts(boot, &interrupts->taken, "raised while start-up waits");
    report_interrupts(boot, &interrupts->muted, "held back, since start-up is stuck after them");
    if (interrupts->switches)
        job_note(job, "the firmware switches tasks %u times", interrupts->switches);
    if (attempt->has_switched_cores)
        job_note(job, "the two cores take turns");
    const Feed *feed = &attempt->longest_feed;
    if (feed->source)
        job_note(job,
                 "%" PRIu32 " bytes are fed to the peripheral register 0x%" PRIx32
                 ", and land at 0x%" PRIx32,
                 feed->end - feed->start, feed->source, feed->start);
    VEC_EACH (note, attempt->notes) {
        job_note(job, "%s", *note);
    }
}

static Boot *boot_create(Machine *machine, const Image *image) {
    Arena *arena = arena_child(guest_arena(machine));
    Boot *boot = NEW(arena, Boot);
    boot->arena = arena;
    boot->job = machine_job(machine);
    boot->machine = machine;
    boot->image = image;
    boot->entry = NO_ADDRESS;
    boot->table = image->vector_table;
    boot->waiting_tasks = NEW_ARRAY(arena, Task, MAX_TASKS);
    return boot;
}

// Behind a boot loader, the entry's own program starts more surely than the loader does.
static Status search_programs(Boot *boot, uint64_t max_effort, Furthest *furthest) {
    const Image *image = boot->image;
    VEC_EACH (table, image->later_tables) {
        if (*table < boot->entry)
            boot->table = *table;
    }
    TRY(search(boot, max_effort, furthest));
    if (boot->attempt.outcome == OUTCOME_REACHED || boot->table == image->vector_table)
        return STATUS_OK;
    boot->table = image->vector_table;
    return search(boot, max_effort / 4, furthest);
}

static Status check_entry(Boot *boot, const char *text, bool has_booted) {
    Bytes code = board_code_at(boot->image, boot->entry);
    if (identify_a32_function(code))
        return image_refuse_isa(boot->arena, boot->image, "A32 (32-bit Arm)");
    bool is_erased = code.size >= 4 && (read_u32(code.data) == UINT32_MAX || !read_u32(code.data));
    // Start-up may copy code into RAM.
    if (!is_erased && (code.size || !has_booted || !machine_is_service(boot->machine, boot->entry)))
        return STATUS_OK;
    job_fail_at(boot->job, STATUS_FAILED, boot->entry, "--entry %s is not in the code of %s", text,
                boot->image->path);
    return job_hint(boot->job, "check the address%s; `dnd-emu scan` lists likely entries",
                    boot->image->format == FORMAT_RAW ? " and --base" : "");
}

// Leaves the machine as the furthest attempt had it when it last ran new code, but in thread mode.
static Status return_to(Boot *boot, const Furthest *furthest) {
    enum { FRAME_BYTES = 256 };
    boot->table = furthest->table;
    TRY(attempt_run(boot, furthest->remedies, furthest->instructions));
    Machine *machine = boot->machine;
    uint32_t sp = (uint32_t)guest_register(machine, THUMB_SP);
    if (boot->attempt.has_failed || boot->attempt.interrupts.switches)
        sp = boot->initial_sp;
    guest_set_register(machine, THUMB_SP, sp - FRAME_BYTES);
    boot->devices->active = boot->devices->flags = 0;
    engine_reset(machine);
    return STATUS_OK;
}

static Status fall_back(Boot *boot, const ReachOptions *options, const Furthest *furthest,
                        bool is_referenced, bool *is_called) {
    TRY(return_to(boot, furthest));
    TRY(check_entry(boot, options->entry, true));
    report(boot);
    if (is_referenced && boot->image->kind == IMAGE_FIRMWARE)
        job_note(boot->job, "the entry is not reached from reset: %s", furthest->account);
    else if (!is_referenced)
        job_note(boot->job, "nothing in the image refers to the entry");
    if (!is_referenced || options->argument_count)
        return STATUS_OK;
    Status status = entry_run_from_call_site(boot->machine, boot->image, boot->entry);
    *is_called = status == STATUS_OK;
    return status == STATUS_FAILED ? STATUS_OK : status;
}

Status firmware_reach(Machine *machine, const Image *image, const ReachOptions *options,
                      uint64_t entry, Snapshot **snapshot) {
    Boot *boot = boot_create(machine, image);
    boot->entry = entry;
    TRY(check_entry(boot, options->entry, false));
    TRY(board_build(boot, options));
    // With --until the entry may be in the middle of a function.
    bool is_referenced = options->until || entry_is_referenced(boot->arena, image, entry);
    boot->patience = is_referenced ? PATIENCE : UNREFERENCED_PATIENCE;
    Furthest furthest = {0};
    TRY(search_programs(boot, is_referenced ? SEARCH_EFFORT : SEARCH_EFFORT / 20, &furthest));
    bool is_called = boot->attempt.outcome == OUTCOME_REACHED;
    if (is_called)
        report(boot);
    else
        TRY(fall_back(boot, options, &furthest, is_referenced, &is_called));
    // The routine will run with nothing to interrupt, or to return to from an interrupt.
    boot->devices->active = boot->devices->flags = 0;
    boot->devices->epoch++;
    cores_settle(&machine->cpu);
    if (guest_register(machine, THUMB_LR) >= 0xffffff00)
        guest_set_register(machine, THUMB_LR, guest_exit_address(machine) | 1);
    origins_record(boot);
    flash_record_contents(boot);
    arena_free(boot->arena);
    return is_called ? entry_freeze_called(machine, image, options, snapshot)
                     : entry_freeze_uncalled(machine, image, options, entry, snapshot);
}

Status firmware_watch(Machine *machine, const Image *image, const ReachOptions *options,
                      const BootWatcher *watcher) {
    Boot *boot = boot_create(machine, image);
    boot->watcher = watcher;
    boot->patience = UINT64_MAX;
    TRY(board_build(boot, options));
    Furthest furthest = {0};
    for (size_t i = image->later_tables.count + 1; i-- > 0;) {
        boot->table = i ? image->later_tables.items[i - 1] : image->vector_table;
        TRY(search(boot, SEARCH_EFFORT / 4, &furthest));
        frames_abandon(boot);
        if (boot->attempt.outcome == OUTCOME_ENDED)
            break;
    }
    return STATUS_OK;
}
