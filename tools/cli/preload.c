// SPDX-License-Identifier: MIT
/*
 * Names the agent in LD_PRELOAD, which has no way to quote. If its path needs quoting, the name is a
 * link in a folder of the user's own. The link stays, since the target's descendants use it for as
 * long as they live, and later runs share it.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"
#include "target.h"
#include "tools/runner/cache.h"
#include "tools/wire/message.h"

#define SPECIAL " :$"

static bool is_same_file(const char *a, const char *b)
{
	struct stat x, y;

	return !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

/* Returns the link's path, or NULL after gpumap_fail(). Frees @folder. */
static char *link_in(char *folder, const char *agent)
{
	int fd = folder ? private_folder_open(folder, true) : -1;
	char *link = NULL, *real = fd < 0 ? NULL : realpath(folder, NULL);
	struct cache_key key = { 0 };
	struct stat st;

	cache_mix(&key, agent, strlen(agent));
	/* Whoever owns a link in the folder's place could point it elsewhere, so none is named. */
	if (real && !strpbrk(real, SPECIAL) && !lstat(real, &st) && st.st_uid == geteuid())
		link = xasprintf("%s/%016" PRIx64 "-agent.so", real, key.low);
	if (fd >= 0 && (!link || (symlink(agent, link) && !is_same_file(link, agent)))) {
		gpumap_fail(EINVAL, "cannot make a link that it can name in %s", folder);
		free(link);
		link = NULL;
	}
	if (fd >= 0)
		close(fd);
	free(real);
	free(folder);
	return link;
}

static char *agent_path(void)
{
	char *path = installed_file(AGENT), *name = NULL;

	if (access(path, R_OK)) {
		gpumap_fail(errno, "cannot open the agent, %s: %m", path);
	} else if (!strpbrk(path, SPECIAL)) {
		return path;
	} else {
		name = link_in(cache_path("agents"), path) ?:
			       link_in(xasprintf("/tmp/gpumap-%u", geteuid()), path);
		if (!name)
			gpumap_fail(
				EINVAL,
				"LD_PRELOAD cannot name %s, and %s\n"
				"set GPUMAP_CACHE to a folder of yours with no space, colon or $ in its path",
				path, gpumap_last_error());
	}
	free(path);
	return name;
}

/* Ours goes last, since a sanitizer's runtime insists on being first. */
int preload_agent(const char *runner)
{
	const char *others = getenv("LD_PRELOAD");
	char *agent = agent_path(), *preload;

	if (!agent)
		return -ENOENT;
	preload = others && *others ? xasprintf("%s:%s", others, agent) : xasprintf("%s", agent);
	setenv("LD_PRELOAD", preload, 1);
	setenv(RUNNER_VARIABLE, runner, 1);
	free(preload);
	free(agent);
	return 0;
}
