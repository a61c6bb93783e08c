(** One fixed block of a device's memory, handed out in constant time.

    Each array has a memory of its own, and dies when the arena's scope ends.
    Freeing one gives no room back. Domains may share an arena. *)

type t

exception Full of { wanted : int; available : int }
(** An array needs [wanted] bytes, and the arena has [available]. [wanted]
    counts the padding for alignment only when that is what does not fit. *)

val with_ : ?device:Device.t -> bytes:int -> (t -> 'a) -> 'a
(** [with_ ~bytes f] is [f arena], on a block of [bytes] that starts on a
    multiple of 4096. [device] defaults to the host. When [f] returns or raises,
    the arena's arrays are dead, and the block goes back once their claims and
    pending work have ended.

    @raise Invalid_argument if [bytes] is negative, or [device] is a file. *)

val create :
  ?align:int -> t -> ('v, 's) Dtype.t -> int array -> ('v, 's) Strided.t
(** [create arena dtype shape] is a contiguous array of unspecified elements.
    Its address is a multiple of [align], 64 by default, and of what [dtype]
    needs. An array with no element takes no room.

    @raise Full if it does not fit. The arena is then unchanged.
    @raise Invalid_argument
      if [align] is not a power of two up to 2{^ 30}, or the scope has ended. *)

val available : t -> int
(** [available arena] is the bytes that are left, and 0 after the scope. *)
