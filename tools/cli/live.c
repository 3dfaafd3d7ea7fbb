// SPDX-License-Identifier: MIT
/* Serves a run's maps to `gpumap map` and to the library's gpumap_live calls. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "server.h"
#include "userlib/live.h"
#include "value.h"

struct query {
	struct session *session;
	struct gpumap_live_request request;
	char *name, *key, *value;
	struct store *store; /* NULL for all */
	FILE *out;
	char *named; /* which bytes of the value its text gives */
	size_t found;
};

/* These return 0, or a negative errno after fail(). */
#define refuse(err, ...) (fail(__VA_ARGS__), -(err))

static bool is_listed(const struct store *store)
{
	return store->ops && !store->def->read_only;
}

static void list_map(const struct query *q, const struct map_def *def)
{
	json_object *record = json_record("map");

	json_add_text(record, "name", def->name);
	json_add_number(record, "map_type", def->declared_type);
	json_add_number(record, "key_size", def->key_size);
	json_add_number(record, "value_size", def->value_size);
	json_add_number(record, "max_entries", def->max_entries);
	json_add_number(record, "threads", def->threads);
	if (q->request.form == GPUMAP_LIVE_JSON)
		return json_print_line(q->out, record);
	json_object_put(record);
	json_print_plain(q->out, json_text(def->name));
	fprintf(q->out, ": type %u, %u-byte keys, %u-byte values, %u entries\n", def->declared_type,
		def->key_size, def->value_size, def->max_entries);
}

static int serve_info(struct query *q)
{
	const struct map_def *def = q->store ? q->store->def : NULL;

	if (def && q->request.form == GPUMAP_LIVE_BYTES) {
		struct gpumap_live_info info = { def->declared_type, def->key_size, def->value_size,
						 def->max_entries,   def->threads,  { 0 } };

		fwrite(&info, sizeof(info), 1, q->out);
		return 0;
	}
	for (size_t i = 0; i < q->session->obj.maps.count; i++)
		if (is_listed(&q->session->stores[i]))
			list_map(q, q->session->stores[i].def);
	return 0;
}

static int serve_flush(struct query *q)
{
	return session_refresh(q->session) ? -ETIMEDOUT : 0;
}

static void put_entry(void *arg, const struct entry *entry)
{
	struct query *q = arg;
	const struct map_def *def = q->store->def;
	int32_t context = entry->context;

	q->found++;
	if (q->request.form != GPUMAP_LIVE_BYTES)
		return;
	fwrite(&context, sizeof(context), 1, q->out);
	fwrite(entry->key, def->key_size, 1, q->out);
	fwrite(entry->value, def->value_size, def->threads, q->out);
}

static int serve_read(struct query *q)
{
	bool as_text = q->request.form != GPUMAP_LIVE_BYTES;

	if (as_text && serve_flush(q))
		return -ETIMEDOUT;
	if (q->store && (q->key || !as_text))
		q->store->ops->each(q->store, q->key, put_entry, q);
	if (q->key && !q->found)
		return refuse(ENOENT, "there is no such key");
	for (size_t i = 0; as_text && i < q->session->obj.maps.count; i++) {
		struct store *store = &q->session->stores[i];

		if (q->store ? q->store == store : is_listed(store) && store->ops->each)
			dump_map(q->session, store, q->key, q->out,
				 q->request.form == GPUMAP_LIVE_JSON);
	}
	return 0;
}

static int serve_write(struct query *q)
{
	const struct map_def *def = q->store->def;
	bool is_update = q->request.op == GPUMAP_LIVE_UPDATE;

	if (!q->key || is_update != !!q->value)
		return refuse(EINVAL, "an update needs a key and a value, and a delete only a key");
	if (def->read_only)
		return refuse(EPERM, "it is constant: give --set when the run starts");
	/* A new base is reckoned from what the contexts have added so far. */
	if (def->in_device && def->access != GPUMAP_ACCESS_EXCLUSIVE && serve_flush(q))
		return -ETIMEDOUT;
	return q->store->ops->write(q->store, q->key, q->value, q->named, q->request.flags);
}

static int (*const handlers[])(struct query *q) = {
	[GPUMAP_LIVE_INFO] = serve_info,    [GPUMAP_LIVE_READ] = serve_read,
	[GPUMAP_LIVE_UPDATE] = serve_write, [GPUMAP_LIVE_DELETE] = serve_write,
	[GPUMAP_LIVE_FLUSH] = serve_flush,
};

static void copy_entry(void *arg, const struct entry *entry)
{
	struct query *q = arg;

	memcpy(q->value, entry->value, (size_t)q->store->def->value_size * q->store->def->threads);
}

/* A byte that @text leaves alone stays all zeroes, and all ones. */
static char *find_named(const struct shape *shape, const char *text, size_t threads)
{
	char *named = xcalloc(threads, shape->size);
	uint8_t *ones = memset(xcalloc(1, shape->size), 0xff, shape->size);

	value_parse(shape, text, named);
	value_parse(shape, text, ones);
	for (size_t i = 0; i < threads * shape->size; i++)
		named[i] = named[i % shape->size] || ones[i % shape->size] != 0xff;
	free(ones);
	return named;
}

/* A value's text changes what it names and leaves the rest, in every thread's value. */
static int parse_operands(struct query *q)
{
	const struct map_def *def = q->store->def;
	struct shape key = key_shape(q->session, def), value = value_shape(q->session, def);
	char *key_text = q->key, *value_text = q->value;
	int err = 0;

	q->key = key_text ? xcalloc(key.size, 1) : NULL;
	q->value = value_text ? xcalloc(def->threads, value.size) : NULL;
	if (q->key && value_parse(&key, key_text, q->key))
		err = refuse(EINVAL, "the key: %s", failure());
	if (!err && q->key && q->value && !session_refresh(q->session))
		q->store->ops->each(q->store, q->key, copy_entry, q);
	for (size_t i = 0; !err && q->value && i < def->threads; i++)
		if (value_parse(&value, value_text, q->value + i * value.size))
			err = refuse(EINVAL, "the value: %s", failure());
	if (!err && q->value)
		q->named = find_named(&value, value_text, def->threads);
	free(key_text);
	free(value_text);
	return err;
}

static int serve_on_map(struct query *q)
{
	const struct gpumap_live_request *request = &q->request;
	const struct map_def *def = q->store->def;

	if (!q->store->ops->each && request->op != GPUMAP_LIVE_INFO)
		return refuse(EOPNOTSUPP, "it is a ring, whose events the run prints");
	if (request->form != GPUMAP_LIVE_BYTES)
		return parse_operands(q) ? -EINVAL : handlers[request->op](q);
	if ((q->key && request->key_size != def->key_size) ||
	    (q->value && request->value_size != (uint64_t)def->value_size * def->threads))
		return refuse(EINVAL, "the key or the value is of the wrong size");
	return handlers[request->op](q);
}

static int serve_query(struct query *q)
{
	const struct gpumap_live_request *request = &q->request;
	int err;

	if (request->version != GPUMAP_LIVE_VERSION || request->op >= ARRAY_SIZE(handlers) ||
	    request->form > GPUMAP_LIVE_JSON)
		return refuse(EPROTO, "the run is of gpumap " GPUMAP_VERSION
				      ", which does not know this request");
	if (!q->name && !q->key && request->form != GPUMAP_LIVE_BYTES &&
	    request->op <= GPUMAP_LIVE_READ)
		return handlers[request->op](q);
	for (size_t i = 0; q->name && i < q->session->obj.maps.count; i++)
		if (q->session->stores[i].ops && !strcmp(q->session->stores[i].def->name, q->name))
			q->store = &q->session->stores[i];
	if (!q->store)
		return refuse(ENOENT, "the run has no map `%s`: see `gpumap map list`",
			      q->name ? q->name : "");
	err = serve_on_map(q);
	return err ? refuse(-err, "map `%s`: %s", q->name, failure()) : 0;
}

static int receive_part(int sock, char **part, uint32_t size)
{
	if (size > GPUMAP_LIVE_MAX_PART)
		return -1;
	*part = size ? xcalloc(size + 1, 1) : NULL;
	return gpumap_receive_all(sock, *part, size);
}

void live_answer(struct session *session, int sock, pid_t pid)
{
	struct query q = { .session = session };
	struct gpumap_live_reply reply = { 0 };
	const char *data;
	struct text text;

	(void)pid;
	if (!gpumap_receive_all(sock, &q.request, sizeof(q.request)) &&
	    !receive_part(sock, &q.name, q.request.name_size) &&
	    !receive_part(sock, &q.key, q.request.key_size) &&
	    !receive_part(sock, &q.value, q.request.value_size)) {
		q.out = text_open(&text);
		reply.result = serve_query(&q);
		text_close(&text);
		data = reply.result ? failure() : text.data;
		reply.size = reply.result ? strlen(data) : text.size;
		if (!gpumap_send_all(sock, &reply, sizeof(reply)))
			gpumap_send_all(sock, data, reply.size);
		free(text.data);
	}
	free(q.name);
	free(q.key);
	free(q.value);
	free(q.named);
}
