// Measures the multiplications beneath every call while firmware boots.
#include "emu/ir_tidy.h"
#include "emu/scan_state.h"

enum {
    MAX_STAGES = 96,
    MAX_DEPTH = 256,
    LEAST_CALL_MULTIPLIES = 12, // fewer is arithmetic, not a layer
    MAX_LAYER_CALLS = 512,
    RECENT_BLOCKS = 4096,
    MAX_INSTRUCTIONS_PER_MULTIPLY = 40,
    QUIET_REPEATS = 12,
    QUIET_INSTRUCTIONS = 60000000,
    MAX_INSTRUCTIONS = 1500000000,
};

typedef struct {
    unsigned calls, changes; // the calls that multiplied, and how many differed from the last
    double last;
} Series;

typedef struct {
    uint32_t function;
    uint64_t key; // of the stage that it is, in its caller
    uint64_t start;
    size_t count;
    Stage stages[MAX_STAGES];
    Series series[MAX_STAGES];
} Call;

typedef struct {
    uint64_t address, key;
    unsigned multiplies;
} BootBlock;

typedef struct {
    Scanner *scanner;
    Call *calls;
    size_t depth; // may exceed MAX_DEPTH; deeper calls count as part of the deepest
    Map blocks;   // to a BootBlock
    Map sites;    // from a return address to its stage's key
    BootBlock recent[RECENT_BLOCKS];
    bool found_code, multiplied; // since the last call
    uint64_t new_code_time, multiply_time;
    unsigned quiet_repeats;
    bool has_enough;    // a runtime has gone through its layers, or the likeliest routine has
    uint64_t likeliest; // by its code alone
} Boot;

static Call *running(Boot *boot) {
    return &boot->calls[MIN(boot->depth, MAX_DEPTH - 1)];
}

static const FlowGraph *running_graph(Boot *boot) {
    Scanner *scanner = boot->scanner;
    return flow_graph(scanner->flow, scanner->functions.items[running(boot)->function].entry);
}

static size_t stage_for(Call *call, uint64_t key) {
    for (size_t i = call->count; i-- > 0;)
        if (call->stages[i].key == key)
            return i;
    if (call->count < MAX_STAGES) {
        call->stages[call->count] = (Stage){.key = key, .layers = 1};
        call->series[call->count++] = (Series){0};
    }
    return call->count - 1;
}

static BootBlock describe_block(Boot *boot, uint64_t address, unsigned bytes) {
    const FlowGraph *graph = running_graph(boot);
    BootBlock described = {.address = address, .key = NO_ADDRESS};
    for (uint64_t at = address; at - address < bytes;) {
        const IrBlock *block = code_block(boot->scanner->code, at);
        if (!block)
            break;
        described.multiplies += block_multiplies(block);
        if (block_multiplies(block))
            described.key = outermost_header(graph, flow_node_ending(graph, block->end - 1));
        at = block->end;
    }
    return described;
}

static void on_block(void *user, uint64_t address, unsigned bytes) {
    Boot *boot = user;
    BootBlock *block = &boot->recent[address / 2 % RECENT_BLOCKS];
    if (block->address != address) {
        Arena *arena = boot->scanner->arena;
        uint64_t known = map_get(&boot->blocks, address, 0);
        if (!known) {
            BootBlock described = describe_block(boot, address, bytes);
            known = (uintptr_t)arena_copy(arena, &described, 1, sizeof described);
            *map_slot(arena, &boot->blocks, address) = known;
            boot->found_code = true;
        }
        *block = *(const BootBlock *)(uintptr_t)known;
    }
    if (block->multiplies) {
        Call *call = running(boot);
        call->stages[stage_for(call, block->key)].multiplies += block->multiplies;
    }
}

static uint64_t key_of_site(Boot *boot, uint64_t return_address) {
    uint64_t key = map_get(&boot->sites, return_address >> 1, 0);
    if (key)
        return key;
    const FlowGraph *graph = running_graph(boot);
    key = outermost_header(graph, flow_node_ending(graph, return_address - 1));
    return *map_slot(boot->scanner->arena, &boot->sites, return_address >> 1) =
               key == NO_ADDRESS ? return_address : key;
}

static bool on_call(void *user, uint64_t function, uint64_t return_address, uint64_t now) {
    Boot *boot = user;
    uint32_t callee = scanner_function(boot->scanner, function);
    if (!boot->scanner->functions.items[callee].ran || boot->found_code) {
        boot->new_code_time = now;
        boot->quiet_repeats = 0;
    }
    if (boot->multiplied)
        boot->multiply_time = now;
    boot->found_code = boot->multiplied = false;
    boot->scanner->functions.items[callee].ran = true;
    uint64_t key = key_of_site(boot, return_address & boot->scanner->image->isa->code_mask);
    if (++boot->depth < MAX_DEPTH) {
        Call *call = running(boot);
        call->function = callee;
        call->key = key;
        call->start = now;
        call->count = 0;
    }
    // Long enough with nothing new: either it repeats an inference, or it is idle.
    if (now - boot->new_code_time < QUIET_INSTRUCTIONS)
        return !boot->has_enough || boot->quiet_repeats < QUIET_REPEATS;
    return !boot->quiet_repeats && now - boot->multiply_time < QUIET_INSTRUCTIONS;
}

// Calls from one loop are layers if they differ, and rows of one layer if they are alike.
static void add_to_caller(Call *caller, uint64_t key, const Profile *profile) {
    size_t index = stage_for(caller, key);
    Stage *stage = &caller->stages[index];
    Series *series = &caller->series[index];
    stage->multiplies += profile->multiplies;
    if (profile->multiplies < LEAST_CALL_MULTIPLIES)
        return;
    stage->inner_stages = MAX(stage->inner_stages, profile->stages);
    series->calls++;
    series->changes += fabs(profile->multiplies - series->last) > series->last / 8;
    series->last = profile->multiplies;
    bool layered = series->calls <= MAX_LAYER_CALLS && 2 * series->changes > series->calls;
    stage->layers = layered ? series->changes : 1;
}

static void end_call(Boot *boot, Call *call, bool returned, uint64_t now) {
    Function *function = &boot->scanner->functions.items[call->function];
    if (!call->count)
        return;
    Profile profile = profile_stages(call->stages, call->count);
    boot->multiplied = true;
    boot->quiet_repeats += returned && profile.stages > 1 && function->returned &&
                           function->measured.multiplies == profile.multiplies;
    if (returned > function->returned ||
        (returned == function->returned && profile.multiplies > function->measured.multiplies)) {
        function->measured = profile;
        function->instructions = now - call->start;
        function->returned = returned;
    }
    boot->has_enough |=
        returned && profile.stages > 1 &&
        profile.multiplies * MAX_INSTRUCTIONS_PER_MULTIPLY > (double)(now - call->start) &&
        (function->dispatches || function->entry == boot->likeliest);
    if (call == boot->calls)
        return;
    add_to_caller(call - 1, call->key, &profile);
    if (profile.multiplies >= LEAST_CALL_MULTIPLIES)
        scanner_add_call(boot->scanner, call[-1].function, call->function);
}

static void on_return(void *user, uint64_t function, bool returned, uint64_t now) {
    (void)function;
    Boot *boot = user;
    if (boot->depth && boot->depth-- < MAX_DEPTH)
        end_call(boot, &boot->calls[boot->depth + 1], returned, now);
}

static bool has_enough(void *user) {
    return ((const Boot *)user)->has_enough;
}

Status scan_boot(Scanner *scanner, const ReachOptions *options, U64Vec targets) {
    Boot *boot = NEW(scanner->arena, Boot);
    boot->scanner = scanner;
    boot->calls = NEW_ARRAY(scanner->arena, Call, MAX_DEPTH);
    boot->calls[0].function = scanner_function(scanner, scanner->reset);
    boot->likeliest = targets.count ? targets.items[0] : NO_ADDRESS;
    BootWatcher watcher = {
        .targets = targets.items,
        .target_count = targets.count,
        .has_enough = has_enough,
        .user = boot,
        .on_call = on_call,
        .on_return = on_return,
        .on_block = on_block,
        .max_instructions =
            MIN(MAX_INSTRUCTIONS, arena_job(scanner->arena)->limits->max_instructions)};
    return reach_watch(scanner->arena, scanner->image, options, &watcher);
}
