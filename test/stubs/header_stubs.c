#include <nx_array.h>

#include <caml/fail.h>

#define LENGTH(table) (sizeof table / sizeof *table)
#define SHAPE_OF(type) sizeof(type), _Alignof(type)

static value ints(const int64_t *facts, size_t count) {
  value array = caml_alloc(count, 0);
  for (size_t i = 0; i < count; i++) Store_field(array, i, Val_long(facts[i]));
  return array;
}

/* In the order of Probe.abi. */
value test_abi(value unit) {
  (void)unit;
  static const int64_t facts[] = {
      SHAPE_OF(nx_operand), offsetof(nx_operand, array), offsetof(nx_operand, dtype),
      offsetof(nx_operand, written),
      SHAPE_OF(nx_array), offsetof(nx_array, base), offsetof(nx_array, dtype),
      offsetof(nx_array, bits), offsetof(nx_array, rank), offsetof(nx_array, flags),
      offsetof(nx_array, offset), offsetof(nx_array, dim), offsetof(nx_array, alias),
      SHAPE_OF(nx_loop), offsetof(nx_loop, rank), offsetof(nx_loop, extent),
      offsetof(nx_loop, step), offsetof(nx_loop, first),
      NX_MAX_RANK, NX_MAX_OPERANDS, NX_MAX_NUMEL, NX_DTYPE_COUNT,
      NX_CONTIGUOUS, NX_DISTINCT, NX_EMPTY};
  return ints(facts, LENGTH(facts));
}

value test_answers(value unit) {
  (void)unit;
  static const int64_t codes[] = {NX_OK, NX_DECLINED, NX_DTYPE, NX_DEAD, NX_NOT_HOST,
                                  NX_EXCLUSIVE, NX_READ_ONLY, NX_NOT_DISTINCT, NX_OVERLAP, NX_SHAPE};
  return ints(codes, LENGTH(codes));
}

/* The constant that is spelled like this name. */
value test_dtype_constant(value name) {
#define TRY(constant) if (!strcmp(String_val(name), #constant)) return Val_int(constant);
  TRY(NX_FLOAT64) TRY(NX_FLOAT32) TRY(NX_FLOAT16) TRY(NX_BFLOAT16) TRY(NX_FLOAT8_E4M3FN)
  TRY(NX_FLOAT8_E5M2) TRY(NX_FLOAT4_E2M1FN) TRY(NX_INT64) TRY(NX_UINT64) TRY(NX_INT32)
  TRY(NX_UINT32) TRY(NX_INT16) TRY(NX_UINT16) TRY(NX_INT8) TRY(NX_UINT8) TRY(NX_INT4)
  TRY(NX_UINT4) TRY(NX_COMPLEX128) TRY(NX_COMPLEX64) TRY(NX_BOOL) TRY(NX_BIT)
  TRY(NX_FLOAT8_E8M0FNU)
  caml_raise_not_found();
}

value test_dtype_name(value code) {
  const char *name = nx_dtype_name(Int_val(code));
  return caml_copy_string(name == NULL ? "NULL" : name);
}

value test_dtype_bits(value code) { return Val_int(nx_dtype_bits(Int_val(code))); }

#define NARROW(from, x)                                                        \
  switch (a[0].dtype) {                                                        \
    case NX_FLOAT16: ((uint16_t *)out)[i] = nx_##from##_to_f16(x); break;      \
    case NX_BFLOAT16: ((uint16_t *)out)[i] = nx_##from##_to_bf16(x); break;    \
    case NX_FLOAT8_E4M3FN: out[i] = nx_##from##_to_e4m3fn(x); break;           \
    case NX_FLOAT8_E5M2: out[i] = nx_##from##_to_e5m2(x); break;               \
    case NX_FLOAT8_E8M0FNU: out[i] = nx_##from##_to_e8m0fnu(x); break;         \
    default: nx_sub_store(out, 4, i, nx_##from##_to_e2m1fn(x));                \
  }

/* Between two fresh rows: from float64 or float32 to a narrow float, or back to float32. */
value test_convert(value dst, value src) {
  nx_operand operands[2] = {{dst, nx_array_dtype(dst), 1}, {src, nx_array_dtype(src), 0}};
  nx_array a[2];
  if (nx_read(2, operands, a) != NX_OK) caml_failwith("refused");
  uint8_t *out = a[0].base, *in = a[1].base;
  for (int64_t i = 0; i < a[0].dim[0]; i++) {
    switch (a[1].dtype) {
      case NX_FLOAT64: NARROW(f64, ((double *)in)[i]) break;
      case NX_FLOAT32: NARROW(f32, ((float *)in)[i]) break;
      case NX_FLOAT16: ((float *)out)[i] = nx_f16_to_f32(((uint16_t *)in)[i]); break;
      case NX_BFLOAT16: ((float *)out)[i] = nx_bf16_to_f32(((uint16_t *)in)[i]); break;
      case NX_FLOAT8_E4M3FN: ((float *)out)[i] = nx_e4m3fn_to_f32(in[i]); break;
      case NX_FLOAT8_E5M2: ((float *)out)[i] = nx_e5m2_to_f32(in[i]); break;
      case NX_FLOAT8_E8M0FNU: ((float *)out)[i] = nx_e8m0fnu_to_f32(in[i]); break;
      default: ((float *)out)[i] = nx_e2m1fn_to_f32((uint8_t)nx_sub_load(in, 4, i));
    }
  }
  nx_done(2, a);
  return Val_unit;
}
