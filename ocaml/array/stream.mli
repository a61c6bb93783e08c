(** Passes over arrays that need not fit in memory, in chunks of whole rows.

    While the function works on one chunk, a background copy fetches the next
    and another writes back the one before. A pass takes three chunks of memory
    for each array, whatever its size, layout and device.

    {b Chunks.} Rows are along axis 0, and come in order. The function gets
    contiguous arrays on [device], the host by default, that are dead once it
    returns; [first] is the number of their first row. A chunk takes at most
    [chunk_bytes] of each array, 4 MiB by default, and the last may be short. An
    array of rank 0 is one chunk. With no element there is no call.

    {b Teams.} With [team] above 1, that many domains share each chunk's rows,
    and meet before the next. The caller's is one of them; the others are
    spawned once for the pass, with signals blocked. Each call gets its own rows
    and their [first], and no two share a byte, so a short chunk may leave
    members idle. OCaml forbids [Unix.fork] once a domain has been spawned.

    {b Exceptions.} If the function raises, in any member, the pass ends once
    the other members' calls have returned, and the exception is raised again.
    The chunks before that one are written back; that one and the rest are not.

    Before any call or write, a pass raises [Invalid_argument] if [chunk_bytes]
    or [team] is below 1, if a row is larger than a chunk, or if [device] is a
    file; and [Refused] if the door refuses its arrays. It raises [Lost] if a
    transfer fails, and [Refused] if an array dies meanwhile. In both cases some
    chunks may have been written back. *)

type 'f options := ?chunk_bytes:int -> ?team:int -> ?device:Device.t -> 'f

val iter :
  (('v, 's) Strided.t -> (first:int -> ('v, 's) Strided.t -> unit) -> unit)
  options
(** [iter a f] calls [f] on a copy of each chunk of [a]. What [f] writes to it
    is discarded. *)

val update :
  (('v, 's) Strided.t -> (first:int -> ('v, 's) Strided.t -> unit) -> unit)
  options
(** [update a f] is {!iter}, but each chunk is then written back to [a]. All
    have been when it returns. *)

val map :
  (src:('v, 's) Strided.t ->
  dst:('w, 'r) Strided.t ->
  (first:int -> src:('v, 's) Strided.t -> dst:('w, 'r) Strided.t -> unit) ->
  unit)
  options
(** [map ~src ~dst f] calls [f] on each chunk of [src], and on a chunk of
    unspecified elements that [f] fills and that becomes the same rows of [dst].
    The two may differ in dtype and in every other axis.

    @raise Invalid_argument if they differ in rows.
    @raise Errors.Refused with [Overlapping] if they share a byte. *)
