/* The library that `schedsim record` preloads. It times a program's parallel regions.
 *
 *   gomp.c, llvm.c, pthreadpool.c   each runtime's entry points
 *   binding.c                       which copy of a runtime a call must go to
 *   affinity.c                      the core on which a large team takes turns
 *   clock.c                         each thread's CPU time
 *   locks.c                         the time for which locks are held
 *   region.c                        that time by loop, and by part of the range
 *   store.c                         groups of like loops, in a file that survives a crash
 *
 * It never changes the size of a team, and every order in which it lets iterations run is one that
 * the program's own schedule allows. When it cannot record, it only forwards.
 */
#pragma once
#define _GNU_SOURCE
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if !defined(__linux__) || !defined(__LP64__)
#error "recording needs 64-bit Linux"
#endif

#define EXPORT __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)
#define ADD(place, amount) __atomic_fetch_add(place, amount, __ATOMIC_RELAXED)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* How many pieces of `size` cover `count`. */
static inline uint64_t pieces(uint64_t count, uint64_t size) {
    return count ? (count - 1) / size + 1 : 0;
}

/* A hash. */
static inline uint64_t mixed(uint64_t value) {
    value = (value ^ value >> 31) * 0x9E3779B97F4A7C15;
    return value ^ value >> 29;
}

/* binding.c */

/* Code may use libgomp's lock routines and nothing else of it. */
typedef enum { GOMP, LLVM, PTHREADPOOL, GOMP_LOCKS, RUNTIMES } Runtime;
typedef struct Object Object;

/* The name of a runtime's function. The linker gathers them all into one array. */
typedef const char *Symbol;
#define SYMBOL(name) static Symbol symbol_##name __attribute__((section("symbols"), used)) = #name
#define REAL(library, name) real_function(library, &symbol_##name)

/* The copy of `runtime` that code at `address` is bound to, or else NULL. */
Object *library_of(const void *address, Runtime runtime);
/* The same, but for code that is bound to none it is `likely`, or any copy. */
Object *library_or(const void *address, Runtime runtime, Object *likely);
void *real_function(Object *library, const Symbol *symbol);
bool has_function(const Object *library, const Symbol *symbol);
/* The offset of `address` in its file. `path` may be NULL. */
int64_t locate(const void *address, const char **path);

/* store.c. reading.py reads what it writes, and has the same enumerations. */

enum {
    BLOCKS,
    STATIC,
    DYNAMIC,
    GUIDED,
    STEALING,
    TRAPEZOIDAL,
    TILES,
    DYNAMIC_TILES,
    SINGLE,
    TASKS,
    SECTIONS
};
enum { MAX_BINS = 1024, MAX_DIMENSIONS = 6 };

typedef struct {
    int64_t schedule, chunk;
    int64_t trips; /* iterations, or tiles; 0 if unknown */
    int64_t width; /* the trips in a bin; 0 if the bins are the threads */
    int64_t range[MAX_DIMENSIONS], tile[MAX_DIMENSIONS];
} Shape;

/* One run of a loop, or of the rest of the code between two barriers. Times are nanoseconds. */
typedef struct {
    const void *place;
    Shape shape;
    int64_t team, serial, work, locked, passed, sleeps, nested, count;
    const int64_t *bins;
} Sample;

typedef struct {
    int64_t used, finished, dropped, started, updated;
    int64_t process_cpu, threads_cpu, last_serial, regions_wall, serial_delay, overlap, is_googles;
} Totals;

typedef struct Site Site;

extern Totals *totals;
/* NULL if nothing can be recorded. It makes the process's file, and `totals`, on first use. */
Site *site_of(const void *code, Runtime runtime);
int64_t site_work(const Site *site);
int64_t site_run(Site *site);
void store_sample(Site *site, const Sample *sample);
void store_reset(void);

/* affinity.c */

enum { UNPINNED = -1 };
bool is_oversubscribed(int team);
int next_cpu(int cpu);
void pin_thread(int cpu);

/* clock.c */

typedef struct Region Region;

/* The loop that a thread is in. It hands a long chunk to the body one bin at a time. */
typedef struct {
    int64_t *bins;
    uint64_t first, step, width;
    bool up;
    uint64_t next, end; /* the iterations of its chunk that are left, counted from 0 */
    uint64_t bound;     /* the chunk's last bound, as the runtime gave it */
} Loop;

typedef struct {
    int depth;                   /* of the regions that it is in, of any runtime */
    Region *region, *own_region; /* the one that it is in, and the one that it starts */
    bool is_member;
    bool is_forking; /* through libgomp's entry points, which libomp has too */
    Runtime runtime;
    Object *library; /* whose region it is in */
    int index, phase, loops;
    Loop loop;
    int64_t *account; /* where its time is added; NULL while it waits */
} Thread;

extern __thread Thread self __attribute__((tls_model("initial-exec")));

int64_t wall_now(void);
/* Add the time since the last call to the thread's account, and change that. It returns the old. */
int64_t *charge_to(int64_t *account);
bool is_timing(void);
int64_t cpu_at_reading(void);
/* The thread's serial time since its last region. Both give the wall clock too. */
int64_t serial_end(int64_t *wall);
int64_t serial_begin(int64_t earlier);
void register_thread(void);

/* locks.c */

enum { MAX_LOCKS = 128 };

typedef struct {
    const void *lock;
    int64_t held;
    uint64_t threads; /* a bit for each that took it */
} LockUse;

typedef struct {
    bool is_used;
    bool is_passed; /* whether a thread left one for another to release */
    LockUse uses[MAX_LOCKS];
} Locks;

/* The thread's share of the work has ended. */
void forget_locks(void);
void lock_wait(void);
/* `lock` is NULL if the wait failed. */
void lock_acquired(const void *lock);
void lock_released(const void *lock);
/* Note for how long the busiest lock that threads share was held, and clear `locks`. */
void take_locks(Locks *locks, Sample *sample);

/* region.c */

extern int regions_running;
void release_region(void);
/* For the thread that starts a region. NULL if the region is not recorded. */
Region *region_begin(const void *code, Runtime runtime, bool is_nested);
void region_end(Region *region);
void member_begin(Region *region, int index, int team);
void member_end(void);
void barrier_end(const void *place);
/* One thread has work of its own before the next barrier. */
void note_single(void);
/* This thread is in a team within a team, whose other threads are not recorded. */
void note_nested(void);
void note_sleeps(int64_t count);
int64_t *task_account(void);
Locks *phase_locks(void);

/* Fill in `shape.width`, as a multiple of its chunk. */
void choose_width(const Region *region, Shape *shape);
/* A member enters a loop. False if it is not recorded. */
bool loop_begin(const void *place, const Shape *shape, uint64_t first, uint64_t step, bool up);
/* The iteration of the thread's loop in which the variable is `value`, and the reverse. */
uint64_t loop_index(uint64_t value);
uint64_t loop_value(uint64_t index);
/* Start the next piece of the thread's chunk, and return its first iteration. */
uint64_t loop_piece(void);
void loop_end(void);
/* The bins of a region that is one loop, whose threads are not members. */
int64_t *region_loop(Region *region, const Shape *shape, int team);
