(** A monotonic clock in nanoseconds, for benchmarks. *)

external now : unit -> int = "clock_nanoseconds" [@@noalloc]

val time : (unit -> unit) -> float
(** [time f] is how long [f ()] takes. *)

val percentile : int -> float list -> float
(** [percentile p samples] is the sample [p] percent of the way from the least
    to the greatest. *)
