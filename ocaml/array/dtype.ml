type bfloat16_elt = private Bfloat16_elt
type float8_e4m3fn_elt = private Float8_e4m3fn_elt
type float8_e5m2_elt = private Float8_e5m2_elt
type float8_e8m0fnu_elt = private Float8_e8m0fnu_elt
type float4_e2m1fn_elt = private Float4_e2m1fn_elt
type uint64_elt = private Uint64_elt
type uint32_elt = private Uint32_elt
type int4_elt = private Int4_elt
type uint4_elt = private Uint4_elt
type bool_elt = private Bool_elt
type bit_elt = private Bit_elt

type ('v, 's) t =
  | Float64 : (float, Bigarray.float64_elt) t
  | Float32 : (float, Bigarray.float32_elt) t
  | Float16 : (float, Bigarray.float16_elt) t
  | Bfloat16 : (float, bfloat16_elt) t
  | Float8_e4m3fn : (float, float8_e4m3fn_elt) t
  | Float8_e5m2 : (float, float8_e5m2_elt) t
  | Float4_e2m1fn : (float, float4_e2m1fn_elt) t
  | Int64 : (int64, Bigarray.int64_elt) t
  | Uint64 : (int64, uint64_elt) t
  | Int32 : (int32, Bigarray.int32_elt) t
  | Uint32 : (int32, uint32_elt) t
  | Int16 : (int, Bigarray.int16_signed_elt) t
  | Uint16 : (int, Bigarray.int16_unsigned_elt) t
  | Int8 : (int, Bigarray.int8_signed_elt) t
  | Uint8 : (int, Bigarray.int8_unsigned_elt) t
  | Int4 : (int, int4_elt) t
  | Uint4 : (int, uint4_elt) t
  | Complex128 : (Complex.t, Bigarray.complex64_elt) t
  | Complex64 : (Complex.t, Bigarray.complex32_elt) t
  | Bool : (bool, bool_elt) t
  | Bit : (bool, bit_elt) t
  | Float8_e8m0fnu : (float, float8_e8m0fnu_elt) t

type any = Any : ('v, 's) t -> any [@@unboxed]

type 'v integer =
  | As_int : int integer
  | As_int32 : int32 integer
  | As_int64 : int64 integer

type 'v kind =
  | Float : float kind
  | Complex : Complex.t kind
  | Signed : 'v integer -> 'v kind
  | Unsigned : 'v integer -> 'v kind
  | Boolean : bool kind

let all =
  [
    Any Float64;
    Any Float32;
    Any Float16;
    Any Bfloat16;
    Any Float8_e4m3fn;
    Any Float8_e5m2;
    Any Float4_e2m1fn;
    Any Int64;
    Any Uint64;
    Any Int32;
    Any Uint32;
    Any Int16;
    Any Uint16;
    Any Int8;
    Any Uint8;
    Any Int4;
    Any Uint4;
    Any Complex128;
    Any Complex64;
    Any Bool;
    Any Bit;
    Any Float8_e8m0fnu;
  ]

external code : ('v, 's) t -> int = "%identity"
external name : ('v, 's) t -> string = "nx_ml_dtype_name"
external bits : ('v, 's) t -> int = "nx_ml_dtype_bits"
external bytes : ('v, 's) t -> int -> int = "nx_ml_dtype_bytes"
external of_float : ('v, 's) t -> float -> 'v = "nx_ml_dtype_of_float"
external extreme : ('v, 's) t -> greatest:bool -> 'v = "nx_ml_dtype_extreme"

let of_name wanted = List.find_opt (fun (Any dtype) -> name dtype = wanted) all
let zero dtype = of_float dtype 0.
let one dtype = of_float dtype 1.
let min_value dtype = extreme dtype ~greatest:false
let max_value dtype = extreme dtype ~greatest:true
let equal a b = code a = code b

let kind : type v s. (v, s) t -> v kind = function
  | Float64 -> Float
  | Float32 -> Float
  | Float16 -> Float
  | Bfloat16 -> Float
  | Float8_e4m3fn -> Float
  | Float8_e5m2 -> Float
  | Float8_e8m0fnu -> Float
  | Float4_e2m1fn -> Float
  | Int64 -> Signed As_int64
  | Uint64 -> Unsigned As_int64
  | Int32 -> Signed As_int32
  | Uint32 -> Unsigned As_int32
  | Int16 -> Signed As_int
  | Uint16 -> Unsigned As_int
  | Int8 -> Signed As_int
  | Uint8 -> Unsigned As_int
  | Int4 -> Signed As_int
  | Uint4 -> Unsigned As_int
  | Complex128 -> Complex
  | Complex64 -> Complex
  | Bool -> Boolean
  | Bit -> Boolean

let equal_witness : type v s w r.
    (v, s) t -> (w, r) t -> ((v, s) t, (w, r) t) Type.eq option =
 fun a b ->
  match (a, b) with
  | Float64, Float64 -> Some Equal
  | Float32, Float32 -> Some Equal
  | Float16, Float16 -> Some Equal
  | Bfloat16, Bfloat16 -> Some Equal
  | Float8_e4m3fn, Float8_e4m3fn -> Some Equal
  | Float8_e5m2, Float8_e5m2 -> Some Equal
  | Float4_e2m1fn, Float4_e2m1fn -> Some Equal
  | Int64, Int64 -> Some Equal
  | Uint64, Uint64 -> Some Equal
  | Int32, Int32 -> Some Equal
  | Uint32, Uint32 -> Some Equal
  | Int16, Int16 -> Some Equal
  | Uint16, Uint16 -> Some Equal
  | Int8, Int8 -> Some Equal
  | Uint8, Uint8 -> Some Equal
  | Int4, Int4 -> Some Equal
  | Uint4, Uint4 -> Some Equal
  | Complex128, Complex128 -> Some Equal
  | Complex64, Complex64 -> Some Equal
  | Bool, Bool -> Some Equal
  | Bit, Bit -> Some Equal
  | Float8_e8m0fnu, Float8_e8m0fnu -> Some Equal
  | _ -> None

let pp ppf dtype = Format.pp_print_string ppf (name dtype)

let float_to_string dtype x =
  let rec with_digits digits =
    let text = Printf.sprintf "%.*g" digits x in
    if digits = 17 || Float.equal (of_float dtype (float_of_string text)) x then
      text
    else with_digits (digits + 1)
  in
  if Float.is_nan x then "nan" else with_digits 6

let value_to_string : type v s. (v, s) t -> v -> string =
 fun dtype x ->
  match kind dtype with
  | Float -> float_to_string dtype x
  | Complex ->
      let part =
        if bits dtype = 64 then float_to_string Float32
        else float_to_string Float64
      in
      let im = part x.im in
      part x.re ^ (if im.[0] = '-' then "" else "+") ^ im ^ "i"
  | Signed As_int -> string_of_int x
  | Unsigned As_int -> string_of_int x
  | Signed As_int32 -> Int32.to_string x
  | Unsigned As_int32 -> Printf.sprintf "%lu" x
  | Signed As_int64 -> Int64.to_string x
  | Unsigned As_int64 -> Printf.sprintf "%Lu" x
  | Boolean -> string_of_bool x

let pp_value dtype ppf x = Format.pp_print_string ppf (value_to_string dtype x)
