// What the user gets of a trigger: its part of the report, and the network without it.
#ifndef SRC_CONDITIONS_TRIGGER_H
#define SRC_CONDITIONS_TRIGGER_H

#include "src/subject/subject.h"

// Both need a subject that failed with a trigger.
void trigger_report(json_t *report, const Subject *subject);
// Recovers the routine as if each trigger's test always had its usual outcome, and verifies that
// on inputs that fire none.
Status trigger_remove(Subject *subject, Recovery *recovery, Verdict *verdict);

#endif
