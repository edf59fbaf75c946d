// Finds a Cortex-M vector table, and from it the address at which a raw dump belongs.
#include "base/scalar.h"
#include "emu/formats/formats.h"

#include <math.h>

enum {
    TABLE_ALIGNMENT = 128,
    CORE_VECTORS = 16,
    NEARBY = 16 << 20,    // handlers lie this close to the reset handler
    CONVINCING = 4,       // a score that data does not reach by chance
    MAX_POINTERS = 192,   // that are tried against each base
    MAX_LATER_TABLES = 8, // more are not programs
};

static bool is_near(uint32_t a, uint32_t b, uint64_t distance) {
    return MAX(a, b) - MIN(a, b) < distance;
}

// Negative if no table can start here; else the number of core handlers that look right.
static int table_score(Bytes table) {
    static const uint8_t HANDLERS[] = {2, 3, 4, 5, 6, 11, 12, 14, 15};
    if (table.size < 12)
        return -1;
    uint32_t stack = read_u32(table.data), reset = read_u32(table.data + 4);
    // Some linker scripts give the last byte of RAM, and the processor ignores the low bits.
    if (stack < 0x100 || (stack % 4 && stack % 256 != 255) || stack >= 0xe0000000 || !(reset & 1) ||
        reset < 8 || reset >= 0xe0000000)
        return -1;
    int score = 0;
    for (size_t i = 0; i < COUNT_OF(HANDLERS) && 4 * HANDLERS[i] + 4u <= table.size; i++) {
        uint32_t handler = read_u32(table.data + 4 * HANDLERS[i]);
        score += handler & 1 && handler > 8 && is_near(handler, reset, NEARBY);
    }
    return score;
}

// Tables of C++ methods and of other function pointers have no reserved words among them.
static bool is_convincing(Bytes table) {
    if (table.size < 4 * CORE_VECTORS || table_score(table) < CONVINCING)
        return false;
    uint32_t stack = read_u32(table.data), reset = read_u32(table.data + 4);
    bool has_reserved = read_u32(table.data + 36) == read_u32(table.data + 40) ||
                        read_u32(table.data + 40) == 0 || read_u32(table.data + 52) == 0;
    return has_reserved && (stack >> 29 == 1 || !is_near(stack, reset, NEARBY));
}

// Most parts have RAM in the architecture's SRAM region, or just below it.
static bool is_likely_stack(uint32_t stack) {
    return stack >= 0x10000000 && stack <= 0x40000000;
}

static bool is_mapped_code(const Image *image, uint32_t pointer) {
    return image_bytes_at(image, pointer & ~1u).size >= 2;
}

static bool is_table(const Image *image, Bytes table, bool opens_image) {
    if (table_score(table) < 0)
        return false;
    uint32_t reset = read_u32(table.data + 4);
    if (!is_mapped_code(image, reset))
        return false;
    if (is_convincing(table))
        return true;
    // A minimal program may have only the first two words.
    bool declared = (image->start | 1) == reset;
    return (opens_image || declared) && (declared || is_likely_stack(read_u32(table.data)));
}

void vectors_find(Arena *arena, Image *image) {
    VEC_EACH (segment, image->segments) {
        Bytes bytes = segment->bytes;
        // A table at the very start may be anywhere; the processor needs the others aligned.
        size_t aligned = TABLE_ALIGNMENT - segment->address % TABLE_ALIGNMENT;
        for (size_t at = 0; at < bytes.size; at = at ? at + TABLE_ALIGNMENT : aligned) {
            Bytes table = {bytes.data + at, bytes.size - at};
            bool is_first = image->vector_table == NO_ADDRESS;
            if (!is_table(image, table, at == 0 && is_first))
                continue;
            if (is_first)
                image->vector_table = segment->address + at;
            else if (is_convincing(table) && image->later_tables.count < MAX_LATER_TABLES)
                VEC_PUSH(arena, image->later_tables, segment->address + at);
        }
    }
}

static bool is_push(unsigned halfword) {
    return halfword >> 8 == 0xb5 || halfword == 0xe92d || halfword == 0xb480;
}

// A negative weight's upper half reads as a `pop`, so any place among weights follows a return.
static bool is_among_floats(Bytes dump, uint64_t offset) {
    uint64_t word = offset & -UINT64_C(4);
    if (word < 8 || word + 8 > dump.size)
        return false;
    for (uint64_t at = word - 8; at < word + 8; at += 4) {
        float size = fabsf(float_from_bits(read_u32(dump.data + at)));
        if (!(size > 0x1p-16F && size < 16))
            return false;
    }
    return true;
}

// How much the bytes at `offset` look like the start of a function.
static int start_score(Bytes dump, uint64_t offset) {
    if (offset < 2 || offset > dump.size - 2)
        return 0;
    unsigned first = read_u16(dump.data + offset), before = read_u16(dump.data + offset - 2);
    if (first == 0xffff || first == 0 || is_among_floats(dump, offset))
        return -4;
    bool opens = is_push(first) || first == 0xe7fe || first == 0xb672;
    // A compiler may put an instruction or two before the push.
    bool may_open = first == 0xf8df;
    for (uint64_t at = offset + 2; at <= offset + 4 && at + 2 <= dump.size; at += 2)
        may_open |= is_push(read_u16(dump.data + at));
    bool follows_end = before == 0x4770 || before >> 8 == 0xbd || before == 0xe7fe ||
                       before == 0xbf00 || before == 0x46c0;
    return (opens ? 6 : 2 * may_open) + 3 * follows_end;
}

static void add_pointer(Arena *arena, U32Vec *pointers, uint32_t pointer) {
    VEC_EACH (known, *pointers) {
        if (*known == pointer)
            return;
    }
    VEC_PUSH(arena, *pointers, pointer);
}

// The table's handlers, then the words in the rest of the dump that may point to functions.
static U32Vec code_pointers(Arena *arena, Bytes dump, size_t table) {
    uint32_t reset = read_u32(dump.data + table + 4);
    U32Vec pointers = {0};
    for (size_t at = table + 4; at + 4 <= dump.size && pointers.count < MAX_POINTERS; at += 4) {
        uint32_t word = read_u32(dump.data + at);
        if (word & 1 && is_near(word, reset, dump.size))
            add_pointer(arena, &pointers, word);
    }
    return pointers;
}

static bool follows_table(Bytes dump, size_t table, uint64_t offset) {
    uint32_t reset = read_u32(dump.data + table + 4);
    if (offset % 4 || offset < table + 4 * CORE_VECTORS || offset > dump.size)
        return false;
    for (size_t at = table + 8; at < offset; at += 4) {
        uint32_t word = read_u32(dump.data + at);
        if (word && !(word & 1 && is_near(word, reset, NEARBY)))
            return false;
    }
    return true;
}

static uint64_t best_base(Arena *arena, Bytes dump, size_t table) {
    uint32_t reset = read_u32(dump.data + table + 4) - 1;
    U32Vec pointers = code_pointers(arena, dump, table);
    uint64_t best = NO_ADDRESS, reach = MIN(dump.size - table, NEARBY);
    // Near address 0, small integers pass for pointers and count against it.
    int best_score = INT32_MIN;
    for (uint64_t at = (reset - 8) & -(uint64_t)TABLE_ALIGNMENT; at >= table && reset - at < reach;
         at -= TABLE_ALIGNMENT) {
        uint64_t base = at - table;
        // Round addresses are likelier, which settles it where there are few pointers.
        int score = MAX(__builtin_ctzll(base | 1 << 24), __builtin_ctzll(at | 1 << 24));
        VEC_EACH (pointer, pointers) {
            uint64_t offset = *pointer - 1 - base;
            score += 4 * (start_score(dump, offset) + 4 * follows_table(dump, table, offset));
        }
        if (score > best_score && start_score(dump, reset - base) >= 0)
            best = base, best_score = score;
        if (at == 0)
            break;
    }
    arena_release(arena, pointers.items);
    return best;
}

uint64_t vectors_infer_base(Arena *arena, Bytes dump) {
    unsigned tried = 0;
    for (size_t at = 0; at < dump.size && tried < MAX_LATER_TABLES; at += 4) {
        Bytes table = {dump.data + at, dump.size - at};
        if (!is_convincing(table))
            continue;
        tried++;
        uint64_t base = best_base(arena, dump, at);
        if (base != NO_ADDRESS)
            return base;
    }
    // A minimal table has little to show but a round stack pointer and a handler within the dump.
    if (table_score(dump) < 0 || !is_likely_stack(read_u32(dump.data)))
        return NO_ADDRESS;
    uint64_t base = best_base(arena, dump, 0);
    bool is_round = base % 0x1000 == 0 && read_u32(dump.data) % 16 == 0;
    return is_round || table_score(dump) >= 2 ? base : NO_ADDRESS;
}
