(** One thread of the stress test: its random numbers, its tally of outcomes,
    and the timer that interrupts it. *)

type t

val create : seed:int array -> index:int -> folder:string -> t
(** [create ~seed ~index ~folder] is a worker for the calling thread. *)

val index : t -> int
(** [index w] tells [w] from the others of its round. *)

val file : t -> string
(** [file w] is a path that only [w] uses. *)

val below : t -> int -> int
(** [below w n] is a random number from 0 to [n - 1]. *)

val pick : t -> 'a list -> 'a
(** [pick w choices] is one of them, at random. *)

val uses_tidy : bool
(** False if [NX_STRESS_NO_TIDY] is set. A [tidy] runs on a small fiber, and
    valgrind takes a switch between two of those for a return. *)

val start_timer : float -> unit
(** [start_timer period] raises, that often, in whichever thread takes the
    signal, if it is in {!attempt}. A period of 0 stops it. *)

type 'a outcome =
  | Returned of 'a
  | Refused of Nx_array.answer
  | Lost
  | Interrupted

val attempt : t -> (unit -> 'a) -> 'a outcome
(** [attempt w f] runs [f], which the timer may interrupt. *)

val shield : t -> unit
(** [shield w] keeps the timer from the rest of the current attempt. *)

val dawdle : t -> unit
(** [dawdle w] may yield, sleep, allocate or collect, so that others get in. *)

val describe : 'a outcome -> string
(** [describe outcome] names it. *)

val count : t -> string -> unit
(** [count w what] adds one to the tally of [what]. *)

val tally : t -> (string * int) list
(** [tally w] is all that was counted. *)
