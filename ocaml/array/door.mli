(** The OCaml side of the door. [Nx_array] includes this module. *)

val max_operands : int
(** [max_operands] is 18, the most that one [nx_read] takes. *)

val refused : string -> Errors.answer -> Strided.any list -> 'a
(** [refused name answer operands] raises [Refused]. Its message gives the
    reason in words, each operand's dtype and shape, and why a dead one died.

    @raise Invalid_argument if [answer] is [Done]. *)

val check : string -> Errors.answer -> Strided.any list -> unit
(** [check name answer operands] does nothing for [Done], and is {!refused}
    otherwise. *)

val door :
  written:Strided.any list ->
  read:Strided.any list ->
  (unit -> unit) ->
  Errors.answer
(** [door ~written ~read f] runs [f] with every array claimed and is [Done], or
    is a refusal and runs nothing. It is for OCaml code that hands arrays to a
    device: it makes [nx_read]'s checks, on any number of arrays, but never
    answers [Off_host] and never waits. So it admits an array that is lost. *)
