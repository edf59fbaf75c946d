// The hardware divider: as a device for Unicorn, and as operations for the other engines. It is
// always ready, and never says that a result is unread.
#include "emu/firmware/rp2040/rp2040.h"

enum {
    UNSIGNED_DIVIDEND = 0x60,
    UNSIGNED_DIVISOR = 0x64,
    SIGNED_DIVIDEND = 0x68,
    SIGNED_DIVISOR = 0x6c,
    QUOTIENT = 0x70,
    REMAINDER = 0x74, // follows from the others
    STATUS = 0x78,
    READY = 1,
};

enum {
    HELD_DIVIDEND = THUMB_DIVIDER,
    HELD_DIVISOR = THUMB_DIVIDER + 4,
    HELD_QUOTIENT = THUMB_DIVIDER + 8
};

static bool is_register(uint64_t offset) {
    return offset >= UNSIGNED_DIVIDEND && offset <= STATUS && offset % 4 == 0;
}

// For the registers up to QUOTIENT.
static IrReg holder_of(uint64_t offset) {
    return offset == QUOTIENT ? HELD_QUOTIENT : offset % 8 ? HELD_DIVISOR : HELD_DIVIDEND;
}

static uint32_t held(const Cpu *cpu, IrReg reg) {
    return (uint32_t)load_bits(cpu->file + reg, 4);
}

bool divider_read(const Cpu *cpu, uint32_t offset, uint32_t *value) {
    if (offset == REMAINDER)
        *value = held(cpu, HELD_DIVIDEND) - held(cpu, HELD_QUOTIENT) * held(cpu, HELD_DIVISOR);
    else
        *value = offset == STATUS ? READY : held(cpu, holder_of(offset));
    return is_register(offset);
}

void divider_write(Cpu *cpu, uint32_t offset, uint32_t value) {
    if (!is_register(offset) || offset > QUOTIENT)
        return;
    store_bits(cpu->file + holder_of(offset), 4, value);
    if (offset == QUOTIENT)
        return;
    bool is_signed = offset >= SIGNED_DIVIDEND;
    uint32_t dividend = held(cpu, HELD_DIVIDEND), divisor = held(cpu, HELD_DIVISOR);
    uint64_t by_zero = is_signed && (int32_t)dividend < 0 ? 1 : UINT32_MAX;
    store_bits(cpu->file + HELD_QUOTIENT, 4,
               divisor ? scalar_apply(is_signed ? OP_DIVS : OP_DIVU, 4, 4, dividend, divisor, 0)
                       : by_zero);
}

static void lift_read(IrBuilder *builder, uint64_t offset, IrReg value) {
    if (offset == STATUS) {
        ir_constant(builder, 4, 1, value, READY);
    } else if (offset == REMAINDER) {
        IrReg product = ir_temp(builder, 4);
        ir_emit(builder, OP_MUL, 4, 1, product, HELD_QUOTIENT, HELD_DIVISOR);
        ir_emit(builder, OP_SUB, 4, 1, value, HELD_DIVIDEND, product);
    } else {
        ir_move(builder, 4, value, holder_of(offset));
    }
}

static void lift_write(IrBuilder *builder, uint64_t offset, IrReg value) {
    if (offset <= QUOTIENT)
        ir_move(builder, 4, holder_of(offset), value);
    if (offset >= QUOTIENT)
        return;
    bool is_signed = offset >= SIGNED_DIVIDEND;
    IrReg quotient = ir_temp(builder, 4), by_zero = ir_temp(builder, 4);
    ir_emit(builder, is_signed ? OP_DIVS : OP_DIVU, 4, 1, quotient, HELD_DIVIDEND, HELD_DIVISOR);
    ir_constant(builder, 4, 1, by_zero, UINT32_MAX);
    if (is_signed) {
        ir_emit(builder, OP_LTS, 4, 1, by_zero, by_zero, HELD_DIVIDEND);
        ir_emit_imm(builder, OP_OR, 4, 1, by_zero, by_zero, 1);
    }
    ir_emit(builder, OP_SELECT, 4, 1, HELD_QUOTIENT, quotient, by_zero)->c = HELD_DIVISOR;
}

// Code has the address of the whole block in a register, and that of the divider as an offset.
static bool may_reach_divider(const IrOp *op) {
    return (op->code == IR_LOAD || op->code == IR_STORE) && op->size * op->lanes == 4 &&
           op->a < THUMB_R(8) && op->b == IR_ZERO && is_register(op->imm);
}

void divider_lift(IrBuilder *builder, size_t first) {
    enum { MAX_LATER = 4 };
    size_t count = builder->ops.count - first;
    if (!count || count > 1 + MAX_LATER || !may_reach_divider(&builder->ops.items[first]))
        return;
    IrOp ops[1 + MAX_LATER];
    memcpy(ops, builder->ops.items + first, count * sizeof *ops);
    builder->ops.count = first;
    IrReg is_divider = ir_temp(builder, 4), is_memory = ir_temp(builder, 4);
    ir_emit_imm(builder, OP_EQ, 4, 1, is_divider, ops->a, RP2040_SIO);
    ir_emit_imm(builder, OP_XOR, 4, 1, is_memory, is_divider, UINT32_MAX);
    ir_emit(builder, IR_GUARD, 1, 1, IR_ZERO, is_memory, IR_ZERO)->imm = 1;
    VEC_PUSH(builder->arena, builder->ops, *ops);
    size_t guard = builder->ops.count;
    ir_emit(builder, IR_GUARD, 1, 1, IR_ZERO, is_divider, IR_ZERO);
    if (ops->code == IR_LOAD)
        lift_read(builder, ops->imm, ops->dst);
    else
        lift_write(builder, ops->imm, ops->c);
    builder->ops.items[guard].imm = builder->ops.count - guard - 1;
    for (size_t i = 1; i < count; i++)
        VEC_PUSH(builder->arena, builder->ops, ops[i]);
}
