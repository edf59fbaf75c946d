// Tells the user what start-up needed.
#include "emu/firmware/boot.h"

#include <inttypes.h>

static void report_interrupts(Boot *boot, const ExceptionSet *set, const char *what) {
    const char *list = "";
    for (unsigned number = FIRST_IRQ; number < EXCEPTION_COUNT; number++)
        if (set_has(set, number))
            list = arena_printf(boot->arena, "%s%s%u", list, *list ? ", " : "", number - FIRST_IRQ);
    if (*list)
        job_note(boot->job, "interrupts %s: %s", what, list);
}

void notes_report(Boot *boot) {
    const Attempt *attempt = &boot->attempt;
    const Interrupts *interrupts = &attempt->interrupts;
    Job *job = boot->job;
    if (boot->run.plan.table != boot->image->vector_table)
        job_note(job, "started from the later vector table at 0x%" PRIx64, boot->run.plan.table);
    if (boot->devices->polls)
        job_note(job, "peripheral registers that start-up polls are given the values it waits for");
    if (boot->unprotections)
        job_note(job, "start-up writes to its own image, which is allowed");
    if (remedy_find(boot, REMEDY_PRIORITY_BITS, 0))
        job_note(job,
                 "the interrupt controller is given the %u priority bits that start-up expects",
                 boot->devices->priority_bits);
    if (interrupts->ticks)
        job_note(job, "SysTick is raised %u times while start-up waits", interrupts->ticks);
    report_interrupts(boot, &interrupts->taken, "raised while start-up waits");
    report_interrupts(boot, &interrupts->muted, "held back, since start-up is stuck after them");
    if (interrupts->switches)
        job_note(job, "the firmware switches tasks %u times", interrupts->switches);
    if (attempt->has_switched_cores)
        job_note(job, "the two cores take turns");
    const Feed *feed = &attempt->longest_feed;
    if (feed->source)
        job_note(job,
                 "%" PRIu32 " bytes are fed to the peripheral register 0x%" PRIx32
                 ", and land at 0x%" PRIx32,
                 feed->end - feed->start, feed->source, feed->start);
    VEC_EACH (note, boot->notes) {
        job_note(job, "%s", *note);
    }
}
