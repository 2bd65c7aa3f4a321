/* The disk cache gives back what was written or nothing, whatever happens to its files. */
#include "dispatch/config/cache.h"
#include "lib/tap.h"

#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ENTRY_BYTES = 1000, THREADS = 4, ROUNDS = 100, MISS = -1, MIXED = -2 };

/* Room for three entries and their headers. */
static struct settings settings = {.cache_directory = "a/b", .cache_bytes = 3500};

static shunt_status put(const char *key, int fill)
{
    char data[ENTRY_BYTES];

    memset(data, fill, sizeof data);
    return cache_write(&settings, key, strlen(key), data, sizeof data);
}

static int get(const char *key)
{
    void *data;
    size_t bytes;

    if (!cache_read(&settings, key, strlen(key), &data, &bytes))
        return MISS;

    const unsigned char *filled = data;
    const int fill =
        bytes == ENTRY_BYTES && memcmp(filled, filled + 1, bytes - 1) == 0 ? *filled : MIXED;

    cache_release(data);
    return fill;
}

static size_t for_each_entry(int (*action)(const char *path))
{
    glob_t found = {0};

    glob("a/b/shunt-*", 0, NULL, &found);

    const size_t count = found.gl_pathc;

    for (size_t i = 0; i < count; i++)
        if (action(found.gl_pathv[i]) != 0)
            tap_bail("cannot change %s", found.gl_pathv[i]);
    globfree(&found);
    return count;
}

static int cut_short(const char *path)
{
    return truncate(path, ENTRY_BYTES / 2);
}

static int change_a_byte(const char *path)
{
    const int file = open(path, O_WRONLY);

    return pwrite(file, "!", 1, ENTRY_BYTES / 2) != 1 || close(file);
}

static int let_anyone_write(const char *path)
{
    return chmod(path, DEFFILEMODE);
}

static int make_old(const char *path)
{
    return utimensat(AT_FDCWD, path, (struct timespec[]){{1, 0}, {1, 0}}, 0);
}

static void test_damage(int (*damage)(const char *path), const char *name)
{
    put("key", 1);
    for_each_entry(damage);
    tap_ok(get("key") == MISS && put("key", 2) == SHUNT_OK && get("key") == 2,
           "an entry that %s is a miss, and can be replaced", name);
}

static void test_eviction(void)
{
    close(open("a/b/notes", O_CREAT | O_WRONLY, S_IRUSR));
    make_old("a/b/notes");
    put("second", 2);
    put("third", 3);
    for_each_entry(make_old);
    get("key");
    get("third");
    put("fourth", 4);
    tap_ok(get("second") == MISS && get("key") == 2 && get("third") == 3 && get("fourth") == 4,
           "the entry used longest ago makes room");
    tap_ok(unlink("a/b/notes") == 0, "other files are left alone");
}

static void *write_and_read(void *failed)
{
    for (int round = 0; round < ROUNDS; round++)
        *(bool *)failed |= put("key", round) != SHUNT_OK || get("key") < 0;
    return NULL;
}

static void test_threads(void)
{
    pthread_t threads[THREADS];
    bool failed[THREADS] = {false};

    settings.cache_bytes = 1 << 20;
    for (size_t i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, write_and_read, &failed[i]) != 0)
            tap_bail("cannot start a thread");
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    tap_ok(!memchr(failed, true, sizeof failed), "writers at once leave only whole entries");
}

int main(void)
{
    char folder[] = "/tmp/shunt-cache-XXXXXX";
    struct stat status;

    if (!mkdtemp(folder) || chdir(folder) != 0)
        tap_bail("cannot make a folder to work in");
    tap_ok(get("key") == MISS && put("key", 1) == SHUNT_OK && get("key") == 1 && get("ke") == MISS,
           "an entry is found by its key alone");
    tap_ok(stat("a/b", &status) == 0 && (status.st_mode & ALLPERMS) == S_IRWXU,
           "the directory is private");
    test_damage(cut_short, "is cut short");
    test_damage(change_a_byte, "has a changed byte");
    test_damage(let_anyone_write, "anyone may write");
    test_eviction();
    test_threads();
    for_each_entry(unlink);

    settings.cache_bytes = 0;
    tap_ok(put("key", 1) == SHUNT_OK && for_each_entry(unlink) == 0, "a size of 0 stores nothing");
    settings = (struct settings){.cache_directory = "/dev/null/cache", .cache_bytes = 1 << 20};
    tap_ok(put("key", 1) == SHUNT_ERROR_FILE && get("key") == MISS,
           "a directory that cannot be made only misses");
    rmdir("a/b");
    rmdir("a");
    rmdir(folder);
    return tap_done();
}
