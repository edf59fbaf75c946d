// The peripherals: the core's own by the architecture manual, and all others generically.
#ifndef EMU_FIRMWARE_DEVICES_H
#define EMU_FIRMWARE_DEVICES_H

#include "emu/firmware/rp2040/rp2040.h"

enum {
    EXCEPTION_SVC = 11,
    EXCEPTION_PENDSV = 14,
    EXCEPTION_SYSTICK = 15,
    FIRST_IRQ = 16,
    EXCEPTION_COUNT = 256,
    DEVICE_REGISTERS = 2048,
};

typedef struct {
    uint32_t words[EXCEPTION_COUNT / 32];
} ExceptionSet;

static inline bool set_has(const ExceptionSet *set, unsigned number) {
    return set->words[number / 32] >> number % 32 & 1;
}

static inline void set_put(ExceptionSet *set, unsigned number, bool is_member) {
    set->words[number / 32] &= ~(1U << number % 32);
    set->words[number / 32] |= (uint32_t)is_member << number % 32;
}

typedef struct {
    uint32_t address; // 0 for an unused slot
    uint32_t value;   // as last written
    uint32_t epoch;   // in which the next two were counted
    uint32_t reads, writes;
    uint32_t step;       // in the values that it takes when it is polled
    uint32_t data_reads; // for so many more, it gives data
} DeviceRegister;

typedef struct {
    // Set from outside.
    bool is_rp2040;
    uint32_t epoch;      // changes whenever the firmware gets somewhere new
    uint32_t flags;      // that an interrupt's handler finds set; else 0
    uint32_t flag_reads; // how often it has
    unsigned active;     // the exception being handled

    ExceptionSet enabled, pending;
    bool may_be_pending;
    uint8_t priorities[EXCEPTION_COUNT];
    uint32_t vector_table;
    uint32_t tick_control, tick_reload, tick_reads;
    uint32_t cycles;
    Rp2040 rp2040;

    uint32_t reads, polls;             // of all registers; polls gave something made up
    uint32_t last_address, last_value; // of the last read
    DeviceRegister registers[DEVICE_REGISTERS];
} Devices;

extern const DeviceModel DEVICE_MODEL;

// For a while the register gives text, as a serial port might.
void devices_mark_data(Devices *devices, uint32_t address);
void devices_pend(Devices *devices, unsigned exception);

static inline bool devices_tick(const Devices *devices) {
    return (devices->tick_control & 3) == 3;
}

// These take words, and return false for a register that needs no model of its own.
bool core_read(Devices *devices, uint32_t address, uint32_t *value);
bool core_write(Devices *devices, uint32_t address, uint32_t value, uint32_t mask);

#endif
