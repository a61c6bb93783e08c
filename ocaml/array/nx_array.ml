module Dtype = Dtype
module Move = Move
module Layout = Layout
module Device = Device
module Buffer = Buffer
module Claim = Claim
module Work = Work
module Ops = Ops
module Atomic = Atomic
module Arena = Arena
module Stream = Stream
module Checkpoint = Checkpoint
module Safetensors = Safetensors
module Npy = Npy
module Dlpack = Dlpack
include Errors
include Strided
include Values
include Printer
include Tidy
include Door
include Load_mode

external transfer_async : src:('v, 's) t -> dst:('v, 's) t -> unit
  = "nx_ml_transfer_async"

external threads : unit -> int = "nx_ml_threads"
external set_threads : int -> unit = "nx_ml_set_threads"
