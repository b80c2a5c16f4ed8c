/* OpenMP constructs, of which the first argument picks some. Each prints an exact checksum. */
#define _GNU_SOURCE
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define N 320
#define LOOP __attribute__((noinline)) void
static unsigned long seen[N];

static long cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* By the thread's own clock, so a cost is the same on any machine, however busy. */
static void burn(long microseconds) {
    for (long end = cpu_ns() + 1000 * microseconds; cpu_ns() < end;) {}
}

/* 20 us in the first half of the range, and 100 us in the second: 19.2 ms in all. */
static void item(long i) { burn(i < N / 2 ? 20 : 100), seen[i] += i + 1; }

static void report(long last) {
    unsigned long sum = last;
    for (int i = 0; i < N; i++) sum = sum * 31 + seen[i];
    printf("%lu\n", sum), fflush(stdout);
}

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#define SCHEDULED(name, ...)                                 \
    LOOP name(void) {                                        \
        long last = -1;                                      \
        PRAGMA(omp parallel for lastprivate(last) __VA_ARGS__) \
        for (long i = 0; i < N; i++) item(last = i);         \
        report(last);                                        \
    }

SCHEDULED(in_blocks, schedule(static))
SCHEDULED(in_turn, schedule(static, 4))
SCHEDULED(on_demand, schedule(dynamic, 4))
SCHEDULED(in_order, schedule(monotonic : dynamic))
SCHEDULED(shrinking, schedule(guided, 2))
SCHEDULED(as_set, schedule(runtime))
SCHEDULED(three_threads, num_threads(3))

LOOP downwards(unsigned long long high) {
    unsigned long long last = 0;
#pragma omp parallel for schedule(guided) lastprivate(last)
    for (unsigned long long i = high; i > high - 3 * N; i -= 3) item((high - (last = i)) / 3);
    report(last);
}

LOOP many_items(int count) {
    long sum = 0;
#pragma omp parallel for schedule(dynamic, 3) reduction(+ : sum)
    for (int i = -count; i < count; i += 2) sum += i ^ 5;
    report(sum);
}

LOOP five_items(void) {
#pragma omp parallel for
    for (int i = 0; i < 5; i++) burn(2000), seen[i]++;
    report(0);
}

LOOP phases(void) {
#pragma omp parallel
    for (int round = 0; round < 3; round++) {
#pragma omp for schedule(dynamic)
        for (int i = 0; i < N; i++) item(i);
#pragma omp single
        burn(3000), report(round);
    }
}

LOOP in_sections(void) {
#pragma omp parallel sections
    {
#pragma omp section
        burn(2000), seen[0]++;
#pragma omp section
        burn(6000), seen[1]++;
    }
    report(0);
}

LOOP with_tasks(void) {
#pragma omp parallel
#pragma omp single nowait
    for (int i = 0; i < N; i++)
#pragma omp task
        item(i);
    report(0);
}

LOOP with_lock(void) {
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < N; i++)
#pragma omp critical
        item(i);
    report(0);
}

LOOP ordered(void) {
#pragma omp parallel for schedule(dynamic) ordered
    for (int i = 0; i < N; i++)
#pragma omp ordered
        seen[0] = seen[0] * 3 + i;
    report(0);
}

LOOP nested(void) {
    omp_set_max_active_levels(2);
#pragma omp parallel for schedule(guided) num_threads(2)
    for (int row = 0; row < N; row += 80)
#pragma omp parallel for schedule(guided) num_threads(2)
        for (int i = row; i < row + 80; i++) item(i);
    report(0);
}

LOOP tiny(int regions) {
    for (int region = 0; region < regions; region++)
#pragma omp parallel for
        for (int i = 0; i < N; i++) seen[i] += i;
    report(0);
}

/* Each share is far shorter than a time slice. */
LOOP with_semaphore(void) {
    sem_t turn;
    sem_init(&turn, 0, 1);
    for (int region = 0; region < 128; region++)
#pragma omp parallel for
        for (int i = 0; i < 32; i++) sem_wait(&turn), burn(40), sem_post(&turn);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static omp_lock_t locks[N];
static omp_nest_lock_t nest_lock;

/* An item takes 60 us, for `held` of which it has the lock. */
#define LOCKED(name, held, take, release)                                   \
    LOOP name(void) {                                                       \
        PRAGMA(omp parallel for)                                            \
        for (int i = 0; i < N; i++)                                         \
            burn(60 - held), take, burn(held), seen[i] += i, release;       \
        report(0);                                                          \
    }
#define TWICE(call) (call, call)
#define OWN &locks[omp_get_thread_num()]

LOCKED(with_mutex, 54, pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex))
LOCKED(with_omp_lock, 30, omp_set_lock(locks), omp_unset_lock(locks))
LOCKED(with_nest_lock, 15, TWICE(omp_set_nest_lock(&nest_lock)),
       TWICE(omp_unset_nest_lock(&nest_lock)))
LOCKED(item_locks, 54, omp_set_lock(&locks[i]), omp_unset_lock(&locks[i]))
LOCKED(thread_locks, 54, omp_set_lock(OWN), omp_unset_lock(OWN))

/* As where the first reader takes a lock, and the last releases it. */
LOOP passing(void) {
    static int readers;
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < N; i++) {
        omp_set_lock(&locks[1]);
        if (!readers++) omp_set_lock(locks);
        omp_unset_lock(&locks[1]);
        burn(60);
        omp_set_lock(&locks[1]);
        if (i < N - 1 && !--readers) omp_unset_lock(locks);
        omp_unset_lock(&locks[1]);
    }
}

LOOP odd_items(void) {
#pragma omp parallel for schedule(static, 1)
    for (int i = 0; i < N; i++) burn(i % 2 ? 110 : 10);
}

/* The count of CPUs that the threads ran on, and the fewest that any was told that it has; then
 * those that the caller really has afterwards. */
LOOP on_cpus(void) {
    cpu_set_t used = {0}, own;
    int told = CPU_SETSIZE;
#pragma omp parallel private(own) reduction(min : told)
    {
        burn(500), sched_getaffinity(0, sizeof own, &own);
        told = omp_get_num_procs() < CPU_COUNT(&own) ? omp_get_num_procs() : CPU_COUNT(&own);
#pragma omp critical
        CPU_SET(sched_getcpu(), &used);
    }
    syscall(SYS_sched_getaffinity, 0, sizeof own, memset(&own, 0, sizeof own));
    printf("%d %d %d\n", CPU_COUNT(&used), told, CPU_COUNT(&own));
}

int main(int count, char **words) {
    const char *which = count > 1 ? words[1] : "";
    if (!strcmp(which, "schedules")) {
        burn(10000), in_blocks(), in_turn(), on_demand(), in_order(), shrinking(), as_set();
        downwards(~0ull - count), many_items(300000 * count), five_items(), three_threads();
    } else if (!strcmp(which, "constructs")) {
        phases(), in_sections(), with_tasks(), with_lock(), ordered(), nested();
    } else if (!strcmp(which, "runtime")) {
        as_set();
    } else if (!strcmp(which, "semaphore")) {
        with_semaphore(), in_blocks();
    } else if (!strcmp(which, "locks")) {
        for (int i = 0; i < N; i++) omp_init_lock(&locks[i]);
        omp_init_nest_lock(&nest_lock);
        with_mutex(), with_omp_lock(), with_nest_lock(), item_locks(), thread_locks(), passing();
    } else if (!strcmp(which, "odd")) {
        odd_items();
    } else if (!strcmp(which, "cpus")) {
        on_cpus();
    } else if (!strcmp(which, "three")) {
        three_threads();
    } else if (!strcmp(which, "tiny")) {
        tiny(atoi(words[2]));
    } else if (!strcmp(which, "fork")) {
        if (!fork()) on_demand(), _exit(0);
        wait(NULL), in_blocks();
    } else if (!strcmp(which, "crash")) {
        in_blocks(), raise(SIGSEGV);
    } else if (!strcmp(which, "pause")) {
        in_blocks(), sleep(60);
    } else if (!strcmp(which, "echo")) {
        in_blocks();
        for (int letter; (letter = getchar()) != EOF;) putchar(letter);
        for (int at = 2; at < count; at++) fprintf(stderr, "[%s]", words[at]);
        return 7;
    } else {
        in_blocks();
    }
    return 0;
}
