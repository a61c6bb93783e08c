(** How an asynchronous runtime tells the door what it is doing.

    Work is tracked by the span of bytes of each of its arrays. A read follows
    the last write of those bytes, and a write follows every use. In a forked
    child, inherited work has failed. *)

type t

val start : written:Strided.any list -> read:Strided.any list -> t
(** [start ~written ~read] passes the door, takes its place on all the memories
    in one step, then waits for the work that is ahead of it. If a signal
    handler raises meanwhile, it gives its place up. If a handler or a finaliser
    has to wait for work meanwhile, it takes a new place after that.

    @raise Errors.Refused as [door] refuses.
    @raise Errors.Lost
      if one of the arrays is lost. If that happens while it waits, [written] is
      lost too. *)

val view : t -> ('v, 's) Strided.t -> ('v, 's) Strided.t
(** [view w a] is [a] for whoever does the work: the door does not make it wait
    for [w] or for later work. It is writable only if [w] writes it, and dead
    once [w] has ended.

    @raise Invalid_argument
      if [w] has ended, or [a] is not within one of its arrays. *)

val finish : t -> unit
(** [finish w] ends [w]. Only a work's first ending counts. *)

val fail : t -> string -> unit
(** [fail w why] ends [w], and what it wrote is [Lost] for good, with the
    first 64 KiB of [why]. Work that is collected before it has ended fails. *)
