(** An effect that leaves a function halfway. *)

type _ Effect.t += Pause : unit Effect.t

val paused : ((unit -> unit) -> unit) -> (unit, unit) Effect.Deep.continuation
(** [paused f] gives [f] a function that performs [Pause], and runs [f] up to
    that. *)
