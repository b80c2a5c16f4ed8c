/* Locks. A wait for one is no work, and the longest time that any one is held limits a loop.
 *
 * Mutexes and the lock routines of GCC's OpenMP are wrapped here. gomp.c and llvm.c report the rest.
 */
#include "preload.h"

#include <dlfcn.h>
#include <pthread.h>
#include <threads.h>

enum { MAX_HELD = 8, PROBES = 8 };

static __thread struct {
    int64_t *account; /* while it waits */
    int count;
    struct {
        const void *lock;
        int64_t since;
    } held[MAX_HELD];
    bool is_resolving;
} own __attribute__((tls_model("initial-exec")));

void forget_locks(void) {
    if (own.count) phase_locks()->is_passed = phase_locks()->is_used = true;
    own.count = 0;
}

void lock_wait(void) {
    if (self.is_member && self.account) own.account = charge_to(NULL);
}

void lock_acquired(const void *lock) {
    int64_t *account = own.account ? own.account : self.account;
    if (!self.is_member || !account) return;
    own.account = NULL;
    charge_to(account);
    if (lock && own.count < MAX_HELD)
        own.held[own.count].lock = lock, own.held[own.count++].since = cpu_at_reading();
}

/* A phase with more locks than slots keeps the first, among which a busy one is likely to be. */
static void add_time(const void *lock, int64_t time) {
    Locks *locks = phase_locks();
    if (!locks->is_used) locks->is_used = true;
    for (int probe = 0; probe < PROBES; probe++) {
        LockUse *use = &locks->uses[(mixed((uintptr_t)lock) + probe) % MAX_LOCKS];
        const void *found = __atomic_load_n(&use->lock, __ATOMIC_RELAXED);
        if (!found && __atomic_compare_exchange_n(&use->lock, &found, lock, false, __ATOMIC_RELAXED,
                                                  __ATOMIC_RELAXED))
            found = lock;
        if (found != lock) continue;
        ADD(&use->held, time);
        __atomic_fetch_or(&use->threads, 1ull << self.index % 64, __ATOMIC_RELAXED);
        return;
    }
}

void lock_released(const void *lock) {
    if (!self.is_member) return;
    int last = -1, first = -1;
    for (int at = own.count - 1; at >= 0; at--)
        if (own.held[at].lock == lock) first = at, last = MAX(last, at);
    if (last < 0) return;
    if (first == last && self.account) { /* of a recursive lock, only the outermost hold */
        charge_to(self.account);
        add_time(lock, MAX(cpu_at_reading() - own.held[last].since, 0));
    }
    memmove(&own.held[last], &own.held[last + 1], (--own.count - last) * sizeof *own.held);
}

/* A lock that only one thread took may be that thread's own. If so, the others have their like; if
 * not, that thread happened to do all the work. */
void take_locks(Locks *locks, Sample *sample) {
    if (!locks->is_used) return;
    int64_t shared = 0, longest = 0, unshared = 0;
    for (const LockUse *use = locks->uses; use < locks->uses + MAX_LOCKS; use++) {
        if (use->threads & (use->threads - 1))
            shared = MAX(shared, use->held);
        else
            longest = MAX(longest, use->held), unshared += use->held;
    }
    sample->locked = MAX(shared, longest > 4 * (unshared - longest) ? longest : 0);
    sample->passed = locks->is_passed;
    memset(locks, 0, sizeof *locks);
}

/* Mutexes */

typedef int (*MutexCall)(pthread_mutex_t *);

/* An allocator may take a mutex within dlsym. C11's calls reach the C library's own directly. */
static MutexCall resolved(MutexCall *known, const char *name, int (*meanwhile)(mtx_t *)) {
    if (*known || own.is_resolving) return *known ? *known : (MutexCall)meanwhile;
    own.is_resolving = true;
    *known = dlsym(RTLD_NEXT, name);
    own.is_resolving = false;
    return *known;
}

EXPORT int pthread_mutex_lock(pthread_mutex_t *mutex) {
    static MutexCall real;
    lock_wait();
    int status = resolved(&real, __func__, mtx_lock)(mutex);
    lock_acquired(status ? NULL : mutex);
    return status;
}

EXPORT int pthread_mutex_unlock(pthread_mutex_t *mutex) {
    static MutexCall real;
    lock_released(mutex);
    return resolved(&real, __func__, mtx_unlock)(mutex);
}

/* Now, since a thread that a later library's constructor waits for could not use the loader. */
__attribute__((constructor)) static void resolve_early(void) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
}

/* The lock routines, for C and for Fortran. Only code that GCC compiled asks for this version of
 * them, which versions.map defines. libomp's locks differ, and it reports them itself. */

#define ROUTINE(name, before, after)                                                               \
    SYMBOL(name);                                                                                  \
    __asm__(".symver timed_" #name "," #name "@OMP_3.0");                                          \
    EXPORT void timed_##name(void *lock) {                                                         \
        Object *likely = self.runtime == GOMP ? self.library : NULL;                               \
        void (*real)(void *) = REAL(library_or(CALLER, GOMP_LOCKS, likely), name);                 \
        before, real(lock), after;                                                                 \
    }
#define ROUTINES(kind)                                                                             \
    ROUTINE(omp_set_##kind, lock_wait(), lock_acquired(lock))                                      \
    ROUTINE(omp_unset_##kind, lock_released(lock), (void)0)

ROUTINES(lock)
ROUTINES(lock_)
ROUTINES(nest_lock)
ROUTINES(nest_lock_)
