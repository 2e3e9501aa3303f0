/* All that differs between Windows and POSIX. system.pxd says what each function does. */
#ifndef CK_SYSTEM_H
#define CK_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

typedef void (*ck_fork_handler)(void);

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <stdio.h>
#include <windows.h>

static inline size_t ck_page_size(void) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwPageSize;
}

static inline void *ck_map_pages(size_t size) {
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

#define ck_unmap_pages(start, size) VirtualFree(start, 0, MEM_RELEASE)
#define ck_discard_pages(start, size) VirtualFree(start, size, MEM_DECOMMIT)

typedef SRWLOCK ck_mutex;
#define ck_init_mutex InitializeSRWLock
#define ck_lock AcquireSRWLockExclusive
#define ck_unlock ReleaseSRWLockExclusive

static inline int64_t ck_now(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (int64_t)(ticks.QuadPart * (1e9 / per_second.QuadPart));
}

static inline int64_t ck_nanoseconds(FILETIME time) {
    return ((int64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) * 100;
}

static inline int64_t ck_other_threads_cpu_time(void) {
    FILETIME created, exited, kernel, user, own_kernel, own_user;
    GetProcessTimes(GetCurrentProcess(), &created, &exited, &kernel, &user);
    GetThreadTimes(GetCurrentThread(), &created, &exited, &own_kernel, &own_user);
    return ck_nanoseconds(kernel) + ck_nanoseconds(user) - ck_nanoseconds(own_kernel) -
           ck_nanoseconds(own_user);
}

static inline void ck_at_fork(ck_fork_handler before, ck_fork_handler in_parent,
                              ck_fork_handler in_child) {} /* Windows has no fork. */

#else

#include <pthread.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define ck_page_size() sysconf(_SC_PAGESIZE)

static inline void *ck_map_pages(size_t size) {
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

#define ck_unmap_pages(start, size) (munmap(start, size) == 0)
#define ck_discard_pages(start, size) madvise(start, size, MADV_DONTNEED)

typedef pthread_mutex_t ck_mutex;
#define ck_init_mutex(mutex) pthread_mutex_init(mutex, NULL)
#define ck_lock pthread_mutex_lock
#define ck_unlock pthread_mutex_unlock

static inline int64_t ck_nanoseconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

#define ck_now() ck_nanoseconds(CLOCK_MONOTONIC)
#define ck_other_threads_cpu_time() \
    (ck_nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - ck_nanoseconds(CLOCK_THREAD_CPUTIME_ID))

#define ck_at_fork pthread_atfork

#endif

#define ck_fetch_and_add(counter, count) __atomic_fetch_add(counter, count, __ATOMIC_RELAXED)

#ifdef MADV_HUGEPAGE
#define CK_HAS_HUGE_PAGES 1
#define ck_advise_huge_pages(start, size) madvise(start, size, MADV_HUGEPAGE)
#else
#define CK_HAS_HUGE_PAGES 0
#define ck_advise_huge_pages(start, size) (void)0
#endif

#if defined(_WIN32) && defined(_OPENMP)
#include <omp.h>

/* LLVM's and Intel's runtimes register in an environment variable as they start, and end the
 * process if another has. A DLL calls only the runtime that it was linked to, so ours can run
 * beside PyTorch's or MKL's. It starts with the variable hidden, and leaves it as it was. */
static inline void ck_start_openmp(void) {
    char name[64], value[2048];
    snprintf(name, sizeof name, "__KMP_REGISTERED_LIB_%lu", GetCurrentProcessId());
    DWORD length = GetEnvironmentVariableA(name, value, sizeof value);
    SetEnvironmentVariableA(name, NULL);
    volatile int n_threads = omp_get_max_threads(); /* Or the compiler would drop the call. */
    (void)n_threads;
    SetEnvironmentVariableA(name, 0 < length && length < sizeof value ? value : NULL);
}
#else
#define ck_start_openmp() (void)0
#endif

#endif
