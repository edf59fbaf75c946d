// Tells working from waiting. Firmware advances when it runs new code, or writes memory that it has
// not written since then. It makes progress when it advances or does arithmetic. When it does not
// it is given interrupts, and if they change nothing it is stuck.
#include "emu/firmware/boot.h"

// In instructions without progress. Polling gets its chance before a tick can time it out.
enum {
    TICK_AFTER = 4000,
    INTERRUPT_AFTER = 20000,
    SLOW_TICK_INTERVAL = 4000,
    STUCK_AFTER = 8000000
};

// As effort.
enum {
    WRITE_COST = 12,
    DEVICE_COST = 16,
    // Spent on waiting. Ticks may be all that the firmware waits for.
    INTERRUPT_AFTER_TICKS = 700000,
    STUCK_WAITING = 1500000,
    // Without an advance.
    BUSY_TICK_AFTER = 200000,
    BUSY_INTERRUPT_AFTER = 1000000,
    STUCK_POLLING = 3000000,
    STUCK_THINKING = 12000000,
    STUCK_SCANNING = 60000000,
    STUCK_COMPUTING = 30000000,
    // Without a store that differs from those before: arithmetic is then no progress.
    MAX_REPETITION = 1000000,
    // Without new code.
    STUCK_RECEIVING = 30000000,
};

// A loop waits, even if only on a variable, if it has few blocks or only repeats its stores.
enum { MAX_WAITING_BLOCKS = 12 };
// One that copies, fills or unpacks may be long, but is not large.
enum { MAX_COPYING_BLOCKS = 48 };

// A main loop polls again and again, between its phases of arithmetic if it has much. But a network
// may also look at a clock between its layers.
enum {
    MAIN_LOOP_POLLS = 16,
    MAIN_LOOP_PHASES = 3,
    PHASES_OF_LAYERS = 256,
    LEAST_COMPUTING_SHARE = 4
};

static void make_progress(Attempt *attempt) {
    attempt->pace.progress = attempt_moment(attempt);
    attempt->pace.waited = attempt->pace.loop_blocks = 0;
    attempt->pace.loop_loads = attempt->pace.scans = false;
}

static void advance(Attempt *attempt) {
    attempt->pace.advance = attempt_moment(attempt);
    make_progress(attempt);
}

void pace_on_new_code(Boot *boot) {
    Attempt *attempt = &boot->attempt;
    attempt->pace.new_code = attempt_moment(attempt);
    attempt->pace.polls = attempt->pace.old_blocks = 0;
    attempt->pace.computed_at_new_code = attempt->pace.computed;
    attempt->pace.chapter += !boot->devices->active;
    memset(attempt->interrupts.instructions, 0, sizeof attempt->interrupts.instructions);
    advance(attempt);
}

static void raise_exceptions(Boot *boot, Block *block, bool is_asleep, bool polls) {
    Pace *pace = &boot->attempt.pace;
    Moment now = attempt_moment(&boot->attempt);
    uint64_t quiet = now.time - pace->progress.time, stale = now.effort - pace->advance.effort;
    bool has_tick = devices_tick(boot->devices) && exception_handler(boot, EXCEPTION_SYSTICK);
    if (has_tick ? pace->waited > INTERRUPT_AFTER_TICKS
                 : quiet > INTERRUPT_AFTER && pace->is_waiting)
        block->visit.idle_in = pace->chapter;
    bool is_idle = block->visit.idle_in == pace->chapter || block->is_dead_end;
    bool is_busy = stale > BUSY_INTERRUPT_AFTER && (quiet > TICK_AFTER || polls);
    bool may_wait = quiet > TICK_AFTER || stale > BUSY_TICK_AFTER;
    if (has_tick && (is_idle || is_asleep || (quiet > TICK_AFTER && pace->is_waiting) ||
                     (may_wait && now.time - pace->tick > SLOW_TICK_INTERVAL))) {
        devices_pend(boot->devices, EXCEPTION_SYSTICK);
        pace->tick = now.time;
    }
    bool waits = is_idle || (is_asleep && !has_tick);
    if (block->is_dead_end || ((waits || is_busy) && now.time >= pace->next_interrupt)) {
        exception_raise_interrupt(boot);
        pace->may_be_working = polls || !waits;
        pace->next_interrupt = now.time + (pace->may_be_working ? INTERRUPT_AFTER : 0);
    }
}

void pace_on_resume(Boot *boot, uint64_t interrupted_at) {
    Attempt *attempt = &boot->attempt;
    Pace *pace = &attempt->pace;
    // What was interrupted gets its turn, and most of the time if it may end by itself.
    pace->next_review = attempt->now + REVIEW_INTERVAL / 4;
    pace->watchful_reads = boot->devices->watchful_reads;
    if (pace->may_be_working)
        pace->next_interrupt += 4 * (attempt->now - interrupted_at);
}

static bool goes_round(Boot *boot) {
    const Pace *pace = &boot->attempt.pace;
    const Task *task = &boot->attempt.task;
    uint64_t effort = attempt_moment(&boot->attempt).effort;
    uint64_t stale = effort - pace->advance.effort, old = effort - pace->new_code.effort;
    bool copies = pace->polls < MAIN_LOOP_POLLS && pace->old_blocks <= MAX_COPYING_BLOCKS;
    if (pace->computed - pace->computed_at_new_code < old / LEAST_COMPUTING_SHARE)
        return stale > (pace->polls >= MAIN_LOOP_POLLS ? STUCK_POLLING
                        : pace->scans                  ? STUCK_SCANNING
                                                       : STUCK_THINKING) ||
               old > (copies ? boot->patience : STUCK_RECEIVING);
    bool is_watched = boot->run.mode == RUN_WATCHED;
    unsigned phases =
        is_watched && innermost(boot)->is_beneath_goal ? PHASES_OF_LAYERS : MAIN_LOOP_PHASES;
    if (task->chapter == pace->chapter && task->phases >= phases)
        return stale > STUCK_POLLING || old > STUCK_RECEIVING;
    return !is_watched && (stale > STUCK_COMPUTING || old > boot->patience);
}

static void count_phase(Attempt *attempt, bool polls, bool computes) {
    Task *task = &attempt->task;
    if (task->chapter != attempt->pace.chapter)
        task->phases = 0;
    task->chapter = attempt->pace.chapter;
    task->phases += polls && task->computes;
    task->computes = computes || (task->computes && !polls);
}

// A small loop may also be reading through memory, as for a checksum or a key. Unlike a delay it
// loads, and unlike a wait it goes on changing with no interrupt.
static void look_for_scan(Boot *boot, Block *block) {
    Attempt *attempt = &boot->attempt;
    Pace *pace = &attempt->pace;
    Visit *visit = &block->visit;
    if (!pace->loop_loads || attempt->now - pace->progress.time < 2 * REVIEW_INTERVAL)
        return;
    uint64_t state = 0;
    for (unsigned reg = 0; reg <= 12; reg++)
        state = hash_mix(state, live_register(boot->machine, THUMB_R(reg)));
    if (visit->state_at > MAX(pace->progress.time, attempt->interrupts.taken_at))
        pace->scans = visit->state != (uint32_t)state;
    visit->state = (uint32_t)state;
    visit->state_at = attempt->now;
}

// Returns whether it has polled a peripheral since the last review.
static bool account(Boot *boot, Block *block, bool is_asleep) {
    Attempt *attempt = &boot->attempt;
    Pace *pace = &attempt->pace;
    const Devices *devices = boot->devices;
    bool reads = pace->device_reads != devices->reads;
    bool polls = pace->watchful_reads != devices->watchful_reads;
    attempt->overhead += (uint64_t)(devices->reads - pace->device_reads) * DEVICE_COST;
    uint64_t effort = attempt_moment(attempt).effort, spent = effort - pace->effort_at_review;
    if (!devices->active) {
        bool is_small = pace->loop_blocks <= MAX_WAITING_BLOCKS;
        if (reads || is_asleep || !is_small)
            pace->scans = false;
        else
            look_for_scan(boot, block);
        pace->is_waiting = reads || is_asleep || ((is_small || !pace->varies) && !pace->scans);
        pace->effort_at_variation = pace->varies ? effort : pace->effort_at_variation;
        pace->varies = false;
        pace->polls += polls || is_asleep;
    }
    attempt->interrupts.instructions[devices->active] += REVIEW_INTERVAL;
    pace->waited += pace->is_waiting ? spent : 0;
    bool repeats_itself =
        effort - pace->effort_at_variation > MAX_REPETITION && !innermost(boot)->is_beneath_goal;
    bool computes = pace->arithmetic >= 2 && !polls && !is_asleep && !repeats_itself;
    if (!devices->active)
        count_phase(attempt, polls || is_asleep, computes);
    if (!pace->arithmetic && !devices->active)
        attempt->unseen_arithmetic = 0;
    if (computes) {
        make_progress(attempt);
        pace->computed += spent;
    }
    pace->arithmetic = 0;
    pace->device_reads = devices->reads;
    pace->watchful_reads = devices->watchful_reads;
    pace->effort_at_review = effort;
    return polls;
}

void pace_review(Boot *boot, Block *block, bool is_asleep) {
    Attempt *attempt = &boot->attempt;
    Pace *pace = &attempt->pace;
    bool polls = account(boot, block, is_asleep);
    pace->next_review = attempt->now + REVIEW_INTERVAL;
    raise_exceptions(boot, block, is_asleep, polls);
    // A final run ends where an earlier one has been.
    if (boot->run.mode == RUN_FINAL)
        return;
    if (block->is_dead_end && !exception_due(boot) && !cores_other_runs(&boot->machine->cpu))
        attempt_stuck(boot, block->address, "stops in an endless loop");
    else if (pace->waited > STUCK_WAITING ||
             (attempt->now - pace->progress.time > STUCK_AFTER && !pace->scans))
        attempt_stuck(boot, block->address, "waits for ever");
    else if (goes_round(boot))
        attempt_stuck(boot, block->address, "goes round and round");
}

// A value that a peripheral has just given, stored next to the one before, is incoming data.
static void follow_feed(Boot *boot, uint32_t address, unsigned bytes, uint64_t value) {
    enum { CONVINCING_VALUES = 3, WORTH_TELLING = 8 };
    Attempt *attempt = &boot->attempt;
    const Devices *devices = boot->devices;
    if (!devices->last_address || devices->reads == attempt->feed_reads ||
        (uint8_t)value != (uint8_t)devices->last_value)
        return;
    // The value may pass through variables first, which start feeds that never grow.
    Feed *feed = attempt->feeds;
    while (feed < attempt->feeds + MAX_FEEDS &&
           (feed->source != devices->last_address || feed->end != address))
        feed++;
    if (feed == attempt->feeds + MAX_FEEDS) {
        if (attempt->pace.advance.time == attempt->now)
            attempt->feeds[attempt->next_feed++ % MAX_FEEDS] =
                (Feed){devices->last_address, address, address + bytes, devices->reads};
        return;
    }
    if (feed->reads == devices->reads)
        return;
    feed->end += bytes;
    attempt->feed_reads = feed->reads = devices->reads;
    if (feed->end - feed->start < CONVINCING_VALUES * bytes)
        return;
    devices_mark_data(boot->devices, feed->source);
    if (feed->end - feed->start >=
        MAX(WORTH_TELLING * bytes, attempt->longest_feed.end - attempt->longest_feed.start))
        attempt->longest_feed = *feed;
}

static void note_store(Pace *pace, uint64_t address, uint64_t value) {
    enum { MAX_STORES = STORE_SLOTS / 16 };
    uint64_t slot = hash_mix(address, value) % STORE_SLOTS, bit = UINT64_C(1) << slot % 64;
    if (pace->stores[slot / 64] & bit)
        return;
    if (++pace->store_count % MAX_STORES == 0)
        memset(pace->stores, 0, sizeof pace->stores);
    pace->stores[slot / 64] |= bit;
    pace->varies = true;
}

void pace_on_write(void *user, uint64_t address, unsigned bytes, uint64_t value) {
    Boot *boot = user;
    Attempt *attempt = &boot->attempt;
    uint32_t word = (uint32_t)address / 4;
    uint16_t *stamp = &attempt->pace.stamps[(word ^ word >> 16) % STAMP_SLOTS];
    uint16_t chapter = (uint16_t)attempt->pace.chapter;
    attempt->overhead += WRITE_COST;
    if (*stamp != chapter)
        advance(attempt);
    *stamp = chapter;
    if (!boot->devices->active)
        note_store(&attempt->pace, address, value);
    follow_feed(boot, (uint32_t)address, bytes, value);
}
