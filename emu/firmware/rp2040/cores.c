// The two cores take turns. One that waits for an event lends its time to the other, which hands it
// back when it waits in turn, or ends. To the lifted code that is a call and a return.
#include "emu/firmware/rp2040/rp2040.h"

enum { WAIT_BYTES = 2, GENERAL_BYTES = THUMB_LR + 4, DIVIDER_BYTES = THUMB_DIVIDER_BYTES };

// In the register file.
enum {
    OTHER_GENERAL = THUMB_CORE + 4,
    OTHER_FLAGS = OTHER_GENERAL + GENERAL_BYTES,
    OTHER_DIVIDER = OTHER_FLAGS + IR_FLAG_BYTES,
    OTHER_PC = OTHER_DIVIDER + DIVIDER_BYTES,
    RESUME_AT = OTHER_PC + 4, // of the core that is handing back
    IS_BORROWING = RESUME_AT + 4,
    OTHER_RUNS,
};

static const struct {
    IrReg own, other;
    unsigned bytes;
} BANKS[] = {
    {THUMB_R(0), OTHER_GENERAL, GENERAL_BYTES},
    {THUMB_FLAGS, OTHER_FLAGS, IR_FLAG_BYTES},
    {THUMB_DIVIDER, OTHER_DIVIDER, DIVIDER_BYTES},
};

unsigned cores_current(const Cpu *cpu) {
    return cpu->file[THUMB_CORE];
}

bool cores_other_runs(const Cpu *cpu) {
    return cpu->file[OTHER_RUNS];
}

void cores_launch(Cpu *cpu, uint32_t entry, uint32_t sp) {
    store_bits(cpu->file + OTHER_GENERAL + THUMB_R(0), 4, entry);
    store_bits(cpu->file + OTHER_GENERAL + THUMB_SP, 4, sp);
    store_bits(cpu->file + OTHER_PC, 4, ROM_LAUNCH);
    cpu->file[OTHER_RUNS] = true;
}

void cores_stop_other(Cpu *cpu) {
    cpu->file[OTHER_RUNS] = cpu->file[IS_BORROWING] = false;
}

void cores_settle(Cpu *cpu) {
    cpu->file[IS_BORROWING] = false;
}

void cores_switch(Cpu *cpu) {
    for (size_t i = 0; i < COUNT_OF(BANKS); i++) {
        uint8_t held[GENERAL_BYTES];
        memcpy(held, cpu->file + BANKS[i].own, BANKS[i].bytes);
        memcpy(cpu->file + BANKS[i].own, cpu->file + BANKS[i].other, BANKS[i].bytes);
        memcpy(cpu->file + BANKS[i].other, held, BANKS[i].bytes);
    }
    uint64_t pc = load_bits(cpu->file + OTHER_PC, 4);
    store_bits(cpu->file + OTHER_PC, 4, cpu->pc);
    cpu->pc = pc;
    cpu->file[THUMB_CORE] ^= 1;
    cpu->file[IS_BORROWING] ^= 1;
}

void cores_wait(Cpu *cpu) {
    uint64_t address = cpu->pc - WAIT_BYTES;
    if (address == ROM_FINISH || address == ROM_HAND_BACK) {
        cpu->pc = load_bits(cpu->file + RESUME_AT, 4);
        cores_switch(cpu);
        if (address == ROM_FINISH)
            cores_stop_other(cpu);
        return;
    }
    store_bits(cpu->file + RESUME_AT, 4, cpu->pc);
    if (cpu->file[IS_BORROWING])
        cpu->pc = ROM_HAND_BACK;
    else if (cores_other_runs(cpu))
        cores_switch(cpu);
}

// Returns where the other core's pc now is.
static IrReg lift_switch(IrBuilder *builder) {
    IrReg held = ir_temp(builder, GENERAL_BYTES), pc = ir_temp(builder, 4);
    for (size_t i = 0; i < COUNT_OF(BANKS); i++) {
        ir_move(builder, BANKS[i].bytes, held, BANKS[i].own);
        ir_move(builder, BANKS[i].bytes, BANKS[i].own, BANKS[i].other);
        ir_move(builder, BANKS[i].bytes, BANKS[i].other, held);
    }
    ir_move(builder, 4, pc, OTHER_PC);
    ir_move(builder, 4, OTHER_PC, RESUME_AT);
    ir_emit_imm(builder, OP_XOR, 1, 1, THUMB_CORE, THUMB_CORE, 1);
    ir_emit_imm(builder, OP_XOR, 1, 1, IS_BORROWING, IS_BORROWING, 1);
    return pc;
}

void cores_lift_wait(IrBuilder *builder, uint64_t address) {
    bool hands_back = address == ROM_FINISH || address == ROM_HAND_BACK;
    if (!hands_back) {
        IrReg is_alone = ir_temp(builder, 1);
        ir_constant(builder, 4, 1, RESUME_AT, address + WAIT_BYTES);
        ir_emit(builder, IR_EXIT_IF, 1, 1, IR_ZERO, IS_BORROWING, IR_ZERO)->imm = ROM_HAND_BACK;
        ir_emit_imm(builder, OP_EQ, 1, 1, is_alone, OTHER_RUNS, 0);
        ir_emit(builder, IR_EXIT_IF, 1, 1, IR_ZERO, is_alone, IR_ZERO)->imm = address + WAIT_BYTES;
    }
    IrReg pc = lift_switch(builder);
    if (address == ROM_FINISH) {
        ir_constant(builder, 1, 1, OTHER_RUNS, false);
        ir_constant(builder, 1, 1, IS_BORROWING, false);
    }
    ir_emit(builder, hands_back ? IR_RETURN : IR_CALL, 4, 1, IR_ZERO, pc, IR_ZERO);
}
