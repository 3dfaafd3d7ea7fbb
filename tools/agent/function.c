// SPDX-License-Identifier: MIT
/* Knows, for each function that is launched, its probes and its parameters. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hooks.h"
#include "launch.h"
#include "standby/standby.h"
#include "tools/wire/bundle.h"

#define BUCKET_BITS 10
#define UNPROBED_BITS 6

/* The keys of a launch's `extra`. */
#define EXTRA_BUFFER ((void *)1)
#define EXTRA_SIZE ((void *)2)

/* As it is in one context. With none, the record keeps the name. */
struct function {
	void *handle;
	const struct context *context;
	uint64_t era; /* that @description is from; 0 for none */
	char *name; /* kept only for a driver that cannot be asked */
	struct description description;
	struct function *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct function *buckets[1 << BUCKET_BITS];
static uint64_t era = 1;
static bool any_probed;

/* Functions that this thread has found to have no launch probe. Their launches take no lock. */
static __thread struct unprobed {
	void *handle;
	const struct context *context;
	uint64_t era;
	uint64_t kernel;
	bool named, is_journaled;
} unprobed[1 << UNPROBED_BITS] __attribute__((tls_model("initial-exec")));

static void reset_lock(void)
{
	pthread_mutex_init(&lock, NULL);
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, reset_lock);
}

void functions_expire(void)
{
	__atomic_fetch_add(&era, 1, __ATOMIC_RELAXED);
}

void functions_forget(void)
{
	functions_expire();
	any_probed = false;
	for (size_t i = 0; i < 1 << BUCKET_BITS; i++) {
		for (struct function *function; (function = buckets[i]); free(function)) {
			buckets[i] = function->next;
			free(function->name);
		}
	}
}

/* Called locked. A record lasts as long as the runner, and the driver uses its handles again. */
static struct function *record_of(void *handle, const struct context *context)
{
	struct function **bucket = &buckets[hash_of(handle, BUCKET_BITS)];
	struct function *function = *bucket;

	while (function && (function->handle != handle || function->context != context))
		function = function->next;
	if (function)
		return function;
	function = calloc(1, sizeof(*function));
	if (function) {
		function->handle = handle;
		function->context = context;
		function->next = *bucket;
		*bucket = function;
	}
	return function;
}

static char *remembered_name(void *handle)
{
	struct function *function;
	char *name;

	pthread_mutex_lock(&lock);
	function = record_of(handle, NULL);
	name = function && function->name ? strdup(function->name) : NULL;
	pthread_mutex_unlock(&lock);
	return name;
}

/* Before CUDA 12.3, a name is to be had only as the handle is made. */
static bool must_remember_names(void)
{
	return runner_wants() && !agent_calls()->cuFuncGetName;
}

static void remember_name(void *handle, char *name)
{
	struct function *function;

	pthread_mutex_lock(&lock);
	function = record_of(handle, NULL);
	free(function ? function->name : name);
	if (function)
		function->name = name;
	pthread_mutex_unlock(&lock);
}

/* These load code, and so wait for the GPU anyway: a good moment to set the context up. */
HOOK(cuModuleGetFunction, , 2000, void **function, void *module, const char *name)
{
	int result = REAL(cuModuleGetFunction, function, module, name);

	if (!result) {
		context_current();
		embedded_adopt(module);
	}
	if (!result && must_remember_names())
		remember_name(*function, strdup(name));
	return result;
}

HOOK(cuLibraryGetKernel, , 12000, void **kernel, void *library, const char *name)
{
	int result = REAL(cuLibraryGetKernel, kernel, library, name);

	if (!result && must_remember_names())
		remember_name(*kernel, strdup(name));
	return result;
}

HOOK(cuKernelGetFunction, , 12000, void **function, void *kernel)
{
	int result = REAL(cuKernelGetFunction, function, kernel);

	if (!result && on_standby())
		standby_derived(*function, kernel);
	else if (!result)
		context_current();
	if (!result && must_remember_names())
		remember_name(*function, remembered_name(kernel));
	return result;
}

void function_read_params(void *handle, bool is_kernel, struct description *description)
{
	__typeof__(agent_calls()->cuFuncGetParamInfo) get =
		is_kernel ? agent_calls()->cuKernelGetParamInfo : agent_calls()->cuFuncGetParamInfo;
	size_t offset, size;

	if (!get)
		return report_problem(
			"launch probes read a kernel's arguments as zero: that needs the driver of CUDA 12.4");
	for (unsigned int i = 0; i < GPU_ARG_WORDS && !get(handle, i, &offset, &size); i++) {
		description->params[i].offset = offset;
		description->params[i].size = size;
		description->param_count++;
	}
}

/* Left to its first launch, the loading would count as the kernel's time. */
static void load_now(void *handle, bool is_kernel)
{
	int registers;

	if (!is_kernel || !CALL(cuKernelGetFunction, &handle, handle))
		CALL(cuFuncGetAttribute, &registers, CUDA_FUNCTION_REGISTERS, handle);
}

/* Two libraries can have a kernel of one name, and only one of them its PTX. Gives a CUresult. */
static int find_table(void *handle, bool is_kernel, uint64_t *address)
{
	void *module;
	size_t size;

	if (gpumap_cuda_open() || (is_kernel && CALL(cuKernelGetFunction, &handle, handle)) ||
	    CALL(cuFuncGetModule, &module, handle))
		return CUDA_NOT_SUPPORTED;
	return gpumap_cuda.cuModuleGetGlobal(address, &size, module, GPUMAP_TABLE_SYMBOL);
}

/* Returns false if the kernel is known to have no table. */
static bool fill_table(struct context *context, void *handle, bool is_kernel, const char *name)
{
	uint64_t address;
	int result = find_table(handle, is_kernel, &address);

	if (result == CUDA_NOT_FOUND)
		return false;
	if (context && (result || !tables_have(context, address)))
		tables_fill(context, name, is_kernel ? handle : NULL);
	return true;
}

bool function_ask(const char *name, struct kernel_request about, struct kernel_probes *probes)
{
	struct request request = { .type = REQUEST_KERNEL, .kernel = about };
	int fd = memfd_of(name, strlen(name) + 1), err;
	union reply reply;

	if (fd < 0) {
		report_problem("a launch is missed: cannot pass its kernel's name on: %s",
			       gpumap_last_error());
		return false;
	}
	err = runner_ask(&request, fd, &reply, NULL);
	if (!err)
		*probes = reply.kernel.probes;
	close(fd);
	if (has_probes(probes) && !__atomic_exchange_n(&any_probed, true, __ATOMIC_RELAXED) &&
	    has_one_connection())
		report_problem(ONE_CONNECTION_PROBLEM);
	/* A runner that has gone will not come back. */
	return !err || err == -ECONNREFUSED || err == -EPERM;
}

/* For the current context, which is @context if probes run there. False if it is to be asked again. */
static bool learn(void *handle, struct context *context, struct description *description)
{
	const char *name = NULL;
	char *remembered = NULL;
	bool is_kernel = false, unpatched, answered;

	*description = (struct description){ 0 };
	if (!agent_calls()->cuFuncGetName)
		name = remembered = remembered_name(handle);
	else if (CALL(cuFuncGetName, &name, handle))
		is_kernel = !CALL(cuKernelGetName, &name, handle);
	unpatched = runner_wants() & WANTS_IMAGES && !fill_table(context, handle, is_kernel, name);
	if (!name) {
		report_problem("a kernel's launches are missed: the driver does not tell its name");
		return true;
	}

	answered = function_ask(name, (struct kernel_request){ .unpatched = unpatched },
				&description->probes);
	free(remembered);
	if (has_probes(&description->probes)) {
		load_now(handle, is_kernel);
		function_read_params(handle, is_kernel, description);
	}
	return answered;
}

bool any_launch_probes(void)
{
	return __atomic_load_n(&any_probed, __ATOMIC_RELAXED);
}

static bool learn_in(const struct launch *launch, struct description *description)
{
	struct gpumap_visit visit;
	bool visiting = launch->context && !gpumap_context_push(&launch->context->id, &visit);
	bool known = learn(launch->function, launch->context, description);

	if (visiting)
		gpumap_context_leave(&visit);
	return known;
}

static bool is_current(const struct unprobed *seen, void *handle, const struct context *context)
{
	return seen->handle == handle && seen->context == context &&
	       seen->era == __atomic_load_n(&era, __ATOMIC_RELAXED);
}

bool function_is_unprobed(void *handle, const struct context *context, uint64_t *kernel)
{
	const struct unprobed *seen = &unprobed[hash_of(handle, UNPROBED_BITS)];

	*kernel = seen->kernel;
	return is_current(seen, handle, context) && !seen->is_journaled;
}

/* The driver and the runner are asked without the lock, which other launches need. */
static void look_up(const struct launch *launch, struct description *description)
{
	uint64_t now = __atomic_load_n(&era, __ATOMIC_RELAXED);
	struct unprobed *seen = &unprobed[hash_of(launch->function, UNPROBED_BITS)];
	struct function *function;
	bool known;

	if (is_current(seen, launch->function, launch->context)) {
		description->probes = (struct kernel_probes){ .kernel = seen->kernel,
							      .named = seen->named,
							      .is_journaled = seen->is_journaled };
		return;
	}
	pthread_mutex_lock(&lock);
	function = record_of(launch->function, launch->context);
	known = function && function->era == now;
	if (known)
		*description = function->description;
	pthread_mutex_unlock(&lock);

	if (known && !has_probes(&description->probes)) {
		*seen = (struct unprobed){ launch->function,
					   launch->context,
					   now,
					   description->probes.kernel,
					   description->probes.named,
					   description->probes.is_journaled };
	} else if (!known && learn_in(launch, description) && function) {
		pthread_mutex_lock(&lock);
		function->description = *description;
		function->era = now;
		pthread_mutex_unlock(&lock);
	}
}

static const char *find_param(const struct launch *launch, const struct description *description,
			      unsigned int index)
{
	size_t offset = description->params[index].offset, size = 0;
	const char *buffer = NULL;

	if (launch->params)
		return launch->params[index];
	for (void **key = launch->extra; key && (*key == EXTRA_BUFFER || *key == EXTRA_SIZE);
	     key += 2) {
		if (*key == EXTRA_BUFFER)
			buffer = key[1];
		else if (key[1])
			size = *(size_t *)key[1];
	}
	return buffer && offset + description->params[index].size <= size ? buffer + offset : NULL;
}

struct kernel_probes launch_describe(const struct launch *launch, struct launch_block *block)
{
	struct description description;
	size_t word = 0;

	if (!launch->function)
		return (struct kernel_probes){ 0 };
	if (launch->description)
		description = *launch->description;
	else
		look_up(launch, &description);
	if (!has_probes(&description.probes))
		return description.probes;
	*block = (struct launch_block){ .ctx.kernel = description.probes.kernel,
					.before = description.probes.before,
					.after = description.probes.after,
					.records = launch->context ?
							   launch->context->binding.records :
							   0 };
	memcpy(block->ctx.grid, launch->shape.grid, sizeof(block->ctx.grid));
	memcpy(block->ctx.block, launch->shape.block, sizeof(block->ctx.block));
	for (unsigned int i = 0; i < description.param_count && word < GPU_ARG_WORDS; i++) {
		size_t size = description.params[i].size, room = 8 * (GPU_ARG_WORDS - word);
		const char *value = find_param(launch, &description, i);

		if (value)
			memcpy(&block->ctx.args[word], value, size < room ? size : room);
		word += (size + 7) / 8;
	}
	return description.probes;
}
