// Softmax of a contiguous row that a block, or a cluster of blocks, holds in shared memory.
//
// Each block copies its piece in without passing through registers, and two blocks or more share a
// multiprocessor, so one loads while another computes. The piece keeps its place within 16 bytes,
// which lets rows of any length and address use 16-byte accesses. The sum alone goes element by
// element, so that its order does not depend on the address.
//
// Compiled with what logits.cuh names, and: THREADS, CLUSTER (blocks a row). Needs compute
// capability 8.0, and 9.0 for clusters.
#include "logits.cuh"

using Members = Team<THREADS, 1, THREADS>;

template <int N>
struct Width {
    static constexpr int value = N;
};

// Calls visit(index, Width) on aligned vectors of N elements, and on single ones at both ends.
template <int N, class T, class Visit>
__device__ void for_each_aligned(const T* first, int count, Visit visit) {
    const int head = min(count, int(-(u64(first) / sizeof(T)) % N));
    const int tail = count - (count - head) % N, thread = threadIdx.x;
#pragma unroll 4
    for (int i = head + thread * N; i < tail; i += THREADS * N) visit(i, Width<N>());
    if (thread < head + count - tail)
        visit(thread < head ? thread : tail + thread - head, Width<1>());
}

__device__ uint32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Each block hands its summary to all the others. Nobody touches a neighbour's memory after the
// barrier, so a block may finish whenever it likes.
__device__ Summary merged_over_cluster(const Summary& own) {
#if __CUDA_ARCH__ >= 900
    __shared__ Summary pieces[CLUSTER];
    asm volatile("barrier.cluster.wait;" ::: "memory");  // For the kernel's first arrival.
    if (threadIdx.x < CLUSTER) {
        Summary* remote;
        asm("mapa.u64 %0, %1, %2;"
            : "=l"(remote)
            : "l"(&pieces[blockIdx.x % CLUSTER]), "r"(threadIdx.x));
        *remote = own;
    }
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");

    constexpr int LANES = 8;
    static_assert(CLUSTER <= LANES);
    using Lanes = Team<LANES, 1, THREADS>;
    const Summary nothing = Tally<Real, 1>().summary(0, minus_infinity());
    const Summary piece = threadIdx.x % LANES < CLUSTER ? pieces[threadIdx.x % LANES] : nothing;
    Real top[1] = {piece.top};
    Lanes::reduce(top, Larger());
    Tally<Real, 1> tally;
    tally.add_piece(piece, top[0]);
    tally.reduce<Lanes>();
    return tally.summary(0, top[0]);
#else
    static_assert(CLUSTER == 1);
    return own;
#endif
}

extern "C" __global__ __launch_bounds__(THREADS)
#if CLUSTER > 1
__cluster_dims__(CLUSTER, 1, 1)
#endif
void softmax_shared(const Problem p) {
    extern __shared__ uint4 room[];
    // A block's memory may be written only once it has started.
    if constexpr (CLUSTER > 1) asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");

    // Pieces are whole multiples of 64 elements, as in `in_shared_memory`.
    const int longest = (p.length + 64 * CLUSTER - 1) / (64 * CLUSTER) * 64;
    const int start = blockIdx.x % CLUSTER * longest;
    const i64 row = blockIdx.x / CLUSTER;
    const auto remaining = [&](i64 length) {
        return int(max(0ll, min(length - start, i64(longest))));
    };
    const int visible = remaining(visible_length(p, row)), present = remaining(p.length);

    const Offsets at = p.along.locate(start, p.across.locate(row));
    const In* x = reinterpret_cast<const In*>(p.x + at.input);
    Out* out = reinterpret_cast<Out*>(p.out + at.output);
    In* held = reinterpret_cast<In*>(reinterpret_cast<char*>(room) + u64(x) % 16);
    const auto logit_at = [&](int i, In value) {
        if (CAUSAL && i >= visible) return minus_infinity();
        const char* mask = p.mask + at.extra + i * p.along.inner_step().extra;
        return logit(p, value, MASKED ? *reinterpret_cast<const Mask*>(mask) : Mask());
    };

    constexpr int LOADED = 16 / sizeof(In);
    for_each_aligned<LOADED>(x, visible, [&](int i, auto width) {
        if constexpr (width.value == 1)
            held[i] = x[i];
        else
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                         :
                         : "r"(shared_address(held + i)), "l"(__cvta_generic_to_global(x + i))
                         : "memory");
    });
    asm volatile("cp.async.wait_all;" ::: "memory");

    // A thread reads only what it copied. The reduction's barrier then shows it to the rest.
    Real top[1] = {minus_infinity()};
    for_each_aligned<LOADED>(x, visible, [&](int i, auto width) {
        const auto values = load<In, width.value, PACKED>(reinterpret_cast<char*>(held + i), 0);
#pragma unroll
        for (int lane = 0; lane < width.value; lane++)
            top[0] = fmax(top[0], logit_at(i + lane, values.at[lane]));
    });
    Members::reduce(top, Larger());

    constexpr int BATCH = 8;
    const Real pivot = pivot_for(top[0]);
    Tally<Real, 1> tally;
    const auto add_batch = [&](int first, bool whole) {
        Real terms[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            const int i = first + k * THREADS;
            const Real z = whole || i < visible ? logit_at(i, held[i]) : minus_infinity();
            terms[k] = tally.term(0, z - pivot);
        }
        tally.sums[0] += sum_of<BATCH>(terms);
    };
    int next = threadIdx.x;
    for (; next + (BATCH - 1) * THREADS < visible; next += BATCH * THREADS) add_batch(next, true);
    if (next < visible) add_batch(next, false);
    tally.reduce<Members>();

    Summary summary = tally.summary(0, top[0]);
    if constexpr (CLUSTER > 1) summary = merged_over_cluster(summary);
    const Normalizer normalize(summary, MAY_BE_EMPTY);

    constexpr int STORED = 16 / (sizeof(In) > sizeof(Out) ? sizeof(In) : sizeof(Out));
    const bool in_step = (u64(x) / sizeof(In) - u64(out) / sizeof(Out)) % STORED == 0;
    for_each_aligned<STORED>(out, present, [&](int i, auto width) {
        constexpr int N = width.value;
        const char* first = reinterpret_cast<char*>(held + i);
        const auto values =
            in_step ? load<In, N, PACKED>(first, 0) : load<In, N, STRIDED>(first, sizeof(In));
        Real y[N];
#pragma unroll
        for (int lane = 0; lane < N; lane++)
            y[lane] = normalize(logit_at(i + lane, values.at[lane]));
        store<PACKED>(reinterpret_cast<char*>(out + i), 0, convert_all<Out>(y));
    });
}
