/* The door: how a native kernel gets at Nx_array's arrays.

   A kernel never reads an array's OCaml value itself. It hands all its operands to nx_read, which
   admits all of them or refuses and holds nothing. The kernel's side of the bargain:

   - Only the buffers are rooted. Any OCaml value used after nx_read, an operand too, needs
     CAMLparam.
   - nx_read may raise, so acquire nothing before it that must be undone, and do not mark the
     external [@@noalloc].
   - Call nx_done before returning or raising, and never after a refusal.
   - Read no OCaml value while the domain lock is released.

   Every function needs the domain lock, unless its section says otherwise. */

#ifndef NX_ARRAY_H
#define NX_ARRAY_H

#include <stddef.h>
#include <stdint.h>

#include <caml/alloc.h>
#include <caml/memory.h>
#include <caml/mlvalues.h>

#include "nx_dtype.h"

#ifdef __cplusplus
extern "C" {
#endif

#define NX_MAX_RANK 32
#define NX_MAX_OPERANDS 18
/* Bounds each extent, the product of those that are not 0, and every position. */
#define NX_MAX_NUMEL ((int64_t)1 << 53)

/* A descriptor's flags. */
#define NX_CONTIGUOUS 1 /* C order, from `offset` */
#define NX_DISTINCT 2   /* no two indices are one element */
#define NX_EMPTY 4      /* no element */

/* In the order of Nx_array.answer, so Val_int(code) is one. */
enum {
  NX_OK, NX_DECLINED, NX_DTYPE, NX_DEAD, NX_NOT_HOST,
  NX_EXCLUSIVE, NX_READ_ONLY, NX_NOT_DISTINCT, NX_OVERLAP, NX_SHAPE
};

typedef struct nx_operand {
  value array; /* an Nx_array.t or an Nx_array.any */
  int dtype;
  int written;
} nx_operand;

/* Index i is element `offset + sum of i[j] * dim[rank + j]` from `base`. A descriptor points into
   no OCaml block, so it stays good across collections. */
typedef struct nx_array {
  uint8_t *base; /* the buffer's first byte; NULL with no element */
  int dtype, bits, rank, flags;
  int64_t offset;
  int64_t dim[2 * NX_MAX_RANK]; /* `rank` extents, then at once `rank` strides */
  /* 1 for a read operand that is identical to a written one: read each index before writing it. */
  int alias;
  int64_t nx_private[16];
} nx_array;

/* At index i, operand k's element is `first[k] + sum of i[j] * step[k][j]` from its `base`. */
typedef struct nx_loop {
  int rank;
  int64_t extent[NX_MAX_RANK];
  int64_t step[NX_MAX_OPERANDS][NX_MAX_RANK];
  int64_t first[NX_MAX_OPERANDS];
} nx_loop;

/* ---- Admission ---- */

/* No operand is NX_OK, and more than NX_MAX_OPERANDS is NX_SHAPE. Otherwise there are four passes,
   each over all the operands in order, and the first fault is the answer:

   1. NX_DTYPE: not the dtype named.
   2. NX_DEAD, else NX_EXCLUSIVE, else NX_READ_ONLY for a written operand.
   3. NX_NOT_DISTINCT for a written operand, else NX_NOT_HOST for one that has an element.
   4. NX_OVERLAP: a written operand shares a byte with another, that is not an identical read one.

   It then waits for pending work, with the lock released and signal handlers running. If it
   raises (Nx_array.Lost, Sys.Break), it has released every claim first. From version 2, a value
   that is no array is Invalid_argument. */
int nx_read(int n, const nx_operand *in, nx_array *out);

/* nx_read for any number of operands. `operand` fills in operand k, in order, with the lock held,
   and must not raise. If it returns other than 0, that is the answer, and ranks with pass 1. Past
   NX_MAX_OPERANDS, collections run between calls, so it must read through roots of its own. */
int nx_read_each(int n, int (*operand)(void *ctx, int k, nx_operand *in), void *ctx, nx_array *out);

/* The same two, for callers that an exception must not jump over. Where those would raise, these
   return NX_RAISED and leave the exception, not rooted, in `*exn`. */
#define NX_RAISED (-1)
int nx_try_read(int n, const nx_operand *in, nx_array *out, value *exn);
int nx_try_read_each(int n, int (*operand)(void *ctx, int k, nx_operand *in), void *ctx,
                     nx_array *out, value *exn);

/* Ends an admission: once, on the same thread, on descriptors that have not moved. A second call
   ends the process. Past NX_MAX_OPERANDS, collections may run. */
void nx_done(int n, nx_array *a);

/* These two take no claim, and allocate nothing. The second returns the rank, and fills `dim` as
   in a descriptor. From version 2, both return -1 for a value that is no array. */
int nx_array_dtype(value v);
int nx_array_layout(value v, int64_t *dim, int64_t *offset);

/* A Buffer.t over `length` bytes that C owns. Once nothing uses them, `release(ctx)` is called,
   unless it is NULL: on any thread, maybe inside a collection, so it must not touch OCaml.
   The call allocates: it may collect, and let the domain's other threads run. */
value nx_buffer_wrap(void *data, size_t length, int writable, void (*release)(void *ctx), void *ctx);

/* ---- Fresh arrays and DLPack (from version 3) ----
   These may collect, and let the domain's other threads run. If `exn` is NULL they raise.
   Otherwise they return NULL or Val_unit, and leave the exception, not rooted, in `*exn`. */

/* An Nx_array.t with a copy of elements that are in C order, outside OCaml's heap. One of 1 or 4
   bits is given in a byte of its own. */
value nx_array_of_elements(int dtype, int rank, const int64_t *shape, const void *elements,
                           value *exn);

/* As Nx_array.Dlpack. */
struct DLManagedTensorVersioned; /* defined by dlpack.h */
struct DLManagedTensorVersioned *nx_dlpack_export(value array, value *exn);
/* An Nx_array.any. After a failure, the tensor is still its owner's. */
value nx_dlpack_import(struct DLManagedTensorVersioned *tensor, value *exn);

/* ---- Threads and versions (no lock needed) ---- */

/* Calls `task(ctx, k)` for each k below n, on this thread and the library's pool, and returns when
   all have. A task must not touch OCaml. Release the lock first if they take long. */
void nx_parallel_for(size_t n, void (*task)(void *ctx, size_t k), void *ctx);
/* Nx_array.threads (). */
int nx_threads(void);

/* It grows when a release adds to this header, and nothing is ever removed: code that was written
   for version v works wherever nx_abi_version() >= v. */
#define NX_ABI_VERSION 3
int nx_abi_version(void);

/* ---- The domain lock ----
   None of these raises or runs a signal handler, so no claim leaks. OCaml values may move. */

void nx_release_lock(void);
void nx_acquire_lock(void);
/* Releases and retakes the lock, and lets a waiting collection run. */
void nx_let_collect(void);
/* At least one byte, each page touched with the lock released; NULL on failure. */
void *nx_alloc_released(size_t n);
/* Frees that, or NULL, with the lock released. */
void nx_free_released(void *p);

/* ---- Coalescing (no lock needed) ----
   Drops axes of extent 1, and merges an axis into the one before it when every operand walks the
   two as one. It never reorders. The result has at least one axis: with no element or one, that
   has extent 0 or 1, and all steps are 0. */

/* NX_SHAPE unless 1 <= n <= NX_MAX_OPERANDS and the shapes are equal. */
int nx_coalesce(int n, const nx_array *a, nx_loop *l);
/* For any n >= 1, into the caller's tables. */
int nx_coalesce_into(int n, const nx_array *a, int *rank, int64_t *extent,
                     int64_t (*step)[NX_MAX_RANK], int64_t *first);
/* In place, for any n and from rank 0 up. Returns the new rank. */
int nx_coalesce_dims(int n, int rank, int64_t *extent, int64_t (*step)[NX_MAX_RANK]);

/* ---- Elements of 1 and 4 bits (no lock needed) ----
   Element p starts at bit `p * bits`, least significant first. A byte that is shared with other
   elements is read and written atomically, so threads that write neighbours lose nothing. A run
   treats the bytes that it owns whole as plain memory, and one of no element touches nothing. */

static inline uint32_t nx_sub_load(const uint8_t *base, int bits, int64_t p) {
  uint32_t byte = __atomic_load_n(base + (p * bits >> 3), __ATOMIC_RELAXED);
  return byte >> (p * bits & 7) & ((1u << bits) - 1);
}

/* Gives the bits of `mask` the values that they have in `set`. */
static inline void nx_sub_put(uint8_t *byte, uint8_t mask, uint8_t set) {
  uint8_t old = __atomic_load_n(byte, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(byte, &old, (uint8_t)((old & ~mask) | (set & mask)), 1,
                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

/* Stores the low bits of v. */
static inline void nx_sub_store(uint8_t *base, int bits, int64_t p, uint32_t v) {
  int shift = (int)(p * bits & 7);
  nx_sub_put(base + (p * bits >> 3), (uint8_t)(((1u << bits) - 1) << shift), (uint8_t)(v << shift));
}

/* The elements of a run that come before the first byte that it owns whole. */
static inline int64_t nx_private_head(int bits, int64_t p, int64_t n) {
  const int64_t head = -p & (bits == 4 ? 1 : 7);
  return head < n ? head : n;
}

/* n elements of dtype dt from p, one to a byte. NX_INT4 is sign-extended. */
static inline void nx_sub_unpack_run(const uint8_t *base, int dt, int64_t p, uint8_t *dst, int64_t n) {
  const int bits = nx_dtype_bits(dt);
  const uint8_t sign = dt == NX_INT4 ? 8 : 0;
  if (n <= 0) return;
  const int64_t head = nx_private_head(bits, p, n), bytes = (n - head) * bits >> 3;
  const uint8_t *from = base + ((p + head) * bits >> 3);
  uint8_t *to = dst + head;
  int64_t i;
  for (i = 0; i < head; i++) dst[i] = (uint8_t)((nx_sub_load(base, bits, p + i) ^ sign) - sign);
  if (bits == 4) {
    for (int64_t k = 0; k < bytes; k++) {
      const uint8_t byte = from[k];
      to[2 * k] = (uint8_t)(((byte & 15) ^ sign) - sign);
      to[2 * k + 1] = (uint8_t)(((byte >> 4) ^ sign) - sign);
    }
    i += 2 * bytes;
  } else if (bits == 1) {
    for (int64_t k = 0; k < bytes; k++) {
      const uint8_t byte = from[k];
      for (int bit = 0; bit < 8; bit++) to[8 * k + bit] = byte >> bit & 1;
    }
    i += 8 * bytes;
  }
  for (; i < n; i++) dst[i] = (uint8_t)((nx_sub_load(base, bits, p + i) ^ sign) - sign);
}

/* Stores the low bits of n bytes, from element p on. */
static inline void nx_sub_pack_run(uint8_t *base, int bits, int64_t p, const uint8_t *src, int64_t n) {
  if (n <= 0) return;
  const int64_t head = nx_private_head(bits, p, n), bytes = (n - head) * bits >> 3;
  const uint8_t *from = src + head;
  uint8_t *to = base + ((p + head) * bits >> 3);
  int64_t i;
  for (i = 0; i < head; i++) nx_sub_store(base, bits, p + i, src[i]);
  if (bits == 4) {
    for (int64_t k = 0; k < bytes; k++) to[k] = (uint8_t)((from[2 * k] & 15) | from[2 * k + 1] << 4);
    i += 2 * bytes;
  } else if (bits == 1) {
    for (int64_t k = 0; k < bytes; k++) {
      uint8_t byte = 0;
      for (int bit = 0; bit < 8; bit++) byte |= (uint8_t)((from[8 * k + bit] & 1) << bit);
      to[k] = byte;
    }
    i += 8 * bytes;
  }
  for (; i < n; i++) nx_sub_store(base, bits, p + i, src[i]);
}

/* Stores the low bits of v in n elements from p. */
static inline void nx_sub_fill_run(uint8_t *base, int bits, int64_t p, int64_t n, uint32_t v) {
  const uint32_t mask = (1u << bits) - 1;
  if (n <= 0) return;
  const int64_t head = nx_private_head(bits, p, n), bytes = (n - head) * bits >> 3;
  for (int64_t i = 0; i < head; i++) nx_sub_store(base, bits, p + i, v);
  memset(base + ((p + head) * bits >> 3), (int)((v & mask) * (255 / mask)), (size_t)bytes);
  for (int64_t i = head + bytes * 8 / bits; i < n; i++) nx_sub_store(base, bits, p + i, v);
}

/* s[ps], s[ps + ss], ... to d[pd], d[pd + 1], ... The two share no byte, or are the same run. */
void nx_sub_copy_run(uint8_t *d, int64_t pd, const uint8_t *s, int64_t ps, int64_t ss, int64_t len,
                     int bits);

#ifdef __cplusplus
}
#endif

#endif
