// SPDX-License-Identifier: MIT
/* Answers the agents' requests. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host.h"
#include "internal.h"
#include "stacks.h"

struct exchange {
	struct runner *runner;
	pid_t pid;
	struct request request;
	struct gpumap_fds received;
	union reply reply;
	struct gpumap_fds sent; /* not closed, but for @patched */
	int patched;
};

static void keep_out_of(struct kernel *kernel, const char *why)
{
	kernel_set_why_no_ptx(kernel, why);
	kernel->has_ptx = false;
	free(kernel->why_no_splice);
	kernel->why_no_splice = NULL;
}

/* A visit leaves the original in place, and launches a copy's kernels. */
static void refuse_if_uncopyable(struct runner *runner, struct load *load)
{
	struct patched_module *record = &runner->attacher.modules.at[load->module];
	struct blob bundle = { 0 };

	if (blob_map(load->fd, &bundle) || check_copyable(bundle, load->sm)) {
		vec_for_each(item, record->kernels)
			keep_out_of(item->kernel, gpumap_last_error());
		module_withdraw(record);
		close(load->fd);
		load->fd = -1;
		load->settled = false;
	}
	blob_close(&bundle);
}

static void serve_load(struct exchange *x)
{
	const struct load_request *request = &x->request.load;
	struct load load = { .pid = x->pid,
			     .sm = request->sm,
			     .newest_sm = request->newest_sm,
			     .driver = request->driver,
			     .measured = request->measured,
			     .module = request->module };

	if (!x->received.count || blob_map(x->received.at[0], &load.source))
		return runner_problem(x->runner, "a module runs unprobed: cannot read it");
	if (attach_load(&x->runner->attacher, &load))
		runner_problem(x->runner, "%s", gpumap_last_error());
	blob_close(&load.source);
	if (x->runner->opts.visits && load.fd >= 0)
		refuse_if_uncopyable(x->runner, &load);
	x->reply.load = (struct load_reply){ load.module, load.settled };
	x->patched = load.fd;
	if (load.fd < 0)
		return;
	x->sent.at[x->sent.count++] = load.fd;
	runner_notify(x->runner, progress, "the driver is compiling a patched module");
}

static void serve_loaded(struct exchange *x)
{
	runner_notify(x->runner, progress, NULL);
}

static void serve_opened(struct exchange *x)
{
	x->runner->past_skip = true;
}

static void serve_origin(struct exchange *x)
{
	struct blob bundle = { 0 };

	/* No visit sends one, and another user must not write to our cache. */
	if (x->runner->opts.visits)
		return;
	if (x->received.count && (blob_map(x->received.at[0], &bundle) || attach_origin(bundle)))
		runner_problem(
			x->runner,
			"kernels that are compiled at run time lose their PTX, which goes through the cache: %s",
			gpumap_last_error());
	blob_close(&bundle);
}

static void serve_rejected(struct exchange *x)
{
	struct rejected_request *request = &x->request.rejected;

	request->why[sizeof(request->why) - 1] = 0;
	if (request->module < x->runner->attacher.modules.count)
		attach_rejected(&x->runner->attacher, request->module, request->why);
	else
		runner_problem(x->runner, "a module runs unprobed: %s", request->why);
}

static void serve_context(struct exchange *x)
{
	const struct context_request *request = &x->request.context;
	struct regions regions;

	if (!x->runner->device)
		x->runner->device = must(strndup(request->device, sizeof(request->device)));
	if (host_start(x->runner) || context_add(x->runner, x->pid, request->started_ns, &regions))
		return runner_problem(x->runner, "%s", gpumap_last_error());
	x->reply.context.layout = regions.layout;
	for (uint32_t i = 0; i < regions.layout.count; i++)
		x->sent.at[x->sent.count++] = gpumap_buf_fd(regions.bufs[i]);
}

static void serve_problem(struct exchange *x)
{
	const struct problem_request *request = &x->request.problem;
	char *kernels =
		request->kind == PROBLEM_CUT_OFF ? contexts_name_kernels(x->runner, x->pid) : NULL;

	x->runner->failed |= request->kind == PROBLEM_PROBES_OFF;
	x->runner->missed |= request->kind != PROBLEM_PLAIN;
	runner_problem(x->runner, "%.*s%s", (int)sizeof(request->text), request->text,
		       kernels ?: "");
	free(kernels);
}

static void serve_pin(struct exchange *x)
{
	if (x->runner->pin)
		x->sent.at[x->sent.count++] = gpumap_buf_fd(x->runner->pin);
}

static void serve_hello(struct exchange *x)
{
	x->reply.hello.wants = attach_wants(&x->runner->attacher);
	x->reply.hello.skip = x->runner->opts.skip;
	x->reply.hello.count = x->runner->opts.count;
	vec_for_each(prog, x->runner->obj->programs)
		x->reply.hello.calls |= prog->calls;
	/* A free's bytes are those of its allocation. */
	if (x->reply.hello.calls & 1 << GPU_FREE)
		x->reply.hello.calls |= 1 << GPU_ALLOC | 1 << GPU_ALLOC_PINNED;
}

static bool is_named(struct attacher *attacher, const char *name)
{
	const struct kernel *kernel = kernels_add(&attacher->kernels, name);

	vec_for_each(prog, attacher->obj->programs)
		if (!prog->why_not && prog->targets && kernel_matches(kernel, prog->targets))
			return true;
	return false;
}

static void tell_of_launches(struct runner *runner, const struct kernel *kernel)
{
	if (kernel->launches)
		runner_problem(
			runner,
			"launch probes miss the kernels that %.200s may launch from the GPU\n"
			"probes inside those kernels do run",
			kernel->function);
}

static void serve_kernel(struct exchange *x)
{
	struct blob name = { 0 };

	if (x->received.count && !blob_map(x->received.at[0], &name) &&
	    memchr(name.data, 0, name.size)) {
		x->reply.kernel.probes =
			attach_launch(&x->runner->attacher, name.data, x->request.kernel);
		x->reply.kernel.probes.named = is_named(&x->runner->attacher, name.data);
		if (!x->request.kernel.is_ahead)
			tell_of_launches(x->runner,
					 kernels_add(&x->runner->attacher.kernels, name.data));
	}
	blob_close(&name);
}

static void serve_uncopied(struct exchange *x)
{
	struct uncopied_request *request = &x->request.uncopied;
	struct blob name = { 0 };

	request->why[sizeof(request->why) - 1] = 0;
	if (x->received.count && !blob_map(x->received.at[0], &name) &&
	    memchr(name.data, 0, name.size))
		keep_out_of(kernels_add(&x->runner->attacher.kernels, name.data), request->why);
	else
		runner_problem(x->runner, "a kernel is not probed inside: %s", request->why);
	blob_close(&name);
}

static void serve_launcher(struct exchange *x)
{
	char *text = attach_launcher(&x->runner->attacher);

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

static void serve_journal(struct exchange *x)
{
	x->patched = host_add_journal(x->runner, x->pid);
	x->runner->attacher.has_journal = true;
	x->runner->failed |= x->patched < 0;
	if (x->patched < 0)
		return runner_problem(x->runner, "probes on the host are off for process %d: %s",
				      x->pid, gpumap_last_error());
	x->sent.at[x->sent.count++] = x->patched;
}

/* Past the limit of @most, all that are new share one key. */
static void give_key(struct exchange *x, const char *text, size_t *room, int most, const char *what)
{
	struct kernels *kernels = &x->runner->attacher.kernels;
	char *rest;

	x->reply.key = kernels_add_text(kernels, text, room);
	if (x->reply.key)
		return;
	rest = xasprintf("[over %d %s]", most, what);
	x->reply.key = kernels_add_text(kernels, rest, &(size_t){ 1 });
	runner_problem(x->runner,
		       "the program has over the limit of %d %s, so later ones are all shown as %s",
		       most, what, rest);
	free(rest);
}

static void serve_stack(struct exchange *x)
{
	struct blob frames = { 0 };
	bool was_cut;
	char *text;

	if (x->received.count)
		blob_map(x->received.at[0], &frames);
	text = stack_text(&x->runner->symbols, x->pid, frames, &was_cut);
	give_key(x, text, &x->runner->stack_room, MAX_STACKS, "stacks");
	if (was_cut)
		runner_problem(
			x->runner,
			"a stack is over the limit of %d frames, so its outer ones are missing",
			MAX_STACK_DEPTH);
	free(text);
	blob_close(&frames);
}

static void serve_range(struct exchange *x)
{
	struct blob name = { 0 };

	if (x->received.count && !blob_map(x->received.at[0], &name) && name.size &&
	    name.size <= MAX_NAME && memchr(name.data, 0, name.size))
		give_key(x, name.data, &x->runner->range_room, MAX_RANGE_NAMES, "names of ranges");
	blob_close(&name);
}

static void (*const handlers[REQUEST_TYPES])(struct exchange *x) = {
	[REQUEST_LOAD] = serve_load,	     [REQUEST_ORIGIN] = serve_origin,
	[REQUEST_REJECTED] = serve_rejected, [REQUEST_CONTEXT] = serve_context,
	[REQUEST_PROBLEM] = serve_problem,   [REQUEST_PIN] = serve_pin,
	[REQUEST_HELLO] = serve_hello,	     [REQUEST_KERNEL] = serve_kernel,
	[REQUEST_LAUNCHER] = serve_launcher, [REQUEST_LOADED] = serve_loaded,
	[REQUEST_OPENED] = serve_opened,     [REQUEST_WRAPPERS] = serve_wrappers,
	[REQUEST_UNCOPIED] = serve_uncopied, [REQUEST_JOURNAL] = serve_journal,
	[REQUEST_STACK] = serve_stack,	     [REQUEST_RANGE] = serve_range,
};

static void tell_missed(struct runner *runner, pid_t pid, const char *why)
{
	runner->missed = true;
	runner_problem(runner, "some or all of process %d is not probed: %s", pid, why);
}

void runner_unreached(struct runner *runner, pid_t pid, int err)
{
	char *why = xasprintf("it cannot connect to gpumap: %s%s", strerror(err),
			      err == ECONNREFUSED ? "\nis it in another network namespace?" : "");

	tell_missed(runner, pid, why);
	free(why);
}

/* The agent has not heard the reply. */
static void take_back(struct exchange *x)
{
	runner_notify(x->runner, progress, NULL);
	if (x->request.type == REQUEST_LOAD && x->patched >= 0)
		attach_rejected(&x->runner->attacher, x->reply.load.module,
				"the process did not wait for it");
	tell_missed(x->runner, x->pid, "it ended, or went on while gpumap was stopped");
}

void agent_answer(struct runner *runner, int sock, pid_t pid)
{
	struct exchange *x = &(struct exchange){ .runner = runner, .pid = pid, .patched = -1 };
	int err = request_receive(sock, &x->request, &x->received);

	/* A process that is killed leaves a connection with nothing in it. */
	if (err && err != -ECONNRESET)
		tell_missed(runner, pid, gpumap_last_error());
	if (err)
		return;
	handlers[x->request.type](x);
	if (gpumap_message_send(sock, &x->reply, sizeof(x->reply), &x->sent, 0))
		take_back(x);
	gpumap_fds_close(&x->received);
	if (x->patched >= 0)
		close(x->patched);
}
