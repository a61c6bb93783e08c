(** Seeded index expressions, with two meanings: in the language, and in OCaml.
*)

type t

val leaf : int -> t
(** [leaf k] stands for the [k]th of the values that the two meanings are given.
*)

val constant : int -> t

val random : Random.State.t -> leaves:int -> depth:int -> t
(** [random] is mostly sums and products, with now and then any other operator
    or a constant near 2{^ 31}. *)

val build :
  Nx_array_kernel.(i32 expr) list -> t -> Nx_array_kernel.(i32 expr)

val evaluate : int list -> t -> int
(** [evaluate] wraps to 32 bits. *)
