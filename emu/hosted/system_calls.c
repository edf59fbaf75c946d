// The Linux system calls that a static C library makes. None reaches the host.
#include "emu/aarch64/registers.h"
#include "emu/hosted/service.h"
#include "emu/thumb/registers.h"
#include "emu/x86/registers.h"

enum { ABSENT = -1, MAX_VECTORS = 1024 };

// In the order of the numbers in CALLS.
static const struct {
    unsigned machine;
    IrReg number, arguments[6];
} CONVENTIONS[] = {
    {EM_X86_64, X86_RAX, {X86_RDI, X86_RSI, X86_RDX, X86_R10, X86_R8, X86_R9}},
    {EM_AARCH64, A64_X(8), {A64_X(0), A64_X(1), A64_X(2), A64_X(3), A64_X(4), A64_X(5)}},
    {EM_ARM, THUMB_R(7), {THUMB_R(0), THUMB_R(1), THUMB_R(2), THUMB_R(3), THUMB_R(4), THUMB_R(5)}},
};

static Status give(Service *service, int64_t result) {
    service->result = (uint64_t)result;
    return STATUS_OK;
}

static Status read_input(Service *service) {
    if ((uint32_t)service->arguments[0])
        return give(service, -GUEST_EBADF);
    service->result = stdio_feed(service, service->arguments[1], service->arguments[2]);
    return STATUS_OK;
}

// The variant is the index of the path.
static Status refuse_file(Service *service) {
    stdio_note_refused(service, service->arguments[service->variant]);
    return give(service, -GUEST_ENOENT);
}

static Status discard(Service *service) {
    service->result = service->arguments[2];
    return STATUS_OK;
}

// The variant says whether to read.
static Status transfer_vectors(Service *service) {
    unsigned word = service->process->isa->pointer_bytes;
    for (uint64_t i = 0; i < MIN(service->arguments[2], MAX_VECTORS); i++) {
        uint64_t vector = service->arguments[1] + 2 * i * word;
        uint64_t bytes = service_load(service, vector + word, word);
        service->result += service->variant
                               ? stdio_feed(service, service_load(service, vector, word), bytes)
                               : bytes;
    }
    return STATUS_OK;
}

// It never shrinks, so what it gains is always zero, as the C library assumes.
static Status move_break(Service *service) {
    const ElfRange *space = &service->process->program_break;
    uint64_t wanted = service->arguments[0];
    if (wanted > service->state->program_break && wanted <= space->address + space->bytes)
        service->state->program_break = wanted;
    service->result = service->state->program_break;
    return STATUS_OK;
}

static Status map_memory(Service *service) {
    enum { FIXED = 0x10, ANONYMOUS = 0x20 };
    if (!(service->arguments[3] & ANONYMOUS))
        return give(service, -GUEST_EBADF);
    service->result = service->arguments[3] & FIXED ? service->arguments[0]
                                                    : heap_map(service, service->arguments[1]);
    return service->result ? STATUS_OK : give(service, -GUEST_ENOMEM);
}

static Status set_thread_pointer(Service *service) {
    return guest_set_thread_pointer(service->machine, service->arguments[0]);
}

static Status control_architecture(Service *service) {
    enum { SET_FS = 0x1002 };
    if (service->arguments[0] != SET_FS)
        return give(service, -GUEST_ENOSYS);
    return guest_set_thread_pointer(service->machine, service->arguments[1]);
}

static Status name_system(Service *service) {
    enum { FIELD_BYTES = 65, FIELDS = 6, RELEASE = 2 };
    service_fill(service, service->arguments[0], 0, FIELDS * FIELD_BYTES);
    service_store(service, service->arguments[0], 5, load_bits("Linux", 5));
    service_store(service, service->arguments[0] + RELEASE * FIELD_BYTES, 5, load_bits("6.1.0", 5));
    return STATUS_OK;
}

// The variant is the index of the structure: a timeval for 0, and a timespec for 1.
static Status tell_time(Service *service) {
    clock_store(service, service->arguments[service->variant],
                service->variant ? 1000000000 : 1000000);
    return STATUS_OK;
}

static Status give_entropy(Service *service) {
    service->result = MIN(service->arguments[1], GUEST_PAGE_BYTES);
    service_fill(service, service->arguments[0], 0x5a, service->result);
    service->effect->is_external = true;
    return STATUS_OK;
}

static Status use_futex(Service *service) {
    enum { OPERATION = 0x7f, WAIT = 0, WAIT_BITSET = 9 };
    uint64_t operation = service->arguments[1] & OPERATION;
    if (operation != WAIT && operation != WAIT_BITSET)
        return STATUS_OK;
    return job_fail(machine_job(service->machine), STATUS_FAILED,
                    "the program waits for another thread, and only one is emulated");
}

// Any other fails with ENOSYS.
static const struct {
    const char *name;
    int numbers[COUNT_OF(CONVENTIONS)];
    Status (*run)(Service *service);
    int64_t variant;
} CALLS[] = {
    {"read", {0, 63, 3}, read_input, 0},
    {"readv", {19, 65, 145}, transfer_vectors, true},
    {"write", {1, 64, 4}, discard, 0},
    {"writev", {20, 66, 146}, transfer_vectors, false},
    {"open", {2, ABSENT, 5}, refuse_file, 0},
    {"openat", {257, 56, 322}, refuse_file, 1},
    {"socket", {41, 198, 281}, service_constant, -GUEST_EACCES},
    {"close", {3, 57, 6}, service_constant, 0},
    {"brk", {12, 214, 45}, move_break, 0},
    {"mmap", {9, 222, 192}, map_memory, 0},
    {"munmap", {11, 215, 91}, service_constant, 0},
    {"mprotect", {10, 226, 125}, service_constant, 0},
    {"arch_prctl", {158, ABSENT, ABSENT}, control_architecture, 0},
    {"set_tls", {ABSENT, ABSENT, 0xf0005}, set_thread_pointer, 0},
    {"set_tid_address", {218, 96, 256}, service_constant, 1},
    {"getpid", {39, 172, 20}, service_constant, 1},
    {"gettid", {186, 178, 224}, service_constant, 1},
    {"rt_sigaction", {13, 134, 174}, service_constant, 0},
    {"rt_sigprocmask", {14, 135, 175}, service_constant, 0},
    {"nanosleep", {35, 101, 162}, service_constant, 0},
    {"clock_nanosleep", {230, 115, 265}, service_constant, 0},
    {"uname", {63, 160, 122}, name_system, 0},
    {"gettimeofday", {96, 169, 78}, tell_time, 0},
    {"clock_gettime", {228, 113, 263}, tell_time, 1},
    {"getrandom", {318, 278, 384}, give_entropy, 0},
    {"futex", {202, 98, 240}, use_futex, 0},
    {"exit", {60, 93, 1}, service_exit, 0},
    {"exit", {231, 94, 248}, service_exit, 0},
    {"abort", {234, 131, 268}, service_abort, 0}, // tgkill
    {"abort", {200, 130, 238}, service_abort, 0}, // tkill
};

static Status serve(const void *context, Machine *machine, ServiceEffect *effect) {
    const Process *process = context;
    size_t column = 0;
    while (column + 1 < COUNT_OF(CONVENTIONS) &&
           CONVENTIONS[column].machine != process->file.header.e_machine)
        column++;
    Service service;
    TRY(service_begin(process, machine, effect, "a system call", &service));
    for (size_t i = 0; i < COUNT_OF(service.arguments); i++)
        service.arguments[i] = guest_register(machine, CONVENTIONS[column].arguments[i]);
    int64_t number = (uint32_t)guest_register(machine, CONVENTIONS[column].number);
    size_t row = 0;
    while (row < COUNT_OF(CALLS) && CALLS[row].numbers[column] != number)
        row++;
    if (row < COUNT_OF(CALLS)) {
        service.name = CALLS[row].name;
        service.variant = CALLS[row].variant;
        TRY(CALLS[row].run(&service));
        TRY(service_check(&service));
    } else {
        service.result = (uint64_t)-GUEST_ENOSYS;
    }
    guest_set_register(machine, process->isa->results[0], service.result);
    machine_cpu(machine)->pc = service.state->system_return;
    effect->flow = IR_JUMP;
    return STATUS_OK;
}

static Status trap(const void *context, Machine *machine) {
    const Process *process = context;
    ProcessState *state = process_state(process, machine);
    if (!state)
        return job_fail(machine_job(machine), STATUS_LIMIT, "out of memory");
    state->system_return = machine_cpu(machine)->pc;
    machine_cpu(machine)->pc = process->system_entry;
    return STATUS_OK;
}

void process_serve_system_calls(const Process *process, Machine *machine) {
    guest_on_system_call(machine, trap, process);
    guest_add_service(machine, process->system_entry, 1, serve, process);
}
