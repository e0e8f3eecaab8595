// Cooperative groups: the grid, a block, tiles of a wave, and a wave's active lanes.
#pragma once
#include "hip_runtime.h"

#define __MEMBER __attribute__((device, always_inline, nodebug))

namespace cooperative_groups {

// What a cooperative launch is given. It counts the blocks' arrivals at all barriers so far.
struct __grid_state { char several_devices[32]; unsigned arrived; };

__FUNCTION __grid_state *__this_grid_state() {
    return (__grid_state *)(__GLOBAL void *)__HIDDEN_ARGUMENTS[__HIDDEN_GRID_STATE];
}
__FUNCTION unsigned __block_size() { return blockDim.x * blockDim.y * blockDim.z; }
__FUNCTION unsigned __block_count() { return gridDim.x * gridDim.y * gridDim.z; }
__FUNCTION unsigned __block_rank() {
    return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
}

// Any group, as a function may take it.
class thread_group {
  protected:
    enum __kind { __LANES, __BLOCK, __GRID } kind;
    unsigned count, rank;
    __MEMBER thread_group(__kind kind, unsigned count, unsigned rank)
        : kind(kind), count(count), rank(rank) {}

  public:
    __MEMBER unsigned size() const { return count; }
    __MEMBER unsigned num_threads() const { return count; }
    __MEMBER unsigned thread_rank() const { return rank; }
    __MEMBER bool is_valid() const { return kind != __GRID || __this_grid_state(); }
    __MEMBER void sync() const {
        if (kind == __LANES)
            return __syncwarp();
        if (kind == __GRID) {
            __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
            __syncthreads();
            if (!__local_linear_id())
                __meet_other_blocks();
        }
        __syncthreads();
        if (kind == __GRID)
            __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
    }

  private:
    static __MEMBER void __meet_other_blocks() {
        constexpr int scope = __HIP_MEMORY_SCOPE_AGENT;
        unsigned *arrived = &__this_grid_state()->arrived, count = __block_count();
        unsigned ticket = __hip_atomic_fetch_add(arrived, 1, __ATOMIC_ACQ_REL, scope);
        while (__hip_atomic_load(arrived, __ATOMIC_ACQUIRE, scope) / count == ticket / count)
            __builtin_amdgcn_s_sleep(1);
    }
};

struct grid_group : thread_group {
    __MEMBER grid_group()
        : thread_group(__GRID, __block_count() * __block_size(),
                       __block_rank() * __block_size() + __local_linear_id()) {}
    __MEMBER unsigned block_rank() const { return __block_rank(); }
    __MEMBER unsigned num_blocks() const { return __block_count(); }
    __MEMBER dim3 group_dim() const { return gridDim; }
};

struct thread_block : thread_group {
    __MEMBER thread_block() : thread_group(__BLOCK, __block_size(), __local_linear_id()) {}
    __MEMBER void sync() const { __syncthreads(); }
    __MEMBER dim3 group_index() const { return blockIdx; }
    __MEMBER dim3 thread_index() const { return threadIdx; }
    __MEMBER dim3 group_dim() const { return blockDim; }
    __MEMBER dim3 dim_threads() const { return blockDim; }
};

// Some lanes of one wave.
struct __lane_group : thread_group {
    __uint64 mask;
    __MEMBER __lane_group(__uint64 mask)
        : thread_group(__LANES, __popcll(mask), __popcll(mask & ((1ul << __lane()) - 1))),
          mask(mask) {}
    __MEMBER void sync() const { __syncwarp(); }
    __MEMBER int any(int condition) const { return (__ballot(condition) & mask) != 0; }
    __MEMBER int all(int condition) const { return !any(!condition); }
};

struct tiled_group : __lane_group {
    unsigned parent_size, parent_rank;
    __MEMBER tiled_group(const thread_group &parent, unsigned width)
        : __lane_group(~0ul >> (__WAVE_SIZE - width) << (__lane() & -width)),
          parent_size(parent.size()), parent_rank(parent.thread_rank()) {
        count = width, rank = __lane() & (width - 1); // which the compiler can see through
    }
    __MEMBER unsigned meta_group_size() const { return (parent_size + count - 1) / count; }
    __MEMBER unsigned meta_group_rank() const { return parent_rank / count; }
    __MEMBER unsigned long long ballot(int condition) const {
        return (__ballot(condition) & mask) >> __builtin_ctzll(mask);
    }
#define __TILE_SHUFFLE(name)                                                                       \
    template <class _Value> __MEMBER _Value name(_Value x __MAYBE_UNSET, unsigned by) const {      \
        return __##name(x, by, count);                                                             \
    }
    __TILE_SHUFFLE(shfl) __TILE_SHUFFLE(shfl_up) __TILE_SHUFFLE(shfl_down) __TILE_SHUFFLE(shfl_xor)
};

template <unsigned _Size, class _Parent = void> struct thread_block_tile : tiled_group {
    static_assert(_Size && _Size <= __WAVE_SIZE && !(_Size & (_Size - 1)), "no such tile");
    __MEMBER thread_block_tile(const tiled_group &tile) : tiled_group(tile) {}
    static __MEMBER constexpr unsigned size() { return _Size; }
    static __MEMBER constexpr unsigned num_threads() { return _Size; }
};

struct coalesced_group : __lane_group {
    __MEMBER coalesced_group() : __lane_group(__activemask()) {}
    template <class _Value> __MEMBER _Value shfl(_Value x __MAYBE_UNSET, unsigned source) const {
        __uint64 rest = mask;
        for (source %= count; source; source--)
            rest &= rest - 1;
        return __shfl(x, __builtin_ctzll(rest));
    }
    template <class _Value> __MEMBER _Value shfl_up(_Value x, unsigned by) const {
        return shfl(x, by <= rank ? rank - by : rank);
    }
    template <class _Value> __MEMBER _Value shfl_down(_Value x, unsigned by) const {
        return shfl(x, by < count - rank ? rank + by : rank);
    }
    __MEMBER unsigned long long ballot(int condition) const {
        __uint64 votes = __ballot(condition), packed = 0, rest = mask;
        for (unsigned n = 0; rest; n++, rest &= rest - 1)
            packed |= (__uint64)((votes & rest & -rest) != 0) << n;
        return packed;
    }
};

__QUERY grid_group this_grid() { return {}; }
__QUERY thread_block this_thread_block() { return {}; }
__QUERY coalesced_group coalesced_threads() { return {}; }
__QUERY tiled_group tiled_partition(const thread_group &parent, unsigned size) {
    return {parent, size};
}
template <unsigned _Size> __QUERY thread_block_tile<_Size> tiled_partition(const thread_group &of) {
    return tiled_group(of, _Size);
}
template <class _Group> __QUERY void sync(const _Group &group) { group.sync(); }
template <class _Group> __QUERY unsigned group_size(const _Group &group) { return group.size(); }
template <class _Group> __QUERY unsigned thread_rank(const _Group &of) { return of.thread_rank(); }

} // namespace cooperative_groups
