#include <nx_array.h>

#include <caml/fail.h>

#define MOST 24

static int supply(void *arrays, int k, nx_operand *in) {
  in->array = Field(*(value *)arrays, k);
  in->dtype = nx_array_dtype(in->array);
  in->written = 0;
  return NX_OK;
}

/* By coalescer 0, 1 or 2: the extents, then each operand's first position and steps. Nothing for
   NX_SHAPE. */
value test_coalesce(value coalescer, value arrays) {
  CAMLparam1(arrays);
  int n = (int)Wosize_val(arrays), code = NX_OK, rank = 0;
  int64_t extent[NX_MAX_RANK], step[MOST][NX_MAX_RANK], first[MOST];
  nx_array a[MOST];
  if (n > MOST || nx_read_each(n, supply, &arrays, a) != NX_OK) caml_failwith("refused");
  if (Int_val(coalescer) == 0) {
    nx_loop loop;
    code = nx_coalesce(n, a, &loop);
    if (code == NX_OK) {
      rank = loop.rank;
      memcpy(extent, loop.extent, sizeof loop.extent);
      memcpy(step, loop.step, sizeof loop.step);
      memcpy(first, loop.first, sizeof loop.first);
    }
  } else if (Int_val(coalescer) == 1) {
    code = nx_coalesce_into(n, a, &rank, extent, step, first);
  } else {
    size_t size = (size_t)a[0].rank * sizeof(int64_t);
    memset(step, 0x55, sizeof step);
    memcpy(extent, a[0].dim, size);
    for (int k = 0; k < n; k++) {
      memcpy(step[k], a[k].dim + a[k].rank, size);
      first[k] = a[k].offset;
    }
    rank = nx_coalesce_dims(n, a[0].rank, extent, step);
  }
  nx_done(n, a);
  if (code != NX_OK && code != NX_SHAPE) caml_failwith("another code than NX_SHAPE");
  value loop = caml_alloc(code == NX_OK ? rank + n * (1 + rank) : 0, 0);
  if (code != NX_OK) CAMLreturn(loop);
  int i = 0;
  for (int j = 0; j < rank; j++, i++) Store_field(loop, i, Val_long(extent[j]));
  for (int k = 0; k < n; k++)
    for (int j = -1; j < rank; j++, i++) Store_field(loop, i, Val_long(j < 0 ? first[k] : step[k][j]));
  CAMLreturn(loop);
}

/* A run is the OCaml record {data : bytes; dtype; first; count}. */
#define DATA(run) Bytes_val(Field(run, 0))
#define DTYPE(run) Int_val(Field(run, 1))
#define BITS(run) nx_dtype_bits(DTYPE(run))
#define FIRST(run) Long_val(Field(run, 2))
#define COUNT(run) Long_val(Field(run, 3))

value test_sub_load(value run, value out) {
  for (long i = 0; i < COUNT(run); i++)
    Bytes_val(out)[i] = (uint8_t)nx_sub_load(DATA(run), BITS(run), FIRST(run) + i);
  return Val_unit;
}

value test_sub_store(value run, value in) {
  for (long i = 0; i < COUNT(run); i++) nx_sub_store(DATA(run), BITS(run), FIRST(run) + i, Byte_u(in, i));
  return Val_unit;
}

value test_sub_put(value bytes, value mask, value set) {
  nx_sub_put(Bytes_val(bytes), (uint8_t)Int_val(mask), (uint8_t)Int_val(set));
  return Val_unit;
}

value test_sub_unpack(value run, value out) {
  nx_sub_unpack_run(DATA(run), DTYPE(run), FIRST(run), Bytes_val(out), COUNT(run));
  return Val_unit;
}

value test_sub_pack(value run, value in) {
  nx_sub_pack_run(DATA(run), BITS(run), FIRST(run), Bytes_val(in), COUNT(run));
  return Val_unit;
}

value test_sub_fill(value run, value v) {
  nx_sub_fill_run(DATA(run), BITS(run), FIRST(run), COUNT(run), (uint32_t)Long_val(v));
  return Val_unit;
}

value test_sub_copy(value run, value src, value first, value step) {
  nx_sub_copy_run(DATA(run), FIRST(run), Bytes_val(src), Long_val(first), Long_val(step), COUNT(run),
                  BITS(run));
  return Val_unit;
}

/* It faults if an empty run touches its base. */
value test_sub_empty_runs(value first) {
  uint8_t *volatile nowhere = NULL;
  volatile int64_t none = 0;
  nx_sub_unpack_run(nowhere, NX_BIT, Long_val(first), nowhere, none);
  nx_sub_pack_run(nowhere, 1, Long_val(first), nowhere, none);
  nx_sub_fill_run(nowhere, 4, Long_val(first), none, 1);
  nx_sub_copy_run(nowhere, Long_val(first), nowhere, 1, 1, none, 1);
  return Val_unit;
}
