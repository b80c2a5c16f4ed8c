/* Regions, whose time is charged to a bin of a loop's range or else to the thread's own share.
 *
 * Barriers cut a region into phases. Thread 0 stores a phase once all have passed its barrier,
 * while the others fill a second one.
 */
#include "preload.h"

#include <sched.h>
#include <sys/mman.h>

enum { MAX_LOOPS = 8, LINE = 8 };

/* Nanoseconds of work. */
enum {
    BIN = 4000,
    TRIFLE = 2000,        /* of a thread with nothing to do */
    PREEMPTED = 50000000, /* of a loop whose threads use up their time slices */
};

typedef struct {
    int loops;
    bool has_single, has_tasks, has_nested;
    int64_t sleeps, tasks;
    const void *places[MAX_LOOPS];
    Shape shapes[MAX_LOOPS];
    int64_t bins[MAX_LOOPS][MAX_BINS];
    int64_t shares[MAX_BINS][LINE]; /* by thread, each in a cache line of its own */
    Locks locks;
} Phase;

struct Region {
    Site *site;
    int64_t team, bins, serial, began, phase;
    int cpus[2]; /* of the even and the odd threads, if the team is oversubscribed */
    int64_t sleeps_weight;
    bool is_free, overlaps;
    Region *next;
    Phase phases[2];
};

int regions_running;
static Region *regions;

static Phase *phase(void) { return &self.region->phases[self.phase % 2]; }

void release_region(void) {
    if (self.own_region) __atomic_store_n(&self.own_region->is_free, true, __ATOMIC_RELEASE);
    self.own_region = NULL;
}

/* Regions are never unmapped, since a worker may still point to one. */
static Region *free_region(void) {
    for (Region *region = __atomic_load_n(&regions, __ATOMIC_ACQUIRE); region;
         region = region->next)
        if (__atomic_exchange_n(&region->is_free, false, __ATOMIC_ACQ_REL)) return region;
    Region *region =
        mmap(NULL, sizeof *region, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED) return NULL;
    while (!__atomic_compare_exchange_n(&regions, &region->next, region, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE)) {
    }
    return region;
}

Region *region_begin(const void *code, Runtime runtime, bool is_nested) {
    if (self.depth++ || is_nested || !is_timing()) return NULL;
    int error = errno;
    if (!self.own_region && site_of(code, runtime)) self.own_region = free_region();
    int64_t began, serial = serial_end(&began);
    Region *region = self.own_region;
    if (region && (region->site = site_of(code, runtime))) {
        register_thread();
        int64_t work = site_work(region->site);
        region->bins = work < 0 ? MAX_BINS : MIN(MAX(work / BIN, 32), MAX_BINS);
        region->began = began, region->serial = serial, region->phase = 0, region->team = 1;
        /* Short shares on one core never meet at a lock. So runs 4, 8, 16 and so on have two
         * cores, and their sleeps stand for those of the runs between. */
        int64_t run = site_run(region->site);
        bool is_spread = work < PREEMPTED && run >= 4 && !(run & (run - 1));
        int cpu = region->cpus[0] = sched_getcpu();
        region->cpus[1] = is_spread ? next_cpu(cpu) : cpu;
        region->sleeps_weight = is_spread ? run : 1;
        region->overlaps = ADD(&regions_running, 1) > 0;
    } else {
        region = NULL;
        serial_begin(serial);
    }
    errno = error;
    return region;
}

static int64_t sum(const int64_t *values, int64_t count) {
    int64_t total = 0;
    for (int64_t at = 0; at < count; at++) total += values[at];
    return total;
}

/* Each loop, and the threads' shares of the rest. A small rest is added to the first loop. */
static void store_phase(Region *region, Phase *phase, const void *place) {
    int64_t shares[MAX_BINS], threads = MIN(region->team, MAX_BINS), counts[MAX_LOOPS],
                              in_loops = 0;
    for (int thread = 0; thread < threads; thread++)
        shares[thread] = phase->shares[thread][0], phase->shares[thread][0] = 0;
    for (int loop = 0; loop < phase->loops; loop++) {
        const Shape *shape = &phase->shapes[loop];
        counts[loop] =
            shape->width ? MAX(pieces(shape->trips, shape->width), 1) : (uint64_t)threads;
        in_loops += sum(phase->bins[loop], counts[loop]);
    }
    int64_t rest = sum(shares, threads) + phase->tasks;
    bool is_apart = !phase->loops || phase->has_tasks || rest > in_loops / 8 + TRIFLE * threads;
    bool is_empty_end = !place && region->phase && !phase->loops && rest < TRIFLE * threads;
    Sample sample = {.team = region->team, .serial = region->serial};
    take_locks(&phase->locks, &sample);
    sample.sleeps = phase->sleeps, sample.nested = phase->has_nested;
    for (int loop = 0; loop < phase->loops; loop++) {
        sample.place = phase->places[loop], sample.shape = phase->shapes[loop];
        sample.bins = phase->bins[loop], sample.count = counts[loop];
        sample.work = sum(sample.bins, sample.count) + (is_apart || loop ? 0 : rest);
        store_sample(region->site, &sample);
        memset(phase->bins[loop], 0, sample.count * sizeof(int64_t));
        sample.serial = sample.locked = sample.passed = sample.sleeps = 0;
    }
    if (is_apart && !is_empty_end) {
        sample.shape = (Shape){phase->has_tasks ? TASKS : phase->has_single ? SINGLE : BLOCKS};
        sample.place = place, sample.bins = shares, sample.count = threads, sample.work = rest;
        store_sample(region->site, &sample);
    }
    memset(phase, 0, offsetof(Phase, places));
    region->serial = 0;
}

void region_end(Region *region) {
    self.depth--;
    if (!region || !totals) return;
    int error = errno;
    pin_thread(UNPINNED);
    store_phase(region, &region->phases[region->phase % 2], NULL);
    ADD(&regions_running, -1);
    int64_t wall = serial_begin(0) - region->began;
    ADD(&totals->regions_wall, wall);
    if (region->overlaps) ADD(&totals->overlap, wall);
    errno = error;
}

static int64_t *own_share(void) { return phase()->shares[self.index % MAX_BINS]; }

void member_begin(Region *region, int index, int team) {
    register_thread();
    pin_thread(is_oversubscribed(team) ? region->cpus[index % 2] : UNPINNED);
    if (!index) region->team = team;
    self.region = region, self.index = index, self.phase = self.loops = 0;
    self.loop.bins = self.account = NULL;
    charge_to(own_share());
    self.is_member = true;
}

void member_end(void) {
    charge_to(NULL);
    forget_locks();
    self.is_member = false;
}

void barrier_end(const void *place) {
    if (!self.index) store_phase(self.region, phase(), place), self.region->phase++;
    self.phase++, self.loops = 0, self.loop.bins = NULL;
    charge_to(own_share());
}

void note_sleeps(int64_t count) {
    const Region *region = self.region;
    ADD(&phase()->sleeps, count * (is_oversubscribed(region->team) ? region->sleeps_weight : 1));
}

void note_single(void) { phase()->has_single = true; }

void note_nested(void) {
    if (self.is_member && self.account) phase()->has_nested = true;
}

int64_t *task_account(void) {
    if (!self.region) return self.account;
    if (!phase()->has_tasks) phase()->has_tasks = true;
    return &phase()->tasks;
}

Locks *phase_locks(void) { return &phase()->locks; }

void choose_width(const Region *region, Shape *shape) {
    uint64_t chunk =
        shape->schedule == GUIDED || shape->schedule == STATIC ? 1 : MAX(shape->chunk, 1);
    shape->width = MAX(pieces(pieces(shape->trips, chunk), region->bins), 1) * chunk;
}

bool loop_begin(const void *place, const Shape *shape, uint64_t first, uint64_t step, bool up) {
    self.loop.bins = NULL;
    if (self.loops == MAX_LOOPS) return false;
    Phase *current = phase();
    int loop = self.loops++;
    if (!self.index)
        current->places[loop] = place, current->shapes[loop] = *shape, current->loops = loop + 1;
    self.loop = (Loop){current->bins[loop], first, step, shape->width, up};
    if (!shape->width) charge_to(&self.loop.bins[self.index % MAX_BINS]);
    return true;
}

uint64_t loop_index(uint64_t value) {
    const Loop *loop = &self.loop;
    return loop->up ? pieces(value - loop->first, loop->step)
                    : pieces(loop->first - value, -loop->step);
}

uint64_t loop_value(uint64_t index) { return self.loop.first + index * self.loop.step; }

uint64_t loop_piece(void) {
    Loop *loop = &self.loop;
    uint64_t first = loop->next, bin = first / loop->width;
    loop->next += MIN(loop->end - first, loop->width - first % loop->width);
    if (self.account != &loop->bins[bin % MAX_BINS]) charge_to(&loop->bins[bin % MAX_BINS]);
    return first;
}

void loop_end(void) {
    self.loop.bins = NULL;
    charge_to(own_share());
}

int64_t *region_loop(Region *region, const Shape *shape, int team) {
    Phase *only = &region->phases[0];
    region->team = team, only->places[0] = NULL, only->shapes[0] = *shape, only->loops = 1;
    return only->bins[0];
}
