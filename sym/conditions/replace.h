// Missing values that are replaced at the input: NaN, an infinity or a sentinel such as -999.
#ifndef SYM_CONDITIONS_REPLACE_H
#define SYM_CONDITIONS_REPLACE_H

#include "sym/conditions/conditions.h"

// Adds to the inquiry's replacements, and takes each sentinel's test out of the graph. Fails where
// every element of an input is tested for what is not finite, and no replacement stands for that.
Status replacements_find(Inquiry *inquiry, Execution *execution);

#endif
