(** Strided arrays that native code can touch safely.

    Use the library qualified, not opened: it has modules named like the
    standard library's. An [int array] argument is copied before it is checked,
    and one that is returned is fresh. *)

module Dtype = Dtype
module Move = Move
module Layout = Layout
module Device = Device
module Buffer = Buffer
module Claim = Claim

(** {1 Errors} *)

include module type of struct
  include Errors
end

(** {1 Arrays} *)

include module type of struct
  include Strided
end

include module type of Values
include module type of Printer

(** {1 Temporaries} *)

include module type of Tidy

(** {1 The door} *)

include module type of Door
module Work = Work

(** {1 Computing} *)

module Ops = Ops
module Atomic = Atomic

val threads : unit -> int
(** [threads ()] is how many threads one kernel may use. It starts at the
    environment's [NX_ARRAY_THREADS], or else at the cores that this process may
    run on. Results do not depend on it. *)

val set_threads : int -> unit
(** [set_threads n] sets {!threads}, for all domains.

    @raise Invalid_argument unless [1 <= n <= 1024]. *)

(** {1 Arrays larger than memory} *)

val transfer_async : src:('v, 's) t -> dst:('v, 's) t -> unit
(** [transfer_async ~src ~dst] is {!transfer}, but returns at once. The copy is
    pending work on both arrays, which the door waits for, and either may be
    dropped or freed meanwhile. If the copy fails, or [src] is lost, then using
    [dst] raises [Lost] with the cause. A program that exits does not wait for
    it: use {!Buffer.wait}. *)

module Arena = Arena
module Stream = Stream

(** {1 Files} *)

include module type of struct
  include Load_mode
end

module Checkpoint = Checkpoint
module Safetensors = Safetensors
module Npy = Npy

(** {1 Other libraries} *)

module Dlpack = Dlpack
