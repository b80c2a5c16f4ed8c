/* A process's recording: a file that is mapped into memory, so a crash loses nothing finished.
 *
 * It holds the `Totals`, and then sites and groups. A group is the runs of one loop that have the
 * same schedule and team, and trips and work within a factor of two. It keeps their sums and a few
 * of them whole, so the file grows with the program's code and not with its running time.
 */
#include "preload.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MAX_BYTES = 40 << 20, GROWTH = 1 << 16, KEPT = 4, BUCKETS = 4096, FRAMES = 24 };
enum { SITE, GROUP };

struct Site {
    int64_t kind, size, next, address, offset, runtime, samples, work, runs;
    char text[]; /* the file's path and an exported caller's name, each with its null */
};

typedef struct {
    int64_t site, place, schedule, chunk, team, trips_log, work_log;
} Key;

typedef struct {
    Shape shape;
    int64_t number, count;
    float bins[]; /* the group's `room` */
} Example;

typedef struct {
    int64_t kind, size, next;
    Key key;
    int64_t room, runs, work, locked, passed, sleeps, nested, first_time, first_serial, later_serial;
    char examples[];
} Group;

Totals *totals;
static char folder[PATH_MAX], file[PATH_MAX + 64];
static int64_t allocated, sites[BUCKETS], groups[BUCKETS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* Early, since the program may clear its environment. */
__attribute__((constructor)) static void find_folder(void) {
    const char *named = getenv("SCHEDSIM_RECORDING");
    if (named) snprintf(folder, sizeof folder, "%s", named);
}

/* For the child of a fork, which gets a file of its own. */
void store_reset(void) {
    totals = NULL, allocated = 0, mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    memset(sites, 0, sizeof sites), memset(groups, 0, sizeof groups);
}

/* The disk is claimed beforehand, since a full one would otherwise kill the program. */
static bool grow(int64_t size) {
    if (size <= allocated) return true;
    size = pieces(size, GROWTH) * GROWTH;
    struct rlimit limit;
    if (size > MAX_BYTES || getrlimit(RLIMIT_FSIZE, &limit) || (rlim_t)size > limit.rlim_cur)
        return false;
    int descriptor = open(file, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0) return false;
    if (!posix_fallocate(descriptor, allocated, size - allocated)) allocated = size;
    if (!totals && allocated) {
        void *mapped = mmap(NULL, MAX_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        if (mapped != MAP_FAILED) totals = mapped, totals->used = sizeof *totals;
    }
    close(descriptor);
    return totals && allocated == size;
}

static bool is_open(void) {
    if (totals || !*folder) return totals;
    snprintf(file, sizeof file, "%s/%d-%lld.bin", folder, getpid(), (long long)wall_now());
    if (!grow(sizeof *totals)) *folder = 0;
    return totals;
}

static void *at(int64_t offset) { return offset ? (char *)totals + offset : NULL; }

/* Zeroed room at the end, which `publish` makes part of the file once it is filled in. */
static void *reserve(int64_t size) { return grow(totals->used + size) ? at(totals->used) : NULL; }

static void publish(int64_t size, int64_t *next, int64_t *bucket) {
    *next = *bucket, *bucket = totals->used;
    __atomic_store_n(&totals->used, totals->used + size, __ATOMIC_RELEASE);
}

/* The nearest exported function on the stack in the file of `code`: all that a stripped one has. */
static const char *exported_caller(const void *code) {
    void *frames[FRAMES];
    const char *own, *other;
    Dl_info info;
    locate(code, &own);
    for (int frame = 0, count = backtrace(frames, FRAMES); frame < count; frame++) {
        locate(frames[frame], &other);
        if (other == own && dladdr((char *)frames[frame] - 1, &info) && info.dli_sname)
            return strcmp(info.dli_sname, "_start") ? info.dli_sname : "";
    }
    return "";
}

static Site *find_site(const void *code, int64_t offset, int64_t bucket) {
    Site *site = at(bucket);
    while (site && !(site->address == (int64_t)code && site->offset == offset))
        site = at(site->next);
    return site;
}

Site *site_of(const void *code, Runtime runtime) {
    const char *path;
    int64_t offset = locate(code, &path), *bucket = &sites[mixed((uintptr_t)code) % BUCKETS];
    pthread_mutex_lock(&mutex);
    Site *site = is_open() ? find_site(code, offset, *bucket) : NULL;
    pthread_mutex_unlock(&mutex);
    if (site || !totals) return site;

    const char *caller = exported_caller(code); /* it takes the loader's lock, so not under ours */
    char whole[PATH_MAX];
    if (!path || !realpath(*path ? path : "/proc/self/exe", whole)) *whole = 0;
    int64_t size = pieces(sizeof *site + strlen(whole) + strlen(caller) + 2, 8) * 8;
    pthread_mutex_lock(&mutex);
    if (!(site = find_site(code, offset, *bucket)) && (site = reserve(size))) {
        *site = (Site){SITE, size, 0, (int64_t)code, offset, runtime};
        strcpy(stpcpy(site->text, whole) + 1, caller);
        publish(size, &site->next, bucket);
    }
    pthread_mutex_unlock(&mutex);
    return site;
}

/* The work of its recent loops, or -1 before the first. */
int64_t site_work(const Site *site) { return site->samples ? site->work : -1; }

/* How often it has run, with this time. */
int64_t site_run(Site *site) { return ADD(&site->runs, 1) + 1; }

static int64_t log2_of(int64_t value) { return value > 0 ? 64 - __builtin_clzll(value) : 0; }

static int64_t example_size(int64_t room) { return sizeof(Example) + room * sizeof(float); }

static Group *group_of(const Site *site, const Sample *sample) {
    const Shape *shape = &sample->shape;
    Key key = {(char *)site - (char *)totals,
               locate(sample->place, NULL),
               shape->schedule,
               MIN(shape->chunk, shape->trips),
               sample->team,
               log2_of(shape->trips),
               log2_of(sample->work >> 10)};
    key.chunk = log2_of(key.chunk);
    int64_t *bucket =
        &groups[mixed(mixed(key.site + key.place) + key.trips_log * 64 + key.work_log) % BUCKETS];
    Group *group = at(*bucket);
    while (group && memcmp(&group->key, &key, sizeof key)) group = at(group->next);
    if (group) return group;
    int64_t room = shape->width ? MIN(MAX(sample->work / 1000, 64), MAX_BINS) : sample->count;
    room += room % 2;
    int64_t size = sizeof *group + KEPT * example_size(room);
    if (!(group = reserve(size))) return NULL;
    *group = (Group){
        GROUP, size, 0, key, room, .first_time = wall_now(), .first_serial = sample->serial};
    publish(size, &group->next, bucket);
    return group;
}

static void keep(Example *example, int64_t room, int64_t number, const Sample *sample) {
    int64_t merged = pieces(sample->count, room);
    example->count = 0; /* until it is whole */
    example->shape = sample->shape, example->number = number;
    example->shape.width *= merged;
    memset(example->bins, 0, room * sizeof(float));
    for (int64_t bin = 0; bin < sample->count; bin++)
        example->bins[bin / merged] += sample->bins[bin];
    __atomic_store_n(&example->count, pieces(sample->count, merged), __ATOMIC_RELEASE);
}

void store_sample(Site *site, const Sample *sample) {
    if (!totals) return;
    pthread_mutex_lock(&mutex);
    site->work = MAX(sample->work, site->work - site->work / 8), site->samples++;
    Group *group = group_of(site, sample);
    if (group) {
        /* A reservoir: each run is as likely to be kept as any other. */
        uint64_t slot =
            group->runs < KEPT ? (uint64_t)group->runs : mixed(group->runs) % (group->runs + 1);
        if (slot < KEPT)
            keep((Example *)(group->examples + slot * example_size(group->room)), group->room,
                 site->samples, sample);
        if (group->runs++) group->later_serial += sample->serial;
        group->work += sample->work, group->locked += sample->locked,
            group->sleeps += sample->sleeps;
        group->passed += sample->passed, group->nested += sample->nested;
    } else {
        totals->dropped += sample->work + sample->serial;
    }
    pthread_mutex_unlock(&mutex);
}
