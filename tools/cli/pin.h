/* SPDX-License-Identifier: MIT */
/* The runner's half of `gpumap run --pin`. Without that option, these do nothing. */
#ifndef CLI_PIN_H
#define CLI_PIN_H

#include "output.h"
#include "session.h"

/* Makes the tally that the agents add to. Returns 0, or -1 after fail(). */
int pin_open(struct session *session);
/* Says what was served, and what was passed on to the driver. */
void pin_report(const struct session *session, json_object *summary);

#endif
