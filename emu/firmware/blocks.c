// The blocks that Unicorn has run, and the goals that lie in them.
#include "emu/firmware/boot.h"

// The first goal at or after `address`.
static const Goal *goal_from(const Boot *boot, uint32_t address) {
    size_t low = 0, high = boot->goals.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (boot->goals.items[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < boot->goals.count ? &boot->goals.items[low] : NULL;
}

static void describe(const Machine *machine, Block *block) {
    Instruction before = {0}, last = {0};
    for (uint32_t at = block->address; at < block->end; at += last.bytes) {
        before = last;
        last = instruction_at(machine, at);
        block->instructions++;
        block->arithmetic += instruction_is_arithmetic(&last);
        block->is_system |= instruction_is_system(&last);
        block->loads_data |= instruction_loads_data(&last);
        block->loads_variable |= instruction_loads_data(&last) && !instruction_literal(&last);
    }
    block->calls_non_secure = trustzone_is_call(&last);
    block->ending = last.ending;
    block->target = last.target;
    block->equality = last.ending == END_FORK ? instruction_equality(&before, &last)
                                              : (Equality){.reg = NO_REGISTER};
    block->is_dead_end = is_dead_end(machine, block->address);
}

Block *block_at(Boot *boot, uint32_t address, unsigned bytes) {
    uint64_t *slot = map_slot(boot->arena, &boot->blocks_by_address, address);
    if (!*slot) {
        VEC_PUSH(boot->arena, boot->blocks, NEW(boot->arena, Block));
        *slot = (uintptr_t)VEC_LAST(boot->blocks);
    }
    Block *block = (Block *)(uintptr_t)*slot;
    if (block->address != address || block->end != address + bytes) {
        *block = (Block){.address = address,
                         .end = address + bytes,
                         .is_seen = block->is_seen,
                         .visit = block->visit};
        describe(boot->machine, block);
        const Goal *goal = goal_from(boot, address);
        block->holds_goal = goal && goal->address < block->end;
    }
    return block;
}

const Block *block_visited(const Boot *boot, uint32_t address) {
    const Block *block = (const Block *)(uintptr_t)map_get(&boot->blocks_by_address, address, 0);
    return block && block->visit.has_run ? block : NULL;
}
