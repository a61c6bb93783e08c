(** Claims keep a memory's bytes, and keep exclusive holders out. A claim is a
    count, not a lock: it never blocks, and two domains may write different
    parts of one buffer at once. *)

val shared : Buffer.t list -> (unit -> 'a) -> 'a
(** [shared buffers f] is [f ()], run with a claim on every buffer.

    @raise Errors.Refused if one is dead or held exclusively. *)

val exclusive : Buffer.t -> (Buffer.t -> 'a) -> 'a option
(** [exclusive b f] is [Some (f lent)], run with [b]'s memory to itself. [lent]
    and its views pass the door, and every other buffer on the memory is
    [Held_exclusive]. [lent] dies with the scope, and cannot be exported or
    donated.

    It is [None] while there is another claim or pending work, and for memory
    that is read-only, shared with foreign code, or larger than [b].

    @raise Errors.Refused if [b] is dead. *)
