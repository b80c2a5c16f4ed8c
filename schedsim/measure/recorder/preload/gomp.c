/* GCC's libgomp. The functions are exported without versions, which satisfies any import.
 *
 * GCC compiles a static loop into the region's body, so only each thread's share of it is seen.
 */
#include "preload.h"

typedef void (*Body)(void *);
typedef unsigned long long ull;

#define ENTRY(type, name, ...)                                                                     \
    SYMBOL(name);                                                                                  \
    EXPORT type name(__VA_ARGS__)
#define CALL(library, name) ((__typeof__(name) *)REAL(library, name))

SYMBOL(omp_get_level);
SYMBOL(omp_get_thread_num);
SYMBOL(omp_get_num_threads);
SYMBOL(omp_get_schedule);
#define ASK(library, name) ((int (*)(void))REAL(library, name))()

enum { RUNTIME = -1, UNRECORDED = -2 }; /* beside the schedules of a `Shape` */

/* After a tail call the return address is not the caller's, and then the region's library is. */
static Object *library_for(const void *caller) {
    return library_or(caller, GOMP, self.runtime == GOMP ? self.library : NULL);
}

/* Whether a construct belongs to the region that is being recorded, and to no inner one. */
static bool is_recorded(Object *library) {
    return self.is_member && self.runtime == GOMP && self.library == library && self.depth == 1 &&
           ASK(library, omp_get_level) == 1;
}

typedef struct {
    Shape shape;
    uint64_t first, step;
    bool up;
} Range;

/* A dynamic loop is run with `shape.width` as its chunk: several of its own chunks in a row. */
static Range describe(Object *library, const Region *region, int schedule, bool up, bool is_empty,
                      uint64_t first, uint64_t end, uint64_t step, uint64_t chunk) {
    if (schedule == RUNTIME) {
        int kind, size;
        ((void (*)(int *, int *))REAL(library, omp_get_schedule))(&kind, &size);
        kind &= 0xFF; /* without the bit for "monotonic" */
        schedule = kind == 2 ? DYNAMIC : kind == 3 ? GUIDED : STATIC;
        chunk = kind == 4 ? 0 : size;
    }
    uint64_t trips = is_empty || !step ? 0
                     : up              ? pieces(end - first, step)
                                       : pieces(first - end, -step);
    if (trips >> 62 || chunk >> 62) return (Range){{UNRECORDED}};
    Range range = {{schedule, chunk, trips}, first, step, up};
    choose_width(region, &range.shape);
    return range;
}

static bool enter(const void *place, const Range *range) {
    return range->shape.schedule != UNRECORDED &&
           loop_begin(place, &range->shape, range->first, range->step, range->up);
}

static Range sections(unsigned count) {
    return (Range){{SECTIONS, 1, count, MAX(pieces(count, MAX_BINS), 1)}};
}

/* Regions */

typedef struct {
    Body body;
    void *data;
    Object *library;
    Region *region;
    const Range *loop;
} Fork;

static Fork fork_for(Body body, void *data) {
    Object *library = library_for(body);
    self.is_forking = true;
    return (Fork){body, data, library, region_begin(body, GOMP, ASK(library, omp_get_level) > 0)};
}

static void run_member(void *argument) {
    const Fork *fork = argument;
    Object *outer = self.library;
    Runtime outer_runtime = self.runtime;
    int index = ASK(fork->library, omp_get_thread_num),
        team = ASK(fork->library, omp_get_num_threads);
    self.library = fork->library, self.runtime = GOMP, self.depth += index > 0,
    self.is_forking = false;
    if (fork->region) {
        member_begin(fork->region, index, team);
        if (fork->loop) enter(NULL, fork->loop);
    } else if (team > 1) {
        note_nested();
    }
    fork->body(fork->data);
    if (fork->region) member_end();
    self.library = outer, self.runtime = outer_runtime, self.depth -= index > 0;
}

ENTRY(void, GOMP_parallel, Body body, void *data, unsigned threads, unsigned flags) {
    Fork fork = fork_for(body, data);
    CALL(fork.library, GOMP_parallel)(run_member, &fork, threads, flags);
    region_end(fork.region);
}

ENTRY(void, GOMP_parallel_sections, Body body, void *data, unsigned threads, unsigned count,
      unsigned flags) {
    Fork fork = fork_for(body, data);
    Range range = sections(count);
    fork.loop = &range;
    CALL(fork.library, GOMP_parallel_sections)(run_member, &fork, threads, count, flags);
    region_end(fork.region);
}

/* Loops. `FORM` says whether a function takes a chunk, and `SIGN` whether it takes `up`. */

#define WITH(...) __VA_ARGS__,
#define WITHOUT(...)

/* Hand the body the next piece of the thread's chunk. `has_chunk` if the runtime just gave one. */
#define NEXT_PIECE(has_chunk)                                                                      \
    if (self.loop.next == self.loop.end) {                                                         \
        if (!(has_chunk)) return loop_end(), false;                                                \
        self.loop.next = loop_index(*from), self.loop.end = loop_index(*to),                       \
        self.loop.bound = *to;                                                                     \
    }                                                                                              \
    *from = loop_value(loop_piece());                                                              \
    *to = self.loop.next == self.loop.end ? self.loop.bound : loop_value(self.loop.next);          \
    return true

#define NEXT(name, type)                                                                           \
    ENTRY(bool, name, type *from, type *to) {                                                      \
        Object *library = library_for(CALLER);                                                     \
        if (!self.loop.bins || !is_recorded(library)) return CALL(library, name)(from, to);        \
        NEXT_PIECE(CALL(library, name)(from, to));                                                 \
    }

#define LOOPS(kind, SCHEDULE, FORM, CHUNK)                                                         \
    ENTRY(void, GOMP_parallel_loop_##kind, Body body, void *data, unsigned threads, long first,    \
          long end, long step, FORM(long chunk) unsigned flags) {                                  \
        Fork fork = fork_for(body, data);                                                          \
        Range range = {{UNRECORDED}};                                                              \
        if (fork.region)                                                                           \
            range = describe(fork.library, fork.region, SCHEDULE, step > 0,                        \
                             step > 0 ? first >= end : first <= end, first, end, step, CHUNK);     \
        fork.loop = &range;                                                                        \
        if (range.shape.schedule == DYNAMIC)                                                       \
            CALL(fork.library, GOMP_parallel_loop_dynamic)                                         \
            (run_member, &fork, threads, first, end, step, range.shape.width, flags);              \
        else                                                                                       \
            CALL(fork.library, GOMP_parallel_loop_##kind)                                          \
            (run_member, &fork, threads, first, end, step, FORM(chunk) flags);                     \
        region_end(fork.region);                                                                   \
    }                                                                                              \
    START(GOMP_loop_##kind##_start, GOMP_loop_dynamic_start, long, WITHOUT, step > 0, SCHEDULE,    \
          FORM, CHUNK)                                                                             \
    START(GOMP_loop_ull_##kind##_start, GOMP_loop_ull_dynamic_start, ull, WITH, up, SCHEDULE,      \
          FORM, CHUNK)                                                                             \
    NEXT(GOMP_loop_##kind##_next, long)                                                            \
    NEXT(GOMP_loop_ull_##kind##_next, ull)

#define START(name, dynamic, type, SIGN, UP, SCHEDULE, FORM, CHUNK)                                \
    ENTRY(bool, name, SIGN(bool up) type first, type end, type step, FORM(type chunk) type *from,  \
          type *to) {                                                                              \
        Object *library = library_for(CALLER);                                                     \
        Range range = {{UNRECORDED}};                                                              \
        if (is_recorded(library))                                                                  \
            range = describe(library, self.region, SCHEDULE, UP, UP ? first >= end : first <= end, \
                             first, end, step, CHUNK);                                             \
        if (!enter(CALLER, &range))                                                                \
            return CALL(library, name)(SIGN(up) first, end, step, FORM(chunk) from, to);           \
        NEXT_PIECE(                                                                                \
            range.shape.schedule == DYNAMIC                                                        \
                ? CALL(library, dynamic)(SIGN(up) first, end, step, range.shape.width, from, to)   \
                : CALL(library, name)(SIGN(up) first, end, step, FORM(chunk) from, to));           \
    }

LOOPS(dynamic, DYNAMIC, WITH, chunk)
LOOPS(nonmonotonic_dynamic, DYNAMIC, WITH, chunk)
LOOPS(guided, GUIDED, WITH, chunk)
LOOPS(nonmonotonic_guided, GUIDED, WITH, chunk)
LOOPS(runtime, RUNTIME, WITHOUT, 0)
LOOPS(nonmonotonic_runtime, RUNTIME, WITHOUT, 0)
LOOPS(maybe_nonmonotonic_runtime, RUNTIME, WITHOUT, 0)

/* Barriers */

static bool wait_at(const Symbol *symbol, const void *caller, bool may_cancel) {
    Object *library = library_for(caller);
    void *real = real_function(library, symbol);
    bool is_own = is_recorded(library), is_cancelled = false;
    if (is_own) charge_to(NULL);
    if (may_cancel)
        is_cancelled = ((bool (*)(void))real)();
    else
        ((void (*)(void))real)();
    if (is_own && !is_cancelled) barrier_end(caller);
    return is_cancelled;
}

#define BARRIER(name)                                                                              \
    ENTRY(void, name, void) { wait_at(&symbol_##name, CALLER, false); }                            \
    ENTRY(bool, name##_cancel, void) { return wait_at(&symbol_##name##_cancel, CALLER, true); }

BARRIER(GOMP_barrier)
BARRIER(GOMP_loop_end)
BARRIER(GOMP_sections_end)

ENTRY(bool, GOMP_single_start, void) {
    Object *library = library_for(CALLER);
    if (is_recorded(library)) note_single();
    return CALL(library, GOMP_single_start)();
}

ENTRY(void *, GOMP_single_copy_start, void) {
    Object *library = library_for(CALLER);
    if (!is_recorded(library)) return CALL(library, GOMP_single_copy_start)();
    note_single();
    int64_t *account = charge_to(NULL);
    void *copy = CALL(library, GOMP_single_copy_start)();
    charge_to(account);
    return copy;
}

/* Sections count from 1, and 0 means that none is left. */
static unsigned begin_section(Object *library, unsigned section) {
    if (!self.loop.bins || !is_recorded(library)) return section;
    if (section)
        self.loop.next = section - 1, self.loop.end = section, loop_piece();
    else
        loop_end();
    return section;
}

ENTRY(unsigned, GOMP_sections_start, unsigned count) {
    Object *library = library_for(CALLER);
    Range range = sections(count);
    if (is_recorded(library)) enter(CALLER, &range);
    return begin_section(library, CALL(library, GOMP_sections_start)(count));
}

ENTRY(unsigned, GOMP_sections_next, void) {
    Object *library = library_for(CALLER);
    return begin_section(library, CALL(library, GOMP_sections_next)());
}

/* Locks. The release is often a tail call, so it goes to the library that took the lock. */

enum { MAX_HELD = 16 };
static __thread Object *held[MAX_HELD] __attribute__((tls_model("initial-exec")));
static __thread unsigned held_count __attribute__((tls_model("initial-exec")));

#define LOCK(name, parameter, argument, address)                                                   \
    ENTRY(void, name##_start, parameter) {                                                         \
        Object *library = held[held_count++ % MAX_HELD] = library_for(CALLER);                     \
        lock_wait();                                                                               \
        CALL(library, name##_start)(argument);                                                     \
        lock_acquired(address);                                                                    \
    }                                                                                              \
    ENTRY(void, name##_end, parameter) {                                                           \
        lock_released(address);                                                                    \
        CALL(held[--held_count % MAX_HELD], name##_end)(argument);                                 \
    }

LOCK(GOMP_critical, void, , &symbol_GOMP_critical_start)
LOCK(GOMP_critical_name, void **lock, lock, lock)
LOCK(GOMP_atomic, void, , &symbol_GOMP_atomic_start)
LOCK(GOMP_ordered, void, , &symbol_GOMP_ordered_start)

/* Tasks run inside barriers, where no time is counted. A task's data belong to the runtime, so
 * each body gets a timing function of its own. */

enum { MAX_BODIES = 64 };
static Body bodies[MAX_BODIES];

static void run_task(int number, void *data) {
    Object *outer = self.library;
    Runtime outer_runtime = self.runtime;
    self.library = library_for(bodies[number]), self.runtime = GOMP;
    int64_t *account = charge_to(task_account());
    bodies[number](data);
    charge_to(account);
    self.library = outer, self.runtime = outer_runtime;
}

#define EIGHT(X, high)                                                                             \
    X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
#define IN_OCTAL(X)                                                                                \
    EIGHT(X, 00)                                                                                   \
    EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04) EIGHT(X, 05) EIGHT(X, 06) EIGHT(X, 07)
#define DEFINE_TIMER(number)                                                                       \
    static void timer_##number(void *data) { run_task(number, data); }
#define LIST_TIMER(number) timer_##number,
IN_OCTAL(DEFINE_TIMER)
static const Body TIMERS[MAX_BODIES] = {IN_OCTAL(LIST_TIMER)};

static Body timed(Object *library, Body body) {
    if (!self.region || !self.account || self.library != library ||
        ASK(library, omp_get_level) != 1)
        return body;
    task_account();
    for (int number = 0; number < MAX_BODIES; number++) {
        Body found = __atomic_load_n(&bodies[number], __ATOMIC_ACQUIRE);
        if (!found && __atomic_compare_exchange_n(&bodies[number], &found, body, false,
                                                  __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            found = body;
        if (found == body) return TIMERS[number];
    }
    return body;
}

/* Older compilers pass fewer arguments, and `flags` tells the runtime which are there. */
ENTRY(void, GOMP_task, Body body, void *data, void *copy, long size, long alignment,
      bool is_deferred, unsigned flags, void **depend, int priority, void *detach) {
    Object *library = library_for(body);
    CALL(library, GOMP_task)
    (timed(library, body), data, copy, size, alignment, is_deferred, flags, depend, priority,
     detach);
}

#define TASKLOOP(name, type)                                                                       \
    ENTRY(void, name, Body body, void *data, void *copy, long size, long alignment,                \
          unsigned flags, unsigned long tasks, int priority, type first, type end, type step) {    \
        Object *library = library_for(body);                                                       \
        CALL(library, name)                                                                        \
        (timed(library, body), data, copy, size, alignment, flags, tasks, priority, first, end,    \
         step);                                                                                    \
    }

TASKLOOP(GOMP_taskloop, long)
TASKLOOP(GOMP_taskloop_ull, ull)
