/* LLVM's libomp. OMPT, OpenMP's interface for tools, gives regions, barriers, locks and tasks.
 * It gives a loop's schedule and chunks only in late versions, and never the chunk of a static
 * loop, so those come from the calls that Clang compiles a loop into.
 */
#include "preload.h"

/* The little of omp-tools.h that is needed, so that GCC can compile this too. */
typedef union {
    uint64_t value;
    void *pointer;
} Data;
typedef void (*Callback)(void);
typedef void *(*Lookup)(const char *);
typedef struct {
    int (*initialize)(Lookup, int, Data *);
    void (*finalize)(Data *);
    Data data;
} Tool;
enum { BEGIN = 1, INITIAL_TASK = 1, EXPLICIT_TASK = 4 };
enum { WORK_SINGLE = 3 };
enum {
    IMPLEMENTATION_BARRIER = 4,
    TASKWAIT,
    TASKGROUP,
    REDUCTION,
    WORKSHARE_BARRIER,
    REGION_BARRIER
};
enum { TEST_LOCK = 2, NEST_LOCK, TEST_NEST_LOCK };

/* Marks in the data of a task or a region. gomp.c times the regions of code that GCC compiled. */
enum { NOT_STARTED = 1, FROM_GCC };

enum { MAX_WAITS = 64 };
static __thread int64_t *accounts[MAX_WAITS] __attribute__((tls_model("initial-exec")));
static __thread unsigned waits __attribute__((tls_model("initial-exec")));

static bool is_recorded(void) { return self.is_member && self.runtime == LLVM && self.depth == 1; }

static void on_parallel_begin(Data *task, const void *frame, Data *region, unsigned threads,
                              int flags, const void *code) {
    if (self.is_forking) {
        region->value = FROM_GCC;
        return;
    }
    library_of(code, LLVM); /* before a worker needs it */
    region->pointer = region_begin(code, LLVM, false);
}

static void on_parallel_end(Data *region, Data *task, int flags, const void *code) {
    if (region->value != FROM_GCC) region_end(region->pointer);
}

/* A worker hears of its end only when the next region starts, and by then it counts no time. */
static void on_implicit_task(int endpoint, Data *region, Data *task, unsigned team, unsigned index,
                             int flags) {
    if (flags & INITIAL_TASK) return;
    if (endpoint == BEGIN && region->value == FROM_GCC) task->value = FROM_GCC;
    if (task && task->value == FROM_GCC) return;
    if (endpoint != BEGIN) {
        if (is_recorded()) member_end();
        self.depth -= index > 0 && self.depth > 0;
        return;
    }
    self.depth += index > 0;
    if (!region->pointer && team > 1) note_nested();
    if (region->pointer) self.runtime = LLVM, waits = 0, member_begin(region->pointer, index, team);
}

static void on_sync_region(int kind, int endpoint, Data *region, Data *task, const void *code) {
    if (!is_recorded() || kind == REDUCTION) return;
    if (endpoint == BEGIN) {
        accounts[waits++ % MAX_WAITS] = charge_to(NULL);
        if (kind != TASKWAIT && kind != TASKGROUP) forget_locks();
        return;
    }
    int64_t *account = accounts[--waits % MAX_WAITS];
    if (!region || kind == REGION_BARRIER) return; /* the last barrier */
    /* Whether a reduction has a barrier depends on the team, so that ends no phase. */
    if (kind == IMPLEMENTATION_BARRIER || kind == TASKWAIT || kind == TASKGROUP)
        charge_to(account);
    else
        barrier_end(code);
}

static void on_work(int kind, int endpoint, Data *region, Data *task, uint64_t count,
                    const void *code) {
    if (!is_recorded()) return;
    if (endpoint == BEGIN && kind == WORK_SINGLE) note_single();
    if (endpoint != BEGIN && self.loop.bins && !self.loop.width) loop_end();
}

static void on_task_create(Data *parent, const void *frame, Data *task, int flags, int depends,
                           const void *code) {
    if (is_recorded() && flags & EXPLICIT_TASK) task->value = NOT_STARTED, task_account();
}

/* A task that is set aside keeps its account in its data. */
static void on_task_schedule(Data *prior, int status, Data *next) {
    if (!is_recorded() || !prior || !next) return;
    prior->pointer = charge_to(next->value == NOT_STARTED ? task_account() : next->pointer);
}

static void on_mutex_acquire(int kind, unsigned hint, unsigned form, uint64_t lock,
                             const void *code) {
    if (is_recorded() && (kind < TEST_LOCK || kind > TEST_NEST_LOCK)) lock_wait();
}

static void on_mutex_acquired(int kind, uint64_t lock, const void *code) {
    if (is_recorded()) lock_acquired((void *)lock);
}

static void on_mutex_released(int kind, uint64_t lock, const void *code) {
    if (is_recorded()) lock_released((void *)lock);
}

static int initialize(Lookup lookup, int device, Data *data) {
    int (*set)(int, Callback) = lookup("ompt_set_callback");
    set(3, (Callback)on_parallel_begin);
    set(4, (Callback)on_parallel_end);
    set(5, (Callback)on_task_create);
    set(6, (Callback)on_task_schedule);
    set(7, (Callback)on_implicit_task);
    set(17, (Callback)on_mutex_released);
    set(20, (Callback)on_work);
    set(23, (Callback)on_sync_region);
    set(26, (Callback)on_mutex_acquire);
    set(27, (Callback)on_mutex_acquired);
    return true;
}

static void finalize(Data *data) {}

EXPORT Tool *ompt_start_tool(unsigned version, const char *runtime) {
    static Tool tool = {initialize, finalize};
    return &tool;
}

/* Loops. `source` lies in the calling object, so unlike a return address it survives a tail call.
 */

enum {
    STATIC_CHUNKED = 33,
    STATIC_WHOLE,
    DYNAMIC_CHUNKED,
    GUIDED_CHUNKED,
    RUNTIME_CHOSEN,
    AUTOMATIC
};
enum { STATIC_SIMD = 45, MONOTONIC = 1 << 29, NONMONOTONIC = 1 << 30 };
enum { IS_SECTIONS = 0x400 }; /* among the flags of `source`, its second word */

SYMBOL(omp_get_schedule);

/* False for a schedule that is left alone, such as an ordered one. */
static bool describe(Object *library, int code, int64_t chunk, uint64_t trips, Shape *shape) {
    int kind = code & ~(MONOTONIC | NONMONOTONIC), schedule;
    if (kind == RUNTIME_CHOSEN) {
        int size;
        ((void (*)(int *, int *))REAL(library, omp_get_schedule))(&kind, &size);
        kind &= 0xFF, chunk = size;
        schedule = kind == 1     ? STATIC
                   : kind == 2   ? DYNAMIC
                   : kind == 101 ? TRAPEZOIDAL
                   : kind == 102 ? STEALING
                                 : GUIDED;
    } else if (kind == STATIC_CHUNKED || kind == STATIC_WHOLE || kind == STATIC_SIMD) {
        schedule = STATIC, chunk = kind == STATIC_CHUNKED ? chunk : 0;
    } else if (kind == DYNAMIC_CHUNKED) {
        schedule = code & NONMONOTONIC ? STEALING : DYNAMIC;
    } else if (kind == GUIDED_CHUNKED || kind == AUTOMATIC) {
        schedule = GUIDED;
    } else {
        return false;
    }
    *shape = (Shape){schedule, MAX(chunk, 0), trips};
    return !(trips >> 62);
}

#define ENTRY(type, name, ...)                                                                     \
    SYMBOL(name);                                                                                  \
    EXPORT type name(__VA_ARGS__)
#define CALL(library, name) ((__typeof__(name) *)REAL(library, name))
#define TRIPS(first, last, step)                                                                   \
    (step > 0 && last >= first ? ((uint64_t)last - (uint64_t)first) / step + 1 : 0)

/* Bounds include their end. Compilers count a loop upwards, and any other is left alone. A dynamic
 * loop is run without stealing, with which libomp 14 may lose a lastprivate value. */
#define LOOPS(size, type, signed_type)                                                             \
    ENTRY(void, __kmpc_for_static_init_##size, void *source, int thread, int code, int *is_last,   \
          type *first, type *last, signed_type *stride, signed_type step, signed_type chunk) {     \
        Object *library = library_or(source, LLVM, NULL);                                          \
        uint64_t trips = TRIPS(*first, *last, step);                                               \
        Shape shape;                                                                               \
        CALL(library, __kmpc_for_static_init_##size)                                               \
        (source, thread, code, is_last, first, last, stride, step, chunk);                         \
        if (!is_recorded() || !trips || !describe(library, code, chunk, trips, &shape)) return;    \
        if (source && ((const int32_t *)source)[1] & IS_SECTIONS) shape.schedule = SECTIONS;       \
        loop_begin(CALLER, &shape, 0, 1, true);                                                    \
    }                                                                                              \
    ENTRY(void, __kmpc_dispatch_init_##size, void *source, int thread, int code, type first,       \
          type last, signed_type step, signed_type chunk) {                                        \
        Object *library = library_or(source, LLVM, NULL);                                          \
        uint64_t trips = TRIPS(first, last, step);                                                 \
        Shape shape;                                                                               \
        if (is_recorded() && trips && describe(library, code, chunk, trips, &shape)) {             \
            choose_width(self.region, &shape);                                                     \
            bool is_dynamic = shape.schedule == DYNAMIC || shape.schedule == STEALING;             \
            if (loop_begin(CALLER, &shape, first, step, true) && is_dynamic)                       \
                code = MONOTONIC | DYNAMIC_CHUNKED, chunk = shape.width;                           \
        }                                                                                          \
        CALL(library, __kmpc_dispatch_init_##size)                                                 \
        (source, thread, code, first, last, step, chunk);                                          \
    }                                                                                              \
    ENTRY(int, __kmpc_dispatch_next_##size, void *source, int thread, int *is_last, type *first,   \
          type *last, signed_type *step) {                                                         \
        __auto_type real = CALL(library_or(source, LLVM, NULL), __kmpc_dispatch_next_##size);      \
        Loop *loop = &self.loop;                                                                   \
        if (!is_recorded() || !loop->bins || !loop->width)                                         \
            return real(source, thread, is_last, first, last, step);                               \
        if (loop->next == loop->end) {                                                             \
            if (!real(source, thread, is_last, first, last, step)) return loop_end(), 0;           \
            if (*last < *first) return 1;                                                          \
            loop->next = loop_index(*first), loop->bound = *last;                                  \
            loop->end = loop->next + TRIPS(*first, *last, loop->step);                             \
        }                                                                                          \
        *first = loop_value(loop_piece());                                                         \
        *last = loop->next == loop->end ? loop->bound : loop_value(loop->next - 1);                \
        return 1;                                                                                  \
    }

LOOPS(4, int32_t, int32_t)
LOOPS(4u, uint32_t, int32_t)
LOOPS(8, int64_t, int64_t)
LOOPS(8u, uint64_t, int64_t)
