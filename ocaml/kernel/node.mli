(** The untyped trees that Rust builds and checks. Not part of the stable
    interface: every function raises [Invalid_argument] on a misfit, so going
    round the types is safe, but may stop working. *)

type ty
type t
type helper

type space = Input | Output | Threadgroup | Private
type position = Global | Local | Group | Group_size | Grid_size | Group_count

type binary =
  | Add
  | Sub
  | Mul
  | Div
  | Rem
  | Min
  | Max
  | And
  | Or
  | Xor
  | Shl
  | Shr
  | Unsigned_shr
  | Eq
  | Ne
  | Lt
  | Le
  | Gt
  | Ge

type atomic =
  | Fetch_add
  | Fetch_sub
  | Fetch_min
  | Fetch_max
  | Fetch_and
  | Fetch_or
  | Fetch_xor
  | Exchange
  | Compare_and_swap

type reduction =
  | Sum
  | Min
  | Max
  | Argmax
  | Argmin
  | Prod
  | Any
  | All
  | Mean
  | Var
  | Logsumexp

(** {1 Types} *)

external scalar : _ Nx_array.Dtype.t -> ty = "nx_ml_type_scalar"

external composite :
  string -> is_variant:bool -> (string * (string * ty) array) array -> ty
  = "nx_ml_type_composite"

external array : space -> length:int -> ty -> ty = "nx_ml_type_array"
external shaped : is_written:bool -> rank:int -> ty -> ty = "nx_ml_type_shaped"

external type_of : t -> ty option = "nx_ml_expr_type"
(** [None] for a statement. *)

(** {1 Expressions} *)

external variable : string -> is_mutable:bool -> ty -> t = "nx_ml_expr_variable"
external unit : unit -> t = "nx_ml_expr_unit"
external barrier : unit -> t = "nx_ml_expr_barrier"
external bool : bool -> t = "nx_ml_expr_bool"
external integer : ty -> high:int -> low:int -> t = "nx_ml_expr_integer"
external float : ty -> float -> t = "nx_ml_expr_float"
external position : position -> int -> t = "nx_ml_expr_position"
external length : t -> ty -> t = "nx_ml_expr_length"
external negated : t -> t = "nx_ml_expr_negated"
external complement : t -> t = "nx_ml_expr_complement"
external binary : binary -> t -> t -> t = "nx_ml_expr_binary"
external intrinsic : string -> t array -> t = "nx_ml_expr_intrinsic"
external cast : ty -> t -> t = "nx_ml_expr_cast"
external element : t -> t -> t = "nx_ml_expr_element"
external extent : string -> t = "nx_ml_expr_extent"
external coordinates : t -> t array -> t = "nx_ml_expr_coordinates"
external pair : t -> t -> t = "nx_ml_expr_pair"
external bitcast : t -> t = "nx_ml_expr_bitcast"
external unsigned : t -> t = "nx_ml_expr_unsigned"
external reduce : reduction -> t -> t = "nx_ml_expr_reduce"
external field : t -> int -> t = "nx_ml_expr_field"
external make : ty -> int -> t array -> t = "nx_ml_expr_make"
external if_ : t -> t -> t -> t = "nx_ml_expr_if"
external match_ : t -> ((ty * int) * t array * t) array -> t
  = "nx_ml_expr_match"
external helper : string -> t array -> t -> helper = "nx_ml_function"
external call : helper -> t array -> t = "nx_ml_expr_call"
external let_ : t -> t -> t -> t = "nx_ml_expr_let"
external then_ : t -> t -> t = "nx_ml_expr_then"
external assign : t -> t -> t = "nx_ml_expr_assign"
external atomic : atomic -> t -> t array -> t = "nx_ml_expr_atomic"
external while_ : t -> t -> t = "nx_ml_expr_while"
external for_ : t -> t -> t -> t -> t = "nx_ml_expr_for"
external return : t -> t = "nx_ml_expr_return"
external to_string : t -> string = "nx_ml_expr_to_string"

(** {1 With phantom types} *)

type 'a typed = { node : t; name : string }
(** [name] is for the variable that it may be bound to. *)

type 'm record = private Record of 'm

(** Named members, whose values are the nested pairs ['m]. *)
type 'm members =
  | Nothing : unit members
  | One : string * ty -> 'a typed members
  | Both : 'a members * 'b members -> ('a * 'b) members

type 'a typed_ty =
  | Plain : ty -> 'a typed_ty
  | With_members : ty * 'm members -> 'm record typed_ty

type 'a place = { stored : t; seen_as : ty }
(** What is stored may be of another dtype than [seen_as]. *)

(** What a parameter is given. *)
type role = Whole | Element | Index of int | Shaped of t array

type ('p, 'use) parameter = {
  label : string;
  declared_as : ty;
  role : role;
  of_variable : t -> 'p;
  to_node : 'p -> t;
}
