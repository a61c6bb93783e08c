(** Atomic operations on the elements of a contiguous host array, by position in
    C order.

    All are sequentially consistent, and order the plain reads and writes around
    them. They work across processes on a file that is mapped [Read_write]. An
    element narrower than a byte never disturbs its neighbours.

    All but {!set} return the element as it was. Integers wrap. On [Bool] and
    [Bit], arithmetic is on 0 and 1, and stores whether the result is not zero.

    Each raises [Invalid_argument] if the position or an [int] is out of range,
    if the handle's scope has ended, or for a bitwise operation on a float. *)

type ('v, 's) t
(** A handle, which domains may share. *)

val with_ : ('v, 's) Strided.t -> (('v, 's) t -> 'a) -> 'a
(** [with_ a f] is [f handle]. It passes the door once, with [a] as written, and
    holds the claim until [f] ends.

    @raise Invalid_argument if [a] is complex or not contiguous. *)

val get : ('v, 's) t -> int -> 'v
(** [get h i] is element [i]. *)

val set : ('v, 's) t -> int -> 'v -> unit
(** [set h i x] stores [x]. *)

val exchange : ('v, 's) t -> int -> 'v -> 'v
(** [exchange h i x] stores [x]. *)

val compare_and_swap : ('v, 's) t -> int -> seen:'v -> 'v -> 'v
(** [compare_and_swap h i ~seen x] stores [x] if the element is [seen]. Floats
    compare by their bits. *)

val fetch_add : ('v, 's) t -> int -> 'v -> 'v
(** [fetch_add h i x] adds [x]. *)

val fetch_sub : ('v, 's) t -> int -> 'v -> 'v
(** [fetch_sub h i x] subtracts [x]. *)

val fetch_and : ('v, 's) t -> int -> 'v -> 'v
(** [fetch_and h i x] keeps the bits that [x] has. *)

val fetch_or : ('v, 's) t -> int -> 'v -> 'v
(** [fetch_or h i x] sets the bits that [x] has. *)

val fetch_xor : ('v, 's) t -> int -> 'v -> 'v
(** [fetch_xor h i x] flips the bits that [x] has. *)

val fetch_min : ('v, 's) t -> int -> 'v -> 'v
(** [fetch_min h i x] keeps the lesser, as {!Ops.minimum} does. *)

val fetch_max : ('v, 's) t -> int -> 'v -> 'v
(** [fetch_max h i x] keeps the greater, as {!Ops.maximum} does. *)
