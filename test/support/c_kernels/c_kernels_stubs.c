#include <nx_array.h>

#include <caml/callback.h>
#include <caml/fail.h>
#include <stdlib.h>

static void add_rows(const nx_array *a, const nx_loop *l, int axis, int64_t z, int64_t x, int64_t y) {
  if (axis == l->rank) {
    ((float *)a[0].base)[z] = ((float *)a[1].base)[x] + ((float *)a[2].base)[y];
    return;
  }
  for (int64_t i = 0; i < l->extent[axis]; i++)
    add_rows(a, l, axis + 1, z + i * l->step[0][axis], x + i * l->step[1][axis],
             y + i * l->step[2][axis]);
}

/* Declines a loop of more than three axes. */
value test_add(value z, value x, value y) {
  nx_operand in[3] = {{z, NX_FLOAT32, 1}, {x, NX_FLOAT32, 0}, {y, NX_FLOAT32, 0}};
  nx_array a[3];
  nx_loop loop;
  int code = nx_read(3, in, a);
  if (code != NX_OK) return Val_int(code);
  code = nx_coalesce(3, a, &loop);
  if (code == NX_OK && loop.rank > 3) code = NX_DECLINED;
  if (code == NX_OK) {
    nx_release_lock();
    add_rows(a, &loop, 0, loop.first[0], loop.first[1], loop.first[2]);
    nx_acquire_lock();
  }
  nx_done(3, a);
  return Val_int(code);
}

static nx_operand operand_of(value record) {
  nx_operand operand = {Field(record, 0), Int_val(Field(record, 1)), Bool_val(Field(record, 2))};
  return operand;
}

/* A negative dtype makes the callback itself refuse. */
static int supply(void *operands, int k, nx_operand *in) {
  *in = operand_of(Field(*(value *)operands, k));
  return in->dtype < 0 ? NX_DECLINED : NX_OK;
}

/* nx_read may raise, so the descriptors live in a buffer that no call has to free. */
static nx_array *room_for(int n) {
  static nx_array *room;
  room = realloc(room, (size_t)(n + 1) * sizeof *room);
  if (room == NULL) caml_raise_out_of_memory();
  return room;
}

static value run_inside(value operands, value inside, int each) {
  CAMLparam2(operands, inside);
  int n = (int)Wosize_val(operands);
  nx_array *a = room_for(n);
  nx_operand in[NX_MAX_OPERANDS + 1];
  for (int k = 0; k < n && k <= NX_MAX_OPERANDS; k++) in[k] = operand_of(Field(operands, k));
  int code = each ? nx_read_each(n, supply, &operands, a) : nx_read(n, in, a);
  if (code != NX_OK) CAMLreturn(Val_int(code));
  caml_callback(inside, Val_unit);
  for (int k = 0; k < n; k++)
    if (Bool_val(Field(Field(operands, k), 2)) && !(a[k].flags & NX_EMPTY))
      memset(a[k].base + a[k].offset * a[k].bits / 8, 0xFF, (size_t)a[k].bits / 8);
  nx_done(n, a);
  CAMLreturn(Val_int(NX_OK));
}

value test_read(value operands, value inside) { return run_inside(operands, inside, 0); }
value test_read_each(value operands, value inside) { return run_inside(operands, inside, 1); }

/* The last operand's descriptor, as: dtype, bits, flags, offset, alias, base, then `dim`. */
value test_describe(value operands) {
  int n = (int)Wosize_val(operands);
  nx_operand in[NX_MAX_OPERANDS];
  nx_array a[NX_MAX_OPERANDS];
  for (int k = 0; k < n; k++) in[k] = operand_of(Field(operands, k));
  if (nx_read(n, in, a) != NX_OK) caml_failwith("refused");
  nx_array *last = &a[n - 1];
  int64_t head[6] = {last->dtype, last->bits, last->flags, last->offset, last->alias, (int64_t)last->base};
  value fields = caml_alloc(6 + 2 * last->rank, 0);
  for (int i = 0; i < 6 + 2 * last->rank; i++)
    Store_field(fields, i, Val_long(i < 6 ? head[i] : last->dim[i - 6]));
  nx_done(n, a);
  return fields;
}

/* Without the door: dtype, offset, then `dim`. */
value test_peek(value array) {
  int64_t facts[2 + 2 * NX_MAX_RANK] = {nx_array_dtype(array)};
  int count = 2 + 2 * nx_array_layout(array, facts + 2, facts + 1);
  value fields = caml_alloc(count, 0);
  for (int i = 0; i < count; i++) Store_field(fields, i, Val_long(facts[i]));
  return fields;
}

/* Sums a row of bytes that only the door keeps alive while `inside` runs. */
value test_sum_unrooted(value make, value inside) {
  CAMLparam1(inside);
  nx_operand in = {caml_callback(make, Val_unit), NX_UINT8, 0};
  nx_array a;
  if (nx_read(1, &in, &a) != NX_OK) caml_failwith("refused");
  caml_callback(inside, Val_unit);
  nx_let_collect();
  uint8_t *copy = nx_alloc_released((size_t)a.dim[0]);
  long sum = 0;
  if (copy != NULL) {
    if (a.base != NULL) memcpy(copy, a.base, (size_t)a.dim[0]);
    for (int64_t i = 0; i < a.dim[0]; i++) sum += copy[i];
  }
  nx_free_released(copy);
  nx_done(1, &a);
  CAMLreturn(Val_long(copy == NULL ? -1 : sum));
}

value test_can_allocate(value size) {
  void *block = nx_alloc_released((size_t)Long_val(size));
  int succeeded = block != NULL;
  nx_free_released(block);
  return Val_bool(succeeded);
}

value test_done_twice(value array) {
  nx_operand in = {array, nx_array_dtype(array), 0};
  nx_array a;
  if (nx_read(1, &in, &a) != NX_OK) caml_failwith("refused");
  nx_done(1, &a);
  nx_done(1, &a);
  return Val_unit;
}
