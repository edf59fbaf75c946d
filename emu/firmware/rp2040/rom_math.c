// The ROM's floating-point functions. Most are a few VFP instructions, which run and lift like any
// other code. What VFP lacks is a service of one operation.
#include "emu/firmware/rp2040/rp2040.h"

enum { TABLE_ENTRIES = 32, SERVICES = 0x1800 }; // four bytes for each function

// The order of both tables of floating-point functions.
enum {
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    COMPARE_FAST,
    COMPARE_FLAGS,
    SQUARE_ROOT,
    TO_INT,
    TO_FIXED,
    TO_UINT,
    TO_UFIXED,
    FROM_INT,
    FROM_FIXED,
    FROM_UINT,
    FROM_UFIXED,
    COSINE,
    SINE,
    TANGENT,
    SINE_AND_COSINE,
    EXPONENTIAL,
    LOGARITHM,
    COMPARE_FULLY,
    ARC_TANGENT,
    FROM_INT64,
    FROM_FIXED64,
    FROM_UINT64,
    FROM_UFIXED64,
    TO_INT64,
    TO_FIXED64,
    TO_UINT64,
    TO_UFIXED64,
    TO_OTHER_WIDTH,
};

// Operands are in s0 and s2, or in d0 and d1, which one bit selects.
static const uint32_t DOUBLE_BIT = 0x100, RETURN = 0x4770;
static const uint32_t LOAD_FLOATS[] = {0xee000a10, 0xee011a10};  // vmov s0, r0; vmov s2, r1
static const uint32_t LOAD_DOUBLES[] = {0xec410b10, 0xec432b11}; // vmov d0, r0, r1; d1, r2, r3
static const uint32_t STORE_FLOAT = 0xee100a10, STORE_DOUBLE = 0xec510b10;
// vmrs; mov.w r0, #0; it gt; movgt r0, #1; it mi; mvnmi r0, #0; cmp r0, #0
static const uint32_t ORDER[] = {0xeef1fa10, 0xf04f0000, 0xbfc8, 0x2001,
                                 0xbf48,     0xf06f0000, 0x2800};
static const uint32_t OPERATIONS[TABLE_ENTRIES] = {
    [ADD] = 0xee300a01,
    [SUBTRACT] = 0xee300a41,
    [MULTIPLY] = 0xee200a01,
    [DIVIDE] = 0xee800a01,
    [SQUARE_ROOT] = 0xeeb10ac0,
    [COMPARE_FAST] = 0xeeb40a41,
    [COMPARE_FLAGS] = 0xeeb40a41,
    [COMPARE_FULLY] = 0xeeb40a41,
    [TO_INT] = 0xfebf0ac0,
    [TO_UINT] = 0xfebf0a40,
    [FROM_INT] = 0xeeb80ac0,
    [FROM_UINT] = 0xeeb80a40,
    [TO_OTHER_WIDTH] = 0xeeb70ac0,
};

static const uint32_t FLOOR = 0xfebb0a40;

// Where each service that starts a function goes on in code, by its width and function.
typedef struct {
    uint32_t at[2][TABLE_ENTRIES];
} Sequels;

// A conversion between a float and an integer, perhaps with a binary point.
typedef struct {
    bool to_float, is_signed, has_point;
    unsigned bytes;
} Conversion;

static bool is_conversion(unsigned function, Conversion *conversion) {
    bool is_wide = function >= FROM_INT64;
    unsigned variant = (function - (is_wide ? FROM_INT64 : TO_INT)) % 4;
    *conversion = (Conversion){is_wide ? function < TO_INT64 : function >= FROM_INT, variant < 2,
                               variant % 2, is_wide ? 8 : 4};
    return is_wide ? function <= TO_UFIXED64 : function >= TO_INT && function <= FROM_UFIXED;
}

static uint32_t service_of(unsigned function, bool is_double) {
    return SERVICES + 4 * (function + is_double * TABLE_ENTRIES);
}

static void apply(Cpu *cpu, ServiceEffect *effect, ScalarOp op, unsigned size, unsigned from,
                  IrReg result) {
    store_bits(cpu->file + result, size,
               scalar_apply(op, size, from, load_bits(cpu->file, from), 0, 0));
    effect->math.op = op;
    effect->math.size = (uint8_t)size;
    effect->math.from = (uint8_t)from;
    effect->math.lanes = 1;
    effect->math.result = result;
    effect->math.a = effect->math.b = THUMB_R(0);
}

static Status serve(const void *context, Machine *machine, ServiceEffect *effect) {
    static const ScalarOp OPS[TABLE_ENTRIES] = {[COSINE] = OP_FCOS,
                                                [SINE] = OP_FSIN,
                                                [TANGENT] = OP_FTAN,
                                                [EXPONENTIAL] = OP_FEXP,
                                                [LOGARITHM] = OP_FLOG};
    Cpu *cpu = &machine->cpu;
    unsigned index = (unsigned)(cpu->pc - SERVICES) / 4, function = index % TABLE_ENTRIES;
    bool is_double = index >= TABLE_ENTRIES;
    unsigned size = is_double ? 8 : 4;
    Conversion conversion;
    if (OPS[function]) {
        apply(cpu, effect, OPS[function], size, size, THUMB_R(0));
    } else if (function == SINE_AND_COSINE) {
        apply(cpu, effect, OP_FCOS, size, size, (IrReg)size);
    } else if (!is_conversion(function, &conversion)) {
        double y = real_from_bits(load_bits(cpu->file, size), size);
        double x = real_from_bits(load_bits(cpu->file + size, size), size);
        store_bits(cpu->file, size, bits_from_real(atan2(y, x), size));
        effect->examined_registers[0] = (RegSpan){THUMB_R(0), (uint16_t)(2 * size)};
    } else if (conversion.to_float) {
        apply(cpu, effect, conversion.is_signed ? OP_STOF : OP_UTOF, size, 8, THUMB_R(0));
    } else {
        apply(cpu, effect, conversion.is_signed ? OP_FTOS : OP_FTOU, 8, size, THUMB_R(0));
    }
    uint32_t sequel = ((const Sequels *)context)->at[is_double][function];
    if (sequel) {
        cpu->pc = sequel;
        effect->flow = IR_JUMP;
    } else {
        guest_return_void(machine);
    }
    return STATUS_OK;
}

uint8_t *rom_emit(uint8_t *code, uint32_t instruction) {
    bool is_wide = instruction >> 16;
    store_bits(code, 2, is_wide ? instruction >> 16 : instruction);
    store_bits(code + 2, 2, instruction);
    return code + (is_wide ? 4 : 2);
}

typedef struct {
    uint8_t *rom, *code;
    bool is_double;
} Writer;

static uint32_t position(const Writer *writer) {
    return (uint32_t)(writer->code - writer->rom);
}

static void put(Writer *writer, uint32_t instruction) {
    writer->code = rom_emit(writer->code, instruction);
}

static void put_operation(Writer *writer, uint32_t instruction) {
    put(writer, instruction | (writer->is_double ? DOUBLE_BIT : 0));
}

static void put_load(Writer *writer, unsigned operand) {
    put(writer, (writer->is_double ? LOAD_DOUBLES : LOAD_FLOATS)[operand]);
}

static void put_store(Writer *writer) {
    put(writer, writer->is_double ? STORE_DOUBLE : STORE_FLOAT);
}

// Multiplies the first operand by 2 to the power of a register, or divides it.
static void put_scaling(Writer *writer, unsigned reg, bool divides) {
    put(writer, writer->is_double ? 0xf2403cff : 0xf2400c7f); // movw ip, #bias
    put(writer, (divides ? 0xebac0c00 : 0xeb0c0c00) | reg);   // sub or add ip, ip, reg
    put(writer, writer->is_double ? 0xea4f5c0c : 0xea4f5ccc); // lsl ip, ip, #fraction bits
    put(writer, 0x2300);                                      // movs r3, #0
    put(writer, writer->is_double ? 0xec4c3b11 : 0xee01ca10); // vmov d1, r3, ip; or s2, ip
    put_operation(writer, OPERATIONS[MULTIPLY]);
}

static void put_operator(Writer *writer, unsigned function) {
    put_load(writer, 0);
    put_load(writer, 1);
    put_operation(writer, OPERATIONS[function]);
    if (OPERATIONS[function] == OPERATIONS[COMPARE_FULLY])
        for (size_t i = 0; i < COUNT_OF(ORDER); i++)
            put(writer, ORDER[i]);
    else
        put(writer, writer->is_double != (function == TO_OTHER_WIDTH) ? STORE_DOUBLE : STORE_FLOAT);
    put(writer, RETURN);
}

// Rounds down, and saturates.
static void put_to_integer(Writer *writer, unsigned function, Conversion conversion) {
    put_load(writer, 0);
    if (conversion.has_point)
        put_scaling(writer, writer->is_double ? 2 : 1, false);
    if (conversion.bytes == 4) {
        put_operation(writer, OPERATIONS[conversion.is_signed ? TO_INT : TO_UINT]);
        put(writer, STORE_FLOAT);
        put(writer, RETURN);
        return;
    }
    put_operation(writer, FLOOR);
    put_store(writer);
    uint32_t distance = service_of(function, writer->is_double) - (position(writer) + 4);
    put(writer, 0xf000b800 | (distance >> 12) << 16 | (distance >> 1 & 0x7ff)); // b.w
}

// A service has converted a wide integer already.
static void put_to_float(Writer *writer, Conversion conversion) {
    put_load(writer, 0);
    if (conversion.bytes == 4)
        put_operation(writer, OPERATIONS[conversion.is_signed ? FROM_INT : FROM_UINT]);
    if (conversion.has_point)
        put_scaling(writer, conversion.bytes / 4, true);
    put_store(writer);
    put(writer, RETURN);
}

// Returns where it starts.
static uint32_t put_function(Writer *writer, unsigned function, uint32_t *sequel) {
    uint32_t start = position(writer), service = service_of(function, writer->is_double);
    Conversion conversion;
    if (!is_conversion(function, &conversion)) {
        if (function == SINE_AND_COSINE)
            *sequel = service_of(SINE, writer->is_double);
        if (!OPERATIONS[function])
            return service;
        put_operator(writer, function);
    } else if (!conversion.to_float) {
        put_to_integer(writer, function, conversion);
    } else {
        put_to_float(writer, conversion);
        if (conversion.bytes == 8) {
            *sequel = start;
            return service;
        }
    }
    return start;
}

void rom_math_install(Machine *machine, uint8_t *rom, uint32_t float_table, uint32_t double_table,
                      uint32_t code) {
    Sequels *sequels = NEW(machine->arena, Sequels);
    Writer writer = {rom, rom + code, false};
    for (unsigned is_double = 0; is_double < 2; is_double++) {
        uint8_t *table = rom + (is_double ? double_table : float_table);
        writer.is_double = is_double;
        table[-2] = TABLE_ENTRIES;
        for (unsigned i = 0; i < TABLE_ENTRIES; i++)
            store_bits(table + 4 * i, 4, put_function(&writer, i, &sequels->at[is_double][i]) + 1);
    }
    guest_add_service(machine, SERVICES, 4 * 2 * TABLE_ENTRIES, serve, sequels);
}
