type t
type access = Read | Read_write

type bigstring =
  (char, Bigarray.int8_unsigned_elt, Bigarray.c_layout) Bigarray.Array1.t

(* The stubs see an [access] as whether it writes. *)
external allocate : Device.t -> int -> int -> t = "nx_ml_buffer_create"
external map : access -> string -> t = "nx_ml_buffer_map_file"
external open_ : access -> string -> t = "nx_ml_buffer_open_file"
external of_string : string -> t = "nx_ml_buffer_of_string"
external to_string : t -> string = "nx_ml_buffer_to_string"
external of_bigstring : bigstring -> t = "nx_ml_of_bigstring"
external to_bigstring : t -> bigstring = "nx_ml_to_bigstring"
external int_address : t -> int = "nx_ml_buffer_address"
external length : t -> int = "nx_ml_buffer_length"
external device : t -> Device.t = "nx_ml_buffer_device"
external access : t -> access = "nx_ml_buffer_is_writable"
external read_only : t -> t = "nx_ml_buffer_read_only"
external view : t -> first:int -> length:int -> t = "nx_ml_buffer_view"
external overlaps : t -> t -> bool = "nx_ml_buffer_overlaps"
external wait : t -> access -> unit = "nx_ml_buffer_wait"
external dead : t -> string option = "nx_ml_buffer_dead"
external free : t -> unit = "nx_ml_buffer_free"
external forget_imports : unit -> unit = "nx_ml_buffer_forget_imports"

(* A buffer's finaliser may not let go of the Bigarray that it shared. *)
let _ : Gc.alarm = Gc.create_alarm forget_imports

let create ?(device = Device.host) ?(align = 64) length =
  allocate device align length

let map_file ?(access = Read) path = map access path
let open_file ?(access = Read) path = open_ access path
let address buffer = Nativeint.of_int (int_address buffer)
