(** Element formats. Keep a wildcard when you match on one: later releases may
    add formats. *)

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

(** A format whose elements are OCaml values of type ['v]. Storage is
    little-endian. [Uint32] and [Uint64] travel as bit patterns. A [Bool] is a
    byte, true when not zero. 4-bit and 1-bit elements are packed, least
    significant first.

    [Float8_e8m0fnu], the scale of MXFP4 and MXFP8, is a power of two from
    2{^ -127} to 2{^ 127}, or NaN. It has no zero: a zero byte is 2{^ -127}. *)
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

(** A dtype known only at run time. *)
type any = Any : ('v, 's) t -> any [@@unboxed]

(** The OCaml type of an integer dtype's elements. *)
type 'v integer =
  | As_int : int integer
  | As_int32 : int32 integer
  | As_int64 : int64 integer

(** A family of dtypes. Matching on it reveals ['v]. *)
type 'v kind =
  | Float : float kind
  | Complex : Complex.t kind
  | Signed : 'v integer -> 'v kind
  | Unsigned : 'v integer -> 'v kind
  | Boolean : bool kind

val all : any list
(** [all] is every dtype, in the order of {!code}. *)

val code : ('v, 's) t -> int
(** [code d] is [d]'s constant in [nx_dtype.h], from 0. *)

val name : ('v, 's) t -> string
(** [name d] is [d]'s constructor, in lower case. *)

val of_name : string -> any option
(** [of_name s] is the dtype whose {!name} is [s]. *)

val bits : ('v, 's) t -> int
(** [bits d] is the width of one element. *)

val bytes : ('v, 's) t -> int -> int
(** [bytes d n] is the size of [n] elements, rounded up.

    @raise Invalid_argument unless [0 <= n <= Layout.max_numel]. *)

val kind : ('v, 's) t -> 'v kind
(** [kind d] is [d]'s family. *)

val equal : ('v, 's) t -> ('w, 'r) t -> bool
(** [equal a b] is whether [a] and [b] are one format. *)

val equal_witness :
  ('v, 's) t -> ('w, 'r) t -> (('v, 's) t, ('w, 'r) t) Type.eq option
(** [equal_witness a b] is a proof of [equal a b]. *)

val zero : ('v, 's) t -> 'v
(** [zero d] is [of_float d 0.], which is NaN in [Float8_e8m0fnu]. *)

val one : ('v, 's) t -> 'v
(** [one d] is [of_float d 1.]. *)

val min_value : ('v, 's) t -> 'v
(** [min_value d] is the least finite value.

    @raise Invalid_argument if [d] is complex. *)

val max_value : ('v, 's) t -> 'v
(** [max_value d] is the greatest finite value.

    @raise Invalid_argument if [d] is complex. *)

val of_float : ('v, 's) t -> float -> 'v
(** [of_float d x] is the value that [d] stores for [x], as [Ops.cast] gives it.

    To a float there is one rounding, ties to even. Too large a magnitude gives
    infinity, or 448 in [Float8_e4m3fn] and 6 in [Float4_e2m1fn], where NaN
    gives [0.]. In [Float8_e8m0fnu] ties go up, both ends saturate, and what is
    not positive gives NaN. To an integer it truncates and saturates, and NaN
    gives 0. To [Bool] and [Bit] it is [x <> 0.]. *)

val pp : Format.formatter -> ('v, 's) t -> unit
(** [pp] prints the {!name}. *)

val pp_value : ('v, 's) t -> Format.formatter -> 'v -> unit
(** [pp_value d] prints an element: an unsigned one as unsigned, and a float
    with enough digits to read back the same. *)
