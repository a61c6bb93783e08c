(** Small arrays, and checks on arrays, for any suite. *)

module Nx = Nx_array
module Ops = Nx.Ops

(** {1 Making arrays} *)

val numel : int array -> int
(** [numel shape] is the product of the extents. *)

val reverse : ('v, 's) Nx.t -> ('v, 's) Nx.t
(** [reverse a] is the view of [a] with its first axis reversed. *)

val repeated : ('v, 's) Nx.Dtype.t -> int array -> 'v -> ('v, 's) Nx.t
(** [repeated dtype shape x] is one stored [x], broadcast to [shape]. *)

val of_floats : ('v, 's) Nx.Dtype.t -> int array -> float array -> ('v, 's) Nx.t
(** [of_floats dtype shape values] holds [values], converted to [dtype]. *)

val vector : ('v, 's) Nx.Dtype.t -> 'v array -> ('v, 's) Nx.t
(** [vector dtype values] holds [values] along one axis. *)

val bytes_of : Nx.Buffer.t -> (int, Bigarray.int8_unsigned_elt) Nx.t
(** [bytes_of buffer] is the view of all of [buffer] as a vector of bytes. *)

val iota : ('v, 's) Nx.Dtype.t -> int array -> ('v, 's) Nx.t
(** [iota] is {!Sample.iota}. *)

val noise : seed:int -> int array -> (float, Bigarray.float32_elt) Nx.t
(** [noise ~seed shape] is uniform between -1 and 1. *)

val coin_flips : seed:int -> ('v, 's) Nx.Dtype.t -> int array -> ('v, 's) Nx.t
(** [coin_flips ~seed dtype shape] holds random zeros and ones. *)

(** {1 Examining them} *)

val floats : _ Nx.t -> float array
(** [floats a] is the elements of [a], cast to float64. *)

val holds : int array -> int array -> _ Nx.t -> unit
(** [holds shape values a] fails unless [a] has that shape and those values. *)

val exactly : float array -> _ Nx.t -> unit
(** [exactly expected a] is {!Check.same_floats} on [floats a]. *)

val is_dead : _ Nx.t -> bool
(** [is_dead a] is whether [a]'s buffer is dead, for any reason. *)

val is_free : Nx.Buffer.t -> bool
(** [is_free buffer] is whether [buffer] can be held exclusively now. *)

(** {1 Threads and dtypes} *)

val with_threads : int -> (unit -> 'a) -> 'a
(** [with_threads n f] is [f ()] with [n] threads for each kernel. It then
    restores the count. *)

val for_each_dtype : string -> (Nx.Dtype.any -> unit) -> unit
(** [for_each_dtype name f] registers a test for each dtype that {!has_zero},
    since the cases are written with zeros. *)

val has_zero : Nx.Dtype.any -> bool
val is_complex : _ Nx.Dtype.t -> bool
val is_boolean : _ Nx.Dtype.t -> bool
