// SPDX-License-Identifier: MIT
/*
 * A program on the driver's API, for a GPU or for the stand-in. It needs no toolkit to build. It does
 * as its arguments say, in order, and prints a sum of the results.
 *
 *	linked, dlsym, lookup, lookup-ptsz	how it finds the driver's calls from here on
 *	context N		makes a context on device N, and allocates in it
 *	data FILE, ex FILE, file FILE, library FILE, library-file FILE, linker FILE
 *				loads the kernel `add`, by each loader; the linker also takes $UNIT
 *	embedded FILE		loads a fatbin as the runtime of CUDA 11 does, past the hooks
 *	function NAME		takes another kernel from the library
 *	spare FILE		loads a library, and does not use it
 *	keep FILE, kept		reads a module now, and loads it later
 *	nvrtc			compiles it to a cubin, saves that as $CUBIN, and loads it
 *	launch N, launch-ex N, launch-extra N, cooperative N
 *				launches add(N) over 4 blocks of 64 threads
 *	graph N			runs a graph of add(N) and add(N + 1), and again with add(N + 2) second
 *	repeat COUNT		launches add(1) that often, and prints the time that each call took
 *	threads COUNT		launches add(1) that often in each of four threads
 *	reverse N		runs that graph, turns its edge round, and runs it again
 *	retain, release		device 0's primary context, which the first makes current
 *	green, end-green	makes a green context current; destroys it, and goes back
 *	stream			makes a stream in this context, for all later launches
 *	detach, destroy		ends the context
 *	destroy-aside		destroys it in another thread, and does not wait for that
 *	failed-exec		calls exec for a file that is not there
 *	no-files, files		leaves no room for another descriptor; makes room again
 *	capture, end-capture	of that stream
 *	shared BYTES		raises the kernel's limit on shared memory
 *	serve			does as each line of its input says, and answers each with a line
 *	nap MS, exit		neither of which waits for the GPU
 *	unload, fork, crash, sh COMMAND
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "selftests/standin/control.h"

#define THREADS 256
#define SHAPE 4, 1, 1, 64, 1, 1, 0, stream
#define SHAPE_PARAMS int, int, int, int, int, int, int, void *
#define LIBRARY_PARAMS void **, const void *, void *, void *, int, void *, void *, int

/* Weak, for an older driver lacks some. */
#define DECLARE(name, ...) __attribute__((weak)) int name(__VA_ARGS__)
int cuInit(int flags);
DECLARE(cuDriverGetVersion, int *);
DECLARE(cuGetProcAddress, const char *, void **, int, uint64_t);
DECLARE(cuDeviceGetAttribute, int *, int, int);
DECLARE(cuCtxCreate_v2, void **, int, int);
DECLARE(cuCtxGetCurrent, void **);
DECLARE(cuCtxSetCurrent, void *);
DECLARE(cuCtxDetach, void *);
DECLARE(cuCtxDestroy_v2, void *);
DECLARE(cuDevicePrimaryCtxRetain, void **, int);
DECLARE(cuDevicePrimaryCtxRelease_v2, int);
DECLARE(cuGreenCtxCreate, void **, void *, int, int);
DECLARE(cuGreenCtxDestroy, void *);
DECLARE(cuCtxFromGreenCtx, void **, void *);
DECLARE(cuStreamCreate, void **, int);
DECLARE(cuStreamBeginCapture_v2, void *, int);
DECLARE(cuStreamEndCapture, void *, void **);
DECLARE(cuFuncSetAttribute, void *, int, int);
DECLARE(cuCtxSynchronize, void);
DECLARE(cuMemAlloc_v2, uint64_t *, size_t);
DECLARE(cuMemsetD8_v2, uint64_t, unsigned char, size_t);
DECLARE(cuMemcpyDtoH_v2, void *, uint64_t, size_t);
DECLARE(cuModuleLoad, void **, const char *);
DECLARE(cuModuleLoadData, void **, const void *);
DECLARE(cuModuleLoadDataEx, void **, const void *, int, void *, void *);
DECLARE(cuModuleGetFunction, void **, void *, const char *);
DECLARE(cuModuleUnload, void *);
DECLARE(cuLibraryLoadData, LIBRARY_PARAMS);
DECLARE(cuLibraryLoadFromFile, LIBRARY_PARAMS);
DECLARE(cuLibraryGetKernel, void **, void *, const char *);
DECLARE(cuLibraryUnload, void *);
DECLARE(cuLinkCreate_v2, int, void *, void *, void **);
DECLARE(cuLinkAddFile_v2, void *, int, const char *, int, void *, void *);
DECLARE(cuLinkComplete, void *, void **, size_t *);
DECLARE(cuLinkDestroy, void *);
DECLARE(cuGraphCreate, void **, int);
DECLARE(cuGraphAddKernelNode, void **, void *, void **, size_t, void *);
DECLARE(cuGraphGetNodes, void *, void **, size_t *);
DECLARE(cuGraphGetRootNodes, void *, void **, size_t *);
DECLARE(cuGraphNodeGetDependencies, void *, void **, size_t *);
DECLARE(cuGraphAddDependencies, void *, void **, void **, size_t);
DECLARE(cuGraphRemoveDependencies, void *, void **, void **, size_t);
DECLARE(cuGraphInstantiateWithFlags, void **, void *, uint64_t);
DECLARE(cuGraphExecKernelNodeSetParams, void *, void *, void *);
DECLARE(cuGraphLaunch, void *, void *);
DECLARE(cuLaunchKernel, void *, SHAPE_PARAMS, void **, void **);
DECLARE(cuLaunchCooperativeKernel, void *, SHAPE_PARAMS, void **);
DECLARE(cuLaunchKernelEx, const void *, void *, void **, void **);

static const char *way = "linked";
static void *module, *function, *stream;
static const char *kept;
static bool is_library;
static uint64_t out;
static unsigned long long sum;

static void check(const char *what, int result)
{
	if (!result)
		return;
	fprintf(stderr, "driver: %s gave %d\n", what, result);
	exit(1);
}

static void *find(const char *symbol, void *linked)
{
	void *found = linked;
	char name[64];
	int version;

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(symbol, "_"), symbol);
	cuDriverGetVersion(&version);
	if (!strcmp(way, "dlsym"))
		found = dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol);
	else if (!strncmp(way, "lookup", 6))
		check(name, cuGetProcAddress(name, &found, version, way[6] ? 2 : 1));
	check(symbol, !found);
	return found;
}

#define FIND(symbol) ((__typeof__(symbol) *)find(#symbol, symbol))
#define CALL(symbol, ...) check(#symbol, FIND(symbol)(__VA_ARGS__))
#define PLAIN(symbol, ...) check(#symbol, symbol(__VA_ARGS__))

static char *read_file(const char *path)
{
	static char data[1 << 20];
	FILE *file = fopen(path, "r");

	check(path, !file);
	data[fread(data, 1, sizeof(data) - 1, file)] = 0;
	fclose(file);
	return data;
}

static void collect(void)
{
	uint32_t words[THREADS];

	if (!out)
		return;
	PLAIN(cuCtxSynchronize);
	PLAIN(cuMemcpyDtoH_v2, words, out, sizeof(words));
	for (int i = 0; i < THREADS; i++)
		sum += words[i];
}

static void make_context(int device)
{
	void *context;

	collect();
	PLAIN(cuInit, 0);
	PLAIN(cuCtxCreate_v2, &context, 0, device);
	PLAIN(cuMemAlloc_v2, &out, THREADS * sizeof(uint32_t));
	PLAIN(cuMemsetD8_v2, out, 0, THREADS * sizeof(uint32_t));
	PLAIN(cuCtxSynchronize);
}

static void load_linked(const char *path)
{
	void *state, *cubin;
	size_t size;

	CALL(cuLinkCreate_v2, 0, NULL, NULL, &state);
	CALL(cuLinkAddFile_v2, state, 1 /* PTX */, path, 0, NULL, NULL);
	if (getenv("UNIT"))
		CALL(cuLinkAddFile_v2, state, 1 /* PTX */, getenv("UNIT"), 0, NULL, NULL);
	CALL(cuLinkComplete, state, &cubin, &size);
	CALL(cuModuleLoadData, &module, cubin);
	CALL(cuLinkDestroy, state);
}

static struct {
	uint32_t magic, version;
	const void *fatbin, *units;
} wrapper
	__attribute__((used, section(".nvFatBinSegment"))) = { .magic = 0x466243B1, .version = 1 };

static void load_embedded(const char *path)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context, *table;
	int (*get_current)(void **context), (*load_data)(void **module, const void *image);
	void *(*unhooked)(void *handle, const char *name) =
		dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym");

	wrapper.fatbin = read_file(path);
	PLAIN(cuGetProcAddress, "cuCtxGetCurrent", (void **)&get_current, 4000, 0);
	PLAIN(cuGetProcAddress, "cuGetExportTable", &table, 3000, 0);
	PLAIN(get_current, &context);
	load_data = unhooked(driver, "cuModuleLoadData");
	PLAIN(load_data, &module, wrapper.fatbin);
}

#define NVRTC(name, params, ...) check(#name, ((int(*) params)dlsym(nvrtc, #name))(__VA_ARGS__))

static void load_compiled(void)
{
	static const char source[] = "extern \"C\" __global__ void add(int number, int *out)"
				     "{ out[blockIdx.x * blockDim.x + threadIdx.x] += number; }";
	void *nvrtc = dlopen("libnvrtc.so", RTLD_NOW), *program;
	FILE *saved = getenv("CUBIN") ? fopen(getenv("CUBIN"), "w") : NULL;
	static char cubin[1 << 20];
	int major, minor;
	char arch[32];
	size_t size;

	if (!nvrtc)
		exit(77);
	PLAIN(cuDeviceGetAttribute, &major, 75, 0);
	PLAIN(cuDeviceGetAttribute, &minor, 76, 0);
	snprintf(arch, sizeof(arch), "-arch=sm_%d%d", major, minor);
	NVRTC(nvrtcCreateProgram, (void **, const char *, char *, int, void *, void *), &program,
	      source, NULL, 0, NULL, NULL);
	NVRTC(nvrtcCompileProgram, (void *, int, char **), program, 1, (char *[]){ arch });
	NVRTC(nvrtcGetCUBINSize, (void *, size_t *), program, &size);
	check("the cubin's size", size > sizeof(cubin));
	NVRTC(nvrtcGetCUBIN, (void *, char *), program, cubin);
	check("saving", saved && (fwrite(cubin, size, 1, saved) != 1 || fclose(saved)));
	CALL(cuModuleLoadData, &module, cubin);
}

static bool load(const char *how, const char *path)
{
	if (!strcmp(how, "kept"))
		CALL(cuModuleLoadData, &module, kept);
	else if (!strcmp(how, "data"))
		CALL(cuModuleLoadData, &module, read_file(path));
	else if (!strcmp(how, "ex"))
		CALL(cuModuleLoadDataEx, &module, read_file(path), 0, NULL, NULL);
	else if (!strcmp(how, "file"))
		CALL(cuModuleLoad, &module, path);
	else if (!strcmp(how, "library"))
		CALL(cuLibraryLoadData, &module, read_file(path), NULL, NULL, 0, NULL, NULL, 0);
	else if (!strcmp(how, "library-file"))
		CALL(cuLibraryLoadFromFile, &module, path, NULL, NULL, 0, NULL, NULL, 0);
	else if (!strcmp(how, "linker"))
		load_linked(path);
	else if (!strcmp(how, "embedded"))
		load_embedded(path);
	else if (!strcmp(how, "nvrtc"))
		load_compiled();
	else
		return false;
	is_library = !strncmp(how, "library", 7);
	if (is_library)
		CALL(cuLibraryGetKernel, &function, module, "add");
	else
		CALL(cuModuleGetFunction, &function, module, "add");
	return true;
}

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static void repeat(int count)
{
	__typeof__(cuLaunchKernel) *launch = FIND(cuLaunchKernel);
	double start = now_ns();
	int number = 1;

	for (int i = 0; i < count; i++)
		check("a launch", launch(function, SHAPE, (void *[]){ &number, &out }, NULL));
	PLAIN(cuCtxSynchronize);
	fprintf(stderr, "%.1f ns a launch\n", (now_ns() - start) / count);
}

static void *shared_context;

static void *start_thread(void *count)
{
	int number = 1;

	PLAIN(cuCtxSetCurrent, shared_context);
	for (int i = 0; i < *(int *)count; i++)
		PLAIN(cuLaunchKernel, function, SHAPE, (void *[]){ &number, &out }, NULL);
	return NULL;
}

static void run_threads(int count)
{
	pthread_t threads[4];

	PLAIN(cuCtxGetCurrent, &shared_context);
	for (int i = 0; i < 4; i++)
		check("a thread", pthread_create(&threads[i], NULL, start_thread, &count));
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

/* Each root and each dependency must be one of the program's nodes. */
static void run_reversed(void *graph, void *nodes[2])
{
	void *exec, *found[8];
	size_t count = 8;

	CALL(cuGraphGetRootNodes, graph, found, &count);
	check("the roots", count != 1 || found[0] != nodes[0]);
	count = 8;
	CALL(cuGraphNodeGetDependencies, nodes[1], found, &count);
	check("the dependencies", count != 1 || found[0] != nodes[0]);
	CALL(cuGraphRemoveDependencies, graph, &nodes[0], &nodes[1], 1);
	CALL(cuGraphAddDependencies, graph, &nodes[1], &nodes[0], 1);
	CALL(cuGraphInstantiateWithFlags, &exec, graph, 0);
	CALL(cuGraphLaunch, exec, NULL);
}

static void run_graph(int number, bool reverse)
{
	void *params[] = { &number, &out };
	struct {
		void *function;
		int shape[7];
		void **params, **extra, *kernel, *context;
	} node = { function, { 4, 1, 1, 64, 1, 1, 0 }, .params = params };
	void *graph, *exec, *nodes[8];
	size_t count = 8;

	CALL(cuGraphCreate, &graph, 0);
	for (size_t i = 0; i < 2; i++, number++)
		CALL(cuGraphAddKernelNode, &nodes[i], graph, nodes, i, &node);
	for (int i = 0; i < 2; i++)
		CALL(cuGraphInstantiateWithFlags, &exec, graph, 0);
	CALL(cuGraphLaunch, exec, NULL);
	if (reverse)
		return run_reversed(graph, nodes);
	CALL(cuGraphGetNodes, graph, nodes, &count);
	check("the number of nodes", count != 2);
	CALL(cuGraphExecKernelNodeSetParams, exec, nodes[1], &node);
	CALL(cuGraphLaunch, exec, NULL);
}

static bool launch(const char *how, int number)
{
	struct {
		int shape[7];
		void *stream, *attributes;
		int count;
	} config = { .shape = { 4, 1, 1, 64, 1, 1, 0 } };
	uint64_t packed[] = { number, out };
	size_t size = sizeof(packed);
	void *params[] = { &number, &out };

	if (!strcmp(how, "launch"))
		CALL(cuLaunchKernel, function, SHAPE, params, NULL);
	else if (!strcmp(how, "launch-ex"))
		CALL(cuLaunchKernelEx, &config, function, params, NULL);
	else if (!strcmp(how, "launch-extra"))
		CALL(cuLaunchKernel, function, SHAPE, NULL,
		     (void *[]){ (void *)1, packed, (void *)2, &size, NULL });
	else if (!strcmp(how, "cooperative"))
		CALL(cuLaunchCooperativeKernel, function, SHAPE, params);
	else if (!strcmp(how, "graph") || !strcmp(how, "reverse"))
		run_graph(number, *how == 'r');
	else if (!strcmp(how, "threads"))
		run_threads(number);
	else if (!strcmp(how, "repeat"))
		repeat(number);
	else
		return false;
	return true;
}

static void *destroy(void *context)
{
	CALL(cuCtxDestroy_v2, context);
	return NULL;
}

static bool change_context(const char *how)
{
	static void *green, *outer;
	void *context = NULL;
	pthread_t thread;

	cuCtxGetCurrent(&context);
	if (!strcmp(how, "retain")) {
		PLAIN(cuInit, 0);
		CALL(cuDevicePrimaryCtxRetain, &context, 0);
		PLAIN(cuCtxSetCurrent, context);
	} else if (!strcmp(how, "release")) {
		CALL(cuDevicePrimaryCtxRelease_v2, 0);
	} else if (!strcmp(how, "green")) {
		outer = context;
		CALL(cuGreenCtxCreate, &green, NULL, 0, 1);
		PLAIN(cuCtxFromGreenCtx, &context, green);
		PLAIN(cuCtxSetCurrent, context);
	} else if (!strcmp(how, "end-green")) {
		PLAIN(cuCtxSetCurrent, outer);
		CALL(cuGreenCtxDestroy, green);
	} else if (!strcmp(how, "stream")) {
		PLAIN(cuStreamCreate, &stream, 1);
	} else if (!strcmp(how, "capture")) {
		CALL(cuStreamBeginCapture_v2, stream, 0);
	} else if (!strcmp(how, "end-capture")) {
		CALL(cuStreamEndCapture, stream, &context);
	} else if (!strcmp(how, "destroy-aside")) {
		check(how, pthread_create(&thread, NULL, destroy, context));
	} else if (!strcmp(how, "detach") || !strcmp(how, "destroy")) {
		check(how, (how[2] == 't' ? FIND(cuCtxDetach) : FIND(cuCtxDestroy_v2))(context));
		out = 0;
	} else {
		return false;
	}
	return true;
}

static bool look_ahead(const char *how, const char *operand)
{
	void *spare;

	if (!strcmp(how, "function"))
		CALL(cuLibraryGetKernel, &function, module, operand);
	else if (!strcmp(how, "spare"))
		CALL(cuLibraryLoadData, &spare, read_file(operand), NULL, NULL, 0, NULL, NULL, 0);
	else if (!strcmp(how, "shared"))
		CALL(cuFuncSetAttribute, function, 8, atoi(operand));
	else if (!strcmp(how, "keep"))
		kept = read_file(operand);
	else
		return false;
	return true;
}

static void limit_files(rlim_t most)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = most;
	setrlimit(RLIMIT_NOFILE, &limit);
}

/* Returns how many operands it took. */
static int obey(const char *verb, const char *operand)
{
	if (load(verb, operand) || launch(verb, atoi(operand)))
		return strcmp(verb, "nvrtc") != 0 && strcmp(verb, "kept") != 0;
	if (!strcmp(verb, "context")) {
		make_context(atoi(operand));
		return 1;
	}
	if (look_ahead(verb, operand))
		return 1;
	if (change_context(verb))
		return 0;
	if (!strcmp(verb, "nap"))
		return !usleep(1000 * atoi(operand));
	if (!strcmp(verb, "sh")) {
		check("the wait", out && cuCtxSynchronize());
		check(operand, system(operand));
		return 1;
	}
	if (!strcmp(verb, "unload") && is_library)
		CALL(cuLibraryUnload, module);
	else if (!strcmp(verb, "unload"))
		CALL(cuModuleUnload, module);
	else if (!strcmp(verb, "fork"))
		check(verb, fork() < 0);
	else if (strstr(verb, "files"))
		limit_files(*verb == 'n' ? 0 : 1024);
	else if (!strcmp(verb, "failed-exec"))
		execl("/nonexistent", verb, NULL);
	else if (!strcmp(verb, "exit"))
		exit(0);
	else if (!strcmp(verb, "crash"))
		raise(SIGKILL);
	else
		way = verb;
	return 0;
}

/* The answer is the number of objects that the stand-in holds. */
static void serve(void)
{
	const struct standin_state *state = dlsym(RTLD_DEFAULT, STANDIN_STATE);
	char line[4096];

	while (fgets(line, sizeof(line), stdin)) {
		for (char *verb = strtok(line, " \n"), *next; verb; verb = next) {
			next = strtok(NULL, " \n");
			if (obey(verb, next ?: ""))
				next = strtok(NULL, " \n");
		}
		printf("%ld\n", state ? state->objects : 0);
		fflush(stdout);
	}
}

int main(int argc, char **argv)
{
	int status;

	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "serve"))
			serve();
		else
			i += obey(argv[i], i + 1 < argc ? argv[i + 1] : "");
	}
	collect();
	while (wait(&status) > 0)
		check("a child", status);
	printf("checksum %llu\n", sum);
	return 0;
}
