/* SPDX-License-Identifier: MIT */
/* The runner's sockets: one for its agents, and one for those who ask about its maps. */
#ifndef CLI_SERVER_H
#define CLI_SERVER_H

#include "session.h"

#define AGENTS_PREFIX "gpumap/"

/* Returns a listening socket of @type, or -1 after fail(). Its abstract name is to be freed. */
int server_listen(const char *prefix, int type, char **name);

typedef void (*answer_fn)(struct session *session, int sock, pid_t pid);

/* Accepts one connection and, if it is our own user's, has @answer deal with its request. */
void server_serve(struct session *session, int listener, answer_fn answer);

/* agents.c and live.c */
void agent_answer(struct session *session, int sock, pid_t pid);
void live_answer(struct session *session, int sock, pid_t pid);

#endif
