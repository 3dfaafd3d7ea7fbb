// SPDX-License-Identifier: MIT
/* Answers the agents' requests. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "progress.h"
#include "server.h"

struct exchange {
	struct session *session;
	pid_t pid;
	struct request request;
	struct fds received;
	struct reply reply;
	struct fds sent; /* not closed, but for @patched */
	int patched;
};

static void serve_load(struct exchange *x)
{
	struct load load = { .sm = x->request.sm,
			     .driver = x->request.driver,
			     .measured = x->request.measured,
			     .module = x->request.module };

	if (!x->received.count || blob_map(x->received.at[0], &load.source))
		return session_problem(x->session, "a module runs unprobed: cannot read it");
	if (attach_load(&x->session->attacher, &load))
		session_problem(x->session, "%s", failure());
	blob_close(&load.source);
	x->reply.module = load.module;
	x->reply.settled = load.settled;
	x->patched = load.fd;
	if (load.fd < 0)
		return;
	x->sent.at[x->sent.count++] = load.fd;
	progress_set("the driver is compiling a patched module");
}

static void serve_loaded(struct exchange *x)
{
	(void)x;
	progress_set(NULL);
}

static void serve_opened(struct exchange *x)
{
	x->session->past_skip = true;
}

static void serve_origin(struct exchange *x)
{
	struct blob bundle = { 0 };

	if (x->received.count && (blob_map(x->received.at[0], &bundle) || attach_origin(bundle)))
		session_problem(
			x->session,
			"kernels that are compiled at run time lose their PTX, which goes through the cache: %s",
			failure());
	blob_close(&bundle);
}

static void serve_rejected(struct exchange *x)
{
	if (x->request.module < x->session->attacher.modules.count)
		attach_rejected(&x->session->attacher, x->request.module, x->request.text);
	else
		session_problem(x->session, "a module runs unprobed: %s", x->request.text);
}

static void serve_context(struct exchange *x)
{
	struct parts parts;

	if (!x->session->device)
		x->session->device = must(strdup(x->request.text));
	if (session_attach(x->session, x->pid, &parts))
		return session_problem(x->session, "%s", failure());
	x->reply.layout = parts.layout;
	for (uint32_t i = 0; i < parts.layout.count; i++)
		x->sent.at[x->sent.count++] = gpumap_buf_fd(parts.bufs[i]);
}

static void serve_unprobed(struct exchange *x)
{
	x->session->failed = true;
	session_problem(x->session, "probes are off in a CUDA context: %s", x->request.text);
}

static void serve_problem(struct exchange *x)
{
	session_problem(x->session, "%s", x->request.text);
}

static void serve_pin(struct exchange *x)
{
	if (x->session->pin)
		x->sent.at[x->sent.count++] = gpumap_buf_fd(x->session->pin);
}

static void serve_hello(struct exchange *x)
{
	x->reply.wants = attach_wants(&x->session->attacher);
	x->reply.skip = x->session->options->skip;
	x->reply.count = x->session->options->count;
}

static bool is_named(struct attacher *attacher, const char *name)
{
	const struct kernel *kernel = kernels_add(&attacher->kernels, name);

	vec_for_each(prog, attacher->obj->programs)
		if (!prog->why_not && kernel_matches(kernel, prog->targets))
			return true;
	return false;
}

static void serve_kernel(struct exchange *x)
{
	struct blob name = { 0 };

	if (x->received.count && !blob_map(x->received.at[0], &name) &&
	    memchr(name.data, 0, name.size)) {
		x->reply.probes =
			attach_launch(&x->session->attacher, name.data, x->request.unpatched);
		x->reply.probes.named = is_named(&x->session->attacher, name.data);
	}
	blob_close(&name);
}

static void serve_launcher(struct exchange *x)
{
	char *text = attach_launcher(&x->session->attacher);

	x->patched = memfd_of(text, strlen(text) + 1);
	if (x->patched >= 0)
		x->sent.at[x->sent.count++] = x->patched;
	free(text);
}

static void serve_wrappers(struct exchange *x)
{
	struct blob file = { 0 };

	if (x->received.count && !blob_map(x->received.at[0], &file))
		x->reply.wrappers.size = image_wrappers(file, &x->reply.wrappers.address);
	blob_close(&file);
}

static void (*const handlers[])(struct exchange *x) = {
	[REQUEST_LOAD] = serve_load,	     [REQUEST_ORIGIN] = serve_origin,
	[REQUEST_REJECTED] = serve_rejected, [REQUEST_CONTEXT] = serve_context,
	[REQUEST_UNPROBED] = serve_unprobed, [REQUEST_PROBLEM] = serve_problem,
	[REQUEST_PIN] = serve_pin,	     [REQUEST_HELLO] = serve_hello,
	[REQUEST_KERNEL] = serve_kernel,     [REQUEST_LAUNCHER] = serve_launcher,
	[REQUEST_LOADED] = serve_loaded,     [REQUEST_OPENED] = serve_opened,
	[REQUEST_WRAPPERS] = serve_wrappers,
};

void agent_answer(struct session *session, int sock, pid_t pid)
{
	struct exchange *x = &(struct exchange){ .session = session, .pid = pid, .patched = -1 };

	if (message_receive(sock, &x->request, sizeof(x->request), &x->received))
		return;
	x->request.text[sizeof(x->request.text) - 1] = 0;
	if (x->request.version == PROTOCOL_VERSION && x->request.op < ARRAY_SIZE(handlers))
		handlers[x->request.op](x);
	else
		session_problem(x->session, "process %d has the agent of another version of gpumap",
				x->pid);
	message_send(sock, &x->reply, sizeof(x->reply), &x->sent);
	fds_close(&x->received);
	if (x->patched >= 0)
		close(x->patched);
}
