/* The disk cache: a file per entry, private to the user. It keeps no state in memory, so any number
 * of threads and processes may use one directory at once. Without a directory, or with a size of 0,
 * every read misses and every write does nothing. */
#ifndef SHUNT_CORE_CACHE_H
#define SHUNT_CORE_CACHE_H

#include "dispatch/config/config.h"

/* A damaged entry, or one that another user could have written, is a miss. A hit's data is aligned
 * as malloc aligns it, and goes back through cache_release. */
bool cache_read(const struct settings *settings, const void *key, size_t key_bytes, void **data,
                size_t *bytes);
void cache_release(void *data);

/* Stores an entry, and drops the least recently used ones beyond the size. A failure leaves a
 * message for the log and harms nothing. */
shunt_status cache_write(const struct settings *settings, const void *key, size_t key_bytes,
                         const void *data, size_t bytes);

#endif
