(** The calls whose fixed cost is measured, and their references. *)

val loop : string -> int -> unit
(** [loop name n] makes the call [name] [n] times, and checks the outcome. *)
