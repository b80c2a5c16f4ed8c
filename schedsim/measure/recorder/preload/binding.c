/* Which copy of a runtime a call would have gone to without this library.
 *
 * A process may hold several, as Python wheels bring their own, and a region that starts in one
 * copy and asks another for its thread's number computes wrong results in silence. The loader has
 * already bound the caller's other calls, so its relocations name the right copy.
 */
#include "preload.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_SYMBOLS = 192 };

struct Object {
    Object *next;
    uintptr_t start, end, base;
    const ElfW(Dyn) * dynamic;
    char *path;
    bool is_known[RUNTIMES], is_filled;
    Object *library[RUNTIMES];
    void *functions[MAX_SYMBOLS];
};

#pragma GCC visibility push(hidden)
extern Symbol __start_symbols[], __stop_symbols[];
#pragma GCC visibility pop

static const char *const PREFIXES[] = {"GOMP_", "__kmpc_", "pthreadpool_", "omp_"};
static const char *const ENTRIES[] = {"GOMP_barrier", "__kmpc_fork_call",
                                      "pthreadpool_parallelize_1d", "omp_init_lock"};

/* It only grows, so it is read without a lock. An object that is unloaded gets an empty range. */
static Object *objects;

static void measure(const struct dl_phdr_info *info, Object *object) {
    object->start = UINTPTR_MAX, object->end = 0, object->base = info->dlpi_addr;
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        uintptr_t start = info->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_DYNAMIC) object->dynamic = (const ElfW(Dyn) *)start;
        if (part->p_type != PT_LOAD) continue;
        object->start = MIN(object->start, start);
        object->end = MAX(object->end, start + part->p_memsz);
    }
    object->path = (char *)info->dlpi_name;
}

static bool holds(const Object *object, const void *address) {
    return (uintptr_t)address >= object->start && (uintptr_t)address < object->end;
}

typedef struct {
    const void *address; /* or else */
    int position;
    Object found;
} Search;

static int visit(struct dl_phdr_info *info, size_t size, void *data) {
    Search *search = data;
    measure(info, &search->found);
    return search->address ? holds(&search->found, search->address) : !search->position--;
}

static Object *object_at(const void *address) {
    for (Object *known = __atomic_load_n(&objects, __ATOMIC_ACQUIRE); known; known = known->next)
        if (holds(known, address)) return known;
    Search search = {.address = address};
    if (!address || !dl_iterate_phdr(visit, &search)) return NULL;
    Object *object = malloc(sizeof *object);
    if (!object) return NULL;
    *object = search.found;
    object->path = strdup(object->path);
    object->next = __atomic_load_n(&objects, __ATOMIC_ACQUIRE);
    do { /* another thread may have added it */
        for (Object *known = object->next; known; known = known->next)
            if (holds(known, address)) return free(object->path), free(object), known;
    } while (!__atomic_compare_exchange_n(&objects, &object->next, object, false, __ATOMIC_ACQ_REL,
                                          __ATOMIC_ACQUIRE));
    return object;
}

static bool is_ours(const void *address) { return object_at(address) == object_at(&objects); }

static int real_dlclose(void *handle) {
    return ((int (*)(void *))dlsym(RTLD_NEXT, "dlclose"))(handle);
}

/* Another object may be loaded where this one was. */
EXPORT int dlclose(void *handle) {
    int status = real_dlclose(handle);
    for (Object *known = __atomic_load_n(&objects, __ATOMIC_ACQUIRE); known; known = known->next) {
        Search search = {.address = (const void *)known->start};
        if (known->end && !(dl_iterate_phdr(visit, &search) && search.found.end == known->end))
            known->end = 0;
    }
    return status;
}

/* A function in the object at `path`, or in the libraries that it needs. */
static void *look_in(const char *path, const char *name) {
    void *handle = path && *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *function = handle ? dlsym(handle, name) : NULL;
    if (handle) real_dlclose(handle);
    return function && !is_ours(function) ? function : NULL;
}

static void *look_anywhere(const char *name) {
    void *function = dlsym(RTLD_NEXT, name);
    for (int position = 0; !function; position++) {
        Search search = {.position = position};
        if (!dl_iterate_phdr(visit, &search)) break;
        function = look_in(search.found.path, name);
    }
    return function;
}

/* All at once, since a worker that used the loader would wait for ever if its region was started
 * by a library's constructor. */
static Object *filled(Object *library) {
    if (!library || __atomic_load_n(&library->is_filled, __ATOMIC_ACQUIRE)) return library;
    for (Symbol *symbol = __start_symbols; symbol < __stop_symbols; symbol++)
        library->functions[symbol - __start_symbols] = look_in(library->path, *symbol);
    dlerror();
    __atomic_store_n(&library->is_filled, true, __ATOMIC_RELEASE);
    return library;
}

static uintptr_t dynamic_value(const Object *object, int tag) {
    for (const ElfW(Dyn) *entry = object->dynamic; entry && entry->d_tag; entry++)
        if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
}

static const void *dynamic_table(const Object *object, int tag) {
    uintptr_t address = dynamic_value(object, tag); /* not every loader relocates it */
    return (const void *)(address && address < object->base ? address + object->base : address);
}

/* The object to which the loader has bound any of `client`'s symbols that start with `prefix`. */
static Object *bound_to(Object *client, const char *prefix, bool *is_used) {
    const ElfW(Sym) *symbols = dynamic_table(client, DT_SYMTAB);
    const char *names = dynamic_table(client, DT_STRTAB);
    static const int TABLES[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    for (int table = 0; table < 2; table++) {
        const ElfW(Rela) *slots = dynamic_table(client, TABLES[table][0]);
        size_t count = dynamic_value(client, TABLES[table][1]) / sizeof *slots;
        for (size_t at = 0; at < count; at++) {
            const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(slots[at].r_info)];
            if (symbol == symbols || strncmp(names + symbol->st_name, prefix, strlen(prefix)))
                continue;
            *is_used = true;
            const void *target = *(void **)(client->base + slots[at].r_offset);
            bool is_own = symbol->st_shndx && (uintptr_t)target == client->base + symbol->st_value;
            Object *found = object_at(target);
            /* A slot that is not yet bound points into the client, and a stub into the program. */
            if (found && *found->path && !is_ours(target) && (found != client || is_own))
                return found;
        }
    }
    return NULL;
}

static Object *find_library(Object *client, Runtime runtime) {
    bool is_used = false;
    Object *library = bound_to(client, PREFIXES[runtime], &is_used);
    if (!library && is_used && runtime == GOMP) library = bound_to(client, "omp_", &is_used);
    if (library || is_ours((void *)client->start)) return library;
    if (self.library && self.runtime == (runtime == GOMP_LOCKS ? GOMP : runtime))
        return is_used ? self.library : NULL;
    void *own = look_in(client->path, ENTRIES[runtime]);
    if (runtime != PTHREADPOOL && holds(client, own)) return client; /* a worker's tail call */
    if (!is_used) return NULL;
    void *global = dlsym(RTLD_NEXT, ENTRIES[runtime]);
    library = object_at(global ? global : own);
    /* The loader would have noted here that the client needs it. To note that later, a worker would
     * take the loader's lock, unless the library can never be unloaded. */
    if (global && library) dlopen(library->path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    return library;
}

Object *library_of(const void *address, Runtime runtime) {
    Object *client = object_at(address);
    if (!client) return NULL;
    if (!__atomic_load_n(&client->is_known[runtime], __ATOMIC_ACQUIRE)) {
        int error = errno;
        client->library[runtime] = filled(find_library(client, runtime));
        __atomic_store_n(&client->is_known[runtime], true, __ATOMIC_RELEASE);
        errno = error;
    }
    return client->library[runtime];
}

Object *library_or(const void *address, Runtime runtime, Object *likely) {
    Object *library = library_of(address, runtime);
    if (library || likely) return library ? library : likely;
    for (Object *known = __atomic_load_n(&objects, __ATOMIC_ACQUIRE); known; known = known->next)
        if (known->end && known->library[runtime]) return known->library[runtime];
    return filled(object_at(look_anywhere(ENTRIES[runtime])));
}

void *real_function(Object *library, const Symbol *symbol) {
    void *function = library ? library->functions[symbol - __start_symbols] : NULL;
    if (function) return function;
    if (!(function = look_anywhere(*symbol))) {
        fprintf(stderr, "symbol lookup error: undefined symbol: %s\n", *symbol);
        _exit(127); /* as the loader would */
    }
    if (library) library->functions[symbol - __start_symbols] = function;
    return function;
}

bool has_function(const Object *library, const Symbol *symbol) {
    return library && library->functions[symbol - __start_symbols];
}

int64_t locate(const void *address, const char **path) {
    Object *object = object_at(address);
    if (path) *path = object ? object->path : NULL;
    return object && !is_ours(address) ? (int64_t)((uintptr_t)address - object->base) : 0;
}
