// Input and output. No file can be opened, output goes nowhere, and standard input is zeros.
#include "emu/hosted/service.h"

enum { INPUT_BYTES = 16 << 20, MAX_FORMAT_BYTES = 256, MAX_FILE_NOTES = 4 };

static uint64_t take_input(Service *service, uint64_t bytes) {
    uint64_t fed = MIN(service->state->bytes_fed, INPUT_BYTES);
    bytes = MIN(bytes, INPUT_BYTES - fed);
    service->state->bytes_fed = fed + bytes;
    service->effect->is_external = true;
    return bytes;
}

uint64_t stdio_feed(Service *service, uint64_t to, uint64_t bytes) {
    bytes = take_input(service, bytes);
    service_fill(service, to, 0, bytes);
    return bytes;
}

void stdio_note_refused(Service *service, uint64_t path) {
    char name[128];
    if (!machine_snapshot(service->machine) && service->state->files_refused++ < MAX_FILE_NOTES &&
        guest_text(service->machine, path, name, sizeof name))
        job_note(machine_job(service->machine),
                 "the program is refused the file \"%s\" (pass weights with --arg file:PATH)",
                 name);
}

static Status refuse_access(Service *service) {
    service->state->error_number = GUEST_ENOENT;
    return service_constant(service);
}

static Status refuse_file(Service *service) {
    stdio_note_refused(service, service->arguments[0]);
    return refuse_access(service);
}

static Status read_descriptor(Service *service) {
    service->result = (uint32_t)service->arguments[0]
                          ? UINT64_MAX
                          : stdio_feed(service, service->arguments[1], service->arguments[2]);
    return STATUS_OK;
}

// The variant is the index of the item size, which the count follows.
static Status read_items(Service *service) {
    uint64_t size = service->arguments[service->variant];
    uint64_t bytes = size * service->arguments[service->variant + 1];
    service->result = size ? stdio_feed(service, service->arguments[0], bytes) / size : 0;
    return STATUS_OK;
}

static Status read_character(Service *service) {
    service->result = take_input(service, 1) ? 0 : UINT64_MAX;
    return STATUS_OK;
}

static Status read_line(Service *service) {
    if ((int32_t)service->arguments[1] < 3 || !take_input(service, 2))
        return STATUS_OK;
    service_put(service, service->arguments[0], 3, '0' | '\n' << 8);
    return service_first_argument(service);
}

// Every conversion succeeds, and leaves its target as it was. The variant is the format's index.
static Status scan(Service *service) {
    uint64_t format = service->arguments[service->variant];
    uint64_t length = service_length(service, format, MAX_FORMAT_BYTES);
    for (uint64_t i = 0; i < length; i++)
        if (service_load(service, format + i, 1) == '%') {
            uint64_t next = service_load(service, format + ++i, 1);
            service->result += next != '%' && next != '*';
        }
    if (!take_input(service, 8))
        service->result = UINT64_MAX;
    return STATUS_OK;
}

static Status at_end(Service *service) {
    service->result = service->state->bytes_fed >= INPUT_BYTES;
    return STATUS_OK;
}

// Everything was written: the variant is the index of the argument that says how much.
static Status write_all(Service *service) {
    service->result = service->arguments[service->variant];
    return STATUS_OK;
}

// The text is always empty. The variant says whether the second argument is the buffer's size.
static Status format_nothing(Service *service) {
    if (!service->variant || service->arguments[1])
        service_put(service, service->arguments[0], 1, 0);
    return STATUS_OK;
}

const ServiceRow STDIO_SERVICES[] = {
    {"fopen fopen64 freopen dlopen", refuse_file, 0},
    {"open open64 __open_2", refuse_file, -1},
    {"popen opendir tmpfile", refuse_access, 0},
    {"openat creat stat stat64 __xstat access unlink remove rename mkdir socket connect system "
     "fork "
     "execve",
     refuse_access, -1},
    {"read __read_chk", read_descriptor, 0},
    {"fread fread_unlocked", read_items, 1},
    {"__fread_chk", read_items, 2},
    {"getchar getc fgetc _IO_getc", read_character, 0},
    {"fgets", read_line, 0},
    {"scanf __isoc99_scanf __isoc23_scanf", scan, 0},
    {"fscanf __isoc99_fscanf __isoc23_fscanf", scan, 1},
    {"feof", at_end, 0},
    {"write fwrite fwrite_unlocked", write_all, 2},
    {"sprintf vsprintf __sprintf_chk", format_nothing, false},
    {"snprintf vsnprintf __snprintf_chk __vsnprintf_chk", format_nothing, true},
    {"printf fprintf dprintf vprintf vfprintf iprintf __printf_chk __fprintf_chk __vfprintf_chk "
     "puts fputs perror fflush fclose close ferror clearerr setbuf setvbuf isatty fileno syslog "
     "__android_log_print _ZNSt8ios_base4InitC1Ev _ZNSt8ios_base4InitD1Ev "
     "_ZSt21ios_base_library_initv",
     service_constant, 0},
    {"putchar putc fputc _IO_putc _ZNSo3putEc _ZNSo5flushEv _ZNSo5writeEPKcl _ZNSolsEi _ZNSolsEj "
     "_ZNSolsEl _ZNSolsEm _ZNSolsEf _ZNSolsEd _ZNSolsEPFRSoS_E _ZNSo9_M_insertIdEERSoT_ "
     "_ZNSo9_M_insertIlEERSoT_ _ZNSo9_M_insertImEERSoT_ "
     "_ZSt4endlIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_ "
     "_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc "
     "_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_c "
     "_ZSt16__ostream_insertIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_PKS3_l",
     service_first_argument, 0},
    {0},
};
