/* SPDX-License-Identifier: MIT */
/* Runs all of a session's GPU programs around an empty kernel, in this process. */
#ifndef CLI_EXECUTE_H
#define CLI_EXECUTE_H

#include "session.h"

/* One launch, in a context of its own, with the options' shape and on their side. */
int execute(struct session *session);

#endif
