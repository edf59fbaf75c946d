// The shadow of guest memory. A byte starts as SHADOW_ALERT, so that its first read takes the slow
// path; a read clears that, and a write makes it SHADOW_WRITTEN.
#include "emu/ir_tidy.h"
#include "emu/trace_state.h"

enum {
    STRIDE_SAMPLES = 12,
    MAX_CONSTANT_PAGES = 4096, // read-only memory beyond this much is parameters
    MAX_FRESH_RUNS = 1 << 19,
    NEAR_BYTES = 256,    // the widest hole in what one instruction reads, outside a nest...
    FAR_BYTES = 1 << 22, // ...and inside one
    CALLER_INSTRUCTIONS = 2000000,
    MAX_CALLER_READS = 4096,
    USE_WINDOW = 96,
};

const Region *region_holding(const Snapshot *snapshot, uint64_t address) {
    size_t low = 0, high;
    const Region *regions = snapshot_regions(snapshot, &high);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (address < regions[middle].base)
            high = middle;
        else if (address - regions[middle].base >= regions[middle].size)
            low = middle + 1;
        else
            return &regions[middle];
    }
    return NULL;
}

uint8_t *memory_shadow_page(void *user, uint64_t page) {
    Tracer *tracer = user;
    uint64_t *slot = map_slot(tracer->arena, &tracer->shadows, page);
    if (*slot)
        return (uint8_t *)(uintptr_t)*slot;
    const Region *region = region_holding(tracer->snapshot, page);
    uint8_t *shadow = tracer->unwatched_page;
    if (!region || region->writable || tracer->constant_pages++ < MAX_CONSTANT_PAGES) {
        shadow = arena_resize(tracer->arena, NULL, GUEST_PAGE_BYTES, 1);
        memset(shadow, SHADOW_ALERT, GUEST_PAGE_BYTES);
    }
    *slot = (uintptr_t)shadow;
    return shadow;
}

// Updates the shadow. Returns how many bytes of a read were on alert, and their extent.
static uint64_t mark(Tracer *tracer, uint64_t address, uint64_t bytes, bool is_write, uint64_t *low,
                     uint64_t *end) {
    uint64_t alerts = 0;
    for (uint64_t done = 0, part; done < bytes; done += part) {
        uint64_t at = address + done, offset = at % GUEST_PAGE_BYTES;
        part = MIN(bytes - done, GUEST_PAGE_BYTES - offset);
        const TlbEntry *entry = tlb_entry(interpreter_core(tracer->interpreter), at, is_write);
        uint8_t *shadow =
            entry->page == at - offset ? entry->shadow : memory_shadow_page(tracer, at - offset);
        if (is_write) {
            memset(shadow + offset, SHADOW_WRITTEN, part);
            continue;
        }
        for (uint64_t i = 0; i < part; i++) {
            if (!(shadow[offset + i] & SHADOW_ALERT))
                continue;
            shadow[offset + i] = 0;
            if (!alerts++)
                *low = at + i;
            *end = at + i + 1;
        }
    }
    return alerts;
}

static bool belongs_to(const Tracer *tracer, const FreshRun *run, uint64_t low, uint64_t end) {
    uint64_t gap = low > run->end ? low - run->end : end < run->low ? run->low - end : 0;
    const Snapshot *snapshot = tracer->snapshot;
    if (gap <= NEAR_BYTES)
        return true;
    // One copying function may serve both the input and the weights.
    return tracer->sealed && gap <= FAR_BYTES &&
           region_holding(snapshot, low) == region_holding(snapshot, run->low) &&
           snapshot_last_write(snapshot, low, NULL) ==
               snapshot_last_write(snapshot, run->low, NULL);
}

static void note_read(Tracer *tracer, Site *site, uint64_t address, uint64_t bytes) {
    uint64_t low = 0, end = 0, fresh = mark(tracer, address, bytes, false, &low, &end);
    if (!fresh)
        return;
    size_t at = site->run;
    for (unsigned tries = 0; at && tries < 4; tries++) {
        FreshRun *run = &tracer->fresh.items[at - 1];
        if (belongs_to(tracer, run, low, end)) {
            run->low = MIN(run->low, low);
            run->end = MAX(run->end, end);
            run->bytes += fresh;
            return;
        }
        at = run->earlier;
    }
    if (tracer->fresh.count >= MAX_FRESH_RUNS)
        return;
    VEC_PUSH(tracer->arena, tracer->fresh,
             {low, end, fresh, tracer->current.start, fresh, site->run, site->use, true});
    site->run = tracer->fresh.count;
}

// A majority vote.
static void learn_stride(Site *site, uint64_t address) {
    int64_t stride = (int64_t)(address - site->previous);
    site->previous = address;
    if (!site->samples++ || !stride)
        return;
    if (!site->votes)
        site->stride = stride;
    site->votes += stride == site->stride ? 1 : -1;
}

void memory_on_access(void *user, Step *step, uint64_t address) {
    Tracer *tracer = user;
    Site *site = &tracer->sites.items[step->site - 1];
    bool is_write = step->op->code == IR_STORE;
    if (site->samples < STRIDE_SAMPLES) {
        learn_stride(site, address);
        step->is_sampled = site->samples < STRIDE_SAMPLES;
    }
    uint64_t page = address & -(uint64_t)GUEST_PAGE_BYTES;
    if (tlb_entry(interpreter_core(tracer->interpreter), page, is_write)->page != page) {
        // A device is not memory, so it is left out of the ranges.
        tracer->slow_steps++;
        step_forget_addresses(step);
    } else if (is_write) {
        mark(tracer, address, step_bytes(step), true, NULL, NULL);
    } else {
        note_read(tracer, site, address, step_bytes(step));
    }
}

static void add_span(Tracer *tracer, uint64_t address, uint64_t bytes, bool is_write) {
    SpanVec *spans = &tracer->current.spans;
    // A series of copies is one span, as it would be if the guest's own code made them.
    for (size_t i = spans->count; i-- > 0 && spans->count - i <= 8;) {
        Span *span = &spans->items[i];
        if (span->is_write == is_write && address <= span->end + NEAR_BYTES &&
            span->low <= address + bytes + NEAR_BYTES) {
            *span = (Span){MIN(span->low, address),
                           MAX(span->end, address + bytes),
                           span->traffic + bytes,
                           1,
                           1,
                           is_write,
                           true};
            return;
        }
    }
    if (spans->count == spans->capacity)
        spans_coalesce(spans);
    if (2 * spans->count > spans->capacity)
        VEC_RESERVE(tracer->arena, *spans, 2 * spans->count);
    VEC_PUSH(tracer->arena, *spans, {address, address + bytes, bytes, 1, 1, is_write, true});
}

void memory_on_service(Tracer *tracer, const ServiceEffect *effect) {
    tracer->slow_steps += !effect->math.lanes;
    if (!effect->bytes)
        return;
    if (effect->from != NO_ADDRESS) {
        Site *site = &tracer->copier;
        if (site->run && tracer->fresh.items[site->run - 1].time != tracer->current.start)
            site->run = 0;
        note_read(tracer, site, effect->from, effect->bytes);
        add_span(tracer, effect->from, effect->bytes, false);
    }
    mark(tracer, effect->to, effect->bytes, true, NULL, NULL);
    add_span(tracer, effect->to, effect->bytes, true);
}

static ElementType extended_type(const IrOp *op) {
    bool is_signed = op->code == OP_SEXT;
    if (op->from >= op->size || op->from > 2)
        return ELEMENT_UNKNOWN;
    return op->from == 1 ? (is_signed ? ELEMENT_I8 : ELEMENT_U8)
                         : (is_signed ? ELEMENT_I16 : ELEMENT_U16);
}

// An extension shows the type only once the value is computed with: bytes are also copied by them.
LoadUse load_use(const IrBlock *block, const IrOp *load) {
    ElementType extended = ELEMENT_UNKNOWN;
    bool added = false;
    RegSpan value = ir_operands(load).written;
    const IrOp *end = MIN(block->ops + block->count, load + USE_WINDOW);
    for (const IrOp *op = load + 1; op < end && value.bytes; op++) {
        IrOperands operands = ir_operands(op);
        bool leads = spans_meet(value, operands.read[0]) || spans_meet(value, operands.read[1]);
        if (!leads && !(op->code < IR_MOVE && spans_meet(value, operands.read[2]))) {
            // A write to a register's lower half is followed by one that clears the rest.
            if (operands.written.reg == value.reg && operands.written.bytes >= MIN(value.bytes, 4))
                break;
            continue;
        }
        switch (op->code) {
        case OP_SEXT:
        case OP_ZEXT:
            if (extended_type(op) && op->from <= load->size * load->lanes && !added &&
                (!extended || op->from <= element_info(extended)->bytes))
                extended = extended_type(op);
            break;
        case OP_ADD:
        case OP_SUB: added = true; break;
        case IR_MOVE:
        case IR_SHUFFLE: break;
        case OP_MUL:
        case OP_STOF:
        case OP_UTOF: return (LoadUse){.type = extended, .is_integer = true};
        default:
            if (op->code < IR_MOVE ? scalar_info(op->code)->reads_float
                                   : op->code == IR_FLAGS && op->mode >= IR_FLAGS_FLOAT)
                return (LoadUse){.type = op->from == 4 && !extended ? ELEMENT_F32 : ELEMENT_UNKNOWN,
                                 .is_factor = leads && (op->code == OP_FMUL || op->code == OP_FMA)};
            return (LoadUse){.steers = op->code > IR_MOVE && !extended && !added,
                             .is_integer = added};
        }
        value = operands.written;
    }
    return (LoadUse){.is_integer = added};
}

// After the routine, the bytes on alert are those that it wrote.
static void alert_results(Tracer *tracer, uint64_t dead_low, uint64_t dead_end) {
    for (size_t i = 0; i < tracer->shadows.capacity; i++) {
        MapEntry entry = tracer->shadows.entries[i];
        uint8_t *shadow = (uint8_t *)(uintptr_t)entry.value;
        if (entry.key == MAP_NO_KEY || shadow == tracer->unwatched_page)
            continue;
        for (unsigned at = 0; at < GUEST_PAGE_BYTES; at++)
            shadow[at] = shadow[at] == SHADOW_WRITTEN ? SHADOW_ALERT : 0;
        uint64_t dead = overlap(entry.key, entry.key + GUEST_PAGE_BYTES, dead_low, dead_end);
        if (dead)
            memset(shadow + (MAX(dead_low, entry.key) - entry.key), 0, dead);
    }
}

typedef struct {
    Tracer *tracer;
    SpanVec reads;
} Caller;

static uint8_t *caller_shadow_page(void *user, uint64_t page) {
    Tracer *tracer = ((Caller *)user)->tracer;
    uint64_t known = map_get(&tracer->shadows, page, 0);
    return known ? (uint8_t *)(uintptr_t)known : tracer->unwatched_page;
}

static void caller_touches(Caller *caller, uint64_t address, uint64_t bytes, bool is_write) {
    for (uint64_t at = address; at - address < bytes; at++) {
        uint8_t *shadow = caller_shadow_page(caller, at & -(uint64_t)GUEST_PAGE_BYTES);
        bool is_result = shadow[at % GUEST_PAGE_BYTES] & SHADOW_ALERT;
        shadow[at % GUEST_PAGE_BYTES] = 0;
        if (!is_result || is_write)
            continue;
        if (caller->reads.count && VEC_LAST(caller->reads).end == at)
            VEC_LAST(caller->reads).end++;
        else if (caller->reads.count < MAX_CALLER_READS)
            VEC_PUSH(caller->tracer->arena, caller->reads, {.low = at, .end = at + 1});
    }
}

static void caller_on_access(void *user, Step *step, uint64_t address) {
    caller_touches(user, address, step_bytes(step), step->op->code == IR_STORE);
    step->is_sampled = false;
}

static Status caller_on_transfer(void *user, const Transfer *transfer, bool *link) {
    Caller *caller = user;
    const ServiceEffect *effect = transfer->service;
    if (effect && effect->from != NO_ADDRESS)
        caller_touches(caller, effect->from, effect->bytes, false);
    if (effect)
        caller_touches(caller, effect->to, effect->bytes, true);
    // Waiting for an interrupt is slow to emulate, and leads nowhere.
    bool idles = transfer->exit->op->code == IR_FALLBACK && ++caller->tracer->slow_steps > 1000;
    *link = true;
    return idles ? STATUS_FAILED : STATUS_OK;
}

Status memory_follow_caller(Tracer *tracer, Arena *arena, Trace *trace) {
    uint64_t sp = cpu_pointer(tracer->isa, tracer->cpu, tracer->isa->sp);
    alert_results(tracer, tracer->lowest_sp - MIN(tracer->lowest_sp, RED_ZONE_BYTES), sp);
    Caller caller = {.tracer = tracer};
    tracer->slow_steps = 0;
    interpreter_observe(tracer->interpreter, &(Observer){&caller, caller_on_transfer, NULL,
                                                         caller_shadow_page, caller_on_access});
    Job *job = arena_job(arena);
    Failure before = job->failure;
    bool stopped;
    // The caller may exit, fault or hang: what it has read until then still counts.
    if (interpreter_advance(tracer->interpreter, snapshot_routine(tracer->snapshot)->entry, 0,
                            CALLER_INSTRUCTIONS, &stopped) == STATUS_LIMIT)
        return STATUS_LIMIT;
    job->failure = before;
    spans_coalesce(&caller.reads);
    VEC_EACH (read, caller.reads)
        VEC_PUSH(arena, trace->caller_reads, {read->low, read->end - read->low, ELEMENT_UNKNOWN});
    return STATUS_OK;
}
